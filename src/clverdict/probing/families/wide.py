"""Wide kernels: structs, vectors, pointers and reals, nested in every kind of control flow.

Each test draws on a few constructs only, as in swarm testing (Groce and others, 2012). So rare mixes come up, and one
construct that is always wrong does not hide the others. Reals hold small whole numbers, so no result is rounded.
"""

from math import prod

from clverdict.probing import kernels, numbers
from clverdict.probing.builder import Batch, Dice, newest_language
from clverdict.probing.families.compilers import BARRIERS, CONTROL, MEMORY
from clverdict.probing.kernels import LOCAL, Construct, Recipe, Writer
from clverdict.probing.numbers import INTEGERS, WIDTHS, signed, size_of, unsigned, vector
from clverdict.reference.profile import Profile

TESTS = 24
UNSIGNED = INTEGERS[1::2]
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


def _literal(w: Writer, kind: str, lanes: int, mask: str = "") -> str:
    """Lanes that differ, from few expressions."""
    first = f"({kind})({w.value(0)}{mask})"
    if lanes == 1:
        return first
    if lanes > 4:
        return f"({kind}{lanes})({', '.join(_literal(w, kind, lanes // 2, mask) for _ in range(2))})"
    return f"({kind}{lanes})({', '.join([first, *(f'({kind})({w.value(0)}{mask})' for _ in range(lanes - 1))])})"


def _folded(name: str, lanes: int, through: str = "") -> str:
    """A `uint` that depends on every lane. A real goes `through` a signed integer."""
    parts = [f"{name}.s{lane:x}" for lane in range(lanes)] if lanes > 1 else [name]
    return " + ".join(f"(uint){through}{one} * {2 * at + 1}u" for at, one in enumerate(parts))


def _swizzle(d: Dice, lanes: int, taken: int, distinct: bool = False) -> str:
    if taken == lanes // 2 and lanes != 3 and d.chance(0.5):
        return d.pick("lo", "hi", "even", "odd")
    chosen = d.sample(range(lanes), taken) if distinct else d.choices(range(lanes), k=taken)
    return "".join("xyzw"[one] for one in chosen) if lanes <= 4 else "s" + "".join(f"{one:x}" for one in chosen)


def _vectors(w: Writer) -> str:
    d, kind, lanes = w.d, w.d.choice(UNSIGNED), w.d.choice(WIDTHS[1:])
    whole, (x, y) = vector(kind, lanes), (w.fresh("v"), w.fresh("v"))
    steps = []
    for _ in range(3):
        taken = d.choice([one for one in WIDTHS if one <= lanes])
        steps += d.pick(
            [f"{x} {d.choice('+-*^|&')}= {y}.{_swizzle(d, lanes, lanes)};"],
            [f"{y}.{_swizzle(d, lanes, taken, True)} {d.pick('', '+', '^')}= {x}.{_swizzle(d, lanes, taken)};"],
            [f"{x} = {x} {d.choice(COMPARISONS)} {y} ? {x} + ({kind})1 : ~{y};"],
            [f"{y} -= as_{whole}({x} {d.pick('&&', '||', *COMPARISONS)} {d.pick('', '~')}{y});"],
            [f"{x} = ({x} {d.pick('<<', '>>')} {d.pick(y, d.randrange(70))}) + ({kind}){w.value(1)};"],
            [f"{y} += as_{whole}(as_{vector(signed(kind), lanes)}({x}) >> {d.randrange(8)});"],
            [f"{y} ^= {x} {d.choice('/%')} ({y} | ({kind})1);"],
        )
    start = f"{whole} {x} = {_literal(w, kind, lanes)}, {y} = {_literal(w, kind, lanes)};"
    body = d.pick(" ".join(steps), w.loop(" ".join(steps)), f"if {w.test()} {{ {steps[0]} }} {' '.join(steps[1:])}")
    return f"{start} {w.block(uniform=True)} {body} {x} += {y}; {w.variable} += {_folded(x, lanes)};"


