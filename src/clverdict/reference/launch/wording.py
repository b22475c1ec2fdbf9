"""Turns the runtime's faults into findings, in the user's terms: kernel, argument, index, line."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from math import prod
from typing import TYPE_CHECKING

from clverdict.api.constants import Channel, DeviceInfo
from clverdict.compiler.ir import types as t
from clverdict.compiler.ir.model import ALIASING_TYPES
from clverdict.compiler.plan import Site
from clverdict.compiler.runtime import layout
from clverdict.compiler.runtime.layout import STOP_SHIFT, STORAGE_ORIGIN, Fault
from clverdict.findings import Finding, Place
from clverdict.findings.results import Severity
from clverdict.reference.hazards import describe
from clverdict.reference.launch.places import finding_at, places_of
from clverdict.reference.launch.prepared import Prepared
from clverdict.reference.launch.table import Entry
from clverdict.reference.schedule import Command, Received

if TYPE_CHECKING:
    from clverdict.reference.platform import Platform

VERBS = {"read": "reads", "write": "writes", "atomic": "atomically accesses"}
USES = {"branch": "branches on", "address": "computes an address from", "printf": "prints"}
SIGNS = {"add": "+", "sub": "-", "mul": "*"}
NULL_REACH = 1 << 32


def _element(entry: Entry, offset: int, size: int = 0) -> str:
    step = entry.element or size or 1
    name = entry.memory.name or (entry.storage.name if entry.storage else "memory")
    if entry.mem and entry.mem.image:
        image = entry.mem.image
        x, y = offset % image.row_pitch // image.pixel, offset % image.slice_pitch // image.row_pitch
        return f"pixel ({x}, {y}) of `{name}`"
    if entry.size == step and 0 <= offset < step and not entry.storage:
        return f"`{name}`"
    if not entry.memory.name or offset % step or (not entry.element and not size):
        return f"byte {offset:,} of {entry.name}"
    return f"`{name}[{offset // step}]`"


def _extent(entry: Entry, size: int) -> str:
    step = entry.element or size or 1
    what = entry.mem.name if entry.mem else entry.storage.name if entry.storage and entry.storage.number else ""
    count = f"{entry.size // step:,} elements" if step > 1 and not entry.size % step else ""
    bytes_text = f"{entry.size:,} bytes"
    name = f"{entry.name} ({what})" if what and entry.memory.name else entry.name
    return f"{name} has {count} ({bytes_text})" if count else f"{name} has {bytes_text}"


def source_of(p: "Platform", origin: int) -> tuple[str, str, list[Place]]:
    """The rule that an undefined value falls under, what it is, and where it came from."""
    number = origin & 0xFFFFFFFF
    if number & STORAGE_ORIGIN or not number:
        names = (storage.name for storage in p.storages if storage.origin == number)
        return (
            "uninitialized",
            f"a part of {next(names, f'buffer #{number % STORAGE_ORIGIN}')} that was never written",
            [],
        )
    compiled, site = p.launcher.site(number)
    if site.what == "division":
        places = places_of(compiled.executable, compiled.name, site, "this gives an unspecified value")
        return "division-by-zero", "a division by zero (or of the least value by -1)", places
    places = places_of(compiled.executable, compiled.name, site, f"`{site.name}` begins here with no value")
    return "uninitialized", f"a part of `{site.name}` that was never written", places[:1]


class _Wording:
    def __init__(self, p: "Platform", prepared: Prepared, fault: Fault) -> None:
        self.p, self.prepared, self.fault, self.request = p, prepared, fault, prepared.request
        self.site = prepared.plan.sites[fault.site]
        self.who = self.item(fault.group, fault.item)
        self.verb = VERBS.get(self.site.what, "accesses")

    @property
    def entry(self) -> Entry:
        return self.prepared.entry_at(self.fault.allocation)

    def item(self, group: int, item: int) -> str:
        return (
            "an asynchronous copy"
            if item >= prod(self.request.local)
            else f"work-item {self.request.work_item(group, item)}"
        )

    def at(self, label: str, site: Site | None = None) -> list[Place]:
        return places_of(self.request.executable, self.request.signature.name, site or self.site, label)

    def finding(self, rule: str, message: str, *ends: list[Place], severity: Severity = "error") -> Finding:
        ends = ends or (self.at(""),)
        return finding_at(rule, message, self.request.executable, self.request.signature.name, *ends, severity=severity)

    def out_of_bounds(self) -> Finding:
        offset, size = self.fault.first, self.fault.second
        if self.site.what == "lane":
            return self.finding("out-of-bounds", f"{self.who} asks for lane {offset} of a vector of {size}")
        if not self.fault.allocation:
            return self.finding("out-of-bounds", f"{self.site.name} names work-item {offset} of a group of {size}")
        place = _element(self.entry, offset, size)
        if size > (self.entry.element or size):
            place = f"{size} bytes from {place}"
        return self.finding("out-of-bounds", f"{self.who} {self.verb} {place}, but {_extent(self.entry, size)}")

    def invalid_pointer(self) -> Finding:
        address, start = self.fault.first % (1 << 64), f"{self.who} {self.verb}"
        if self.entry.memory.kind == "argument":
            return self.finding(
                "invalid-pointer",
                f"{start} {_element(self.entry, self.fault.first, self.fault.second)}, but that argument is NULL",
            )
        if svm := self.p.addresses.find(address):
            return self.finding(
                "svm-not-declared",
                f"{start} {svm.storage.name}, which is neither an argument nor declared for this kernel",
            )
        if svm := self.p.addresses.find_freed(address):
            return self.finding("use-after-free", f"{start} {svm.storage.name}, which command {svm.freed_by} freed")
        if abs(self.fault.first) < (NULL_REACH if self.request.profile.target.address_bits == 64 else 1 << 16):
            return self.finding(
                "invalid-pointer", f"{start} memory through a NULL pointer (at offset {self.fault.first:,})"
            )
        if self.request.profile[DeviceInfo.SVM_CAPABILITIES] & 4:
            return self.finding("not-judged", f"{start} host memory, which a trace does not capture")
        return self.finding("invalid-pointer", f"{start} an address that lies in no memory of this launch")

    def out_of_scope(self) -> Finding:
        declared = self.at("declared here", self.prepared.plan.sites[self.entry.memory.site])[:1]
        return self.finding(
            "use-after-free",
            f"{self.who} {self.verb} {self.entry.name} after its scope has ended",
            self.at(""),
            declared,
        )

    def misaligned(self) -> Finding:
        where = f"byte {self.fault.first:,} of {self.entry.name}"
        return self.finding(
            "misaligned-access",
            f"{self.who} {self.verb} {where} as a type that must be aligned to {self.fault.third} bytes",
        )

    def qualifier(self) -> Finding:
        entry, flag = self.entry, "CL_MEM_READ_ONLY" if self.fault.other_site else "CL_MEM_WRITE_ONLY"
        what = entry.mem.name if entry.mem else entry.storage.name if entry.storage else ""
        why = (
            "it is constant memory"
            if entry.memory.space == t.CONSTANT and self.fault.other_site
            else f"{what} was created with {flag}"
        )
        return self.finding(
            "access-qualifier",
            f"{self.who} {self.verb} {_element(entry, self.fault.first, self.fault.second)}, but {why}",
        )

    def race(self) -> Finding:
        fault, launch = self.fault, self.prepared.launch
        other = self.prepared.plan.sites[fault.other_site]
        group = bisect_right(range(fault.group + 1), fault.second, key=lambda index: launch.group_times[index]) - 1
        them, their_verb = self.item(group, fault.third), VERBS.get(other.what, "accesses")
        fence = "CLK_LOCAL_MEM_FENCE" if self.entry.memory.space == t.LOCAL else "CLK_GLOBAL_MEM_FENCE"
        gap = f"with no barrier({fence}) between them" if group == fault.group else "in another work-group"
        message = f"{self.who} {self.verb} {_element(self.entry, fault.first)}, which {them} {their_verb} {gap}"
        kinds = {(site.what, site.name in ("cmpxchg", "compare_exchange")) for site in (self.site, other)}
        benign = fault.rule == layout.SAME_VALUE_RACE or kinds == {("read", False), ("atomic", True)}
        if fault.rule == layout.SAME_VALUE_RACE:
            message += "; both write the same value"
        elif self.site.what == other.what == "atomic":
            message += ", and the scope of the atomics does not include both"
        ends = self.at(f"{self.who} {self.verb}"), self.at(f"{them} {their_verb}", other)
        return self.finding("data-race", message, *ends, severity="warning" if benign else "error")

    def divergence(self) -> Finding:
        fault, sites = self.fault, self.prepared.plan.sites
        if self.site.what != "barrier":
            return self.finding(
                "barrier-divergence", f"{self.who} passes {self.site.name} other arguments than the rest of its group"
            )
        theirs, own = (sites[stop >> STOP_SHIFT] for stop in (fault.first, fault.second))
        them = self.item(fault.group, fault.third)
        if theirs is own:
            return self.finding("barrier-divergence", f"{self.who} passes {own.name} other flags than {them}")
        if theirs.what == "barrier" and own.what == "barrier":
            message = f"{self.who} waits at another {own.name} call than {them}"
            return self.finding(
                "barrier-divergence",
                message,
                self.at(f"{self.who} waits here", own),
                self.at(f"{them} waits here", theirs),
            )
        waiting, gone = (self.who, them) if own.what == "barrier" else (them, self.who)
        return self.finding(
            "barrier-divergence", f"{waiting} waits at {self.site.name}, which {gone} of the same group never reaches"
        )

    def undefined(self) -> Finding:
        rule, what, source = source_of(self.p, self.fault.first)
        message, use = f"{self.who} {USES[self.site.what]} a value that comes from {what}", self.at("it is used here")
        return self.finding(rule, message, *((source, use) if rule == "division-by-zero" else (use, source)))

    def aliasing(self) -> Finding:
        read, stored = ALIASING_TYPES[self.fault.second], ALIASING_TYPES[self.fault.third]
        return self.finding(
            "type-aliasing",
            f"{self.who} reads {_element(self.entry, self.fault.first)} as {read}, but it was stored as {stored}",
        )

    def overflow(self) -> Finding:
        kind = "long" if self.site.numbers[0] == 64 else "int"
        sum_text = f"{self.fault.first} {SIGNS[self.site.what]} {self.fault.second}"
        return self.finding("signed-overflow", f"{self.who} computes {sum_text}, which does not fit in {kind}")

    def outside_image(self) -> Finding:
        assert self.entry.mem and self.entry.mem.image
        image, name = self.entry.mem.image, self.entry.name
        if self.fault.other_site:
            message = (
                f"{self.who} {self.verb} {name} with a function "
                f"for another channel type than CL_{Channel(image.channel).name}"
            )
            return self.finding("type-aliasing", message)
        count = max(2, *(axis + 1 for axis, size in enumerate(image.sizes) if size > 1))
        pixel, sizes = (
            (self.fault.first, self.fault.second, self.fault.third)[:count],
            " x ".join(map(str, image.sizes[:count])),
        )
        return self.finding(
            "out-of-bounds", f"{self.who} {self.verb} pixel {pixel} of {name}, which has {sizes} pixels"
        )


_BY_RULE: dict[int, Callable[[_Wording], Finding]] = {
    layout.OUT_OF_BOUNDS: _Wording.out_of_bounds,
    layout.INVALID_POINTER: _Wording.invalid_pointer,
    layout.OUT_OF_SCOPE: _Wording.out_of_scope,
    layout.MISALIGNED: _Wording.misaligned,
    layout.QUALIFIER: _Wording.qualifier,
    layout.RACE: _Wording.race,
    layout.SAME_VALUE_RACE: _Wording.race,
    layout.DIVERGENCE: _Wording.divergence,
    layout.UNDEFINED: _Wording.undefined,
    layout.ALIASING: _Wording.aliasing,
    layout.OVERFLOW: _Wording.overflow,
    layout.OUTSIDE_IMAGE: _Wording.outside_image,
}


def of_faults(p: "Platform", prepared: Prepared) -> list[Finding]:
    findings = []
    for fault in prepared.faults():
        findings.append(_BY_RULE[fault.rule](_Wording(p, prepared, fault)))
        findings[-1].count = fault.count
    return findings


def of_read_back(p: "Platform", command: Command, received: Received) -> Iterator[Finding]:
    """The host gets values that a kernel computed from undefined ones."""
    import numpy as np

    contents = received.contents
    assert contents.origins is not None and contents.undefined is not None
    where = np.flatnonzero((contents.origins >> 32 != 0) & (contents.undefined != 0))
    for origin, first, count in zip(
        *np.unique(contents.origins[where], return_index=True, return_counts=True), strict=True
    ):
        rule, what, source = source_of(p, int(origin))
        compiled, site = p.launcher.site(int(origin) >> 32)
        offset = received.box.offset_of(int(where[first]))
        message = (
            f"{describe(command)} reads {count:,} bytes of {received.storage.name}, "
            f"from byte {offset:,}, that come from {what}"
        )
        computed = (
            []
            if rule == "division-by-zero"
            else places_of(compiled.executable, compiled.name, site, "they are computed here")
        )
        finding = finding_at(rule, message, compiled.executable, compiled.name, computed, source)
        finding.command, finding.call = command.id, f"cl{type(command.call).__name__}"
        yield finding
