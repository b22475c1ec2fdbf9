"""One self-contained page. It has no script, and its policy forbids it to load anything."""

import re
from base64 import b64encode
from collections.abc import Hashable, Iterable, Iterator, Sequence
from html import escape
from importlib.resources import files

from clverdict import __version__
from clverdict.findings.lines import source_lines
from clverdict.report import overview
from clverdict.report.notes import notes, shown_path
from clverdict.report.origins import PYOPENCL_TRAILER, kernel_places
from clverdict.report.results import Comparison, Place, Report, Step, Timeline, WordedFinding, trails
from clverdict.report.text import MEANINGS, covered, printable
from clverdict.system.files import quoted

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
WHOLE_SOURCE = 40
"""A source of more lines shows only around its marks."""
CONTEXT = 6
MAX_LINE = 400
MAX_PICTURES = 12
MAX_QUEUES = 8
TOKENS = re.compile(
    r"(?P<comment>//.*|/\*.*?(?:\*/|$))|(?P<string>\"(?:\\.|[^\"\\])*\")|(?P<keyword>^\s*#\s*\w+|\b(?:"
    r"(?:__)?(?:kernel|global|local|constant|private|read_only|write_only)|if|else|for|while|do|switch|case|default|"
    r"break|continue|return|const|volatile|restrict|static|inline|struct|union|typedef|void|bool|unsigned|size_t|"
    r"(?:u?(?:char|short|int|long)|half|float|double)(?:2|3|4|8|16)?)\b)"
)


def _text(value: object) -> str:
    return escape(printable(str(value)))


def _prose(text: str) -> str:
    return re.sub("`([^`]+)`", r"<code>\1</code>", _text(text))


def _badge(text: str, tone: str) -> str:
    return f'<span class="badge {_text(tone)}">{_text(text)}</span>'


def _tone(finding: WordedFinding) -> str:
    return _text(f"{finding.severity} {finding.blame}")


