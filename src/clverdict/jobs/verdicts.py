"""`judge` and `run`: the verdict on recordings, and on their replays."""

import tempfile
from collections.abc import Iterator, Sequence
from math import inf
from pathlib import Path

from clverdict import cache
from clverdict.api import calls as c
from clverdict.api.parameters import Record
from clverdict.drivers import discovery, installed
from clverdict.drivers.replay import BUILD_FACTOR
from clverdict.errors import UserError
from clverdict.findings import Finding
from clverdict.findings.facts.gaps import Endless, Interrupted
from clverdict.jobs import REFERENCE, Progress, capture, listing, silent
from clverdict.jobs.bench import Bench
from clverdict.jobs.herald import Announce
from clverdict.jobs.summary import debug_options
from clverdict.judging.audit import Audit
from clverdict.judging.trial import PATIENCE
from clverdict.reference.launch.watchdog import Limits
from clverdict.report.results import Report, verdict_of
from clverdict.report.words import worded
from clverdict.settings import Settings
from clverdict.trace import Stream, file


def _enter(path: Path, bench: Bench, trace: Path) -> None:
    runs = [(device, [worded(one) for one in findings]) for device, findings in bench.runs(str(trace))]
    fault = next((one for _, findings in runs for one in findings if one.blame == "driver"), None)
    if fault or path.exists():
        verdicts = ((device, verdict_of(findings)) for device, findings in runs)
        decided = [(device, verdict != "clean") for device, verdict in verdicts if verdict in ("clean", "driver-fault")]
        listing.enter(path, fault, decided, trace, [])


def judge(
    traces: Sequence[Path],
    on: Sequence[str] = (),
    settings: Settings | None = None,
    progress: Progress = silent,
    add_to: Path | None = None,
    recorded: bool = True,
    timeline: bool = False,
) -> Report:
    """The verdict on each trace (unless `recorded` is false), and on its replay on each driver of `on`."""
    bench = Bench(settings or Settings(), on, progress, False, recorded, timeline)
    for trace in traces:
        bench.judge(trace, str(trace))
        if bench.is_interrupted:
            break
        if add_to:
            _enter(add_to, bench, trace)
    return bench.report()


class Patience:
    """Lets a call take the timeout, plus a multiple of what the reference needs for the work so far."""

    def __init__(self, trace: Path, timeout: float) -> None:
        self._trace, self._timeout = trace, timeout
        self._allowed: dict[tuple[int, int], float] = {}

    def __call__(self, process: int, unfinished: list[Record], seconds: float) -> bool:
        calls = [record for record in unfinished if isinstance(record, c.Call)]
        # PoCL makes the machine code of all kernels only when it is asked for the binary.
        compiles = any(call.role == "BUILD" or isinstance(call, c.GetProgramInfo) for call in calls)
        timeout = self._timeout * (BUILD_FACTOR if compiles else 1)
        if seconds < timeout or not calls:
            return True
        if (key := (process, calls[0].number)) not in self._allowed:
            stream = next(one for one in file.read(self._trace) if one.index == process)
            stream.whole = True
            p = Audit(_Joined(stream, unfinished), Limits(self._timeout)).run().platform
            if p.schedule.open_user_events:
                self._allowed[key] = inf
            elif any(isinstance(finding.facts, Endless) for finding in p.findings):
                self._allowed[key] = 0
            else:
                self._allowed[key] = timeout + PATIENCE * p.executor.launcher.effort
        return seconds < self._allowed[key]


class _Joined:
    def __init__(self, *parts: Stream) -> None:
        self._parts = parts

    def __iter__(self) -> Iterator[Record]:
        return (record for part in self._parts for record in part)


def _keep(trace: Path, command: Sequence[str]) -> str | None:
    name = next((Path(word).stem for word in command if word.endswith(".py")), Path(command[0]).name)
    try:
        return str(cache.mark_as_own(cache.keep_trace(trace, name)))
    except OSError:
        return None  # the findings matter more


def run(
    command: Sequence[str],
    on: Sequence[str] = (),
    settings: Settings | None = None,
    trace: Path | None = None,
    progress: Progress = silent,
    timeline: bool = False,
    announce: Announce | None = None,
) -> Report:
    """Records the command and judges the recording. With no driver installed, it runs on the reference.

    An interrupt ends the command, and what it has recorded is judged. Without `trace`, the recording is kept in the
    cache, unless it is clean.
    """
    settings = settings or Settings()
    if not any(discovery.load(name)[0] for name in installed.libraries()):
        from clverdict.jobs.check import check

        if trace or set(on) - {REFERENCE}:
            raise UserError("no OpenCL driver works here, so nothing can be recorded; `clverdict doctor` says why")
        return check(command, settings, timeline, announce)
    bench = Bench(settings, on, progress, local=True, timeline=timeline, announce=announce)
    with tempfile.TemporaryDirectory(prefix="clverdict-") as folder:
        path = trace or Path(folder, "run.cltrace")
        status, is_empty, _ = capture.record(
            command, path, settings.timeout, Patience(path, settings.timeout), settings.as_gpu
        )
        if is_empty:  # an old trace may be there
            file.write(path := Path(folder, "empty.cltrace"), [])
        if status is None:
            bench.note([Finding(Interrupted())])
        bench.judge(path, "", status)
        report = bench.report()
        report.app_status = status
        if not is_empty and (trace or (report.verdict != "clean" and bench.calls)):
            report.trace = str(trace) if trace else _keep(path, command)
    report.debug_arguments = [*debug_options(settings, on_reference=False), report.trace] if report.trace else []
    return report
