"""Words for faults on the host."""

from clverdict.api.calls import USM
from clverdict.api.constants import DeviceInfo, status_name
from clverdict.api.records import Loan
from clverdict.findings import Finding
from clverdict.findings.facts import host as h
from clverdict.findings.rules.rule import in_api
from clverdict.report.words.words import Words, command, counted, words


def _verb(writes: bool) -> str:
    return "writes" if writes else "reads"


def _uses(facts: h.Use, finding: Finding) -> str:
    return f"{command(finding.call)} {_verb(facts.writes)} {facts.memory}"


@words.register
def _invalid_call(facts: h.InvalidCall, finding: Finding) -> Words:
    assert finding.call
    return Words(f"{finding.call.function} is invalid ({status_name(facts.status)}): {facts.condition}")


@words.register
def _used_while_mapped(facts: h.UsedWhileMapped, finding: Finding) -> Words:
    purpose = "writing" if facts.for_writing else "reading"
    return Words(f"{_uses(facts, finding)}, which command {facts.mapped_by} has mapped for {purpose}")


@words.register
def _unordered(facts: h.Unordered, finding: Finding) -> Words:
    queue = "the same out-of-order queue" if facts.other_queue is None else f"queue #{facts.other_queue}"
    other = f"{command(facts.other)} on {queue}, which {_verb(facts.other_writes)} it"
    return Words(f"{_uses(facts, finding)}, and nothing orders it after {other}")


@words.register
def _unordered_on_host(facts: h.UnorderedOnHost, finding: Finding) -> Words:
    verb = _verb(facts.writes)
    return Words(f"{command(finding.call)} {verb} host memory that {command(facts.read)} may still be writing")


@words.register
def _staging_overrun(facts: h.StagingOverrun, finding: Finding) -> Words:
    region = f"the mapping of {facts.memory}" if facts.is_mapping else facts.memory
    return Words(
        f"{command(finding.call)} {_verb(facts.writes)} host memory up to byte {facts.end:,} of {region}, "
        f"which has {facts.size:,} bytes"
    )


@words.register
def _freed_in_use(facts: h.FreedInUse, _: Finding) -> Words:
    return Words(f"{facts.memory} is freed while {command(facts.user)} may still be using it; freeing does not wait")


@words.register
def _host_pointer_changed(facts: h.HostPointerChanged, _: Finding) -> Words:
    return Words(
        f"the host changes the memory behind {facts.memory} (CL_MEM_USE_HOST_PTR) "
        "without mapping it; a driver need not notice"
    )


@words.register
def _changed_in_flight(facts: h.ChangedInFlight, finding: Finding) -> Words:
    role = "destination" if facts.is_destination else "source"
    return Words(f"the host changes the {role} of the non-blocking {command(finding.call)} before that is complete")


@words.register
def _never_awaited(facts: h.NeverAwaited, finding: Finding) -> Words:
    read = f"the non-blocking read of command {finding.command}"
    return Words(f"the host never waits for {read}, so it may not have the data")


@words.register
def _leaks(facts: h.Leaks, _: Finding) -> Words:
    return Words(f"never released: {', '.join(counted(count, noun) for noun, count in facts.counts)}")


@words.register
def _lent_memory_used(facts: h.LentMemoryUsed, finding: Finding) -> Words:
    call = command(finding.call)
    messages = {
        Loan.PENDING_TRANSFER: f"the host uses the memory that the non-blocking {call} fills, before it is complete",
        Loan.POLLED_TRANSFER: f"the host uses a transfer's data after {call}, which is no synchronization point",
        Loan.CLOSED_MAPPING: f"the host uses a mapped pointer after {call} has unmapped it",
        Loan.OUTSIDE_MAPPING: f"the host reaches outside the region that {call} has mapped",
        Loan.DISCARDED_MAPPING: f"the host reads the mapping of {call}, whose flags discard its contents",
        Loan.UNMAPPED_SVM: f"the host uses the coarse-grained SVM of {call} while that is not mapped",
        Loan.ROW_PADDING: f"the host steps from the first row that {call} has mapped into its padding, as if the "
        "rows had no pitch",
        Loan.FREED_SVM: f"the host uses an allocation after {call} has freed it",
        Loan.DEVICE_USM: f"the host uses the allocation of {call}, which only the device may use",
    }
    return Words(messages[facts.loan])


@words.register
def _host_pointer_read(facts: h.HostPointerRead, finding: Finding) -> Words:
    return Words(
        f"the host reads the memory behind {facts.memory} (CL_MEM_USE_HOST_PTR) without mapping it; "
        f"it need not show what {command(finding.call)} wrote",
        fix="Map the object, or read it into that memory, before the host uses the memory.",
    )


