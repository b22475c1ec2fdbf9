"""The short notes under a finding, which the terminal and the page share."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from clverdict.report.results import Place, WordedFinding

MOST_PLACES = 8


def shown_path(file: str) -> str:
    """From the working directory, if it lies below that."""
    return str(Path(file).relative_to(Path.cwd())) if Path(file).is_relative_to(Path.cwd()) else file


def _at(place: Place, previous: Place | None = None) -> str:
    file, line = place.own.file, place.own.line
    is_new = file and not (previous and previous.own.file == file)
    return (f"{shown_path(file)}:{line}" if is_new else f"line {line}") + f" in {place.function}" * bool(place.function)


def _some(names: Sequence[str], most: int | None) -> list[str]:
    return [*names[:most], "..."] if most is not None and len(names) > most else list(names)


def call_path(trail: Sequence[Place], most: int | None = None) -> str:
    """A place, and at `most` so many of the calls that lead to it."""
    steps = (pair for pair in pairwise(trail) if _at(pair[0]) != _at(pair[1]))
    calls = [f"from {_at(place, previous)}" for previous, place in steps]
    return ", ".join((_at(trail[0]), *_some(calls, most)))


def _elsewhere(finding: WordedFinding) -> str:
    """Where the other findings of its cause lie."""
    kernels: dict[str | None, dict[str, None]] = {}
    known = {(finding.kernel, place.short) for place in finding.places}
    for copy in finding.also:
        for place in copy.places:
            if (copy.kernel, place.short) not in known and not place.host:
                kernels.setdefault(copy.kernel, {})[place.short] = None
    if finding.also and not finding.places:
        return f"{len(finding.also):,} more like it"
    return "; ".join(
        ", ".join(_some(list(places), MOST_PLACES)) + f" in {kernel}" * (kernel != finding.kernel)
        for kernel, places in kernels.items()
    )


def _notes(finding: WordedFinding, unquoted: Sequence[Sequence[Place]], most: int | None) -> Iterator[tuple[str, str]]:
    def stacks(role: str) -> list[str]:
        return [f"{trail[0].label} at {call_path(trail, most)}" for trail in unquoted if trail[0].role == role]

    yield "cause", f"it may follow from the {finding.cause}" if finding.cause else ""
    yield "also", _elsewhere(finding)
    yield "effect", f"{finding.effect}: {finding.evidence}" if finding.effect else ""
    yield "launch", "; ".join(map(str, filter(None, (finding.launch, *stacks("launch")))))
    yield "host", "; ".join(stacks("end"))
    for trail in (trail for trail in unquoted if trail[0].role == "creation"):
        yield "memory", f"{trail[0].label.removesuffix(' here')} at {call_path(trail, most)}"
    yield "driver", finding.driver or ""
    yield "feature", finding.feature or ""


def notes(
    finding: WordedFinding, unquoted: Sequence[Sequence[Place]], most: int | None = None
) -> list[tuple[str, str]]:
    """Names and texts. `unquoted` are the host's stacks that are not quoted, shown with at `most` so many callers."""
    return [(name, text) for name, text in _notes(finding, unquoted, most) if text]
