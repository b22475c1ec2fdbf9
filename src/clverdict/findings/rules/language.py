"""The rules of the kernel language that are not about memory as such."""

from clverdict.findings.rules.rule import Rule, in_api, in_c

RULES = {
    "array-overrun": Rule(
        "program",
        "C99 6.5.6",
        "An access leaves a row of a matrix, or an array in a struct, but stays in the allocation.",
        "Guard the index. To walk over all of a matrix, declare it flat.",
        "A subscript that writes outside a member other than the last is `out-of-bounds`. A last member "
        "of one element may be any length, and a pointer to a matrix's first row may reach all of it. An array is "
        "followed through pointers that are set once, and not through those that change or are kept in memory.",
        only_warns=True,
        excuses=True,
    ),
    "pointer-arithmetic": Rule(
        "program",
        "C99 6.5.6, 6.5.8",
        "A pointer is used after it has left its object, or pointers into different objects are ordered or subtracted.",
        "Count with an integer, and add it to the pointer only where the result is in range.",
        "A pointer may be one past the end. One that goes further is reported only when it is compared, "
        "subtracted, or brought back. Arguments that share a buffer are one object. "
        "A cast of a generic pointer to an address space that it is not in counts too, and so does a test for "
        "equality whose answer rests on where two objects or two string literals lie.",
        only_warns=True,
        excuses=True,
    ),
    "evaluation-order": Rule(
        "program",
        "C99 6.5, 6.5.2.2; " + in_c("Vector Literals"),
        "A call writes a byte that another call or a read in the same expression accesses, and either may come first.",
        "Make the call in a statement of its own.",
        "Calls on either side of a comma operator, `&&`, `||` or `?:` are ordered.",
        only_warns=True,
        excuses=True,
    ),
    "false-promise": Rule(
        "program",
        "C99 6.7.3, 6.7.5.3; " + in_c("Attribute Qualifiers"),
        "The kernel does what a qualifier, an attribute or a hint tells the compiler that it never does.",
        "Remove the qualifier, the attribute or the hint, or make it true.",
        "Errors: reaching __builtin_unreachable, __builtin_trap, a false __builtin_assume or the end of a noreturn "
        "function. Warnings: writing an object that is defined const; memory accesses that a const or pure function "
        "may not make; a pointer that is not as nonnull, align_value or `[static n]` say. Casting const away from a "
        "pointer to memory that is not itself const is fine.",
        derails=True,
        strays=True,
        excuses=True,
    ),
    "missing-return": Rule(
        "program",
        "C99 6.9.1",
        "A function reaches its end without a `return`, and its caller uses the result.",
        "Return a value on every path.",
        "A branch, an address or a computed result that depends on the value is `uninitialized` as well.",
        only_warns=True,
        excuses=True,
    ),
    "recursion": Rule(
        "program",
        in_c("Restrictions"),
        "A kernel calls a function that calls itself.",
        "Use a loop, with a private array for a stack.",
        derails=True,
    ),
    "spin-wait": Rule(
        "program",
        in_api("Execution of Kernel-instances"),
        "A work-item loops until another one changes memory, which nothing says will happen in the meantime.",
        "Use a barrier within a work-group, and a second launch across work-groups.",
        "An error where the loop cannot end with work-items run one after another. A loop that only repeats one "
        "atomic is a warning even where it ends. A compare-and-swap loop that retries with what it read is fine, "
        "and so is a wait that gives up after some tries. Where the device lets sub-groups make progress apart, a "
        "kernel that asks about sub-groups may wait for another one of its work-group.",
        derails=True,
        excuses=True,
    ),
    "async-copy": Rule(
        "program",
        in_c("Async Copies From Global to Local Memory, Local to Global Memory, and Prefetch"),
        "An asynchronous copy is never waited for, has a stride of 0, or an event is used that no pending copy has.",
        "Pass each copy's event to wait_group_events, once, before the kernel ends.",
        "Touching a copy's memory before its wait is a `data-race`.",
        only_warns=True,
        excuses=True,
    ),
    "invalid-synchronization": Rule(
        "program",
        in_c("Atomic Functions"),
        "An atomic, a fence or a barrier has an order, a scope, flags or an object that it cannot take.",
        "Pass one of the values that the function's description lists.",
        "It includes an atomic on private memory, and a weak compare-exchange outside any loop.",
        only_warns=True,
        excuses=True,
    ),
}
