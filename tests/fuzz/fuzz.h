// What a fuzzer has to define, and what harness.c gives it.
#pragma once

#include "base/error.h"
#include "base/vec.h"

/** Runs the parser, and all that is done with its result. Fails if the input is refused. */
struct error *fuzz_parse(const uint8_t *data, size_t bytes);

/** Calls fuzz_seed() for each input to start from. */
void fuzz_make_seeds(void);

/** Whether the input is full of offsets, so that most mutations should move nothing. */
extern const bool fuzz_keeps_offsets;

/** Saves a seed, which the parser must accept. */
void fuzz_seed(const char *name, const void *data, size_t bytes);

/** A new descriptor of a file that holds @data. */
int fuzz_file(const void *data, size_t bytes);

/** A folder for the fuzzer's own files. As a sysroot, it keeps an input from naming real ones. */
const char *fuzz_folder(void);

/** Ends the run as a crash does, unless @condition holds. */
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
#define REQUIRE_OK(call)                                      \
    do {                                                      \
        struct error *failure_ = (call);                      \
        if (failure_)                                         \
            fuzz_fail(__FILE__, __LINE__, failure_->message); \
    } while (0)

_Noreturn void fuzz_fail(const char *file, int line, const char *what);
