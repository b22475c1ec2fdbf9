"""Launches: dimensions, offsets and group sizes; arguments of every kind; repeated launches; SVM."""

import struct
from collections.abc import Callable
from math import prod

from clverdict.api import calls as c
from clverdict.api.constants import BUFFER_CREATE_TYPE_REGION, DeviceInfo, KernelInfo, MapFlag, MemFlag
from clverdict.api.parameters import Data
from clverdict.probing.builder import Batch, Builder, Dice, Part, group_limit, newest_language, seeded, uint
from clverdict.probing.numbers import INTEGERS
from clverdict.reducing.case import NEUTRAL_ADDRESS
from clverdict.reference.launch.table import CODES
from clverdict.reference.profile import Profile

QUERIES = ("global_id", "global_size", "global_offset", "local_id", "local_size", "num_groups", "group_id")
SVM_AT, RANGES = 0x60000000, 8


def _ids(d: Dice, profile: Profile, name: str) -> Part:
    beyond = d.chance(0.2)
    stores = "\n    ".join(f"out[{index}] = get_{query}(axis);" for index, query in enumerate(QUERIES))
    source = f"""kernel void {name}(global uint *out, uint axis) {{
    size_t item = 0;
    for (int d = get_work_dim() - 1; d >= 0; d--)
        item = item * get_global_size(d) + get_global_id(d) - get_global_offset(d);
    out += 8 * item;
    {stores}
    out[7] = get_work_dim();
}}"""

    def run(d: Dice, b: Builder) -> None:
        """Some drivers compile a kernel anew for each local size, so each gets many ranges."""
        local = [d.near_edge(group_limit(profile, limit)) for limit in d.pick((256,), (16, 8), (8, 4, 2), (2, 2, 16))]
        for _ in range(RANGES):
            size = [part * d.near_edge(40 if len(local) == 1 else 3) for part in local]
            offset = [d.pick(0, d.near_edge(70_000)) for _ in size] if d.chance(0.8) else None
            for axis in (len(size), 3) if beyond else range(len(size)):
                out = b.buffer(bytes(32 * prod(size)))
                b.launch(b.kernel(name, [out, uint(axis)]), size, local, offset)
                b.read(out, 32 * prod(size))

    return seeded(d, "dimension-beyond-launch" if beyond else "work-item-functions", run, source)


def _open_size(d: Dice, profile: Profile, name: str) -> Part:
    source = (
        f"kernel void {name}(global uint *out, global const uint *in) {{ size_t i = get_global_id(0) -"
        " get_global_offset(0); out[i] += in[i] + get_global_id(0); }"
    )

    def run(d: Dice, b: Builder) -> None:
        count = d.near_edge(d.pick(300, 70_000))
        out = b.buffer(d.randbytes(4 * count))
        source = b.add(
            c.CreateSubBuffer(b.buffer(d.randbytes(4096 + 4 * count)), 0, BUFFER_CREATE_TYPE_REGION, [4096, 4 * count])
        )
        b.launch(b.kernel(name, [out, source]), [count], None, d.pick(None, [d.near_edge(5000)]))
        b.read(out, 4 * count)

    return seeded(d, "sub-buffer-arguments", run, source)


