// Keeps a static heapsnap from loading the host's libraries. They would bring the host's glibc into
// the process beside ours, which works only if the two are the same version.
#include <nss.h>
#include <stddef.h>

// The linker sends every call of dlopen() here. libdw makes one, for libdebuginfod.
void *__wrap_dlopen(const char *path, int flags);
void *__wrap_dlopen(const char *path __attribute__((unused)), int flags __attribute__((unused)))
{
    return NULL;
}

// libevent resolves addresses. These sources are inside glibc, unlike others in nsswitch.conf.
static __attribute__((constructor)) void use_builtin_name_services(void)
{
    __nss_configure_lookup("hosts", "files dns");
    __nss_configure_lookup("protocols", "files");
    __nss_configure_lookup("services", "files");
}
