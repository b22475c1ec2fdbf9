"""Turns the runtime's faults into findings."""

from collections.abc import Callable, Iterator
from math import prod

from clverdict.api.constants import DeviceInfo
from clverdict.compiler.ir import types as t
from clverdict.compiler.ir.model import ALIASING_TYPES
from clverdict.compiler.runtime import layout, races
from clverdict.compiler.runtime.layout import ROUND_SHIFT, STOP_NUMBER, STOP_SHIFT, STORAGE_ORIGIN, STORED, WHOLLY
from clverdict.findings import Finding, Trail
from clverdict.findings.facts import kernel as k
from clverdict.findings.facts.language import DifferentIterations, UnwrittenStored
from clverdict.reference.blame import name_of
from clverdict.reference.launch import breaches, elements, family, language, pipes
from clverdict.reference.launch.code import Sites
from clverdict.reference.launch.handover import Unfenced, unfenced
from clverdict.reference.launch.places import finding_at, trail_of
from clverdict.reference.launch.prepared import Prepared
from clverdict.reference.launch.reading import Reading, kind_of
from clverdict.reference.registry import Objects
from clverdict.reference.schedule import Command, Received

NULL_REACH = 1 << 32


def _origin_of(objects: Objects, sites: Sites, origin: int, kernel: str) -> tuple[k.Origin, Trail]:
    number = origin & 0xFFFFFFFF
    if number & STORAGE_ORIGIN or not number:
        if storage := next((one for one in objects.storages if one.origin == number), None):
            return k.Origin("memory", storage.name, storage.called.get(kernel, "")), ()
        return k.Origin("memory", f"buffer #{number % STORAGE_ORIGIN}"), ()
    compiled, site = sites[number]
    trail = trail_of(compiled.executable, compiled.name, site)
    if site.what in k.OPERATIONS:
        return k.Origin(k.OPERATIONS[site.what]), trail
    if site.what == "OpUndef":
        return k.Origin("OpUndef"), trail
    if site.what == "padding":
        return k.Origin("fourth lane"), trail
    return k.Origin("variable", site.name), trail[:1]


class _Reading(Reading):
    def beyond_limit(self) -> Finding:
        if self.site.what == "lane":
            return self.finding(k.NoSuchLane(self.who, "access", self.fault.value, self.fault.limit))
        return self.finding(k.NoSuchItem(self.site.name, self.fault.value, self.fault.limit))

    def out_of_bounds(self) -> Finding:
        kind, items = self.pointee, prod(self.request.size)
        on_host = elements.size_on_host(kind, self.entry.size, items) if kind and self.fault.offset >= 0 else 0
        return self.finding(k.OutOfBounds(*self.access(), on_host, items))

    def invalid_pointer(self) -> Finding:
        address, addresses, profile = self.fault.offset % (1 << 64), self.objects.addresses, self.request.profile
        if self.entry.memory.kind == "argument":
            return self.finding(k.NullArgument(*self.access()))
        if svm := addresses.find(address):
            return self.finding(k.UndeclaredSvm(self.who, self.kind, svm.storage.name))
        if svm := addresses.find_freed(address):
            return self.finding(k.FreedSvm(self.who, self.kind, svm.storage.name, svm.freed_by))
        if abs(self.fault.offset) < (NULL_REACH if profile.target.address_bits == 64 else 1 << 16):
            return self.finding(k.NullPointer(self.who, self.kind, self.fault.offset))
        shares_host = profile[DeviceInfo.SVM_CAPABILITIES] & 4
        return self.finding((k.HostPointer if shares_host else k.WildPointer)(self.who, self.kind))

    def out_of_scope(self) -> Finding:
        declared = self.at(self.prepared.plan.sites[self.entry.memory.site])[:1]
        return self.finding(k.OutOfScope(*self.access()), self.at(), declared)

    def misaligned(self) -> Finding:
        return self.finding(k.Misaligned(*self.access(), self.fault.align))

    def qualifier(self) -> Finding:
        access = self.access()
        if self.fault.rule == layout.READ_FORBIDDEN:
            return self.finding(k.Forbidden(*access, "CL_MEM_WRITE_ONLY"))
        constant = self.entry.memory.space == t.CONSTANT
        return self.finding(k.Forbidden(*access, "constant" if constant else "CL_MEM_READ_ONLY"))

    def _width_that_orders(self) -> int:
        """Lock step does not order the work-items within one access."""
        fault, prepared = self.fault, self.prepared
        width, has = 1 << fault.apart.bit_length(), prepared.way.code.variant.in_step * prepared.launch.sub_group_size
        return width if has < width <= k.WIDEST_STEP and fault.site != fault.other_site else 0

    def race(self) -> Finding:
        fault = self.fault
        other = self.prepared.plan.sites[fault.other_site]
        group = fault.other_group
        fence: k.Fence = "local" if self.entry.memory.space == t.LOCAL else "global"
        if self.entry.mem and self.entry.mem.image:
            fence = "image"
        is_plain = "atomic" not in (self.site.what, other.what)
        may_hand_over = is_plain and group != fault.group and fault.site != fault.other_site
        atomics = unfenced(self.prepared.plan.sites, fault.other_site, fault.site) if may_hand_over else Unfenced()
        facts = k.Race(
            *self.access(),
            other=self.item(group, fault.other_item),
            other_kind=kind_of(other),
            missing_fence=fence if group == fault.group else None,
            same_value=fault.rule == layout.SAME_VALUE_RACE,
            in_step=self._width_that_orders(),
            spans_groups=bool(fault.apart & races.NARROW) and fence != "local" and prod(self.request.group_counts) > 1,
            unfenced=tuple(side for side, atomic in zip(k.SIDES, atomics, strict=True) if atomic),
        )
        kinds = {(site.what, site.name in ("cmpxchg", "compare_exchange")) for site in (self.site, other)}
        benign = facts.same_value or kinds == {("read", False), ("atomic", True)}
        finding = self.finding(facts, self.at(), self.at(other), severity="warning" if benign else "error")
        finding.remedies = tuple(self.at(atomic) for atomic in atomics if atomic)
        return finding

    def divergence(self) -> Finding:
        fault, sites = self.fault, self.prepared.plan.sites
        if self.site.what != "barrier":
            return self.finding(k.DifferentArguments(self.who, self.site.name))
        theirs, own = (sites[stop >> STOP_SHIFT & STOP_NUMBER] for stop in (fault.other_stop, fault.stop))
        them = self.item(fault.group, fault.other_item)
        if theirs is own and (fault.other_stop ^ fault.stop) >> ROUND_SHIFT:
            return self.finding(DifferentIterations(self.who, them, own.name))
        if theirs is own:
            return self.finding(k.DifferentFlags(self.who, them, own.name))
        if theirs.what == "barrier" and own.what == "barrier":
            return self.finding(k.DifferentBarriers(self.who, them, own.name), self.at(own), self.at(theirs))
        waiting, gone = (self.who, them) if own.what == "barrier" else (them, self.who)
        return self.finding(k.NeverReached(waiting, gone, self.site.name))

    def undefined(self) -> Finding:
        origin, source = _origin_of(self.objects, self.sites, self.fault.origin, self.request.signature.name)
        ends = (source, self.at()) if origin.kind in k.OPERATIONS else (self.at(), source)
        return self.finding(k.UndefinedUsed(origin, self.who, self.site.what), *ends)

    def aliasing(self) -> Finding:
        return self.finding(
            k.Aliasing(*self.access(), ALIASING_TYPES[self.fault.read_as], ALIASING_TYPES[self.fault.stored_as])
        )

    def overflow(self) -> Finding:
        operands = self.fault.x, self.fault.y
        return self.finding(k.Overflow(self.who, self.site.what, operands, self.site.numbers[0]))

    def outside_image(self) -> Finding:
        assert self.entry.mem and self.entry.mem.image
        image, memory = self.entry.mem.image, self.entry.described
        if self.fault.rule == layout.WRONG_CHANNELS:
            return self.finding(k.WrongChannelType(self.who, self.kind, memory, image.channel))
        count = max([2, *(axis + 1 for axis, size in enumerate(image.sizes) if size > 1)])
        pixel = (self.fault.x, self.fault.y, self.fault.z)[:count]
        return self.finding(k.OutsideImage(self.who, self.kind, memory, pixel, tuple(image.sizes[:count])))


