"""`probe --from`: variants of an application's own kernels that must give the same results.

This is equivalence modulo inputs (Le, Afshari and Su, 2014). Each test is the first launch of one kernel, alone, with
the memory that it had, and with a few changes. The judge runs the changed program too, so no accusation rests on a
change having kept the results.
"""

import hashlib
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from math import prod
from pathlib import Path
from typing import NamedTuple

from tree_sitter import Node

from clverdict.api import calls as c
from clverdict.api.parameters import Data
from clverdict.drivers import captures
from clverdict.errors import UserError
from clverdict.judging.audit import Audit
from clverdict.judging.hearing import hear
from clverdict.judging.reruns import reference_results
from clverdict.judging.trial import PATIENCE
from clverdict.probing.builder import Batch, Builder, Dice, Part, group_limit
from clverdict.probing.families import Family
from clverdict.reducing import commands
from clverdict.reducing.case import (
    Case,
    as_stream,
    calls_of,
    changed,
    from_stream,
    renumbered,
    replace,
    with_ids,
    without,
)
from clverdict.reducing.source import resolved
from clverdict.reducing.syntax import Edit, Tree, descendants, parse, swap
from clverdict.reference.launch.watchdog import Limits
from clverdict.reference.profile import Profile
from clverdict.trace import Stream
from clverdict.trace.legacy import modern

NEVER = b"(get_group_id(0) == 0x7ffffff1)"
"""No compiler can tell that it is false, and it is the same in all of a group."""
MOST_EDITS = 12
LIMITS = Limits(60.0)
Editor = Callable[[Dice, Tree], Iterator[Edit]]


class Launch(NamedTuple):
    kernel: str
    case: Case
    """It ends with reads of all that the launch can write."""
    seconds: float
    """Of the reference."""


def _inside(node: Node, *kinds: str) -> bool:
    return bool(node.parent and (node.parent.type in kinds or _inside(node.parent, *kinds)))


def _statements(tree: Tree) -> list[Node]:
    """Plain ones, among others in a block."""
    found = (node for node in tree.of("expression_statement") if not node.has_error and node.named_children)
    return [node for node in found if node.parent and node.parent.type == "compound_statement"]


def _has_call(node: Node) -> bool:
    """A call may hide a barrier, which is not to move into a branch."""
    return any(one.type == "call_expression" for one in descendants(node))


def _dead_code(d: Dice, tree: Tree) -> Iterator[Edit]:
    for node in _statements(tree):
        jumps = [b"break;", b"continue;"] if _inside(node, "for_statement", "while_statement", "do_statement") else []
        if choices := jumps + [tree.text(node)] * (not _has_call(node)):
            yield swap(node, b"if %s { %s } %s" % (NEVER, d.choice(choices), tree.text(node)))


def _wrapped(form: bytes, d: Dice, tree: Tree) -> Iterator[Edit]:
    return (swap(node, form % (NEVER, tree.text(node))) for node in _statements(tree) if not _has_call(node))


def _inverted(d: Dice, tree: Tree) -> Iterator[Edit]:
    for node in tree.of("if_statement"):
        if not node.child_by_field_name("alternative") and (condition := node.child_by_field_name("condition")):
            yield swap(condition, b"(!%s) {} else" % tree.text(condition))


def _uncounted(d: Dice, tree: Tree) -> Iterator[Edit]:
    conditions = (node.child_by_field_name("condition") for node in tree.of("for_statement", "while_statement"))
    return (swap(node, b"((%s) && !%s)" % (tree.text(node), NEVER)) for node in conditions if node)


def _out_of_line(d: Dice, tree: Tree) -> Iterator[Edit]:
    for node in tree.of("function_definition"):
        head = tree.text(node).partition(b"{")[0]
        if b"kernel" not in head and b"inline" not in head:
            yield node.start_byte, node.start_byte, b"__attribute__((noinline)) "


EDITORS: dict[str, Editor] = {
    "dead-code": _dead_code,
    "single-loops": partial(_wrapped, b"for (int once_ = %s; once_ < 1; once_++) { %s }"),
    "switches": partial(_wrapped, b"switch ((int)%s) { case 0: %s break; default: break; }"),
    "inverted-branches": _inverted,
    "uncounted-loops": _uncounted,
    "calls": _out_of_line,
}
SUBJECTS = {
    "dead-code": "dead code",
    "single-loops": "statements in loops of one round",
    "switches": "statements in a switch",
    "inverted-branches": "inverted branches",
    "uncounted-loops": "loops that a compiler cannot count",
    "calls": "helpers that are not inlined",
    "group-size": "another local size",
    "unoptimised": "-cl-opt-disable",
}


