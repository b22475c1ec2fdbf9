"""Random kernels that are free of races by construction. Each test mixes plain code with one hard construct.

All arithmetic is unsigned, small or exact. A barrier stands only where the conditions around it are uniform.
"""

from math import prod

from clverdict.probing import kernels
from clverdict.probing.builder import Batch, Dice
from clverdict.probing.kernels import FULL_KERNEL, GLOBAL, LOCAL, WORDS, Construct, Recipe, Writer
from clverdict.probing.numbers import INTEGERS
from clverdict.reference.profile import Profile

LIGHT_TESTS = 3
"""Of each construct that shares its kernel with many, in a batch."""


def _branches(w: Writer) -> str:
    return f"if {w.test()} {{ {w.block()} }} else {w.d.pick('', f'if {w.test()} ')}{{ {w.block()} }}"


def _loops(w: Writer) -> str:
    return w.loop(f"{w.block()} if {w.test()} {w.d.pick('break', 'continue')}; {w.loop(w.plain())}")


def _while(w: Writer) -> str:
    fuel = w.fresh("fuel")
    body = f"{w.block()} if {w.test()} {w.d.pick('break', 'continue')}; {w.plain()}"
    goes_on = f"++{fuel} < {w.d.randint(2, 6)} && {w.test()}"
    return f"uint {fuel} = 0; " + w.d.pick(
        f"do {{ {body} }} while ({goes_on});",
        f"while ({goes_on}) {{ {body} }}",
        f"for (;;) {{ if (!({goes_on})) break; {body} }}",
    )


def _counted_loop(w: Writer) -> str:
    d, k = w.d, w.fresh("k")
    kind, step = d.pick("int", "int", "uint", "uchar", "short", "long"), d.pick(1, 2, 3, 4, 7)
    end = d.pick(step * d.randint(1, 12), d.near_edge(70))
    end_at_run_time, start = d.pick(str(end), f"{end} + (int)(me & 3)"), d.pick(0, 0, 1, "n")
    head = d.pick(
        *(f"{kind} {k} = {start}; {k} {test} {end_at_run_time}; {k} += {step}" for test in ("<", "<=", "<=")),
        f"{kind} {k} = 0; {k} != {end * step % 200 // step * step}; {k} = {k} + {step}",
        f"{kind} {k} = {end_at_run_time}; {k}-- > 0;",
        f"int {k} = {end_at_run_time}; {k} {d.pick('>', '>=')} {d.pick(0, '-(int)n')}; {k} -= {step}",
        f"uint {k} = {end_at_run_time}; {k} > 0; {k} >>= 1",
        f"uint {k} = 1; {k} <= {end_at_run_time}; {k} *= 2",
    )
    term = d.pick(f"{k}", f"{k} * {k}", f"in[{k} & 127]", f"in[id + ({k} & 127)] >> ({k} & 7)")
    return f"for ({head}) {{ {w.variable} {d.pick('+=', '^=', '= a * 3 +')} (uint)({term}); }}"


def _counted_loops(w: Writer) -> str:
    """Loops whose rounds a compiler can count, unroll and vectorise."""
    return " ".join(_counted_loop(w) for _ in range(3))


def _switch(w: Writer) -> str:
    d, scale = w.d, w.d.pick(1, 1, 37, 1000)
    ends = ("break;", "break;", "", f"if {w.test()} break;", "continue;", f"if {w.test()} continue; break;")
    labels = [f"case {label * scale}" for label in d.sample(range(8), d.randint(2, 6))] + ["default"] * d.chance(0.8)
    d.shuffle(labels)
    cases = (f"{label}: {w.block() if at < 2 else w.plain()} {d.choice(ends)}" for at, label in enumerate(labels))
    return w.loop(f"switch (({w.value()} & 7) * {scale}) {{ {' '.join(cases)} }}")


