"""Rewrites a process's records as the calls that a single thread makes to replay them."""

import os
import re
import tempfile
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path

from msgspec.structs import replace

from clverdict.api import calls as c
from clverdict.api import paths
from clverdict.api.constants import (
    BUFFER_HINTS,
    COMPLETE,
    QUEUE_HINTS,
    EventInfo,
    KernelInfo,
    MemFlag,
    MemType,
    ProgramInfo,
    QueueInfo,
)
from clverdict.api.effects import blocks, effects, makes_device_queue
from clverdict.api.extensions import Effect, effect_of
from clverdict.api.options import with_forward_slashes
from clverdict.api.parameters import FIRST_DEVICE_ID, Data, Record
from clverdict.api.records import (
    HANDLE_DESPITE_ERROR,
    Deliberate,
    Includes,
    LeftRunning,
    Observed,
    PassedOn,
    Returned,
    SvmWritten,
)
from clverdict.errors import UserError
from clverdict.system import files
from clverdict.trace import Stream
from clverdict.trace.legacy import modern

UNREADABLE = MemFlag.HOST_NO_ACCESS | MemFlag.HOST_WRITE_ONLY
SNAPSHOT_ADDRESS = 0x10000040
"""Where a snapshot is read to: away from page boundaries and high bits, which is where drivers' reads go wrong."""
_NOT_REPLAYED = (c.Query, c.CreateSubDevices, c.RetainDevice, c.ReleaseDevice, c.EnqueueNativeKernel)
_WRITE_ALLOCATIONS = (c.EnqueueNDRangeKernel, c.EnqueueSVMMemFill, c.EnqueueMemsetINTEL)


Windows = dict[tuple[int, int], tuple[int, int]]
"""By a launch and a buffer: the offset and the size of the only part to read back."""


class Pace(Enum):
    FREE = auto()
    """As the application ran."""
    STEPS = auto()
    """Each command is finished before the next."""
    SNAPSHOTS = auto()
    """And what it may have written is read back."""


def image_region(shape: list[int]) -> list[int]:
    kind, width, height, depth, layers = shape[:5]
    regions: dict[int, list[int]] = {
        MemType.IMAGE2D: [width, height, 1],
        MemType.IMAGE3D: [width, height, depth],
        MemType.IMAGE1D_ARRAY: [width, layers, 1],
        MemType.IMAGE2D_ARRAY: [width, height, layers],
    }
    return regions.get(kind, [width, 1, 1])


def read_of_allocation(made: c.Allocate, host: Data) -> c.EnqueueSVMMemcpy:
    """A blocking read of all of it, which has yet to get its queue."""
    assert isinstance(made.result, int)
    copy = c.EnqueueMemcpyINTEL if made.extension else c.EnqueueSVMMemcpy
    return copy(0, 1, host, Data(None, made.result), effects(made).size)


def _plain_flags(properties: list[int] | None) -> int | None:
    """A queue's flags, if its properties hold nothing else but hints."""
    pairs = [pair for pair in zip(*[iter(properties or ())] * 2, strict=False) if pair[0] not in QUEUE_HINTS]
    return 0 if not pairs else pairs[0][1] if len(pairs) == 1 and pairs[0][0] == QueueInfo.PROPERTIES else None


def ends_replay(record: Record) -> bool:
    """Whether what follows it cannot be made again."""
    return isinstance(record, LeftRunning) or (isinstance(record, PassedOn) and effect_of(record) is Effect.UNKNOWN)


def shows_completion(call: c.Call) -> bool:
    """Whether a query told the application that an event is complete."""
    if isinstance(call, c.GetEventInfo):
        return call.name == EventInfo.COMMAND_EXECUTION_STATUS and call.result == COMPLETE.to_bytes(4)
    return isinstance(call, c.GetEventProfilingInfo) and call.status == 0


