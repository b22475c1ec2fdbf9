"""Warnings that follow from a kernel and its arguments, whatever the launch then does."""

from collections.abc import Iterator

from clverdict.findings import Finding
from clverdict.reference.launch.places import finding_at, places_of
from clverdict.reference.launch.prepared import Prepared


def warnings(prepared: Prepared) -> Iterator[Finding]:
    request, plan = prepared.request, prepared.plan
    executable, kernel = request.executable, request.signature.name
    for site, memory, align in plan.under_aligned:
        message = (
            f"`{plan.memories[memory].name}` is accessed as a type that needs {align}-byte alignment, "
            "but is not declared with it"
        )
        places = places_of(executable, kernel, plan.sites[site], "")
        finding = finding_at("misaligned-access", message, executable, kernel, places, severity="warning")
        finding.fix = f"Declare it with __attribute__((aligned({align})))."
        yield finding
    given = {entry.memory.argument: entry for entry, _ in prepared.stored if entry.memory.kind == "argument"}
    for entry in given.values():
        if entry.mem and not entry.mem.image and entry.element and entry.mem.host_address % entry.element:
            message = (
                f"the host memory behind {entry.name} (CL_MEM_USE_HOST_PTR) "
                f"is not aligned to its {entry.element}-byte elements"
            )
            yield finding_at("misaligned-access", message, executable, kernel, severity="warning")
    for group in request.aliases:
        entries = [given[index] for index in group if given[index].memory.reads or given[index].memory.writes]
        restricted = any(
            "restrict" in request.signature.arguments[entry.memory.argument].qualifiers for entry in entries
        )
        whole = len({(entry.start, entry.size) for entry in entries}) == 1
        if restricted and whole and len(entries) > 1 and any(entry.memory.writes for entry in entries):
            message = (
                f"{' and '.join(entry.name for entry in entries)} are the same memory, "
                "although `restrict` promises otherwise"
            )
            finding = finding_at("type-aliasing", message, executable, kernel, severity="warning")
            finding.fix, finding.spec = "Drop `restrict`, or pass different memory.", "C99 6.7.3.1"
            yield finding
