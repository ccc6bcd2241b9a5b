#include "arch/probed.h"

__asm__(".pushsection .text\n"
        ".globl calibrate_emulated, calibrate_stepped, calibrate_returning\n"
        ".hidden calibrate_emulated, calibrate_stepped, calibrate_returning\n"
        "calibrate_emulated: nop; ret\n"
        "calibrate_stepped: mov %rdi, %rax; ret\n"
        "calibrate_returning: nop; ret\n"
        ".popsection");