def _goto(w: Writer) -> str:
    """No jump enters a loop, since a compiler need not accept irreducible control flow."""
    back, over, fuel = w.fresh("back"), w.fresh("over"), w.fresh("fuel")
    if w.d.chance(0.4):
        inner = w.loop(f"{w.block()} if {w.test()} goto {over};")
        return f"{w.d.pick(inner, w.loop(inner))} {w.plain()} {over}: {w.plain()}"
    again = f"if (++{fuel} < 5 && {w.test()}) goto {back};"
    skip, body = f"if {w.test()} goto {over};", f"{w.block()} {over}: {w.plain()}"
    return f"uint {fuel} = 0; " + w.d.pick(
        f"{back}: {skip} {body} {again}", f"{skip} {body}", f"{back}: {body} {again}"
    )


def _short_circuits(w: Writer) -> str:
    first, second, third = (f"(({w.variable} += {w.value(1)}) & {w.d.pick(1, 2, 3)})" for _ in range(3))
    joined = f"{first} {w.d.pick('&&', '||')} {second} {w.d.pick('&&', '||')} {third}"
    return w.d.pick(f"if ({joined}) {{ {w.block()} }}", f"mine[4] += {first} ? {second} : ({third}, {w.variable}++);")


def _early_return(w: Writer) -> str:
    return w.loop(f"if {w.test()} {{ mine[0] = {w.value()}; return; }} {w.block()}")


def _signed_guards(w: Writer) -> str:
    x, limit = w.d.pick("(int)get_global_id(0)", "(int)get_local_id(0)"), f"(int)n + {w.d.randint(0, 12)}"
    guard = w.d.pick(
        f"{limit} - {x} > -(int)n", f"{x} - (int)n < {limit}", f"{x} >= {limit}", f"2 * {x} + 1 <= {limit}"
    )
    return f"if (!({guard})) return;"


def _local_exchange(w: Writer) -> str:
    d, tile, group = w.d, w.shared("uint", w.group), w.group
    other = d.pick(f"(me + {d.randint(1, 5)}) % {group}", f"{group - 1} - me", f"(me * 3 + 1) % {group}", "0")
    again = f"{tile}[me] = held; {LOCAL} {w.variable} += {tile}[{d.pick('me', other)}]; {LOCAL}"
    use = d.pick(again, f"{w.variable} ^= held;")
    return f"{tile}[me] = {w.value(1)}; {LOCAL} uint held = {tile}[{other}]; {LOCAL} {use}"


def _reduction(w: Writer) -> str:
    tile, span = w.shared("uint", w.group), w.fresh("span")
    step = f"if (me % (2 * {span}) == 0 && me + {span} < {w.group}) {tile}[me] += {tile}[me + {span}];"
    tree = f"for (uint {span} = 1; {span} < {w.d.pick(w.group, f'{w.group} + zero')}; {span} *= 2) {{ {step} {LOCAL} }}"
    return f"{tile}[me] = {w.value(1)}; {LOCAL} {tree} {w.variable} += {tile}[0]; {LOCAL}"


def _uniform_barriers(w: Writer) -> str:
    condition = w.d.pick("n > 1", "n == 0", "get_group_id(0) & 1")
    inner = f"{w.block(uniform=True)} {w.nested('global-exchange')}"
    return w.d.pick(
        w.loop(inner, True),
        f"if ({condition}) {{ {inner} }} else {{ {w.plain()} {LOCAL} }}",
        w.loop(f"if ({condition}) {{ {inner} }} {w.plain()}", True),
        w.loop(f"{inner} if ({condition}) {w.d.pick('break', 'continue')}; {w.plain()}", True),
    )


def _global_exchange(w: Writer) -> str:
    neighbour = f"(mine - {WORDS} * me)[{WORDS} * ((me + 1) % {w.group}) + 15]"
    return f"mine[15] = {w.value()}; {GLOBAL} {w.variable} += {neighbour}; {GLOBAL}"


