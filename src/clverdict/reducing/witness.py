"""Cuts from watching the faulty launch on the reference: what never ran, and what the wrong element does not need.

The source must have one statement a line. A driver's fault may well need more than this leaves, so each cut is tested.
"""

from collections.abc import Set

from clverdict.api import calls as c
from clverdict.debugging import slices
from clverdict.reducing import source
from clverdict.reducing.case import Case, calls_of, changed, sources_of, with_sources
from clverdict.reducing.oracle import Oracle
from clverdict.reducing.syntax import Tree, without_statement
from clverdict.reference.launch.watchdog import Limits

FEW_LINES = 16
"""A search is done with so few sooner than the launch is watched."""


def _only(lines: Set[slices.Line], case: Case) -> Case:
    def cut(text: bytes) -> bytes:
        tree, kept = Tree(text), {line - 1 for file, line in lines if not file}
        statements = (node for node in tree.nodes if node.type.endswith("_statement"))
        return tree.edited(
            without_statement(node)
            for node in statements
            if node.type not in ("compound_statement", "case_statement", "labeled_statement")
            and kept.isdisjoint(range(node.start_point.row, node.end_point.row + 1))
        )

    return next(source.dead_code(with_sources(case, cut)))


def _fewer_groups(case: Case, index: int, launch: c.EnqueueNDRangeKernel, items: Set[tuple[int, ...]]) -> list[Case]:
    """Only the groups of these work-items, by an offset; or else all groups up to them."""
    offset, local = launch.offset or [0] * launch.dimensions, launch.local or [1] * launch.dimensions
    groups = [[(item[axis] - offset[axis]) // step for item in items] for axis, step in enumerate(local)]
    starts = [min(along) * step for along, step in zip(groups, local, strict=True)]
    ends = [(max(along) + 1) * step for along, step in zip(groups, local, strict=True)]
    moved = [start + old for start, old in zip(starts, offset, strict=True)]
    sizes = [end - start for start, end in zip(starts, ends, strict=True)]
    return [changed(case, index, size=sizes, offset=moved if any(moved) else None), changed(case, index, size=ends)]


def cuts(oracle: Oracle, case: Case) -> list[Case]:
    launches, sources = list(calls_of(case, c.EnqueueNDRangeKernel)), sources_of(case)
    if len(launches) != 1 or len(sources) != 1 or sources[0].count(b"\n") <= FEW_LINES:
        return []
    (index, launch), stream, limits = launches[0], oracle.stream(case), Limits(oracle.reference_seconds)
    found = [_only(ran, case)] if (ran := slices.statements(stream, limits, launch.number)) else []
    conviction = oracle.on_driver(case)[1].conviction if oracle.rule == "wrong-result" else None
    if conviction and (evidence := conviction.evidence):
        offset = evidence.question.box.offset_of(int(evidence.wrong.argmax()))
        if behind := slices.slice_of(stream, limits, launch.number, evidence.question.storage, offset, 1):
            found += [_only(behind.lines, case), *_fewer_groups(case, index, launch, behind.items)]
    return found
