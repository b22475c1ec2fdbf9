"""`check`: runs a command with the reference as its only platform."""

from collections.abc import Sequence
from pathlib import Path

from clverdict.api import calls as c
from clverdict.api.records import Device, Includes
from clverdict.drivers.includes import IncludeCollector
from clverdict.drivers.recording import bypasses
from clverdict.drivers.session import Session
from clverdict.drivers.wire import Connection
from clverdict.errors import UserError
from clverdict.findings import Finding, Findings, Report, Row
from clverdict.jobs import about_the_application, selector
from clverdict.jobs.capture import preprocessor
from clverdict.jobs.timeline import Log
from clverdict.reference.callers import name_callers
from clverdict.reference.live import Server
from clverdict.reference.platform import Limits
from clverdict.reference.profile import NAME
from clverdict.settings import Settings


def _device_like(name: str) -> Device:
    from clverdict.drivers import discovery
    from clverdict.trace import file

    if not name.endswith(".cltrace"):
        return discovery.find(name).device
    for stream in file.read(Path(name)):
        known = {}
        for record in stream:
            if isinstance(record, Device):
                known[record.id] = record
            elif (
                isinstance(record, c.CreateCommandQueue | c.CreateCommandQueueWithProperties) and record.device in known
            ):
                return known[record.device]
    raise UserError(f"{name} has no queue, so it names no device to be like")


class Checker:
    """The reference, for every process that connects to its session."""

    def __init__(self, settings: Settings, timeline: bool = False) -> None:
        self._limits, self._like = Limits(settings.timeout), _device_like(settings.like) if settings.like else None
        self.servers: dict[int, Server] = {}
        self.logs: dict[int, Log] = {}
        self._timeline = timeline
        self.session = Session(self.serve, None)

    def serve(self, index: int, connection: Connection) -> None:
        collector = IncludeCollector(preprocessor())

        def on_build(includes: Includes, call: c.Call) -> None:
            if isinstance(call, c.CreateProgramWithSource):
                collector.note(call)
            elif isinstance(call, c.BuildProgram | c.CompileProgram):
                collector.fill(includes, call)

        self.servers[index] = server = Server(self._limits, self._like, on_build)
        if self._timeline:
            self.logs[index] = log = Log()
            server.serve(log.follow(connection, server.p.findings), connection.reply)
        else:
            server.serve(connection, connection.reply)

    def findings(self) -> list[Finding]:
        """Those since the last time."""
        merged = Findings()
        for _, server in sorted(self.servers.items()):
            own = server.p.findings.take()
            name_callers(server.p, own)
            for finding in own:
                merged.add(finding)
            for bypass in bypasses(server.process) if server.process else ():
                merged.add(Finding(rule="not-judged", message=bypass.reason))
        return list(merged)


def check(command: Sequence[str], settings: Settings | None = None, timeline: bool = False) -> Report:
    """Runs the command on the reference, and reports the program's faults."""
    settings = settings or Settings()
    select, checker = selector(settings), Checker(settings, timeline)
    with checker.session as session:
        session.start(command)
        status = session.wait()
    servers = checker.servers.values()
    for server in servers if not status else ():
        server.p.finish()
    declined = next((f"Its last call that failed: {server.declined}" for server in servers if server.declined), "")
    report = Report(
        select(checker.findings() + about_the_application(status, sum(server.calls for server in servers), declined))
    )
    report.drivers, report.app_status = [Row("", NAME, report.verdict)], status
    for index, log in sorted(checker.logs.items()):
        p = checker.servers[index].p
        report.timelines.append(log.timeline(f"process {index}", p.findings, p.related))
    return report
