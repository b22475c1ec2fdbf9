"""Words for faulty calls of built-in functions."""

from typing import NamedTuple

from clverdict.findings import Finding
from clverdict.findings.facts.builtins import (
    BadBlock,
    BadFormat,
    BlockFlaw,
    Breach,
    FormatFlaw,
    LongConversion,
    OutsideDomain,
    OwnSpelling,
)
from clverdict.findings.rules.rule import in_api, in_c, in_spirv
from clverdict.report.words.kernel import who
from clverdict.report.words.words import Words, words

FLAWS = {
    FormatFlaw.UNKNOWN: "`{0}` is no conversion of OpenCL C",
    FormatFlaw.VECTOR_WITHOUT_LENGTH: (
        "`{0}` is a vector conversion, which needs a length modifier (hh, h, hl or l) and a numeric letter"
    ),
    FormatFlaw.SCALAR_WITH_HL: "`{0}` has the modifier hl, which is only for vectors",
    FormatFlaw.NO_ARGUMENT: "there is no argument for `{0}`",
    FormatFlaw.MISMATCH: "`{0}` does not fit its argument, which is {1}",
    FormatFlaw.NO_LITERAL: "a format or an argument of `%s` is no string literal",
    FormatFlaw.USELESS_PART: "`{0}` has a flag, a precision or a length that is undefined with its letter",
    FormatFlaw.NOT_QUITE_LITERAL: "the argument of `{0}` is a constant string, but not itself a literal",
}


BLOCK_FLAWS = {
    BlockFlaw.PARTIAL_SUB_GROUP: "is called by a sub-group that is smaller than the largest",
    BlockFlaw.WIDE_PIXELS: "is called on an image whose pixels have more than 4 bytes",
    BlockFlaw.WITHIN_A_WORD: "writes an image from a byte that is no multiple of 4",
    BlockFlaw.MISALIGNED: "is called on memory whose host address, origin or row pitch is not aligned as blocks need",
}


class _Saying(NamedTuple):
    what: str
    fix: str
    spec: str


