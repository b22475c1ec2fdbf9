"""Puts findings into words. Each area's module registers the words for its facts."""

from importlib import import_module

from clverdict.findings import Finding, Site
from clverdict.report.results import Place, WordedFinding
from clverdict.report.words.words import words


def _place(label: str, site: Site) -> Place:
    return Place(label, site.file, site.line, site.column, site.text, site.host)


def worded(finding: Finding) -> WordedFinding:
    import_module(f"{__name__}.{type(finding.facts).__module__.rpartition('.')[2]}")
    said = words(finding.facts, finding)
    labels = [*said.labels, *[""] * len(finding.ends)]
    places = [
        _place("called from here" if depth else label, site)
        for trail, label in zip((*finding.ends, *finding.remedies), labels, strict=False)
        for depth, site in enumerate(trail)
    ]
    places += [_place(f"command {number}" if number else "the access", site) for number, site in finding.callers]
    if finding.local_size:
        said.details.append(f"This is with the local size {list(finding.local_size)}, which a driver may choose.")
    if finding.shown:
        shown, runs = finding.shown
        said.details.append(
            f"The fault is {'steady' if finding.steady else 'intermittent'}: {shown} of {runs} runs showed it."
        )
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
        count=finding.count,
        details=said.details,
        fix=said.fix,
        places=places,
        steady=finding.steady,
        secondary=finding.secondary,
        source=finding.source,
        comparison=said.comparison,
    )
