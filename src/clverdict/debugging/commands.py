"""The debugger's words. They are gdb's, and a few for work-items, launches and findings."""

import re
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from clverdict.compiler import Unsupported
from clverdict.compiler.runtime import journal
from clverdict.debugging import Mistake, lines, slices
from clverdict.debugging.cursor import BUDGET, Position, Region
from clverdict.debugging.session import Session, spelt
from clverdict.debugging.stops import Breakpoint, Stop, Watchpoint
from clverdict.reference.inside.replay import Exhausted
from clverdict.reference.inside.view import Cell, Variable

LISTED, MOST_EXAMINED = 10, 4096
BASES = "xdutoc"
Action = Callable[[Session, str], None]
Named = TypeVar("Named")


class Command(NamedTuple):
    action: Action
    usage: str
    about: str
    repeats: bool
    """An empty line does it again."""


COMMANDS: dict[str, Command] = {}
ALIASES: dict[str, str] = {}
TOPICS: dict[str, Callable[[Session], None]] = {}
"""Of `info`."""


def _command(usage: str, about: str, aliases: str = "", repeats: bool = False) -> Callable[[Action], Action]:
    def enter(action: Action) -> Action:
        name = re.split(r"[ \[]", usage)[0]
        COMMANDS[name] = Command(action, usage, about, repeats)
        ALIASES.update(dict.fromkeys(aliases.split(), name))
        return action

    return enter


def _meant(word: str, table: dict[str, Named], what: str) -> Named:
    names = [word] if word in table else [name for name in table if word and name.startswith(word)]
    if len(names) > 1:
        raise Mistake(f"`{word}` may be {' or '.join(names)}.")
    if not names:
        raise Mistake(f"There is no {what} `{word}`; `help` lists them.")
    return table[names[0]]


def _number(text: str, default: int | None = None) -> int:
    if not text and default is not None:
        return default
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise Mistake(f"A number is needed, not `{text}`." if text else "A number is needed.")
    return int(text)


def _ordinal(text: str, count: int, what: str) -> int:
    if not 1 <= (number := _number(text)) <= count:
        raise Mistake(f"There is no {what} {number}: they count from 1, and there are {count}.")
    return number - 1


def _needed(text: str) -> str:
    if not text:
        raise Mistake("An expression is needed.")
    return text


def _conditional(text: str) -> tuple[str, str]:
    subject, *condition = re.split(r"(?:^|\s)if\b", text, maxsplit=1)
    return subject.strip(), _needed(condition[0].strip()) if condition else ""


def _cell(s: Session, text: str) -> Cell:
    scope = s.scope
    if not isinstance(cell := scope.evaluate(scope.parse(_needed(text))), Cell):
        raise Mistake(f"`{text}` is no variable and no element.")
    scope.fetch(cell)
    return cell


# Moving.


@_command("run", "run the chosen work-item from its start, to a breakpoint or a finding", "r")
def _run(s: Session, _: str) -> None:
    s.run()


@_command("start", "go to the chosen work-item's first statement")
def _start(s: Session, _: str) -> None:
    s.start()


def _in_both_directions(backwards: bool) -> None:
    prefix, letter, way = ("reverse-", "r", "back") if backwards else ("", "", "on")

    @_command(f"{prefix}continue", f"run {way} to a breakpoint, a watchpoint or a finding", f"{letter}c", True)
    def _continue(s: Session, _: str) -> None:
        s.resume(backwards)

    @_command(f"{prefix}next [N]", f"go {way} by a line, over calls and barriers", f"{letter}n", True)
    def _next(s: Session, text: str) -> None:
        s.step(False, backwards, _number(text, 1))

    @_command(f"{prefix}step [N]", f"go {way} by a line, into calls", f"{letter}s", True)
    def _step(s: Session, text: str) -> None:
        s.step(True, backwards, _number(text, 1))

    @_command(f"{prefix}finish", f"go {way} to the caller", "" if backwards else "fin", True)
    def _finish(s: Session, _: str) -> None:
        s.finish(backwards)


_in_both_directions(False)
_in_both_directions(True)


@_command("until PLACE", "run on to a place, as with a temporary breakpoint", "u advance")
def _until(s: Session, text: str) -> None:
    stop = _add_breakpoint(s, text, is_temporary=True)
    try:
        s.resume(backwards=False)
    finally:
        s.stops.pop(stop.number, None)


