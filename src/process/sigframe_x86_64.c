#include "process/sigframe.h"

#include <sys/ucontext.h>
#include <unistd.h>

#define SCAN_WORDS (128 * KIB / 8) // a handler is taken to use no more stack than this
#define MAX_STACKS 8               // for one thread

// A frame is known by its selectors: cs 0x33, gs and fs 0, and ss in the top 16 bits.
#define SELECTORS 0x33
#define SELECTORS_MASK 0xffffffffffffULL
#define USER_SS 0x2b

// Returns the stack pointer that the outermost frame interrupted if that is elsewhere, else 0.
static uint64_t scan(const struct pause *pause, uint64_t sp, uint64_t thread_pointer,
                     uint64_t *words, sigframe_list *frames)
{
    const struct mapping *stack = maps_find(&pause->maps, sp);
    if (!stack)
        return 0;
    uint64_t start = ALIGN_DOWN(sp, 8);
    uint64_t top = thread_pointer > sp ? MIN(thread_pointer, stack->end) : stack->end;

    // The read ends early at a guard region, which is where the stack ends too.
    ssize_t bytes =
        pread(pause->process->mem_fd, words, MIN((top - start) / 8, SCAN_WORDS) * 8, (off_t)start);
    size_t count = (size_t)MAX(bytes, 0) / 8;

    uint64_t elsewhere = 0;
    for (size_t i = REG_CSGSFS; i < count; i++) {
        if ((words[i] & SELECTORS_MASK) != SELECTORS || words[i] >> 48 != USER_SS)
            continue;
        size_t first = i - REG_CSGSFS;
        VEC_PUSH(frames,
                 {words[first + REG_RIP], words[first + REG_RSP], start + (first + REG_RIP) * 8});
        if (words[first + REG_RSP] - start >= count * 8)
            elsewhere = words[first + REG_RSP];
    }
    return elsewhere;
}

void sigframe_find_all(const struct pause *pause, sigframe_list *frames)
{
    AUTO(freep) uint64_t *words = xreallocarray(NULL, SCAN_WORDS, sizeof(*words));
    VEC_FOREACH (thread, &pause->threads) {
        uint64_t sp = thread->regs.rsp;
        for (int stacks = 0; sp && stacks < MAX_STACKS; stacks++)
            sp = scan(pause, sp, thread->regs.fs_base, words, frames);
    }
}