@words.register
def _host_pointer_in_use(facts: h.HostPointerInUse, finding: Finding) -> Words:
    return Words(
        f"the host changes or frees the memory behind {facts.memory} (CL_MEM_USE_HOST_PTR) while "
        f"{command(finding.call)} may still be using it{'; releasing does not wait' if facts.released else ''}",
        fix="Wait for the command first.",
    )


@words.register
def _never_fetched(facts: h.NeverFetched, finding: Finding) -> Words:
    return Words(
        f"{command(finding.call)} writes {facts.memory} (CL_MEM_USE_HOST_PTR), which is never mapped or read "
        "afterwards; the host's memory need not hold the results"
    )


@words.register
def _transferred_in_place(facts: h.TransferredInPlace, finding: Finding) -> Words:
    how = "while it is mapped" if facts.mapped else "with another offset or pitch than its own"
    return Words(
        f"{command(finding.call)} moves data between {facts.memory} (CL_MEM_USE_HOST_PTR) and its own memory {how}",
        fix="Transfer each byte to or from its own place, with nothing mapped; or use other memory.",
    )


@words.register
def _svm_used_in_flight(facts: h.SvmUsedInFlight, finding: Finding) -> Words:
    own, theirs = ("uses", "changes") if facts.command_writes else ("changes", "reads")
    return Words(
        f"the host {own} bytes of {facts.memory} that {command(finding.call)} {theirs}, before that is complete",
        fix="Wait for the command first.",
    )


@words.register
def _wrote_read_mapping(facts: h.WroteReadMapping, finding: Finding) -> Words:
    return Words(f"the host writes to {facts.memory}, which {command(finding.call)} has mapped only for reading")


@words.register
def _mapped_at_release(facts: h.MappedAtRelease, finding: Finding) -> Words:
    return Words(f"{facts.memory} is released without an unmap for {command(finding.call)}")


@words.register
def _reads_discarded(facts: h.ReadsDiscarded, finding: Finding) -> Words:
    return Words(
        f"{command(finding.call)} reads bytes of {facts.memory} that {command(facts.discarded_by)} discarded, "
        "and that nothing has written since"
    )


@words.register
def _reads_unwritten(facts: h.ReadsUnwritten, finding: Finding) -> Words:
    return Words(f"{command(finding.call)} gives the host only bytes of {facts.memory} that were never written")


@words.register
def _freed_under_buffer(facts: h.FreedUnderBuffer, _: Finding) -> Words:
    return Words(f"{facts.memory} is freed before {facts.buffer}, which lies in it", fix="Release the buffer first.")


@words.register
def _used_over_freed_svm(facts: h.UsedOverFreedSvm, finding: Finding) -> Words:
    return Words(
        f"{command(finding.call)} uses a buffer that lies in {facts.memory}, which {command(facts.freed_by)} has freed",
        fix="Release the buffer first.",
    )


@words.register
def _shared_host_memory(facts: h.SharedHostMemory, _: Finding) -> Words:
    return Words(f"{facts.memory} and {facts.other} are made on overlapping memory (CL_MEM_USE_HOST_PTR)")


@words.register
def _aliased_arguments(facts: h.AliasedArguments, finding: Finding) -> Words:
    (first, second), (one, other) = facts.arguments, facts.memories
    what = f"both {one}, under two access qualifiers" if one == other else f"{one} and {other}, which share their bytes"
    return Words(f"the arguments `{first}` and `{second}` of kernel {finding.kernel} are {what}")


@words.register
def _aliased_commands(facts: h.AliasedCommands, finding: Finding) -> Words:
    one, other = facts.memories
    return Words(
        f"{command(finding.call)} uses {one}, and nothing orders it after {command(facts.other)}, "
        f"which uses the overlapping {other}"
    )


@words.register
def _misaligned_pixels(facts: h.MisalignedPixels, finding: Finding) -> Words:
    return Words(
        f"the host memory of {command(finding.call)} is not aligned to the image's {facts.pixel}-byte pixels",
        fix="Align the host memory.",
        spec=in_api("Alignment of Application Data Types"),
    )


@words.register
def _not_flushed(facts: h.NotFlushed, finding: Finding) -> Words:
    call, queue = command(finding.call), f"queue #{facts.queue}"
    messages: dict[h.Need, str] = {
        "wait": f"{call} waits for {command(facts.command)}, but {queue} has not been flushed; it may wait for ever",
        "poll": f"{call} polls {command(facts.command)}, but {queue} has not been flushed; it may never start",
        "callback": f"{call} has a callback, but {queue} is never flushed; the callback may never come",
        "exit": f"{call} may never run, since {queue} is never flushed",
    }
    return Words(messages[facts.need])


