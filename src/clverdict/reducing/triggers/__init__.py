"""Finds what a fault depends on, by varying each number and each choice of the small case, one at a time.

What it says is true with all else as in that case. Two numbers of one call that both matter are also varied together,
since the cause may be a relation between them, their sum, difference or product, or a boundary that they span.
"""

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from clverdict.api import calls as c
from clverdict.reducing.case import Case, sources_of
from clverdict.reducing.crew import Crew
from clverdict.reducing.oracle import SHOWN_BY_RESULTS, Answer, Oracle
from clverdict.reducing.triggers import room
from clverdict.reducing.triggers.conditions import POWERS, Condition, fitting, open_values
from clverdict.reducing.triggers.knobs import PAGE, Choice, Knob, choices, knobs

MOST_ROUNDS = 12
FEW_VALUES, FEW_ROUNDS = 2, 1
"""Where each failure costs a worker and a build, or a timeout."""
MOST_BYTES = 8 << 20
"""Of a variation's memory, beyond that of the small case."""
JOINT_TESTS = 8
MOST_SHOWN = 10


class Variation(NamedTuple):
    subject: str
    fails: str
    passes: str
    condition: str = ""
    numbers: tuple[int, ...] = ()
    """The bounds and the period of a condition on a number."""
    address_bits: int = 0
    """The bits of a host address on which it depends."""
    address: int = 0
    """In those bits, what passes."""


def _listed(values: Iterable[int]) -> str:
    runs = [
        [value for _, value in run]
        for _, run in itertools.groupby(enumerate(sorted(values)), lambda one: one[1] - one[0])
    ]
    texts = [text for run in runs for text in ([f"{run[0]} to {run[-1]}"] if len(run) > 2 else map(str, run))]
    if len(texts) <= MOST_SHOWN:
        return ", ".join(texts)
    return f"{', '.join(texts[: MOST_SHOWN - 2])}, ..., {texts[-1]} ({sum(map(len, runs))} values)"


@dataclass
class _Study:
    knob: Knob
    answers: dict[int, Answer] = field(default_factory=dict)

    def values(self, answer: Answer) -> set[int]:
        return {value for value, its in self.answers.items() if its == answer}

    @property
    def condition(self) -> Condition | None:
        return next(iter(fitting(self.values("fails"), self._telling, PAGE * bool(self.knob.address))), None)

    @property
    def _packed(self) -> set[int]:
        """If it is a pitch, and passes whenever it leaves no gap: those values."""
        tight = {0, self.knob.packed} & (self.values("passes") | self.values("fails")) if self.knob.packed else set()
        return tight if tight <= self.values("passes") else set()

    @property
    def _telling(self) -> set[int]:
        return self.values("passes") - self._packed

    def wanted(self, round_number: int) -> set[int]:
        return {one for one in self._next(round_number) - self.answers.keys() if one >= self.knob.scale.least}

    def _next(self, round_number: int) -> set[int]:
        scale, value = self.knob.scale, self.knob.value
        if round_number == 0:
            return set(scale.first)
        if not self.values("passes"):
            return set()
        if round_number == 1:
            return {
                *scale.more,
                *(one for one in (value - 1, value + 1, 2 * value, 3 * value) if 0 <= one <= scale.most),
            }
        return {one for one in open_values(self.values("fails"), self._telling) if one <= scale.most}

    def variation(self) -> Variation:
        knob, condition, passes = self.knob, self.condition, self.values("passes")
        subject = f"the {knob.noun}{', within its page' * bool(knob.address)}"
        plain = Variation(subject, _listed(self.values("fails")), _listed(passes))
        gap = f"leaves a gap between {'slices' if 'slice' in knob.noun else 'rows'}" * bool(self._packed)
        if condition and "origin's" in knob.noun and condition.text == "is not 0":
            condition = None  # the origin as a whole is a choice, and another axis may do as well
        if not condition:
            return plain._replace(condition=gap and f"{subject} {gap}")
        numbers = tuple(filter(None, (condition.least, condition.most, condition.pattern.period)))
        if not knob.address:
            return plain._replace(condition=f"{subject} {gap}{' and ' * bool(gap)}{condition.text}", numbers=numbers)
        is_periodic = condition.pattern.period and condition.cost == condition.pattern.cost
        text = condition.text.replace(f"is a multiple of {PAGE}", f"is page-aligned (a multiple of {PAGE})")
        best_aligned = max(passes, key=lambda one: (min(one & -one or PAGE, 128), one == 0, -one))
        text = f"the {knob.noun} {text}" if is_periodic else f"the offset of the {knob.noun} into its page {text}"
        return plain._replace(condition=text, numbers=numbers, address_bits=PAGE - 1, address=best_aligned)