@_command("item [X [Y [Z]]]", "switch to the work-item with this global id, at the same statement")
def _item(s: Session, text: str) -> None:
    ids = [_number(word) for word in re.findall(r"[^\s,()]+", text)]
    if len(ids) > 3:
        raise Mistake("A work-item has at most three ids.")
    s.go_to_item(ids) if ids else s.say(s.item_line(s.cursor.here))


@_command("launch [N]", "switch to the start of a launch; the first is 1")
def _launch(s: Session, text: str) -> None:
    if text:
        return s.go_to_launch(_ordinal(text, len(s.launches), "launch"))
    return s.say(f"Launch {s.cursor.here.launch + 1} of {len(s.launches)}: {s.launch_line(s.cursor.here.launch)}")


@_command("finding [N]", "go to a finding; the first is 1")
def _finding(s: Session, text: str) -> None:
    s.go_to_finding(_ordinal(text or "1", len(s.leads), "finding"))


@_command("other", "go to the other work-item of a race or a divergence")
def _other(s: Session, _: str) -> None:
    s.go_to_other_end()


# Stopping.


def _add_breakpoint(s: Session, text: str, is_temporary: bool) -> Breakpoint:
    (place, condition), view, statement = _conditional(text), s.cursor.view, s.frame.statement
    here = lines.Spot(statement.file, statement.first[0], lines.program_of(view))
    spot = lines.spot_of(view, place, statement.file, s.origins) if place else here
    if spot.function and not s.cursor.history.may_have(spot.function):
        raise Mistake(f"No program that is launched has a function `{spot.function}`.")
    if condition:
        s.scope.parse(condition)
    found = [view.statements[number] for number in sorted(spot.statements(view))]
    file, line = (found[0].file, found[0].first[0]) if found else spot[:2]
    where = lines.full_place(view, file, line, s.origins) if line else spot.function
    stop = Breakpoint(number=next(s.numbers), text=where, condition=condition, is_temporary=is_temporary, spot=spot)
    s.stops[stop.number] = stop
    pending = "" if found else f"; kernel {view.request.signature.name} has no code there, but another may"
    s.say(f"{'Temporary breakpoint' if is_temporary else 'Breakpoint'} {stop.number} at {where}{pending}.")
    return stop


@_command("break [PLACE] [if CONDITION]", "stop at a LINE, a FILE:LINE or a FUNCTION", "b br")
def _break(s: Session, text: str) -> None:
    _add_breakpoint(s, text, is_temporary=False)


@_command("tbreak [PLACE] [if CONDITION]", "the same, once")
def _tbreak(s: Session, text: str) -> None:
    _add_breakpoint(s, text, is_temporary=True)


def _watching(name: str, kinds: int, about: str) -> None:
    @_command(f"{name} EXPRESSION [if CONDITION]", about)
    def _watch(s: Session, text: str) -> None:
        (subject, condition), scope = _conditional(re.sub(r"^-l(?:ocation)?\s+", "", text)), s.scope
        operand = scope.evaluate(node := scope.parse(_needed(subject)))
        scope.fetch(operand)
        cells = [operand] if isinstance(operand, Cell) else list(dict.fromkeys(scope.read))
        if not cells:
            raise Mistake(f"`{subject}` reads no memory, so it cannot change.")
        if condition:
            scope.parse(condition)
        stop = Watchpoint(
            number=next(s.numbers),
            text=subject,
            condition=condition,
            kinds=kinds,
            launch=s.cursor.here.launch,
            cells=[(s.cursor.replay.entries.index(cell.entry), cell) for cell in cells],
            region=Region.of(operand) if isinstance(operand, Cell) else None,
            formula=None if isinstance(operand, Cell) else (node, s.frame),
        )
        s.stops[stop.number] = stop
        s.say(f"Watchpoint {stop.number}: {subject}")


_watching("watch", journal.WRITES, "stop where its value changes, in any work-item or launch")
_watching("rwatch", journal.READS, "stop where it is read")
_watching("awatch", journal.READS | journal.WRITES, "stop where it is read or written")


def _stops(s: Session, text: str) -> list[Stop]:
    """All of them, if none is named."""
    numbers = [_number(word) for word in text.split() if not "breakpoints".startswith(word)]
    if missing := [number for number in numbers if number not in s.stops]:
        raise Mistake(f"There is no breakpoint {missing[0]}.")
    return [s.stops[number] for number in dict.fromkeys(numbers or s.stops)]


