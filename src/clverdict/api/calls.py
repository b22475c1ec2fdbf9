"""Every call of OpenCL 3.1 and of the extensions that we follow.

A class is the call's name without `cl`, and its fields are the parameters in order. A call that is derived from
another call is treated like that one wherever nothing names it.
"""

from typing import Annotated, ClassVar, Literal

import msgspec

from clverdict.api import parameters as p
from clverdict.api.parameters import C, Data, P, Record, sized

Result = int | bytes | list[int | bytes] | None
BY_NAME = 0
WITH_ERRCODE = ("object", "mapping", "allocation")
"""The values of `returns` for which the status comes in a last parameter."""
USM = "cl_intel_unified_shared_memory"


class Call(Record, kw_only=True):
    slot: ClassVar[int]
    """Its place in the ICD dispatch table; `BY_NAME` if it is found by its name alone."""
    makes: ClassVar[str] = ""
    """The kind of object that it makes."""
    returns: ClassVar[str] = "status"
    """`status`; one of `WITH_ERRCODE`; `address`, which is NULL on failure; or `nothing`."""
    role: ClassVar[str] = ""
    """What the native runtime must do for it beyond moving parameters."""
    memory: ClassVar[Literal["", "buffer", "image", "svm"]] = ""
    """The kind of memory that it makes, moves or frees. A call on both an image and a buffer counts as the image's."""
    section: ClassVar[str] = ""
    """Of a command: the section of the specification that says what it does."""
    extension: ClassVar[str] = ""

    number: int = 0
    """0 marks a call that a replay added."""
    status: int | None = None
    """None if it has not been made, or never returned."""
    result: Result = None
    overlapped: bool = False
    """Other calls began before it returned. A `Returned` record marks its end.

    On its way to the reference, it says that the shim has gone on and wants no reply.
    """

    @property
    def function(self) -> str:
        return f"cl{type(self).__name__}"


class _Queued(Call):
    queue: p.Queue


class Enqueue(_Queued, kw_only=True):
    waits: p.WaitList = msgspec.field(default_factory=list)
    event: p.NewEvent = False


class Query(Call):
    pass


class Create(Call):
    returns = "object"


class Allocate(Call):
    """Its result is the address of SVM or USM."""

    memory = "svm"


class Retain(Call):
    role = "RETAIN"
    handle: int


class Release(Call):
    role = "RELEASE"
    handle: int


class GetPlatformInfo(Query):
    slot = 1
    platform: p.Platform
    name: p.Uint
    room: p.Answer


class GetDeviceIDs(Query):
    slot = 2
    makes = "device"
    platform: p.Platform
    type: p.Bits
    room: p.Room


class GetDeviceInfo(Query):
    slot = 3
    device: p.Device
    name: p.Uint
    room: p.Answer


class CreateSubDevices(Call):
    slot = 93
    makes = "device"
    device: p.Device
    properties: Annotated[list[int] | None, sized("SIZES", "partition(properties)")]
    room: p.Room


class RetainDevice(Retain):
    slot = 94
    handle: p.Device


class ReleaseDevice(Release):
    slot = 95
    handle: p.Device


class GetDeviceAndHostTimer(Query):
    slot = 140
    device: p.Device
    device_time: p.Out
    host_time: p.Out


class GetHostTimer(Query):
    slot = 141
    device: p.Device
    host_time: p.Out


class CreateContext(Create):
    slot = 4
    makes = "context"
    properties: p.ContextProperties
    devices: p.Devices
    callback: p.Callback


class CreateContextFromType(Create):
    slot = 5
    makes = "context"
    properties: p.ContextProperties
    type: p.Bits
    callback: p.Callback


class RetainContext(Retain):
    slot = 6
    handle: p.Context


class ReleaseContext(Release):
    slot = 7
    handle: p.Context


class GetContextInfo(Query):
    slot = 8
    context: p.Context
    name: p.Uint
    room: p.Answer


class SetContextDestructorCallback(Call):
    slot = 148
    role = "WATCH"
    handle: p.Context
    callback: p.Callback


class CreateCommandQueue(Create):
    slot = 9
    makes = "queue"
    context: p.Context
    device: p.Device
    flags: p.Bits


class CreateCommandQueueWithProperties(Create):
    slot = 123
    makes = "queue"
    context: p.Context
    device: p.Device
    properties: p.Properties


