// Built several times, with NAME and BYTES defined.
#include "target.h"

#ifndef NAME
#define NAME plugin_leak
#define BYTES 1
#endif

void plugin_run(void);

static NOINLINE void NAME(void)
{
    keep(malloc(BYTES));
}

void plugin_run(void)
{
    NAME();
    keep(NULL);
}
