"""Makes the text of a launch's printf calls, and holds each format to OpenCL C, "printf Format String"."""

import ctypes
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from clverdict.compiler.plan import POINTER, REAL, WHOLE
from clverdict.findings import Facts, Finding, Severity
from clverdict.findings.facts.build import Why
from clverdict.findings.facts.builtins import BadFormat, FormatFlaw, LongConversion, OwnSpelling
from clverdict.findings.facts.gaps import TooMuchOutput
from clverdict.reference.launch.conversions import converted
from clverdict.reference.launch.places import finding_at, trail_of
from clverdict.reference.launch.prepared import PRINTED_WORDS, Prepared

CONVERSION = re.compile(rb"%([-+ #0]*)(\d*)(\.\d*)?(?:v(\d*))?(hh|hl|h|ll|l|[jztL])?(.|$)", re.S)
LENGTH_BITS = {b"hh": 8, b"h": 16, b"hl": 32, b"l": 64}
SURE_WIDTH, MAX_WIDTH = 4095, 1 << 16
"""What every implementation must print for one conversion, and the most that we do."""
MAX_TEXT = 1 << 30
KINDS = dict.fromkeys(b"diouxXc", WHOLE) | dict.fromkeys(b"fFeEgGaA", REAL) | dict.fromkeys(b"sp", POINTER)


class Argument(NamedTuple):
    kind: int
    bits: int
    lanes: int
    is_literal: int

    @property
    def type_name(self) -> str:
        if self.kind == POINTER:
            return ""
        names = (
            {8: "char", 16: "short", 32: "int", 64: "long"}
            if self.kind == WHOLE
            else {16: "half", 32: "float", 64: "double"}
        )
        return names.get(self.bits, "int") + (str(self.lanes) if self.lanes > 1 else "")


class Conversion(NamedTuple):
    flags: bytes
    width: int
    precision: int | None
    letter: bytes
    bits: int
    shown: str
    is_literal: bool
    """Its argument is."""
    is_undefined: bool
    """It has a part that its letter does not take."""


@dataclass
class Printout:
    pieces: list[bytes] = field(default_factory=list)
    """The text of each call."""
    items: set[tuple[int, int]] = field(default_factory=set)
    certain: bool = True
    """Every driver must print these very characters."""
    known: bool = True
    """Every driver must make these very calls."""
    spoiled: bool = False
    """A fault may have changed it."""

    @property
    def text(self) -> bytes:
        return b"".join(self.pieces)

    def extend(self, later: "Printout") -> None:
        self.pieces += later.pieces
        self.items |= later.items
        self.certain, self.known = self.certain and later.certain, self.known and later.known
        self.spoiled |= later.spoiled


class FormatError(Exception):
    def __init__(self, flaw: FormatFlaw, conversion: str = "", argument: str = "") -> None:
        self.facts = BadFormat(flaw, conversion, argument)


def _conversion(found: re.Match[bytes], argument: Argument | None, size_bits: int) -> Conversion:
    flags, width, precision, lanes, length, letter = found.groups(b"")
    shown, kind = found[0].decode(errors="replace"), KINDS.get(letter[0]) if letter else None
    lengths = LENGTH_BITS | {b"z": size_bits, b"t": size_bits} if size_bits and not lanes else LENGTH_BITS
    if (
        kind is None
        or (length and length not in lengths)
        or (found[4] is not None and lanes not in (b"2", b"3", b"4", b"8", b"16"))
    ):
        raise FormatError(FormatFlaw.UNKNOWN, shown)
    if lanes and (not length or letter in b"csp"):
        raise FormatError(FormatFlaw.VECTOR_WITHOUT_LENGTH, shown)
    if not lanes and length == b"hl":
        raise FormatError(FormatFlaw.SCALAR_WITH_HL, shown)
    if not argument:
        raise FormatError(FormatFlaw.NO_ARGUMENT, shown)
    bits = lengths.get(length, 32)
    sized = argument.bits == bits if lanes else kind != WHOLE or (argument.bits == 64) == (bits == 64)
    if argument.kind != kind or argument.lanes != int(lanes or 1) or not sized:
        raise FormatError(FormatFlaw.MISMATCH, shown, argument.type_name)
    is_undefined = (
        (b"#" in flags and letter in b"diucsp")
        or (b"0" in flags and letter in b"csp")
        or (bool(precision) and letter in b"cp")
        or (bool(length) and not lanes and letter not in b"diouxX")
    )
    digits = min(int(precision[1:] or 0), MAX_WIDTH) if precision else None
    least = min(int(width or 0), MAX_WIDTH)
    return Conversion(flags, least, digits, letter, bits, shown, bool(argument.is_literal), is_undefined)


@lru_cache(maxsize=1024)
def parse(text: bytes, arguments: tuple[Argument, ...], size_bits: int) -> list[bytes | Conversion]:
    """`size_bits` is the width of `%zu`, or 0 in a language that lacks it."""
    parts: list[bytes | Conversion] = []
    remaining, end = iter(arguments), 0
    for found in CONVERSION.finditer(text):
        parts.append(text[end : found.start()])
        parts.append(b"%" if found[0] == b"%%" else _conversion(found, next(remaining, None), size_bits))
        end = found.end()
    return [*parts, text[end:]]


