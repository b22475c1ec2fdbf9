"""The queries whose answers the calls before them fix, in every version of the specification."""

from enum import IntEnum

from clverdict.api import calls as c
from clverdict.api.constants import EventInfo, ImageInfo, KernelInfo, MemInfo, ProgramInfo, QueueInfo, SamplerInfo
from clverdict.api.parameters import Record


def _named(prefix: str, group: type[IntEnum], names: str) -> dict[int, str]:
    return {group[name]: f"CL_{prefix}_{name}" for name in names.split()}


FIXED: dict[type[c.Query], dict[int, str]] = {
    c.GetMemObjectInfo: _named("MEM", MemInfo, "TYPE SIZE OFFSET"),
    c.GetImageInfo: _named("IMAGE", ImageInfo, "FORMAT ELEMENT_SIZE WIDTH HEIGHT DEPTH ARRAY_SIZE"),
    c.GetSamplerInfo: _named("SAMPLER", SamplerInfo, "NORMALIZED_COORDS ADDRESSING_MODE FILTER_MODE"),
    c.GetCommandQueueInfo: _named("QUEUE", QueueInfo, "PROPERTIES"),
    c.GetProgramInfo: _named("PROGRAM", ProgramInfo, "NUM_KERNELS"),
    c.GetKernelInfo: _named("KERNEL", KernelInfo, "FUNCTION_NAME NUM_ARGS"),
    c.GetKernelArgInfo: _named("KERNEL", KernelInfo, "ARG_ADDRESS_QUALIFIER ARG_NAME"),
    c.GetKernelWorkGroupInfo: _named("KERNEL", KernelInfo, "COMPILE_WORK_GROUP_SIZE"),
    c.GetEventInfo: _named("EVENT", EventInfo, "COMMAND_TYPE"),
}
"""Each with its name in C. The size of an image is the exception: the driver may pad it."""


def fixed_name(record: Record) -> str:
    """Empty unless it is such a query."""
    names = FIXED.get(type(record)) if isinstance(record, c.Query) else None
    return names.get(getattr(record, "name", 0), "") if names else ""
