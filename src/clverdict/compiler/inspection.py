"""Finds the concerns of a source that compiles: what only the source shows, and no launch could.

It reads clang's warnings, the preprocessed text and the unoptimised IR. So code that the preprocessor drops never
counts, and code that compiles but never runs does. The text is matched by patterns and not parsed: `sizeof` of a
typedef is missed, and so is `as_type` of a `const` variable.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from clverdict.api import paths
from clverdict.cache import cached
from clverdict.compiler import definitions, frontend
from clverdict.compiler.frontend import CONSTRUCTOR, KERNEL_BODY, Diagnostic, Source
from clverdict.compiler.ir.module import NAME, Module
from clverdict.compiler.macros import vendor_macros
from clverdict.compiler.prelude import OWN_TEXTS, SPELT, device_macros
from clverdict.compiler.target import Options, Target, language_of
from clverdict.findings.facts.build import Concern, Why

WARNINGS = {
    **dict.fromkeys(
        (
            *("unsequenced", "integer-overflow", "expansion-to-defined", "embedded-directive"),
            *("builtin-macro-redefined", "unknown-escape-sequence", "implicitly-unsigned-literal", "invalid-pp-token"),
        ),
        Why.UNDEFINED_IN_SOURCE,
    ),
    **dict.fromkeys(("multichar", "four-char-constants", "string-compare"), Why.OPEN_IN_SOURCE),
    **dict.fromkeys(
        (
            *frontend.LENIENT,
            *("incompatible-pointer-types-discards-qualifiers", "compare-distinct-pointer-types", "macro-redefined"),
            *("pointer-integer-compare", "conditional-type-mismatch", "pointer-type-mismatch", "excess-initializers"),
            *("static-in-inline", "static-local-in-inline", "undefined-inline", "undefined-internal", "extra-tokens"),
            *("literal-range", "division-by-zero"),
        ),
        Why.BROKEN_CONSTRAINT,
    ),
}
"""What clang's warnings mean. The others are about style, or about what a launch checks better."""
MOST_OF_A_KIND = 3
"""A source that does a thing once does it everywhere, so only so many places are kept."""

FIRST_OFFERED = {"-cl-fp32-correctly-rounded-divide-sqrt": 120, "-cl-kernel-arg-info": 120, "-g": 200}
FIRST_OFFERED |= {"-cl-uniform-work-group-size": 200, "-cl-no-subgroup-ifp": 210}
NOT_FOR_COMPILERS = ("-cl-strict-aliasing", "-create-library", "-enable-link-options")
VENDOR_MATHS = re.compile(r"fast|unsafe|math|ftz|prec|fp-")

