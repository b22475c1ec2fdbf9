"""The symbols that an object file needs from elsewhere."""

import struct

_SECTION, _SYMBOL = struct.Struct("<4xI16xQQI20x"), struct.Struct("<I2xH16x")
_SYMBOL_TABLE = 2


def undefined(code: bytes) -> list[str]:
    """Of a 64-bit ELF file."""
    first, count = struct.unpack_from("<Q12xH", code, 0x28)
    sections = [_SECTION.unpack_from(code, first + index * _SECTION.size) for index in range(count)]
    starts = [
        sections[names][1] + name
        for kind, offset, size, names in sections
        if kind == _SYMBOL_TABLE
        for name, section in _SYMBOL.iter_unpack(code[offset : offset + size])
        if name and not section
    ]
    return [code[start : code.index(0, start)].decode() for start in starts]
