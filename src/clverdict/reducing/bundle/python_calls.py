"""Calls as PyOpenCL spells them, for those where it makes just that call of the C API."""

from collections.abc import Mapping, Set

from clverdict.api import calls as c
from clverdict.api.constants import MemType
from clverdict.api.options import split_options
from clverdict.reducing.bundle.steps import Invoke

_COPY = "cl.enqueue_copy({queue}, "
_BLOCKING = ", is_blocking=bool({blocking})"
_RECTANGLE = (
    "buffer_origin={buffer_origin}, host_origin={host_origin}, region={region}, "
    "buffer_pitches=({buffer_row_pitch}, {buffer_slice_pitch}), host_pitches=({host_row_pitch}, {host_slice_pitch})"
)
_PIXELS = "origin={origin}, region={region}, pitches=({row_pitch}, {slice_pitch})"
_BETWEEN = _COPY + "{target}, {source}, offset={offset}, origin={origin}, region={region}"
SPELLINGS: dict[type[c.Call], str] = {
    c.CreateContext: "cl.Context([device]",
    c.CreateCommandQueue: "cl.CommandQueue({context}, device, {flags}",
    c.CreateBuffer: "cl.Buffer({context}, {flags}, {size}, {host}",
    c.CreateSubBuffer: "{mem}.get_sub_region(*{region}, {flags}",
    c.CreatePipe: "cl.Pipe({context}, {flags}, {packet_size}, {packets}, ()",
    c.CreateSampler: "cl.Sampler({context}, bool({normalized}), {addressing}, {filter}",
    c.CreateProgramWithSource: "cl.Program({context}, {source}",
    c.CreateProgramWithIL: "cl.Program({context}, {il}.tobytes()",
    c.CreateKernel: "cl.Kernel({program}, {name}.decode()",
    c.CreateUserEvent: "cl.UserEvent({context}",
    c.SVMAlloc: "cl.SVMAllocation({context}, {size}, {alignment}, {flags}",
    c.SetUserEventStatus: "{event}.set_status({value}",
    c.WaitForEvents: "cl.wait_for_events({events}",
    c.Flush: "{queue}.flush(",
    c.Finish: "{queue}.finish(",
    c.EnqueueReadBuffer: _COPY + "{host}, {mem}, src_offset={offset}" + _BLOCKING,
    c.EnqueueWriteBuffer: _COPY + "{mem}, {host}, dst_offset={offset}" + _BLOCKING,
    c.EnqueueCopyBuffer: _COPY
    + "{target}, {source}, byte_count={size}, src_offset={source_offset}, dst_offset={target_offset}",
    c.EnqueueFillBuffer: "cl.enqueue_fill_buffer({queue}, {mem}, {pattern}, {offset}, {size}",
    c.EnqueueReadBufferRect: _COPY + "{host}, {mem}, " + _RECTANGLE + _BLOCKING,
    c.EnqueueWriteBufferRect: _COPY + "{mem}, {host}, " + _RECTANGLE + _BLOCKING,
    c.EnqueueCopyBufferRect: _COPY
    + "{target}, {source}, src_origin={source_origin}, dst_origin={target_origin}, region={region}, "
    "src_pitches=({source_row_pitch}, {source_slice_pitch}), dst_pitches=({target_row_pitch}, {target_slice_pitch})",
    c.EnqueueReadImage: _COPY + "{host}, {mem}, " + _PIXELS + _BLOCKING,
    c.EnqueueWriteImage: _COPY + "{mem}, {host}, " + _PIXELS + _BLOCKING,
    c.EnqueueCopyImage: _COPY
    + "{target}, {source}, src_origin={source_origin}, dest_origin={target_origin}, region={region}",
    c.EnqueueFillImage: "cl.enqueue_fill_image({queue}, {mem}, {colour}, {origin}, {region}",
    c.EnqueueCopyImageToBuffer: _BETWEEN,
    c.EnqueueCopyBufferToImage: _BETWEEN,
    c.EnqueueNDRangeKernel: "cl.enqueue_nd_range_kernel({queue}, {kernel}, {size}, {local}, {offset}",
    c.EnqueueMarkerWithWaitList: "cl.enqueue_marker({queue}",
    c.EnqueueBarrierWithWaitList: "cl.enqueue_barrier({queue}",
}
"""Each lacks its closing parenthesis, since a command may yet get events to wait for."""
CLASSES = {"context": "Context", "queue": "CommandQueue", "program": "Program", "kernel": "Kernel", "event": "Event"}
CLASSES |= {"sampler": "Sampler", "mem": "MemoryObjectHolder"}
"""Of the objects that the C API has made."""


def _image(record: c.CreateImage) -> str | None:
    kind, width, height, depth, _, row, layer, *rest = record.shape or [0] * 10
    sizes: dict[int, tuple[tuple[int, ...], ...]] = {
        MemType.IMAGE2D: ((width, height), (row,)),
        MemType.IMAGE3D: ((width, height, depth), (row, layer)),
    }
    if kind not in sizes or any(rest):
        return None
    shape, pitches = sizes[kind]
    start = f"cl.create_image({{context}}, {{flags}}, cl.ImageFormat(*{{format}}), {shape}"
    return start + (f", {pitches}, {{host}}" if record.host.address else "")


def _template(record: c.Call) -> str | None:
    match record:
        case c.BuildProgram():
            return "{program}.build(" + repr(split_options(record.options)).replace("{", "{{").replace("}", "}}")
        case c.SetKernelArg(value=None):
            return "{kernel}.set_arg({index}, cl.LocalMemory({size})"
        case c.SetKernelArg():
            return "{kernel}.set_arg({index}, " + ("{value}" if record.value else "None")
        case c.CreateImage():
            return _image(record)
    return SPELLINGS.get(type(record))


def spelt(step: Invoke, values: Mapping[str, str], arrays: Set[str]) -> str | None:
    """`values` has each field as Python. Host memory must be one of the `arrays`, since PyOpenCL takes its size."""
    if not (template := _template(step.record)) or values.get("host", "None") not in {"None", *arrays}:
        return None
    waits = f", wait_for={values['waits']}" if isinstance(step.record, c.Enqueue) and step.record.waits else ""
    return f"{template.format_map(values)}{waits})".replace("bool(CL_TRUE)", "True").replace("bool(CL_FALSE)", "False")
