"""The type that a pointer argument points to, and how a host that overruns it may have laid that out."""

from functools import lru_cache

from clverdict.compiler.ir.variables import CType, built_in
from clverdict.compiler.program import Executable
from clverdict.findings.facts.kernel import Member


@lru_cache(maxsize=256)
def pointee(executable: Executable, kernel: str, index: int) -> CType | None:
    signature = executable.signature(kernel)
    argument = signature.arguments[index]
    if argument.kind not in ("buffer", "local"):
        return None
    known = built_in(argument.base_type.removesuffix("*"))
    return known or executable.modules[signature.unit].variables.types.get(argument.type_name.removesuffix("*"))


def members_of(kind: CType) -> tuple[Member, ...]:
    return tuple(Member(one.name, one.type.name, one.offset, one.type.size) for one in kind.members)


def _on_host(kind: CType, is_packed: bool) -> tuple[int, int]:
    """Its size and alignment where each vector is an array of its lanes."""
    if kind.kind in ("vector", "array"):
        size, align = _on_host(kind.element, is_packed)
        return size * kind.count, align
    if kind.kind != "struct" or len({one.offset for one in kind.members}) < len(kind.members):  # a union
        return kind.size, 1 if is_packed else min(max(kind.size, 1), 8)
    whole, widest = 0, 1
    for size, align in (_on_host(one.type, is_packed) for one in kind.members):
        whole, widest = -(-whole // align) * align + size, max(widest, align)
    return -(-whole // widest) * widest, widest


def size_on_host(kind: CType, buffer: int, items: int) -> int:
    """A smaller size of this type that explains the buffer's better than the true one does. 0 if there is none."""
    sizes = (_on_host(kind, is_packed=False)[0], _on_host(kind, is_packed=True)[0])
    fitting = (one for one in sizes if 0 < one < kind.size and not buffer % one)
    return next((one for one in fitting if buffer % kind.size or buffer == items * one), 0)
