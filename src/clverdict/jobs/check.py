"""`check`: runs a command with the reference as its only platform."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from clverdict import pools
from clverdict.api import calls as c
from clverdict.api.parameters import Record
from clverdict.api.records import Device, Includes, Reply
from clverdict.drivers import captures
from clverdict.drivers.binaries import Store
from clverdict.drivers.includes import IncludeCollector
from clverdict.drivers.recording import bypasses
from clverdict.drivers.session import Session
from clverdict.drivers.wire import Connection
from clverdict.errors import UserError
from clverdict.findings import Coverage, Finding, Findings
from clverdict.findings.facts import gaps
from clverdict.jobs.capture import preprocessor
from clverdict.jobs.herald import Announce, Herald
from clverdict.jobs.loading import Loader
from clverdict.jobs.summary import debug_options, filter_of, idleness, summary
from clverdict.jobs.timeline import Log
from clverdict.reference import likeness
from clverdict.reference.callers import name_callers
from clverdict.reference.launch.watchdog import Limits
from clverdict.reference.likeness import Likeness
from clverdict.reference.live import Server
from clverdict.report.results import Report, Row
from clverdict.report.words import worded
from clverdict.settings import Settings


def _device_like(name: str) -> Device:
    from clverdict.drivers import discovery

    if not name.endswith(".cltrace"):
        try:
            return discovery.find(name).device
        except UserError as error:
            raise UserError(f"{error}; nor is it one of `clverdict profiles`") from None
    for stream in captures.read(Path(name)):
        known = {}
        for record in stream:
            if isinstance(record, Device):
                known[record.id] = record
            elif (
                isinstance(record, c.CreateCommandQueue | c.CreateCommandQueueWithProperties) and record.device in known
            ):
                return known[record.device]
    raise UserError(f"{name} has no queue, so it names no device to be like")


def _likeness(settings: Settings) -> Likeness | None:
    name = settings.like
    if not name:
        found = Likeness()
    elif name.endswith(".toml"):
        found = likeness.in_file(Path(name))
    elif description := likeness.shipped().get(name):
        found = likeness.described(name, description)
    else:
        found = likeness.of_device(_device_like(name))
    found.set_limits(settings.limits)
    return found if name or settings.limits else None


class Checker:
    """The reference, for every process that connects to its session."""

    def __init__(self, settings: Settings, timeline: bool = False, herald: Herald | None = None) -> None:
        self._limits = Limits(
            settings.timeout,
            lock_step=settings.lock_step,
            explains=True,
            launches=settings.launches,
            skips_rest=settings.skip_rest,
        )
        self.like = _likeness(settings)
        self.servers: dict[int, Server] = {}
        self.logs: dict[int, Log] = {}
        self._timeline, self._herald = timeline, herald
        self.loaders: dict[int, Loader] = {}
        self._store = Store()
        self.session = Session(
            self.serve, None, self._store.mark, variables=pools.variables() if settings.exact_pools else {}
        )

    def serve(self, index: int, connection: Connection) -> None:
        collector = IncludeCollector(preprocessor())

        def on_build(includes: Includes, call: c.Call) -> None:
            if isinstance(call, c.CreateProgramWithSource):
                collector.note(call)
            elif isinstance(call, c.BuildProgram | c.CompileProgram):
                collector.fill(includes, call)

        server = Server(self._limits, self.like, on_build)
        self.loaders[index] = loader = Loader(self._store, connection, server.p)
        records = loader.records()
        if self._timeline:
            self.logs[index] = log = Log()
            records = log.follow(records, server.p.findings)
        self.servers[index] = server
        records, reply = self.tapped(index, server, records, connection.reply)
        server.serve(records, reply, partial(self._tell, index))
        for _ in records:  # after a stop, the process gets no answer until it is ended
            pass

    def tapped(
        self, index: int, server: Server, records: Iterator[Record | None], reply: Callable[[Reply], None]
    ) -> tuple[Iterator[Record | None], Callable[[Reply], None]]:
        """For a subclass that listens in on a process."""
        return records, reply

    def _tell(self, index: int, findings: list[Finding]) -> bool:
        """Returns whether to go on."""
        if self._herald and self._herald.is_listening and (certain := self.loaders[index].certain(findings)):
            self._name_callers(index, certain)
            self._herald.hear(certain)
        return not (self._herald and self._herald.says_stop)

    def _name_callers(self, index: int, findings: list[Finding]) -> None:
        p = self.servers[index].p
        name_callers(findings, p.sites, p.executor.kernels, is_local=True)

    def findings(self) -> list[Finding]:
        """Those since the last time."""
        merged = Findings()
        for index, server in sorted(self.servers.items()):
            own = self.loaders[index].weighed(server.p.findings.take())
            self._name_callers(index, own)
            for finding in own:
                merged.add(finding, (finding.place, finding.facts))
            for bypass in bypasses(server.process) if server.process else ():
                merged.add(Finding(gaps.Uncaptured(bypass.reason)))
        return list(merged)


def check(
    command: Sequence[str], settings: Settings | None = None, timeline: bool = False, announce: Announce | None = None
) -> Report:
    """Runs the command on the reference, and reports the program's faults. An interrupt keeps those found so far."""
    settings = settings or Settings()
    herald = Herald(wanted := filter_of(settings), announce, settings.stop_at_first)

    def end_if_stopped() -> None:
        if herald.says_stop:
            raise KeyboardInterrupt

    checker = Checker(settings, timeline, herald)
    with checker.session as session:
        status, lost = session.run(command, settings.timeout, end_if_stopped)
    status = None if herald.says_stop else status
    servers = checker.servers.values()
    for server in servers:
        server.p.conclude(status)
        if status == 0:
            server.p.finish()
    findings = checker.findings() + [Finding(gaps.Uncaptured(one.reason)) for one in lost]
    findings += [finding for loader in checker.loaders.values() for finding in loader.set_aside()]
    coverage = sum((server.p.coverage(list(server.p.findings)) for server in servers), Coverage())
    if status is None:
        findings.append(herald.reason_to_end())
    elif status:
        declined = next((server.declined for server in servers if server.declined), "")
        findings.append(Finding(gaps.AppFailed(status, declined)))
    missing_type = max((server.p.missing_type for server in servers), default=0)
    idle = idleness(coverage, sum(server.calls for server in servers), missing_type)
    report = summary(findings, coverage, wanted, idle)
    report.drivers, report.app_status = [Row("", (checker.like or Likeness()).label, report.verdict)], status
    report.debug_arguments = [*debug_options(settings, on_reference=True), "--", *command]
    for index, server in sorted(checker.servers.items()) if timeline else ():
        report.timelines.append(checker.logs[index].timeline(f"process {index}", map(worded, list(server.p.findings))))
    return report
