"""The first pass over one process: every check on, and the driver's bytes held against the reference's.

Each time it sees the driver's version of some memory, it goes on from that, so that neither an allowed difference nor
a fault piles up. It convicts no data: where the two differ, it leaves a question for the ladder.
"""

from collections.abc import Callable, Hashable, Set
from math import prod

from xxhash import xxh3_64_intdigest

from clverdict.api import formats
from clverdict.api import records as r
from clverdict.api.effects import blocks
from clverdict.findings import RULES, Finding
from clverdict.findings.facts import gaps
from clverdict.findings.latitude import Latitude
from clverdict.judging.conduct import Conduct
from clverdict.judging.lineage import Lineage, Origin, Step, ancestry
from clverdict.judging.playback import Agreed, Before, Finished, Playback, Sighting
from clverdict.judging.printed import without_text_mode
from clverdict.judging.questions import Marked, Question, TextQuestion, Versions
from clverdict.judging.shelf import Shelf
from clverdict.reference.addresses import holds_addresses
from clverdict.reference.blame import name_of
from clverdict.reference.box import Box
from clverdict.reference.executor import Observer
from clverdict.reference.launch.launcher import CHECKED, Execution, Manner
from clverdict.reference.launch.printing import Printout
from clverdict.reference.launch.request import Request
from clverdict.reference.launch.watchdog import Limits
from clverdict.reference.objects import Mem
from clverdict.reference.platform import Platform
from clverdict.reference.schedule import Command, LaunchSummary
from clverdict.reference.storage import Storage
from clverdict.trace import Stream, devices

KEPT_BYTES = 16 << 20
"""Memory up to this size is kept from before a command, to tell that the driver left the old contents."""
SPARSE_BYTES, SPARSE_BYTES_FOR_AN_ITEM = 1 << 20, 1 << 10
Listener = Callable[[Platform, list[Finding]], None]
"""Gets new findings at once, for as long as the driver has done nothing that they could follow from."""


def is_sparse(request: Request, size: int) -> bool:
    """Whether the launch most likely leaves most of a buffer of this size alone."""
    return size >= SPARSE_BYTES and size > SPARSE_BYTES_FOR_AN_ITEM * prod(request.size)


def latitudes_of(request: Request, execution: Execution) -> frozenset[Latitude]:
    plan = execution.prepared.plan
    found = set(plan.latitudes)
    if plan.has_atomics:
        found.add(Latitude.ATOMIC_ORDER)
    if any(RULES[finding.rule].leaves_open for finding in execution.findings):
        found.add(Latitude.LEFT_OPEN)
    if request.local_is_open and plan.uses_group_size:
        found.add(Latitude.LOCAL_SIZE)
    if plan.uses_sub_groups:
        found.add(Latitude.SUB_GROUP_SIZE)
    return frozenset(found)