def _private_across_barrier(w: Writer) -> str:
    kind, size = w.d.pick("uchar", "ushort", "uint", "ulong"), w.d.pick(3, 4, 17)
    start = f"{kind} kept[{size}] = {{a, b}}; uint4 quad = (uint4)(a, b, c, d) * me; uint *held = c & 1 ? &a : &b;"
    return f"{start} kept[d % {size}] += c; {LOCAL} *held += kept[c % {size}] + quad.y - quad.w;"


def _reals_across_barrier(w: Writer) -> str:
    start = "float x = a & 7, y = b & 7, z = me & 31, p = fma(z, y, x), q = fma(-z, y, x);"
    return f"{start} {LOCAL} mine[6] = as_uint(fma(z, q, p) + 0.5f); mine[7] = as_uint(fma(-z, q, p) + 0.5f);"


def _untaken_barrier(w: Writer) -> str:
    return w.loop(f"mine[4] += {w.value(1)}; if (zero) {w.d.pick(LOCAL, GLOBAL)}")


def _unreached_loop(w: Writer) -> str:
    tile = w.shared("uint", 1)
    search = "for (int k = 0; k < 2; k++) if (in[k] == zero && in[k + 1] == zero) { mine[6] = 1; for (;;) {} }"
    return f"if (me == 0) {{ {tile}[0] = a; {search} }} {LOCAL} b += {tile}[0]; {LOCAL}"


def _long_loop(w: Writer) -> str:
    return f"if (id == 0) for (uint k = 0; k < 70000 + n; k++) if (in[k & 7] != zero) {w.variable} += k;"


def _vector_access(w: Writer) -> str:
    width, start = w.d.pick(2, 3, 4, 4), w.d.pick(4, 4, 5, 0)
    value = f"(uint{width})({', '.join(w.value(1) for _ in range(width))})"
    store = w.d.pick(
        f"vstore{width}({value}, 0, mine + {start});",
        f"((global uint4 *)mine)[1].{w.d.pick('xz', 'wy', 'hi')} = (uint2)(a, b);",
    )
    use = f"{w.variable} += mine[{start + w.d.randrange(2)}] + vload2(0, mine + 5).y;"
    return f"mine[{start}] = {w.value()}; {store} {use}"


def _stored_pointers(w: Writer) -> str:
    stores = f"pointers[a & 1][0] = {w.value()}; vstore2((uint2)(c, d), 0, pointers[b & 1]);"
    return f"global uint *pointers[2] = {{mine + 4, mine + 6}}; {stores} {w.variable} += *pointers[c & 1];"


def _private_arrays(w: Writer) -> str:
    kind, rows, size = w.d.pick("uint", "uint", "uchar", "ushort", "ulong"), w.d.pick(1, 3), w.d.pick(3, 4, 17, 64)
    update = w.loop(f"array[{w.value(0)} % {rows}][{w.value(1)} % {size}] += {w.value(1)};")
    return f"{kind} array[{rows}][{size}] = {{{{a, b}}}}; {update} {w.variable} += array[d % {rows}][c % {size}];"


def _calls(w: Writer) -> str:
    helper = w.fresh("helper")
    head = f"{w.d.pick('', 'static ', 'static inline ', '__attribute__((noinline)) ')}uint {helper}"
    search = w.loop(f"if {w.test()} return {w.value()}; *p += {w.value(1)};")
    w.define(f"{head}(uint a, uint b, uint *p, uint me, uint id, uint n) {{ uint c = *p, d = a; {search} return d; }}")
    return f"uint got = {helper}({w.value(1)}, {w.value(1)}, &{w.variable}, me, id, n); {w.variable} ^= got;"


