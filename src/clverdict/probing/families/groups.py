"""What work-items do together: functions of work-groups and sub-groups, async copies, atomics and fences; and the
generic address space.

The driver chooses the size of a sub-group. So a test of one works out in the kernel what the function must give, and
keeps only the difference, which is 0 for every size.
"""

from collections.abc import Iterator
from functools import partial
from math import prod

from clverdict.probing import kernels, numbers
from clverdict.probing.builder import Batch, Dice, newest_language
from clverdict.probing.kernels import GLOBAL, LOCAL, WORDS, Construct, Recipe, Writer
from clverdict.probing.numbers import INTEGERS, REALS, size_of, vector
from clverdict.reference.profile import Profile

TESTS = 24
OPERATIONS = {"add": "{0} + {1}", "min": "{0} < {1} ? {0} : {1}", "max": "{0} > {1} ? {0} : {1}"}
BITWISE = {"and": "{0} & {1}", "or": "{0} | {1}", "xor": "{0} ^ {1}"}
SPANS = {"reduce": "size", "scan_inclusive": "lane + 1", "scan_exclusive": "lane"}
LANES = "uint lane = get_sub_group_local_id(), size = get_sub_group_size(), base = get_sub_group_id() * 3;"
Named = tuple[str, Construct]


def _kind(w: Writer, integers: bool = False, narrow: bool = False) -> str:
    reals = [one for one in numbers.reals_of(w.profile) if one != "half" and not integers]
    return w.d.choice(["int", "uint", "long", "ulong", *reals, *INTEGERS[2:6] * narrow])


def _term(kind: str, place: str) -> str:
    """Sums of these neither overflow nor round."""
    shift = {1: 31, 2: 24}.get(size_of(kind), 18)
    term = f"({kind})((int)in[{place}] >> {shift})"
    return f"({term} * 0x100000001L)" if kind.endswith("long") else term


def _bits(kind: str, value: str) -> str:
    return f"(uint)((ulong)(long)({value}) % 4294967291u)" if kind in REALS or "long" in kind else f"(uint)({value})"


def _of_work_group(name: str, w: Writer) -> str:
    kind = _kind(w)
    arguments = {
        "broadcast": f"{_term(kind, 'id')}, (size_t)(n * {w.d.randrange(9)} % {w.group})",
        "all": f"me != {w.d.randrange(2 * w.group)}",
        "any": f"me == {w.d.randrange(2 * w.group)}",
    }
    call = f"work_group_{name}({arguments.get(name, _term(kind, 'id'))})"
    if name in ("all", "any"):
        return f"a += {call} != 0;"
    return (
        f"{kind} got = {call}; if ({'me' if 'exclusive' in name and kind in REALS else 1}) a += {_bits(kind, 'got')};"
    )


def _folding(prefix: str, way: str, operation: str, w: Writer) -> str:
    """In a non-uniform function, only the even lanes take part."""
    step = 2 if "non_uniform" in prefix else 1
    kind = _kind(w, operation in BITWISE, "cl_khr_subgroup_extended_types" in w.profile.target.extensions)
    combined = (OPERATIONS | BITWISE)[operation].format("due", "next")
    fold = f"for (uint k = {step}; k < {SPANS[way]}; k += {step}) {{ {kind} next = {_term(kind, 'base + k')};"
    check = f"{kind} due = {_term(kind, 'base')}; {fold} due = {combined}; }} a += {SPANS[way]} && got != due;"
    body = f"{kind} got = {prefix}_{way}_{operation}({_term(kind, 'base + lane')}); {check}"
    return f"{LANES} if (lane % 2 == 0) {{ {body} }}" if step > 1 else f"{LANES} {body}"


def _moving(call: str, source: str, w: Writer) -> str:
    """`call` takes `x` from the lane `source`, if there is one."""
    kind = _kind(w) if not call.startswith("intel") else w.d.pick("int", "uint", "float")
    start = (
        f"{LANES} uint by = (n + {w.d.randrange(5)}) % size, from = {source}; {kind} x = {_term(kind, 'base + lane')};"
    )
    return f"{start} {kind} got = {call}; a += from < size && got != {_term(kind, 'base + from')};"


def _voting(name: str, w: Writer) -> str:
    holds = f"in[base + {{0}}] % {w.d.pick(2, 8, 32)} {'==' if name == 'any' else '!='} 0"
    due = f"uint count = 0; for (uint k = 0; k < size; k++) count += {holds.format('k')};"
    check = {
        "any": "(sub_group_any({0}) != 0) != (count > 0)",
        "all": "(sub_group_all({0}) != 0) != (count == size)",
        "ballot": "sub_group_ballot_bit_count(sub_group_ballot({0})) != count",
    }[name]
    return f"{LANES} {due} a += {check.format(holds.format('lane'))};"


def _sub_group_shape(w: Writer) -> str:
    most, count = "get_max_sub_group_size()", "get_num_sub_groups()"
    checks = f"a += lane >= size; b += size > {most}; c += get_sub_group_id() >= {count};"
    return f"{LANES} {checks} d += ({count} - 1) * {most} >= {w.group} || {count} * {most} < {w.group};"