class RetainCommandQueue(Retain):
    slot = 10
    handle: p.Queue


class ReleaseCommandQueue(Release):
    slot = 11
    handle: p.Queue


class GetCommandQueueInfo(Query):
    slot = 12
    queue: p.Queue
    name: p.Uint
    room: p.Answer


class SetCommandQueueProperty(Call):
    slot = 13
    queue: p.Queue
    flags: p.Bits
    enable: p.Uint
    old: p.Out


class SetDefaultDeviceCommandQueue(Call):
    slot = 143
    context: p.Context
    device: p.Device
    queue: p.Queue


class CreateBuffer(Create):
    slot = 14
    memory = "buffer"
    makes = "mem"
    context: p.Context
    flags: p.MemFlags
    size: p.Length
    host: Annotated[Data, sized("INITIAL", "given(flags, span(size))")]


class CreateBufferWithProperties(Create):
    slot = 146
    memory = "buffer"
    makes = "mem"
    context: p.Context
    properties: p.Properties
    flags: p.MemFlags
    size: p.Length
    host: Annotated[Data, sized("INITIAL", "given(flags, span(size))")]


class CreateSubBuffer(Create):
    slot = 82
    memory = "buffer"
    makes = "mem"
    mem: p.Mem
    flags: p.MemFlags
    type: p.Uint
    region: Annotated[list[int] | None, sized("SIZES", "span(2)")]


class CreateImage(Create):
    slot = 96
    memory = "image"
    makes = "mem"
    context: p.Context
    flags: p.MemFlags
    format: p.Format
    shape: p.Shape
    host: Annotated[Data, sized("INITIAL", "given(flags, described(format, shape))")]


class CreateImageWithProperties(Create):
    slot = 147
    memory = "image"
    makes = "mem"
    context: p.Context
    properties: p.Properties
    flags: p.MemFlags
    format: p.Format
    shape: p.Shape
    host: Annotated[Data, sized("INITIAL", "given(flags, described(format, shape))")]


class CreateImage2D(Create):
    slot = 15
    memory = "image"
    makes = "mem"
    context: p.Context
    flags: p.MemFlags
    format: p.Format
    width: p.Size
    height: p.Size
    row_pitch: p.Size
    host: Annotated[Data, sized("INITIAL", "given(flags, planes(format, width, height, 1, row_pitch, 0))")]


class CreateImage3D(Create):
    slot = 16
    memory = "image"
    makes = "mem"
    context: p.Context
    flags: p.MemFlags
    format: p.Format
    width: p.Size
    height: p.Size
    depth: p.Size
    row_pitch: p.Size
    slice_pitch: p.Size
    host: Annotated[
        Data, sized("INITIAL", "given(flags, planes(format, width, height, depth, row_pitch, slice_pitch))")
    ]


class CreatePipe(Create):
    slot = 124
    makes = "mem"
    context: p.Context
    flags: p.MemFlags
    packet_size: p.Uint
    packets: p.Uint
    properties: p.ContextProperties


class RetainMemObject(Retain):
    slot = 17
    handle: p.Mem


class ReleaseMemObject(Release):
    slot = 18
    handle: p.Mem


class GetSupportedImageFormats(Query):
    slot = 19
    context: p.Context
    flags: p.MemFlags
    type: p.Uint
    room: p.Room


class GetMemObjectInfo(Query):
    slot = 20
    mem: p.Mem
    name: p.Uint
    room: p.Answer


class GetImageInfo(Query):
    slot = 21
    mem: p.Mem
    name: p.Uint
    room: p.Answer


class GetPipeInfo(Query):
    slot = 125
    mem: p.Mem
    name: p.Uint
    room: p.Answer


class SetMemObjectDestructorCallback(Call):
    slot = 83
    role = "WATCH"
    handle: p.Mem
    callback: p.Callback


class SVMAlloc(Allocate):
    slot = 126
    returns = "address"
    context: p.Context
    flags: p.MemFlags
    size: p.Length
    alignment: p.Uint


class SVMFree(Call):
    slot = 127
    memory = "svm"
    returns = "nothing"
    context: p.Context
    address: p.Address


class CreateSampler(Create):
    slot = 22
    makes = "sampler"
    context: p.Context
    normalized: p.Uint
    addressing: p.Uint
    filter: p.Uint