def _one_stop(s: Session, text: str) -> tuple[Stop, str]:
    number, _, rest = text.partition(" ")
    return _stops(s, str(_number(number)))[0], rest.strip()


@_command("delete [N...]", "delete breakpoints and watchpoints", "d")
def _delete(s: Session, text: str) -> None:
    for stop in _stops(s, text):
        del s.stops[stop.number]


@_command("disable [N...]", "switch them off", "dis")
def _disable(s: Session, text: str) -> None:
    for stop in _stops(s, text):
        stop.is_enabled = False


@_command("enable [N...]", "switch them on")
def _enable(s: Session, text: str) -> None:
    for stop in _stops(s, text):
        stop.is_enabled = True


@_command("condition N [CONDITION]", "give one a condition, or take that away")
def _condition(s: Session, text: str) -> None:
    stop, condition = _one_stop(s, text)
    if condition:
        s.scope.parse(condition)
    stop.condition = condition


@_command("ignore N COUNT", "pass over its next hits")
def _ignore(s: Session, text: str) -> None:
    stop, count = _one_stop(s, text)
    stop.ignored = _number(count)


# Looking.


def _formatted(text: str, letters: str = f"[{BASES}f]?") -> tuple[str, str]:
    if not text.startswith("/"):
        return "", text
    given, _, rest = text[1:].partition(" ")
    if not re.fullmatch(letters, given):
        raise Mistake(f"`/{given}` is no format. The letters are x, d, u, o, t and c.")
    return given.replace("f", ""), rest.strip()


@_command(
    "print[/FORMAT] EXPRESSION", "evaluate C; `a[i]@N` is N elements, and a FORMAT is x, d, u, o, t or c", "p call"
)
def _print(s: Session, text: str) -> None:
    base, expression = _formatted(text)
    value, shown = s.shown(expression or "$", base)
    s.printed.append(value)
    s.say(f"${len(s.printed)} = {shown}")


@_command("x[/COUNT[FORMAT]] POINTER", "list the elements that it points to, in their own type")
def _examine(s: Session, text: str) -> None:
    given, expression = _formatted(text, rf"[0-9]{{0,9}}[{BASES}f]?")
    count, base = min(_number(given.rstrip(BASES), 1), MOST_EXAMINED), given.lstrip("0123456789")
    scope = s.scope
    first = scope.target(scope.value(scope.parse(_needed(expression))))
    for cell in (first._replace(offset=first.offset + index * first.type.size) for index in range(count)):
        name = scope.view.named(cell.entry, cell.offset, cell.type.size)[0]
        s.say(f"{name} = {scope.view.text(scope.fetch(cell), base)}")


@_command("display[/FORMAT] EXPRESSION", "print it at each stop")
def _display(s: Session, text: str) -> None:
    base, expression = _formatted(text)
    s.shown(_needed(expression))
    s.displays[number := max(s.displays, default=0) + 1] = base, expression
    s.display(number)


@_command("undisplay [N...]", "no longer print it")
def _undisplay(s: Session, text: str) -> None:
    for number in list(map(_number, text.split())) or list(s.displays):
        s.displays.pop(number, None)


@_command("ptype EXPRESSION", "show the type of an expression, or a type, with its members' offsets", "whatis")
def _ptype(s: Session, text: str) -> None:
    scope = s.scope
    kind = scope.type_named(" ".join(_needed(text).split())) or scope.evaluate(scope.parse(text)).type
    s.say(f"type = {kind.name}")
    while kind.part:
        kind = kind.part
    for member in kind.members:
        s.say(f"    {member.type.name} {member.name};  // offset {member.offset} of {kind.size} bytes")


def _last_store(s: Session, text: str) -> tuple[Cell, Position] | None:
    """Says so, unless a kernel has made it."""
    cell = _cell(s, text)
    is_unwritten, owner = s.scope.fetch(cell).is_unwritten, cell.entry.described.owner
    if isinstance(write := s.cursor.last_write(cell), Position) and write.event.statement:
        return cell, write
    if isinstance(write, Position):
        s.say(f"{text} is the kernel's argument, as the host has set it.")
    elif write:
        s.say(f"{text} was last written by {s.host_line(write)}.")
    elif is_unwritten:
        s.say(f"Nobody has written {text}.")
    else:
        s.say(f"No command has written {text}: " + (f"the host gave {owner} that value." if owner else "it began so."))
    return None


