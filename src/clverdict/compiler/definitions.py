"""What one function's definition shows in clang's IR, whether or not it runs."""

import re

LIBRARY = re.compile(
    r"mem(cpy|set|move|cmp|chr)|str(n?len|n?cpy|n?cmp|n?cat|r?chr|str)|(m|c|re)alloc|free|puts|putchar|abort|exit"
    r"|(a?(sin|cos|tan)h?|atan2|exp2?|log(2|10)?|pow|sqrt|fabs|floor|ceil|round|trunc|fmod|fmin|fmax)f"
)
"""The functions of C's library that compilers know, and that OpenCL C has no built-in for."""
OVERLOAD = re.compile(r"_Z(\d+)(.*)")
OWN_TYPE_PARTS = re.compile(r"Dv\d+_|U3AS\d|S\d*_")
"""In a mangled name, any other number begins the name of a type that the source has declared."""
LABEL_OR_EDGE = re.compile(r"^([\w.]+):|label %([\w.]+)", re.M)


def reserved_name(symbol: str) -> str:
    """The name of the library's function or the built-in that this definition stands in for, if any."""
    if not (overload := OVERLOAD.fullmatch(symbol)):
        return symbol if LIBRARY.fullmatch(symbol) else ""
    from clverdict.compiler import builtins  # it is slow to import, and few sources overload

    name, parameters = overload[2][: int(overload[1])], overload[2][int(overload[1]) :]
    has_own_types = re.search(r"\d", OWN_TYPE_PARTS.sub("", parameters))
    return name if not has_own_types and builtins.is_known(name) else ""


def is_irreducible(body: str) -> bool:
    """Whether some loop has several entries. Without one, merging each block into its only predecessor leaves one."""
    block, after = "", {"": set[str]()}
    for label, target in LABEL_OR_EDGE.findall(body):
        if target or not block:
            after[block].add(label or target)
        after.setdefault(block := label or block, set())
    before: dict[str, set[str]] = {name: set() for name in after}
    for name, targets in after.items():
        for target in targets - {name}:
            before[target].add(name)
    pending = list(after)
    while pending:
        if len(before.get(name := pending.pop(), ())) > 1 or not name or name not in before:
            continue
        heirs, targets = before.pop(name), after.pop(name) - {name}
        for heir in heirs:
            after[heir].discard(name)
            after[heir] |= targets
        for target in targets:
            before[target].discard(name)
            before[target] |= heirs - {target}
        pending += targets
    return len(after) > 1
