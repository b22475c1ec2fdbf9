"""The debugger's input and output: a prompt with line editing and history, or lines from a pipe or a file."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from clverdict import cache
from clverdict.debugging import Mistake, commands
from clverdict.debugging.session import Session, Voice
from clverdict.jobs.debugging import recorded, session_on
from clverdict.jobs.summary import filter_of
from clverdict.report.results import WordedFinding
from clverdict.report.text import Terminal, plain, printable
from clverdict.settings import Settings
from clverdict.system import console

PROMPT = "(clverdict) "
INTERRUPT = 2
"""The number of SIGINT on every system."""


@contextmanager
def _input_from(path: Path | None) -> Iterator[None]:
    """The application inherits this as its standard input. With no path, it has ours."""
    own = os.dup(0)
    try:
        if path:
            with open(path, "rb") as given:
                os.dup2(given.fileno(), 0)
        yield
    finally:
        os.dup2(own, 0)
        os.close(own)


def _typed() -> Iterator[str]:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.completion import NestedCompleter
    from prompt_toolkit.history import FileHistory

    words: dict[str, set[str] | None] = {**dict.fromkeys(commands.COMMANDS), "info": set(commands.TOPICS)}
    completer, history = NestedCompleter.from_nested_dict(words), FileHistory(cache.typed_commands())
    prompt = PromptSession[str](PROMPT, history=history, completer=completer, complete_while_typing=False)
    while True:
        with suppress(KeyboardInterrupt):  # it only drops the line
            yield prompt.prompt()


def _decoded(line: bytes) -> str:
    return line.decode("utf-8-sig", errors="replace")


def _try(work: Callable[[], str | None]) -> str:
    try:
        return work() or ""
    except Mistake as mistake:
        print(printable(str(mistake)), flush=True)
        return ""


def _converse(session: Session, lines: Iterator[str], is_typed: bool) -> None:
    def on_stop(number: int, frame: object) -> None:
        """The first interrupt of a typed command only ends its search."""
        if number != INTERRUPT or session.cursor.is_interrupted or not is_typed:
            raise KeyboardInterrupt
        session.cursor.is_interrupted = True

    console.on_stop(on_stop)
    again = _try(lambda: commands.guarded(session.begin))
    with suppress(EOFError):
        for line in lines:
            given = again if is_typed and not line.strip() else line
            again = _try(lambda: commands.execute(session, given))  # noqa: B023  (it is called at once)


def debug(options: Namespace, settings: Settings) -> None:
    def say(text: str) -> None:
        output.write(*map(printable, text.split("\n")))

    def describe(finding: WordedFinding) -> str:
        return plain([finding])

    output, errors = Terminal(sys.stdout), Terminal(sys.stderr)
    is_typed = not options.script and sys.stdin is not None and all(map(console.is_terminal, (sys.stdin, sys.stdout)))
    wanted = filter_of(settings)
    with ExitStack() as stack:
        source = stack.enter_context(open(options.script or 0, "rb", closefd=bool(options.script)))
        trace = vars(options).get("trace")
        if not trace:
            on_reference = any((options.on, options.like, options.limit, options.exact_pools))
            has_commands = not options.script and not console.is_terminal(source)
            with _input_from(options.input or (Path(os.devnull) if has_commands else None)):
                trace = stack.enter_context(recorded(options.command, settings, on_reference))
        session = stack.enter_context(
            session_on(trace, settings, wanted, Voice(say, describe), options.process, errors.progress)
        )
        _converse(session, _typed() if is_typed else map(_decoded, source), is_typed)