def _reinterpretation(w: Writer) -> str:
    """Through a union, which fixes the order of the bytes as the device's."""
    d, size = w.d, w.d.pick(8, 16)
    given, taken = d.sample(UNSIGNED, 2)
    lanes, count = size // size_of(given), size // size_of(taken)
    start = f"union {{ {vector(given, lanes)} whole; {taken} parts[{count}]; }} u = {{{_literal(w, given, lanes)}}};"
    change = f"u.parts[{w.value(0)} % {count}] ^= ({taken}){w.value(1)};"
    return f"{start} {change} {w.variable} += {_folded('u.whole', lanes)} + (uint)u.parts[{w.value(0)} % {count}];"


def _narrow_integers(w: Writer) -> str:
    d, kinds = w.d, w.d.choices(INTEGERS[2:6], k=2)
    start = f"{kinds[0]} x = {w.value(1)}; {kinds[1]} y = {w.value(1)}; bool flag = {w.value(1)} & 6;"
    steps = (
        *(f"x {sign}= y;" for sign in "+-^|"),
        "y = x * (char)y >> 3;",
        "x = -x / (y | 1);",
        f"y += x {d.choice(COMPARISONS)} y;",
        f"x = (x >> {d.randrange(9)}) + flag;",
        "y = ~y % ((x & 15) + 1);",
        "x--; flag ^= x < 0;",
    )
    return f"{start} {' '.join(d.sample(steps, 4))} {w.variable} += x; {w.variable} ^= y + flag;"


def _wide_integers(w: Writer) -> str:
    d = w.d
    start = f"ulong x = (ulong){w.value(0)} << 32 | {w.value(0)}, y = (long)(int){w.value(1)};"
    steps = (
        *(f"x {sign}= y;" for sign in "+-*^"),
        f"y += x {d.pick('<<', '>>')} ({w.value(0)} & 63);",
        f"y ^= (long)x >> {d.randrange(64)};",
        f"x += x {d.choice('/%')} {d.pick('(y | 1)', '10', '0x100000001UL')};",
        f"y += (long)x {d.choice('/%')} {d.pick('(long)(n + (b & 0xffff))', '-7', '4096')};",
        f"x += (long)x {d.choice(COMPARISONS)} (long)y ? y : {d.getrandbits(64):#x}UL;",
    )
    return f"{start} {' '.join(d.sample(steps, 4))} x += y; {w.variable} += x; {w.variable} ^= x >> 32;"


def _signed_integers(w: Writer) -> str:
    d, k = w.d, w.d.near_edge(1000)
    start = f"int x = (int){w.value(1)} >> 17, y = (int){w.value(1)} >> 17;"
    terms = (
        f"(x - y {d.choice(COMPARISONS)} {d.pick(0, k, -k)})",
        f"x * y / {k}",
        f"x % {1 << d.randrange(1, 9)}",
        "(x < 0 ? -x : x)",
        f"(x {d.choice(COMPARISONS)} y ? x : y)",
        f"((uint)(x + {k}) < {2 * k}u)",
        f"(x + y) / {1 << d.randrange(1, 9)}",
        f"((long)x * {k} {d.choice(COMPARISONS)} (uint)y)",
    )
    return start + "".join(f" {w.variable} += (uint)({term});" for term in d.sample(terms, 3))


def _reals(w: Writer) -> str:
    d, lanes = w.d, w.d.pick(1, 1, *WIDTHS)
    kind = d.choice([one for one in numbers.reals_of(w.profile) if one != "half"])
    whole, (x, y) = vector(kind, lanes), (w.fresh("r"), w.fresh("r"))
    steps = (  # each at most triples the larger of the two, or adds a product of bytes
        f"{x} {d.choice('+-')}= {y};",
        f"{y} = -{x} * ({kind})2 + {y};",
        f"{x} = {x} {d.choice(COMPARISONS)} {y} ? {y} - ({kind})3 : -{x};",
        f"{y} += ({kind})(int)({w.value(0)} & 255) * ({kind})(char){w.value(0)};",
        f"{x} = {d.pick('fmin', 'fmax', 'fdim')}({x}, {y});",
        f"{y} = fabs({x}) - {y};",
        f"if {w.test()} {x} = ({whole})({d.randint(-9, 9)});",
    )
    start = f"{whole} {x} = {_literal(w, kind, lanes, ' & 255')}, {y} = {_literal(w, kind, lanes, ' & 255')};"
    body = f"{d.choice(steps)} {w.block(uniform=True)} {d.choice(steps)} {d.choice(steps)}"
    return f"{start} {body} {x} += {y}; {w.variable} += {_folded(x, lanes, '(int)')};"


