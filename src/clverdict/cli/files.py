"""The files that a command line names: checking the outputs before any work, and writing the reports after it."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from clverdict import outputs
from clverdict.outputs import Kind
from clverdict.report.results import JSON_REPORT, Report
from clverdict.settings import Settings

INPUTS = ("command", "trace", "traces", "fault_lists", "on")
"""The options that may name files which the command reads."""
HEADER = Kind("a header of `clverdict gate`", b"`clverdict gate --header`")


def _html(report: Report) -> bytes:
    from clverdict.report import html

    return html.page(report).encode(errors="replace")


def _sarif(report: Report) -> bytes:
    from clverdict.report import sarif

    return sarif.log(report, Path.cwd())


def _junit(report: Report) -> bytes:
    from clverdict.report import junit

    return junit.document(report)


class _Format(NamedTuple):
    kind: Kind
    render: Callable[[Report], bytes]


FORMATS = {
    "json": _Format(JSON_REPORT, Report.to_json),
    "html": _Format(Kind("an HTML page", b"<!doctype html>", (".html", ".htm")), _html),
    "sarif": _Format(Kind("a SARIF log", b'"$schema"', (".sarif", ".json")), _sarif),
    "junit": _Format(Kind("a JUnit report", b"<testsuite", (".xml",)), _junit),
}


def _reports(options: Namespace) -> dict[str, Path]:
    return {name: path for name in FORMATS if (path := vars(options).get(name))}


def _inputs(options: Namespace, settings: Settings) -> Iterator[str | Path]:
    for given in filter(
        None, (*map(vars(options).get, INPUTS), settings.suppressions, settings.like, settings.baseline)
    ):
        for word in given if isinstance(given, list) else [given]:
            yield from (word, str(word).rpartition("=")[2])


def require_safe(options: Namespace, settings: Settings) -> None:
    reports = _reports(options)
    others = filter(None, map(vars(options).get, ("output", "header", "add_to")))
    outputs.require_apart([*reports.values(), *others], _inputs(options, settings))
    for name, path in reports.items():
        outputs.require_writable(path, FORMATS[name].kind)


def write_reports(options: Namespace, report: Report) -> None:
    """One that cannot be written does not cost the others."""
    failures = []
    for name, path in _reports(options).items():
        try:
            outputs.write(path, FORMATS[name].render(report))
        except OSError as error:
            failures.append(error)
    if failures:
        raise failures[0]
