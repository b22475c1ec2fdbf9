"""Our own readers, on input that is cut off, damaged or absurd. The fuzzing is seeded."""

import copy
import os
import random
import resource
import socket
import tempfile
import tracemalloc
from itertools import accumulate, pairwise
from pathlib import Path

import msgspec
import pytest
from xxhash import xxh3_64_intdigest

from clverdict.api import calls as c
from clverdict.api import records as r
from clverdict.api.parameters import Data
from clverdict.compiler import Unsupported
from clverdict.compiler.frontend import Source, compile_source
from clverdict.compiler.ir.clang import ClangReader
from clverdict.compiler.ir.flatten import Flattener
from clverdict.compiler.ir.procedures import CallGraph
from clverdict.compiler.kernel import compile_kernel
from clverdict.compiler.plan import Variant
from clverdict.compiler.target import Options
from clverdict.drivers import wire
from clverdict.errors import UserError
from clverdict.faultlist import model
from clverdict.jobs.verdicts import judge
from clverdict.reference.profile import DEVICE_ID, Profile, own_device
from clverdict.settings import Settings
from clverdict.system.links import Link
from clverdict.trace import file, packing

KEPT = Path(__file__).parent / "data/format-1.cltrace"
START = file.HEADER.pack(file.MAGIC, file.VERSION)
ROUNDS = int(os.environ.get("CLVERDICT_TEST_ROUNDS", "300"))
TARGET = Profile(own_device(64)).target


def frame(kind, plain=b"", stream=0, size=None, packed=None):
    packed = b"".join(packing.pack(plain)) if packed is None else packed
    head = file.FRAME.pack(kind, stream, len(plain) if size is None else size, len(packed))
    return head + file.CHECKSUM.pack(xxh3_64_intdigest(packed, xxh3_64_intdigest(head))) + packed


def batch(*records, stream=0):
    return frame(file.BATCH, msgspec.msgpack.encode(records), stream)


def boundaries(content):
    found = [len(START)]
    while found[-1] < len(content):
        found.append(found[-1] + file.FRAME.size + file.CHECKSUM.size + file.FRAME.unpack_from(content, found[-1])[3])
    return found


def mutated(content, chance):
    start, other = chance.randrange(len(content)), chance.randrange(len(content))
    flipped, length = bytes([content[start] ^ 1 << chance.randrange(8)]), chance.choice([1, 1, 2, 8, 40])
    middle = chance.choice([flipped, flipped, b"", chance.randbytes(length), content[other : other + length]])
    return content[:start] + middle + content[start + (1 if middle is flipped else length) :]


@pytest.fixture(scope="module")
def records():
    return list(file.read(KEPT)[0])


@pytest.fixture(scope="module")
def many_frames(records, tmp_path_factory):
    """The kept trace, with a batch for every few records."""
    writer = file.Writer(path := tmp_path_factory.mktemp("traces") / "t.cltrace")
    for index, record in enumerate(records):
        writer.add(0, record)
        if index % 4 == 0:
            writer.flush()
    writer.close()
    assert judge([path]).verdict == "clean"
    return path.read_bytes()


@pytest.fixture
def outcome(tmp_path):
    def run(content):
        (path := tmp_path / "t.cltrace").write_bytes(content)
        try:
            return judge([path], settings=Settings(timeout=1, budget=2)).verdict
        except UserError as error:
            assert str(error).startswith(str(path))
            return "refused"

    return run


def test_a_trace_of_format_1_opens_whole_and_is_judged(cli, no_driver, records):
    assert [stream.whole for stream in file.read(KEPT)] == [True]
    assert (records[0], records[-1]) == (r.Process(64, b"libOpenCL.so.1"), r.Ended(0))
    assert {c.EnqueueNDRangeKernel, c.EnqueueReadImage, r.Delivery, r.Includes, r.Site} <= set(map(type, records))
    done = cli("judge", KEPT, env=no_driver)
    assert (done.status, done.report["verdict"]) == (0, "clean")


def test_the_kept_traces_results_are_really_compared(outcome, records):
    changed = copy.deepcopy(records)
    data = next(record.data for record in changed if isinstance(record, r.Delivery))
    data.content = bytes(255 - byte for byte in data.content)
    assert outcome(START + batch(*changed) + frame(file.END)) == "driver-fault"