class _Stepper:
    """Says what to read back after each command, so that the first wrong one shows."""

    def __init__(self, reads_back: bool, windows: Windows) -> None:
        self._reads_back, self._windows = reads_back, windows
        self._reads: dict[int, c.EnqueueReadBuffer | c.EnqueueReadImage] = {}
        self._read_only: set[int] = set()
        self._roots: dict[int, int] = {}
        self._mapped: dict[int, int] = {}
        self._svm: dict[int, c.EnqueueSVMMemcpy] = {}
        self._arguments: dict[int, dict[int, int]] = {}
        self._open_user_events: set[int] = set()

    def _add_memory(self, number: int, flags: int, read: c.EnqueueReadBuffer | c.EnqueueReadImage) -> None:
        self._roots.setdefault(number, number)
        if not flags & UNREADABLE:
            self._reads[number] = read
        if flags & MemFlag.READ_ONLY:
            self._read_only.add(number)

    def _note(self, call: c.Call) -> None:
        host, number = Data(None, SNAPSHOT_ADDRESS), call.number
        match call:
            case c.CreateBufferWithProperties():
                self._add_memory(number, call.flags, c.EnqueueReadBuffer(0, number, 1, 0, call.size, host))
            case c.CreateSubBuffer(region=[_, size]) if call.mem in self._reads:
                self._roots[number] = call.mem
                self._add_memory(number, call.flags, c.EnqueueReadBuffer(0, number, 1, 0, size, host))
            case c.CreateImageWithProperties(shape=list(shape)):
                read = c.EnqueueReadImage(0, number, 1, [0, 0, 0], image_region(shape), 0, 0, host)
                self._add_memory(number, call.flags, read)
            case c.Allocate(result=int(address)):
                self._svm[address] = read_of_allocation(call, host)
            case c.SVMFree():
                self._svm.pop(call.address, None)
            case c.EnqueueSVMFree():
                self._svm = {base: read for base, read in self._svm.items() if base not in (call.addresses or ())}
            case c.SetKernelArg():
                self._arguments.setdefault(call.kernel, {})[call.index] = call.value if type(call.value) is int else 0
            case c.CloneKernel():
                self._arguments[number] = dict(self._arguments.get(call.kernel, {}))
            case c.EnqueueMapBuffer() | c.EnqueueMapImage() | c.EnqueueUnmapMemObject():
                root = self._roots.get(call.mem, 0)
                step = -1 if isinstance(call, c.EnqueueUnmapMemObject) else 1
                self._mapped[root] = self._mapped.get(root, 0) + step
            case c.EnqueueSVMMap() | c.EnqueueSVMUnmap():
                self._mapped[0] = self._mapped.get(0, 0) + (1 if isinstance(call, c.EnqueueSVMMap) else -1)
            case c.CreateUserEvent():
                self._open_user_events.add(number)
            case c.SetUserEventStatus():
                self._open_user_events.discard(call.event)

    def after(self, recorded: c.Call) -> Iterator[c.Call]:
        self._note(call := modern(recorded))
        if not isinstance(call, c.Enqueue) or self._open_user_events:
            return
        yield c.Finish(call.queue)
        if not self._reads_back:
            return
        written = [effects(call).writes]
        if isinstance(call, c.EnqueueNDRangeKernel):
            written = [mem for mem in self._arguments.get(call.kernel, {}).values() if mem not in self._read_only]
        for root in dict.fromkeys(written):
            if root in self._reads and not self._mapped.get(self._roots[root]):
                read = replace(self._reads[root], queue=call.queue)
                if isinstance(read, c.EnqueueReadBuffer):
                    read.offset, read.size = self._windows.get((call.number, root), (0, read.size))
                yield read
        if isinstance(call, _WRITE_ALLOCATIONS) and not self._mapped.get(0):
            yield from (replace(read, queue=call.queue) for read in self._svm.values())