class CreateSamplerWithProperties(Create):
    slot = 133
    makes = "sampler"
    context: p.Context
    properties: p.Properties


class RetainSampler(Retain):
    slot = 23
    handle: p.Sampler


class ReleaseSampler(Release):
    slot = 24
    handle: p.Sampler


class GetSamplerInfo(Query):
    slot = 25
    sampler: p.Sampler
    name: p.Uint
    room: p.Answer


class CreateProgramWithSource(Create):
    slot = 26
    makes = "program"
    context: p.Context
    source: Annotated[Data, C("STRINGS", ("uint32_t", P, P))]


class CreateProgramWithBinary(Create):
    slot = 27
    makes = "program"
    context: p.Context
    devices: p.Devices
    binary: Annotated[Data, C("BINARIES", (P, P, P))]


class CreateProgramWithIL(Create):
    slot = 138
    makes = "program"
    context: p.Context
    il: Annotated[bytes | None, sized("BYTES", "span(size)")]
    size: p.Size


class CreateProgramWithBuiltInKernels(Create):
    slot = 97
    makes = "program"
    context: p.Context
    devices: p.Devices
    names: p.Text


class RetainProgram(Retain):
    slot = 28
    handle: p.Program


class ReleaseProgram(Release):
    slot = 29
    handle: p.Program


class BuildProgram(Call):
    slot = 30
    role = "BUILD"
    program: p.Program
    devices: p.Devices
    options: p.Text
    callback: p.Callback


class CompileProgram(Call):
    slot = 98
    role = "BUILD"
    program: p.Program
    devices: p.Devices
    options: p.Text
    headers: p.Programs
    header_names: Annotated[list[bytes] | None, C("NAMES", (P,))]
    callback: p.Callback


class LinkProgram(Create):
    slot = 99
    makes = "program"
    role = "BUILD"
    context: p.Context
    devices: p.Devices
    options: p.Text
    programs: p.Programs
    callback: p.Callback


class UnloadPlatformCompiler(Query):
    slot = 100
    platform: p.Platform


class SetProgramReleaseCallback(Call):
    slot = 144
    role = "WATCH"
    handle: p.Program
    callback: p.Callback


class SetProgramSpecializationConstant(Call):
    slot = 145
    program: p.Program
    id: p.Uint
    size: p.Size
    value: Annotated[bytes | None, sized("BYTES", "span(size)")]


class GetProgramInfo(Query):
    slot = 32
    program: p.Program
    name: p.Uint
    room: p.Answer


class GetProgramBuildInfo(Query):
    slot = 33
    program: p.Program
    device: p.Device
    name: p.Uint
    room: p.Answer


class CreateKernel(Create):
    slot = 34
    makes = "kernel"
    program: p.Program
    name: p.Text


class CreateKernelsInProgram(Call):
    slot = 35
    makes = "kernel"
    program: p.Program
    room: p.Room


class CloneKernel(Create):
    slot = 137
    makes = "kernel"
    kernel: p.Kernel


class RetainKernel(Retain):
    slot = 36
    handle: p.Kernel


class ReleaseKernel(Release):
    slot = 37
    handle: p.Kernel


class SetKernelArg(Call):
    slot = 38
    kernel: p.Kernel
    index: p.Uint
    size: p.Size
    value: Annotated[int | bytes | None, sized("ARGUMENT", "span(size)")]


class SetKernelArgSVMPointer(Call):
    slot = 134
    memory = "svm"
    kernel: p.Kernel
    index: p.Uint
    address: p.Address


class SetKernelExecInfo(Call):
    slot = 135
    kernel: p.Kernel
    name: p.Uint
    size: p.Size
    value: Annotated[bytes | None, sized("BYTES", "span(size)")]


class GetKernelInfo(Query):
    slot = 39
    kernel: p.Kernel
    name: p.Uint
    room: p.Answer


class GetKernelArgInfo(Query):
    slot = 101
    kernel: p.Kernel
    index: p.Uint
    name: p.Uint
    room: p.Answer


class GetKernelWorkGroupInfo(Query):
    slot = 40
    kernel: p.Kernel
    device: p.Device
    name: p.Uint
    room: p.Answer


class GetKernelSubGroupInfo(Query):
    slot = 142
    kernel: p.Kernel
    device: p.Device
    name: p.Uint
    size: p.Size
    input: Annotated[bytes | None, sized("BYTES", "span(size)")]
    room: p.Answer


