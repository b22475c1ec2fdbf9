"""What a proposal changes in a case, so that proposals can be joined, and a change that has failed is known again."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from clverdict.api import calls as c
from clverdict.api.parameters import Data, Record
from clverdict.cache import digest
from clverdict.reducing.case import Case, replace, without
from clverdict.reducing.syntax import Edit, edited

CONTEXT = 12
"""Characters on either side of an edit. Where they change, the edit is tried anew."""


def _common(one: bytes, other: bytes, step: int) -> int:
    """The length of what the two begin with, or with a step of -1, end with."""
    size = min(len(one), len(other))
    differs = np.frombuffer(one, "B")[::step][:size] != np.frombuffer(other, "B")[::step][:size]
    return int(differs.argmax()) if differs.any() else size


def _edit(old: bytes, new: bytes) -> Edit:
    start = _common(old, new, 1)
    tail = _common(old[start:], new[start:], -1)
    return start, len(old) - tail, new[start : len(new) - tail]


def _source(record: Record) -> bytes:
    return record.source.content or b"" if isinstance(record, c.CreateProgramWithSource) else b""


def _identity(record: Record) -> tuple[type, int]:
    return type(record), getattr(record, "number", 0)


class Change(NamedTuple):
    """By the index of each record that it touches."""

    records: dict[int, Record | None]
    """None drops one."""
    edits: dict[int, list[Edit]]

    def conflicts_with(self, other: "Change") -> bool:
        if self.records.keys() & other.edits.keys() or self.edits.keys() & other.records.keys():
            return True
        if any(other.records.get(index, new) != new for index, new in self.records.items()):
            return True
        pairs = ((a, b) for index, edits in self.edits.items() for a in edits for b in other.edits.get(index, ()))
        return any(a[0] < b[1] and b[0] < a[1] for a, b in pairs)

    def joined(self, other: "Change") -> "Change":
        edits = {index: self.edits.get(index, []) + other.edits.get(index, []) for index in self.edits | other.edits}
        return Change(self.records | other.records, edits)

    def applied(self, case: Case) -> Case:
        records = self.records | {
            index: replace(case[index], source=Data(edited(_source(case[index]), edits)))
            for index, edits in self.edits.items()
        }
        changed = [records.get(index) or record for index, record in enumerate(case)]
        return without(changed, lambda index, _: records.get(index, True) is None)

    def signature(self, case: Case) -> str:
        """The same for the same change to a case that differs elsewhere."""
        parts: list[object] = [(case[index], new) for index, new in self.records.items()]
        for index, edits in self.edits.items():
            text = _source(case[index])
            for start, end, new in edits:
                pieces = (
                    text[max(start - 8 * CONTEXT, 0) : start],
                    text[start:end],
                    new,
                    text[end : end + 8 * CONTEXT],
                )
                before, old, new, after = (re.sub(rb"\s+", b"", piece) for piece in pieces)
                parts.append((before[-CONTEXT:], old, new, after[:CONTEXT]))
        return digest(parts)


def change_of(case: Case, proposal: Case) -> Change | None:
    """None if it adds records."""
    change, rest = Change({}, {}), list(reversed(proposal))
    for index, old in enumerate(case):
        if not rest or _identity(rest[-1]) != _identity(old):
            change.records[index] = None
        elif _source(new := rest.pop()) != _source(old):
            change.edits[index] = [_edit(_source(old), _source(new))]
        elif new is not old and new != old:
            change.records[index] = new
    return None if rest else change


def joinable(changes: Iterable[Change]) -> list[Change]:
    """The first change, then that and the next which fits it, and so on."""
    joined: list[Change] = []
    for change in changes:
        if not joined or not joined[-1].conflicts_with(change):
            joined.append(joined[-1].joined(change) if joined else change)
    return joined
