"""Writes the API table as C: its constants, and for each call a descriptor, an entry point and Windows's export."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from clverdict import __version__, native
from clverdict.api import constants, formats, records
from clverdict.api.calls import ALIASES, BY_NAME, CALLS, DISPATCH_SLOTS, WITH_ERRCODE, Call, Enqueue
from clverdict.api.extensions import FUNCTIONS, MAX_PASSED
from clverdict.api.parameters import FIRST_DEVICE_ID, P, parameters

GROUPS = (
    constants.Status,
    constants.PlatformInfo,
    constants.DeviceInfo,
    constants.DeviceType,
    constants.ContextInfo,
    constants.MemFlag,
    constants.MapFlag,
    constants.MemType,
    constants.Order,
    constants.ProgramInfo,
    constants.KernelInfo,
    constants.EventInfo,
    constants.QueueInfo,
    constants.MemInfo,
    constants.SamplerInfo,
    constants.ImageInfo,
    records.Loan,
)
OF_THE_WIRE = "POISON HANDLE_DESPITE_ERROR REPEATABLE FORGET WAITING WANT_SITE BULK_BYTES BULK_MARK"
OTHER_SLOTS = {
    "UnloadCompiler": 31,
    "GetExtensionFunctionAddress": 65,
    "GetExtensionFunctionAddressForPlatform": 107,
    "GetKernelSubGroupInfoKHR": 136,
}
PARTS = {
    "HANDLES": "{}_count {}",
    "ADDRESSES": "{}_count {}",
    "NEW_EVENT": "new_event",
    "CALLBACK": "{} {}_data",
    "ANSWER": "room answer answered",
    "ROOM": "room answer answered",
    "STRINGS": "{}_count {} {}_lengths",
    "BINARIES": "{}_sizes {} {}_statuses",
    "OPAQUE": "{} {}_arguments {}_size",
}
"""The names of a field's C arguments, where that is not just the field's own."""
UINT, BITS = "uint32_t", "uint64_t"
OF_OPENGL = {
    **dict.fromkeys(("CreateFromGLBuffer", "CreateFromGLRenderbuffer"), ("context", BITS, UINT)),
    **{f"CreateFromGLTexture{kind}": ("context", BITS, UINT, UINT, UINT) for kind in ("", "2D", "3D")},
    **{f"Enqueue{verb}GLObjects": ("queue", UINT, P, UINT, P, P) for verb in ("Acquire", "Release")},
    "GetGLObjectInfo": ("mem", P, P),
    "GetGLTextureInfo": ("mem", UINT, "size_t", P, P),
}
"""What `OpenCL.dll` exports of the functions that are passed on: the kind of the first parameter, and the others."""
DISPATCHED = [call for call in CALLS if call.slot != BY_NAME]
OF_LOADERS = ("GetPlatformIDs", "UnloadCompiler", *(name for name in OTHER_SLOTS if "Address" in name))
EXPORTS = [*OF_LOADERS, *(call.__name__ for call in DISPATCHED), *OF_OPENGL]
ERRCODE = "errcode"


class Function(NamedTuple):
    returns: str
    """As `Call.returns`."""
    arguments: dict[str, str]
    """The C type of each."""

    @property
    def returned(self) -> str:
        return {"status": "int32_t", "nothing": "void"}.get(self.returns, P)

    def head(self, name: str) -> str:
        listed = ", ".join(f"{ctype} {argument}" for argument, ctype in self.arguments.items())
        return f"{self.returned} CL_CALL {name}({listed})"

    def call(self, function: str, values: Iterable[str]) -> str:
        return f"(({self.returned} (CL_CALL *)({', '.join(self.arguments.values())})){function})({', '.join(values)})"


def _parts(call: type[Call], field: str) -> dict[str, str]:
    parameter = parameters(call)[field]
    names = PARTS.get(parameter.kind, "{}").replace("{}", field).split()
    return dict(zip(names, parameter.types, strict=False))


def _function(call: type[Call]) -> Function:
    arguments = {name: ctype for field in parameters(call) for name, ctype in _parts(call, field).items()}
    assert len(arguments) == sum(len(one.types) for one in parameters(call).values()), call
    return Function(call.returns, arguments | ({ERRCODE: P} if call.returns in WITH_ERRCODE else {}))


FUNCTION_OF = {call: _function(call) for call in CALLS}
MAX_WORDS = max(len(function.arguments) for function in FUNCTION_OF.values()) + 1
"""One more, since a call's header counts as a field."""