@pytest.mark.parametrize("size", [0, 1023, 1024, packing.LARGE, packing.LARGE + 1, 40 << 20])
@pytest.mark.parametrize("make", [bytes, random.Random(0).randbytes], ids=["zeros", "noise"])
def test_data_comes_back_and_is_stored_once(tmp_path, size, make):
    written = [r.Delivery(number, Data(content, 5)) for content in [make(size)] for number in (1, 2)]
    file.write(path := tmp_path / "t.cltrace", [written])
    assert list(file.read(path)[0]) == written
    assert path.stat().st_size < 1.01 * size + 1500


def test_memory_stays_flat_on_a_long_trace(tmp_path):
    size, count = 1 << 20, 48

    def stream():
        yield from (r.Process(64), own_device(64), c.CreateContext(None, [DEVICE_ID], 0, number=1, status=0))
        yield c.CreateCommandQueue(1, DEVICE_ID, 0, number=2, status=0)
        yield c.CreateBuffer(1, 0, count * size, Data(), number=3, status=0)
        for n in range(count):
            yield c.EnqueueWriteBuffer(2, 3, 1, n * size, size, Data(bytes([n]) * size, 4096), number=4 + n, status=0)

    tracemalloc.start()
    try:
        file.write(path := tmp_path / "t.cltrace", [stream()])
        assert judge([path]).verdict == "clean"
        assert tracemalloc.get_traced_memory()[1] < 16 * size
    finally:
        tracemalloc.stop()


def test_a_record_that_no_batch_can_hold_ends_the_stream(tmp_path, monkeypatch):
    monkeypatch.setitem(file.SIZE_LIMITS, file.BATCH, 2 << 20)
    file.write(path := tmp_path / "t.cltrace", [[r.Process(64), r.Printed(bytes(3 << 20))]])
    assert list(file.read(path)[0])[1] == r.Opaque("a record of the kind Printed is too large for a trace", True)


def test_a_trace_cut_anywhere_is_inconclusive(outcome, many_frames):
    ends = boundaries(many_frames)
    for cut in (0, 5, *ends[:-1], *(end - 1 for end in ends), *(end + 9 for end in ends[:-1])):
        assert outcome(many_frames[:cut]) == ("refused" if cut < ends[1] else "inconclusive"), cut


def test_damage_is_never_clean_and_accuses_nobody(outcome, many_frames):
    chance, ends = random.Random(1), boundaries(many_frames)
    frames = list(pairwise(ends))
    damaged = [mutated(many_frames, chance) for _ in range(ROUNDS)] + [many_frames + b"x" * 40]
    damaged += [many_frames[:start] + many_frames[end:] for start, end in frames]
    damaged += [many_frames[:end] + many_frames[start:] for start, end in frames]
    for start in ends[:-1]:
        for at, value in ((0, file.BATCH), (0, file.BLOB), (0, file.END), (1, 1), (16, 1)):
            damaged.append(many_frames[: start + at] + bytes([value]) + many_frames[start + at + 1 :])
    assert {outcome(content) for content in damaged if content != many_frames} == {"refused", "inconclusive"}


def absurd(value, chance):
    if isinstance(value, Data):
        name = chance.choice(["content", "content", "address", "stored"])
        return msgspec.structs.replace(value, **{name: absurd(getattr(value, name), chance)})
    if isinstance(value, dict | list) and value and chance.random() < 0.8:
        key, value = chance.choice(list(value) if isinstance(value, dict) else range(len(value))), value.copy()
        value[key] = absurd(value[key], chance)
        return value
    if isinstance(value, list):
        return chance.choice([None, [], value[1:], value * 2, [1 << 40] * len(value)])
    if isinstance(value, bytes):
        return chance.choice([None, b"", value[:-1], value * 2, bytes(len(value)), b"\xff" * len(value)])
    if isinstance(value, bool):
        return not value
    numbers = [
        0,
        1,
        -1,
        -5,
        chance.randrange(40),
        255,
        1 << 20,
        (1 << 31) - 1,
        1 << 32,
        1 << 47,
        1 << 63,
        (1 << 64) - 1,
    ]
    return chance.choice([*numbers, None, *([] if isinstance(value, int) else [[3], b"x"])])


