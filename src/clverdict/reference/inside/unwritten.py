"""Follows an unwritten value back through a work-group, from statement to statement."""

from collections.abc import Iterator
from typing import NamedTuple

from clverdict.compiler.ir.types import PRIVATE
from clverdict.compiler.runtime import journal
from clverdict.findings import Trail
from clverdict.reference.inside.replay import Event, Query, Replay
from clverdict.reference.inside.scenes import reads_before
from clverdict.reference.inside.view import View

MOST_HOPS = 64


class Hop(NamedTuple):
    event: Event
    """In a statement that handles the value, after its reads."""
    read: Event | None
    """With which it gets the value. None where it makes it, as a division by zero does."""


def _is_unwritten(replay: Replay, view: View, access: Event, moment: Event) -> bool:
    replay.go_to(moment)
    cell = view.accessed(access)[1]
    return cell.is_inside and view.read(cell, access.item).is_unwritten


def _hop(replay: Replay, view: View, event: Event) -> Iterator[Hop]:
    """The value may be one that a call has returned."""
    for _ in range(MOST_HOPS):
        read = next((one for one in reads_before(replay, event) if _is_unwritten(replay, view, one, one)), None)
        yield Hop(event, read)
        own = Query(journal.RETURN | journal.LINE | journal.STATEMENT, event.item, [event.statement])
        returned = None if read else replay.last(own, *event.time)
        if not returned or returned.kind != journal.RETURN:
            return
        if not (inner := replay.last(Query(journal.READS, event.item), *returned.time)):
            return
        event = inner


def hops_from(replay: Replay, view: View, event: Event) -> Iterator[Hop]:
    """It ends where nobody in the group has written what is read. Of a loop, it takes only the first round."""
    for _ in range(MOST_HOPS):
        *earlier, last = _hop(replay, view, event)
        yield from (*earlier, last)
        if not (read := last.read):
            return
        query = Query(journal.WRITES, span=replay.span(replay.entry_of(read), read.item, read.offset, read.size))
        if not (store := replay.last(query, *read.time)) or view.plan.sites[store.site].what == "variable":
            return
        item = store.item if replay.entry_of(store).memory.space == PRIVATE else journal.ANY
        alike = replay.each(query._replace(item=item, statements=[store.statement]), store.group, MOST_HOPS)
        event = next((one for one in alike if _is_unwritten(replay, view, one, one.after)), store)


def hop_at(view: View, hops: list[Hop], trail: Trail) -> Hop | None:
    """The earliest at this place."""
    statements = view.statements_at(trail) if trail else []
    return next((hop for hop in reversed(hops) if hop.event.statement in statements), None)


def source_of(view: View, hops: list[Hop]) -> str:
    """The name of what was read first."""
    reads = (view.accessed(hop.read) for hop in reversed(hops) if hop.read)
    return next((name for name, cell in reads if view.is_named(cell.entry)), "")