class _Joint(NamedTuple):
    cost: float
    text: str
    holds: Callable[[int, int], bool]
    numbers: tuple[int, ...]


def _swapped(relation: Callable[[int, int], bool]) -> Callable[[int, int], bool]:
    return lambda x, y: relation(y, x)


def _joints(first: _Study, second: _Study) -> Iterator[_Joint]:
    """The conditions on two numbers together that fit what each has shown alone."""
    a, b = first.knob, second.knob
    seen = {(value, b.value): answer for value, answer in first.answers.items()}
    seen |= {(a.value, value): answer for value, answer in second.answers.items()}
    fails, passes = ([pair for pair, its in seen.items() if its == answer] for answer in ("fails", "passes"))
    for word, combine in (("plus", operator.add), ("minus", operator.sub), ("times", operator.mul)):
        wrong, good = ({combine(*pair) for pair in pairs} for pairs in (fails, passes))
        for one in fitting(wrong, good)[: wrong.isdisjoint(good)]:
            yield _Joint(
                one.cost + 0.2,
                f"the {a.noun} {word} the {b.noun} {one.text}",
                lambda x, y, one=one, combine=combine: one.holds(combine(x, y)),  # type: ignore[misc]
                tuple(filter(None, (one.least, one.most, one.pattern.period))),
            )
    relations: dict[str, Callable[[int, int], bool]] = {
        "is less than": operator.lt,
        "is at most": operator.le,
        "is": operator.eq,
        "is not": operator.ne,
        "is a multiple of": lambda x, y: y != 0 and x % y == 0,
        "is no multiple of": lambda x, y: y != 0 and x % y != 0,
    }
    for (words, relation), (left, right) in itertools.product(relations.items(), ((a, b), (b, a))):
        holds = relation if left is a else _swapped(relation)
        if all(holds(*pair) for pair in fails) and not any(holds(*pair) for pair in passes):
            yield _Joint(1, f"the {left.noun} {words} the {right.noun}", holds, ())
    for size in POWERS:

        def crosses(start: int, length: int, size: int = size) -> bool:
            return start // size != (start + length - 1) // size

        if all(crosses(*pair) for pair in fails) and not any(crosses(*pair) for pair in passes):
            yield _Joint(1, f"the {b.noun}, counted from the {a.noun}, crosses a multiple of {size}", crosses, (size,))


