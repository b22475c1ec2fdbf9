"""The host's rules. Each story is told twice: with its fault, and as its valid look-alike, which must be silent."""

import pytest
from host_rig import HOST, SIZE, Host, data, room

from clverdict.api import calls as c
from clverdict.api.constants import COMPLETE, QUEUED, RUNNING, EventInfo, KernelInfo, MapFlag, Profiling
from clverdict.api.constants import MemFlag as F
from clverdict.api.parameters import Data
from clverdict.findings import RULES
from clverdict.reference import loans
from clverdict.report.words import worded

STORIES = {}


def story(rule, severity="warning", **device):
    def register(steps):
        STORIES[steps.__name__] = steps, (severity, rule), device
        return steps

    return register


def status_of(h, event):
    h(c.GetEventInfo(event, EventInfo.COMMAND_EXECUTION_STATUS, 4))
    return int.from_bytes(h.result, "little")


@story("missing-flush")
def wait_across_queues(h, wrong):
    other, mem = h.new_queue(), h.buffer()
    h.fill(h.buffer(), waits=[h.fill(mem, queue=other)])
    if not wrong:
        h(c.Flush(other))  # after the enqueue is early enough
    h.read(mem)


@story("missing-flush")
def wait_that_needs_no_other_queue(h, wrong):
    first = h.fill(h.buffer())
    second = h.fill(h.buffer(), waits=[h.fill(h.buffer(), queue=h.new_queue())])
    h(c.WaitForEvents([second if wrong else first]))


@story("missing-flush")
def flush_left_to_another_thread(h, wrong):
    other = h.new_queue()
    h.on_thread(1)
    h.read(h.buffer(), waits=[h.fill(h.buffer(), queue=other)])
    if not wrong:
        h(c.ReleaseCommandQueue(other))


@story("missing-flush")
def polling(h, wrong):
    event = h.fill(h.buffer())
    assert status_of(h, event) == QUEUED
    if not wrong:
        h(c.Flush(h.queue))
    assert COMPLETE in [status_of(h, event) for _ in range(2)]


@story("missing-flush")
def callback_on_a_queue(h, wrong):
    h(c.SetEventCallback(h.fill(h.buffer()), COMPLETE, 1))
    if not wrong:
        h(c.Flush(h.queue))


@story("missing-flush")
def last_launch(h, wrong):
    h.launch(h.kernel("bump", h.buffer()))
    if not wrong:
        h(c.ReleaseCommandQueue(h.queue))


@story("host-assumption")
def kernels_in_some_order(h, wrong):
    h(c.SetKernelArg(first := h(c.CreateKernelsInProgram(h.program(), 99)), 0, 8, None))
    if not wrong:
        h(c.GetKernelInfo(first, KernelInfo.FUNCTION_NAME, 99))
    h.launch(first, 0)


@story("host-assumption")
def times_without_a_wait(h, wrong):
    event = h.fill(h.buffer(), queue=h.new_queue(2))
    if not wrong:
        h(c.WaitForEvents([event]))
    h(c.GetEventProfilingInfo(event, Profiling.END, 8))


@story("host-assumption")
def argument_information(h, wrong):
    h.program(b"" if wrong else b"-cl-kernel-arg-info")
    h(c.GetKernelArgInfo(h.kernel("bump"), 0, KernelInfo.ARG_NAME, 99))


@story("uninitialized")
def never_written_and_mapped(h, wrong):
    h.map(h.buffer(F.READ_WRITE if wrong else F.ALLOC_HOST_PTR))


@story("host-assumption")
def two_callbacks(h, wrong):
    event = h.fill(h.buffer())
    for stage in (COMPLETE, COMPLETE if wrong else RUNNING):
        h(c.SetEventCallback(event, stage, 1))
    h.finish()


@story("host-assumption")
def second_callback_after_the_first_has_run(h, wrong):
    event = h.fill(h.buffer())
    h(c.SetEventCallback(event, COMPLETE, 1))
    h.p.schedule.see(h.p.objects.live[event])
    if not wrong:
        h.finish()
    h(c.SetEventCallback(event, COMPLETE, 1))
    h.finish()


@story("user-event", "error")
def user_event_released(h, wrong):
    h(c.ReleaseEvent(h.user_event()))  # nothing waits for this one
    h.fill(h.buffer(), waits=[gate := h.user_event()])
    if not wrong:
        h(c.SetUserEventStatus(gate, COMPLETE))
    h(c.ReleaseEvent(gate))


@story("user-event")
def release_behind_a_user_event(h, wrong):
    event = h.fill(mem := h.buffer(), waits=[gate := h.user_event()])
    steps = [c.ReleaseEvent(event), c.SetUserEventStatus(gate, COMPLETE), c.ReleaseMemObject(mem)]
    for call in reversed(steps) if wrong else steps:
        h(call)


