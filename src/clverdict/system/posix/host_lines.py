"""From the DWARF in the module itself."""

import contextlib
import os
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from clverdict.system.common import Line

if TYPE_CHECKING:
    from elftools.dwarf.dwarfinfo import DWARFInfo

SCOPES = ("DW_TAG_subprogram", "DW_TAG_inlined_subroutine", "DW_TAG_lexical_block")


@lru_cache(maxsize=4)
def _debug_information(module: str) -> "tuple[DWARFInfo, int] | None":
    """With the address of the module's first byte."""
    from elftools.elf.elffile import ELFFile

    with open(module, "rb") as stream:
        elf = ELFFile(stream)
        if not elf.get_section_by_name(".debug_line"):
            return None
        return elf.get_dwarf_info(), min(segment["p_vaddr"] for segment in elf.iter_segments("PT_LOAD"))


def _file(unit: Any, program: Any, index: int) -> str:
    first = int(program.header.version < 5)  # earlier versions count from 1
    entry, folders = program["file_entry"][index - first], program["include_directory"]
    home = unit.get_top_DIE().attributes.get("DW_AT_comp_dir")
    folder = folders[entry.dir_index - first] if entry.dir_index >= first else b""
    return os.fsdecode(os.path.normpath(os.path.join(home.value if home else b"", folder, entry.name)))


def _covers(scope: Any, address: int) -> bool:
    attributes = scope.attributes
    if (low := attributes.get("DW_AT_low_pc")) and (high := attributes.get("DW_AT_high_pc")):
        return bool(low.value <= address < high.value + (0 if high.form.startswith("DW_FORM_addr") else low.value))
    if not (ranges := attributes.get("DW_AT_ranges")):
        return False
    start = scope.cu.get_top_DIE().attributes.get("DW_AT_low_pc")
    base = start.value if start else 0
    for entry in scope.dwarfinfo.range_lists().get_range_list_at_offset(ranges.value, scope.cu):
        if hasattr(entry, "base_address"):
            base = entry.base_address
        elif entry.begin_offset <= address - (0 if entry.is_absolute else base) < entry.end_offset:
            return True
    return False


def _inlined_calls(parent: Any, address: int) -> Iterator[Any]:
    """Those around the address, the innermost first."""
    for scope in parent.iter_children():
        if scope.tag == "DW_TAG_namespace" or (scope.tag in SCOPES and _covers(scope, address)):
            yield from _inlined_calls(scope, address)
            if "DW_AT_call_line" in scope.attributes and "DW_AT_call_file" in scope.attributes:
                yield scope


def _lines(dwarf: "DWARFInfo", address: int) -> Iterator[Line]:
    ranges = dwarf.get_aranges()
    start = ranges.cu_offset_at_addr(address) if ranges else None
    for unit in dwarf.iter_CUs() if start is None else [dwarf.get_CU_at(start)]:
        program, previous = dwarf.line_program_for_CU(unit), None
        for state in (entry.state for entry in (program.get_entries() if program else ()) if entry.state):
            if previous and previous.address <= address < state.address:
                yield _file(unit, program, previous.file), previous.line
                for call in (scope.attributes for scope in _inlined_calls(unit.get_top_DIE(), address)):
                    yield _file(unit, program, call["DW_AT_call_file"].value), call["DW_AT_call_line"].value
                return
            previous = None if state.end_sequence else state


@cache
def lines_before(module: str, offset: int) -> list[Line]:
    from elftools.common.exceptions import DWARFError, ELFError

    found: list[Line] = []
    with contextlib.suppress(OSError, ELFError, DWARFError):
        if information := _debug_information(module):
            found += _lines(information[0], information[1] + offset - 1)
    return found
