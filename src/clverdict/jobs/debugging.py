"""`debug`: judges a recording, and opens a session on the process with the first finding."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from clverdict import cache
from clverdict.debugging.history import History
from clverdict.debugging.leads import leads_of
from clverdict.debugging.session import Places, Session, Voice
from clverdict.drivers import captures, discovery, installed
from clverdict.errors import UserError
from clverdict.findings import Finding, Trail
from clverdict.findings.lines import source_lines
from clverdict.jobs import Progress, capture, silent
from clverdict.jobs.transcript import record_on_reference
from clverdict.jobs.verdicts import Patience
from clverdict.judging.trial import Court, Ruling
from clverdict.reference.callers import name_callers, trail_of
from clverdict.reference.platform import Platform
from clverdict.report.control import Filter
from clverdict.report.notes import shown_path
from clverdict.report.origins import Sources
from clverdict.report.results import Place, WordedFinding
from clverdict.report.words import worded
from clverdict.settings import Settings


@contextmanager
def recorded(command: Sequence[str], settings: Settings, on_reference: bool) -> Iterator[Path]:
    """As `run` does it: on the command's own driver, or on the reference where there is none."""
    with tempfile.TemporaryDirectory(prefix="clverdict-", ignore_cleanup_errors=True) as folder:
        path = Path(folder, "debug.cltrace")
        if on_reference or not any(discovery.load(name)[0] for name in installed.libraries()):
            is_empty = record_on_reference(command, path, settings).is_empty
        else:
            patience = Patience(path, settings.timeout)
            is_empty = capture.record(command, path, settings.timeout, patience, settings.as_gpu).is_empty
        if is_empty:
            raise UserError("the application made no OpenCL call through clverdict, so there is nothing to debug")
        yield path


def _urgency(ruling: Ruling) -> tuple[bool, bool]:
    severities = {one.severity for one in ruling.findings if one.kernel}
    return "error" in severities, "warning" in severities


def _ruling(trace: Path, settings: Settings, process: int | None, progress: Progress) -> Ruling:
    court = Court(settings.timeout, None, progress, cache.is_own(trace), lock_step=settings.lock_step, explains=True)
    streams = [stream for stream in captures.read(trace) if process in (None, stream.index)]
    if not streams and process is not None:
        raise UserError(f"{trace} has no process {process}")
    rulings = (ruling for ruling in map(court.judge, streams) if ruling.hearing.audit.platform.executor.launches)
    if not (ruling := max(rulings, key=_urgency, default=None)):
        raise UserError("no kernel was launched, so there is nothing to debug; `clverdict run` or `judge` says why")
    return ruling


def _places(platform: Platform, is_local: bool) -> Places:
    """A source is looked for in the files that launch kernels, and below the working directory."""

    def stack_of(number: int) -> Trail:
        return trail_of(platform.sites[number], is_local) if number in platform.sites else ()

    kernels, sources = platform.executor.kernels, Sources(Path.cwd())
    hosts = frozenset(line.file for number in kernels.values() for line in stack_of(number) if line.text)

    def origin(source: str, line: int) -> tuple[str, int] | None:
        text = "".join(source_lines(source)[line - 1 : line])
        found = sources.origin(source, Place("", "", line, text=text), hosts)
        return (shown_path(found.file), found.line) if found and found.file else None

    def host_line(number: int) -> str:
        return ", from ".join(f"{shown_path(line.file)}:{line.line}" for line in stack_of(number)[:2])

    def located(finding: Finding) -> WordedFinding:
        name_callers([finding], platform.sites, kernels, is_local)
        return sources.located(worded(finding))

    return Places(origin, host_line, located)


@contextmanager
def session_on(
    trace: Path,
    settings: Settings,
    wanted: Filter,
    voice: Voice,
    process: int | None = None,
    progress: Progress = silent,
) -> Iterator[Session]:
    """It stands nowhere until it is told to `begin`. The findings that are not `wanted` come last."""
    ruling = _ruling(trace, settings, process, progress)
    audit = ruling.hearing.audit
    places = _places(audit.platform, cache.is_own(trace))
    leads = sorted(leads_of(ruling), key=lambda lead: wanted.hides(places.worded(lead.finding)))
    with closing(History(audit)) as history:
        session = Session(history, leads, places, voice)
        if not session.launches:
            raise UserError("the reference has run no launch, so there is nothing to debug")
        progress("")
        yield session
