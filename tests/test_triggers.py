"""Triggers are learnt exactly, and workarounds keep a program's meaning."""

import numpy as np
import pytest
from test_reduce import launch

from clverdict.api import calls as c
from clverdict.api.constants import Channel, MemType, Order
from clverdict.api.parameters import Data
from clverdict.judging.hearing import hear
from clverdict.judging.reruns import reference_results
from clverdict.reducing import triggers
from clverdict.reducing.case import DEVICE, NEUTRAL_ADDRESS, as_stream, calls_of
from clverdict.reducing.crew import Crew
from clverdict.reducing.workarounds import kernels, transfers
from clverdict.reference.launch.watchdog import Limits
from clverdict.reference.profile import Profile, own_device

NOISE = np.random.default_rng(0).bytes(512)


def transfer(call, *made):
    """On two buffers, numbered 3 and 4, and what else is made. The second buffer is read at the end."""
    buffers = [c.CreateBuffer(1, 0x21, 512, Data(NOISE[::step], NEUTRAL_ADDRESS)) for step in (1, -1)]
    calls = [c.CreateContext(None, [DEVICE], 0), c.CreateCommandQueue(1, DEVICE, 0), *buffers, *made, call]
    calls += [c.EnqueueReadImage(2, 5, 1, [0, 0, 0], [6, 4, 3], 0, 0, Data(None, NEUTRAL_ADDRESS))] * bool(made)
    calls.append(c.EnqueueReadBuffer(2, 4, 1, 0, 512, Data(None, NEUTRAL_ADDRESS)))
    for number, one in enumerate(calls, 1):
        one.number, one.status = number, 0
    return calls


class Defect:
    """An oracle for a driver whose first command of some kind is wrong under a condition."""

    rule, word_bits = "wrong-result", 64

    def __init__(self, kind, condition):
        self.kind, self.condition = kind, condition

    def screen(self, cases):
        calls = (next(calls_of(case, self.kind))[1] for case in cases)
        return ["invalid" if not call.size else "fails" if self.condition(call) else "passes" for call in calls]


def write(offset, size, address=NEUTRAL_ADDRESS):
    return c.EnqueueWriteBuffer(2, 4, 1, offset, size, Data(NOISE[:size], address))


@pytest.mark.parametrize(
    ("call", "condition", "expected"),
    [
        (write(0, 300), lambda w: w.size >= 300, ["the length is at least 300"]),
        (write(0, 99), lambda w: w.size % 3 == 0 and w.size > 96, ["the length is a multiple of 3 and is at least 99"]),
        (write(5, 1), lambda w: w.offset % 8 == 5, ["the offset is 5 modulo 8"]),
        (write(0, 70), lambda w: 70 <= w.size <= 200, ["the length is from 70 to 200"]),
        (write(0, 1, 0x10400040), lambda w: w.host.address >> 22 & 1, ["bit 22 of the host address is set"]),
        (write(0, 1, 0x10000044), lambda w: w.host.address & 4, ["the host address has bit 2 set"]),
        (write(3, 5), lambda w: (w.offset + w.size) % 8 == 0, ["the offset plus the length is a multiple of 8"]),
        (
            write(255, 2),
            lambda w: w.offset // 256 != (w.offset + w.size - 1) // 256,
            ["the length, counted from the offset, crosses a multiple of 256"],
        ),
        (
            c.EnqueueFillBuffer(2, 4, NOISE[:16], 16, 16, 16),
            lambda f: f.pattern_size in (16, 32) and f.offset % 64,
            ["the pattern's size is one of 16, 32", "the offset is no multiple of 64"],
        ),
    ],
)
def test_a_condition_is_learnt(call, condition, expected):
    found = triggers.find(transfer(call), call, Defect(type(call), condition), Crew(None))
    assert [one.condition for one in found if one.condition] == expected


def results(case):
    stream = as_stream(case, own_device(64), 64)
    assert not hear(stream, Limits(30)).errors
    return reference_results(stream, Limits(30))


def image():
    shape = [MemType.IMAGE3D, 6, 4, 3, 0, 0, 0, 0, 0, 0]
    return c.CreateImage(1, 0x21, [Order.RGBA, Channel.UNSIGNED_INT8], shape, Data(NOISE[:288], NEUTRAL_ADDRESS))


@pytest.mark.parametrize(
    "case",
    [
        transfer(write(7, 130)),
        transfer(c.EnqueueCopyBuffer(2, 3, 4, 3, 9, 130)),
        transfer(c.EnqueueFillBuffer(2, 4, b"abcd", 4, 8, 136)),
        transfer(c.EnqueueCopyBufferRect(2, 3, 4, [1, 2, 1], [3, 0, 1], [5, 3, 2], 10, 60, 0, 0)),
        transfer(
            c.EnqueueWriteBufferRect(2, 4, 1, [1, 1, 1], [2, 1, 0], [5, 3, 2], 9, 0, 8, 40, Data(NOISE[:30], 4096))
        ),
        transfer(c.EnqueueWriteImage(2, 5, 1, [1, 1, 1], [3, 2, 2], 16, 48, Data(NOISE[:48], 4096)), image()),
        transfer(c.EnqueueCopyImageToBuffer(2, 5, 4, [1, 1, 1], [3, 2, 2], 20), image()),
        transfer(c.EnqueueCopyBufferToImage(2, 3, 5, 20, [1, 1, 1], [3, 2, 2]), image()),
    ],
    ids=lambda case: next(calls_of(case, c.Enqueue))[1].function,
)
def test_another_route_moves_the_same_bytes(case):
    kind = type(next(calls_of(case, c.Enqueue))[1])
    others = [other for one in transfers.of_command(kind, []) if (other := one.apply(case)) != case]
    expected = results(case)  # a mapping counts as one more result
    assert len(others) >= 3 and all(results(other)[-len(expected) :] == expected for other in others)


@pytest.mark.parametrize(
    ("element", "body"),
    [
        ("char4", "x = rotate(x, y) ^ rhadd(x, y) ^ mul_hi(x, y) ^ clz(x) ^ sub_sat(x, y) ^ as_char4(abs_diff(x, y))"),
        ("ushort", "x = hadd(x, y) ^ mad_sat(x, y, x) ^ popcount(y) ^ (ushort)(upsample(x, y) >> 9) ^ min(x, y)"),
        (
            "uint",
            "for (uint n = 0; n <= 6; n += 3) { x += *&y / 8; int k = 2;"
            " do { if (k > 1) continue; x ^= n; } while (--k); }"
            " while (x > 99) x >>= 1; uint t[4]; vstore4(vload4(0, a + 16) + x, 0, t); x = t[1]",
        ),
    ],
    ids=["vectors", "scalars", "statements"],
)
def test_another_spelling_computes_the_same(element, body):
    start = f"kernel void k(global {element} *a) {{ size_t i = get_global_id(0); {element} x = a[i], y = a[8 + i];"
    case = launch(f"{start} {body}; a[i] = x; }}", NOISE[:128])
    found = list(kernels.of_source(case, Profile(own_device(64)).target))
    # No built-in takes a volatile pointer. A rewrite that does not compile is never offered.
    others = {one.text: other for one in found if "global memory" not in one.text if (other := one.apply(case)) != case}
    expected = results(case)
    assert len(others) >= 10 and [text for text, other in others.items() if results(other) != expected] == []
