"""The facts of faulty calls of built-in functions."""

from enum import Enum, auto

from clverdict.findings.finding import Facts


class FormatFlaw(Enum):
    UNKNOWN = auto()
    VECTOR_WITHOUT_LENGTH = auto()
    SCALAR_WITH_HL = auto()
    NO_ARGUMENT = auto()
    MISMATCH = auto()
    NO_LITERAL = auto()
    # Drivers get these right, so they are warnings.
    USELESS_PART = auto()
    NOT_QUITE_LITERAL = auto()


class BadFormat(Facts, frozen=True):
    RULE = "printf-format"
    flaw: FormatFlaw
    conversion: str = ""
    argument: str = ""
    """Its type; empty for a pointer."""


class OwnSpelling(Facts, frozen=True):
    """A pointer, an infinity or a NaN is printed, or a number in hexadecimal."""

    RULE = "implementation-defined"
    conversion: str
    text: str


class LongConversion(Facts, frozen=True):
    RULE = "implementation-defined"
    conversion: str
    limit: int


class BlockFlaw(Enum):
    PARTIAL_SUB_GROUP = auto()
    WIDE_PIXELS = auto()
    WITHIN_A_WORD = auto()
    MISALIGNED = auto()


class BadBlock(Facts, frozen=True):
    RULE = "invalid-block"
    function: str
    flaw: BlockFlaw


class Breach(Enum):
    """The ways in which an operation's operands may lie outside its domain."""

    # The result is undefined.
    EMPTY_RANGE = auto()
    NOT_FINITE = auto()
    BLEND_BEYOND_ENDS = auto()
    EDGES_OUT_OF_ORDER = auto()
    ANGLE_TOO_LARGE = auto()
    SQUARES_OVERFLOW = auto()
    FIELD_BEYOND_WORD = auto()
    NO_RESULT = auto()
    SHIFT_BEYOND_WORD = auto()
    REMAINDER_OF_ZERO = auto()
    NO_SUCH_LANE = auto()
    INACTIVE_LANE = auto()
    INVALID_CLUSTER = auto()
    EMPTY_BALLOT = auto()
    BLOCK_BEYOND_EDGE = auto()
    FINITE_MATHS = auto()
    RELAXED_POWER = auto()
    RELAXED_HYPERBOLIC = auto()
    RELAXED_DIVISOR = auto()
    FILTERED_INTEGERS = auto()
    SAMPLER_FOR_INTEGER_COORDINATES = auto()
    REPEAT_UNNORMALIZED = auto()
    MIXED_COORDINATES = auto()
    COORDINATE_NOT_FINITE = auto()
    FILTERED_NOT_FINITE = auto()
    FILTERED_FLOATS = auto()
    HALF_FROM_FLOAT_IMAGE = auto()
    SUM_OVERFLOWS = auto()
    # The result is the implementation's.
    BEYOND_24_BITS = auto()
    BEYOND_INTEGER = auto()
    CONSTANT_BEYOND_INTEGER = auto()
    """A compiler that folds it may spoil all that is computed from it, even through a mask."""
    BEYOND_SIGNED = auto()
    SATURATED_NAN = auto()
    NO_EXPONENT = auto()
    NATIVE_RANGE = auto()
    BITS_OF_NAN = auto()
    RELAXED_ANGLE = auto()
    NO_BYTE = auto()
    SIGN_OF_ZERO = auto()
    FLUSHED = auto()

    @property
    def is_implementation_defined(self) -> bool:
        return self.value >= Breach.BEYOND_24_BITS.value


class OutsideDomain(Facts, frozen=True):
    """Its ends are the operation, and a use of its result."""

    breach: Breach
    operation: str
    """A built-in's name, or an opcode."""
    item: tuple[int, ...] | None
    operands: tuple[int | float, ...]
    """These two are of the first time that the operation was outside."""

    @property
    def is_folded(self) -> bool:
        return self.breach is Breach.CONSTANT_BEYOND_INTEGER

    @property
    def rule(self) -> str:
        return "implementation-defined" if self.breach.is_implementation_defined else "outside-domain"