class GetKernelSuggestedLocalWorkSize(Query):
    slot = 149
    queue: p.Queue
    kernel: p.Kernel
    dimensions: p.Uint
    offset: p.PerDimension
    size: p.PerDimension
    suggested: p.Out


class CreateUserEvent(Create):
    slot = 84
    makes = "event"
    context: p.Context


class SetUserEventStatus(Call):
    slot = 85
    role = "OBSERVE"
    event: p.Event
    value: p.Int


class WaitForEvents(Call):
    slot = 41
    role = "OBSERVE"
    events: p.Awaited


class GetEventInfo(Query):
    slot = 42
    role = "OBSERVE"
    event: p.Event
    name: p.Uint
    room: p.Answer


class GetEventProfilingInfo(Query):
    slot = 45
    role = "OBSERVE"
    event: p.Event
    name: p.Uint
    room: p.Answer


class SetEventCallback(Call):
    slot = 81
    role = "WATCH"
    handle: p.Event
    stage: p.Int
    callback: p.Callback


class RetainEvent(Retain):
    slot = 43
    handle: p.Event


class ReleaseEvent(Release):
    slot = 44
    handle: p.Event


class Flush(Call):
    slot = 46
    queue: p.Queue


class Finish(Call):
    slot = 47
    role = "OBSERVE"
    queue: p.Queue


class EnqueueReadBuffer(Enqueue):
    slot = 48
    memory = "buffer"
    section = "Reading, Writing and Copying Buffer Objects"
    mem: p.ReadMem
    blocking: p.Blocking
    offset: p.Size
    size: p.Length
    host: Annotated[Data, sized("TARGET", "within(mem, span(size))")]


class EnqueueWriteBuffer(Enqueue):
    slot = 49
    memory = "buffer"
    section = "Reading, Writing and Copying Buffer Objects"
    mem: p.WrittenMem
    blocking: p.Blocking
    offset: p.Size
    size: p.Length
    host: Annotated[Data, sized("SOURCE", "within(mem, span(size))")]


class EnqueueCopyBuffer(Enqueue):
    slot = 50
    memory = "buffer"
    section = "Reading, Writing and Copying Buffer Objects"
    source: p.ReadMem
    target: p.WrittenMem
    source_offset: p.Size
    target_offset: p.Size
    size: p.Length


class EnqueueFillBuffer(Enqueue):
    slot = 102
    memory = "buffer"
    section = "Filling Buffer Objects"
    mem: p.WrittenMem
    pattern: p.Pattern
    pattern_size: p.Size
    offset: p.Size
    size: p.Length


class EnqueueReadBufferRect(Enqueue):
    slot = 86
    memory = "buffer"
    section = "Reading, Writing and Copying Buffer Objects"
    mem: p.ReadMem
    blocking: p.Blocking
    buffer_origin: p.Triple
    host_origin: p.Triple
    region: p.Region
    buffer_row_pitch: p.Size
    buffer_slice_pitch: p.Size
    host_row_pitch: p.Size
    host_slice_pitch: p.Size
    host: Annotated[
        Data, sized("TARGET", "within(mem, rectangle(host_origin, region, host_row_pitch, host_slice_pitch))")
    ]


class EnqueueWriteBufferRect(Enqueue):
    slot = 87
    memory = "buffer"
    section = "Reading, Writing and Copying Buffer Objects"
    mem: p.WrittenMem
    blocking: p.Blocking
    buffer_origin: p.Triple
    host_origin: p.Triple
    region: p.Region
    buffer_row_pitch: p.Size
    buffer_slice_pitch: p.Size
    host_row_pitch: p.Size
    host_slice_pitch: p.Size
    host: Annotated[
        Data, sized("SOURCE", "within(mem, rectangle(host_origin, region, host_row_pitch, host_slice_pitch))")
    ]


class EnqueueCopyBufferRect(Enqueue):
    slot = 88
    memory = "buffer"
    section = "Reading, Writing and Copying Buffer Objects"
    source: p.ReadMem
    target: p.WrittenMem
    source_origin: p.Triple
    target_origin: p.Triple
    region: p.Region
    source_row_pitch: p.Size
    source_slice_pitch: p.Size
    target_row_pitch: p.Size
    target_slice_pitch: p.Size


