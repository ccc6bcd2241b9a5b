// Puts a file made by the build inside the program.
#pragma once

/** Defines NAME[] and NAME_end[] around the bytes of @path, relative to the build folder. */
#define EMBED(name, path)                                    \
    __asm__(".pushsection .rodata\n"                         \
            ".balign 16\n"                                   \
            ".globl " #name ", " #name "_end\n"              \
            ".hidden " #name ", " #name "_end\n" #name ":\n" \
            ".incbin \"" path "\"\n" #name "_end:\n"         \
            ".popsection");                                  \
    extern const unsigned char(name)[], name##_end[]
