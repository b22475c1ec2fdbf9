"""The checks on a launch, before it is enqueued."""

from math import prod

from clverdict.api import calls as c
from clverdict.api.constants import CommandType, DeviceInfo, MemFlag
from clverdict.api.constants import Status as S
from clverdict.compiler.program import Executable
from clverdict.findings.facts.host import Assumes, Assumption
from clverdict.reference import device_limits
from clverdict.reference.blame import blame
from clverdict.reference.calls import buffers
from clverdict.reference.calls.kernels import refuse, warn_of_limits
from clverdict.reference.handlers import Work, handles
from clverdict.reference.launch.request import Request, default_local_size, is_uniform
from clverdict.reference.launch.strays import is_stray
from clverdict.reference.objects import Bound, Kernel, Mem, Refusal, Svm, require
from clverdict.reference.profile import Profile
from clverdict.reference.schedule import Command, Queue
from clverdict.reference.state import State

LAUNCH = CommandType.NDRANGE_KERNEL


def _local_size(
    kernel: Kernel, profile: Profile, executable: Executable, size: list[int], local: list[int] | None
) -> list[int]:
    required, name = kernel.signature.required_size, kernel.signature.name
    uniform, limit = is_uniform(executable, name, profile), profile.most_items
    local = [*local, 1, 1][:3] if local else required or default_local_size(size, profile.item_sizes, limit)
    require(
        local == (required or local),
        S.INVALID_WORK_GROUP_SIZE,
        f"kernel {name} requires the local size {required}, not {local}",
    )
    require(0 not in local, S.INVALID_WORK_GROUP_SIZE, "a local size is 0")
    fits = all(one <= most for one, most in zip(local, profile.item_sizes, strict=True))
    require(
        prod(local) <= limit,
        S.INVALID_WORK_GROUP_SIZE,
        f"a work-group of {prod(local):,} is beyond the device's {limit:,}",
    )
    require(fits, S.INVALID_WORK_ITEM_SIZE, f"the local size {local} is beyond the device's {profile.item_sizes}")
    divides = not any(whole % part for whole, part in zip(size, local, strict=True))
    require(
        divides or not uniform,
        S.INVALID_WORK_GROUP_SIZE,
        f"the local size {local} does not divide the global size {size}",
    )
    return local


def _as_svm(p: State, bound: Bound, others: list[Bound]) -> Bound:
    """Sub-buffers that together pass a whole SVM allocation are pointers into it, so each reaches all of it."""
    if not isinstance(bound, Mem) or bound.image or not bound.parent or not bound.parent.in_svm:
        return bound
    parts = [one for one in others if isinstance(one, Mem) and one.parent is bound.parent and one.flags == bound.flags]
    reached, allocation = 0, p.objects.addresses.find(bound.storage.address)
    for part in sorted(parts, key=lambda part: part.start):
        reached = part.whole.end if part.start == reached else reached
    is_whole = reached == bound.storage.size and not bound.flags & (MemFlag.READ_ONLY | MemFlag.WRITE_ONLY)
    return (allocation, bound.start) if allocation and is_whole else bound


def _declared(p: State, kernel: Kernel) -> tuple[Svm, ...]:
    """The allocations that it may use although they are no arguments."""
    everything = p.objects.addresses.live if kernel.indirect else ()
    by_type = (one for one in everything if one.usm in kernel.indirect and one.context is kernel.context)
    return tuple(one for one in dict.fromkeys((*kernel.declared, *kernel.declared_usm, *by_type)) if not one.freed_by)


def _check_pointers(p: State, call: c.Call, kernel: Kernel, profile: Profile) -> None:
    for allocation in (bound[0] for bound in kernel.bound if isinstance(bound, tuple)):
        if is_stray(allocation):  # drivers refuse these, or crash on them, though they go unused
            p.executor.hazards.derailed = True
        if not allocation.is_open_to(profile):
            blame(p.findings, Assumes(Assumption.OTHER_DEVICES_MEMORY), call, severity="warning")
            p.executor.hazards.derailed = True
            allocation.storage.spoiled = True


def _told_width(kernel: Kernel, items: int) -> int:
    """The application may have sized its buffers by it. An answer that is the whole group fits only that size."""
    others = (width for asked, width in kernel.told_widths.items() if width < asked)
    return kernel.told_widths.get(items) or next(others, 0)