def _kind(of: str) -> str:
    return of.upper() or "NONE"


def _cast(ctype: str, word: str) -> str:
    return f"POINTER({word})" if ctype == P else f"({ctype}){word}"


def _numbered(first: str, names: Iterable[str]) -> str:
    return f"enum {{ {', '.join([first, *sorted(set(names) - {first})])} }};\n"


def _constants() -> str:
    values = {f"{group.__name__}_{member.name}": member.value for group in GROUPS for member in group}
    values |= {call.__name__: index for index, call in enumerate(CALLS)}
    values |= {f"SLOT_{call.__name__}": call.slot for call in CALLS}
    values |= {f"SLOT_{name}": slot for name, slot in OTHER_SLOTS.items()}
    values |= {name: getattr(records, name) for name in OF_THE_WIRE.split()}
    values |= {"FIRST_DEVICE_ID": FIRST_DEVICE_ID, "DISPATCH_SLOTS": DISPATCH_SLOTS, "CALL_COUNT": len(CALLS)}
    values |= {"BY_NAME": BY_NAME, "MAX_PASSED": MAX_PASSED, "MAX_WORDS": MAX_WORDS}
    values |= {"CAPTURE_FORMAT": native.CAPTURE_FORMAT, "SPARE_NUMBERS": native.SPARE_NUMBERS}
    variables = ", ".join(f'{{"{name}", "{value}"}}' for name, value in native.AGAINST_CACHES.items())
    fields = [one for call in CALLS for one in parameters(call).values()]
    arguments = sorted({f"ARGUMENT_{name}" for function in FUNCTION_OF.values() for name in function.arguments})
    return (
        '#pragma once\n#include "base.h"\n'
        f'#define VERSION "{__version__}"\n#define CAPTURE_MAGIC {json.dumps(native.CAPTURE_MAGIC)}\n'
        f"#define AGAINST_CACHES {variables}\n"
        f"enum {{ {', '.join(f'{name} = {value}' for name, value in values.items())} }};\n"
        + _numbered("NONE", (_kind(one.of) for one in fields))
        + _numbered("P_HEADER", (f"P_{one.kind}" for one in fields))
        + _numbered("RETURNS_STATUS", (f"RETURNS_{call.returns.upper()}" for call in CALLS))
        + _numbered("ROLE_NONE", (f"ROLE_{_kind(call.role)}" for call in CALLS))
        + f"enum {{ {', '.join(arguments)}, ARGUMENT_NAMES }};\n"
        "size_t pixel_bytes(uint32_t order, uint32_t channel);\n"
        "int kind_answered(uint32_t query); /* of the objects in its answer */\n"
    )


def _lookups() -> str:
    pixels = "".join(
        f"    if (order == {order:d} && channel == {channel:d}) return {size};\n"
        for order in constants.Order
        for channel in constants.Channel
        if (size := formats.pixel_bytes(order, channel))
    )
    queries = "".join(f"    case {name:d}: return {_kind(of)};\n" for name, of in constants.OBJECT_QUERIES.items())
    return (
        '#include "constants.h"\n'
        f"size_t pixel_bytes(uint32_t order, uint32_t channel) {{\n{pixels}    return 0;\n}}\n"
        f"int kind_answered(uint32_t query) {{\n    switch (query) {{\n{queries}    }}\n    return NONE;\n}}\n"
    )


def _functions(call: type[Call]) -> str:
    """To make the call on a driver, to measure its memory, and for the application to call."""
    name, function = call.__name__, FUNCTION_OF[call]
    values = {one: _cast(ctype, f"words[{at}]") for at, (one, ctype) in enumerate(function.arguments.items())}
    invoked = function.call("function", values.values()) + (", 0" if call.returns == "nothing" else "")
    variables = [f"{function.arguments[one]} {one} UNUSED = {value};" for one, value in values.items()]
    sized = {field: one.extent for field, one in parameters(call).items() if one.extent}
    extents = [f"if (at == {list(values).index(field)}) return {extent};" for field, extent in sized.items()]
    words = ", ".join(f"WORD({one})" if ctype == P else one for one, ctype in function.arguments.items())
    performed = _cast(function.returned, f"perform(&(Call){{&specs[{name}], {{{words}}}}}, NULL)")
    return (
        f"static Word invoke_{name}(void *function, const Word *words) {{ return (uintptr_t)({invoked}); }}\n"
        f"static Extent measure_{name}(const Word *words, int at) {{\n"
        f"    {' '.join(variables + extents)}\n    return span(0);\n}}\n"
        f"static {function.head(f'entry_{name}')} {{ return {performed}; }}\n"
    )


