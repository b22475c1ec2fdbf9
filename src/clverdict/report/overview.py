"""The table by kernel with which a report ends."""

from collections.abc import Iterable

from clverdict.report.results import WordedFinding

HEADINGS = ("kernel", "errors", "warnings", "gravest")
MOST_NAMED = 3


def _brief(cause: WordedFinding, copies: list[WordedFinding]) -> str:
    """`copies` are those of the cause in one kernel."""
    where = next((f" at {place.short}" for place in copies[0].places if place.role in ("end", "launch")), "")
    remarks = [f"{count:,} times"] if (count := sum(one.count for one in copies)) > 1 else []
    remarks += [cause.effect] if cause.effect else []
    return cause.rule + where + (f" ({', '.join(remarks)})" if remarks else "")


def _outside_kernels(cause: WordedFinding) -> str:
    return "(source)" if any(not place.host for place in cause.places) else "(host)"


def rows(findings: Iterable[WordedFinding]) -> list[tuple[str, ...]]:
    """Of the program's faults, which come the gravest first. A consequence does not count."""
    kernels: dict[str, list[tuple[str, str]]] = {}
    for cause in findings:
        if cause.blame == "program" and cause.severity != "note" and not cause.cause:
            for kernel in dict.fromkeys(one.kernel for one in cause.copies):
                brief = _brief(cause, [one for one in cause.copies if one.kernel == kernel])
                kernels.setdefault(kernel or _outside_kernels(cause), []).append((cause.severity, brief))
    found: list[tuple[str, ...]] = []
    for name, causes in kernels.items():
        errors = [brief for severity, brief in causes if severity == "error"]
        gravest = errors or [brief for _, brief in causes]
        named = "; ".join(gravest[:MOST_NAMED]) + "; ..." * (len(gravest) > MOST_NAMED)
        found.append((name, str(len(errors)), str(len(causes) - len(errors)), named))
    return found