def _table(headings: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """The cells are HTML already."""
    head = "".join(f"<th>{_text(one)}</th>" for one in headings)
    body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return f'<div class="panel"><table class="rows"><tr>{head}</tr>{body}</table></div>'


# Source.


def _highlighted(code: str) -> str:
    parts, done = [], 0
    for token in TOKENS.finditer(code):
        parts += [_text(code[done : token.start()]), f'<span class="{token.lastgroup}">{_text(token[0])}</span>']
        done = token.end()
    return "".join(parts) + _text(code[done:])


def _line(number: int, code: str, places: Sequence[Place]) -> Iterator[str]:
    start = max(places[0].column - MAX_LINE // 2, 0) if places and len(code) > MAX_LINE else 0
    shown = code[start : start + MAX_LINE] + "\N{HORIZONTAL ELLIPSIS}" * (len(code) > start + MAX_LINE)
    markup = (_text if places and places[0].host else _highlighted)(shown.expandtabs(4))
    yield f'<div class="line{" marked" * bool(places)}" data-line="{number}">{markup}</div>'
    for place in places:
        if not place.host:
            indent = " " * len(shown[: max(place.column - 1 - start, 0)].expandtabs(4))
            yield f'<div class="line label">{indent}^ {_text(place.caption)}</div>'


def _listing(name: str, lines: dict[int, str], places: Sequence[Place], shift: int = 0) -> Iterator[str]:
    """`shift` leads from the numbers of the lines to those that the user knows."""
    yield f'<div class="source"><div class="name">{_text(name)}</div>'
    previous = None
    for number, code in sorted(lines.items()):
        if previous is not None and number > previous + 1:
            yield '<div class="line soft" data-line="\N{VERTICAL ELLIPSIS}"></div>'
        previous = number
        yield from _line(number + shift, code, [place for place in places if place.line == number])
    yield "</div>"


def _stretch(finding: WordedFinding, lines: list[str], places: list[Place], file: str, shift: int) -> Iterator[str]:
    """The source around some places that one file holds."""
    reach = WHOLE_SOURCE if len(lines) <= WHOLE_SOURCE or not places else CONTEXT
    after = WHOLE_SOURCE if finding.blame == "driver" else reach
    centres, first = [place.line for place in places] or [1], max(1, 1 - shift)
    numbers = {one for at in centres for one in range(max(at - reach, first), min(at + after, len(lines)) + 1)}
    shown = {number: lines[number - 1] for number in numbers} | {place.line: place.text for place in places}
    return _listing(shown_path(file) or "the source, as the program passed it", shown, places, shift)


def _sources(finding: WordedFinding) -> Iterator[str]:
    places, lines = kernel_places(finding), source_lines(PYOPENCL_TRAILER.sub("", finding.source).rstrip())
    own = [place for place in places if not place.file and lines[place.line - 1 : place.line] and place.text]
    stretches: dict[tuple[str, int], list[Place]] = {("", 0): []} if finding.source and not places else {}
    for place in own:
        stretches.setdefault((place.own.file, place.own.line - place.line), []).append(place)
    for (file, shift), marked in stretches.items():
        yield from _stretch(finding, lines, marked, file, shift)
    hosts = [one for one in finding.places if one.host and one.role in ("end", "launch") and one.text]
    for place in [one for one in places if one not in own] + hosts:
        name = f"{shown_path(place.file) or 'source'}:{place.line}" + f" ({place.label})" * (
            place.host or not place.text
        )
        yield from _listing(name, {place.line: place.text} if place.text else {}, [place])


# Data.


def _pictures(comparison: Comparison) -> Iterator[str]:
    from clverdict.report.pictures import draw

    drawn, count = draw(comparison), len(comparison.wrong)
    ratio = min(max(drawn.columns / drawn.rows, 0.75), 8)
    yield '<div class="pictures">'
    for name, png in (("expected", drawn.expected), ("actual", drawn.actual), ("difference", drawn.difference)):
        source = f"data:image/png;base64,{b64encode(png).decode()}"
        yield f"<figure><figcaption>{name}</figcaption>"
        yield f'<img alt="{name}" style="aspect-ratio:{ratio:.3f}" src="{source}"></figure>'
    rows = "as in the data" if comparison.width else "for this picture only"
    yield (
        f'</div><p class="soft">Elements {comparison.first:,} to {comparison.first + count - 1:,}, '
        f"in rows of {drawn.columns:,} ({rows}). Dark is {drawn.low:g}, light is {drawn.high:g}, and magenta is not "
        f"finite. In the difference, red is wrong ({count - comparison.wrong.count(0):,}), amber differs as is "
        "allowed, and grey is equal.</p>"
    )


# Findings.


def _finding(finding: WordedFinding, number: int, anchor: str | None, with_pictures: bool) -> Iterator[str]:
    count = f' <span class="soft">({finding.count:,} times)</span>' * (finding.count > 1)
    yield f'<article class="{_tone(finding)}{" consequence" * bool(finding.cause)}" id="finding-{number}">'
    yield f"<h3>{_badge(f'{finding.severity}: {finding.rule}', '')} {_prose(finding.message)}{count}</h3>"
    if finding.comparison and finding.comparison.wrong and with_pictures:
        yield from _pictures(finding.comparison)
    details = ["<pre>" + "\n".join(map(_text, finding.details)) + "</pre>"] * bool(finding.details)
    yield from (*details, *_sources(finding)) if finding.comparison else (*_sources(finding), *details)
    command = _text(f"{finding.command} {finding.call or ''}".strip()) if finding.command is not None else ""
    facts = {
        "command": f'<a href="#{anchor}">{command}</a>' if anchor else command,
        **{name: _prose(text) for name, text in notes(finding, [one for one in trails(finding.places) if one[0].host])},
        "rule": _text(finding.spec),
        "fix": _prose(finding.fix),
    }
    yield f"<dl>{''.join(f'<dt>{name}</dt><dd>{fact}</dd>' for name, fact in facts.items() if fact)}</dl>"
    if finding.also:
        yield f"<details><summary>{len(finding.also):,} more of this cause</summary><ul>"
        yield from (
            f'<li>{_prose(one.message)} <span class="soft">{_text(one.where)}</span></li>' for one in finding.also
        )
        yield "</ul></details>"
    yield "</article>"


# Timelines.


def _step(step: Step, marks: Sequence[tuple[int, WordedFinding]], queue_named: bool) -> str:
    launch = step.call in ("clEnqueueNDRangeKernel", "clEnqueueTask")
    classes = "step" + " launch" * launch + (f" marked {_tone(marks[0][1])}" if marks else "")
    notes = [f"on queue #{step.queue}"] * queue_named + [f"after {', '.join(map(str, step.waits))}"] * bool(step.waits)
    links = "".join(
        f' <a class="badge {_tone(finding)}" href="#finding-{number}">{_text(finding.rule)}</a>'
        for number, finding in marks
    )
    name = step.call.removeprefix("cl").removeprefix("Enqueue")
    return (
        f'<div class="{classes}"><b>{_text(name)}</b> {_text(step.subject)} '
        f'<span class="soft">{_text("; ".join(notes))}</span>{links}</div>'
    )


def _timeline(timeline: Timeline, index: int, numbers: dict[Hashable, int], titled: bool) -> Iterator[str]:
    queues = sorted({step.queue for step in timeline.steps})
    names = [f"queue #{queue}" if queue else "host" for queue in queues]
    if crowded := queues[MAX_QUEUES - 1 :] if len(queues) > MAX_QUEUES else []:
        names[MAX_QUEUES - 1 :] = ["other queues"]
    yield '<div class="panel">' + f"<h3>{_text(timeline.title)}</h3>" * titled
    yield f'<table class="timeline"><tr><th>command</th>{"".join(f"<th>{name}</th>" for name in names)}</tr>'
    position = 0
    for step in timeline.steps:
        if skipped := step.position - position:
            yield f'<tr class="gap"><td colspan="{len(names) + 1}">{skipped:,} more</td></tr>'
        position, cells = step.position + 1, [""] * len(names)
        marks = [(numbers[one.key], one) for at, one in timeline.marks if at == step.number and one.key in numbers]
        marks.sort(key=lambda mark: mark[0])
        cells[min(queues.index(step.queue), len(names) - 1)] = _step(step, marks, step.queue in crowded)
        row = "".join(f"<td>{cell}</td>" for cell in (step.number, *cells))
        yield f'<tr id="command-{index}-{step.number}" class="{"blocks" * step.blocks}">{row}</tr>'
    yield "</table></div>"


def _anchors(timelines: Sequence[Timeline]) -> dict[Hashable, str]:
    """For each finding, by its key, the row of its command."""
    return {
        finding.key: f"command-{index}-{number}"
        for index, timeline in enumerate(timelines)
        for number, finding in timeline.marks
        if number == finding.command and any(step.number == number for step in timeline.steps)
    }


# The page.


def _header(report: Report) -> Iterator[str]:
    verdict = report.verdict
    meaning = MEANINGS[verdict].capitalize() + _text(covered(report))
    yield f'<header class="{verdict}"><h1>{verdict}</h1><p>{meaning}.</p>'
    if len(report.findings) > 2:
        yield "<ol>"
        for number, one in enumerate(report.findings, 1):
            link = f'<a class="badge {_tone(one)}" href="#finding-{number}">{_text(one.rule)}</a>'
            yield f"<li>{link} {_prose(one.message)}</li>"
        yield "</ol>"
    yield from (f"<p>{_text(row.driver)}: {_prose(row.explanation)}</p>" for row in report.drivers if row.explanation)
    if report.trace and report.next_step:
        yield f"<p>Next: <code>{_text(' '.join(map(quoted, report.next_step)))}</code></p>"
    yield "</header>"


def _body(report: Report) -> Iterator[str]:
    yield from _header(report)
    if report.drivers:
        named = any(row.trace for row in report.drivers)
        rows = (
            [*[_text(row.trace)] * named, _text(row.driver), _badge(row.verdict, row.verdict), _text(row.summary)]
            for row in report.drivers
        )
        yield '<h2 id="drivers">Drivers</h2>' + _table([*["trace"] * named, "driver", "verdict", ""], rows)
    if kernels := overview.rows(report.findings):
        yield '<h2 id="kernels">Kernels</h2>' + _table(overview.HEADINGS, (map(_text, row) for row in kernels))
    for title, own in (("Families", report.families), ("Features", report.features)):
        if own:
            yield f"<h2>{title}</h2>" + _table(own[0], (map(_text, row.values()) for row in own))
    timelines = [timeline for timeline in report.timelines if timeline.steps]
    anchors, pictures = _anchors(timelines), 0
    yield '<h2 id="findings">Findings</h2>' * bool(report.findings)
    for number, finding in enumerate(report.findings, 1):
        pictures += bool(finding.comparison)
        yield from _finding(finding, number, anchors.get(finding.key), pictures <= MAX_PICTURES)
    if timelines:
        yield '<h2 id="timeline">Commands</h2>'
        yield '<p class="soft">In the order of their calls. At a dashed line, the host waits.</p>'
    numbers = {finding.key: number for number, finding in enumerate(report.findings, 1)}
    for index, timeline in enumerate(timelines):
        yield from _timeline(timeline, index, numbers, len(timelines) > 1)
    yield f"<footer>clverdict {__version__}</footer>"


def page(report: Report) -> str:
    head = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>clverdict: {report.verdict}</title>",
        f"<style>{files('clverdict.report').joinpath('page.css').read_text(encoding='utf-8')}</style></head><body>",
    )
    return "\n".join((*head, *_body(report), "</body></html>\n"))