class _Laboratory:
    def __init__(self, case: Case, culprit: c.Call | None, oracle: Oracle, crew: Crew) -> None:
        self._culprit, self._oracle, self._crew = culprit, oracle, crew
        self._is_costly = oracle.rule == "hang" or (oracle.rule not in SHOWN_BY_RESULTS and bool(sources_of(case)))
        self._case, self._is_tight, self._has_noise, self._reads_back = case, True, False, False
        self.found: list[Variation] = []

    def _ready(self, case: Case, pins: int = 0) -> Case:
        case = room.fitted(case, self._case, self._is_tight, {pins})
        case = room.with_noise(case) if self._has_noise else case
        return room.read_back(case) if self._reads_back else case

    def _answers(self, cases: Sequence[Case]) -> list[Answer]:
        def memory(case: Case) -> int:
            return sum(one.size for one in case if isinstance(one, room.BUFFERS))

        limit = memory(self._case) + MOST_BYTES
        answers = iter(self._crew.screen(self._oracle, [case for case in cases if memory(case) <= limit]))
        return [next(answers) if memory(case) <= limit else "invalid" for case in cases]

    def _answer(self) -> Answer:
        return self._answers([self._ready(self._case)])[0]

    def prepare(self) -> None:
        """Adopts each aid to seeing that leaves the fault as it is. One that ends the fault is a trigger."""
        if self._is_costly:
            return
        if any(isinstance(one, c.Allocate) for one in self._case):
            self._case = spread if self._answers([spread := room.spread_out(self._case)]) == ["fails"] else self._case
        self._reads_back = True
        self._reads_back = self._answer() == "fails"
        if not isinstance(self._culprit, c.Enqueue) or self._culprit.role == "LAUNCH":
            return
        self._is_tight = False
        if (answer := self._answer()) == "passes":
            condition = "the memory is no larger than in the reproducer, where the command may reach its end"
            self.found.append(Variation("the size of all memory", "as it is", f"{room.STEP} bytes more", condition))
        self._is_tight, self._has_noise = answer != "fails", True
        if (answer := self._answer()) == "passes":
            self.found.append(Variation("the data", "as it is", "random bytes", "the data is as in the reproducer"))
        self._has_noise = answer == "fails"

    def _chosen(self, asked: Sequence[Choice]) -> Iterator[Variation]:
        answers = iter(self._answers([self._ready(case) for choice in asked for case in choice.others.values()]))
        for choice in asked:
            results = {name: next(answers) for name in choice.others}
            fails, passes = ([name for name, its in results.items() if its == one] for one in ("fails", "passes"))
            condition = choice.condition + "".join(f" or {name}" for name in fails) if passes else ""
            if fails or passes:
                yield Variation(choice.subject, ", ".join([choice.ours, *fails]), ", ".join(passes), condition)

    def _studied(self, studies: Sequence[_Study]) -> None:
        for round_number in range(FEW_ROUNDS if self._is_costly else MOST_ROUNDS):
            most = FEW_VALUES if self._is_costly else None
            asked = [(one, value) for one in studies for value in sorted(one.wanted(round_number))[:most]]
            cases = [self._ready(one.knob.set(self._case, value), one.knob.pins) for one, value in asked]
            for (study, value), answer in zip(asked, self._answers(cases), strict=True):
                study.answers[value] = answer

    def _high_bits(self, knob: Knob) -> Iterator[Variation]:
        """A 32-bit worker can place only these."""
        bits = [*range(12, 31 if self._oracle.word_bits == 64 else 21), 31]
        offsets = [(knob.address ^ 1 << bit) - (knob.address & -PAGE) for bit in bits]
        answers = self._answers([self._ready(knob.set(self._case, offset)) for offset in offsets])
        fails, passes = (
            [bit for bit, its in zip(bits, answers, strict=True) if its == one] for one in ("fails", "passes")
        )
        yield Variation(f"the {knob.noun}, with one bit flipped", f"bits {_listed(fails)}" * bool(fails), "")
        for bit in passes:
            ours, other = ("set", "clear")[:: 1 if knob.address >> bit & 1 else -1]
            subject = f"bit {bit} of the {knob.noun}"
            yield Variation(subject, ours, other, f"{subject} is {ours}", (), 1 << bit, ~knob.address & 1 << bit)

    def _together(self, first: _Study, second: _Study) -> _Joint | None:
        """One that is simpler than their own two conditions, and right wherever it disagrees with them."""
        if not (a := first.condition) or not (b := second.condition) or first.knob.call != second.knob.call:
            return None
        usable = (sorted(one.values("fails") | one.values("passes")) for one in (first, second))
        pairs = list(itertools.product(*usable))
        for joint in sorted(_joints(first, second), key=lambda one: one.cost)[:3]:
            disputed = [(x, y) for x, y in pairs if joint.holds(x, y) != (a.holds(x) and b.holds(y))]
            if joint.cost >= a.cost + b.cost or not disputed:
                continue
            disputed = disputed[:: -(-len(disputed) // JOINT_TESTS)]
            cases = [self._ready(second.knob.set(first.knob.set(self._case, x), y)) for x, y in disputed]
            results = [
                (pair, its) for pair, its in zip(disputed, self._answers(cases), strict=True) if its != "invalid"
            ]
            if results and all(joint.holds(*pair) == (answer == "fails") for pair, answer in results):
                return joint
        return None

    def study(self) -> None:
        studies = [_Study(knob, {knob.value: "fails"}) for knob in knobs(self._case, self._culprit)]
        self._studied(studies)
        variations = {id(one): one.variation() for one in studies}
        for first, second in itertools.combinations(studies, 2) if not self._is_costly else ():
            is_open = variations[id(first)].condition and variations[id(second)].condition
            if is_open and (joint := self._together(first, second)):
                variations[id(first)] = variations[id(first)]._replace(condition="")
                variations[id(second)] = variations[id(second)]._replace(condition=joint.text, numbers=joint.numbers)
        for study in studies:
            if len(study.values("fails") | study.values("passes")) > 1:
                self.found.append(variations[id(study)])
            if study.knob.address and not self._is_costly:
                self.found += self._high_bits(study.knob)
        asked = choices(self._case, self._culprit)
        self.found += self._chosen([one for one in asked if len(one.others) == 1 or not self._is_costly])


def find(case: Case, culprit: c.Call | None, oracle: Oracle, crew: Crew) -> list[Variation]:
    """All that was varied. Those with a condition are the triggers."""
    laboratory = _Laboratory(case, culprit, oracle, crew)
    laboratory.prepare()
    laboratory.study()
    return laboratory.found