@words.register
def _user_event_dropped(facts: h.UserEventDropped, _: Finding) -> Words:
    return Words(f"user event #{facts.event} is released without being set, so {command(facts.waiter)} waits for ever")


@words.register
def _released_while_held(facts: h.ReleasedWhileHeld, finding: Finding) -> Words:
    return Words(f"{command(finding.call)} comes while a user event still holds {command(facts.held)} back")


@words.register
def _still_held(facts: h.StillHeld, finding: Finding) -> Words:
    return Words(f"{command(finding.call)} waits for a user event that is never set")


@words.register
def _used_after_termination(facts: h.UsedAfterTermination, finding: Finding) -> Words:
    return Words(
        f"{command(finding.call)} uses a context in which command {facts.terminated_by} has terminated commands; "
        "whether it still works is implementation-defined",
        fix="Go on in a new context.",
    )


@words.register
def _kernel_contended(facts: h.KernelContended, finding: Finding) -> Words:
    return Words(f"{command(finding.call)} runs while another thread is changing the same kernel object")


@words.register
def _argument_overruled(facts: h.ArgumentOverruled, finding: Finding) -> Words:
    return Words(
        f"another thread set the argument `{facts.argument}` of kernel {facts.kernel} between this thread's setting it "
        f"and its {command(finding.call)}"
    )


@words.register
def _blocks_in_callback(facts: h.BlocksInCallback, finding: Finding) -> Words:
    return Words(f"{command(finding.call)} {'blocks' if facts.waits else 'is called'} inside a callback")


@words.register
def _beyond_limit(facts: h.BeyondLimit, _: Finding) -> Words:
    who = f"the argument `{facts.argument}` of kernel" if facts.argument else "kernel"
    return Words(
        f"{who} {facts.kernel} needs {facts.needed:,} where CL_DEVICE_{DeviceInfo(facts.query).name} is {facts.limit:,}"
    )


_ASSUMPTIONS = {
    h.Assumption.CALLBACK_ORDER: (
        "gives an unfinished event a second callback for one status; the two may run in either order",
        "If the order matters, do both in one callback.",
        "Creating, Waiting for, and Releasing Event Objects",
    ),
    h.Assumption.KERNEL_ORDER: (
        "launches a kernel from clCreateKernelsInProgram without asking which it is; they come in no fixed order",
        "Ask for CL_KERNEL_FUNCTION_NAME, or use clCreateKernel.",
        "Creating Kernel Objects",
    ),
    h.Assumption.BUILD_IS_OVER: (
        "comes before the callback of the program's build, which need not be over",
        "Wait for the callback, or give clBuildProgram none.",
        "Building Program Executables",
    ),
    h.Assumption.TIMES_ARE_READY: (
        "asks for the times of a command that the host has not waited for, which need not have any yet",
        "Wait for the event first.",
        "Profiling Operations on Memory Objects and Kernels",
    ),
    h.Assumption.ARGUMENT_INFO: (
        "asks about an argument, which a driver need answer only after a build with -cl-kernel-arg-info",
        "Build with that option.",
        "Kernel Object Queries",
    ),
    h.Assumption.SUB_DEVICE_IN_CONTEXT: (
        "makes a queue for a sub-device, in a context that has only its parent; a driver may refuse that",
        "List the sub-device in clCreateContext.",
        "Command-Queues",
    ),
}
_OF_USM = {
    h.Assumption.WIDE_ALIGNMENT: (
        "asks for an alignment beyond the largest type's 128 bytes, which a driver may refuse",
        "Allocate more, and align the pointer yourself.",
    ),
    h.Assumption.OTHER_DEVICES_MEMORY: (
        "uses USM that belongs to another device, which not every device can reach",
        "Copy it with clEnqueueMemcpyINTEL, or use a host allocation.",
    ),
}


@words.register
def _assumes(facts: h.Assumes, finding: Finding) -> Words:
    if facts.assumption in _OF_USM:
        what, fix = _OF_USM[facts.assumption]
        return Words(f"{command(finding.call)} {what}", fix=fix, spec=f'{USM}, "Unified Shared Memory"')
    what, fix, section = _ASSUMPTIONS[facts.assumption]
    return Words(f"{command(finding.call)} {what}", fix=fix, spec=in_api(section))