def _special_reals(w: Writer) -> str:
    """Comparisons that a compiler may not turn round, since an operand is NaN or infinite at times."""
    d, pool = w.d, "NAN, INFINITY, -INFINITY, 0.0f, -0.0f, 1.0f, -2.5f, 1e30f"
    first, second = (f"(x {d.choice(COMPARISONS)} {d.pick('y', 'y', 'x', '0.0f')})" for _ in range(2))
    terms = (
        f"!{first}",
        f"({first} || {second})",
        f"({first} ? 5 : {second} ? 7 : 11)",
        "(x - x == 0)",
        "(x * 0 != 0)",
    )
    start = f"const float pool[8] = {{{pool}}}; float x = pool[{w.value(0)} & 7], y = pool[{w.value(0)} >> 3 & 7];"
    return (
        f"{start} {' '.join(f'{w.variable} += {one};' for one in d.sample(terms, 3))} if (!{second}) {{ {w.plain()} }}"
    )


def _record(w: Writer, depth: int = 1) -> tuple[str, list[tuple[str, str]]]:
    """A new struct type, and the path and the type of each scalar in it that tests use."""
    d, name, members, leaves = w.d, w.fresh("record"), [], list[tuple[str, str]]()
    kinds = ("uchar", "char", "ushort", "short", "uint", "uint", "ulong")[: d.pick(2, 4, 6, 6, 7)]
    for field in (f"f{index}" for index in range(d.randint(2, 4))):
        kind, size = d.choice(kinds), d.pick(2, 3, 4)
        shape = d.pick("scalar", "scalar", "array", "vector", "struct" if depth else "scalar")
        if shape == "struct":
            kind, inner = _record(w, depth - 1)
            leaves += [(f"{field}.{path}", one) for path, one in inner]
        else:
            paths = {"scalar": [""], "array": [f"[{at}]" for at in range(size)], "vector": [".x", f".s{size - 1}"]}
            leaves += [(field + path, kind) for path in paths[shape]]
        members.append(
            f"{vector(kind, size) if shape == 'vector' else kind} {field}{f'[{size}]' * (shape == 'array')};"
        )
    w.define(f"typedef struct {{ {' '.join(members)} }} {name};")
    return name, leaves


def _set(w: Writer, prefix: str, leaves: list[tuple[str, str]]) -> str:
    return " ".join(f"{prefix}{path} = ({kind})({w.value(0)} + {at});" for at, (path, kind) in enumerate(leaves))


def _sum(prefix: str, leaves: list[tuple[str, str]]) -> str:
    return " + ".join(f"(uint){prefix}{path} * {2 * at + 1}u" for at, (path, _) in enumerate(leaves))


def _structs(w: Writer) -> str:
    (kind, leaves), s = _record(w), w.fresh("s")
    path, scalar = w.d.choice(leaves)
    copy = w.d.pick(
        f"{s}[a & 1] = {s}[b & 1];",
        f"{s}[1] = {w.test()} ? {s}[0] : {s}[1];",
        f"{kind} held = {s}[0]; {s}[0] = {s}[1]; {s}[1] = held;",
    )
    change = f"{s}[c & 1].{path} ^= ({scalar}){w.value(1)};"
    start = f"{kind} {s}[2] = {{0}}; {_set(w, f'{s}[0].', leaves)}"
    return f"{start} {w.block(uniform=True)} {copy} {change} {w.variable} += {_sum(f'{s}[d & 1].', leaves)};"