@story("user-event")
def user_event_never_set(h, wrong):
    gate = h.user_event()
    h.fill(h.buffer(), waits=[gate] if wrong else [])


@story("user-event")
def going_on_after_termination(h, wrong):
    h.fill(mem := h.buffer(), waits=[gate := h.user_event()])
    h(c.SetUserEventStatus(gate, -1))
    if wrong:
        h.read(mem)


@story("use-after-free", "error")
def svm_freed_under_a_held_launch(h, wrong):
    used, other, kernel = h.svm(F.SVM_FINE_GRAIN_BUFFER), h.svm(address=1 << 33), h.kernel("bump")
    h(c.SetKernelArgSVMPointer(kernel, 0, used))
    h.launch(kernel, waits=[gate := h.user_event()])
    h(c.SVMFree(h.context, used if wrong else other))
    h(c.SetUserEventStatus(gate, COMPLETE))
    h.finish()


@story("use-after-free")
def svm_freed_under_its_buffer(h, wrong):
    mem = h.buffer(F.USE_HOST_PTR, address=(address := h.svm()))
    if not wrong:
        h(c.ReleaseMemObject(mem))
    h(c.SVMFree(h.context, address))


@story("host-memory-in-flight")
def svm_changed_under_its_reader(h, wrong):
    address, kernel = h.svm(F.SVM_FINE_GRAIN_BUFFER), h.kernel("copy", h.buffer(), h.buffer())
    h(c.SetKernelArgSVMPointer(kernel, 1, address))
    h.launch(kernel)
    loans.note_svm_written(h.p, Data((bytes(63 if wrong else 64) + b"x").ljust(SIZE, b"\0"), address))
    h.finish()


@story("unordered-commands")
def two_reads_into_one_array(h, wrong):
    other, first, second = h.new_queue(), h.buffer(), h.buffer()
    filled = h(c.EnqueueFillBuffer(h.queue, first, b"abcd", 4, 0, 64, event=True))
    h.read(first, blocking=0)
    h(c.Flush(h.queue))
    h.read(second if wrong else first, queue=other, waits=[filled], blocking=0)
    h.finish(other)
    h.finish()


@story("shared-kernel")
def arguments_of_two_threads(h, wrong):
    kernel, mems = h.kernel("bump"), [h.buffer(), h.buffer()]
    for thread, launches in ((1, 0), (2, 0), (1, 1), (2, 1)) if wrong else ((1, 0), (1, 1), (2, 0), (2, 1), (1, 1)):
        h.on_thread(thread)
        h.launch(kernel) if launches else h(c.SetKernelArg(kernel, 0, 8, mems[thread - 1]))
    h.finish()


@story("shared-kernel")
def arguments_set_at_once(h, wrong):
    kernel, mem = h.kernel("copy"), h.buffer()
    h.on_thread(1, contended=wrong)
    h(c.SetKernelArg(kernel, 1, 8, mem))


@story("blocking-callback")
def read_in_a_callback(h, wrong):
    mem = h.buffer()
    h.on_thread(1, may_not_block=True)
    h.read(mem, blocking=wrong)
    h.on_thread(0)
    h.finish()


@story("blocking-callback")
def creation_in_a_callback(h, wrong):
    h.on_thread(1, may_not_block=True)
    h.new_queue() if wrong else h.buffer()


@story("device-limit", MAX_CONSTANT_BUFFER_SIZE=SIZE)
def constant_size(h, wrong):
    h.kernel("look_up", h.buffer(size=2 * SIZE), h.buffer(size=SIZE + wrong))


@story("device-limit", MAX_CONSTANT_ARGS=1)
def constant_count(h, wrong):
    h.launch(
        h.kernel("look_up", *(h.buffer() for _ in "123")) if wrong else h.kernel("copy", h.buffer(), h.buffer()), 1
    )
    h.finish()


@story("device-limit", MAX_PARAMETER_SIZE=8)
def parameter_size(h, wrong):
    h.launch(h.kernel("copy", h.buffer(), h.buffer()) if wrong else h.kernel("bump", h.buffer()))
    h.finish()


@story("aliased-objects")
def two_buffers_on_one_pointer(h, wrong):
    mems = [h.buffer(F.USE_HOST_PTR), h.buffer(F.USE_HOST_PTR, address=HOST + SIZE - wrong)]
    h.fill(mems[0])
    for mem in mems:
        h.read(mem)


@story("aliased-objects")
def one_pointer_used_anew(h, wrong):
    h.fill(first := h.buffer(F.USE_HOST_PTR))
    h.read(first)
    h.fill(second := h.buffer(F.USE_HOST_PTR))
    h.read(second)
    if wrong:
        h.read(first)


