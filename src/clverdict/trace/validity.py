"""Refuses records that no C program could have produced, so that the reference never meets a negative size.

Each kind of record has a twin whose fields carry the ranges of their C types. Decoding into the twins is the check.
"""

from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Annotated, Any, Union

import msgspec
from msgspec import Meta, Raw

from clverdict.api import calls as c
from clverdict.api import paths
from clverdict.api import records as r
from clverdict.api.parameters import GARBAGE, C, Data, Record, parameters

LONGEST_PATH = 4096
_Word = Annotated[int, Meta(ge=0)]
_Uint = Annotated[int, Meta(ge=0, lt=1 << 32)]
_Int = Annotated[int, Meta(ge=-(1 << 31), lt=1 << 31)]
_Number = Annotated[int, Meta(ge=0, lt=1 << 48)]
_Handle = Annotated[int, Meta(ge=GARBAGE, lt=1 << 48)]


class _Data(msgspec.Struct, array_like=True, gc=False):
    content: Raw = Raw()
    address: _Word = 0
    stored: _Word = 0


def _words(least: int, most: int | None) -> Any:
    return Annotated[list[_Word], Meta(min_length=least, max_length=most)] | None


_BY_KIND: dict[str, Any] = {
    **dict.fromkeys(("MAP_FLAGS", "ADDRESS"), _Word),
    **dict.fromkeys(("BLOCKING", "CALLBACK"), _Uint),
    **dict.fromkeys(("ADDRESSES", "PROPERTIES"), _words(0, None)),
    **dict.fromkeys(("ANSWER", "ROOM"), Annotated[int, Meta(ge=-2)]),
    **dict.fromkeys(("INITIAL", "SOURCE", "TARGET", "MAPPED", "STRINGS", "BINARIES"), _Data),
    "SIGNED": _Int,
    "HANDLE": _Handle,
    "HANDLES": list[_Handle] | None,
    "FORMAT": _words(2, 2),
    "SHAPE": tuple[_Uint, _Word, _Word, _Word, _Word, _Word, _Word, _Uint, _Uint, _Handle] | None,
}
_BY_EXTENT = {"span(2)": _words(2, 2), "span(3)": _words(3, 3), "span(addresses_count)": _words(0, None)}
_BY_EXTENT["partition(properties)"] = _words(0, None)
_OF_CALLS: dict[str, Any] = {"number": _Number, "status": _Int | None, "result": _Word | bytes | list[Raw] | None}
_OF_NOTES: dict[str, Any] = {
    "number": _Number,
    "data": _Data,
    "status": Annotated[int, Meta(ge=-64, lt=1 << 32)] | None,
    "stalled": Annotated[float, Meta(ge=0, le=1e9)],
    "word_bits": Annotated[int, Meta(ge=32, le=64, multiple_of=32)],
}


def _range_of(parameter: C) -> Any:
    if parameter.kind == "SCALAR":
        return _Uint if parameter.types == ("uint32_t",) else _Word
    if parameter.kind == "SIZES":
        return _BY_EXTENT.get(parameter.extent, _words(0, 3))
    return _BY_KIND.get(parameter.kind, Raw)


@cache
def _twin(kind: type[Record]) -> type[msgspec.Struct]:
    ranges = {"status": _Int} if kind is r.Declined else _OF_NOTES
    if issubclass(kind, c.Call):
        ranges = _OF_CALLS | {name: _range_of(parameter) for name, parameter in parameters(kind).items()}
    fields = [(name, ranges.get(name, Raw), None) for name in kind.__struct_fields__]
    return msgspec.defstruct(kind.__name__, fields, array_like=True, tag=True, tag_field="record", gc=False)


@lru_cache(maxsize=16)
def _decoder(kinds: frozenset[type[Record]]) -> "msgspec.msgpack.Decoder[Any]":
    return msgspec.msgpack.Decoder(list[Union[tuple(map(_twin, kinds))]])  # type: ignore[misc]  # noqa: UP007


def _launch(call: c.EnqueueNDRangeKernel) -> bool:
    wanted = call.dimensions if call.dimensions <= 3 else 0
    return all(sizes is None or len(sizes) == wanted for sizes in (call.offset, call.size, call.local))


def _includes(includes: r.Includes) -> bool:
    named = (includes.directory, *includes.files)
    return all(
        paths.is_absolute(paths.decode(path)) and b"\0" not in path and len(path) <= LONGEST_PATH for path in named
    )


def _initial(call: Any) -> bool:
    host: Data = call.host
    return bool(host.address) or (host.content is None and not host.stored)


_CREATORS = (c.CreateBuffer, c.CreateBufferWithProperties, c.CreateImage, c.CreateImageWithProperties)
_AGREES: dict[type[Record], Any] = {
    c.EnqueueNDRangeKernel: _launch,
    r.Includes: _includes,
    **dict.fromkeys((*_CREATORS, c.CreateImage2D, c.CreateImage3D), _initial),
    **dict.fromkeys((r.Return, r.Resume, r.Loading), lambda _: False),
}


def check(batch: bytes, records: Iterable[Record]) -> None:
    """`records` is the decoded batch. Raises `msgspec.ValidationError`."""
    kinds = set()
    for record in records:
        kinds.add(kind := type(record))
        if (agrees := _AGREES.get(kind)) and not agrees(record):
            raise msgspec.ValidationError(f"a record of the kind {kind.__name__} is impossible")
    if kinds:
        _decoder(frozenset(kinds)).decode(batch)
