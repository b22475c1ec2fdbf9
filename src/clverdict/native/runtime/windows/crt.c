/* What a compiler expects to be linked in. We import the system's C library directly and leave out MinGW's, which
 * would take minutes to compile at each installation from source. */
#include "win.h"
#include <stdarg.h>

int vsnprintf(char *text, size_t room, const char *format, va_list arguments) {
    return __stdio_common_vsprintf(_CRT_INTERNAL_PRINTF_STANDARD_SNPRINTF_BEHAVIOR, text, room, format, NULL,
                                   arguments);
}

int snprintf(char *text, size_t room, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, room, format, arguments);
    va_end(arguments);
    return length;
}

/* Thread-local variables lie between these two, and the loader finds them by the directory's name. */
ULONG _tls_index;
__attribute__((section(".tls"))) static char first_local;
__attribute__((section(".tls$ZZZ"))) static char last_local;
__attribute__((used))
const IMAGE_TLS_DIRECTORY _tls_used = {(ULONG_PTR)&first_local, (ULONG_PTR)&last_local, (ULONG_PTR)&_tls_index};

/* A function with a large frame calls this with its size, so that the stack grows page by page. */
/* clang-format off */
#ifdef _WIN64
__asm__(".globl ___chkstk_ms; ___chkstk_ms: push %rcx; push %rax; lea 24(%rsp), %rcx;"
        "1: cmp $4096, %rax; jb 2f; sub $4096, %rcx; test %eax, (%rcx); sub $4096, %rax; jmp 1b;"
        "2: sub %rax, %rcx; test %eax, (%rcx); pop %rax; pop %rcx; ret");
#else /* here it also moves the stack pointer */
__asm__(".globl __alloca; __alloca: push %ecx; lea 8(%esp), %ecx;"
        "1: cmp $4096, %eax; jb 2f; sub $4096, %ecx; test %eax, (%ecx); sub $4096, %eax; jmp 1b;"
        "2: sub %eax, %ecx; mov %esp, %eax; mov %ecx, %esp; mov (%eax), %ecx; push 4(%eax); ret");
#endif
/* clang-format on */
