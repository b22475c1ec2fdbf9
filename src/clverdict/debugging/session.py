"""A debugging session: where it stands, and the moves that change that. It says what happened in lines of text."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice
from typing import NamedTuple

from clverdict.compiler.runtime import journal
from clverdict.debugging import Mistake, lines
from clverdict.debugging.cursor import Cursor, Position
from clverdict.debugging.expressions import Scope
from clverdict.debugging.history import History, Write
from clverdict.debugging.leads import Lead
from clverdict.debugging.stops import Breakpoint, Hit, HostHit, Search, Stop, Watchpoint
from clverdict.findings import Finding
from clverdict.reference.inside.data import Datum
from clverdict.reference.inside.replay import Event, Query
from clverdict.reference.inside.view import Frame, Variable, View
from clverdict.report.results import WordedFinding

BEGINNINGS = journal.LINE | journal.STATEMENT
MOST_COUNTED = 1 << 16
"""Another work-item is met in the same round of a loop, up to so many rounds."""


def spelt(numbers: Sequence[int], between: str = ", ") -> str:
    text = between.join(map(str, numbers))
    return f"({text})" if len(numbers) > 1 and between == ", " else text


class Places(NamedTuple):
    """What the user's own files add to a recording."""

    origins: lines.Origins
    host_line: Callable[[int], str]
    """From the number of a call, its file and line; empty if they are not known."""
    worded: Callable[[Finding], WordedFinding]


class Voice(NamedTuple):
    """How a session reaches its user."""

    say: Callable[[str], None]
    describe: Callable[[WordedFinding], str]


