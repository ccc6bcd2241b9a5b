// Has an allocator of its own, in assembly, that changes no register but rax, and calls it with a
// value in every other. "rewrite N" changes the Nth instruction of malloc for an equal one.
#include <stdint.h>
#include <sys/mman.h>

#include "target.h"

#define SCRATCH "rcx, rdx, r8, r9, r10, r11"

__asm__(".macro FUNCTION name\n"
        ".globl \\name; .type \\name, @function; .balign 16; \\name: .cfi_startproc\n"
        ".endm\n"
        ".macro END name\n"
        ".cfi_endproc; .size \\name, . - \\name\n"
        ".endm\n"
        ".bss; .balign 16; arena: .skip 64 << 20\n"
        ".data; next: .quad arena\n"
        ".text\n"
        "FUNCTION malloc\n"
        "  mov %rdi, %rax; mov %rdi, %rax; add $15, %rax; and $-16, %rax\n"
        "  lock xadd %rax, next(%rip); ret\n"
        "END malloc\n"
        "FUNCTION realloc\n"
        "  lea 15(%rsi), %rax; and $-16, %rax; lock xadd %rax, next(%rip); ret\n"
        "END realloc\n"
        ".irp name, calloc, posix_memalign, aligned_alloc, memalign, valloc\n"
        "FUNCTION \\name; mov %rdi, %rax; mov %rsi, %rax; mov %rdx, %rax; ud2; END \\name\n"
        ".endr\n"
        "FUNCTION free\n"
        "  test %rdi, %rdi; jz 1f; cmpq $0, next(%rip); 1: ret\n"
        "END free\n"

        // Calls the function in rdx with rdi and rsi, and stores rdi, rsi, rax, the scratch
        // registers and xmm0 through rcx.
        "FUNCTION call_marked\n"
        "  push %rbx; .cfi_adjust_cfa_offset 8; .cfi_offset rbx, -16; mov %rcx, %rbx\n"
        "  mov %rdx, 16(%rbx); mov $100, %eax; movq %rax, %xmm0\n"
        "  .irp reg, " SCRATCH "; mov %rax, %\\reg; .endr\n"
        "  call *16(%rbx)\n"
        "  .set at, 0; .irp reg, rdi, rsi, rax, " SCRATCH
        "; mov %\\reg, at(%rbx); .set at, at + 8\n"
        "  .endr; movq %xmm0, at(%rbx)\n"
        "  pop %rbx; .cfi_adjust_cfa_offset -8; ret\n"
        "END call_marked\n");

#define MARK 100
#define STORED 10

void call_marked(uint64_t first, uint64_t second, void *function, uint64_t *registers);

static uint64_t call_checked(void *function, uint64_t first, uint64_t second)
{
    uint64_t registers[STORED];
    call_marked(first, second, function, registers);
    REQUIRE(registers[0] == first && registers[1] == second);
    for (size_t i = 3; i < STORED; i++)
        REQUIRE(registers[i] == MARK);
    return registers[2];
}

static void rewrite(long index)
{
    static const unsigned char other_encoding[] = {0x48, 0x8b, 0xc7};
    char *code = keep(malloc);
    REQUIRE(mprotect(code - (uintptr_t)code % 4096, 4096, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
    memcpy(code + index * sizeof(other_encoding), other_encoding, sizeof(other_encoding));
    REQUIRE(mprotect(code - (uintptr_t)code % 4096, 4096, PROT_READ | PROT_EXEC) == 0);
}

int main(void)
{
    for (long number;;) {
        if (IS(next_command(&number), "rewrite")) {
            rewrite(number);
            number = 0;
        }
        for (long i = 0; i < number; i++) {
            uint64_t block = call_checked(realloc, call_checked(malloc, 24, MARK), 40);
            if (i % 2)
                REQUIRE(call_checked(free, block, MARK) == MARK);
        }
        reply("%ld", number / 2 * 40);
    }
}
