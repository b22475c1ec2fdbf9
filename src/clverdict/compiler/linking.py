"""What must hold between the units of one program."""

import re
from collections.abc import Iterator, Sequence

from clverdict.compiler.ir.module import NAME, Module
from clverdict.findings.facts.build import Concern, Why

_TYPE_WORD = re.compile(r"(?<![%@\w.])(?:<\d+ x|i\d+\b|half\b|float\b|double\b|void\b|ptr\b|signext\b|addrspace\(\d\))")
_IS_CONST = re.compile(r"\b(global|constant) ")
_ARRAY_OF_SCALARS = re.compile(r"(?:global|constant) ((?:\[\d+ x )*)(i\d+|half|float|double|<\d+ x \w+>)")


def _signature(header: str) -> list[str]:
    return _TYPE_WORD.findall(header.partition(" #")[0])


def _is_other_variable(declared: str, defined: str) -> bool:
    """Clang may define a struct, or an array that ends in zeroes, with a type of its own. Those are not compared."""
    if _IS_CONST.findall(declared)[:1] != _IS_CONST.findall(defined)[:1]:
        return True
    first, second = _ARRAY_OF_SCALARS.search(declared), _ARRAY_OF_SCALARS.search(defined.partition("{")[0])
    if not first or not second:
        return False
    has_no_length = first[1].startswith("[0 x ") and bool(second[1])
    return first[2] != second[2] or (first[1] != second[1] and not has_no_length)


def mismatches(modules: Sequence[Module]) -> Iterator[Concern]:
    """One for each function or variable that a unit declares otherwise than another defines it."""
    functions = {name: one.header for each in modules for name, one in each.functions.items() if not one.is_internal}
    lines = (item for each in modules for item in each.variable_lines.items())
    variables = {name: line for name, line in lines if not line.startswith(("internal", "private"))}
    for module in modules:
        for header, name in re.findall(rf"\n(declare [^@\n]*@({NAME})\(.*)", module.text):
            if name in functions and _signature(header) != _signature(functions[name]):
                yield Concern(Why.OTHER_DECLARATION, name)
        for name, line in re.findall(rf"\n@({NAME}) = external (.*)", module.text):
            if name in variables and _is_other_variable(line, variables[name]):
                yield Concern(Why.OTHER_DECLARATION, name)