_BY_RULE: dict[int, Callable[[_Reading], Finding]] = {
    **language.BY_RULE,
    layout.PIPE_MISUSE: pipes.misuse,
    layout.FAMILY_RACE: family.race,
    layout.OUT_OF_BOUNDS: _Reading.out_of_bounds,
    layout.INVALID_POINTER: _Reading.invalid_pointer,
    layout.OUT_OF_SCOPE: _Reading.out_of_scope,
    layout.MISALIGNED: _Reading.misaligned,
    layout.READ_FORBIDDEN: _Reading.qualifier,
    layout.WRITE_FORBIDDEN: _Reading.qualifier,
    layout.BEYOND_LIMIT: _Reading.beyond_limit,
    layout.WRONG_CHANNELS: _Reading.outside_image,
    layout.RACE: _Reading.race,
    layout.SAME_VALUE_RACE: _Reading.race,
    layout.DIVERGENCE: _Reading.divergence,
    layout.UNDEFINED: _Reading.undefined,
    layout.ALIASING: _Reading.aliasing,
    layout.OVERFLOW: _Reading.overflow,
    layout.OUTSIDE_IMAGE: _Reading.outside_image,
}


def of_launch(objects: Objects, sites: Sites, prepared: Prepared) -> list[tuple[int, Finding]]:
    """Each with the number of its memory, or 0."""
    faults = prepared.faults()
    found = [(0, finding) for finding in breaches.of_launch(prepared, faults)]
    for fault in (one for one in faults if one.rule not in breaches.CODES):
        finding = _BY_RULE[fault.rule](_Reading(objects, sites, prepared, fault))
        finding.count = fault.count
        found.append((prepared.entry_at(fault.allocation).number if fault.allocation else 0, finding))
    return found


def of_read_back(objects: Objects, sites: Sites, command: Command, received: Received) -> Iterator[Finding]:
    """The host gets values that a kernel computed from undefined ones, or stored from an unwritten variable."""
    import numpy as np

    contents = received.contents
    assert contents.origins is not None and contents.undefined is not None
    where = np.flatnonzero((contents.origins >> 32 != 0) & (contents.undefined != 0))
    for number, first, count in zip(
        *np.unique(contents.origins[where], return_index=True, return_counts=True), strict=True
    ):
        compiled, site = sites[(int(number) & ~(STORED | WHOLLY)) >> 32]
        origin, source = _origin_of(objects, sites, int(number), compiled.name)
        read, storage = name_of(command.call), received.storage
        part = (
            storage.name,
            received.box.offset_of(int(where[first])),
            int(count),
            storage.called.get(compiled.name, ""),
        )
        facts = k.UndefinedReceived(origin, read, *part)
        ends = (
            (source,) if origin.kind in k.OPERATIONS else (trail_of(compiled.executable, compiled.name, site), source)
        )
        finding = finding_at(facts, compiled.executable, compiled.name, *ends)
        if number & STORED:
            if origin.kind == "variable" and not number & WHOLLY:
                continue
            finding.facts = UnwrittenStored(origin, read, *part)
            finding.severity = "warning"
        finding.call = read
        yield finding
