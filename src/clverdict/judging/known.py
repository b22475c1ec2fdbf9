"""Recognises a listed fault by its nature, also inside an application that the list's author never saw.

An entry's signs must all hold: the rule, the call, what the command or the kernel has, and how the data is wrong. For a
fault in a kernel that is seldom enough, so its entry may also have an experiment. Either the reference imitates the
fault, and must then allow what the driver gave; or the driver runs a source without the trigger, and must then be
right. A fault whose experiment cannot be made, for want of the driver, is not called known.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property

from msgspec.structs import replace

from clverdict.api import calls as c
from clverdict.api.constants import Channel, MemFlag, MemType, Order
from clverdict.api.effects import effects
from clverdict.api.parameters import Data, Record
from clverdict.api.queries import fixed_name
from clverdict.api.records import Device, Includes
from clverdict.compiler.ir.mangling import demangle
from clverdict.compiler.ir.procedures import CallGraph
from clverdict.drivers import discovery
from clverdict.drivers.discovery import Driver
from clverdict.drivers.replay import Replay
from clverdict.drivers.script import Pace
from clverdict.faultlist.identity import identity_of
from clverdict.faultlist.model import Entry, Rewrite, Signs
from clverdict.findings import Finding
from clverdict.findings.facts.driver import BuildFailed, WrongError
from clverdict.findings.finding import Known
from clverdict.judging.answers import Rigour
from clverdict.judging.hearing import Hearing, hear
from clverdict.judging.manners import manner_of, status_of
from clverdict.judging.trial import PATIENCE, Court, Ruling
from clverdict.reference.launch.watchdog import Limits
from clverdict.trace import Stream
from clverdict.trace.legacy import modern

RUNS_TO_CURE_A_RARE_FAULT = 5
DEFINED = re.compile(r"#define (\w+)\(")
HELPERS = """
#define ANY_VALUE(like) ((__typeof__(like))(long)lgamma(3.0f))
#define EITHER_ZERO(value) ({ __auto_type z_ = (value); z_ == 0 ? fmax(z_, -z_) : z_; })
#define SOME(condition) any((condition) | -(condition))
#define LANE_BYTES(value) (sizeof(value) / vec_step(value))
#define OPAQUE(value) ({ __auto_type v_ = (value); volatile __typeof__(v_) held_ = v_; held_; })
"""
"""For the preludes and replacements of fault lists. The error of lgamma has no bound, so any value is right for it."""


def _chained(preludes: Sequence[str]) -> str:
    """Where several redefine one function, each calls the next one's version. Names that end in `_` are their own."""
    text = ""
    for count, prelude in enumerate(preludes):
        prelude = re.sub(r"\b\w+_\b(?<!__)", rf"\g<0>{count}", prelude)
        for name in set(DEFINED.findall(prelude)) & set(DEFINED.findall(text)):
            prelude = prelude.replace(f"#define {name}(", f"#define {name}_{count}(")
            text = re.sub(rf"(?<!#define )\b{name}\b", f"{name}_{count}", text)
        text += f"{prelude}\n"
    return text


class Rewritten:
    """A stream whose programs are changed."""

    def __init__(self, stream: Stream, rewrites: Sequence[Rewrite]) -> None:
        self._stream, self._rewrites = stream, rewrites

    def _replaced(self, data: Data, prelude: str = "") -> Data:
        text = (data.content or b"").removeprefix(b"\xef\xbb\xbf")
        for pattern, replacement in (pair for one in self._rewrites for pair in one.replace):
            text = re.sub(pattern.encode(), replacement.encode(), text)
        return Data(prelude.encode() + text)

    def __iter__(self) -> Iterator[Record]:
        prelude = HELPERS * bool(self._rewrites) + _chained([one.prelude for one in self._rewrites])
        options = "".join(f" {one.options}" for one in self._rewrites if one.options).encode()
        for record in self._stream:
            if isinstance(record, c.CreateProgramWithSource):
                yield replace(record, source=self._replaced(record.source, prelude))
            elif isinstance(record, c.BuildProgram | c.CompileProgram):
                yield replace(record, options=(record.options or b"") + options)
            elif isinstance(record, Includes):
                yield replace(record, files={path: self._replaced(data) for path, data in record.files.items()})
            else:
                yield record