COMMON, MATHS, READS = in_c("Common Functions"), in_c("Math Functions"), in_c("Built-in Image Read Functions")
CONVERSIONS, FILTERS = in_c("Out-of-Range Behavior and Saturated Conversions"), in_c("Addressing and Filter Modes")
ULPS, SATURATE = in_c("Relative Error as ULPs"), "Use a convert function with _sat."
NO_UNSAFE = "Keep the operands in range, or build without unsafe maths."
BREACHES = {
    Breach.EMPTY_RANGE: _Saying(
        "has a lower bound above the upper one",
        "Handle the empty range apart, or use min and max.",
        'OpenCL C, "Integer Functions" and "Common Functions"',
    ),
    Breach.NOT_FINITE: _Saying("gets an infinity or a NaN", "Use fmin and fmax.", COMMON),
    Breach.BLEND_BEYOND_ENDS: _Saying(
        "has a weight outside 0 to 1", "Clamp the weight, or write x + (y - x) * a.", COMMON
    ),
    Breach.EDGES_OUT_OF_ORDER: _Saying(
        "gets a NaN, or a first edge that is not below the second", "Order the edges, and subtract from 1.", COMMON
    ),
    Breach.ANGLE_TOO_LARGE: _Saying("gets an angle beyond 65,536", "Reduce the angle, or drop the half_.", MATHS),
    Breach.SQUARES_OVERFLOW: _Saying(
        "has a sum of squares beyond FLT_MAX", "Use normalize.", in_c("Geometric Functions")
    ),
    Breach.FIELD_BEYOND_WORD: _Saying("names bits beyond the word", "", in_c("Extended Bit Operations")),
    Breach.NO_RESULT: _Saying("gets the one value for which it has no result", "Use OpenCL's clz, ctz or abs.", ""),
    Breach.SHIFT_BEYOND_WORD: _Saying(
        "has a count that is not below the width of its type", "Mask the count.", in_spirv("Bit Instructions")
    ),
    Breach.REMAINDER_OF_ZERO: _Saying("divides by zero", "Test the divisor.", in_spirv("Arithmetic Instructions")),
    Breach.NO_SUCH_LANE: _Saying(
        "takes its value from a work-item that the sub-group lacks",
        "Drop the result in the work-items at the sub-group's edge.",
        in_c("Sub-Group Functions"),
    ),
    Breach.INACTIVE_LANE: _Saying(
        "takes its value from a work-item that does not take part",
        "Call it before the branch that parts the two.",
        in_c("Sub-Group Functions"),
    ),
    Breach.INVALID_CLUSTER: _Saying(
        "has a cluster that is no constant power of two, or is larger than the sub-group",
        "",
        in_c("Sub-Group Functions"),
    ),
    Breach.EMPTY_BALLOT: _Saying(
        "gets a ballot with no bit set", "Test the ballot first.", in_c("Built-in Sub-Group Ballot Functions")
    ),
    Breach.BLOCK_BEYOND_EDGE: _Saying(
        "reads beyond the edge of an image, where the edge's own pixel is not repeated",
        "Keep the block inside the image, or use pixels of 4 bytes.",
        'cl_intel_subgroups, "Sub-group Read and Write Functions"',
    ),
    Breach.FINITE_MATHS: _Saying(
        "meets an infinity or a NaN, although the build's options promise that there is none",
        "Avoid the value, or build without -cl-fast-relaxed-math, -cl-finite-math-only and unsafe maths.",
        in_api("Optimization Options"),
    ),
    Breach.RELAXED_POWER: _Saying("is outside its domain under unsafe maths", NO_UNSAFE, ULPS),
    Breach.RELAXED_HYPERBOLIC: _Saying("gets more than 88 under unsafe maths", NO_UNSAFE, ULPS),
    Breach.RELAXED_DIVISOR: _Saying("has a divisor outside 2^-62 to 2^62 under unsafe maths", NO_UNSAFE, ULPS),
    Breach.FILTERED_INTEGERS: _Saying("has a sampler with CLK_FILTER_LINEAR", "Use CLK_FILTER_NEAREST.", READS),
    Breach.SAMPLER_FOR_INTEGER_COORDINATES: _Saying(
        "has integer coordinates, and a linear, normalized or repeating sampler", "Pass float coordinates.", READS
    ),
    Breach.REPEAT_UNNORMALIZED: _Saying(
        "has a repeating sampler with unnormalized coordinates", "Use CLK_NORMALIZED_COORDS_TRUE.", in_c("Samplers")
    ),
    Breach.MIXED_COORDINATES: _Saying(
        "reads one image with both normalized and unnormalized coordinates", "Use one kind.", in_c("Samplers")
    ),
    Breach.COORDINATE_NOT_FINITE: _Saying("has a coordinate that is infinite or NaN", "", FILTERS),
    Breach.FILTERED_NOT_FINITE: _Saying("filters a pixel that is infinite or NaN", "Filter in the kernel.", FILTERS),
    Breach.FILTERED_FLOATS: _Saying(
        "filters floats on an embedded device", "Filter in the kernel.", in_api("OpenCL Embedded Profile")
    ),
    Breach.HALF_FROM_FLOAT_IMAGE: _Saying("reads an image of CL_FLOAT", "Use read_imagef.", READS),
    Breach.SUM_OVERFLOWS: _Saying("has a signed sum that overflows", "Compute it in uint.", "C99 6.5"),
    Breach.BEYOND_24_BITS: _Saying("has a factor beyond 24 bits", "Multiply with *.", in_c("Integer Functions")),
    Breach.BEYOND_INTEGER: _Saying("gets a value that the integer type cannot hold", SATURATE, CONVERSIONS),
    Breach.CONSTANT_BEYOND_INTEGER: _Saying("gets a constant that the integer type cannot hold", SATURATE, CONVERSIONS),
    Breach.BEYOND_SIGNED: _Saying("gets a value that the signed type cannot hold", SATURATE, CONVERSIONS),
    Breach.SATURATED_NAN: _Saying("gets a NaN, which must give 0 only from OpenCL 3.1 on", "Test isnan.", CONVERSIONS),
    Breach.NO_EXPONENT: _Saying(
        "gets 0 or a NaN",
        "Only compare the result with FP_ILOGB0 and FP_ILOGBNAN.",
        in_c("Floating-point Macros and Pragmas"),
    ),
    Breach.NATIVE_RANGE: _Saying("gets a value that a device's range may not hold", "Drop the native_.", MATHS),
    Breach.RELAXED_ANGLE: _Saying("gets an angle far beyond pi under unsafe maths", NO_UNSAFE, ULPS),
    Breach.NO_BYTE: _Saying(
        "gets a lane that is no whole number from 0 to 255, which devices may round, clamp or wrap",
        "Round and clamp the lanes first.",
        "cl_amd_media_ops",
    ),
    Breach.SIGN_OF_ZERO: _Saying(
        "depends on the sign of a zero, which this build need not keep",
        "Build without -cl-no-signed-zeros and unsafe maths.",
        in_api("Optimization Options"),
    ),
    Breach.FLUSHED: _Saying(
        "depends on a subnormal value, which may be flushed to zero here",
        "Compare the magnitude with FLT_MIN.",
        in_c("INF, NaN and Denormalized Numbers"),
    ),
    Breach.BITS_OF_NAN: _Saying("shows the sign or the payload of a NaN", "Test isnan first.", MATHS),
}
OPERATIONS = {
    **dict.fromkeys(("fptosi", "fptoui", "llvm.fptosi", "llvm.fptoui"), "a cast"),
    **dict.fromkeys(("spirv.shl", "spirv.lshr", "spirv.ashr"), "a shift"),
    **{"spirv.frem": "OpFRem", "spirv.fmod": "OpFMod"},
    **{"fdiv": "a division", "fcmp": "a comparison", "store": "a store", "bitcast": "an as_ operator"},
    **{"llvm.ctlz": "__builtin_clz", "llvm.cttz": "__builtin_ctz", "llvm.abs": "__builtin_abs", "llvm.is": "a test"},
}


