"""Which rule of the language a miscompiled kernel shows to be broken.

Nothing can be taken from a kernel that is fully shrunk, so each construct that is left has a part in the fault.
"""

import re
from typing import NamedTuple

from clverdict.findings import Finding
from clverdict.findings.rules.rule import in_c
from clverdict.reducing.case import Case, sources_of
from clverdict.reducing.outline import outline

OF_KERNELS = ("wrong-result", "hang", "crash")
_MATHS = (
    "a?(?:cos|sin|tan)(?:h|pi)?|atan2(?:pi)?|cbrt|ceil|copysign|erfc?|exp(?:2|10|m1)?|fabs|fdim|floor|fma|fmax|fmin|fmod|"
    "fract|frexp|hypot|ilogb|ldexp|lgamma(?:_r)?|log(?:2|10|1p|b)?|mad|m(?:ax|in)mag|modf|nan|nextafter|pow[nr]?|"
    r"remainder|remquo|rint|rootn|round|r?sqrt|sincos|tgamma|trunc|(?:half|native)_\w+"
)
_INTEGER = "abs|abs_diff|(?:add|sub|mad)_sat|r?hadd|c[lt]z|m(?:ad|ul)(?:_hi|24)|rotate|upsample|popcount|dot_acc_sat"
_RELATIONAL = (
    r"is(?:(?:not)?equal|greater\w*|less\w*|finite|inf|nan|normal|(?:un)?ordered)|signbit|any|all|(?:bit)?select"
)
_DEFINED = "gives the result that this section defines"
_FUNCTIONS = {
    "Synchronization Functions": (
        "(?:work_group_)?barrier",
        "holds each work-item of a group until all have reached it, and orders their accesses to the memory it fences",
    ),
    "Atomic Functions": (r"atom(?:ic)?_\w+", "acts as one step, and " + _DEFINED),
    "Work-group Collective Functions": (r"work_group_(?:all|any|broadcast|reduce_\w+|scan_\w+)", _DEFINED),
    "Sub-Group Functions": (r"(?:get_\w*)?sub_group\w+", _DEFINED),
    "Async Copies From Global to Local Memory, Local to Global Memory, and Prefetch": (
        r"async_work_group_\w+",
        "has copied all its elements once its event has been waited for",
    ),
    "Pipe Functions": (r"\w*_pipe\w*", _DEFINED),
    "Enqueuing Kernels": ("enqueue_kernel", "runs its block as this section defines"),
    "Image Read and Write Functions": (r"(?:read|write)_image\w+|get_image_\w+", _DEFINED),
    "Vector Data Load and Store Functions": (r"v(?:load|store)\w*", "moves all its lanes, at the address defined here"),
    "Miscellaneous Vector Functions": ("shuffle2?", _DEFINED),
    "Explicit Conversions": (r"convert_\w+", "rounds and saturates as this section defines"),
    "Extended Bit Operations": (r"bitfield_\w+|bit_reverse", _DEFINED),
    "Integer Functions": (_INTEGER, _DEFINED),
    "Geometric Functions": ("cross|dot|(?:fast_)?(?:distance|length|normalize)", _DEFINED),
    "Math Functions": (_MATHS, _DEFINED + ', within "Relative Error as ULPs" and "Edge Case Behavior"'),
    "Relational Functions": (_RELATIONAL, _DEFINED),
    "Common Functions": ("degrees|mix|radians|(?:smooth)?step|sign", _DEFINED),
    "Built-in Functions": ("min|max|clamp", 'gives the result that "Integer Functions" or "Common Functions" defines'),
    "Work-Item Functions": (
        r"get_(?:work_dim|\w*(?:size|groups|offset|linear_id)|group_id|(?:global|local)_id(?!\s*\(\s*0\s*\)))",
        "describes the launch as this section defines",
    ),
}
"""By section: the functions, and what must hold for each. Those that are seldom mere bystanders come first."""


class Citation(NamedTuple):
    section: str
    rule: str


def section_of(feature: str) -> str:
    """Of a built-in or an operator, as `probe` names them."""
    titles = (title for title, (pattern, _) in _FUNCTIONS.items() if re.fullmatch(pattern, feature.split()[0]))
    return in_c(next(titles, "Operators"))


def citations(case: Case, finding: Finding) -> list[Citation]:
    """The likeliest first. Empty where the fault lies in no kernel's source."""
    sources = sources_of(case)
    if not finding.kernel or finding.rule not in OF_KERNELS or not sources:
        return []
    own = {name.decode() for source in sources for item in outline(source) for name in item.defines}
    text, found = b"\n".join(sources).decode(errors="replace"), []
    for section, (pattern, rule) in _FUNCTIONS.items():
        if names := [name for name in dict.fromkeys(re.findall(rf"\b({pattern})\s*\(", text)) if name not in own]:
            found.append(Citation(in_c(section), f"{', '.join(f'`{name}`' for name in names)} {rule}"))
    if not found and re.search(r"[/%]|<<|>>", text):
        found.append(Citation(in_c("Operators"), "each operator gives the result that this section defines"))
    statements = "each work-item runs the kernel's statements as C99 defines them"
    return found or [Citation(in_c("The OpenCL C Programming Language"), statements)]