def _spec(call: type[Call]) -> str:
    name, described, arguments = call.__name__, parameters(call), list(FUNCTION_OF[call].arguments)
    fields = [
        f"{{P_{one.kind}, {arguments.index(next(iter(_parts(call, field))))}, {_kind(one.of)}}}"
        if (one := described.get(field))
        else "{P_HEADER}"
        for field in call.__struct_fields__
        if field in described or field == "number"
    ]
    places = ", ".join(f"[ARGUMENT_{one}] = {MAX_WORDS - at}" for at, one in enumerate(arguments))
    kin = next(base for base in reversed(call.__mro__) if base in CALLS).__name__
    answers = next((f"P_{one.kind}" for one in described.values() if one.kind in ("ANSWER", "ROOM")), "0")
    return (
        f'    {{"{name}", {kin}, {call.slot}, {_kind(call.makes)}, RETURNS_{call.returns.upper()}, '
        f"ROLE_{_kind(call.role)}, {answers}, {int(issubclass(call, Enqueue))}, {len(fields)}, "
        f"{{{', '.join(fields)}}}, {{{places}}}, invoke_{name}, measure_{name}}},\n"
    )


def _table() -> str:
    aliases = "".join(f'{{"{name}", {call.__name__}}}, ' for name, call in ALIASES.items())
    listed = "".join(
        f'    {{"{name}", "{one.signature}", {_kind(one.makes)}, {one.slot}}},\n' for name, one in FUNCTIONS.items()
    )
    return (
        '#include "table.h"\n#include "measures.h"\n#include "perform.h"\n'
        f"{''.join(map(_functions, CALLS))}"
        f"const Spec specs[CALL_COUNT] = {{\n{''.join(map(_spec, CALLS))}}};\n"
        f"void *const entries[CALL_COUNT] = {{{', '.join(f'entry_{call.__name__}' for call in CALLS)}}};\n"
        f"const Alias aliases[] = {{{aliases}{{0}}}};\n"
        f"const Passed listed[] = {{\n{listed}    {{0}}}};\n"
    )


def _export(name: str, function: Function, slot: int, finder: str) -> str:
    """`finder` is one of `dispatching.h`, with all but its last argument."""
    refusals = {"status": "status", "nothing": "(void)0", "address": "NULL"}
    return (
        f"{function.head(f'cl{name}')} {{\n    void *object;\n    int32_t status = {finder}&object);\n"
        f"    if (status) return {refusals.get(function.returns, f'refuse(status, {ERRCODE})')};\n"
        f"    return {function.call(f'FUNCTION_IN_SLOT(object, {slot})', function.arguments)};\n}}\n"
    )


def _finder(call: type[Call]) -> str:
    for field, one in parameters(call).items():
        if one.of == "platform":
            return f"by_platform(&{field}, "
        if one.of:
            finder = "by_list" if one.kind == "HANDLES" else "by_handle"
            return f"{finder}({', '.join(_parts(call, field))}, {_kind(one.of)}, "
    return "by_any_platform("


def _opengl_export(name: str) -> str:
    (kind, *rest), passed = OF_OPENGL[name], FUNCTIONS[f"cl{name}"]
    arguments = {"first": P} | {f"word{at}": ctype for at, ctype in enumerate(rest)}
    function = Function("object", arguments | {ERRCODE: P}) if passed.makes else Function("status", arguments)
    return _export(name, function, passed.slot, f"by_drivers_handle(first, {_kind(kind)}, ")


def _exports() -> str:
    return (
        '#include "windows/shim/dispatching.h"\n'
        + "".join(_export(call.__name__, FUNCTION_OF[call], call.slot, _finder(call)) for call in DISPATCHED)
        + "".join(map(_opengl_export, OF_OPENGL))
        + "const Export exports[] = {\n"
        + "".join(f'    {{"cl{name}", cl{name}}},\n' for name in EXPORTS)
        + "    {0}};\n"
    )


def sources() -> dict[str, str]:
    return {
        "constants.h": _constants(),
        "lookups.c": _lookups(),
        "table.c": _table(),
        "exports.c": _exports(),
        "OpenCL.def": "EXPORTS\n" + "".join(f"cl{name}\n" for name in EXPORTS),
    }