@words.register
def _bad_block(facts: BadBlock, _: Finding) -> Words:
    return Words(f"{facts.function} {BLOCK_FLAWS[facts.flaw]}")


@words.register
def _outside_domain(facts: OutsideDomain, _: Finding) -> Words:
    saying, operation = BREACHES[facts.breach], OPERATIONS.get(facts.operation, facts.operation)
    message = f"in {who(facts.item)}, {operation} {saying.what}"
    if facts.operands:
        shown = ", ".join(f"{each:.9g}" if isinstance(each, float) else str(each) for each in facts.operands)
        message += f" (its {'operands are' if len(facts.operands) > 1 else 'operand is'} {shown})"
    result = "implementation-defined" if facts.breach.is_implementation_defined else "undefined"
    return Words(message, (f"this result is {result}", "it is used here"), fix=saying.fix, spec=saying.spec)


@words.register
def _own_spelling(facts: OwnSpelling, _: Finding) -> Words:
    message = f"`{facts.conversion}` prints `{facts.text}`, which each implementation spells in its own way"
    return Words(message, fix="Let nothing parse or compare this text.", spec=in_c("printf Format String"))


@words.register
def _long_conversion(facts: LongConversion, _: Finding) -> Words:
    message = f"`{facts.conversion}` prints more than the {facts.limit:,} characters that one conversion is sure of"
    return Words(message, fix="Print it in parts.", spec="C99 7.19.6.1")


@words.register
def _bad_format(facts: BadFormat, _: Finding) -> Words:
    return Words(FLAWS[facts.flaw].format(facts.conversion, facts.argument or "a pointer"))