def about(device: Device, entries: Iterable[Entry]) -> list[Entry]:
    """Those that can be recognised, and that this version may have."""
    who = identity_of(device)
    return [one for one in entries if one.signs and one.is_about(who) and one.state(who.version) != "tested good"]


def facts_of(entry: Entry) -> Known:
    return Known(entry.feature, entry.name, entry.workaround, tuple(entry.good))


def _traits_of_memory(made: c.Call, makers: dict[int, c.Call]) -> Iterator[str]:
    if isinstance(made, c.CreateSubBuffer):
        yield "sub-buffer"
        yield from _traits_of_memory(makers[made.mem], makers) if made.mem in makers else ()
    if effects(made).mem_flags & MemFlag.USE_HOST_PTR:
        yield "CL_MEM_USE_HOST_PTR"
    if isinstance(made, c.CreateImageWithProperties) and made.format and made.shape:
        for prefix, group, value in zip(
            ("MEM_OBJECT_", "", ""), (MemType, Order, Channel), (made.shape[0], *made.format), strict=True
        ):
            yield from (f"CL_{prefix}{one.name}" for one in group if one == value)


class Suspect:
    """A driver's fault, and what can be learnt about it."""

    def __init__(self, finding: Finding, hearing: Hearing, driver: Driver | None, timeout: float) -> None:
        self._finding, self._hearing, self._driver = finding, hearing, driver
        self._stream = hearing.audit.stream
        self._timeout = timeout + PATIENCE * hearing.audit.platform.executor.launcher.effort

    @cached_property
    def traits(self) -> set[str]:
        """Of the call at fault and of its memory; and the built-ins and the operations that its kernel can reach."""
        makers, arguments, found = dict[int, c.Call](), dict[tuple[int, int], int](), set[str]()
        for record in self._stream:
            if not isinstance(record, c.Call):
                continue
            if record.makes == "mem":
                makers[record.number] = modern(record)
            elif isinstance(record, c.SetKernelArg):
                arguments[record.kernel, record.index] = record.value if isinstance(record.value, int) else 0
            if record.number == self._finding.command:
                does = effects(record)
                held = [*does.holds, *(mem for (kernel, _), mem in arguments.items() if kernel == does.kernel)]
                found.update(one for mem in held if mem in makers for one in _traits_of_memory(makers[mem], makers))
                found.add(fixed_name(record))
                break
        if isinstance(self._finding.facts, WrongError):
            found.add(self._finding.facts.why)
        return (found | self._code) - {""}

    @property
    def _code(self) -> set[str]:
        launches = (one for one in self._hearing.audit.kernels.values() if one.signature.name == self._finding.kernel)
        found = set[str]()
        for executable, unit, name in {(one.executable, one.signature.unit, one.signature.name) for one in launches}:
            for procedure in CallGraph(executable.modules, unit, name).callees:
                found.update(one.op.code for block in procedure.blocks.values() for one in block)
                found.update((one.callee or demangle(one.symbol)).name for one in procedure.calls)
        return found

    @cached_property
    def source(self) -> str:
        """Of the program at fault, or where the finding names none, of all."""
        texts = (one.source.content or b"" for one in self._stream if isinstance(one, c.CreateProgramWithSource))
        return self._finding.source or b"\n".join(texts).decode(errors="replace")

    def shows(self, signs: Signs) -> bool:
        finding, facts = self._finding, self._finding.facts
        return (
            finding.rule in signs.rules
            and (not signs.calls or bool(finding.call and finding.call.function in signs.calls))
            and signs.status in (None, status_of(facts))
            and signs.manner in (None, manner_of(facts))
            and (not signs.has or signs.are_among(self.traits))
            and (not signs.log or (isinstance(facts, BuildFailed) and bool(re.search(signs.log, facts.log))))
            and (not signs.source or signs.are_in(self.source))
        )

    def _is_accused(self, hearing: Hearing) -> bool:
        kernel, command = self._finding.kernel, self._finding.command
        accused = (one.finding for one in hearing.accusations)
        return any(one.kernel == kernel if kernel else one.command == command for one in accused)

    def _is_cleared(self, stream: Stream) -> bool:
        """What was not judged clears nothing."""
        hearing, before = hear(stream, Limits(self._timeout), Rigour.BOUNDS), self._hearing.errors
        is_judged = {type(one.facts) for one in hearing.errors} <= {
            type(one.facts) for one in before if one.blame == "program"
        }
        return is_judged and not self._is_accused(hearing)

    def _by_steps(self, stream: Stream, stack: ExitStack) -> Stream:
        assert self._driver
        last = max(self._finding.commands, default=self._finding.command) if self._finding.kernel else None
        replay = Replay(Pace.SNAPSHOTS, last, self._timeout)
        return stack.enter_context(Court(self._timeout).replayed(stream, self._driver, replay))

    def _imitated(self, entries: list[Entry]) -> Entry | None:
        """Where only several of them together explain it, the first that is needed."""
        with ExitStack() as stack:
            stream, launches = self._stream, self._hearing.audit.platform.executor.launches
            if self._driver and (launches > 1 or not self._is_accused(self._hearing)):
                stream = self._by_steps(stream, stack)
                if not self._is_accused(hear(stream, Limits(self._timeout), Rigour.BOUNDS)):
                    return None
            elif not self._is_accused(self._hearing):
                return None

            def explain(chosen: list[Entry]) -> bool:
                return bool(chosen) and self._is_cleared(Rewritten(stream, imitations(chosen)))

            if not explain(entries):
                return None
            needed = (one for one in entries if not explain([other for other in entries if other is not one]))
            return next(needed, entries[0])

    def _is_cured(self, cure: Rewrite) -> bool:
        for _ in range(RUNS_TO_CURE_A_RARE_FAULT if self._finding.steady is False else 1):
            with ExitStack() as stack:
                if not self._driver or not self._is_cleared(self._by_steps(Rewritten(self._stream, [cure]), stack)):
                    return False
        return True

    def recognised(self, entries: Iterable[Entry]) -> Entry | None:
        """An imitation proves the most, so it comes first."""
        likely = [(one, one.signs) for one in entries if one.signs and self.shows(one.signs)]
        if (imitable := [one for one, signs in likely if signs.imitation]) and (found := self._imitated(imitable)):
            return found
        plain = ((one, signs.cure) for one, signs in likely if not signs.imitation)
        return next((one for one, cure in plain if not cure or self._is_cured(cure)), None)


def imitations(entries: Iterable[Entry]) -> list[Rewrite]:
    return [one.signs.imitation for one in entries if one.signs and one.signs.imitation]


def mark(ruling: Ruling, driver: Driver | None, timeout: float, entries: Sequence[Entry], trusted: bool = True) -> None:
    """Sets `known` on the ruling's faults of drivers. Without `driver`, a `trusted` stream's own is looked for."""
    playback = ruling.hearing.audit.playback
    devices = {profile.label: profile.device for profile in playback.platform.objects.profiles.values()}
    for finding in ruling.findings:
        device = devices.get(finding.driver or "")
        if finding.blame == "driver" and device and (likely := about(device, entries)):
            guilty = driver or (discovery.same_as(device, playback.process.word_bits) if trusted else None)
            if entry := Suspect(finding, ruling.hearing, guilty, timeout).recognised(likely):
                finding.known = facts_of(entry)