@story("aliased-objects")
def two_buffers_in_svm(h, wrong):
    h.buffer(F.USE_HOST_PTR, 256, address=(address := h.svm()))
    h.buffer(F.USE_HOST_PTR, 256, address=address + (128 if wrong else 256))


@story("aliased-objects")
def parent_and_sub_buffer_in_one_launch(h, wrong):
    parent = h.buffer()
    h.launch(h.kernel("copy", h.sub_buffer(parent, 512), parent if wrong else h.sub_buffer(parent)))
    h.finish()


@story("aliased-objects")
def parent_and_sub_buffer_on_two_queues(h, wrong):
    parent, other = h.buffer(), h.new_queue()
    h.fill(h.sub_buffer(parent, 512), queue=other)
    h.fill(parent if wrong else h.sub_buffer(parent))


@story("aliased-objects")
def one_image_read_and_written(h, wrong):
    source = h.image(flags=F.COPY_HOST_PTR, host=data(64))
    h.launch(h.kernel("paint", source, source if wrong else h.image(), h.sampler()), 1)
    h.finish()


@story("aliased-objects")
def read_into_own_memory_elsewhere(h, wrong):
    h.read(h.buffer(F.USE_HOST_PTR), 128, address=HOST + (64 if wrong else 128))


@story("aliased-objects")
def read_into_own_memory_while_mapped(h, wrong):
    h.map(mem := h.buffer(F.USE_HOST_PTR), address=HOST)
    h.read(mem, address=HOST if wrong else HOST << 1)


@story("aliased-objects")
def image_read_into_own_memory(h, wrong):
    image = h.image(flags=F.USE_HOST_PTR, pitches=(32, 0), host=data(64))
    h(c.EnqueueReadImage(h.queue, image, 1, [1, 1, 0], [2, 2, 1], 16 if wrong else 32, 0, room(HOST + 36)))


@story("aliased-objects")
def image_and_its_buffer(h, wrong):
    image, other = h.image(behind=(mem := h.buffer())), h.new_queue()
    filled = h.fill(mem, 512, queue=other)
    h(c.EnqueueFillImage(h.queue, image, bytes(16), [0, 0, 0], [4, 4, 1], waits=[] if wrong else [filled]))


@story("unordered-commands", "error")
def map_beside_a_write(h, wrong):
    h.fill(mem := h.buffer(), queue=(other := h.new_queue()))
    if not wrong:
        h.finish(other)
    h.map(mem)


@story("unordered-commands")
def write_beside_an_unmap(h, wrong):
    h.map(mem := h.buffer())
    h.unmap(mem)
    if not wrong:
        h.finish()
    h.fill(mem, queue=h.new_queue())


@story("unordered-commands", devices=2)
def two_devices_in_one_buffer(h, wrong):
    h.fill(mem := h.buffer(), 512, queue=h.new_queue(device=int(wrong)))
    h.fill(mem)


@story("unordered-commands")
def migration(h, wrong):
    filled = h.fill(mem := h.buffer())
    h(c.EnqueueMigrateMemObjects(h.new_queue(), [mem], 0, waits=[] if wrong else [filled]))


@story("mapped-while-in-use")
def parent_of_a_mapped_sub_buffer(h, wrong):
    parent = h.buffer()
    h.map(h.sub_buffer(parent, 512))
    h.fill(parent if wrong else h.sub_buffer(parent))


@story("mapped-while-in-use")
def svm_partly_mapped(h, wrong):
    h(c.EnqueueSVMMap(h.queue, 1, 2, address := h.svm(), 64))
    if not wrong:
        h(c.EnqueueSVMUnmap(h.queue, data(64, address)))
    h(c.EnqueueSVMMemFill(h.queue, address + 512, bytes(4), 4, 64))


@story("mapped-at-release")
def release_while_mapped(h, wrong):
    h.map(mem := h.buffer())
    if not wrong:
        h.unmap(mem)
    h(c.ReleaseMemObject(mem))


@story("uninitialized")
def invalidated_and_read_back(h, wrong):
    number = h.map(mem := h.buffer(), MapFlag.WRITE_INVALIDATE_REGION)
    h.unmap(mem, bytes(16) + h.p.schedule.transfers[number].received.contents.data[16:])
    h.read(mem, size=20 if wrong else 16)


@story("uninitialized")
def discarded_by_migration(h, wrong):
    h(c.EnqueueMigrateMemObjects(h.queue, [mem := h.buffer()], 2 if wrong else 0))
    h.read(mem, size=SIZE)


@story("uninitialized")
def never_written_and_read_back(h, wrong):
    h.fill(mem := h.buffer(F.READ_WRITE), size=4)
    h.read(mem, 4 if wrong else 0)