def _division(w: Writer) -> str:
    """Compilers turn a constant divisor into shifts or a product, in another way for each type."""
    d, steps = w.d, []
    for kind in ("int", d.choice(INTEGERS)):
        power, odd = 1 << d.randint(1, d.pick(6, 30)), d.pick(3, 7, 10, 100, 641, 65537)
        for divisor in (power, odd, d.pick(-power, -odd, "(int)n")):
            x, sign = w.fresh("x"), d.choice("/%")
            uses = f"{w.variable} += {x} / {divisor}; {w.variable} ^= {x} % {divisor}; {x} {sign}= {divisor}; d += {x};"
            steps.append(f"{kind} {x} = {w.variable} * 2654435761u; {uses}")
    return f"{' '.join(steps)} {w.variable} ^= {w.value(1)} {d.choice('/%')} ({w.value(1)} | 1);"


def _dropped_division(w: Writer) -> str:
    return "int divisor = in[id] & 3, quotient = (int)(a & 0xffff) / divisor; b += select(quotient, -1, divisor == 0);"


CONTROL = {
    "branches": Construct(_branches, "if and else"),
    "loops": Construct(_loops, "break or continue in a loop"),
    "while": Construct(_while, "a while or do loop"),
    "counted-loops": Construct(_counted_loops, "a counted loop"),
    "switch": Construct(_switch, "a switch in a loop"),
    "goto": Construct(_goto, "goto"),
    "short-circuits": Construct(_short_circuits, "side effects in conditions"),
    "calls": Construct(_calls, "a call that returns from a loop"),
    "early-return": Construct(_early_return, "a return from a loop", returns=True),
}
MEMORY = {
    "vector-and-scalar-access": Construct(_vector_access, "vector and scalar accesses to the same memory"),
    "stored-pointers": Construct(_stored_pointers, "an array of pointers"),
    "private-arrays": Construct(_private_arrays, "a private array"),
    "division": Construct(_division, "integer division"),
}
BARRIERS = {
    "local-exchange": Construct(_local_exchange, "an exchange through local memory", waits=True, room=3),
    "global-exchange": Construct(_global_exchange, "an exchange through global memory", waits=True, room=3),
    "private-across-barrier": Construct(_private_across_barrier, "private data across a barrier", waits=True, room=3),
    "reduction": Construct(_reduction, "a tree of sums in local memory", waits=True, room=FULL_KERNEL),
    "barriers-under-conditions": Construct(
        _uniform_barriers, "a barrier in a uniform branch or loop", waits=True, room=FULL_KERNEL
    ),
}
RARE = {
    "signed-guards": Construct(_signed_guards, "a signed guard on the work-item's ID", returns=True, room=FULL_KERNEL),
    "reals-across-barrier": Construct(_reals_across_barrier, "floats across a barrier", waits=True, room=3),
    "untaken-barrier": Construct(_untaken_barrier, "a barrier that is not reached", room=FULL_KERNEL),
    "dropped-division-by-zero": Construct(_dropped_division, "an unused division by zero", room=FULL_KERNEL),
    "long-loop": Construct(_long_loop, "a loop of 70,000 rounds"),
    "unreached-endless-loop": Construct(
        _unreached_loop, "an endless loop that is not reached", waits=True, room=FULL_KERNEL
    ),
}
"""They have few forms, so they are tried less often, and not mixed with others."""
CONSTRUCTS = CONTROL | MEMORY | BARRIERS | RARE


def generate(d: Dice, profile: Profile, index: int) -> Batch:
    shape, names = kernels.group_shape(d, profile), list(BARRIERS)
    names += [name for name, one in (CONTROL | MEMORY).items() for _ in range(LIGHT_TESTS if not one.returns else 2)]
    names += list(RARE)[index % 2 :: 2] if index < 4 or d.chance(0.3) else []
    recipes = [
        Recipe(CONSTRUCTS, (name,), d.getrandbits(64), str(at), prod(shape), profile, d.randint(1, 2))
        for at, name in enumerate(names)
    ]
    return kernels.batch_of(d, recipes, shape, "-cl-opt-disable" if index > 3 and d.chance(0.15) else "")
