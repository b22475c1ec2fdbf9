"""Work-group and sub-group functions, and asynchronous copies. They run once every work-item has arrived."""

from clverdict.compiler.runtime import checked
from clverdict.compiler.runtime.faults import report
from clverdict.compiler.runtime.layout import (
    DIVERGENCE,
    FULL,
    INFINITY,
    OUT_OF_BOUNDS,
    READ,
    WRITE,
    Allocation,
    Launch,
    Slot,
)
from clverdict.compiler.runtime.libm import memmove, scalbln
from clverdict.compiler.runtime.memory import U8
from clverdict.compiler.runtime.quick import any_undefined, may_carry, quick_access

REDUCE, INCLUSIVE, EXCLUSIVE, BROADCAST, COPY = range(1, 6)
ADD, MINIMUM, MAXIMUM = range(3)
SITE, OPERATION, BITS, UNSIGNED, SOURCE_ITEM = range(5)
TARGET, TARGET_OFFSET, SOURCE, SOURCE_OFFSET, COUNT, ELEMENT, TARGET_STEP, SOURCE_STEP = range(1, 9)
"""`Launch.operands` holds one of the two rows above."""
SIGN = -(1 << 63)


def slot_at(base: int, item: int) -> Slot:
    return Slot(base + item * Slot.SIZE)


def pass_operand(launch: Launch, index: int, value: int, site: int, first: bool) -> None:
    """Every work-item must pass the same."""
    if not first and launch.operands[index] != value:
        if FULL:
            report(launch, DIVERGENCE, site, site, 0, 0, 0, 0)
        launch.failed = 1
    launch.operands[index] = value


def combine(launch: Launch, first: int, last: int) -> None:
    operation, bits, flip = launch.operands[OPERATION], launch.operands[BITS], SIGN * launch.operands[UNSIGNED]
    integer, real = 0, 0.0
    if operation != ADD:
        real = INFINITY if operation == MINIMUM else -INFINITY
        integer = -1 << (bits - 1) if not flip else 0
        integer = ~integer if operation == MINIMUM else integer
    origin, slack, magnitude = 0, 0.0, 0.0
    epsilon = scalbln(1.0, -52 if bits == 64 else -23 if bits == 32 else -10)
    for item in range(first, last):
        given, result = slot_at(launch.inputs, item), slot_at(launch.outputs, item)
        if launch.collective == EXCLUSIVE:
            result.integer, result.number, result.origin = integer, real, origin
            result.slack = slack + magnitude * (item - first) * epsilon
        if operation == ADD:
            integer, real, magnitude = integer + given.integer, real + given.number, magnitude + abs(given.number)
        elif operation == MINIMUM:
            integer, real = min(integer ^ flip, given.integer ^ flip) ^ flip, min(real, given.number)
        else:
            integer, real = max(integer ^ flip, given.integer ^ flip) ^ flip, max(real, given.number)
        origin = origin if origin else given.origin
        slack += given.slack if given.number - given.number == 0.0 else INFINITY
        if launch.collective != EXCLUSIVE:
            result.integer, result.number, result.origin = integer, real, origin
            result.slack = slack + magnitude * (item - first) * epsilon


def copy_elements(launch: Launch) -> bool:
    """The copy counts as one more work-item's."""
    operands = launch.operands
    target, source, size = Allocation(operands[TARGET]), Allocation(operands[SOURCE]), operands[ELEMENT]
    launch.item = launch.items
    for index in range(operands[COUNT]):
        to = operands[TARGET_OFFSET] + index * operands[TARGET_STEP]
        start = operands[SOURCE_OFFSET] + index * operands[SOURCE_STEP]
        if FULL:
            checked.copy(launch, target, to, source, start, size, operands[SITE])
            if launch.stop:
                return False
        else:
            if not quick_access(launch, source, start, size, READ) or not quick_access(launch, target, to, size, WRITE):
                return False
            if any_undefined(U8(source.undefined + start), size) and not may_carry(source, target, to):
                return False
            memmove(target.data + to, source.data + start, size)
            memmove(target.undefined + to, source.undefined + start, size)
    return True


def collect(launch: Launch, first: int, last: int) -> bool:
    """Whether the launch may go on."""
    if launch.collective == COPY:
        return copy_elements(launch)
    chosen = slot_at(launch.outputs, last - 1)
    if launch.collective != BROADCAST:
        combine(launch, first, last)
    elif 0 <= launch.operands[SOURCE_ITEM] < last - first:
        chosen = slot_at(launch.inputs, first + launch.operands[SOURCE_ITEM])
    elif FULL:
        report(launch, OUT_OF_BOUNDS, launch.operands[SITE], 0, 0, launch.operands[SOURCE_ITEM], last - first, 0)
    else:
        return False
    for item in range(first, last if launch.collective in (REDUCE, BROADCAST) else first):
        memmove(slot_at(launch.outputs, item), chosen, Slot.SIZE)
    return True