def test_absurd_values_end_in_a_verdict_or_a_refusal(outcome, records):
    """A well-formed trace may say anything about its driver, so any verdict will do."""
    seen = set()
    for seed in range(ROUNDS):
        chance, changed = random.Random(seed), list(records)
        index = chance.randrange(len(changed))
        if seed % 8:
            name = chance.choice(changed[index].__struct_fields__)
            new = absurd(getattr(changed[index], name), chance)
            changed[index] = msgspec.structs.replace(changed[index], **{name: new})
        else:
            changed[index : index + chance.randrange(2)] = chance.sample(records, chance.randrange(2))
        try:
            seen.add(outcome(START + batch(*changed) + frame(file.END)))
        except Exception as error:
            error.add_note(f"seed {seed}: {changed[index]!r:.400}")
            raise
    assert seen >= {"refused", "clean", "program-fault", "inconclusive"}


@pytest.mark.parametrize(
    "record",
    [
        c.EnqueueReadBuffer(1, 2, 1, -4096, 4, Data()),
        c.SetKernelArg(1, -1, 4, None),
        c.EnqueueNDRangeKernel(1, 2, 3, None, [1], None),
        c.EnqueueCopyImage(1, 2, 3, [0], None, None),
        c.CreateBuffer(1, 0, 4, Data(bytes(8))),
        r.Process(7),
        r.Ended(-1000),
    ],
    ids=lambda record: type(record).__name__,
)
def test_what_no_c_program_could_pass_is_refused(tmp_path, record):
    file.write(path := tmp_path / "t.cltrace", [[record]])
    with pytest.raises(UserError, match="is damaged"):
        list(file.read(path)[0])


def zeros(size):
    """A zstd frame of that many zeros, in blocks of four bytes."""
    block = packing.BLOCK_BYTES << 3 | 2
    count = size // packing.BLOCK_BYTES
    return packing.FRAME_START + block.to_bytes(4, "little") * (count - 1) + (block | 1).to_bytes(4, "little")


USES_BLOB = batch(r.Delivery(1, Data(None, 0, len(START))))
OVER_LIMITS = {
    "is not a clverdict trace": lambda: b"",
    "has trace format 3": lambda: file.HEADER.pack(file.MAGIC, 3),
    "cut off before its first call": lambda: START,
    "limit of 64 MiB": lambda: START + frame(file.BATCH, size=1 << 30, packed=zeros(1 << 30)),
    "limit of 4,096 MiB": lambda: START + frame(file.BLOB, size=1 << 60) + USES_BLOB,
    "not of its stated size": lambda: START + frame(file.BLOB, size=2000, packed=zeros(8 << 30)) + USES_BLOB,
    "out of memory": lambda: START + frame(file.BLOB, size=4 << 30, packed=zeros(4 << 30)) + USES_BLOB,
    "recursion": lambda: START + frame(file.BATCH, b"\x91\x93\xa8Returned\x01" + b"\x91" * 1_000_000 + b"\0"),
    "truncated": lambda: START + frame(file.BATCH, b"\xdd\xff\xff\xff\xff"),
    "limit of 65,536 processes": lambda: START + b"".join(frame(file.BATCH, b"", n, 0, b"") for n in range(65_537)),
}


@pytest.mark.parametrize("said", OVER_LIMITS)
def test_limits_hold_under_a_memory_cap(cli, tmp_path, said):
    (tmp_path / "t.cltrace").write_bytes(OVER_LIMITS[said]())
    done = cli("judge", "t.cltrace", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (300 << 20,) * 2))
    assert (done.status, done.err.count("\n")) == (2, 1), done.err
    assert said in done.err


def received(sent, staged=b"", block_size=wire.BLOCK_BYTES):
    """What arrives from a process that sent and staged these bytes, and died."""
    ours, theirs = socket.socketpair()
    with tempfile.TemporaryDirectory() as folder:
        with theirs, open(f"{folder}/0.block", "wb") as block:
            block.write(wire.STAGE.pack(len(sent), len(staged), *[0] * 7) + staged)
            block.truncate(block_size)
            theirs.sendall(wire.GREETING.pack(1, 0) + sent)
        return [record for record in wire.Connection(Link(ours), Path(folder)) if record is not None]