def _edited(seed: int, source: bytes, has: frozenset[str]) -> bytes:
    """Each kind of change has its own dice, so it stays the same when another is left out."""
    tree, edits = parse(source), list[Edit]()
    for name in sorted(has & EDITORS.keys()):
        possible = list(EDITORS[name](d := Dice(f"{seed} {name}"), tree))
        edits += d.sample(possible, min(len(possible), d.randint(1, MOST_EDITS) + len(possible) // 8))
    return tree.edited(edits)


def _stream(case: Case, profile: Profile) -> Stream:
    return as_stream(case, profile.device, profile.target.address_bits)


def _regrouped(d: Dice, case: Case, profile: Profile) -> Case:
    """With another local size, if the reference finds that valid and gets the same results."""
    at, launch = list(calls_of(case, c.EnqueueNDRangeKernel))[-1]
    size, local = launch.size or [1], launch.local or [1] * launch.dimensions
    limit = group_limit(profile, 256 // min(prod(local[1:]), 256))
    widths = [width for width in range(1, limit + 1) if size[0] % width == 0 and width != local[0]]
    other = changed(case, at, local=[d.choice(widths or local[:1]), *local[1:]])
    if hear(_stream(other, profile), LIMITS).errors:
        return case
    results = [reference_results(_stream(one, profile), LIMITS) for one in (case, other)]
    return other if results[0] == results[1] else case


def _add(case: Case, b: Builder) -> None:
    numbers: dict[int, int] = {}
    for record in case:
        renamed = with_ids(record, lambda old: numbers.get(old, old))
        if isinstance(record, c.Call) and isinstance(renamed, c.Call):
            numbers[record.number or -2] = b.add(renamed)
        else:
            b.case.append(renamed)


def _variant(launch: Launch, seed: int, has: frozenset[str]) -> Part:
    def run(b: Builder) -> None:
        case = list(_regrouped(Dice(seed), launch.case, b.profile) if "group-size" in has else launch.case)
        for at, made in calls_of(case, c.CreateProgramWithSource):
            case[at] = replace(made, source=Data(_edited(seed, made.source.content or b"", has)))
        for at, build in calls_of(case, c.BuildProgram) if "unoptimised" in has else ():
            case[at] = replace(build, options=(build.options or b"") + b" -cl-opt-disable")
        _add(case, b)

    subjects = tuple(SUBJECTS[name] for name in sorted(has))
    return Part(launch.kernel, run, "", subjects, ingredients=has, narrowed=partial(_variant, launch, seed))


class Trace(NamedTuple):
    path: Path
    digest: str
    """What was learnt of the file holds only while this is the same."""


@lru_cache(maxsize=1)
def _first_launches(trace: Trace) -> list[tuple[str, Case, int]]:
    """For each kernel of each program: its name, its process's calls, and the position of its first launch."""
    found: dict[object, tuple[str, Case, int]] = {}
    for stream in captures.read(trace.path):
        calls = (modern(one) if isinstance(one, c.EnqueueTask) else one for one in renumbered(from_stream(stream)))
        case = without(list(calls), lambda _, one: isinstance(one, c.Release))
        kernels = {call.number: call for _, call in calls_of(case, c.CreateKernel)}
        for _, clone in calls_of(case, c.CloneKernel):
            kernels |= {clone.number: kernels[clone.kernel]} if clone.kernel in kernels else {}
        for at, launch in calls_of(case, c.EnqueueNDRangeKernel):
            if made := kernels.get(launch.kernel):
                name = (made.name or b"").decode(errors="replace")
                found.setdefault((stream.index, made.program, name), (name, case, at))
    return list(found.values())


def _alone(trace: Trace, index: int, profile: Profile) -> Launch:
    name, whole, at = _first_launches(trace)[index]
    launch, last = whole[at], max(call.number for _, call in calls_of(whole, c.Call))
    assert isinstance(launch, c.EnqueueNDRangeKernel)
    sliced = commands.sliced([*whole[:at], replace(launch, waits=[])], {launch.number})
    before = Audit(_stream(sliced[:-1], profile), LIMITS).run().platform.objects
    case = resolved(
        commands.sliced(commands.isolated(sliced, len(sliced) - 1, before), {launch.number}), profile.target
    )
    made = [call for _, call in calls_of(case, c.Call) if call.makes == "mem" or isinstance(call, c.Allocate)]
    reads = (commands.read_back(case, one.number, launch.queue, last + count) for count, one in enumerate(made, 1))
    case += filter(None, reads)
    return Launch(name, case, Audit(_stream(case, profile), LIMITS).run().platform.executor.launcher.effort)


_launches: dict[tuple[Trace, int, str], Launch] = {}


def _generate(trace: Trace, seed: int, profile: Profile, indices: range) -> list[Batch]:
    """Each kernel first runs as it is, then with every change, and then with a few at a time."""
    batches = []
    for turn, index in (divmod(index, len(_first_launches(trace))) for index in indices):
        if (key := (trace, index, profile.label)) not in _launches:
            _launches[key] = _alone(trace, index, profile)
        d, launch = Dice(f"{seed} {turn} {index}"), _launches[key]
        mixes = [d.sample(list(SUBJECTS), d.randint(1, 3)) for _ in range(2)] if turn else [[], list(EDITORS)]
        parts = (_variant(launch, d.getrandbits(64), frozenset(mix)) for mix in mixes)
        batches += [Batch([part], extra_seconds=PATIENCE * launch.seconds, is_foreign=True) for part in parts]
    return batches


def family_of(path: Path) -> Family:
    with path.open("rb") as content:
        trace = Trace(path.resolve(), hashlib.file_digest(content, "sha256").hexdigest())
    if not (count := len(_first_launches(trace))):
        raise UserError(f"{path.name} launches no kernel, so there is nothing to make variants of")
    return Family(partial(_generate, trace), 1, "variants", count, origin=trace.digest)
