#include "any_call.h"

static AnyHandler handler;

/* clang-format off */
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define SIXTY_FOUR(X, n) EIGHT(X, n##0) EIGHT(X, n##1) EIGHT(X, n##2) EIGHT(X, n##3) \
                         EIGHT(X, n##4) EIGHT(X, n##5) EIGHT(X, n##6) EIGHT(X, n##7)
#define EACH_INDEX(X) SIXTY_FOUR(X, 00) SIXTY_FOUR(X, 01) SIXTY_FOUR(X, 02) SIXTY_FOUR(X, 03) /* in octal */

#ifdef __i386__

/* Returns `popped` in the upper half, which is edx. */
__attribute__((used, force_align_arg_pointer)) static uint64_t handle(int index, const uintptr_t *words) __asm__("handle_any");
static uint64_t handle(int index, const uintptr_t *words) {
    AnyCall call = {0};
    memcpy(call.words, words, sizeof call.words);
    uintptr_t result = handler(index, &call);
    return (uint64_t)call.popped << 32 | result;
}

/* The index is in eax. */
__attribute__((used, naked)) static void enter(void) __asm__("enter_any");
static void enter(void) {
    __asm__("lea 4(%esp), %edx; push %edx; push %eax; call handle_any; add $8, %esp;"
            "pop %ecx; add %edx, %esp; push %ecx; ret");
}
#define ENTRY(n) __attribute__((naked)) static void entry_##n(void) { __asm__("mov $" #n ", %eax; jmp enter_any"); }

_Static_assert(offsetof(AnyCall, popped) == 96, "as below");
/* ebx keeps the stack pointer from before the call. */
__attribute__((naked)) uintptr_t call_any(void *function, AnyCall *call) {
    __asm__("push %ebp; mov %esp, %ebp; push %ebx; push %esi; push %edi;"
            "sub $96, %esp; and $-16, %esp; mov %esp, %ebx;"
            "mov 12(%ebp), %esi; mov %esp, %edi; mov $24, %ecx; rep movsl;"
            "call *8(%ebp);"
            "mov %esp, %ecx; sub %ebx, %ecx; mov %ecx, (%esi);"
            "lea -12(%ebp), %esp; pop %edi; pop %esi; pop %ebx; pop %ebp; ret");
}

#else

#define EACH_WORD(X) X(0), X(1), X(2), X(3), X(4), X(5), X(6), X(7), X(8), X(9), X(10), X(11), X(12), X(13), X(14), \
                     X(15), X(16), X(17), X(18), X(19), X(20), X(21), X(22), X(23)
#define PARAMETER(i) uintptr_t w##i
#define ARGUMENT(i) w##i
#define STORED(i) call->words[i]

static __thread int entered;
__attribute__((noinline)) static uintptr_t enter(EACH_WORD(PARAMETER)) {
    return handler(entered, &(AnyCall){{EACH_WORD(ARGUMENT)}});
}
#define ENTRY(n) static uintptr_t entry_##n(EACH_WORD(PARAMETER)) { \
    entered = n; __attribute__((musttail)) return enter(EACH_WORD(ARGUMENT)); }

uintptr_t call_any(void *function, AnyCall *call) {
    return ((uintptr_t (*)(EACH_WORD(PARAMETER)))function)(EACH_WORD(STORED));
}

#endif

EACH_INDEX(ENTRY)
#define NAME(n) entry_##n,
static void *const entry_points[] = {EACH_INDEX(NAME)};
_Static_assert(sizeof entry_points / sizeof *entry_points == MAX_PASSED, "one for each");
/* clang-format on */

void *any_entry_point(int index, AnyHandler for_all) {
    handler = for_all;
    return entry_points[index];
}