def _say_source(s: Session, store: Position) -> None:
    *_, (launch, hops) = s.cursor.unwritten_way(store)
    view, (event, read) = s.cursor.view_of(launch), hops[-1]
    statement = view.plan.statements[event.statement]
    where = lines.full_place(view, statement.file, statement.first[0], s.origins)
    who = f"work-item {spelt(view.ids(event))} of launch {launch + 1}"
    if not read:
        return s.say(f"That value has no defined result, and is made by {who} at {where}.")
    name, cell = view.accessed(read)
    s.say(f"That value comes from {name}, which nobody had written when {who} read it at {where}.")
    if (storage := cell.entry.storage) and storage.number:
        s.say(f"It lies in {storage.name}, which is created by {s.command_line(storage.number)}.")
    return None


@_command("who EXPRESSION", "say who last wrote it: a work-item of any launch, or the host")
def _who(s: Session, text: str) -> None:
    if not (found := _last_store(s, text)):
        return
    store = found[1]
    view, event = s.cursor.look_at(store), store.event
    name, cell = view.accessed(event)
    old = view.text(view.read(cell, event.item))
    new = s.cursor.look_at(store._replace(is_after=True)).text(view.read(cell, event.item))
    launch = "this launch" if store.launch == s.cursor.here.launch else f"launch {store.launch + 1}"
    s.say(f"{text} was last written by work-item {spelt(view.ids(event))} of {launch}: {name} = {new}, was {old}")
    for level in range(len(frames := view.frames(event))):
        s.say(f"#{level}  {s.call_at(store, level)}")
    s.say_statement(view, frames[0])
    if "<unwritten" in new:
        _say_source(s, store)


@_command("origin EXPRESSION", "go to the statement that last wrote it")
def _origin(s: Session, text: str) -> None:
    if found := _last_store(s, text):
        s.arrive(found[1])


@_command("slice EXPRESSION", "list the statements that lead to its value, within the launch that wrote it")
def _slice(s: Session, text: str) -> None:
    if not (found := _last_store(s, text)):
        return
    (cell, store), region = found, Region.of(found[0])
    replay, view = s.cursor.open(store.launch), s.cursor.view_of(store.launch)
    span = region.span_in(replay) if region else replay.span(cell.entry, store.event.item, cell.offset, cell.type.size)
    part = slices.slice_from(replay, view, store.event, span)
    s.say(f"In launch {store.launch + 1}, by {len(part.items)} of its work-items:")
    for file, line in sorted(part.lines):
        label = lines.place(file, line).removeprefix("line ")
        s.say(f"{label}\t{''.join(lines.lines_of(view, file)[line - 1 : line])}")


@_command("backtrace [full]", "list the calls that lead here, and with `full` their variables", "bt where")
def _backtrace(s: Session, text: str) -> None:
    for level in range(len(s.cursor.frames)):
        s.say(f"#{level}  {s.call_at(s.cursor.here, level)}")
        if text and "full".startswith(text.lstrip("-")):
            _locals(s, level, "        ")


def _select(s: Session, level: int) -> None:
    if not 0 <= level < len(s.cursor.frames):
        raise Mistake("There is no frame further down." if level < 0 else "There is no frame further up.")
    s.level, s.listed = level, None
    s.say(f"#{level}  {s.call_at(s.cursor.here, level)}")
    s.say_statement(s.cursor.view, s.frame)


@_command("frame [N]", "select one of those calls", "f")
def _frame(s: Session, text: str) -> None:
    _select(s, _number(text, s.level))


@_command("up [N]", "select the caller", repeats=True)
def _up(s: Session, text: str) -> None:
    _select(s, s.level + _number(text, 1))


@_command("down [N]", "select the function that it has called", repeats=True)
def _down(s: Session, text: str) -> None:
    _select(s, s.level - _number(text, 1))


