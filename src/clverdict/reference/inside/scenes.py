"""The values beside a finding: what its work-item has read in the faulty statement, which sees through macros."""

from collections.abc import Iterator

from clverdict.compiler.runtime import journal
from clverdict.findings.scene import Value
from clverdict.reference.inside.replay import Event, Query, Replay
from clverdict.reference.inside.view import View

MOST_VALUES, MOST_READS = 8, 64
LONGEST_TEXT = 60
LARGEST_VALUE = 1 << 10


def value_of(name: str, text: str, is_unwritten: bool = False) -> Value:
    """A long text ends after a whole member or element, so that no number is cut."""
    if len(text) > LONGEST_TEXT:
        kept = "".join(text[:LONGEST_TEXT].rpartition(", ")[:2]) or text[:LONGEST_TEXT].rpartition(" ")[0]
        text = f"{kept}...{'}' * (kept.count('{') - kept.count('}'))}"
    return Value(name, text, is_unwritten)


def scalar_arguments(view: View) -> tuple[Value, ...]:
    pairs = zip(view.arguments, view.request.signature.arguments, strict=True)
    return tuple(value_of(one.name, view.text(view.datum(one.value, 0))) for one, its in pairs if its.kind == "value")


def reads_before(replay: Replay, event: Event) -> Iterator[Event]:
    """Those of its statement up to it, the latest first. A function's parameters are read by the caller."""
    own = Query(journal.READS | journal.LINE | journal.STATEMENT, event.item, [event.statement])
    end = event.moment + bool(event.kind & journal.READS)
    for _ in range(MOST_READS):
        if not (read := replay.last(own, event.group, end)) or not read.kind & journal.READS:
            return
        yield read
        end = read.moment


def deciding(replay: Replay, view: View, event: Event) -> Event:
    """The end of the last condition on the way here. A barrier's own statement says nothing of why it is reached."""
    branches = [number for number, one in enumerate(view.plan.statements) if one.kind == "branch"]
    return replay.last(Query(journal.READS, event.item, branches), *event.time) or event


def values_at(replay: Replay, view: View, event: Event) -> tuple[Value, ...]:
    found: dict[str, Value] = {}
    for read in reads_before(replay, event):
        name, cell = view.accessed(read)
        is_shown = view.is_named(cell.entry) and not cell.entry.described.pitches
        if name in found or not is_shown or not cell.is_inside or cell.type.size > LARGEST_VALUE:
            continue
        replay.go_to(read)
        datum = view.read(cell, read.item)
        text = view.text(datum)
        if text == f"&{name}[0]" or cell.type.kind == "opaque":  # it says no more than its name
            continue
        if len(found) < MOST_VALUES:
            found[name] = value_of(name, text, datum.is_unwritten)
    return tuple(one for one in reversed(found.values()) if one.name.rpartition(".")[0] not in found)