class EnqueueReadImage(Enqueue):
    slot = 51
    memory = "image"
    section = "Reading, Writing and Copying Image Objects"
    mem: p.ReadMem
    blocking: p.Blocking
    origin: p.Triple
    region: p.Region
    row_pitch: p.Size
    slice_pitch: p.Size
    host: Annotated[Data, sized("TARGET", "within(mem, pixels(mem, region, row_pitch, slice_pitch))")]


class EnqueueWriteImage(Enqueue):
    slot = 52
    memory = "image"
    section = "Reading, Writing and Copying Image Objects"
    mem: p.WrittenMem
    blocking: p.Blocking
    origin: p.Triple
    region: p.Region
    row_pitch: p.Size
    slice_pitch: p.Size
    host: Annotated[Data, sized("SOURCE", "within(mem, pixels(mem, region, row_pitch, slice_pitch))")]


class EnqueueCopyImage(Enqueue):
    slot = 53
    memory = "image"
    section = "Reading, Writing and Copying Image Objects"
    source: p.ReadMem
    target: p.WrittenMem
    source_origin: p.Triple
    target_origin: p.Triple
    region: p.Region


class EnqueueFillImage(Enqueue):
    slot = 103
    memory = "image"
    section = "Filling Image Objects"
    mem: p.WrittenMem
    colour: Annotated[bytes | None, sized("BYTES", "colour_of(mem)")]
    origin: p.Triple
    region: p.Region


class EnqueueCopyImageToBuffer(Enqueue):
    slot = 54
    memory = "image"
    section = "Copying Between Image and Buffer Objects"
    source: p.ReadMem
    target: p.WrittenMem
    origin: p.Triple
    region: p.Region
    offset: p.Size


class EnqueueCopyBufferToImage(Enqueue):
    slot = 55
    memory = "image"
    section = "Copying Between Image and Buffer Objects"
    source: p.ReadMem
    target: p.WrittenMem
    offset: p.Size
    origin: p.Triple
    region: p.Region


class EnqueueMapBuffer(Enqueue):
    slot = 56
    memory = "buffer"
    section = "Mapping Buffer Objects"
    returns = "mapping"
    mem: p.ReadMem
    blocking: p.Blocking
    flags: p.MapFlags
    offset: p.Size
    size: p.Length


class EnqueueMapImage(Enqueue):
    slot = 57
    memory = "image"
    section = "Mapping Image Objects"
    returns = "mapping"
    mem: p.ReadMem
    blocking: p.Blocking
    flags: p.MapFlags
    origin: p.Triple
    region: p.Region
    row_pitch: p.Out
    slice_pitch: p.Out


class EnqueueUnmapMemObject(Enqueue):
    slot = 58
    memory = "buffer"
    section = "Unmapping Mapped Memory Objects"
    mem: p.WrittenMem
    host: Annotated[Data, C("MAPPED", (P,))]


class EnqueueMigrateMemObjects(Enqueue):
    slot = 104
    mems: p.Mems
    flags: p.Bits


class EnqueueNDRangeKernel(Enqueue):
    slot = 59
    section = "Executing Kernels"
    role = "LAUNCH"
    kernel: p.Kernel
    dimensions: p.Uint
    offset: p.PerDimension
    size: p.PerDimension
    local: p.PerDimension


class EnqueueTask(Enqueue):
    slot = 60
    section = "Executing Kernels"
    role = "LAUNCH"
    kernel: p.Kernel


class EnqueueNativeKernel(Enqueue):
    slot = 61
    routine: Annotated[None, C("OPAQUE", (P, P, "size_t"))]
    mems: p.Mems
    places: Annotated[None, C("OPAQUE", (P,))]


class EnqueueMarkerWithWaitList(Enqueue):
    slot = 105


class EnqueueBarrierWithWaitList(Enqueue):
    slot = 106


class EnqueueMarker(Call):
    slot = 62
    queue: p.Queue
    event: p.NewEvent


class EnqueueBarrier(Call):
    slot = 64
    queue: p.Queue


class EnqueueWaitForEvents(Call):
    slot = 63
    queue: p.Queue
    waits: p.WaitList


class EnqueueSVMFree(Enqueue):
    slot = 128
    memory = "svm"
    section = "Shared Virtual Memory"
    addresses: p.Addresses
    callback: p.Callback