@story("unfetched-results")
def results_left_behind_a_host_pointer(h, wrong):
    h.launch(h.kernel("bump", mem := h.buffer(F.USE_HOST_PTR)))
    h.finish() if wrong else h.read(mem, address=HOST)
    h(c.ReleaseMemObject(mem))


@story("host-memory-in-flight")
def host_pointer_changed(h, wrong):
    loans.note_touched(h.p, mem := h.buffer(F.USE_HOST_PTR))
    h.launch(h.kernel("bump", h.buffer()))
    if not wrong:
        h(c.EnqueueWriteBuffer(h.queue, mem, 1, 0, SIZE, data()))
    h.launch(h.kernel("copy", h.buffer(), mem))
    h.finish()


@story("host-memory-in-flight")
def host_pointer_filled_by_a_read(h, wrong):
    mem = h.buffer(F.USE_HOST_PTR)
    h.read(h.buffer(), address=HOST if wrong else HOST + SIZE)
    h.map(mem, address=HOST)


@story("misaligned-access")
def pixels_on_the_host(h, wrong):
    h.image(flags=F.COPY_HOST_PTR, host=data(64, HOST + (2 if wrong else 4)))


@pytest.mark.parametrize("name", STORIES)
def test_story(name):
    steps, wanted, device = STORIES[name]
    steps(valid := Host(**device), False)
    assert not valid.found()
    steps(faulty := Host(**device), True)
    assert faulty.found() == {wanted}
    assert RULES[wanted[1]].blame == "program"
    assert all(worded(finding).message for finding in faulty.p.findings)


def test_a_held_command_was_queued_before_it_began():
    h = Host()
    event = h.fill(h.buffer(), queue=h.new_queue(2), waits=[gate := h.user_event()])
    h(c.SetUserEventStatus(gate, COMPLETE))
    times = [h(c.GetEventProfilingInfo(event, name, 8)) and int.from_bytes(h.result, "little") for name in Profiling]
    assert times[0] < times[1] and times == sorted(times)


def test_a_read_into_a_mapping_reaches_the_buffer_with_the_unmap():
    h = Host()
    source = h(c.CreateBuffer(h.context, 32, 8, Data(b"12345678", HOST)))
    h.map(mem := h.buffer(), MapFlag.WRITE, size=16, address=HOST)
    h.read(source, size=8, address=HOST + 4, blocking=0)
    h.unmap(mem, b"-" * 16, HOST)
    assert h.p.objects.live[mem].storage.data[:16] == b"----12345678----"


def test_a_transfer_from_unmapped_svm_takes_the_devices_bytes():
    h = Host()
    h(c.EnqueueSVMMemFill(h.queue, address := h.svm(), b"abcd", 4, SIZE))
    copied, written = h.buffer(address=address), h.buffer()
    h(c.EnqueueWriteBuffer(h.queue, written, 1, 0, 4, data(4, address)))
    assert [bytes(h.p.objects.live[mem].storage.data[:4]) for mem in (copied, written)] == [b"abcd"] * 2


@pytest.mark.parametrize(("in_svm", "rules"), [(True, set()), (False, {("error", "out-of-bounds")})])
def test_sub_buffers_that_pass_a_whole_svm_allocation_reach_all_of_it(in_svm, rules):
    h = Host()
    parent = h.buffer(F.USE_HOST_PTR, address=h.svm(F.SVM_FINE_GRAIN_BUFFER)) if in_svm else h.buffer()
    h.launch(h.kernel("bump_beside", h.sub_buffer(parent, 0, 512), h.sub_buffer(parent, 512, 512)), SIZE // 4)
    h.finish()
    assert h.found() == rules


@pytest.mark.parametrize(
    ("name", "in_svm", "severity"), [("count", 1, "warning"), ("count", 0, "error"), ("bump", 1, "error")]
)
def test_unordered_launches_may_share_only_svm_and_only_by_atomics(name, in_svm, severity):
    h = Host()
    kernel, queues = h.kernel(name, h.buffer()), [h.queue, h.new_queue()]
    if in_svm:
        h(c.SetKernelArgSVMPointer(kernel, 0, h.svm(F.SVM_FINE_GRAIN_BUFFER)))
    for queue in queues:
        h.launch(kernel, queue=queue)
        h(c.Flush(queue))
    assert h.found() == {(severity, "unordered-commands")}


def test_a_buffer_that_is_used_over_freed_svm_is_an_error():
    h = Host()
    mem = h.buffer(F.USE_HOST_PTR, address=(address := h.svm()))
    h.fill(mem)
    h.finish()
    h(c.SVMFree(h.context, address))
    h.read(mem)
    assert h.found() == {("warning", "use-after-free"), ("error", "use-after-free")}
