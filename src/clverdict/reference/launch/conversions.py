"""One conversion of C's printf. Where C leaves the text open it is glibc's, on any system."""

import math
import struct


def _whole(flags: bytes, precision: int | None, letter: bytes, value: int) -> tuple[bytes, bytes]:
    """Its prefix and its digits."""
    digits = (b"%" + letter) % abs(value) if value or precision != 0 else b""
    digits = digits.rjust(precision or 0, b"0")
    if b"#" in flags and letter == b"o" and not digits.startswith(b"0"):
        digits = b"0" + digits
    return b"0" + letter if b"#" in flags and letter in b"xX" and value else b"", digits


def _hexadecimal(flags: bytes, precision: int | None, value: float) -> bytes:
    field, fraction = divmod(struct.unpack("Q", struct.pack("d", value))[0], 1 << 52)
    exponent, scaled = max(field, 1) - 1023 if value else 0, bool(field) << 52 | fraction
    count = 13 if precision is None else min(precision, 13)
    kept, rest = divmod(scaled, unit := 1 << 4 * (13 - count))
    digits = b"%0*x" % (count + 1, kept + (2 * rest + kept % 2 > unit))
    after = digits[1:].rstrip(b"0") if precision is None else digits[1:].ljust(precision, b"0")
    return b"%s%s%sp%+d" % (digits[:1], b"." if after or b"#" in flags else b"", after, exponent)


def _real(flags: bytes, precision: int | None, letter: bytes, value: float) -> tuple[bytes, bytes]:
    if not math.isfinite(value):
        prefix, digits = b"", b"%f" % value
    elif letter in b"aA":
        prefix, digits = b"0x", _hexadecimal(flags, precision, value)
    else:
        form = b"%#.*" if b"#" in flags else b"%.*"
        prefix, digits = b"", (form + letter) % (6 if precision is None else precision, value)
    return (prefix.upper(), digits.upper()) if letter.isupper() else (prefix, digits)


def converted(flags: bytes, width: int, precision: int | None, letter: bytes, value: float | bytes) -> bytes:
    sign = b"+" if b"+" in flags else b" " if b" " in flags else b""
    takes_zeros = False
    if isinstance(value, bytes):
        prefix, digits = b"", value[:precision]
    elif isinstance(value, float):
        prefix, digits = _real(flags, precision, letter, abs(value))
        prefix, takes_zeros = (b"-" if math.copysign(1, value) < 0 else sign) + prefix, math.isfinite(value)
    elif letter == b"c":
        prefix, digits = b"", bytes([value & 255])
    elif letter == b"p" and not value:
        prefix, digits = b"", b"(nil)"
    else:
        prefix, digits = (
            _whole(b"#", precision, b"x", value) if letter == b"p" else _whole(flags, precision, letter, value)
        )
        prefix, takes_zeros = (b"-" if value < 0 else sign if letter in b"dip" else b"") + prefix, precision is None
    if b"-" in flags:
        return (prefix + digits).ljust(width)
    if b"0" in flags and takes_zeros:
        return prefix + digits.rjust(width - len(prefix), b"0")
    return (prefix + digits).rjust(width)