class EnqueueSVMMemcpy(Enqueue):
    slot = 129
    memory = "svm"
    section = "Shared Virtual Memory"
    blocking: p.Blocking
    target: Annotated[Data, sized("TARGET", "outside_svm(target, size)")]
    source: Annotated[Data, sized("SOURCE", "outside_svm(source, size)")]
    size: p.Length


class EnqueueSVMMemFill(Enqueue):
    slot = 130
    memory = "svm"
    section = "Shared Virtual Memory"
    address: p.Address
    pattern: p.Pattern
    pattern_size: p.Size
    size: p.Length


class EnqueueSVMMap(Enqueue):
    slot = 131
    memory = "svm"
    section = "Shared Virtual Memory"
    blocking: p.Blocking
    flags: p.MapFlags
    address: p.Address
    size: p.Length


class EnqueueSVMUnmap(Enqueue):
    slot = 132
    memory = "svm"
    section = "Shared Virtual Memory"
    host: Annotated[Data, C("MAPPED", (P,))]


class EnqueueSVMMigrateMem(Enqueue):
    slot = 139
    memory = "svm"
    section = "Shared Virtual Memory"
    addresses: p.Addresses
    sizes: Annotated[list[int] | None, sized("SIZES", "span(addresses_count)")]
    flags: p.Bits


class AllocateUsm(Allocate):
    extension = USM
    returns = "allocation"
    context: p.Context


class HostMemAllocINTEL(AllocateUsm):
    slot = BY_NAME
    properties: p.Properties
    size: p.Length
    alignment: p.Uint


class DeviceMemAllocINTEL(AllocateUsm):
    slot = BY_NAME
    device: p.Device
    properties: p.Properties
    size: p.Length
    alignment: p.Uint


class SharedMemAllocINTEL(AllocateUsm):
    slot = BY_NAME
    device: p.Device
    properties: p.Properties
    size: p.Length
    alignment: p.Uint


class MemFreeINTEL(SVMFree):
    slot, extension = BY_NAME, USM
    returns = "status"


class MemBlockingFreeINTEL(MemFreeINTEL):
    slot = BY_NAME
    role = "OBSERVE"


class GetMemAllocInfoINTEL(Query):
    slot, extension = BY_NAME, USM
    context: p.Context
    address: p.Address
    name: p.Uint
    room: p.Answer


class SetKernelArgMemPointerINTEL(SetKernelArgSVMPointer):
    slot, extension = BY_NAME, USM


class EnqueueMemcpyINTEL(EnqueueSVMMemcpy):
    slot, extension = BY_NAME, USM
    section = "Filling and Copying Unified Shared Memory"


class EnqueueMemFillINTEL(EnqueueSVMMemFill):
    slot, extension = BY_NAME, USM
    section = "Filling and Copying Unified Shared Memory"


class EnqueueMemsetINTEL(Enqueue):
    """The fill of the extension's preview, which drivers still have and older SYCL runtimes call."""

    slot, extension = BY_NAME, USM
    memory = "svm"
    section = "Filling and Copying Unified Shared Memory"
    address: p.Address
    value: p.Int
    size: p.Length


class EnqueueMigrateMemINTEL(Enqueue):
    slot, extension = BY_NAME, USM
    memory = "svm"
    section = "Unified Shared Memory Hints"
    address: p.Address
    size: p.Length
    flags: p.Bits


class EnqueueMemAdviseINTEL(Enqueue):
    slot, extension = BY_NAME, USM
    section = "Unified Shared Memory Hints"
    address: p.Address
    size: p.Length
    advice: p.Uint


CALLS: tuple[type[Call], ...] = tuple(
    value for value in list(globals().values()) if isinstance(value, type) and "slot" in vars(value)
)
DISPATCH_SLOTS = 1024
"""Far more than there are calls, so that a newer loader finds a function in any slot that it tries."""
ALIASES: dict[str, type[Call]] = {
    "clCreateCommandQueueWithPropertiesKHR": CreateCommandQueueWithProperties,
    "clCreateProgramWithILKHR": CreateProgramWithIL,
    "clGetKernelSubGroupInfoKHR": GetKernelSubGroupInfo,
    "clGetKernelSuggestedLocalWorkSizeKHR": GetKernelSuggestedLocalWorkSize,
}
