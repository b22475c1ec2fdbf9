"""Puts findings into words. Each area's module registers the words for its facts."""

from collections.abc import Iterator, Sequence
from importlib import import_module

from clverdict.findings import Finding, Trail
from clverdict.findings.finding import Caller, Known
from clverdict.findings.kinship import kinship_of, subject_of
from clverdict.report.results import CALLED_FROM, CHANGES, NO_EFFECT, Place, Role, WordedFinding
from clverdict.report.words import scene
from clverdict.report.words.words import words

DEEDS: dict[str, tuple[Role, str]] = {
    "call": ("end", "command {0.command}"),
    "access": ("end", "the access"),
    "creation": ("creation", "{0.memory} is created here"),
    "launch": ("launch", "command {0.command}"),
    "first launch": ("launch", "the kernel's first launch"),
}
"""The role and the label of each kind of host stack."""


def _trail(label: str, trail: Trail) -> list[Place]:
    return [
        Place(
            CALLED_FROM if depth else label,
            one.file,
            one.line,
            one.column,
            one.text,
            one.host,
            "caller" if depth else "end",
            one.function,
        )
        for depth, one in enumerate(trail)
    ]


def _in_kernel(finding: Finding, labels: Sequence[str]) -> Iterator[Place]:
    values = finding.scene.values if finding.scene else ()
    for index, trail in enumerate((*finding.ends, *finding.remedies)):
        if places := _trail(labels[index] if index < len(labels) else "", trail):
            places[0].role = "end" if index < len(finding.ends) else "remedy"
            places[0].values = scene.values(values[index]) if index < len(values) else {}
        yield from places


def _on_host(caller: Caller, trail: Trail) -> list[Place]:
    role, label = DEEDS[caller.did]
    places = _trail(label.format(caller), trail)
    places[0].role = role
    return places


def _known(known: Known) -> Iterator[str]:
    yield f"This is a known fault ({known.feature}): {known.title}."
    yield from [f"Workaround: {known.workaround}"] if known.workaround else ()
    yield f"Versions without it: {', '.join(known.good)}." if known.good else "No version is known to be without it."


def worded(finding: Finding) -> WordedFinding:
    import_module(f"{__name__}.{type(finding.facts).__module__.rpartition('.')[2]}")
    said, effect = words(finding.facts, finding), finding.effect
    places = [*_in_kernel(finding, said.labels), *(place for pair in finding.callers for place in _on_host(*pair))]
    if finding.local_size:
        said.details.append(f"This is with the local size {list(finding.local_size)}, which a driver may choose.")
    if finding.shown:
        shown, runs = finding.shown
        said.details.append(
            f"The fault is {'steady' if finding.steady else 'intermittent'}: {shown} of {runs} runs showed it."
        )
    said.details += _known(finding.known) if finding.known else []
    return WordedFinding(
        rule=finding.rule,
        message=said.message,
        severity=finding.severity,
        kernel=finding.kernel,
        line=finding.line,
        related_lines=finding.related_lines,
        command=finding.command,
        call=finding.call.function if finding.call else None,
        related_commands=list(finding.related),
        spec=said.spec,
        driver=finding.driver,
        feature=said.feature,
        known=finding.known.feature if finding.known else None,
        count=finding.count,
        details=said.details,
        fix=said.fix,
        places=places,
        steady=finding.steady,
        secondary=finding.secondary,
        source=finding.source,
        comparison=said.comparison,
        subject=subject_of(finding.facts).variable,
        launch=scene.launch(finding.scene) if finding.scene else None,
        effect=(CHANGES if effect.changes else NO_EFFECT) if effect else None,
        evidence=scene.evidence(effect) if effect else "",
        kinship=kinship_of(finding),
    )