_OPAQUE = r"image[123]d\w*_t|sampler_t|event_t"
WORTH_A_SCAN = re.compile(
    rf"pragma|Pragma|bool|enum|as_\w+\(|memory_order|memory_scope|FP_ILOGB|__OPENCL_VERSION__|{_OPAQUE}|{'|'.join(OWN_TEXTS)}".encode()
)
MAKES_STRINGS = re.compile(rb"#[ \t]*define[ \t]+\w+\((?:\\\r?\n|.)*?(?<!#)#(?!#)")
JUMPS = re.compile(rb"goto|switch")
MARKER = re.compile(r'^# (\d+) "(.*)".*\n', re.M)
LITERAL = re.compile(r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'""")
PRAGMA = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+(.*)", re.M)
HINT = re.compile(r"(no)?unroll|once|message|warning|(end)?region|mark|(clang|GCC) (loop|diagnostic|unroll|warning)")
"""Pragmas that are the implementation's, but that change no result wherever they are known."""
OWN_NUMBER = re.compile(r"([<>]=?|[=!]=)?[\s(]*\((FP_ILOGB0|FP_ILOGBNAN|__OPENCL_VERSION__) \+ (?:[^()]|\([^()]*\))*\)")
COMPARISON = re.compile(r"[\s)]*([<>]|[=!]=)")
SHARED_BOOL = re.compile(r"\b(?:__)?(?:global|constant)\s+(?:const\s+|volatile\s+)*bool\s*\*")
LITERAL_AS_TYPE = re.compile(
    r"""__builtin_astype\(\(\s*(?:(?P<nan>\(__builtin_nanf\(""\)\))|-?\d[\w.]*"""
    r"|\(\s*[a-z]+(?P<before>\d+)\s*\)\s*\((?:\s*+-?\d[\w.]*+\s*+,?)++\))\s*\), [a-z]+(?P<after>\d*)\)"
)
OPTIONAL_IN_3_0 = {
    "memory_order_seq_cst": "__opencl_c_atomic_order_seq_cst",
    "memory_scope_device": "__opencl_c_atomic_scope_device",
    "memory_scope_all_(svm_)?devices": "__opencl_c_atomic_scope_all_devices",
}


def of_options(options: Options, target: Target) -> Iterator[Concern]:
    if options.language and options.language not in target.languages:
        yield Concern(Why.LANGUAGE_NOT_LISTED, f"{options.language / 100:.1f}")
    if options.cxx and (not target.cxx or options.cxx != "CLC++"):  # the extension gives only that spelling
        yield Concern(Why.OPTION_NOT_OFFERED, f"-cl-std={options.cxx}")
    for word in options.foreign:
        yield Concern(Why.VENDOR_MATHS if VENDOR_MATHS.search(word) else Why.VENDOR_OPTION, word)
    for flag in sorted(options.flags):
        lacking = flag == "-cl-fp32-correctly-rounded-divide-sqrt" and not target.exact_division
        if lacking or flag in NOT_FOR_COMPILERS or target.version < FIRST_OFFERED.get(flag, 0):
            yield Concern(Why.OPTION_NOT_OFFERED, flag)
    if "-Werror" in options.flags:
        yield Concern(Why.WARNINGS_ARE_ERRORS)


def from_diagnostic(why: Why, diagnostic: Diagnostic) -> Concern:
    return Concern(why, diagnostic.message, diagnostic.file, diagnostic.line, diagnostic.column)


def _of_warnings(diagnostics: list[Diagnostic]) -> Iterator[Concern]:
    for one in diagnostics:
        if one.option == "macro-redefined" and one.about_prelude:  # not every compiler predefines what we do
            yield from_diagnostic(Why.BEYOND_THE_STANDARD, one)
        elif one.option in WARNINGS:
            yield from_diagnostic(WARNINGS[one.option], one)


def _emptied(literal: re.Match[str]) -> str:
    spelt = re.search(rf"{SPELT}\w+", literal[0])
    return f'"{spelt[0]}"' if spelt else '""'


class _Text:
    """The preprocessed source, without the prelude and with its literals emptied of all but the mark `SPELT`."""

    def __init__(self, preprocessed: str) -> None:
        parts = MARKER.split(preprocessed)
        self._starts: list[int] = []
        self._origins: list[tuple[str, int]] = []
        pieces, length = [], 0
        for line, file, piece in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
            if file != frontend.PRELUDE:
                self._starts.append(length)
                self._origins.append(("" if file == frontend.MAIN_FILE else paths.unrooted(file), int(line)))
                pieces.append(LITERAL.sub(_emptied, piece))
                length += len(pieces[-1])
        self.text = "".join(pieces)

    def concern(self, why: Why, subject: str, offset: int) -> Concern:
        index = bisect_right(self._starts, offset) - 1
        file, line = self._origins[index]
        return Concern(why, subject, file, line + self.text.count("\n", self._starts[index], offset))

    def is_printed(self, offset: int) -> bool:
        """Whether this is an argument of printf, as it stands."""
        statement = self.text[self.text.rfind(";", 0, offset) + 1 : offset]
        after = self.text[offset : offset + 80]
        return bool(re.search(r"\bprintf\s*\((?:[^()]|\([^()]*\))*$", statement)) and not re.match(r"\w+\s*\[", after)


def _of_pragmas(text: _Text, extensions: list[str]) -> Iterator[Concern]:
    for found in PRAGMA.finditer(text.text):
        words = found[1].strip()
        if extension := re.match(r"OPENCL\s+EXTENSION\s+(\w+)\s*:\s*(enable|disable)$", words):
            if extension[2] == "enable" and extension[1] not in extensions:
                yield text.concern(Why.MISSING_EXTENSION, extension[1], found.start(1))
        elif HINT.match(words):
            yield text.concern(Why.BEYOND_THE_STANDARD, f"#pragma {words}", found.start(1))
        elif not re.match(r"OPENCL\s+FP_CONTRACT\s+(ON|OFF|DEFAULT)$", words):
            yield text.concern(Why.OWN_PRAGMA, words, found.start(1))


def _of_own_values(text: _Text) -> Iterator[Concern]:
    for found in re.finditer(rf"\b({'|'.join(OWN_TEXTS)})\b", text.text):
        why = Why.PRINTS_OWN_TEXT if text.is_printed(found.start()) else Why.OWN_VALUE
        yield text.concern(why, found[1], found.start())
    for name in re.finditer(r"\((?:FP_ILOGB0|FP_ILOGBNAN|__OPENCL_VERSION__) ", text.text):
        use = OWN_NUMBER.search(text.text, max(name.start() - 8, 0))
        if use and not use[1] and not COMPARISON.match(text.text, use.end()):  # they are there to be compared with
            yield text.concern(Why.OWN_VALUE, use[2], name.start())


def _of_spellings(text: _Text) -> Iterator[Concern]:
    for found in re.finditer(rf'"{SPELT}(\w+)"', text.text):
        why = Why.PRINTS_OWN_TEXT if text.is_printed(found.start()) else Why.OWN_VALUE
        yield text.concern(why, f"the spelling of {found[1]}", found.start())


def _of_types(text: _Text) -> Iterator[Concern]:
    variables = set(re.findall(rf"\b(?:bool|{_OPAQUE})\s+(\w+)\s*[=;,)]", text.text))
    for found in re.finditer(r"\bsizeof\b\s*(?:\(\s*((?:enum\s+)?\w+)\s*\)|(\w+)\b(?!\s*[\[.(]|\s*->))", text.text):
        if (name := found[1] or found[2]) in variables or re.fullmatch(rf"bool|enum\s.*|{_OPAQUE}", name):
            yield text.concern(Why.OWN_SIZE, name, found.start())
    for found in SHARED_BOOL.finditer(text.text):
        yield text.concern(Why.OWN_SIZE, "bool", found.start())
    depth = before = 0
    for found in re.finditer(r"\bsampler_t\s+(?:const\s+)?(\w+)\s*=", text.text):
        depth += text.text.count("{", before, found.start()) - text.text.count("}", before, found.start())
        before = found.start()
        if depth > 1:
            yield text.concern(Why.INNER_SAMPLER, found[1], found.start())


def _of_constants(text: _Text) -> Iterator[Concern]:
    """clang folds `as_type` of a literal, so the IR does not show it."""
    for found in LITERAL_AS_TYPE.finditer(text.text):
        before, after = int(found["before"] or 1), int(found["after"] or 1)
        if found["nan"]:
            yield text.concern(Why.OWN_VALUE, "the bits of NAN", found.start())
        elif before != after and (before, after) != (4, 3):
            yield text.concern(Why.OTHER_LANES, f"{before} to {after}", found.start())


def _of_atomics(text: _Text, macros: list[str]) -> Iterator[Concern]:
    for name, feature in OPTIONAL_IN_3_0.items():
        if feature not in macros and (found := re.search(rf"\b{name}\b", text.text)):
            yield text.concern(Why.MISSING_EXTENSION, feature, found.start())


def _of_text(source: Source, target: Target) -> Iterator[Concern]:
    if any(map(WORTH_A_SCAN.search, source.texts)):
        text = _Text(frontend.preprocess_to_scan(source, target))
        macros = device_macros(target, source.options)
        yield from _of_pragmas(text, macros)
        if language_of(source.options, target) >= 300:
            yield from _of_atomics(text, macros)
        yield from _of_own_values(text)
        yield from _of_types(text)
        yield from _of_constants(text)
    if any(map(MAKES_STRINGS.search, source.texts)):
        yield from _of_spellings(_Text(frontend.preprocess_to_scan(source, target, "spell")))
    yield from vendor_macros(source)


class _Calls:
    """Who calls whom, among the functions of one unit."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.callees = {
            name: module.functions.keys() & re.findall(rf"call [^@\n]*@({NAME})\(", function.body)
            for name, function in module.functions.items()
        }

    @cached_property
    def reached(self) -> dict[str, list[str]]:
        """The functions that can run, each with the kernels that reach it. Without kernels, it is a library."""
        functions = self.module.functions
        kernels = [name for name, function in functions.items() if " spir_kernel " in function.header]
        reached: dict[str, list[str]] = {} if kernels else {name: [] for name in functions}
        for kernel in kernels:
            pending = [kernel]
            while pending:
                if kernel not in (reaching := reached.setdefault(name := pending.pop(), []))[-1:]:
                    reaching.append(kernel)
                    pending += self.callees[name]
        return {name: reached[name] for name in functions if name in reached}

    def concern(self, why: Why, subject: str, function: str, line: str) -> Concern:
        """`line` is the instruction or the header of the function."""
        reference = re.search(r"!dbg (!\d+)", line)
        place = self.module.location(reference[1]) if reference else None
        concern = Concern(why, subject.removeprefix(KERNEL_BODY), kernels=tuple(self.reached[function]) or None)
        return replace(concern, file=place.file, line=place.line, column=place.column) if place else concern


def _lanes(kind: str) -> int:
    return int(kind[1:].split()[0]) if kind.startswith("<") else 1


def _of_code(module: Module, may_jump: bool) -> Iterator[Concern]:
    calls = _Calls(module)
    try:
        TopologicalSorter({name: calls.callees[name] for name in calls.reached}).prepare()
    except CycleError as cycle:
        callee, caller = cycle.args[1][:2]
        lines = (line for line in module.functions[caller].body.splitlines() if f"@{callee}(" in line)
        yield calls.concern(
            Why.RECURSION, module.source_name(module.functions[callee].header) or callee, caller, next(lines)
        )
    if "@llvm.global_ctors" in module.text or any(name.startswith(CONSTRUCTOR) for name in module.functions):
        yield Concern(Why.CONSTRUCTORS)
    for name in calls.reached:
        header, body = module.functions[name].header, module.functions[name].body
        if found := re.search(r"@__(?:enqueue_kernel|get_kernel)_.*", body):
            yield calls.concern(Why.ENQUEUES, "", name, found[0])
        if " spir_kernel " not in header and (reserved := definitions.reserved_name(name)):
            yield calls.concern(Why.RESERVED_NAME, reserved, name, header)
        if may_jump and definitions.is_irreducible(body):
            yield calls.concern(Why.IRREDUCIBLE, module.source_name(header) or name, name, header)
        if header.startswith("define available_externally"):
            yield calls.concern(Why.PLAIN_INLINE, name, name, header)
        for found in re.finditer(r"%astype\d* = bitcast (<[^>]*>|\w+) \S+ to (<[^>]*>|\w+).*", body):
            if (before := _lanes(found[1])) != (after := _lanes(found[2])):
                yield calls.concern(Why.OTHER_LANES, f"{before} to {after}", name, found[0])
        for found in re.finditer(r"%astype\d* = shufflevector <3 x.*", body):
            yield calls.concern(Why.OTHER_LANES, "3 to 4", name, found[0])


def _first_of_each_kind(concerns: list[Concern]) -> list[Concern]:
    """The first that is kept of a kind also stands for the kernels of those that are dropped."""
    kinds: dict[Why, list[Concern]] = {}
    for concern in concerns:
        kept = kinds.setdefault(concern.why, [])
        first = kept[0] if kept else concern
        if len(kept) < MOST_OF_A_KIND and all((one.file, one.line) != (concern.file, concern.line) for one in kept):
            kept.append(concern)
        elif first.kernels and concern.kernels:
            kept[0] = replace(first, kernels=tuple(sorted({*first.kernels, *concern.kernels})))
    return [concern for kept in kinds.values() for concern in kept]


def concerns_of(source: Source, target: Target, output: frontend.Output) -> list[Concern]:
    def find() -> list[Concern]:
        of_code = _of_code(Module(output.ir or ""), any(map(JUMPS.search, source.texts)))
        return _first_of_each_kind([*_of_warnings(output.diagnostics), *_of_text(source, target), *of_code])

    in_source = cached(("ir", "concerns", frontend.cache_key(source, target)), list[Concern], find)
    return [*in_source, *of_options(source.options, target)]