@_command("list [PLACE[,LAST]]", "show the source", "l", True)
def _list(s: Session, text: str) -> None:
    view, statement = s.cursor.view, s.frame.statement
    (place, _, end), (file, first) = text.partition(","), s.listed or (statement.file, statement.first[0] - LISTED // 2)
    if place == "-":
        first -= 2 * LISTED if s.listed else LISTED
    elif place:
        spot = lines.spot_of(view, place.strip(), statement.file, s.origins)
        starts = [(one.file, one.first[0]) for one in map(view.statements.__getitem__, spot.statements(view))]
        if spot.function and not starts:
            raise Mistake(f"Kernel {view.request.signature.name} does not call `{spot.function}`.")
        file, line = min(starts) if spot.function else spot[:2]
        first = line if end else line - LISTED // 2
    source, first = lines.lines_of(view, file), max(first, 1)
    if first > len(source):
        raise Mistake(f"The source has {len(source)} lines." if source else "The program does not carry that source.")
    last = min(_number(end.strip(), first + LISTED - 1), len(source))
    for line in range(first, last + 1):
        s.say(f"{line}{' =>' * ((file, line) == (statement.file, statement.first[0]))}\t{source[line - 1]}")
    s.listed = file, last + 1


def _variables(s: Session, variables: list[Variable], none: str, indent: str = "") -> None:
    view, event = s.cursor.view, s.cursor.here.event
    for one in variables:
        s.say(f"{indent}{one.name} = {s.value_of(view, one, event)}")
    if not variables:
        s.say(indent + none)


def _locals(s: Session, level: int, indent: str = "") -> None:
    view, frames = s.cursor.view, s.cursor.frames
    is_kernel = level == len(frames) - 1
    own = {one.name: one for one in view.variables(frames[level]) if not one.is_parameter}
    shared = [one for one in view.in_local_memory if is_kernel and one.name not in own]
    _variables(s, [*shared, *own.values()], "No locals.", indent)


def _arguments(s: Session) -> None:
    _variables(s, s.parameters(s.cursor.view, s.frame, s.level == len(s.cursor.frames) - 1), "No arguments.")


def _breakpoints(s: Session) -> None:
    for one in s.stops.values():
        kind = "watchpoint" if isinstance(one, Watchpoint) else "breakpoint at"
        notes = (one.condition and f"if {one.condition}", "" if one.is_enabled else "disabled", f"hits: {one.hits}")
        s.say(", ".join(filter(None, (f"{one.number}  {kind} {one.text}", *notes))))
    if not s.stops:
        s.say("No breakpoints or watchpoints.")


def _launches(s: Session) -> None:
    here = s.cursor.position.launch if s.cursor.position else -1
    for index in range(len(s.launches)):
        s.say(f"{'*' if index == here else ' '} {index + 1}  {s.launch_line(index)}")


def _findings(s: Session) -> None:
    for number, lead in enumerate(s.leads, 1):
        s.say(f"{number}  {s.describe(lead.finding).splitlines()[0]}")
    if not s.leads:
        s.say("There are no findings.")


TOPICS |= {"locals": lambda s: _locals(s, s.level), "args": _arguments}
TOPICS |= {"breakpoints": _breakpoints, "watchpoints": _breakpoints}
TOPICS |= {"launches": _launches, "findings": _findings, "item": lambda s: _item(s, "")}


@_command("info TOPIC", f"list {', '.join(TOPICS)}", "i")
def _info(s: Session, text: str) -> None:
    _meant({"l": "locals"}.get(text, text), TOPICS, "topic")(s)


@_command("help [COMMAND]", "list the commands", "h")
def _help(s: Session, text: str) -> None:
    wanted = [_meant(ALIASES.get(text, text), COMMANDS, "command")] if text else COMMANDS.values()
    for command in wanted:
        short = [alias for alias, name in ALIASES.items() if COMMANDS[name] is command]
        s.say(f"{command.usage:34}{command.about}{f' ({short[0]})' if short else ''}")


@_command("quit", "leave", "q exit")
def _quit(s: Session, _: str) -> None:
    raise EOFError


def guarded(work: Callable[[], None]) -> None:
    """Work that meets a limit is a mistake like any other."""
    try:
        work()
    except Exhausted:
        raise Mistake(f"That lies beyond the first {BUDGET:,} events of a work-group, which is the limit.") from None
    except Unsupported as reason:
        raise Mistake(f"The debugger cannot look into this launch: {reason}.") from None


def execute(session: Session, line: str) -> str:
    """Raises `Mistake`, or `EOFError` to leave. Returns what an empty line is to do next."""
    if not (found := re.match(r"\s*([\w-]+|[^\s#])(.*)", line)):
        return ""
    word, rest = found.groups()
    command = _meant(ALIASES.get(word, word), COMMANDS, "command")
    session.cursor.is_interrupted = False
    guarded(lambda: command.action(session, rest.strip()))
    return "" if not command.repeats else word if command.action is _list else line