class Session:
    def __init__(self, history: History, leads: list[Lead], places: Places, voice: Voice) -> None:
        self.cursor, self.leads, self.origins, self.say = Cursor(history), leads, places.origins, voice.say
        self._places, self._voice = places, voice
        self.launches = history.launches
        self.stops: dict[int, Stop] = {}
        self.numbers = count(1)
        self.printed: list[Datum] = []
        self.displays: dict[int, tuple[str, str]] = {}
        """The format and the expression of each."""
        self.level = 0
        """Of the selected frame."""
        self.listed: tuple[str, int] | None = None
        """Where the next `list` goes on."""
        self._ends: dict[int, list[Position]] = {}
        self._lead = 0
        self._focus: Position | None = None
        """The work-item that the user has chosen last."""
        self._is_fresh = False
        """Nothing has run since its start was chosen."""

    # What is here.

    @property
    def frame(self) -> Frame:
        if not (frames := self.cursor.frames):
            raise Mistake("The work-item has not come to its first statement.")
        return frames[self.level]

    @property
    def scope(self) -> Scope:
        return Scope(self.cursor.view, self.cursor.here.event, self.frame, self.printed)

    def value_of(self, view: View, variable: Variable, event: Event) -> str:
        return view.text(view.datum(variable.value, event.item))

    def parameters(self, view: View, frame: Frame, is_kernel: bool) -> list[Variable]:
        """A module may keep a kernel's arguments in no variable."""
        own = [one for one in view.variables(frame) if one.is_parameter]
        return own or (view.arguments if is_kernel else [])

    def call_at(self, position: Position, level: int) -> str:
        view, event = self.cursor.look_at(position), position.event
        frames = view.frames(event)
        frame, shown = frames[level], []
        for one in self.parameters(view, frame, level == len(frames) - 1):
            is_short = one.value.type.kind not in ("struct", "array")
            shown.append(f"{one.name}={self.value_of(view, one, event) if is_short else '...'}")
        where = lines.full_place(view, frame.statement.file, frame.statement.first[0], self.origins)
        return f"{frame.activation.shown} ({', '.join(shown)}) at {where}"

    def say_statement(self, view: View, frame: Frame) -> None:
        statement = frame.statement
        first, text = statement.first[0], lines.lines_of(view, statement.file)
        for line in range(first, min(statement.last[0], first + 3) + 1):
            self.say(f"{line}\t{''.join(text[line - 1 : line])}")

    def describe(self, finding: Finding) -> str:
        return self._voice.describe(self._places.worded(finding))

    def command_line(self, number: int) -> str:
        return f"command {number} at {self._places.host_line(number)}".removesuffix(" at ")

    def launch_line(self, index: int) -> str:
        one = self.launches[index]
        sizes = f"{spelt(one.size, ' x ')} work-items in groups of {spelt(one.local, ' x ')}"
        return f"{one.kernel}, {sizes} (command {one.command})"

    def item_line(self, position: Position) -> str:
        scope = Scope(self.cursor.view_of(position.launch), position.event, None)
        axes = scope.view.request.dimensions
        own, group, local = (spelt(scope.ids(f"get_{each}_id")[:axes]) for each in ("global", "group", "local"))
        return f"Work-item {own}: group {group}, local id {local}"

    def shown(self, text: str, base: str = "") -> tuple[Datum, str]:
        scope = self.scope
        value = scope.fetch(scope.evaluate(scope.parse(text)))
        return value, scope.view.text(value, base)

    def display(self, number: int) -> None:
        base, text = self.displays[number]
        self.say(f"{number}: {text} = {self.shown(text, base)[1]}")

    def arrive(self, position: Position, heading: str = "") -> None:
        """Names all that differs from the last place."""
        cursor, before = self.cursor, self.cursor.position
        was_in = before and before.launch == position.launch and cursor.view_of(before.launch).frames(before.event)[:1]
        view = cursor.look_at(position)
        cursor.position, self.level, self.listed, self._is_fresh = position, 0, None, False
        if not before or before.launch != position.launch:
            self.say(f"[Launch {position.launch + 1} of {len(self.launches)}: {self.launch_line(position.launch)}]")
        if is_other := not before or before.worker != position.worker:
            self.say(f"[{self.item_line(position)}]")
        if heading or is_other or not was_in or was_in[0].activation is not self.frame.activation:
            self.say(f"{heading}{self.call_at(position, 0)}")
        self.say_statement(view, self.frame)
        for number in self.displays:
            try:
                self.display(number)
            except Mistake:  # it is out of scope
                continue

    # Choosing a place.

    def _choose(self, position: Position, is_start: bool = False) -> None:
        self.arrive(position)
        self._focus, self._is_fresh = position, is_start

    def go_to_launch(self, index: int) -> None:
        self._choose(self.cursor.start_of(index), is_start=True)

    def ends(self, number: int) -> list[Position]:
        if number not in self._ends:
            self._ends[number] = self.leads[number].positions(self.cursor)
        return self._ends[number]

    def go_to_finding(self, number: int) -> None:
        lead = self.leads[number]
        self.say(self.describe(lead.finding))
        ends, launch = self.ends(number), lead.launch(self.cursor)
        if not ends and launch is None:
            raise Mistake("That finding lies in no launch.")
        self._lead = number
        if not ends and launch is not None:
            self.say(
                "The reference does not write that element in this launch." if lead.region else "It has no statement."
            )
            return self.go_to_launch(launch)
        self._choose(ends[0])
        if lead.region and not any(lead.finding.ends):
            view = self.cursor.look_at(ends[0]._replace(is_after=True))
            name, cell = view.accessed(ends[0].event)
            self.say(f"The reference stores {name} = {view.text(view.read(cell, ends[0].event.item))} here.")
        return None

    def go_to_other_end(self) -> None:
        if not self.leads or len(ends := self.ends(self._lead)) < 2:
            raise Mistake("The last finding has no other work-item.")
        self._choose(ends[self.cursor.here.worker == ends[0].worker])

    def begin(self) -> None:
        inside = (at for at, lead in enumerate(self.leads) if lead.region or lead.launch(self.cursor) is not None)
        for number in inside:
            if self.ends(number) or self.leads[number].launch(self.cursor) is not None:
                return self.go_to_finding(number)
        self.say("No finding lies in a launch." if self.leads else "There are no findings.")
        return self.go_to_launch(0)

    def _rounds(self, group: int, item: int, statement: int) -> Iterator[Event]:
        return self.cursor.replay.each(Query(BEGINNINGS, item, [statement]), group, MOST_COUNTED)

    def go_to_item(self, ids: Sequence[int]) -> None:
        """It is met at the same statement, after as many rounds."""
        launch, event, _ = self.cursor.here
        replay, is_fresh = self.cursor.replay, self._is_fresh
        request = replay.launch.request
        if not (place := replay.launch.place_of(ids)):
            first = request.offset[: request.dimensions]
            last = [start + size - 1 for start, size in zip(first, request.size, strict=False)]
            raise Mistake(f"The launch's work-items are {spelt(first)} to {spelt(last)}.")
        rounds = 0
        for earlier in self._rounds(event.group, event.item, event.statement):
            if earlier.moment > event.moment:
                break
            rounds += 1
        same = list(islice(self._rounds(*place, event.statement), max(rounds, 1)))
        found = same[-1] if same else replay.last(Query(BEGINNINGS, place[1]), place[0])
        if found and len(same) < rounds:
            why = f"only {len(same)} times" if same else "at no time; this is its last"
            self.say(f"That work-item comes to the statement {why}.")
        self._choose(Position(launch, found) if found else self.cursor.start_of(launch, *place), is_fresh)

    # Stepping.

    def _statements_of(self, frames: Sequence[Frame]) -> list[int]:
        calls = {frame.statement.activation for frame in frames}
        statements = self.cursor.view_of(self.cursor.here.launch).statements
        return [number for number, one in statements.items() if one.activation in calls]

    def _stepped(self, into: bool, backwards: bool) -> Position | None:
        cursor = self.cursor
        statements = None if into else self._statements_of(cursor.frames[self.level :])
        start: Position | None = cursor.here
        if backwards and not cursor.here.event.kind & (journal.LINE | journal.RETURN) and not self.level:
            start = cursor.own(journal.LINE, self._statements_of(cursor.frames[:1]), True)  # of the line that is shown
        with cursor.visiting(start or cursor.here):
            return cursor.own(journal.LINE, statements, backwards) or (start if start != cursor.here else None)

    def _break_within(self, found: Position | None, backwards: bool) -> Hit | None:
        """A breakpoint in a call that is stepped over."""
        breakpoints: list[Stop] = [one for one in self.stops.values() if isinstance(one, Breakpoint)]
        search = Search(self.cursor, breakpoints, backwards)
        return search.before(self.cursor.here, found.event) if found else None

    def step(self, into: bool, backwards: bool, times: int) -> None:
        for _ in range(times):
            self.cursor.check()
            found = self._stepped(into, backwards)
            if (hit := self._break_within(found, backwards)) and self._counts(hit):
                return self._stop_at(hit)
            if not found:
                who = spelt(self.cursor.view.ids(self.cursor.here.event))
                return self.say(f"Work-item {who} " + ("is at its first statement." if backwards else "ends here."))
            self.arrive(found)
        return None

    def finish(self, backwards: bool) -> None:
        frames = self.cursor.frames[self.level :]
        if len(frames) < 2:
            raise Mistake("`finish` has no meaning in the kernel's own frame.")
        if not (found := self.cursor.own(BEGINNINGS if backwards else journal.RETURN, [frames[1].number], backwards)):
            raise Mistake("The call does not return: the work-group ends before that.")
        if (hit := self._break_within(found, backwards)) and self._counts(hit):
            return self._stop_at(hit)
        self.arrive(found)
        view = self.cursor.view
        if not backwards and (cell := view.returned(frames[0])) and cell.type.size:
            self.printed.append(value := view.read(cell, found.event.item))
            self.say(f"Value returned is ${len(self.printed)} = {view.text(value)}")
        return None

    # Running.

    def _findings_in(self, launch: int) -> list[Hit]:
        own = (at for at, lead in enumerate(self.leads) if lead.launch(self.cursor) == launch)
        return [Hit(end, number) for number in own for end in self.ends(number)[:1]]

    def _search(self, start: Position, backwards: bool, is_fresh: bool) -> Hit | HostHit | None:
        search = Search(self.cursor, list(self.stops.values()), backwards)
        hit: Hit | HostHit | None = search.in_launch(start.launch, start, self._findings_in(start.launch), is_fresh)
        launches = range(start.launch - 1, -2, -1) if backwards else range(start.launch + 1, len(self.launches) + 1)
        for launch in () if hit else launches:
            if hit := search.by_host(launch + backwards):
                break
            if not 0 <= launch < len(self.launches):
                break
            found = self._findings_in(launch)
            if (found or search.may_stop(launch)) and (hit := search.in_launch(launch, None, found)):
                break
        return hit

    def _counts(self, hit: Hit) -> bool:
        """False for a hit that is to be ignored."""
        if not isinstance(stop := hit.cause, Stop):
            return True
        stop.hits, stop.ignored = stop.hits + 1, stop.ignored - 1
        is_ignored, stop.ignored = stop.ignored >= 0, max(stop.ignored, 0)
        return not is_ignored

    def _stop_at(self, hit: Hit) -> None:
        stop, heading = hit.cause, ""
        if hit.problem:
            self.say(f"The condition cannot be evaluated: {hit.problem}")
        if isinstance(stop, int):
            self._lead = stop
            self.say(self.describe(self.leads[stop].finding))
        elif isinstance(stop, Watchpoint) and hit.values:
            before, after = hit.values
            old, new = (before, after) if hit.position.is_after else (after, before)
            self.say(f"Watchpoint {stop.number}: {stop.text}")
            self.say(f"Value = {new}" if old == new else f"Old value = {old}\nNew value = {new}")
        elif stop:
            heading = f"{'Temporary breakpoint' if stop.is_temporary else 'Breakpoint'} {stop.number}, "
        if isinstance(stop, Stop) and stop.is_temporary:
            del self.stops[stop.number]
        self.arrive(hit.position, heading)

    def host_line(self, write: Write) -> str:
        when = f"after launch {write.launches}" if write.launches else "before the first launch"
        return f"{write.call.function} ({self.command_line(write.call.number)}), {when}"

    def _stop_beside(self, hit: HostHit, backwards: bool) -> None:
        """A command that is no launch has no statement, so the session stops in the launch beyond it."""
        self.say(f"Watchpoint {hit.cause.number}: {hit.cause.text}\nWritten by {self.host_line(hit.write)}.")
        launch = hit.write.launches - backwards
        if 0 <= launch < len(self.launches):
            self.arrive(self.cursor.end_of(launch) if backwards else self.cursor.start_of(launch))

    def _go_on(self, start: Position, backwards: bool, hit: Hit | HostHit | None) -> None:
        while isinstance(hit, Hit) and not self._counts(hit):
            hit = self._search(hit.position, backwards, False)
        if isinstance(hit, HostHit):
            return self._stop_beside(hit, backwards)
        if hit:
            return self._stop_at(hit)
        launch, group, item = start.worker
        self.say(
            f"Nothing {'earlier' if backwards else 'later'} stops the run. The work-item is at its "
            + ("start." if backwards else "end.")
        )
        self.arrive((self.cursor.start_of if backwards else self.cursor.end_of)(launch, group, item))
        return None

    def resume(self, backwards: bool) -> None:
        here = self.cursor.here
        self._go_on(here, backwards, self._search(here, backwards, self._is_fresh and not backwards))

    def restart(self) -> Position:
        return self.cursor.start_of(*(self._focus or self.cursor.here).worker)

    def start(self) -> None:
        self._choose(self.restart(), is_start=True)

    def run(self) -> None:
        """From the start of the chosen work-item. If no breakpoint stops that one, those before it get their turns."""
        start = self.restart()
        hit = self._search(start, False, True)
        is_own = isinstance(hit, Hit) and isinstance(hit.cause, Stop) and hit.position.worker == start.worker
        spots = [one.spot for one in self.stops.values() if isinstance(one, Breakpoint) and one.is_enabled]
        if spots and not is_own:
            is_here = any(spot.statements(self.cursor.view_of(start.launch)) for spot in spots)
            search = Search(self.cursor, list(self.stops.values()), False)
            launches = filter(search.may_stop, [start.launch] if is_here else range(start.launch))
            hit = next(filter(None, (search.in_launch(launch, None, []) for launch in launches)), hit)
        self._go_on(start, False, hit)
