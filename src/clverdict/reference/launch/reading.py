"""One entry of a launch's table of faults, with what it takes to make a finding of it."""

from math import prod

from msgspec.structs import replace

from clverdict.compiler.ir.guesses import GUESS
from clverdict.compiler.ir.variables import CType
from clverdict.compiler.plan import Site
from clverdict.compiler.runtime.layout import Fault
from clverdict.findings import Facts, Finding, Severity, Trail
from clverdict.findings.facts import kernel as k
from clverdict.reference.launch import elements
from clverdict.reference.launch.code import Sites
from clverdict.reference.launch.places import finding_at, trail_of
from clverdict.reference.launch.prepared import Prepared
from clverdict.reference.launch.table import Entry
from clverdict.reference.registry import Objects

KINDS: dict[str, k.Kind] = {"read": "read", "write": "write", "atomic": "atomic"}


def kind_of(site: Site) -> k.Kind:
    return "read" if site.name == GUESS else KINDS.get(site.what, "access")


class Reading:
    def __init__(self, objects: Objects, sites: Sites, prepared: Prepared, fault: Fault) -> None:
        self.objects, self.sites, self.prepared, self.fault = objects, sites, prepared, fault
        self.request, self.site = prepared.way.shape, prepared.plan.sites[fault.site]
        self.who = self.item(fault.group, fault.item)
        self.kind = kind_of(self.site)

    @property
    def entry(self) -> Entry:
        return self.prepared.entry_at(self.fault.allocation)

    @property
    def other(self) -> Site:
        return self.prepared.plan.sites[self.fault.other_site]

    @property
    def pointee(self) -> CType | None:
        memory, request = self.entry.memory, self.request
        is_argument = memory.kind == "argument"
        return elements.pointee(request.executable, request.signature.name, memory.argument) if is_argument else None

    def access(self) -> tuple[k.Item, k.Kind, k.Memory, int, int]:
        """The fields of a `MemoryAccess`."""
        memory = self.entry.described
        if kind := self.pointee:
            memory = replace(memory, element=kind.size, type=kind.name, members=elements.members_of(kind))
        return self.who, self.kind, memory, self.fault.offset, self.fault.size

    def item(self, group: int, item: int) -> k.Item:
        return None if item >= prod(self.request.local) else self.request.work_item(group, item)

    def at(self, site: Site | None = None) -> Trail:
        return trail_of(self.request.executable, self.request.signature.name, site or self.site)

    def finding(self, facts: Facts, *ends: Trail, severity: Severity = "error") -> Finding:
        request = self.request
        return finding_at(facts, request.executable, request.signature.name, *ends or (self.at(),), severity=severity)

    def warning(self, facts: Facts, *ends: Trail) -> Finding:
        return self.finding(facts, *ends, severity="warning")
