"""Other ways to write, build and launch the same kernel."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from tree_sitter import Node

from clverdict.api import calls as c
from clverdict.api.options import join_options, split_options
from clverdict.api.parameters import Data, Record
from clverdict.compiler.frontend import Source, compile_source
from clverdict.compiler.target import Target, parse_options
from clverdict.reducing.case import Case, calls_of, replace, sources_of, with_sources
from clverdict.reducing.syntax import Tree, descendants
from clverdict.reducing.workarounds import built_ins, statements
from clverdict.reducing.workarounds.workaround import Workaround, for_each

BUILDS = (c.BuildProgram, c.CompileProgram)
RELAXING = re.compile(
    r"-cl-(?:mad-enable|fast-relaxed-math|unsafe-math-optimizations|finite-math-only|no-signed-zeros|denorms-are-zero)"
)
OPTIONS = ("-cl-std=CL1.2", "-cl-std=CL3.0", "-cl-opt-disable")
MOST_FUNCTIONS = 6


# Built-in functions.


def _overloads(case: Case, target: Target) -> dict[int, list[built_ins.Overload]]:
    """By program."""
    options = {call.program: call.options for call in case if isinstance(call, BUILDS)}
    found = {}
    for _, made in calls_of(case, c.CreateProgramWithSource):
        if made.number in options:
            source = Source(made.source.content or b"", parse_options(split_options(options[made.number])))
            found[made.number] = built_ins.overloads(compile_source(source, target).ir or "")
    return found


def _redirected(source: bytes, name: str, definitions: str) -> bytes:
    text, count = re.subn(rb"\b%s(?=\s*\()" % name.encode(), b"other_" + name.encode(), source)
    enabled = b"".join(re.findall(rb"(?m)^\s*#\s*pragma\s+OPENCL\s+EXTENSION.*enable.*\n", source))
    return enabled + definitions.encode() + text if count and definitions else source


def _with_body(name: str, body: built_ins.Body, target: Target, case: Case) -> Case:
    used = _overloads(case, target)

    def rewritten(record: Record) -> Record:
        if not isinstance(record, c.CreateProgramWithSource):
            return record
        definitions = built_ins.definitions([one for one in used.get(record.number, ()) if one.function == name], body)
        return replace(record, source=Data(_redirected(record.source.content or b"", name, definitions)))

    return list(map(rewritten, case))


def _of_built_ins(case: Case, target: Target) -> Iterator[Workaround]:
    numeric = dict.fromkeys(one.function for used in _overloads(case, target).values() for one in used)
    for name in dict.fromkeys(re.findall(r"\b(\w+)\s*\(", b"\n".join(sources_of(case)).decode(errors="replace"))):
        for macro in built_ins.macros(name):
            rewrite = partial(_redirected, name=name, definitions=f"#define other_{name}{macro.definition}\n")
            yield Workaround(
                macro.text, partial(with_sources, rewrite=rewrite), may_change_results=macro.may_change_results
            )
    for name in [one for one in numeric if not one.startswith("get_")][:MOST_FUNCTIONS]:
        for text, body in built_ins.BODIES.items():
            yield Workaround(text.format(name), partial(_with_body, name, body, target), name)


# The kernel's own code.


def _before(chosen: Callable[[Tree], Iterator[Node]], text: bytes) -> Callable[[bytes], bytes]:
    def rewrite(source: bytes) -> bytes:
        tree = Tree(source)
        return tree.edited((node.start_byte, node.start_byte, text) for node in chosen(tree))

    return rewrite


def _helpers(tree: Tree) -> Iterator[Node]:
    return (node for node in tree.of("function_definition") if b"kernel" not in tree.text(node).split(b"(")[0])


def _loops(tree: Tree) -> Iterator[Node]:
    return iter(tree.of("for_statement", "while_statement", "do_statement"))


def _plain_variables(tree: Tree) -> Iterator[Node]:
    """Numbers in private memory whose address is not taken."""
    number = rb"(?:unsigned\s+)?(?:u?(?:char|short|int|long)|float|double|size_t)\d*\s+\w[^*\[]*"
    for function in tree.of("function_definition"):
        pointed_at = set(re.findall(rb"&\s*(\w+)", tree.text(function)))
        for node in descendants(function):
            start = re.split(rb"[=;]", tree.text(node))[0] if node.type == "declaration" else b""
            if re.fullmatch(number, start) and pointed_at.isdisjoint(re.findall(rb"\w+", start)):
                yield node


def _inlining(attribute: bytes) -> Callable[[bytes], bytes]:
    mark = _before(_helpers, b"__attribute__((%s)) " % attribute)
    return lambda source: mark(re.sub(rb"__attribute__\s*\(\(\s*(?:always_inline|noinline)\s*\)\)", b"", source))


def _substituting(pattern: bytes, new: bytes) -> Callable[[bytes], bytes]:
    return lambda source: re.sub(pattern, new, source)


def _not_unrolled(source: bytes) -> bytes:
    plain = re.sub(
        rb"#\s*pragma\s+(?:no)?unroll.*|__attribute__\s*\(\(\s*opencl_unroll_hint(?:\(\w*\))?\s*\)\)", b"", source
    )
    return _before(_loops, b"\n#pragma unroll 1\n")(plain)


def _not_contracted(source: bytes) -> bytes:
    return b"#pragma OPENCL FP_CONTRACT OFF\n" + source if re.search(rb"\b(?:float|double|half)", source) else source


REWRITES = {
    "Declare all local memory `volatile`.": _substituting(rb"\b(?:__)?local\b", rb"volatile \g<0>"),
    "Declare all global memory `volatile`.": _substituting(rb"\b(?:__)?global\b", rb"volatile \g<0>"),
    "Declare the variables in private memory `volatile`.": _before(_plain_variables, b"volatile "),
    "Make each local array one element longer.": _substituting(
        rb"(\b(?:__)?local\s+[\w ]+)\[([^\]]+)\]", rb"\1[(\2) + 1]"
    ),
    "Drop `restrict`.": _substituting(rb"\b(?:__)?restrict(?:__)?\b", b""),
    "Drop `reqd_work_group_size`.": _substituting(
        rb"__attribute__\s*\(\(\s*reqd_work_group_size\s*\([^)]*\)\s*\)\)", b""
    ),
    "Mark the helper functions `__attribute__((noinline))`.": _inlining(b"noinline"),
    "Mark the helper functions `__attribute__((always_inline))`.": _inlining(b"always_inline"),
    "Put `#pragma unroll 1` before each loop.": _not_unrolled,
    "Begin the source with `#pragma OPENCL FP_CONTRACT OFF`.": _not_contracted,
}


def of_source(case: Case, target: Target) -> Iterator[Workaround]:
    yield from _of_built_ins(case, target)
    yield from (
        Workaround(text, partial(with_sources, rewrite=rewrite))
        for text, rewrite in (REWRITES | statements.REWRITES).items()
    )


# Builds and launches.


def _with_options(change: Callable[[list[str]], list[str]]) -> Callable[[Case], Case]:
    def rewrite(one: Record, *_: object) -> Sequence[Record]:
        if not isinstance(one, BUILDS) or (new := change(old := split_options(one.options))) == old:
            return [one]
        return [replace(one, options=join_options(new))]

    return for_each(rewrite)


def _adding(option: str, words: list[str]) -> list[str]:
    if not option.startswith("-cl-std"):
        return words if option in words else [*words, option]
    is_cxx = any("++" in word for word in words if word.startswith("-cl-std"))
    return words if is_cxx or option in words else [*(word for word in words if not word.startswith("-cl-std")), option]


def _dropping(option: str, words: list[str]) -> list[str]:
    return [word for word in words if word != option]


def of_builds(case: Case) -> Iterator[Workaround]:
    given = (word for one in case if isinstance(one, BUILDS) for word in split_options(one.options))
    for option in dict.fromkeys(word for word in given if word[:2] not in ("-D", "-U", "-I") and word[:1] == "-"):
        apply = _with_options(partial(_dropping, option))
        yield Workaround(f"Build without `{option}`.", apply, may_change_results=not RELAXING.fullmatch(option))
    for option in OPTIONS:
        apply = _with_options(partial(_adding, option))
        yield Workaround(f"Build with `{option}`.", apply, may_change_results=option.startswith("-cl-std"))


def _with_local(choose: Callable[[list[int], list[int]], list[int] | None]) -> Callable[[Case], Case]:
    def rewrite(one: Record, *_: object) -> Sequence[Record]:
        if not isinstance(one, c.EnqueueNDRangeKernel) or not one.size:
            return [one]
        local = choose(one.size, one.local or one.size)
        return [one if local and one.size[0] % local[0] else replace(one, local=local)]

    return for_each(rewrite)


def _in_halves(one: Record, *_: object) -> Sequence[Record]:
    if not isinstance(one, c.EnqueueNDRangeKernel) or not one.size:
        return [one]
    step, offset = (one.local or [1])[0], one.offset or [0] * one.dimensions
    if not (half := one.size[0] // step // 2 * step):
        return [one]
    first = replace(one, size=[half, *one.size[1:]], number=0, event=False)
    second = replace(one, size=[one.size[0] - half, *one.size[1:]], offset=[offset[0] + half, *offset[1:]])
    return [first, c.EnqueueBarrierWithWaitList(one.queue), second]


def of_launches() -> Iterator[Workaround]:
    launches = {
        "Leave the local size to the driver.": _with_local(lambda size, local: None),
        "Halve the local size.": _with_local(lambda size, local: [max(local[0] // 2, 1), *local[1:]]),
        "Double the local size.": _with_local(lambda size, local: [2 * local[0], *local[1:]]),
        "Launch with a local size of 1.": _with_local(lambda size, local: [1] * len(size)),
        "Make each launch in two halves, the second with a global offset.": for_each(_in_halves),
    }
    return (Workaround(text, apply, may_change_results=True) for text, apply in launches.items())
