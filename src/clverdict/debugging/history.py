"""A recorded process as a series of launches, before any of which the reference can be held.

A pass only goes forwards. It runs on a thread of its own, which waits while a launch is looked into, so that the next
launch costs no new start. For an earlier launch, a new pass begins.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import count
from queue import SimpleQueue
from threading import Thread
from typing import NamedTuple

from clverdict.compiler.program import Executable
from clverdict.compiler.runtime.layout import PAGE
from clverdict.findings import CallName
from clverdict.findings.facts.gaps import Endless, Runaway
from clverdict.judging.audit import Audit
from clverdict.judging.reruns import discard_memory
from clverdict.reference.blame import name_of
from clverdict.reference.box import Box
from clverdict.reference.inside.replay import Launch
from clverdict.reference.launch.launcher import Execution, Manner
from clverdict.reference.launch.request import Request
from clverdict.reference.schedule import Command
from clverdict.reference.storage import Storage


class Summary(NamedTuple):
    command: int
    kernel: str
    size: tuple[int, ...]
    local: tuple[int, ...]
    executable: Executable
    program: int
    """A hash of the source."""


class Write(NamedTuple):
    call: CallName
    launches: int
    """So many came before it."""
    is_launch: bool
    """Then the box is only what it may have written."""
    memory: str
    box: Box


class _Abandoned(BaseException):
    """Ends a pass from within."""


class _Pass(Audit):
    def __init__(self, first: Audit) -> None:
        super().__init__(first.stream, replace(first.limits, explains=False))
        self._assumed = first.platform.executor.launcher.lock_step.assumed
        self.platform.executor.launcher.lock_step.assumed = self._assumed
        self._stuck = {one.command for one in first.platform.findings if isinstance(one.facts, Endless | Runaway)}
        """These launches do not end, and are not waited for again."""
        self.launches: list[Summary] = []
        self.writes: list[Write] = []
        self._wanted, self._wishes = 0, SimpleQueue[int | None]()
        self._answers = SimpleQueue[Launch | BaseException | None]()
        self._thread = Thread(target=self._work, daemon=True)
        self.is_over = False

    def _work(self) -> None:
        try:
            self._wait()
            self.run()
            self._answers.put(None)
        except _Abandoned:
            pass  # if it were kept, its traceback would hold the trace open
        except BaseException as error:
            self._answers.put(error)

    def _wait(self) -> None:
        if (wanted := self._wishes.get()) is None:
            raise _Abandoned
        self._wanted = wanted

    def go_to(self, index: int) -> Launch | None:
        if not self._thread.ident:
            self._thread.start()
        self._wishes.put(index)
        answer = self._answers.get()
        self.is_over = not isinstance(answer, Launch)
        if isinstance(answer, BaseException):
            raise answer
        return answer

    def close(self) -> None:
        self._wanted = 0  # in case it is still on its way
        self._wishes.put(None)
        self._thread.join()
        discard_memory(self.playback)

    def manner_of(self, command: Command, request: Request, values: bytes) -> Manner | None:
        name, axes = request.signature.name, request.dimensions
        program = hash(request.executable.units[request.signature.unit].source.text)
        sizes = tuple(request.size[:axes]), tuple(request.local[:axes])
        self.launches.append(Summary(command.id, name, *sizes, request.executable, program))
        if len(self.launches) > self._wanted:
            known = self._assumed.get((request.executable, name))
            shape = replace(request, sub_group_size=known.width) if known and known.width else request
            self._answers.put(Launch.of(self.platform.objects, shape, values, in_step=bool(known)))
            self._wait()
        return None if command.id in self._stuck else super().manner_of(command, request, values)

    def touched(self, command: Command, storage: Storage, box: Box, writes: bool) -> None:
        if writes:
            self.writes.append(Write(name_of(command.call), len(self.launches), False, storage.name, box))
        super().touched(command, storage, box, writes)

    def launched(self, command: Command, request: Request, execution: Execution | None) -> None:
        for storage in execution.prepared.outputs if execution else ():
            if pages := storage.dirty_pages():
                box = Box(min(pages) * PAGE, (max(pages) + 1 - min(pages)) * PAGE)
                self.writes.append(Write(name_of(command.call), len(self.launches) - 1, True, storage.name, box))
        super().launched(command, request, execution)


class History:
    def __init__(self, first: Audit) -> None:
        """`first` has been through the process. Launches count from 0, as the reference runs them."""
        self._first, self.limits = first, first.limits
        self._pass: _Pass | None = None
        self._held: tuple[int, Launch] | None = None
        self._launches: list[Summary] = []
        self._writes: list[Write] = []
        self._is_whole = False

    def hold(self, index: int) -> Launch | None:
        """None if there is none. The memory is as it finds it, and must be so again before the next call."""
        if self._held and self._held[0] == index:
            return self._held[1]
        if self._pass and (self._pass.is_over or len(self._pass.launches) > index):
            self.close()
        self._pass = self._pass or _Pass(self._first)
        launch = self._pass.go_to(index)
        self._held, self._is_whole = (index, launch) if launch else None, self._is_whole or not launch
        self._launches = max(self._launches, self._pass.launches, key=len)
        self._writes = max(self._writes, self._pass.writes, key=len)
        return launch

    def hold_command(self, command: int) -> Launch | None:
        """As `hold`, by the number of the call."""
        for index in count():
            if not (launch := self.hold(index)) or self._launches[index].command == command:
                break
        return launch

    def close(self) -> None:
        if self._pass:
            self._pass.close()
        self._pass = self._held = None

    @property
    def launches(self) -> list[Summary]:
        """All of them. The first time, this gives up the launch that is held."""
        if not self._is_whole:
            self.hold(1 << 62)
        return self._launches

    @cached_property
    def indexes(self) -> dict[int | None, int]:
        """Of the launches, by the numbers of their calls."""
        return {one.command: index for index, one in enumerate(self.launches)}

    def may_have(self, function: str) -> bool:
        """Whether a program that is launched has a function whose symbol holds this name."""
        executables = {one.executable for one in self.launches}
        return any(function in name for each in executables for module in each.modules for name in module.linkages)

    def writes_to(self, memory: str, box: Box) -> Iterator[Write]:
        """The latest first, of those that have been passed."""
        return (one for one in reversed(self._writes) if one.memory == memory and one.box.overlaps(box))
