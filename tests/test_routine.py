"""The quick way for loops gives the replies, the findings and the counts that the general way gives."""

import copy
import itertools
import random

import msgspec
import pytest

from clverdict.api import calls as c
from clverdict.api import records as r
from clverdict.api.parameters import Data
from clverdict.reference.launch.launcher import Repeater
from clverdict.reference.launch.watchdog import Limits
from clverdict.reference.live import Server
from clverdict.reference.profile import DEVICE_ID
from clverdict.reference.routine import Routine

SOURCE = b"kernel void k(global int *to, global const int *from, int n) { to[get_global_id(0) + n] += from[0] + 1; }"
CONTEXT, QUEUE, PROGRAM, KERNEL, MEMS = 1, 2, 3, 5, (6, 7, 8)


def story(chance):
    """A loop of small commands, with now and then something that ends a routine, and a second queue at the end."""
    numbers, writes = itertools.count(1), []

    def call(made, posted=False):
        made.number, made.overlapped = next(numbers), posted
        return made

    def place():
        return chance.choice(MEMS), chance.choice([0, 32])

    yield r.Process(64)
    yield call(c.CreateContext(None, [DEVICE_ID], 0))
    yield call(c.CreateCommandQueue(CONTEXT, DEVICE_ID, 0))
    yield call(c.CreateProgramWithSource(CONTEXT, Data(SOURCE)))
    yield call(c.BuildProgram(PROGRAM, [], b"", 0))
    yield call(c.CreateKernel(PROGRAM, b"k"))
    for mem in MEMS:
        yield call(c.CreateBuffer(CONTEXT, *((0, 64, Data()) if mem == 8 else (32, 64, Data(bytes(64), 4096)))))
    for index, value in enumerate((6, 7, bytes(4))):
        yield call(c.SetKernelArg(KERNEL, index, 4 if index == 2 else 8, value))
    yield call(c.Finish(QUEUE))
    for _ in range(150):
        kind, (mem, start) = chance.choices("wrlaftobxicu", [8, 5, 12, 2, 2, 0.5, 0.2, 0.5, 0.3, 2, 2, 1])[0], place()
        if kind in "rfx" and writes:  # the shim tells of a transfer at the latest as it hears of its end
            writes.clear() if writes[-1] == 0 else writes.append(0)
        if kind == "w":
            host, blocks = Data(chance.randbytes(32), 1 << 20), chance.random() < 0.2
            yield (write := call(c.EnqueueWriteBuffer(QUEUE, mem, int(blocks), start, 32, host), not blocks))
            writes.append(write.number)
        elif kind in "rb":
            read = c.EnqueueReadBuffer(QUEUE, mem, int(kind == "r"), start, 32, Data(None, 1 << 20))
            yield call(read, kind == "b")
        elif kind == "l":
            yield call(c.EnqueueNDRangeKernel(QUEUE, KERNEL, 1, None, [4], None), True)
        elif kind == "a":
            yield call(c.SetKernelArg(KERNEL, 0, 8, chance.choice([6, 6, 6, 8])), True)
        elif kind == "o":
            yield call(c.SetKernelArg(KERNEL, 2, 4, chance.choice([0, 14]).to_bytes(4, "little")), True)
        elif kind == "i":
            yield call(c.EnqueueFillBuffer(QUEUE, mem, chance.randbytes(4), 4, start, 32), True)
        elif kind == "c":
            other, at = place()
            yield call(c.EnqueueCopyBuffer(QUEUE, mem, other, start, at, 32), True)
        elif kind == "u":
            yield call(c.Flush(QUEUE), True)
        elif kind == "f":
            yield call(c.Finish(QUEUE))
        elif kind == "x":
            yield call(c.EnqueueReadBuffer(QUEUE, mem, 1, 60, 32, Data(None, 1 << 20)))
        elif any(writes):
            yield r.Touched(max(writes))
    yield (other := call(c.CreateCommandQueue(CONTEXT, DEVICE_ID, 0)))
    for mem in MEMS:
        yield call(c.EnqueueFillBuffer(other.number, mem, bytes(4), 4, 0, 64))


def served(records):
    server, replies = Server(Limits(20), None, lambda *_: None), []

    def keep(reply):
        replies.append(msgspec.msgpack.encode([reply.status, reply.settled]))

    server.serve(copy.deepcopy(records), keep)
    server.p.finish()
    findings = list(server.p.findings)
    faults = {(one.rule, one.severity, type(one.facts), frozenset(one.commands)) for one in findings}
    return replies, faults, server.p.coverage(findings)


@pytest.mark.parametrize("seed", range(40))
def test_a_routine_changes_nothing(seed, monkeypatch):
    records, begun = list(story(random.Random(seed))), []
    with monkeypatch.context() as patch:
        patch.setattr(Routine, "end", lambda self, end=Routine.end: (begun.append(self.steps), end(self)))
        quick = served(records)
    monkeypatch.setattr(Routine, "begin", lambda *_: None)
    assert any(begun) and quick == served(records)


def test_a_repeated_launch_is_checked_with_each_of_its_arguments(monkeypatch):
    records, answers = list(itertools.islice(story(random.Random(0)), 12)), []
    for turn in range(300):
        shift = 13 if turn == 250 else turn % 12
        records += [c.SetKernelArg(KERNEL, index, 8, MEMS[(turn + index) % 2]) for index in (0, 1)]
        records.append(c.SetKernelArg(KERNEL, 2, 4, shift.to_bytes(4, "little")))
        records.append(c.EnqueueNDRangeKernel(QUEUE, KERNEL, 1, None, [4], None))
    for number, record in enumerate(records[12:], 12):
        record.number, record.overlapped = number, True
    records.append(c.EnqueueReadBuffer(QUEUE, 6, 1, 0, 64, Data(None, 1 << 20)))
    records[-1].number = len(records)
    run = Repeater.__call__
    monkeypatch.setattr(Repeater, "__call__", lambda *args: answers.append(run(*args)) or answers[-1])
    quick = served(records)
    monkeypatch.setattr(Routine, "begin", lambda *_: None)
    assert quick == served(records)
    assert "out-of-bounds" in {rule for rule, *_ in quick[1]}
    assert answers.count(True) > 200