def _format(conversion: Conversion, value: int | bytes) -> bytes:
    flags, width, precision, letter = conversion[:4]
    passed: float | bytes = value
    if isinstance(value, int) and letter in b"fFeEgGaA":
        passed = struct.unpack("d", struct.pack("Q", value))[0]
    elif isinstance(value, int):
        bits = 64 if letter == b"p" else conversion.bits
        value &= (1 << bits) - 1
        passed = value - (value >> bits - 1 << bits) if letter in b"di" else value
    return converted(flags, width, precision, letter, passed)


def _string(prepared: Prepared, allocation: int, offset: int) -> bytes:
    entry = prepared.entry_at(allocation)
    if not entry.storage or entry.storage.number or not 0 <= offset < entry.size:
        raise FormatError(FormatFlaw.NO_LITERAL)
    return bytes(entry.storage.data[offset:]).split(b"\0")[0]


class _Printer:
    def __init__(self, prepared: Prepared) -> None:
        self._prepared, self._executable = prepared, prepared.request.executable
        self._kernel = prepared.request.signature.name
        has_sizes = any(self._executable.language_of(unit.source) >= 310 for unit in self._executable.units)
        self._size_bits = self._executable.target.address_bits if has_sizes else 0
        prints_own_text = any(concern.why is Why.PRINTS_OWN_TEXT for concern in self._executable.concerns)
        self.printout = Printout(known=not prints_own_text)
        self.findings: dict[tuple[int, str], Finding] = {}
        self.size = 0

    def _find(self, site: int, facts: Facts, severity: Severity) -> None:
        if known := self.findings.get((site, f"{facts.rule} {severity}")):
            known.count += 1
        else:
            trail = trail_of(self._executable, self._kernel, self._prepared.plan.sites[site])
            finding = finding_at(facts, self._executable, self._kernel, trail, severity=severity)
            self.findings[site, f"{facts.rule} {severity}"] = finding

    def _leave_open(self, site: int, facts: Facts) -> None:
        self.printout.known = False
        self._find(site, facts, "warning")

    def _convert(self, site: int, conversion: Conversion, words: list[int]) -> bytes:
        letter, shown = conversion.letter, conversion.shown
        if conversion.is_undefined:
            self._leave_open(site, BadFormat(FormatFlaw.USELESS_PART, shown))
        if max(conversion.width, 0 if letter == b"s" else conversion.precision or 0) > SURE_WIDTH:
            self._leave_open(site, LongConversion(shown, SURE_WIDTH))
        if letter == b"s":
            string = _string(self._prepared, *words)
            if not conversion.is_literal:
                self._leave_open(site, BadFormat(FormatFlaw.NOT_QUITE_LITERAL, shown))
            return _format(conversion, string)
        if letter == b"p":
            words = [self._prepared.entry_at(words[0]).address + words[1]]
        text, is_real = b",".join(_format(conversion, lane) for lane in words), letter in b"fFeEgG"
        if letter in b"paA" or (is_real and re.search(rb"(?i)nan|inf", text)):
            self._leave_open(site, OwnSpelling(shown, text.decode().strip()))
        if is_real and re.search(rb"[1-9][\d.]{18}", text):  # the rounding of digits beyond the 17th is open
            self.printout.certain = False
        return text

    def print(self, site: int, words: Iterator[int]) -> None:
        numbers = self._prepared.plan.sites[site].numbers
        arguments = [Argument(*numbers[at : at + 4]) for at in range(0, len(numbers), 4)]
        values = iter([[next(words) for _ in range(2 if one.kind == POINTER else one.lanes)] for one in arguments])
        try:
            parts = parse(_string(self._prepared, *next(values)), tuple(arguments[1:]), self._size_bits)
            pieces = [part if isinstance(part, bytes) else self._convert(site, part, next(values)) for part in parts]
            self.printout.pieces.append(b"".join(pieces))
            self.size += len(self.printout.pieces[-1])
        except FormatError as error:
            self._find(site, error.facts, "error")


def _too_much(prepared: Prepared, findings: list[Finding]) -> Printout:
    findings.append(Finding(TooMuchOutput(), kernel=prepared.request.signature.name))
    return Printout(spoiled=True)


def collect(prepared: Prepared, findings: list[Finding]) -> Printout:
    printed, printer = prepared.core.printed, _Printer(prepared)
    if printed.count > PRINTED_WORDS:
        return _too_much(prepared, findings)
    printout = printer.printout
    words = iter(memoryview(ctypes.string_at(printed.words, 8 * printed.count)).cast("Q"))
    for site in words:
        printout.items.add((next(words), next(words)))
        printout.certain &= not next(words)
        printer.print(site, words)
        if printer.size > MAX_TEXT:
            return _too_much(prepared, findings)
    findings += printer.findings.values()
    if prepared.tier == "judge":
        printout.known &= not prepared.doubted_sites()
    return printout
