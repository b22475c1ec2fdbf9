"""Whether a driver may refuse a build that the reference finds valid."""

import re

from clverdict.api import calls as c
from clverdict.api.constants import DeviceInfo
from clverdict.api.constants import Status as S
from clverdict.compiler import Unsupported
from clverdict.compiler.frontend import Source, beyond_the_standard
from clverdict.compiler.inspection import from_diagnostic
from clverdict.compiler.ir import types as t
from clverdict.compiler.plan import Variant
from clverdict.compiler.program import PRIVATE_BYTES, Executable
from clverdict.findings.facts.build import Concern, Why
from clverdict.reference.objects import Build
from clverdict.reference.profile import Profile

SHORTAGES = (S.OUT_OF_RESOURCES, S.OUT_OF_HOST_MEMORY, S.MEM_OBJECT_ALLOCATION_FAILURE, S.MAP_FAILURE)
LACKS = (
    S.IMAGE_FORMAT_NOT_SUPPORTED,
    S.INVALID_IMAGE_SIZE,
    S.COMPILER_NOT_AVAILABLE,
    S.LINKER_NOT_AVAILABLE,
    S.DEVICE_NOT_AVAILABLE,
)
BEYOND_THE_STANDARD = re.compile(
    rb"\b(?:asm|__asm\w*|__builtin_\w+|__sync_\w+|__atomic_\w+|extern|typeof|__typeof\w*|overloadable|goto)\b"
    rb"|long\s+long"
)
RESOURCES = re.compile(
    r"(?i)too (much|many|large)|exceed|out of (memory|resources)|limit|no space|permission|No such file"
    r"|(?<!symbols )not found"
)


def _excuse_from_code(executable: Executable, profile: Profile) -> Concern | None:
    for name in executable.kernel_names:
        try:
            plan = executable.plan(name, Variant("fast", optimised=False))
        except Unsupported as unsupported:
            return Concern(Why.BEYOND_THE_REFERENCE, str(unsupported))
        room = {
            t.LOCAL: profile[DeviceInfo.LOCAL_MEM_SIZE],
            t.CONSTANT: profile[DeviceInfo.MAX_CONSTANT_BUFFER_SIZE],
            t.PRIVATE: PRIVATE_BYTES,
        }
        if any(sum(one.size for one in plan.memories if one.space == space) > size for space, size in room.items()):
            return Concern(Why.TOO_MUCH_MEMORY, name)
    return executable.may_not_build()


def excuse_for_build(call: c.Call, build: Build, profile: Profile, log: str) -> Concern | None:
    """Why the driver may fail to build what we built; None if nothing allows it."""
    if call.status in (*SHORTAGES, *LACKS) or not isinstance(call, c.BuildProgram):
        return Concern(Why.SHORTAGE)
    if known := next((one for unit in build.units for one in unit.concerns if one.may_refuse), None):
        return known
    if call.status == S.INVALID_BUILD_OPTIONS and (joined := re.search(rb"(?<!\S)-D\w+", build.options)):
        return Concern(Why.OPTION_WITHOUT_SPACE, joined[0].decode())
    if found := RESOURCES.search(log):
        return Concern(Why.DRIVER_LIMIT, found[0])
    for source in (unit.source for unit in build.units if isinstance(unit.source, Source)):
        if word := next(filter(None, map(BEYOND_THE_STANDARD.search, source.texts)), None):
            return Concern(Why.BEYOND_THE_STANDARD, word[0].decode())
        if diagnostic := beyond_the_standard(source, profile.target):
            return from_diagnostic(Why.BEYOND_THE_STANDARD, diagnostic)
    return _excuse_from_code(build.executable, profile) if build.executable else None
