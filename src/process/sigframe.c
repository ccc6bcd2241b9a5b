#include "process/sigframe.h"

#include <unistd.h>

#define SCAN_WORDS (128 * KIB / 8) // a handler is taken to use no more stack than this
#define MAX_STACKS 8               // for one thread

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
    for (size_t i = 0; i < count; i++) {
        struct arch_signal_frame frame;
        if (!ARCH_NATIVE.find_signal_frame(words, i, &frame))
            continue;
        VEC_PUSH(frames, {words[frame.pc_word], words[frame.sp_word], start + frame.pc_word * 8});
        if (words[frame.sp_word] - start >= count * 8)
            elsewhere = words[frame.sp_word];
    }
    return elsewhere;
}

void sigframe_find_all(const struct pause *pause, sigframe_list *frames)
{
    AUTO(freep) uint64_t *words = xreallocarray(NULL, SCAN_WORDS, sizeof(*words));
    VEC_FOREACH (thread, &pause->threads) {
        uint64_t sp = REGS_NATIVE(thread->regs, REGS_SP);
        for (int stacks = 0; sp && stacks < MAX_STACKS; stacks++)
            sp = scan(pause, sp, REGS_NATIVE(thread->regs, REGS_THREAD_POINTER), words, frames);
    }
}