def _request(p: State, call: c.EnqueueNDRangeKernel, queue: Queue, kernel: Kernel) -> Request:
    profile, name = queue.profile, kernel.signature.name
    build = kernel.program.build_for(profile)
    if not build or not build.executable:
        raise Refusal(S.INVALID_PROGRAM_EXECUTABLE, "the program has not been built for the queue's device")
    if kernel.unset:
        raise refuse(kernel, kernel.signature.arguments[min(kernel.unset)], S.INVALID_KERNEL_ARGS, "has not been set")
    require(1 <= call.dimensions <= 3, S.INVALID_WORK_DIMENSION, f"there are {call.dimensions} dimensions")
    if profile.target.version < 210:
        require(call.size is not None, S.INVALID_GLOBAL_WORK_SIZE, "the global size is NULL")
        require(all(call.size or ()) or not call.status, S.INVALID_GLOBAL_WORK_SIZE, "a global size is 0")
    size, offset = [*(call.size or [0]), 1, 1][:3], [*(call.offset or [0]), 0, 0][:3]
    bits = profile.target.address_bits
    require(all(one < 1 << bits for one in size), S.INVALID_GLOBAL_WORK_SIZE, "the global size is beyond size_t")
    require(
        all(a + b < 1 << bits for a, b in zip(size, offset, strict=True)),
        S.INVALID_GLOBAL_OFFSET,
        "the offset takes ids beyond size_t",
    )
    local = _local_size(kernel, profile, build.executable, size, call.local)
    for argument, bound in zip(kernel.signature.arguments, kernel.bound, strict=True):
        gone = (
            bound.id not in p.objects.live if isinstance(bound, Mem) else isinstance(bound, tuple) and bound[0].freed_by
        )
        if gone and isinstance(bound, Mem | tuple):
            what = (
                f"{bound.name}, which command {bound.released_by} released"
                if isinstance(bound, Mem)
                else f"{bound[0].storage.name}, which command {bound[0].freed_by} freed"
            )
            why = f"argument `{argument.name}` of kernel {name} is {what}; an argument holds no reference"
            raise Refusal(S.INVALID_KERNEL_ARGS, why, rule="use-after-free")
    for index, sampler in kernel.samplers.items():
        if sampler.id not in p.objects.live:
            why = f"argument `{kernel.signature.arguments[index].name}` of kernel {name} is a sampler that was released"
            raise Refusal(S.INVALID_KERNEL_ARGS, f"{why}; an argument holds no reference", rule="use-after-free")
    for bound in kernel.bound:
        if isinstance(bound, Mem):
            buffers.check_alignment(bound, profile)
    warn_of_limits(p, call, device_limits.of_signature(kernel.signature, profile))
    local_bytes = kernel.local_bytes
    room = profile[DeviceInfo.LOCAL_MEM_SIZE]
    require(
        local_bytes <= room,
        S.OUT_OF_RESOURCES,
        f"kernel {name} needs {local_bytes:,} bytes of local memory, of {room:,}",
        misuse=p.live or bool(call.status),
    )
    _check_pointers(p, call, kernel, profile)
    bounds, declared = tuple(_as_svm(p, bound, kernel.bound) for bound in kernel.bound), _declared(p, kernel)
    is_open = not call.local and not kernel.signature.required_size
    samplers = tuple((at, kernel.values[kernel.signature.arguments[at].offset]) for at in sorted(kernel.samplers))
    shape = call.dimensions, offset, size, local, is_open, _told_width(kernel, prod(local))
    queues = kernel.context.device_queues[profile]
    return Request(build, kernel.signature, profile, bounds, declared, *shape, samplers=samplers, queues=queues)


@handles(c.EnqueueNDRangeKernel)
def launch(p: State, call: c.EnqueueNDRangeKernel, queue: Queue) -> Work:
    kernel = p.objects.get(Kernel, call.kernel, queue.context)
    key = (
        kernel,
        queue,
        kernel.declared,
        kernel.declared_usm,
        kernel.indirect,
        kernel.indirect and p.objects.addresses.additions,
        len(kernel.told_widths),
        *kernel.samplers.items(),
        call.dimensions,
        *kernel.bound,
        *(call.size or ()),
        None,
        *(call.local or ()),
        None,
        *(call.offset or ()),
    )
    request = p.executor.requests.get(key) or p.executor.remember(key, _request(p, call, queue, kernel))
    values = bytes(kernel.values)
    if kernel.anonymous:
        blame(p.findings, Assumes(Assumption.KERNEL_ORDER), call, severity="warning")
    p.threads.launches(kernel, call)
    storages = request.summary.storages
    if request.declared and p.schedule.open_user_events:
        storages += tuple(one.storage.number for one in request.declared)

    def run(command: Command) -> None:
        p.executor.launch(command, request, values)

    return Work(LAUNCH, run, request.holds, None, storages, (), (request, values))


@handles(c.GetKernelSuggestedLocalWorkSize)
def suggest_local_size(p: State, call: c.GetKernelSuggestedLocalWorkSize) -> bytes:
    queue = p.objects.get(Queue, call.queue)
    kernel = p.objects.get(Kernel, call.kernel, queue.context)
    as_launch = c.EnqueueNDRangeKernel(call.queue, call.kernel, call.dimensions, call.offset, call.size, None)
    as_launch.number = call.number
    request = _request(p, as_launch, queue, kernel)
    require(call.size and all(call.size), S.INVALID_GLOBAL_WORK_SIZE, "the global size is NULL or 0")
    require(call.suggested, S.INVALID_VALUE, "there is no room for the answer")
    return b"".join(size.to_bytes(p.word, "little") for size in request.local[: call.dimensions])