def _sub_group_barrier(w: Writer) -> str:
    tile, start = w.shared("uint", w.group), "get_sub_group_id() * get_max_sub_group_size()"
    wait = "sub_group_barrier(CLK_LOCAL_MEM_FENCE);"
    check = f"a += {tile}[{start} + (lane + 1) % size] != in[base + (lane + 1) % size];"
    return f"{LANES} {tile}[{start} + lane] = in[base + lane]; {wait} {check} {wait}"


def _sub_group_tests(profile: Profile) -> Iterator[Named]:
    has = set(profile.target.extensions)
    if not ({"cl_khr_subgroups", "cl_intel_subgroups"} & has or "__opencl_c_subgroups" in profile.target.features):
        return
    tests = {"get_sub_group_size": _sub_group_shape, "sub_group_barrier": _sub_group_barrier}
    tests |= {f"sub_group_{name}": partial(_voting, name) for name in ("any", "all")}
    tests |= {"sub_group_ballot": partial(_voting, "ballot")} if "cl_khr_subgroup_ballot" in has else {}
    for way in SPANS:
        tests |= {f"sub_group_{way}_{one}": partial(_folding, "sub_group", way, one) for one in OPERATIONS}
        for one in OPERATIONS | BITWISE if "cl_khr_subgroup_non_uniform_arithmetic" in has else ():
            tests[f"sub_group_non_uniform_{way}_{one}"] = partial(_folding, "sub_group_non_uniform", way, one)
    for extension, name, arguments, source in (
        ("", "sub_group_broadcast", "by", "by"),
        ("cl_khr_subgroup_ballot", "sub_group_non_uniform_broadcast", "by", "by"),
        ("cl_khr_subgroup_ballot", "sub_group_broadcast_first", "", "0"),
        ("cl_khr_subgroup_shuffle", "sub_group_shuffle", "from", "(lane * 3 + by) % size"),
        ("cl_khr_subgroup_shuffle", "sub_group_shuffle_xor", "from < size ? by : 0", "lane ^ by"),
        ("cl_khr_subgroup_shuffle_relative", "sub_group_shuffle_up", "from < size ? by : 0", "lane - by"),
        ("cl_khr_subgroup_shuffle_relative", "sub_group_shuffle_down", "from < size ? by : 0", "lane + by"),
        ("cl_intel_subgroups", "intel_sub_group_shuffle", "from", "(lane * 3 + by) % size"),
    ):
        if not extension or extension in has:
            tests[name] = partial(_moving, f"{name}({', '.join(filter(None, ('x', arguments)))})", source)
    yield from ((name, Construct(write, name, waits=True, room=3)) for name, write in tests.items())


