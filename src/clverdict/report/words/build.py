"""Words for what the source alone shows."""

from typing import NamedTuple

from clverdict.findings import Finding
from clverdict.findings.facts.build import Concern, InvalidSource, SourceWarning, Why
from clverdict.findings.rules.rule import in_api, in_c
from clverdict.report.words.words import Words, command, words


class _Saying(NamedTuple):
    message: str
    """`{}` is the concern's subject."""
    fix: str = ""
    spec: str = ""


MACROS = in_c("Preprocessor Directives and Macros")
SAYINGS = {
    Why.UNDEFINED_IN_SOURCE: _Saying("{}", "Rewrite it, since compilers may give it any meaning.", "C99 Annex J.2"),
    Why.OPEN_IN_SOURCE: _Saying("{}", "Rewrite it, since compilers may give it other values.", "C99 Annex J.1 and J.3"),
    Why.BROKEN_CONSTRAINT: _Saying("{}"),
    Why.OWN_VALUE: _Saying("each compiler has its own value for {}", "Compute no result from it.", MACROS),
    Why.OWN_SIZE: _Saying(
        "the size of `{}` is each compiler's own", "Use a type of fixed size, such as uchar.", in_c("Sizeof Operator")
    ),
    Why.OWN_PRAGMA: _Saying("`#pragma {}` means what each compiler makes of it", "Do without it.", MACROS),
    Why.INNER_SAMPLER: _Saying(
        "the sampler `{}` is declared in an inner scope",
        "Declare it at program scope, or in the kernel's outermost scope.",
        in_c("Restrictions"),
    ),
    Why.OTHER_LANES: _Saying(
        "an as_ operator goes from {} lanes, and where each bit lands is the implementation's choice",
        "Use shifts and masks, or upsample.",
        in_c("Reinterpreting Types Using as_type() and as_typen()"),
    ),
    Why.IRREDUCIBLE: _Saying(
        "a loop in `{}` can be entered in the middle, and each implementation says whether that is legal",
        "Enter the loop at its top only.",
        in_c("Restrictions"),
    ),
    Why.RESERVED_NAME: _Saying(
        "the source defines `{}`, and a compiler may take that for its own function of this name",
        "Give it another name.",
        "C99 7.1.3",
    ),
    Why.OTHER_DECLARATION: _Saying(
        "one unit declares `{}` with another type than its definition has", "Declare it in one header.", "C99 6.2.7"
    ),
    Why.RECURSION: _Saying("`{}` is called recursively", "Turn the recursion into a loop.", in_c("Restrictions")),
    Why.PLAIN_INLINE: _Saying(
        "`{}` is only `inline`, so it has no definition where a compiler does not inline it",
        "Declare it `static inline`.",
        "C99 6.7.4",
    ),
    Why.MISSING_EXTENSION: _Saying(
        "the source needs {}, which the device lacks",
        "Guard it with #ifdef.",
        in_c("Preprocessor Directives for Optional Extensions"),
    ),
    Why.NEWER_LANGUAGE: _Saying(
        "the source needs OpenCL C {}, and the options do not ask for it",
        "Build with -cl-std.",
        in_api("Options Controlling the OpenCL C Version"),
    ),
    Why.OTHER_OPTIONS: _Saying(
        "a program from a binary is built with other options than the binary was",
        "Pass NULL, or the same options.",
        in_api("Building Program Executables"),
    ),
    Why.VENDOR_MACRO: _Saying("the source tests the macro {}, which each compiler sets for itself"),
    Why.VENDOR_MATHS: _Saying("the build has the vendor's option {}"),
    Why.OPEN_MACROS: _Saying("the source depends on macros that each compiler sets for itself ({})"),
    Why.PRINTS_OWN_TEXT: _Saying("the source prints {}"),
    Why.UNCHECKED_PROMISE: _Saying("the SPIR-V module makes a promise that the reference does not check ({})"),
    Why.CONSTRUCTORS: _Saying(
        "each implementation has its own way to run the constructors of objects at program scope"
    ),
    Why.ENQUEUES: _Saying("the kernel enqueues kernels, which a device may decline for want of resources"),
    Why.RACING_GUESS: _Saying("kernel {} begins a compare-exchange loop with a plain read, which strictly is a race"),
    Why.UNWRITTEN_ARGUMENT: _Saying("kernel {} gives an unwritten variable to a function or to a division"),
    Why.NOT_VALIDATED: _Saying("the reference does not check all of SPIR-V's rules, as spirv-val does"),
    Why.VENDOR_OPTION: _Saying("{} is a vendor's option"),
    Why.OPTION_NOT_OFFERED: _Saying("this device need not take the option {}"),
    Why.OPTION_WITHOUT_SPACE: _Saying("{} has no space after -D"),
    Why.WARNINGS_ARE_ERRORS: _Saying("with -Werror, any compiler's own warning fails the build"),
    Why.LANGUAGE_NOT_LISTED: _Saying("the device does not list OpenCL C {}"),
    Why.BEYOND_THE_STANDARD: _Saying("the source has what compilers need not all accept ({})"),
    Why.SHORTAGE: _Saying("the device may lack what it needs"),
    Why.DRIVER_LIMIT: _Saying("its log speaks of a limit or a missing file ({!r})"),
    Why.BEYOND_THE_REFERENCE: _Saying("the reference cannot run it either: {}"),
    Why.TOO_MUCH_MEMORY: _Saying("kernel {} needs more memory than the device promises"),
}


def reason(concern: Concern) -> str:
    """Why a driver may refuse a build or differ from us, as a clause."""
    said = SAYINGS[concern.why].message.format(concern.subject)
    return f"{said}, at line {concern.line} of {concern.file or 'the source'}" if concern.line else said


@words.register
def _source_warning(facts: SourceWarning, _: Finding) -> Words:
    saying = SAYINGS[facts.concern.why]
    return Words(saying.message.format(facts.concern.subject), fix=saying.fix, spec=saying.spec)


@words.register
def _invalid_source(facts: InvalidSource, finding: Finding) -> Words:
    if facts.is_accepted:
        return Words(f"the driver builds a source that is not valid: {facts.message}")
    return Words(f"{command(finding.call)} fails: {facts.message}")
