"""The facts of what the source alone shows."""

from enum import Enum, auto

from msgspec import Struct

from clverdict.findings.finding import Facts


class Why(Enum):
    """What in a build lets a driver refuse it, or compute something else than the reference."""

    # The source breaks a rule, or relies on what is left open, and compilers may compute different results.
    UNDEFINED_IN_SOURCE = auto()
    OPEN_IN_SOURCE = auto()
    OWN_VALUE = auto()
    OWN_SIZE = auto()
    OWN_PRAGMA = auto()
    INNER_SAMPLER = auto()
    OTHER_LANES = auto()
    IRREDUCIBLE = auto()
    RESERVED_NAME = auto()
    RECURSION = auto()
    OTHER_DECLARATION = auto()
    # It breaks a rule that compilers let pass, with one meaning.
    BROKEN_CONSTRAINT = auto()
    PLAIN_INLINE = auto()
    MISSING_EXTENSION = auto()
    NEWER_LANGUAGE = auto()
    OTHER_OPTIONS = auto()
    # It is valid, but another compiler may see other code.
    VENDOR_MACRO = auto()
    VENDOR_MATHS = auto()
    OPEN_MACROS = auto()
    PRINTS_OWN_TEXT = auto()
    UNCHECKED_PROMISE = auto()
    CONSTRUCTORS = auto()
    ENQUEUES = auto()
    # It is undefined by the letter of the specification, which the reference lets pass.
    RACING_GUESS = auto()
    UNWRITTEN_ARGUMENT = auto()
    # It is valid, but a driver need not build it.
    VENDOR_OPTION = auto()
    OPTION_NOT_OFFERED = auto()
    OPTION_WITHOUT_SPACE = auto()
    WARNINGS_ARE_ERRORS = auto()
    LANGUAGE_NOT_LISTED = auto()
    BEYOND_THE_STANDARD = auto()
    SHORTAGE = auto()
    DRIVER_LIMIT = auto()
    BEYOND_THE_REFERENCE = auto()
    TOO_MUCH_MEMORY = auto()
    NOT_VALIDATED = auto()


_OPEN = frozenset((Why.OPEN_IN_SOURCE, Why.OWN_VALUE, Why.OWN_SIZE, Why.OWN_PRAGMA, Why.INNER_SAMPLER, Why.IRREDUCIBLE))
IMPLEMENTATION_DEFINED = _OPEN | {Why.OTHER_OPTIONS, Why.OTHER_LANES}
"""Real programs count on `as_type` to keep the order of bytes in memory, and we hold a driver to that."""
_UNDEFINED = frozenset((Why.UNDEFINED_IN_SOURCE, Why.RECURSION, Why.OTHER_DECLARATION, Why.RESERVED_NAME))
_TOLERATED = frozenset((Why.BROKEN_CONSTRAINT, Why.PLAIN_INLINE, Why.MISSING_EXTENSION, Why.NEWER_LANGUAGE))
_OTHER_CODE = frozenset(
    (Why.VENDOR_MACRO, Why.VENDOR_MATHS, Why.OPEN_MACROS, Why.UNCHECKED_PROMISE, Why.CONSTRUCTORS, Why.ENQUEUES)
)


class Concern(Struct, frozen=True):
    why: Why
    subject: str = ""
    """The macro, option, function or extension; or clang's own message."""
    file: str = ""
    line: int = 0
    column: int = 0
    kernels: tuple[str, ...] | None = None
    """Those that it can affect, where that is known."""

    @property
    def is_reported(self) -> bool:
        """Whether the program gets a warning."""
        return self.why in IMPLEMENTATION_DEFINED | _UNDEFINED | _TOLERATED

    @property
    def may_differ(self) -> bool:
        """Whether a driver's results may differ from ours."""
        return self.why in _OPEN | _UNDEFINED | _OTHER_CODE | {Why.RACING_GUESS, Why.UNWRITTEN_ARGUMENT}

    @property
    def may_refuse(self) -> bool:
        """Whether a driver may fail the build."""
        return self.why not in (Why.OWN_VALUE, Why.OTHER_LANES, Why.PRINTS_OWN_TEXT, Why.ENQUEUES)


class SourceWarning(Facts, frozen=True):
    concern: Concern

    @property
    def rule(self) -> str:
        return "implementation-defined" if self.concern.why in IMPLEMENTATION_DEFINED else "build-warning"


class InvalidSource(Facts, frozen=True):
    """The reference's compiler refuses a program, and not for want of a feature."""

    RULE = "build-error"
    message: str
    """The compiler's own."""
    is_accepted: bool = False
    """The driver builds it all the same."""