def _async_copy(strided: bool, w: Writer) -> str:
    """From `in` to local memory, and from there to the last work-item's words."""
    d, kind = w.d, w.d.choice([*INTEGERS, "float"])
    lanes = d.choice([one for one in (1, 1, 2, 4, 8, 16) if one * size_of(kind) <= 16])
    element, size = vector(kind, lanes), lanes * size_of(kind)
    count, stride = d.randint(1, 30), d.randint(1, 3)
    tile, name = w.shared(element, count), f"async_work_group_{'strided_' * strided}copy"
    out, back = f"(global {element} *)(mine - {WORDS} * me + 8)", min(count, (32 // size - 1) // stride + 1)
    step, half = f"{stride}, " * strided, count // 2
    fetch = f"event_t done = {name}({tile}, (global const {element} *)in + n, {half}, {step}0);" if half else ""
    rest = f"{name}({tile} + {half}, (global const {element} *)in + 1, {count - half}, {step}{'done' if half else 0});"
    use = f"a += ((local uchar *){tile})[me * 7 % {count * size}];"
    store = f"event_t stored = {name}({out}, {tile}, {back}, {step}0); wait_group_events(1, &stored);"
    start = f"{fetch} {'done' if half else 'event_t done'} = {rest} wait_group_events(1, &done);"
    return f"prefetch(in + id, 4); {start} {use} {LOCAL} {store} {GLOBAL}"


def _old_atomics(name: str, w: Writer) -> str:
    """Each work-item on a word of its own, where the old value is determined; then all on one word."""
    has_wide = {"cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"} <= set(w.profile.target.extensions)
    kind = w.d.pick("int", "uint", *("long", "ulong") * has_wide)
    function = f"{'atom' if 'long' in kind else 'atomic'}_{name}"
    for extension in ("base", "extended") if "long" in kind else ():
        w.define(f"#pragma OPENCL EXTENSION cl_khr_int64_{extension}_atomics : enable")
    tile, term = w.shared(kind, w.group + 1), _term(kind, "id + 5")
    given = {"inc": "", "dec": "", "cmpxchg": f", {_term(kind, 'id + (me & 1)')}, {term}"}.get(name, f", {term}")
    own = w.d.pick(f"({tile} + me)", f"((global {kind} *)(mine + 8))")
    alone = f"*{own} = {_term(kind, 'id')}; {kind} old = {function}({own}{given});"
    alone += f" a += {_bits(kind, 'old')}; b += {_bits(kind, '*' + own)};"
    if name.endswith("xchg"):
        return alone
    word = f"{tile}[{w.group}]"
    return (
        f"{alone} if (!me) {word} = 77; {LOCAL} {function}(&{word}{given}); {LOCAL} c += {_bits(kind, word)}; {LOCAL}"
    )


def _new_atomics(name: str, w: Writer) -> str:
    kind, relaxed = w.d.pick("int", "uint"), "memory_order_relaxed"
    tile, how = w.shared(f"atomic_{kind}", w.group), f"{relaxed}, memory_scope_work_group"
    own, term = w.d.pick(f"{tile} + me", f"(global atomic_{kind} *)(mine + 8)"), _term(kind, "id + 5")
    call = f"a += atomic_{name}_explicit({own}, {term}, {how});"
    if name == "compare_exchange_strong":
        call = f"{kind} seen = {_term(kind, 'id + (me & 1)')};"
        call += f" a += atomic_{name}_explicit({own}, &seen, {term}, {relaxed}, {how}); c += seen;"
    return f"atomic_store_explicit({own}, {_term(kind, 'id')}, {how}); {call} b += atomic_load_explicit({own}, {how});"


def _fences(w: Writer) -> str:
    """A fence changes no work-item's own results, wherever it stands."""
    flags = w.d.pick("CLK_LOCAL_MEM_FENCE", "CLK_GLOBAL_MEM_FENCE", "CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE")
    fence = f"{w.d.pick('mem_fence', 'read_mem_fence', 'write_mem_fence')}({flags});"
    return w.loop(f"mine[4] += {w.value(1)}; if {w.test()} {fence} {w.variable} ^= mine[4];")


def _counter(w: Writer) -> str:
    """All add to one word, each by a loop of compare-and-swap."""
    tile = w.shared("uint", 1)
    swap = f"uint seen = 0, old; do {{ old = seen; seen = atomic_cmpxchg({tile}, old, old + b); }} while (seen != old);"
    return f"if (!me) {tile}[0] = 0; {LOCAL} {swap} {LOCAL} a += {tile}[0]; {LOCAL}"


def _generic(name: str, w: Writer) -> str:
    tile = w.shared("uint", w.group)
    start = f"uint own = b; {tile}[me] = c; uint *spaces[3] = {{mine + 4, {tile} + me, &own}}, *p = spaces[a % 3];"
    return f"{start} *p += d; b = own + {tile}[me];" if not name else f"{start} b += {name}(p) != NULL;"


def constructs(profile: Profile) -> dict[str, Construct]:
    features, is_modern = profile.target.features, bool(newest_language(profile))
    tests = {
        "async_work_group_copy": partial(_async_copy, False),
        "async_work_group_strided_copy": partial(_async_copy, True),
    }
    for name in ("inc", "dec", "sub", "xchg", "cmpxchg", *OPERATIONS, *BITWISE):
        tests[f"atomic_{name}"] = partial(_old_atomics, name)
    fetches = [f"fetch_{name}" for name in ("sub", *OPERATIONS, *BITWISE)]
    for name in (*fetches, "exchange", "compare_exchange_strong") if is_modern else ():
        tests[f"atomic_{name}"] = partial(_new_atomics, name)
    if is_modern and "__opencl_c_work_group_collective_functions" in features:
        for name in ("broadcast", "all", "any", *(f"{way}_{one}" for way in SPANS for one in OPERATIONS)):
            tests[f"work_group_{name}"] = partial(_of_work_group, name)
    found = {name: Construct(write, name, waits=True, room=3) for name, write in tests.items()}
    found["fences"] = Construct(_fences, "a fence in a branch")
    found["compare-and-swap-loop"] = Construct(_counter, "a loop of compare-and-swap", waits=True, room=3)
    if is_modern and "__opencl_c_generic_address_space" in features:
        found["generic-pointers"] = Construct(partial(_generic, ""), "a generic pointer")
        found |= {name: Construct(partial(_generic, name), name) for name in ("to_global", "to_local", "to_private")}
    return found | dict(_sub_group_tests(profile) if is_modern else ())


def round_length(profile: Profile) -> int:
    return -(-len(constructs(profile)) // TESTS)


def generate(d: Dice, profile: Profile, index: int) -> Batch:
    """Successive batches go through all functions in turn."""
    table, shape = constructs(profile), kernels.group_shape(d, profile, flat=True)
    Dice(0).shuffle(names := list(table))
    chosen = [names[at % len(names)] for at in range(index * TESTS, (index + 1) * TESTS)]
    recipes = [
        Recipe(table, (name,), d.getrandbits(64), str(at), prod(shape), profile, 1) for at, name in enumerate(chosen)
    ]
    return kernels.batch_of(d, recipes, shape, newest_language(profile))
