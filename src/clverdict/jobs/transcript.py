"""Records a command while the reference is its platform. The trace has its answers, and no data to judge."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace as replace_field
from pathlib import Path

from msgspec.structs import replace

from clverdict import cache
from clverdict.api import calls as c
from clverdict.api.constants import COMPLETE
from clverdict.api.parameters import Record
from clverdict.api.records import Ended, Includes, Observed, Process, Reply, Resume
from clverdict.drivers.recording import Recording
from clverdict.jobs.check import Checker
from clverdict.reference.live import Server
from clverdict.settings import Settings
from clverdict.trace.file import Writer


def _answered(call: c.Call, reply: Reply | None) -> c.Call:
    """A posted call has no reply. A trace names a program's kernels only where a driver has chosen their order."""
    result = reply.result if reply and not isinstance(call, c.CreateKernelsInProgram) else None
    return replace(call, status=reply.status if reply else 0, result=result or call.result, overlapped=False)


class _Transcriber(Checker):
    def __init__(self, settings: Settings, writer: Writer) -> None:
        super().__init__(settings)
        self._writer, self._limits = writer, replace_field(self._limits, explains=False)

    def tapped(
        self, index: int, server: Server, records: Iterator[Record | None], reply: Callable[[Reply], None]
    ) -> tuple[Iterator[Record | None], Callable[[Reply], None]]:
        replies: list[Reply] = []

        def answer(given: Reply) -> None:
            replies.append(given)
            reply(given)

        def following() -> Iterator[Record | None]:
            """A record has been served when the next is asked for. A build fills in the `Includes` before it."""
            held: list[Record] = []
            watched: dict[int, int] = {}
            for record in records:
                replies.clear()
                # The server drops data that it has used.
                sent = deepcopy(record) if isinstance(record, c.Call) else None
                yield record
                if sent:
                    held.append(_answered(sent, replies[0] if replies else None))
                elif record and not isinstance(record, Resume):
                    held.append(record)
                if isinstance(record, c.SetEventCallback):
                    watched[record.number] = record.handle
                due = (pair for given in replies for pair in given.callbacks)
                held += (Observed(watched[call]) for call, status in due if call in watched and status <= COMPLETE)
                if isinstance(record, Process):
                    held += (profile.device for profile in server.p.objects.profiles.values())
                while held and not isinstance(record, Includes):
                    self._writer.add(index, held.pop(0))

        return following(), answer


def record_on_reference(command: Sequence[str], path: Path, settings: Settings) -> Recording:
    writer, is_whole = Writer(path), False
    try:
        checker = _Transcriber(settings, writer)
        with checker.session as session:
            status, _ = session.run(command, settings.timeout)
        for index in checker.servers if status is not None else ():
            writer.add(index, Ended(None))
        is_whole = status is not None
    finally:
        writer.close(is_whole)
    if not writer.is_empty:
        cache.mark_as_own(path)
    return Recording(status, writer.is_empty)
