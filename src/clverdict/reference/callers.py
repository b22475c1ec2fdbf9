"""Gives findings the application's own stack for their calls, without the frames of libraries."""

import linecache
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, takewhile
from math import inf

from clverdict.api import paths, records
from clverdict.findings import Finding, Site, Trail
from clverdict.findings.facts.host import HostAccess
from clverdict.findings.finding import Caller
from clverdict.findings.kinship import subject_of
from clverdict.system.common import Line
from clverdict.system.host_lines import lines_before

MOST_FRAMES = 6
LAUNCHING = ("clEnqueueNDRangeKernel", "clEnqueueTask")
LIBRARY_CODE = re.compile(r"[/\\](?:site|dist)-packages[/\\]|[/\\]lib[/\\]python3|\\Lib\\|^<")
LIBRARY_MODULE = re.compile(
    r"^(?:/usr)?/lib(?:32|64)?/|[/\\](?:libOpenCL|libc\.so|shim\d\d\.so|OpenCL\.dll|(?i:system32|syswow64)\\)"
)
LIBRARY_HEADER = re.compile(
    r"^/usr/(?:local/)?include/|[/\\]include[/\\]c\+\+[/\\]|[/\\]CL[/\\]\w+\.hpp$|\\(?:vctools|MSVC)\\|\bcrtexe\.c$"
)
PYTHON_FUNCTION = re.compile(r"^\s*(?:async )?def (\w+)")
C_FUNCTION = re.compile(r"^(?=\w).*?\b(?!__)([\w:~]+) ?\(")
NO_HEADING = re.compile(r"[#{)]|/[/*]|\w+:$")
"""Comments, directives, labels, and the ends of a heading that takes several lines."""
TEST_RUNNER = re.compile(r"[/\\]_pytest[/\\]")


def _python_frames(site: records.Site) -> list[Line]:
    """If all lie in libraries, the outermost stands for the application."""
    frames = [(paths.decode(file), line) for file, line in site.python]
    inside_test = list(takewhile(lambda frame: not TEST_RUNNER.search(frame[0]), frames))
    return [frame for frame in inside_test if not LIBRARY_CODE.search(frame[0])] or inside_test[-1:]


def _native_frames(site: records.Site) -> Iterator[Line]:
    for module, offset in ((paths.decode(module), offset) for module, offset in site.native):
        if not LIBRARY_MODULE.search(module) and not LIBRARY_CODE.search(module):
            yield from (line for line in lines_before(module, offset) if line[1] and not LIBRARY_HEADER.search(line[0]))


def _function_at(file: str, line: int) -> str:
    """By the indentation of the source: a Python `def` around the line, or C's definition at the left margin."""
    depth = inf
    for text in reversed(linecache.getlines(file)[:line]):
        code, indent = text.strip(), len(text) - len(text.lstrip())
        if indent < depth and code and not NO_HEADING.match(code):
            depth = indent
            if found := (PYTHON_FUNCTION if file.endswith(".py") else C_FUNCTION).search(text):
                return found[1]
    return ""


def trail_of(site: records.Site, is_local: bool) -> Trail:
    frames = islice(_python_frames(site) or (_native_frames(site) if is_local else ()), MOST_FRAMES)
    if not is_local:
        return tuple(Site(file, line, host=True) for file, line in frames)
    return tuple(Site(*at, 0, linecache.getline(*at).rstrip("\r\n"), True, _function_at(*at)) for at in frames)


def _sites(
    finding: Finding, sites: Mapping[int, records.Site], first_launches: Mapping[str, int]
) -> Iterator[tuple[Caller, records.Site | None]]:
    if isinstance(facts := finding.facts, HostAccess) and facts.code.module:
        yield Caller("access"), records.Site(0, [(facts.code.module, facts.code.offset)], [])
    if finding.command is not None and (finding.kernel or not finding.ends or finding.severity == "error"):
        is_launch = bool(finding.kernel and finding.call and finding.call.function in LAUNCHING)
        yield Caller("launch" if is_launch else "call", finding.command), sites.get(finding.command)
        yield from ((Caller("call", number), sites.get(number)) for number in finding.related)
        if not (is_launch and finding.command in sites) and (first := first_launches.get(finding.kernel or "")):
            yield Caller("first launch", first), sites.get(first)
    if (subject := subject_of(facts)).creation and subject.creation not in (finding.command, *finding.related):
        yield Caller("creation", subject.creation, subject.owner), sites.get(subject.creation)


def name_callers(
    findings: Iterable[Finding], sites: Mapping[int, records.Site], first_launches: Mapping[str, int], is_local: bool
) -> None:
    """Only for a run on this machine, which `is_local`, does it open the files that the sites name."""
    for finding in findings:
        known = ((caller, trail_of(site, is_local)) for caller, site in _sites(finding, sites, first_launches) if site)
        finding.callers = [(caller, trail) for caller, trail in known if trail]