def _values(d: Dice, profile: Profile, name: str) -> Part:
    fields = [(d.choice([*INTEGERS, "float"]), d.pick(1, 1, 1, 2, 3, 4, 8, 16)) for _ in range(d.randint(2, 9))]
    in_struct, names = d.chance(0.6), [f"{kind}{lanes if lanes > 1 else ''}" for kind, lanes in fields]
    sizes = [struct.calcsize(CODES[kind]) * (lanes + (lanes == 3)) for kind, lanes in fields]
    declared = [f"{kind} v{index}" for index, kind in enumerate(names)]
    stores = "\n    ".join(
        f"*(global {kind} *)(out + {128 * index}) = {'all.' * in_struct}v{index};" for index, kind in enumerate(names)
    )
    head = f"typedef struct {{ {'; '.join(declared)}; }} {name}_t;\n" * in_struct
    source = (
        f"{head}kernel void {name}(global uchar *out, {f'{name}_t all' if in_struct else ', '.join(declared)}) {{\n   "
        f" {stores}\n}}"
    )

    def run(d: Dice, b: Builder) -> None:
        values = [
            d.array().uniform(-9, 9, size // 4).astype("f").tobytes() if kind == "float" else d.randbytes(size)
            for (kind, _), size in zip(fields, sizes, strict=True)
        ]
        packed = b""
        for value in values:
            packed += bytes(-len(packed) % len(value)) + value
        out = b.buffer(bytes(128 * len(fields)))
        b.launch(
            b.kernel(name, [out, *([packed + bytes(-len(packed) % max(sizes))] if in_struct else values)]), [1], [1]
        )
        b.read(out, 128 * len(fields))

    return seeded(d, "struct-arguments" if in_struct else "value-arguments", run, source)


def _spaces(d: Dice, profile: Profile, name: str) -> Part:
    table, first = ", ".join(str(d.getrandbits(31)) for _ in range(8)), d.pick("uchar", "ushort", "uint", "ulong")
    source = f"""constant uint {name}_table[8] = {{{table}}};
kernel void {name}(global uint *out, constant uint *in, local {first} *first, local uint4 *second, global uint *none) {{
    size_t i = get_global_id(0), me = get_local_id(0), other = get_local_size(0) - 1 - me;
    first[me] = in[i];
    second[me] = (uint4)(in[i] + {name}_table[i % 8]);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    out[i] = (uint)first[other] * 3 + second[other].z + (none ? 1 : 0);
}}"""

    def run(d: Dice, b: Builder) -> None:
        local = d.near_edge(group_limit(profile, 128))
        count = local * d.randint(1, 5)
        out, room = b.buffer(bytes(4 * count)), struct.calcsize(CODES[first]) * local
        b.launch(
            b.kernel(name, [out, b.buffer(d.randbytes(4 * count)), (room,), (16 * local,), bytes(b.word)]),
            [count],
            [local],
        )
        b.read(out, 4 * count)

    return seeded(d, "local-and-constant-arguments", run, source)


def _changed_struct(d: Dice, profile: Profile, name: str) -> Part:
    """Each work-item has its own copy of an argument."""
    words = d.pick(2, 4, 9, 40)
    source = f"""typedef struct {{ uint words[{words}]; }} {name}_t;
kernel void {name}(global uint *out, {name}_t given) {{
    size_t i = get_global_id(0);
    given.words[i % {words}] += i + 1;
    out[i] = given.words[(i + {words - 1}) % {words}] ^ given.words[i % {words}];
}}"""

    def run(d: Dice, b: Builder) -> None:
        out = b.buffer(bytes(4 * 32))
        b.launch(b.kernel(name, [out, d.randbytes(4 * words)]), [32], [group_limit(profile, 8)])
        b.read(out, 4 * 32)

    return seeded(d, "changed-struct-argument", run, source)


def _relaunches(d: Dice, profile: Profile, name: str) -> Part:
    """One kernel object, whose arguments and range change while earlier launches may still be queued."""
    source = f"""kernel void {name}(global uint *out, global const uint *in, uint by, local uint *own) {{
    size_t i = get_global_id(0);
    own[get_local_id(0)] = in[i] + get_local_size(0);
    out[i] = out[i] * 3 + own[get_local_id(0)] * by + get_num_groups(0);
}}"""

    def run(d: Dice, b: Builder) -> None:
        mems = [b.buffer(d.randbytes(4 * 256)) for _ in range(3)]
        kernel, local = b.kernel(name, [mems[0], mems[1], uint(1), (4 * 16,)]), group_limit(profile, d.pick(4, 16))
        for _ in range(d.pick(3, 6, 70, 300)):
            changes: list[tuple[int, int, int | bytes | None]] = [
                (0, b.word, d.choice(mems[::2])),
                (1, b.word, d.choice(mems)),
                (2, 4, uint(d.getrandbits(32))),
                (3, 4 * d.randint(16, 90), None),
            ]
            for change in d.sample(changes, d.randrange(3)):
                b.add(c.SetKernelArg(kernel, *change))
            b.launch(kernel, [local * d.randint(1, 8)], [local], d.pick(None, None, [d.randrange(128)]))
        for mem in mems:
            b.read(mem, 4 * 256)

    return seeded(d, "repeated-launches", run, source)


def _many_groups(d: Dice, profile: Profile, name: str) -> Part:
    """Counts of groups that need more than 16 bits, and atomics that all of them meet in."""
    source = f"""kernel void {name}(global uint *out) {{
    uint i = (get_global_id(2) * get_global_size(1) + get_global_id(1)) * get_global_size(0) + get_global_id(0);
    atomic_add(out + i % 61, i * 2654435761u + get_group_id(0) + get_group_id(1) + get_group_id(2));
}}"""

    def run(d: Dice, b: Builder) -> None:
        size, local, axis = [d.randint(1, 2) for _ in range(3)], [1, 1, 1], d.pick(0, 0, 1, 2)
        local[axis] = group_limit(profile, 2)
        size[axis] = local[axis] * d.pick(d.near_edge(5000), 65_535, 65_537)
        out = b.buffer(bytes(256))
        b.launch(b.kernel(name, [out]), size, local)
        b.read(out, 256)

    return seeded(d, "many-groups", run, source)


def _options(d: Dice, profile: Profile, name: str) -> Part:
    """The same source, built twice with other macros."""
    source = "kernel void defined(global uint *out) { out[get_global_id(0)] = FIRST * 3 + SECOND + THIRD; }"

    def run(d: Dice, b: Builder) -> None:
        shared, padding = b.program, " ".join(f"-D UNUSED{at}={at}" for at in range(d.pick(0, 3, 90)))
        for _ in range(2):
            b.build(source, f"-D FIRST={d.getrandbits(20)} {padding} -D THIRD -D SECOND={d.getrandbits(9)}u")
            out = b.buffer(bytes(16))
            b.launch(b.kernel("defined", [out]), [4], [1])
            b.read(out, 16)
        b.program = shared

    return seeded(d, "build-options", run)


def _uneven_groups(d: Dice, profile: Profile, name: str) -> Part:
    source = f"""kernel void {name}(global uint4 *out) {{
    out[get_global_linear_id()] = (uint4)(get_local_size(0) + 256 * get_local_size(1), get_enqueued_local_size(0),
                                          get_local_linear_id(), get_num_groups(0) + 256 * get_group_id(1));
}}"""

    def run(d: Dice, b: Builder) -> None:
        local = [d.randint(1, 8) for _ in range(d.randint(1, 2))]
        is_allowed = profile[DeviceInfo.NON_UNIFORM_WORK_GROUP_SUPPORT]
        size = [part * d.randint(1, 3) + (d.randrange(part) if is_allowed else 0) for part in local]
        out = b.buffer(bytes(16 * prod(size)))
        b.launch(b.kernel(name, [out]), size, local, d.pick(None, [d.randrange(99) for _ in size]))
        b.read(out, 16 * prod(size))

    return seeded(d, "uneven-groups", run, source)


def _program_variables(d: Dice, profile: Profile, name: str) -> Part:
    source = f"""global uint {name}_kept[8] = {{{d.getrandbits(31)}, 5}}, {name}_zeroed;
global uint *global {name}_second = {name}_kept + 1;
kernel void {name}(global uint *out) {{
    size_t i = get_global_id(0);
    out[i] += {name}_kept[i + 2] += {name}_kept[0] + *{name}_second + {name}_zeroed + i;
}}"""

    def run(d: Dice, b: Builder) -> None:
        out = b.buffer(bytes(24))
        for _ in range(3):
            b.launch(b.kernel(name, [out]), [6], [2])
        b.read(out, 24)

    return seeded(d, "program-scope-variables", run, source)


def _svm(d: Dice, profile: Profile, name: str) -> Part:
    source = f"""typedef struct {{ global uint *row; }} {name}_t;
kernel void {name}(global {name}_t *rows, global uint *direct) {{
    size_t i = get_global_id(0);
    rows[1].row[i] += rows[0].row[i] * 3 + direct[i];
}}"""

    def run(d: Dice, b: Builder) -> None:
        count, skip, base = d.near_edge(3000), 4 * d.near_edge(50, 0), SVM_AT + (len(b.case) << 18)
        size, (table, first, second, direct) = 4 * count + skip, range(base, base + (1 << 18), 1 << 16)
        pointers = b"".join((one + skip).to_bytes(b.word, "little") for one in (first, second))
        for address in (first, second, direct, table):
            content = pointers if address == table else d.randbytes(size)
            b.add(c.SVMAlloc(b.context, int(MemFlag.READ_WRITE), len(content), 0, result=address))
            if d.chance(0.5):
                b.add(c.EnqueueSVMMemcpy(b.queue, 1, Data(None, address), Data(content, NEUTRAL_ADDRESS), len(content)))
            else:
                b.add(c.EnqueueSVMMap(b.queue, 1, int(MapFlag.WRITE), address, len(content)))
                b.add(c.EnqueueSVMUnmap(b.queue, Data(content, address)))
        b.add(c.EnqueueSVMMemFill(b.queue, direct + skip, d.randbytes(4), 4, 4 * d.randint(1, count)))
        kernel, declared = b.kernel(name, []), b"".join(one.to_bytes(b.word, "little") for one in (first, second))
        b.add(c.SetKernelArgSVMPointer(kernel, 0, table))
        b.add(c.SetKernelArgSVMPointer(kernel, 1, direct + skip))
        b.add(c.SetKernelExecInfo(kernel, int(KernelInfo.EXEC_INFO_SVM_PTRS), len(declared), declared))
        b.launch(kernel, [count])
        b.add(c.EnqueueSVMMemcpy(b.queue, 1, Data(None, NEUTRAL_ADDRESS), Data(None, second), size))

    return seeded(d, "svm", run, source)


def generate(d: Dice, profile: Profile, index: int) -> Batch:
    kinds: list[Callable[[Dice, Profile, str], Part]] = [_ids, _ids, _ids, _open_size, _values, _values, _spaces]
    options = newest_language(profile) if index % 2 else ""
    if options:
        kinds += [_uneven_groups, _many_groups]
        kinds += [_program_variables] * ("__opencl_c_program_scope_global_variables" in profile.target.features)
    else:
        kinds += [_changed_struct, _relaunches, _options, *[_svm] * (profile[DeviceInfo.SVM_CAPABILITIES] & 1)]
    return Batch([kind(d, profile, f"launch{count}") for count, kind in enumerate(kinds)], options)
