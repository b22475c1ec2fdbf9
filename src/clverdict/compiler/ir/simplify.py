"""Takes out of a flat kernel what only clang's way of writing put there. Nothing here can hide a fault."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Literal

from msgspec.structs import replace

from clverdict.compiler.ir import types as t
from clverdict.compiler.ir.model import (
    Access,
    Address,
    Block,
    Call,
    Code,
    Constant,
    Echo,
    Function,
    Offset,
    Op,
    Root,
    Shuffle,
    Use,
    Value,
    Variable,
)
from clverdict.compiler.ir.promises import Promise


def _merge_blocks(function: Function) -> None:
    entered = Counter(target for block in function.blocks for target in block.successors)
    absorbed = set()
    for block in function.blocks:
        while block not in absorbed and (last := block.ops[-1]).code == "br" and not last.args:
            if entered[following := last.targets[0]] != 1 or following is block:
                break
            block.ops[-1:] = following.ops
            absorbed.add(following)
    function.blocks = [block for block in function.blocks if block not in absorbed]


def _by_address(load: Access, lane: Op, store: Op | None = None) -> list[Op]:
    """Accesses only the lane that a subscript picks, since other work-items may share the vector."""
    pointer, index, size = load.args[0], lane.args[-1], load.type.scalar.size
    place = Offset("offset", pointer.type, [pointer, index], lane.location, scales=(size,))
    load.lanes, align = (), min(size, load.align)
    if store:
        return [place, Access("store", t.VOID, [place, lane.args[1]], store.location, align=align)]
    return [lane, place, Access("load", lane.type, [place], lane.location, align=align)]  # `lane` checks the index


def _known_lane(op: Op) -> int | None:
    index = op.args[-1].lanes[0] if isinstance(op.args[-1], Constant) else None
    return index if isinstance(index, int) and 0 <= index < op.args[0].type.count else None


def _lanes_used(vector: Op, users: Mapping[Value, list[Op]]) -> set[int]:
    used: set[int] = set()
    for user in users[vector]:
        if user.code == "extractelement" and (lane := _known_lane(user)) is not None:
            used.add(lane)
        elif isinstance(user, Shuffle) and user.args[1] is not vector:
            picked = (user.mask[lane] for lane in _lanes_used(user, users))
            used.update(lane for lane in picked if lane is not None and lane < vector.type.count)
        else:
            return set(range(vector.type.count))
    return used


def _mark_lanes(function: Function) -> None:
    """clang reads and writes whole vectors where the source names lanes, and four lanes where it has three."""
    users: defaultdict[Value, list[Op]] = defaultdict(list)
    for block in function.blocks:
        for op in block.ops:
            for arg in op.args:
                users[arg].append(op)
    for shuffle in [op for op in users if isinstance(op, Shuffle) and op.exposes_padding]:
        shuffle.exposes_padding = shuffle.mask.index(None) in _lanes_used(shuffle, users)
    replaced: dict[Op, list[Op]] = {}
    for load in (op for block in function.blocks for op in block.ops if isinstance(op, Access)):
        if load.type.kind != "vector" or len(users[load]) > 1:
            continue
        count, user = load.type.count, next(iter(users[load]), None)
        if user is None:
            load.lanes = None if load.typed else ()
            continue
        stores = [op for op in users[user] if isinstance(op, Access) and op.args[0] is load.args[0]]
        rewrites = len(users[user]) == 1 and stores and not load.typed and not stores[0].typed
        shared = load.args[0].type.space != t.PRIVATE
        narrows = isinstance(user, Shuffle) and user.mask == (0, 1, 2) and len(users[user]) == 1
        last = users[user][0] if narrows else user
        if user.code == "insertelement" and user.args[0] is load and rewrites:
            if (index := _known_lane(user)) is not None:
                load.lanes, stores[0].lanes = (), (index,)
            elif shared:
                replaced[stores[0]] = _by_address(load, user, stores[0])
        elif last.code == "extractelement" and _known_lane(last) is None and shared:
            replaced[last] = _by_address(load, last)
            for reader in users[last]:
                reader.args = [replaced[last][-1] if arg is last else arg for arg in reader.args]
        elif user.code == "extractelement" and (index := _known_lane(user)) is not None:
            load.lanes = (index,)
        elif isinstance(user, Shuffle) and user.args[0] is load:
            mask = user.mask
            if rewrites and len(mask) == count and all(m == i or (m or 0) >= count for i, m in enumerate(mask)):
                load.lanes, stores[0].lanes = (), tuple(i for i, m in enumerate(mask) if m != i)
            else:
                load.lanes = tuple(sorted(_lanes_used(load, users)))
    for block in function.blocks if replaced else ():
        block.ops = [new for op in block.ops for new in replaced.get(op, (op,))]
    for store in (op for block in function.blocks for op in block.ops if isinstance(op, Access)):
        value = store.args[-1]
        if not isinstance(value, Shuffle) or value.type.count != 4:
            continue
        widens = value.args[0].type.count == 3 and value.mask[:3] == (0, 1, 2) and value.mask[3] in (3, None)
        if (
            widens
            and not value.exposes_padding
            and isinstance(value.args[1], Constant)
            and value.args[1].lanes[0] is None
        ):
            store.lanes = (0, 1, 2)


def _compatible(first: Access, other: Access) -> bool:
    a, b = first.accessed, other.accessed
    return a is b or a.kind == b.kind == "pointer" or (a.scalar is b.scalar and a.size == b.size)


def _breaks_promise(op: Access, root: Root) -> bool:
    if op.code == "load":
        return Promise.READS_NOTHING in op.promises and not root.in_pure_call
    if root.is_const and Promise.INITIALISES not in op.promises:
        return True
    return Promise.WRITES_NOTHING in op.promises and not root.in_pure_call


def _is_boolean(value: Value) -> bool:
    if isinstance(value, Constant):
        return value.lanes[0] in (0, 1)
    return isinstance(value, Op) and value.code == "zext" and value.args[0].type is t.BOOL


def _echo(op: Op) -> Echo:
    if not isinstance(op, Access):
        return Echo("echo", t.VOID, op.args[:], op.location, of="begin", accessed=t.VOID)
    of: Literal["load", "store"] = "load" if op.code == "load" else "store"
    return Echo("echo", t.VOID, op.args[:], op.location, of=of, accessed=op.accessed, lanes=op.lanes)


def _promote(function: Function) -> bool:
    """Turns private memory that is only loaded and stored whole into values or variables.

    A variable that is set once, where its scope opens, is its value. If that value is an address, more may follow,
    and the result says so. Memory that may be used after its scope has closed stays memory, to be checked.
    """
    uses: defaultdict[Root, list[tuple[Block, Op]]] = defaultdict(list)
    taken = set()
    for block in function.blocks:
        for op in block.ops:
            for position, arg in enumerate(op.args):
                if isinstance(arg, Address) and arg.root.space == t.PRIVATE and op.code != "echo":
                    if position == 0 and not arg.offset and op.code in ("load", "store", "begin", "end"):
                        uses[arg.root].append((block, op))
                    else:
                        taken.add(arg.root)
    values: dict[Value, Value] = {}
    dropped: set[Op] = set()
    replaced: dict[Op, Op] = {}
    promoted = set()
    for root, used in uses.items():
        accesses = [(block, op) for block, op in used if isinstance(op, Access)]
        ops = [op for _, op in accesses]
        if root in taken or any(op.accessed.size != root.size or not _compatible(ops[0], op) for op in ops):
            continue
        if accesses and any(op.code == "end" for _, op in used[: used.index(accesses[-1])]):
            continue
        if any(_breaks_promise(op, root) for op in ops):
            continue
        booleans = [op for op in ops if Promise.BOOLEAN in op.promises] if root.size == 1 else []
        if booleans and not all(_is_boolean(op.args[1]) for op in ops if op.code == "store"):
            continue
        promoted.add(root)
        starts = [block for block, op in used if op.code == "begin"]
        dropped.update(op for _, op in used if op.code == "end" or not ops)
        if not ops:
            continue
        kinds = {op.accessed for op in ops}
        whole = ops[0].code == "store" and ops[0].lanes is None
        always_set = whole and starts == [accesses[0][0]]
        if always_set:
            dropped.update(op for _, op in used if op.code == "begin")
        same = len(kinds) == 1 or ops[0].accessed.kind == "pointer"
        if always_set and same and all(op.code == "load" for op in ops[1:]):
            values.update(dict.fromkeys(ops[1:], ops[0].args[1]))
            dropped.update(ops)
            continue
        variable = Variable(root.name, max(kinds, key=lambda kind: kind.count), root.location, always_set)
        for _, op in used:
            if isinstance(op, Access):
                code: Code = "get" if op.code == "load" else "set"
                use = Use(code, op.type, op.args[1:], op.location, variable=variable, lanes=op.lanes)
                values[op] = replaced[op] = use
            else:
                replaced[op] = Use("forget", t.VOID, [], op.location, variable=variable)
    echoed = {op for root in promoted for _, op in uses[root] if op.code != "end"} if function.is_logged else set()
    for block in function.blocks:
        if echoed:
            block.ops = [each for op in block.ops for each in ((op, _echo(op)) if op in echoed else (op,))]
        block.ops = [replaced.get(op, op) for op in block.ops if op not in dropped]
        for op in block.ops:
            for position, arg in enumerate(op.args):
                while arg in values:
                    arg = op.args[position] = values[arg]
            if (
                isinstance(op, Offset)
                and isinstance(base := op.args[-1], Address)
                and base.root.space != t.PRIVATE
                and not op.inner
                and base.offset >= 0
            ):
                values[op] = Address(op.type, base.root, base.offset + op.constant)
    function.roots = [root for root in function.roots if function.is_logged or root not in promoted]
    return any(isinstance(value, Address) and value.root.space == t.PRIVATE for value in values.values())


def _spill_across_barriers(function: Function) -> None:
    """Only variables are kept across a barrier, so values that leave their block become variables."""
    homes = {op: block for block in function.own_blocks for op in block.ops}
    spilled: dict[Op, Variable] = {}
    for block in function.own_blocks:
        ops: list[Op] = []
        for op in block.ops:
            for position, arg in enumerate(op.args):
                if isinstance(arg, Op) and homes.get(arg, block) is not block:
                    variable = spilled.setdefault(arg, Variable("", arg.type, always_set=True))
                    ops.append(reload := Use("get", arg.type, [], op.location, variable=variable))
                    op.args[position] = reload
            ops.append(op)
        block.ops = ops
    for block in function.own_blocks:
        ops = []
        for op in block.ops:
            ops.append(op)
            if op in spilled:
                ops.append(Use("set", t.VOID, [op], op.location, variable=spilled[op]))
        block.ops = ops


def _rematerialise(function: Function) -> None:
    """Work-item ids are cheaper to ask for again than to keep across a barrier."""

    def cheap(value: Value, depth: int = 4) -> bool:
        if not isinstance(value, Op) or value.code == "argument":
            return True
        is_query = isinstance(value, Call) and value.callee.name in _WORK_ITEM_QUERIES
        is_simple = is_query or value.code in ("trunc", "zext", "sext")
        return is_simple and depth > 0 and all(cheap(arg, depth - 1) for arg in value.args)

    def clone(value: Value, into: list[Op]) -> Value:
        if not isinstance(value, Op) or value.code == "argument":
            return value
        into.append(replace(value, args=[clone(arg, into) for arg in value.args]))
        return into[-1]

    for block in function.own_blocks:
        own, added = set(block.ops), list[Op]()
        for op in block.ops:
            op.args = [clone(arg, added) if arg not in own and cheap(arg) else arg for arg in op.args]
        block.ops[:0] = added


_WORK_ITEM_QUERIES = ("get_local_id", "get_global_id", "get_group_id", "get_local_size", "get_global_size")


def simplify(function: Function) -> None:
    _merge_blocks(function)
    _mark_lanes(function)
    promote(function)


def promote(function: Function) -> None:
    while _promote(function):
        pass


def prepare_for_barriers(function: Function) -> None:
    if any(block.ops[-1].code == "sync" for block in function.blocks):
        _rematerialise(function)
        _spill_across_barriers(function)