class Audit(Observer):
    def __init__(
        self,
        stream: Stream,
        limits: Limits,
        only: Set[int] | None = None,
        distrusted: Set[int] = frozenset(),
        listener: Listener | None = None,
    ) -> None:
        """It runs `only` these launches, and does not go on from the sightings that are `distrusted`."""
        self.stream, self.limits, self._only, self._distrusted = stream, limits, only, distrusted
        self.playback = Playback(stream, limits, self)
        self.platform = self.playback.platform
        self.conduct = Conduct(self.playback)
        self.shelf = Shelf()
        self.questions: list[Question] = []
        self.text_questions: list[TextQuestion] = []
        self.unadopted: set[int] = set()
        """The sightings that it did not go on from."""
        self.results: dict[int, int] = {}
        """A hash of what each read or map gave the application."""
        self.uncertain: set[int] = set()
        """The commands whose inputs may mix two executions: partly the driver's, and partly the reference's."""
        self.bytes = self.uncompared = 0
        self.output = b""
        """What the driver printed."""
        self.kernels: dict[Hashable, LaunchSummary] = {}
        """One launch for each kernel and set of arguments' memory."""
        self.has_sparse_launches = False
        self._lineage = Lineage()
        self._read: dict[int, Origin] = {}
        self._old: dict[tuple[Storage, Box], bytes] = {}
        self._printouts: list[tuple[Step, Printout]] = []
        self._text: list[bytes] = []
        self._has_differed = self._has_spoiled = False
        self._listener, self._told = listener, 0

    def _tell(self) -> None:
        findings = self.platform.findings
        if self._listener and len(findings) > self._told and not (self._has_differed or self.conduct.accusations):
            fresh, self._told = list(findings)[self._told :], len(findings)
            self._listener(self.platform, fresh)

    def run(self) -> "Audit":
        for event in self.playback:
            self._tell()
            if isinstance(event, Sighting):
                self._sight(event)
            elif isinstance(event, Agreed):
                self._lineage.confirm(event.storage, event.storage.whole)
            elif isinstance(event, Before):
                small = (one for one in event.snapshots if one.box.size <= KEPT_BYTES)
                self._old = {(s, box): s.read(box) for s, box, _ in small if s.is_defined(box)}
            elif isinstance(event, r.Printed):
                self._text.append(event.text)
            elif isinstance(event, Finished):
                self._close_text()
            else:
                self.conduct.weigh(event)
        playback = self.playback
        if playback.unreached is None:
            self.conduct.end()
            if playback.ended and not playback.process.replayed:
                self.platform.conclude(playback.ended.status)
            if playback.ended and playback.ended.status == 0:
                self._close_text() if playback.process.replayed else self.platform.finish()
        return self

    # What the executor tells.

    def _note_inputs(self, command: Command, storages: list[Storage]) -> None:
        for storage in storages if self._has_differed else ():
            head = self._lineage.head(storage)
            if storage.spoiled or (head and head.latitudes):
                self.uncertain.add(command.id)

    def touched(self, command: Command, storage: Storage, box: Box, writes: bool) -> None:
        if not writes:
            self._read[command.id] = self._lineage.origin(storage)
            return self._note_inputs(command, [storage])
        own = self._read.pop(command.id, None)
        sources = self._read.values() if command.assumed else [own] if own else []  # an earlier read may supply a write
        self._lineage.add(command, [origin.step for origin in sources], [(storage, box)])
        return None

    def manner_of(self, command: Command, request: Request, values: bytes) -> Manner | None:
        return CHECKED if self._only is None or command.id in self._only else None

    def launched(self, command: Command, request: Request, execution: Execution | None) -> None:
        self._tell()
        if not execution:
            return
        prepared, summary = execution.prepared, request.summary
        self.kernels[summary.executable, summary.signature.name, summary.storages] = summary
        self._note_inputs(command, prepared.inputs)
        for storage in prepared.outputs:
            self.has_sparse_launches |= is_sparse(request, storage.size)
        sources, own = map(self._lineage.head, prepared.inputs), latitudes_of(request, execution)
        step = self._lineage.add(command, sources, prepared.writable, own, execution.effort)
        if execution.printout:
            self._printouts.append((step, execution.printout))

    # Data and text.

    def _close_text(self) -> None:
        actual, printouts = b"".join(self._text), self._printouts
        self._text, self._printouts = [], []
        expected, profiles = b"".join(printout.text for _, printout in printouts), self.platform.objects.profiles
        if any(devices.system(profile.device) == "windows" for profile in profiles.values()):
            actual = without_text_mode(actual, expected)
        self.output += actual
        if printouts and actual != expected:
            self.text_questions.append(TextQuestion(printouts, actual))

    def _is_overwritten(self, sighting: Sighting) -> bool:
        """Whether a later read had the same host memory as its destination."""
        command = sighting.command
        if sighting.is_snapshot or not command.host:
            return False
        return any(one.id > command.id for one in self.platform.schedule.receivers(command.host))

    def _ask(self, sighting: Sighting, origin: Origin, differing: Marked) -> None:
        command, seen, storage = sighting.command, sighting.seen, sighting.seen.storage
        old = sighting.old or (self._old.get((storage, seen.box)) if sighting.is_snapshot else None)
        if not sighting.is_snapshot and self.playback.process.replayed and command.host and blocks(command.call):
            old = bytes([r.POISON]) * seen.box.size
        mems = (one for one in self.platform.objects.live.values() if isinstance(one, Mem) and one.storage is storage)
        image = next((mem.image for mem in mems if mem.image), None)
        keep, undefined = self.shelf.keep, seen.contents.undefined
        versions = Versions(
            keep(seen.contents.data),
            keep(sighting.actual),
            None if undefined is None else keep(undefined.data),
            None if old is None else keep(old),
        )
        self.questions.append(
            Question(
                sighting.number,
                command,
                sighting.is_snapshot,
                storage.number,
                storage.name,
                seen.box,
                seen.width or (image.row_pitch if image and seen.box.size == storage.size else 0),
                formats.CHANNEL_CODES.get(image.channel, "B") if image else "",
                origin,
                versions,
                differing,
            )
        )

    def _note_spoiled(self, sighting: Sighting, origin: Origin) -> None:
        """The first stands for all, so only its lineage is followed."""
        steps = () if self._has_spoiled else ancestry([origin.step])
        kernels = frozenset(step.command.launch.signature.name for step in steps if step.command.launch)
        facts, self._has_spoiled = gaps.Spoiled(sighting.seen.storage.name, kernels), True
        self.platform.findings.add(Finding(facts, call=name_of(sighting.command.call), secondary=True), gaps.Spoiled)

    def _compare(self, sighting: Sighting, origin: Origin) -> bool:
        """Whether the driver's bytes are those of this memory, so that the reference can go on from them."""
        expected, actual, own = sighting.seen.contents, sighting.actual, not sighting.is_snapshot
        unwritten = 0 if expected.undefined is None else int((expected.undefined == 255).sum())
        differing = Marked(0, 0)
        if expected.data != actual:
            from clverdict.judging import compare  # it needs NumPy, which is slow to import

            differing = Marked.of(compare.differing(expected, actual))
        differs = differing.size > 0
        overwritten = differs and self._is_overwritten(sighting)
        spoiled = differs and (expected.spoiled or self.platform.executor.hazards.lost)
        if own:
            self.bytes += len(actual)
            self.uncompared += len(actual) if overwritten or spoiled else unwritten
        if overwritten:
            return False
        self._has_differed |= differs
        if spoiled:
            self._note_spoiled(sighting, origin)
        elif differs:
            self._ask(sighting, origin, differing)
        word = self.platform.word
        return not (differs and Latitude.ADDRESSES in origin.latitudes and holds_addresses(expected.data, word))

    def _sight(self, sighting: Sighting) -> None:
        seen, storage = sighting.seen, sighting.seen.storage
        if sighting.is_snapshot:
            origin = self._lineage.origin(storage)
        else:
            origin = self._read.pop(sighting.command.id, Origin())
            self.results[sighting.command.id] = xxh3_64_intdigest(sighting.actual)
        usable = self._compare(sighting, origin)
        if not usable or seen.version != storage.version or sighting.number in self._distrusted:
            self.unadopted.add(sighting.number)
            return
        if storage.spoiled and seen.box.size == storage.size and not self.platform.objects.endangered:
            storage.write(seen.box, sighting.actual)
        elif seen.contents.data != sighting.actual or seen.contents.slack is not None:
            storage.adopt(seen.box, sighting.actual)
        self._lineage.confirm(storage, seen.box)
