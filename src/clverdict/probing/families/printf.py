"""printf: conversions, flags, widths, vectors, and text around them."""

from clverdict.probing.builder import Batch, Builder, Dice, Part, seeded
from clverdict.reference.profile import Profile

LENGTHS = {"char": "hh", "short": "h", "int": "hl", "long": "l", "float": "hl"}
FEATURES = ["integers", "reals", "vectors", "strings", "percent-sign", "text-around-vectors", "many-items"]
FEATURES += ["excess-argument", "special-reals"]


def _integer(d: Dice) -> tuple[str, str]:
    kind, letter = d.pick("int", "int", "long", "short", "char"), d.choice("diuxXo")
    flags = d.pick("", "", "-", "0", "+" if letter in "di" else "#" * (letter != "u"))
    length = LENGTHS[kind].replace("hl", "")
    return (
        f"%{flags}{d.pick('', 3, 12)}{d.pick('', '', '.5')}{length}{letter}",
        f"({'u' * (letter not in 'di')}{kind})(in[{d.randrange(8)}] * {d.pick(1, 1, 0, 77777777)}L)",
    )


def _real(d: Dice) -> tuple[str, str]:
    return (
        f"%{d.pick('', '', '-', '+', '0')}{d.pick('', 12)}{d.pick('', '.0', '.3')}{d.choice('feEgG')}",
        f"(in[{d.randrange(8)}] * 4 + 1) * 0.03125f",
    )


def _vector(d: Dice) -> tuple[str, str]:
    kind, lanes = d.choice(list(LENGTHS)), d.pick(2, 3, 4, 8)
    letter = "f" if kind == "float" else d.choice("dux")
    return f"%v{lanes}{LENGTHS[kind]}{letter}", f"convert_{'u' * (letter in 'ux')}{kind}{lanes}(vload{lanes}(0, in))"


def _part(d: Dice, feature: str, name: str) -> Part:
    pieces = {
        "integers": [_integer(d) for _ in range(4)],
        "reals": [_real(d) for _ in range(4)],
        "vectors": [_vector(d)],
        "strings": [(f"%{d.pick('', 9, -9, '.2')}s", '"text"'), ("%c", "'a' + (in[0] & 15)")],
        "percent-sign": [("%d%%", "in[0]")],
        "text-around-vectors": [("before %d", "in[1]"), ("and %v2hld after", "vload2(0, in)")],
        "excess-argument": [("%d and no more", "in[0], in[1]")],
        "special-reals": [(f"%{d.pick('', '+', 8)}{letter}", "-0.0f * (in[0] | 1) * (in[0] | 1)") for letter in "fg"],
        "many-items": [("item %d", "(int)get_global_id(0)")],
    }[feature]
    call = f'printf("{" ".join(text for text, _ in pieces)}\\n", {", ".join(value for _, value in pieces)})'

    def run(d: Dice, b: Builder) -> None:
        values = b.buffer(d.array().integers(-70_000, 70_000, 8).astype("i").tobytes())
        b.launch(b.kernel(name, [values]), *(([48], [16]) if feature == "many-items" else ([1], [1])))
        b.finish()

    return seeded(d, feature, run, f"kernel void {name}(global const int *in) {{ {call}; }}")


def generate(d: Dice, profile: Profile, index: int) -> Batch:
    return Batch([_part(d, feature, f"print{count}") for count, feature in enumerate(FEATURES)])