class Script:
    def __init__(self, folder: Path, pace: Pace = Pace.FREE, windows: Windows | None = None) -> None:
        self._folder = folder
        self._stepper = None if pace is Pace.FREE else _Stepper(pace is Pace.SNAPSHOTS, windows or {})
        self._includes = Includes(b"/")
        self._sources: dict[int, Data] = {}
        self._options: dict[int, bytes | None] = {}
        self._binaries: dict[bytes, int] = {}
        self._from_binary: set[int] = set()
        self._keeps_queries = False
        self._at_return: dict[int, c.Call] = {}

    def _with_files(self, options: bytes | None) -> bytes | None:
        """Writes the included files under our folder, which is the worker's directory, and points the options there.

        The paths that we add avoid spaces, since drivers differ on quoting, and are new, since drivers cache builds.
        """
        includes = self._includes
        if not includes.files:
            return options
        base, directory = Path(tempfile.mkdtemp(dir=self._folder)), paths.decode(includes.directory)

        def placed(path: str) -> Path:
            place = Path(os.path.abspath(base / "root" / paths.rooted(path)[1:]))
            if not place.is_relative_to(base / "root"):  # Windows reads more into a name than Linux does
                raise UserError(f"the trace includes {path}, which cannot be a file's name on this system")
            return place

        for path, data in includes.files.items():
            (place := placed(paths.decode(path))).parent.mkdir(parents=True, exist_ok=True)
            place.write_bytes(paths.with_includes(data.content or b""))
        placed(directory).mkdir(parents=True, exist_ok=True)
        root = files.short_name(base / "root", base / "top", self._folder)
        here = files.short_name(placed(directory), base / "here", self._folder)

        def moved(found: re.Match[str]) -> str:
            lead, path = found[1], found[2] or found[3]
            if paths.is_absolute(path):
                path = root + paths.rooted(path) + "/" * path.endswith("/")
            elif lead != "=":
                path = f"{here}/{path}"
            return f'{lead}"{path}"' if found[2] or (" " in here and lead != "=") else lead + path

        given = paths.decode(with_forward_slashes(options)) + " -I ."
        return paths.encode(re.sub(r'((?<!\S)-I\s*|=)(?:"([^"]+)"|([^\s"]+))', moved, given))

    def _rewrite(self, call: c.Call) -> Iterator[c.Call]:
        match call:
            case c.GetEventInfo() | c.GetEventProfilingInfo() if shows_completion(call):
                yield c.WaitForEvents([call.event], number=call.number)
            case c.GetProgramInfo(name=ProgramInfo.BINARIES, result=list(binaries)):
                self._binaries.update({one: call.program for one in binaries if isinstance(one, bytes)})
            case c.SetEventCallback():
                yield c.RetainEvent(call.handle)  # for the wait that stands in for the callback
            case c.Query() if self._keeps_queries:
                yield call
            case _ if isinstance(call, _NOT_REPLAYED) or call.role == "WATCH":
                pass
            case c.CreateContextFromType() if call.result == HANDLE_DESPITE_ERROR:
                yield replace(call, callback=0)
            case c.CreateContext() | c.CreateContextFromType():
                yield c.CreateContext(None, [FIRST_DEVICE_ID], 0, number=call.number)
            case c.CreateCommandQueueWithProperties() if makes_device_queue(call):
                yield call
            case c.CreateCommandQueueWithProperties() if (flags := _plain_flags(call.properties)) is not None:
                yield c.CreateCommandQueue(call.context, call.device, flags, number=call.number)
            case c.CreateBuffer() | c.CreateBufferWithProperties() if call.flags & BUFFER_HINTS and not call.status:
                yield replace(call, flags=call.flags & ~BUFFER_HINTS)
            case c.CreateKernelsInProgram(result=list(names)):
                for index, name in enumerate(names):
                    yield c.CreateKernel(
                        call.program, name if isinstance(name, bytes) else None, number=call.number + index
                    )
            case c.CreateProgramWithSource():
                if b"include" in (text := call.source.content or b""):
                    call = replace(call, source=replace(call.source, content=paths.with_includes(text)))
                self._sources[call.number] = call.source
                yield call
            case c.CreateProgramWithBinary() if self._binaries.get(call.binary.content or b"") in self._sources:
                original = self._binaries[call.binary.content or b""]
                self._sources[call.number] = self._sources[original]
                self._options[call.number] = self._options.get(original)
                self._from_binary.add(call.number)
                yield c.CreateProgramWithSource(call.context, self._sources[original], number=call.number)
            case c.BuildProgram() | c.CompileProgram():
                if call.program not in self._from_binary:
                    self._options[call.program] = self._with_files(call.options)
                yield replace(call, options=self._options[call.program], callback=0)
                yield c.GetProgramBuildInfo(call.program, FIRST_DEVICE_ID, ProgramInfo.BUILD_LOG, 1 << 16)
            case c.CreateKernel() if call.status == 0:
                yield call
                yield c.GetKernelWorkGroupInfo(call.number, FIRST_DEVICE_ID, KernelInfo.WORK_GROUP_SIZE, 8)
            case c.ReleaseMemObject() if self._stepper:
                pass  # a snapshot may still name it
            case c.EnqueueSVMMigrateMem() | c.EnqueueMigrateMemINTEL() | c.EnqueueMemAdviseINTEL():
                # A hint that devices may refuse. Its event, and its place in the order, are still needed.
                yield c.EnqueueMarkerWithWaitList(call.queue, waits=call.waits, event=call.event, number=call.number)
            case c.WaitForEvents() | c.Finish() | c.MemBlockingFreeINTEL() if call.overlapped:
                self._at_return[call.number] = call
            case c.Enqueue() if call.overlapped and blocks(call):
                self._at_return[call.number] = c.WaitForEvents([call.number])
                yield replace(call, blocking=0, event=True)
            case _:
                yield call

    def calls(self, stream: Stream, last: int | None = None) -> Iterator[Record]:
        """The calls up to command `last`. Queues are finished at the end, so that pending work shows."""
        queues: dict[int, int] = {}
        open_user_events: set[int] = set()
        for record in stream:
            if isinstance(record, c.Call):
                if last is not None and record.number > last:
                    break
                if not record.number:
                    continue
                for call in self._rewrite(record):
                    yield call
                    if self._stepper and call.number and not record.status:
                        yield from self._stepper.after(call)
                if record.makes == "queue" and not record.status and not makes_device_queue(record):
                    queues[record.number] = 1
                elif isinstance(record, c.RetainCommandQueue | c.ReleaseCommandQueue) and record.handle in queues:
                    queues[record.handle] += 1 if isinstance(record, c.Retain) else -1
                elif isinstance(record, c.CreateUserEvent):
                    open_user_events.add(record.number)
                elif isinstance(record, c.SetUserEventStatus):
                    open_user_events.discard(record.event)
            elif isinstance(record, Includes):
                self._includes = record
            elif isinstance(record, Observed):
                yield c.WaitForEvents([record.event])
            elif isinstance(record, Returned) and record.number in self._at_return:
                yield self._at_return.pop(record.number)
            elif isinstance(record, SvmWritten | Deliberate):
                self._keeps_queries |= isinstance(record, Deliberate)
                yield record
            elif ends_replay(record):
                break
        if not open_user_events:
            yield from (c.Finish(queue) for queue, references in queues.items() if references > 0)