def _struct_copies(w: Writer) -> str:
    """Whole structs of any size, through each way to name one. A compiler copies them in pieces."""
    d, name = w.d, w.fresh("row")
    kind = d.pick("uchar", "ushort", "uint", "uint")
    count = d.randint(2, 31 // size_of(kind))
    w.define(f"typedef struct {{ {kind} items[{count}], last; }} {name};")
    space, place = d.pick(("", "own + (a & 1)"), ("global ", f"(global {name} *)(mine + 8)"))
    fill = f"for (int k = 0; k < {count}; k++) value.items[k] = b + k; value.last = c;"
    store = d.pick("*p = value;", "*p = value;", "p[0] = value;", f"{name} *from = &value; *p = *from;")
    fetch = f"{name} back = {d.pick('*p', 'p[0]')}; a += back.last + back.items[d % {count}] + p->items[{count - 1}];"
    return f"{name} value, own[2] = {{0}}; {space}{name} *p = {place}; {fill} {store} {fetch}"


def _structs_and_calls(w: Writer) -> str:
    (kind, leaves), helper = _record(w), w.fresh("helper")
    (path, scalar), (other, _) = w.d.choice(leaves), w.d.choice(leaves)
    body = f"s.{path} ^= ({scalar})*x; *x += s.{other}; return s;"
    w.define(f"{w.d.pick('', '__attribute__((noinline)) ')}{kind} {helper}({kind} s, uint *x) {{ {body} }}")
    calls = w.d.pick(w.loop(f"s = {helper}(s, &{w.variable});"), f"a += {helper}(s, &b).{path};")
    return f"{kind} s = {{0}}; {_set(w, 's.', leaves)} {calls} {w.variable} += {_sum('s.', leaves)};"


def _struct_layout(w: Writer) -> str:
    """In global memory, where the host sees each member's place."""
    d, name = w.d, w.fresh("layout")
    leaves = [(f"f{index}", kind) for index, kind in enumerate(d.choices(UNSIGNED, k=d.randint(2, 4)))]
    members = " ".join(f"{kind} {field};" for field, kind in leaves)
    w.define(f"typedef struct {d.pick('', '', '__attribute__((packed)) ')}{{ {members} }} {name};")
    place = f"global {name} *p = (global {name} *)(mine + 8);"
    return f"{place} {_set(w, 'p->', leaves[:3])} {w.variable} += sizeof({name}) + {_sum('p->', leaves[:3])};"


def _local_structs(w: Writer) -> str:
    kind, leaves = _record(w, 0)
    tile = w.shared(kind, w.group)
    fetch = f"{kind} s = {tile}[(me + 1) % {w.group}]; {w.variable} += {_sum('s.', leaves)};"
    return f"{kind} own = {{0}}; {_set(w, 'own.', leaves)} {tile}[me] = own; {LOCAL} {fetch} {LOCAL}"


def _pointers(w: Writer) -> str:
    d, p, q, handle = w.d, w.fresh("p"), w.fresh("q"), w.fresh("handle")
    start = f"uint *{p} = {w.test()} ? &{w.variable} : &{w.variable}, *{q} = &{w.variable};"
    steps = (f"*{p} += {w.value(1)};", f"**{handle} ^= *{q} >> 1;", f"*{handle} = &{w.variable};", f"d += {p} == {q};")
    start += f" uint **{handle} = {w.test()} ? &{p} : &{q};"
    return (
        f"{start} {d.choice(steps)} {w.block(uniform=True)} {w.loop(' '.join(d.sample(steps, 2)))} *{q} -= *{p} >> 2;"
    )


def _pointer_walks(w: Writer) -> str:
    d, kind = w.d, w.d.pick("uchar", "uint")
    space, base = d.pick(("global ", "(mine + 4)"), ("", "row"))
    start = f"uint row[4] = {{a, b, c, d}}; {space}{kind} *first = ({space}{kind} *){base}, *p = first + (a & 1);"
    walk = d.pick(
        "while (p < first + 2 + (b & 1)) { p[1] += *p; p++; }",
        f"for (p = first + 3; p != first; --p) *p = p[-1] + ({kind})n;",
        f"{space}{kind} *q = first + (c & 3); *p = 1; *q = 2; d += *p;",
    )
    return f"{start} {walk} {w.variable} += (uint)(p - first) + {base}[{w.value(0)} & 3];"


def _tables(w: Writer) -> str:
    d, kind, name, size = w.d, w.d.choice(INTEGERS), w.fresh("table"), w.d.pick(2, 5, 16)
    entries = [d.randrange(128) if d.chance(0.5) else d.getrandbits(8 * size_of(kind) - 1) for _ in range(size)]
    rows = d.pick(
        (f"{kind} {name}[{size + 1}] = {{{', '.join(map(str, entries))}}}", ""),
        (f"{kind}3 {name}[{size}] = {{{', '.join(f'({kind}3)(1, 2, {one})' for one in entries)}}}", ".z"),
        (f"struct {{ char c; {kind} v; }} {name}[] = {{{', '.join(f'{{1, {one}}}' for one in entries)}}}", ".v"),
    )
    w.define(f"constant {rows[0]};")
    found = f"({unsigned(kind)}){name}[{w.value(1)} % {size}]{rows[1]}"
    return f'{w.variable} += (uint){found} + "a short text"[{w.value(0)} % 13];'


def _volatile(w: Writer) -> str:
    start = f"volatile uint held = {w.value(1)}; volatile global uint *p = mine + 6;"
    return f"{start} {w.loop('*p += held; held ^= mine[6];')} {w.variable} += held;"


def _own_atomics(w: Writer) -> str:
    name = w.d.pick("add", "sub", "xchg", "min", "max", "and", "or", "xor")
    return w.loop(f"uint old = atomic_{name}(mine + 7, {w.value(1)}); if (old & 1) {w.variable} += old;")


DATA = {
    "vectors": Construct(_vectors, "vector arithmetic and swizzles"),
    "unions": Construct(_reinterpretation, "a union"),
    "narrow-integers": Construct(_narrow_integers, "char and short arithmetic"),
    "wide-integers": Construct(_wide_integers, "64-bit arithmetic"),
    "signed-integers": Construct(_signed_integers, "signed arithmetic"),
    "reals": Construct(_reals, "exact floating-point arithmetic"),
    "special-reals": Construct(_special_reals, "comparisons with NaN and infinity"),
    "structs": Construct(_structs, "copies of structs"),
    "struct-copies": Construct(_struct_copies, "a struct copied through a pointer"),
    "structs-and-calls": Construct(_structs_and_calls, "a struct passed and returned by value"),
    "struct-layout": Construct(_struct_layout, "a struct in global memory"),
    "pointers": Construct(_pointers, "pointers to private variables"),
    "pointer-walks": Construct(_pointer_walks, "pointer arithmetic"),
    "constant-tables": Construct(_tables, "a table in constant memory"),
    "volatile": Construct(_volatile, "volatile accesses"),
    "atomics": Construct(_own_atomics, "an atomic in a loop"),
}
WAITING = BARRIERS | {"local-structs": Construct(_local_structs, "structs in local memory", waits=True, room=3)}
CONSTRUCTS = CONTROL | MEMORY | DATA | WAITING


def _drawn(d: Dice, at: int, index: int) -> tuple[str, ...]:
    """Each kind of data also comes alone, and first so, which tells its own faults from those of a mix."""
    if at < len(DATA) and (not index or (at + index) % 2):
        return (list(DATA)[at],)
    names = d.sample(list(CONTROL), d.randint(2, 3)) + d.sample([*DATA, *MEMORY], d.randint(0, 3))
    if d.chance(0.2):  # no work-item may leave before a barrier
        names = [name for name in names if not CONSTRUCTS[name].returns] + d.sample(list(WAITING), 1)
    d.shuffle(names)
    return tuple(names)


def generate(d: Dice, profile: Profile, index: int) -> Batch:
    shape, recipes = kernels.group_shape(d, profile), []
    for at in range(TESTS):
        drawn = _drawn(d, at, index)
        recipes.append(
            Recipe(CONSTRUCTS, drawn, d.getrandbits(64), str(at), prod(shape), profile, max(len(drawn), 3), 2)
        )
    options = d.pick("", "", "", newest_language(profile), newest_language(profile), "-cl-opt-disable") if index else ""
    return kernels.batch_of(d, recipes, shape, options)