def test_the_wire_loses_nothing_and_refuses_damage(records):
    chance, content, refused = random.Random(2), b"".join(map(wire.frame, records)), 0
    for cut in chance.sample(range(len(content)), 20):
        assert received(content[:cut], content[cut:]) == records
        part, is_whole = received(content[:cut]), cut in accumulate(len(wire.frame(one)) for one in records)
        assert is_whole or part.pop() == r.Opaque(wire.LOST_TAIL)
        assert part == records[: len(part)]
    for _ in range(ROUNDS):
        try:
            assert len(received(mutated(content, chance))) <= len(records) + 1
        except UserError as error:
            refused += "damaged message" in str(error)
    assert refused
    nested = b"\x93\xa8Returned\x01" + b"\x91" * 100_000 + b"\0"
    with pytest.raises(UserError, match="damaged message"):
        received(wire.LENGTH.pack(len(nested)) + nested)
    with pytest.raises(UserError, match="shared memory"):
        received(content, block_size=0)


SAMPLE = b"""
typedef struct { char c; float4 v; int a[3]; } S;
constant S table[2] = {{1, (float4)(2), {3, 4, 5}}, {6}};
int f(S s, int i) { switch (i) { case 1: return s.c; case 2: return s.a[i]; } return i && s.v.y > 1; }
kernel void k(global int *out, local int *room) { for (int i = 0; i < 2; i++) out[i] = f(table[i], room[i]); }
"""


def read_ir(text):
    module = ClangReader(text)
    for name in module.variable_lines:
        module.variable(name).initial()
    return Flattener(CallGraph([module], 0, "k"), set(), lambda _: False, logs=False).kernel(())


@pytest.mark.parametrize(
    ("known", "unknown"),
    [
        (" = add nsw ", " = add nuw "),
        (" = sext ", " = sext nneg "),
        (" = icmp ", " = icmp samesign "),
        ("i32 noundef %i)", "i32 range(i32 0, 2) %i)"),
        (" norecurse ", " speculatable "),
        (", !tbaa ", ", !invariant.load "),
        ('"no-trapping-math"', '"no-nans-fp-math"'),
    ],
)
def test_an_unknown_promise_in_the_ir_is_unsupported(known, unknown):
    text = compile_source(Source(SAMPLE, Options()), TARGET).ir
    assert known in text and read_ir(text).roots
    with pytest.raises(Unsupported, match="cannot check"):
        read_ir(text.replace(known, unknown))


def test_our_own_errors_are_not_called_unsupported(monkeypatch):
    monkeypatch.setattr("clverdict.compiler.ir.routines.simplify", None)
    modules = [ClangReader(compile_source(Source(SAMPLE, Options()), TARGET).ir)]
    with pytest.raises(TypeError):
        compile_kernel(modules, 0, "k", [0, 8], Variant("fast"), None)


NESTED_STRUCTS = "typedef int S0;" + "".join(f"typedef struct {{ S{n} m; }} S{n + 1};" for n in range(150))
NESTED_CALLS = "void f0(void) {}" + "".join(f"void f{n + 1}(void) {{ f{n}(); }}" for n in range(150))


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (NESTED_STRUCTS + "kernel void k() { S150 s; }", "nested too deeply"),
        ("kernel void k() { int a" + "[1]" * 150 + "; }", "nested too deeply"),
        (NESTED_CALLS + "kernel void k() { f150(); }", "nest too deeply"),
        ("constant char big[1L << 40] = {0}; kernel void k() {}", "limit of 1024 MiB"),
        (" " * (33 << 20), "limit of 32 MiB"),
    ],
    ids=["structs", "arrays", "calls", "variable", "source"],
)
def test_a_program_over_a_limit_is_unsupported(source, said):
    with pytest.raises(Unsupported, match=said):
        read_ir(compile_source(Source(source.encode(), Options()), TARGET).ir)


def test_a_damaged_fault_list_is_read_or_refused(tmp_path):
    chance, path, refused = random.Random(4), tmp_path / "list.toml", 0
    who = model.Identity("Portable Computing Language", "The pocl project", "cpu", "3.1", "linux", 64)
    for _ in range(ROUNDS):
        path.write_bytes(mutated(model.SHIPPED.read_bytes(), chance))
        try:
            assert model.Answer(who, model.read(path)).state() in ("known bad", "tested good", "unknown")
        except UserError as error:
            refused += "is no fault list" in str(error)
    assert 0 < refused < ROUNDS
    for content, said in ((b"a = " + b"[" * 100_000, "no fault list"), (b" " * (5 << 20), "limit of 4 MiB")):
        path.write_bytes(content)
        with pytest.raises(UserError, match=said):
            model.read(path)
