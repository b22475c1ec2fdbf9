"""The table of handlers, which the modules of `calls` fill in."""

from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct

from clverdict.api.calls import Call
from clverdict.reference.box import Box
from clverdict.reference.launch.request import Request
from clverdict.reference.objects import Object
from clverdict.reference.schedule import Command
from clverdict.reference.storage import Storage

Handler = TypeVar("Handler", bound=Callable[..., Any])


class Work(Struct):
    """What a valid enqueue call will do. It may serve for any call that is alike."""

    type: int
    run: Callable[[Command], None] | None = None
    holds: tuple[Object, ...] = ()
    accepted: Callable[[Command], None] | None = None
    """Runs at once, even if the command has to wait."""
    storages: tuple[int, ...] = ()
    """The numbers of those that it uses."""
    touches: tuple[tuple[Storage, Box, bool], ...] = ()
    """Of a plain transfer, copy or fill: the parts that it uses, and whether it writes each."""
    launch: tuple[Request, bytes] | None = None
    """With the values of its arguments."""
    move: Callable[[], None] | None = None
    """Of a copy or a fill: what `run` does to the bytes."""


HANDLERS: dict[type[Call], Callable[..., Any]] = {}
"""(state, call) -> result; for an enqueue, (state, call, queue) -> Work. Either may raise `Refusal`."""


def handles(*calls: type[Call]) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(calls, handler))
        return handler

    return register
