"""The predefined macros that each compiler sets for itself, and the other values that they may have.

OpenCL C, "Preprocessor Directives and Macros", fixes an extension's macro only if the extension adds to the language,
and a version's macro only from that version on. The judge tries the other values before it blames a driver.
"""

import re
from collections.abc import Iterable, Iterator

from clverdict.compiler.frontend import Source
from clverdict.compiler.prelude import FLOAT_ATOMICS, device_macros
from clverdict.compiler.target import Target, language_of
from clverdict.findings.facts.build import Concern, Why

Choices = dict[str, tuple[str | None, ...]]
"""The values that each macro may have besides ours. None leaves it undefined."""

CONDITION = re.compile(rb"^[ \t]*#[ \t]*(?:el)?if(?:\\\r?\n|.)*", re.M)
VENDOR_MACRO = re.compile(
    r"__(?:NV|CUDA|AMD|amd|gfx|POCL|pocl|INTEL|SPIR|spir|clang|llvm|x86|GNUC|APPLE|CPU|GPU|AVX|SSE|ARM|has_|STDC"
    r"|OPTIMIZE|FINITE_MATH|ROUNDING_MODE|BYTE_ORDER|LP64|linux|unix)\w*|POCL_\w+|_WIN(?:32|64)"
)
IN_THE_LANGUAGE = re.compile(
    r"cl_khr_(fp16|fp64|byte_addressable_store|\w+_atomics|3d_image_writes|extended_bit_ops|integer_dot_product)"
)
"""Extensions whose macro every version of the language has on a device that lists them."""
IN_THE_LANGUAGE_FROM_2_0 = re.compile(r"cl_khr_(subgroup\w+|depth_images|mipmap_image\w*)")
VALUES: Choices = {
    "FP_ILOGB0": ("(-INT_MAX)",),
    "FP_ILOGBNAN": ("INT_MIN",),
    "NAN": ('(__builtin_nanf("0x3fffff"))',),  # Any NaN is allowed. This is for tables; a computed one has slack.
}


def _tested(texts: Iterable[bytes]) -> set[str]:
    """The names that some conditional directive holds, even one that the preprocessor skips."""
    found = set()
    for text in texts:
        conditions = b" ".join((*CONDITION.findall(text), *re.findall(rb"\bdefined[ \t(]+\w+", text)))
        found |= set(re.findall(rb"\w+", re.sub(rb"/\*.*?\*/", b" ", conditions)))
    return {name.decode() for name in found}


def _is_built_in(name: str) -> bool:
    """A compiler may make any built-in function a macro."""
    if not name.islower() or name in ("if", "ifdef", "ifndef", "elif", "defined") or name.startswith(("cl_", "_")):
        return False
    from clverdict.compiler import builtins  # it is slow to import

    return name.startswith("as_") or builtins.is_known(name)


def vendor_macros(source: Source) -> Iterator[Concern]:
    """Their values cannot be listed."""
    for name in sorted(_tested(source.texts)):
        if VENDOR_MACRO.fullmatch(name) or _is_built_in(name):
            yield Concern(Why.VENDOR_MACRO, name)


def choices(source: Source, target: Target) -> Choices:
    language, ours = language_of(source.options, target), device_macros(target, source.options)
    found = {
        name: values
        for name, values in VALUES.items()
        if any(re.search(rb"\b%b\b" % name.encode(), text) for text in source.texts)
    }
    if target.version > 200 and any(b"__OPENCL_VERSION__" in text for text in source.texts):
        found["__OPENCL_VERSION__"] = tuple(str(each) for each in (210, 220, 300, 310) if each != target.version)
    for name in sorted(_tested(source.texts)):
        fixed = IN_THE_LANGUAGE.fullmatch(name) or (language >= 200 and IN_THE_LANGUAGE_FROM_2_0.fullmatch(name))
        optional = name.startswith(("cl_", "cles_")) and not (fixed and name in ours)
        is_loose_feature = name.startswith("__opencl_c_") and (language < 300 or name in FLOAT_ATOMICS)
        if optional or name.startswith("FP_FAST_FMA") or is_loose_feature:
            found[name] = (None,) if name in ours else ("1",)
        elif (version := re.fullmatch(r"CL_VERSION_(\d)_(\d)", name)) and int(f"{version[1]}{version[2]}0") > language:
            found[name] = (None, f"{version[1]}{version[2]}0")
        elif name == "NULL" and language < 200:
            found[name] = (None,)
    return found
