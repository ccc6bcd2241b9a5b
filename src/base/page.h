// The size of this machine's pages, and so of those of any live process.
#pragma once

#include <stdint.h>
#include <unistd.h>

static inline uint64_t page_bytes(void)
{
    return (uint64_t)getpagesize();
}
