// The gate's entry stubs. They run in the target, on the way into an allocator's function.
// Every register survives them but the flags and, for a function that returns a value, rax:
// a compiler that can see the allocator keeps values in the registers that it does not touch.
#include "gate/layout.h"

#define GENERATION gate_data(%rip)
#define SLOT_TAG 0
#define SLOT_COUNTDOWN 8

// `index` counts the stubs. Each adds its struct gate_stub to the header.
        .set index, 0

        .section .header, "ax"
        .globl gate_header
gate_header:
        .quad GATE_MAGIC
        .long gate_report - gate_header
        .long 0

.macro BEGIN_STUB
        .section .header
        .long 1f - gate_header, 2f - gate_header, 4f - gate_header, 0
        .text
        .balign 64, 0xcc
1:      lea 8(%rsp), %rsp
2:
.endm

// The frame pointer lets a debugger find the caller from inside the allocator.
.macro SLOW_PATH resume
        push %rbp
        mov %rsp, %rbp
        push $index
        call enter_runtime
        leave
        jz \resume
        ret
        .set index, index + 1
.endm

.macro RESTORE_SCRATCH
        pop %rdx
        pop %rcx
.endm

.macro SAVE_SCRATCH
        push %rcx
        push %rdx
.endm

// Takes the size in rdi off the thread's countdown. slot_of() in runtime.c finds the same slot.
.rept GATE_COUNTDOWN_STUBS
        BEGIN_STUB
        SAVE_SCRATCH
        mov GENERATION, %rdx
        test %rdx, %rdx
        jz 3f
        mov %fs:0, %rcx
        add %rcx, %rdx
        imul $GATE_SLOT_HASH, %ecx, %ecx
        shr $(32 - GATE_SLOT_BITS), %ecx
        shl $6, %ecx
        lea gate_data + GATE_SLOTS_OFFSET(%rip), %rax
        add %rax, %rcx
        cmp %rdx, SLOT_TAG(%rcx)
        jne 5f
        mov SLOT_COUNTDOWN(%rcx), %rax
        sub %rdi, %rax
        jbe 5f
        mov %rax, SLOT_COUNTDOWN(%rcx)
3:      RESTORE_SCRATCH
4:      .fill GATE_RESUME_BYTES, 1, 0xcc
5:      RESTORE_SCRATCH
        SLOW_PATH 4b
.endr

// Puts in ecx the place of the block in rdi in a filter, as hash_of() in table.c does.
.macro HASH_BLOCK bits
        mov %rdi, %rcx
        shr $\bits, %rcx
        add %edi, %ecx
        shr $4, %ecx
        and $((1 << \bits) - 1), %ecx
.endm

.rept GATE_FILTER_STUBS
        BEGIN_STUB
        SAVE_SCRATCH
        push %rax
        HASH_BLOCK GATE_COARSE_BITS
        mov %ecx, %eax
        shr $4, %eax
        lea gate_data + GATE_COARSE_OFFSET(%rip), %rdx
        mov (%rdx, %rax, 4), %edx
        add %ecx, %ecx
        shr %cl, %edx
        test $3, %dl
        pop %rax
        jnz 5f
3:      RESTORE_SCRATCH
4:      .fill GATE_RESUME_BYTES, 1, 0xcc
5:      HASH_BLOCK GATE_FINE_BITS
        lea gate_data + GATE_FINE_OFFSET(%rip), %rdx
        cmpb $0, (%rdx, %rcx)
        je 3b
        RESTORE_SCRATCH
        SLOW_PATH 4b
.endr

.rept GATE_THROUGH_STUBS
        BEGIN_STUB
        cmpq $0, GENERATION
        je 4f
        SLOW_PATH 4f
4:      .fill GATE_RESUME_BYTES, 1, 0xcc
.endr

// Builds a struct gate_call and hands it to gate_handle(). Returns with ZF set if the stub is to
// run on into the function, and clear if the function has been called and rax is its result.
enter_runtime:
.irp reg, r15, r14, r13, r12, rbx, r11, r10, rax, r9, r8, rcx, rdx, rsi, rdi
        push %\reg
.endr
        mov %rsp, %rdi
        mov %rsp, %rbx
        and $-16, %rsp
        call gate_handle
        mov %rbx, %rsp
        test %al, %al
.irp reg, rdi, rsi, rdx, rcx, r8, r9, rax, r10, r11, rbx
        pop %\reg
.endr
        lea 32(%rsp), %rsp
        ret

// void gate_report(kind, address, sample). The kernel emulates a one-byte NOP in a single trap.
        .globl gate_report
gate_report:
        nop
        ret

        .section .note.GNU-stack, "", @progbits
