// A redis module that leaks 200 bytes a command: LEAK.MALLOC through malloc, which redis does not
// count, and LEAK.RM through redis's own allocator, which it does. LEAK.BUSY only takes time.
#include "target.h"

#define TOKEN_BYTES 200

typedef int command_function(void *context, void **argv, int argc);

static int (*reply_with_number)(void *context, long long number);
static void *(*redis_alloc)(size_t bytes);
static long long sessions;

static NOINLINE void remember(void *(*allocate)(size_t))
{
    char *token = allocate(TOKEN_BYTES); // LEAK LINE
    snprintf(token, TOKEN_BYTES, "auth-token user=%lld", sessions++);
}

static int via_malloc(void *context, void **argv __attribute__((unused)),
                      int argc __attribute__((unused)))
{
    remember(malloc);
    return reply_with_number(context, sessions);
}

static int via_redis(void *context, void **argv __attribute__((unused)),
                     int argc __attribute__((unused)))
{
    remember(redis_alloc);
    return reply_with_number(context, sessions);
}

static NOINLINE long long count_primes(long limit)
{
    long long count = 0;
    for (long number = 2; number < limit; number++) {
        long divisor = 2;
        while (divisor * divisor <= number && number % divisor)
            divisor++;
        count += divisor * divisor > number;
    }
    return count;
}

static int busy(void *context, void **argv __attribute__((unused)), int argc)
{
    return reply_with_number(context, count_primes(30000 + argc));
}

command_function RedisModule_OnLoad;

int RedisModule_OnLoad(void *context, void **argv __attribute__((unused)),
                       int argc __attribute__((unused)))
{
    // A context begins with the function that looks up the rest of the API.
    int (*look_up)(const char *name, void *ret) = *(void **)context;
    void (*describe)(void *, const char *name, int version, int api_version);
    int (*add_command)(void *, const char *, command_function *, const char *flags, int, int, int);
    look_up("RedisModule_SetModuleAttribs", &describe);
    look_up("RedisModule_CreateCommand", &add_command);
    look_up("RedisModule_ReplyWithLongLong", &reply_with_number);
    look_up("RedisModule_Alloc", &redis_alloc);

    describe(context, "leak", 1, 1);
    return add_command(context, "leak.malloc", via_malloc, "", 0, 0, 0) |
           add_command(context, "leak.rm", via_redis, "", 0, 0, 0) |
           add_command(context, "leak.busy", busy, "", 0, 0, 0);
}
