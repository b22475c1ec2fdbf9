"""Holds a driver's values against the spread of sampled legal executions. Nothing here can convict.

This is Monte Carlo arithmetic: how far the samples lie from the reference shows how far an honest driver may. A further
sample only widens the spread, so an element that lies within it is settled for good, and only the others are weighed
again. Between samples, all that a weighing keeps is on the shelf.
"""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clverdict.findings.facts.driver import Oddity
from clverdict.judging import invariants
from clverdict.judging.compare import Mask
from clverdict.judging.elements import BLOCK, Bits, Elements, Index, Values, blocks, take
from clverdict.judging.questions import Versions
from clverdict.judging.shelf import Shelved

TIMES_THE_SPREAD = 32
"""A few samples underestimate the spread of some elements among many, by a factor of ten and more."""
TIMES_THE_AMPLIFIED = 2
CLOSE = 2.0**-7
"""A range of this share of the data's magnitude is narrow enough to vouch for all that lies in it."""
NEGLIGIBLE_BITS = {2: 12, 4: 33, 8: 62}
"""By the bytes in a float: 2 to this power, times its least value, is what flushing subnormals may come to."""
PROBED = 4096
"""What is typical of the data is taken from about so many of the elements that vary."""
FARTHEST = 2
"""Elements that are named as the farthest out, by each of two measures."""
FULL_STOCK = 3
"""Plain samples that must agree on a stock of values before the driver is held to it."""


class _Is(IntEnum):
    """The bits of an element's state."""

    VARYING = 1
    DIFFERENT = 2
    BOUNDLESS = 4
    """Legal executions give about anything there."""
    UNSETTLED = 8
    OUTLIER = 16
    OPEN = 32


class Run(NamedTuple):
    data: Shelved
    amplified: bool


class _Typical(NamedTuple):
    magnitude: float = 0.0
    spread: float = 0.0
    real_spread: float = 0.0
    relative_spread: float = 0.0
    """These two are of the floats alone."""
    has_reals: bool = False


def _median(values: Values) -> float:
    usable = np.sort(values[(values > 0) & (values < np.inf)])
    return float(usable[len(usable) // 2]) if len(usable) else 0.0


def _highest(values: Values) -> Index:
    return np.argpartition(values, -FARTHEST)[-FARTHEST:] if len(values) > FARTHEST else np.arange(len(values))


def _joined(pieces: Iterable[Index]) -> Index:
    return np.array(sorted({place for piece in pieces for place in piece.tolist()}), np.intp)


class _Part:
    """Some elements, in each of their versions."""

    def __init__(self, elements: Elements, versions: Versions, runs: list[Run], index: Index) -> None:
        e, self.index = elements, index
        ours, theirs, *others = (
            take(data, e.unsigned, index) for data in (versions.ours, versions.theirs, *(run.data for run in runs))
        )
        if versions.undefined:
            theirs = ours ^ (ours ^ theirs) & ~take(versions.undefined, e.unsigned, index)
        self.is_real = e.are_real(ours, theirs, *others[:1])
        self.distance = e.distance(ours, theirs, self.is_real)
        self.own = np.abs(e.values(ours, self.is_real))
        self.own[~(self.own < np.inf)] = 0
        self.plain, self.amplified = np.zeros((2, len(index)))
        self.is_sampled = self.distance == 0
        """Some run gives the driver's very value."""
        for run, bits in zip(runs, others, strict=True):
            spread = self.amplified if run.amplified else self.plain
            np.maximum(spread, e.distance(ours, bits, self.is_real), out=spread)
            self.is_sampled |= bits == theirs

    def typical(self) -> _Typical:
        plain, own = self.plain[self.is_real], self.own[self.is_real]
        return _Typical(_median(self.own), _median(self.plain), _median(plain), _median(plain / own), len(own) > 0)

    def spread(self, typical: _Typical) -> Values:
        """A float whose samples happen to agree is given what is usual among the others."""
        usual = np.minimum(typical.relative_spread * self.own, typical.real_spread)
        return np.asarray(np.maximum(self.plain, usual * self.is_real))

    def magnitude(self, typical: _Typical) -> Values:
        return np.asarray(np.maximum(self.own, typical.magnitude))

    def ratio(self, spread: Values) -> Values:
        return np.where((self.distance > 0) & (spread < np.inf), self.distance / spread, 0.0)

    @cached_property
    def plain_ratio(self) -> Values:
        """The driver's distance from the reference, over the farthest plain sample's."""
        return self.ratio(self.plain)


class Weighing:
    """Of one question. Each mask has an entry for each element."""

    def __init__(self, code: str, versions: Versions, moves: bool) -> None:
        """`code` is the elements' type, if known. `moves` says that the order of atomics may move values about."""
        self.elements, self._versions, self._moves = Elements(code, versions.ours.size), versions, moves
        self.runs: list[Run] = []
        self.oddity = Oddity.FAR
        self.has_outliers = self.has_open = False
        self.wants_orders = False
        """Values move about, and it takes more orders to see what all of them share."""
        self._typical = _Typical()
        self._far: list[Index] = []
        """Some elements among which are those that lie farthest out."""
        self._shelved: Shelved | None = None

    # What is kept.

    def _states(self) -> NDArray[np.uint8]:
        if self._shelved:
            return np.frombuffer(self._shelved.read(), np.uint8).copy()
        states = np.zeros(self.elements.count, np.uint8)
        for place, changed in self._changes(self._versions.theirs):
            states[place] = changed * np.uint8(_Is.VARYING | _Is.UNSETTLED)
        return states

    def _changes(self, data: Shelved) -> Iterator[tuple[slice, Mask]]:
        """Block by block, where the data is not ours."""
        e, undefined = self.elements, self._versions.undefined
        for start in range(0, e.count, 8 * BLOCK):
            span = start * e.size, 8 * BLOCK * e.size
            bits = e.bits(self._versions.ours.read(*span)) ^ e.bits(data.read(*span))
            if undefined and data is self._versions.theirs:
                bits &= ~e.bits(undefined.read(*span))
            yield slice(start, start + 8 * BLOCK), bits != 0

    def _where(self, state: int) -> Mask:
        return np.asarray(self._states() & np.uint8(state) != 0)

    @property
    def outliers(self) -> Mask:
        return self._where(_Is.OUTLIER)

    @property
    def open(self) -> Mask:
        return self._where(_Is.OPEN)

    @property
    def unsettled(self) -> Mask:
        """Where a further sample could say more."""
        return self._where(_Is.UNSETTLED | _Is.OUTLIER | _Is.OPEN)

    def _part(self, index: Index) -> _Part:
        return _Part(self.elements, self._versions, self.runs, index)

    def _among(self, data: Shelved, mask: Mask) -> Bits:
        return np.asarray(self.elements.bits(data.read())[mask])

    # Weighing.

    def _weigh(self, part: _Part, states: NDArray[np.uint8]) -> None:
        spread, half = part.spread(self._typical), part.magnitude(self._typical) / 2
        plain = TIMES_THE_SPREAD * spread
        tolerance = np.where(part.distance > plain, np.maximum(plain, TIMES_THE_AMPLIFIED * part.amplified), plain)
        is_outlier, is_boundless = part.distance > tolerance, (tolerance >= half) & (tolerance > 0)
        is_open = is_boundless & ~is_outlier & ~part.is_sampled
        found = np.full(len(part.index), _Is.VARYING, np.uint8)
        for mask, state in (
            (part.distance > 0, _Is.DIFFERENT),
            (is_boundless, _Is.BOUNDLESS),
            (is_outlier, _Is.UNSETTLED | _Is.OUTLIER),
            (is_open, _Is.UNSETTLED | _Is.OPEN),
        ):
            found |= mask * np.uint8(state)
        states[part.index] = found
        if len(far := np.flatnonzero(((part.distance > part.plain) & ~is_outlier) | is_open)):
            self._far += [part.index[far[_highest(part.distance[far] / by[far])]] for by in (part.plain, spread)]

    def _rule(self, states: NDArray[np.uint8], outliers: Mask, left_open: Mask | None, oddity: Oddity) -> None:
        """Replaces what the elements said one by one."""
        states &= ~np.uint8(_Is.OUTLIER | _Is.OPEN)
        states |= outliers * np.uint8(_Is.OUTLIER)
        if left_open is not None:
            states |= left_open * np.uint8(_Is.OPEN)
        self.oddity = oddity

    def _weigh_values(self, states: NDArray[np.uint8]) -> bool:
        """Whether the values themselves decide, in place of their elements."""
        e, typical, varying = self.elements, self._typical, states & np.uint8(_Is.VARYING) != 0
        plain = [run.data for run in self.runs if not run.amplified]
        if not plain or not typical.spread:
            return False
        ours, theirs = (self._among(data, varying) for data in (self._versions.ours, self._versions.theirs))
        if undefined := self._versions.undefined:
            theirs = ours ^ (ours ^ theirs) & ~self._among(undefined, varying)
        is_real = e.are_real(ours, theirs, self._among(plain[0], varying))
        ordered, found = np.sort(e.numbers(ours, is_real)), np.zeros(e.count, bool)
        noise = np.max([invariants.widest_gap(ordered, e.numbers(self._among(one, varying), is_real)) for one in plain])
        if TIMES_THE_SPREAD**2 * noise < typical.spread:  # every order gives the same values, in other places
            found[varying] = invariants.other_values(ordered, e.numbers(theirs, is_real), TIMES_THE_SPREAD * noise)
            if found.any() and self._shares_one_total(ours, theirs, is_real):
                self._rule(states, np.zeros_like(found), states & np.uint8(_Is.DIFFERENT) != 0, Oddity.FAR)
            else:
                self._rule(states, found, None, Oddity.OTHER_VALUES)
            return True
        if e.is_guessed and invariants.have_same_bytes(ours, theirs, *(self._among(one, varying) for one in plain)):
            self._rule(states, found, None, Oddity.OTHER_VALUES)  # what moves about is narrower than a word
            return True
        if typical.has_reals and typical.spread <= CLOSE * typical.magnitude:
            return False
        if not (drawn := invariants.stock_of(self._among(data, varying) for data in (self._versions.ours, *plain))):
            return False
        self.wants_orders, (stock, is_whole) = len(plain) < FULL_STOCK, drawn
        if is_whole and not self.wants_orders:
            found[varying] = ~np.isin(theirs, stock)
        if found.any():
            left_open = (states & np.uint8(_Is.OPEN) != 0) & ~found
            self._rule(states, found | (states & np.uint8(_Is.OUTLIER) != 0), left_open, Oddity.OTHER_VALUES)
        return bool(found.any())

    def _shares_one_total(self, ours: Bits, theirs: Bits, is_real: Mask) -> bool:
        """Work that is drawn by ticket may be split in any way, and no sample runs two work-items at once."""
        e = self.elements
        own, other = e.values(ours, is_real), e.values(theirs, is_real)
        rounding = TIMES_THE_SPREAD * float(e.ulps(np.abs(own), is_real).sum())
        return abs(own.sum() - other.sum()) <= rounding and invariants.unmatched(ours, theirs) > 1

    def _weigh_looks(self, states: NDArray[np.uint8]) -> None:
        versions, boundless = self._versions, states & np.uint8(_Is.BOUNDLESS) != 0
        if np.count_nonzero(boundless) < invariants.FEWEST_ALIKE:
            return

        def runs() -> Iterator[Bits]:
            return (self._among(data, boundless) for data in (versions.ours, *(run.data for run in self.runs)))

        theirs = self._among(versions.theirs, boundless)
        if versions.undefined:
            theirs ^= (theirs ^ next(runs())) & self._among(versions.undefined, boundless)
        if oddity := invariants.oddity(theirs, runs, versions.old and self._among(versions.old, boundless)):
            outliers = (states & np.uint8(_Is.OUTLIER) != 0) | (boundless & (states & np.uint8(_Is.DIFFERENT) != 0))
            self._rule(states, outliers, None, oddity)

    def _take_in(self, data: bytes | memoryview, amplified: bool, is_whole: bool, states: NDArray[np.uint8]) -> None:
        e, ours = self.elements, self._versions.ours
        if not is_whole:
            data = np.where(self.unsettled, e.bits(data), e.bits(ours.read())).data
        self.runs.append(Run(ours.shelf.keep(data), amplified))
        for place, changed in self._changes(self.runs[-1].data) if is_whole else ():
            states[place] |= (changed & (states[place] == 0)) * np.uint8(_Is.VARYING | _Is.UNSETTLED)

    @np.errstate(all="ignore")
    def weigh(self, sample: bytes | None = None, amplified: bool = False, is_whole: bool = True) -> None:
        """With one more sample, if there is one. Unless it `is_whole`, only its unsettled elements count."""
        states = self._states()
        if sample is not None:
            self._take_in(sample, amplified, is_whole, states)
        is_due = states & np.uint8(_Is.UNSETTLED | _Is.OUTLIER | _Is.OPEN) != 0
        if is_whole and not amplified:
            varying = states != 0
            step = int(np.count_nonzero(varying)) // PROBED + 1
            probe = self._part(np.concatenate([index[::step].copy() for index in blocks(varying)]))
            self._typical = probe.typical()
            if step == 1:
                self._weigh(probe, states)
                is_due[:] = False
        for index in blocks(is_due):
            self._weigh(self._part(index), states)
        self.oddity, self.wants_orders = Oddity.FAR, False
        if not (self._moves and self._weigh_values(states)):
            self._weigh_looks(states)
        found = int(np.bitwise_or.reduce(states))
        self.has_outliers, self.has_open = bool(found & _Is.OUTLIER), bool(found & _Is.OPEN)
        if self._shelved:
            self._shelved.write(0, states.data)
        else:
            self._shelved = self._versions.ours.shelf.keep(states.data)

    # What the rest of the ladder asks.

    def repeats(self, run: Run, data: bytes) -> bool:
        """Whether the data has the same unsettled elements as this run."""
        unsettled = self.unsettled
        return np.array_equal(self._among(run.data, unsettled), self.elements.bits(data)[unsettled])

    @np.errstate(all="ignore")
    def farthest(self) -> tuple[float, Index]:
        """The elements that lie farthest out within the tolerance, after the greatest ratio of distance to spread."""
        if not self._far:
            return 0.0, np.zeros(0, np.intp)
        part = self._part(_joined(self._far))
        ratios = part.plain_ratio, part.ratio(part.spread(self._typical))
        return float(ratios[0].max()), _joined(part.index[_highest(ratio)] for ratio in ratios)

    @np.errstate(all="ignore")
    def times_the_spread(self, chosen: Mask) -> float:
        return max(float(self._part(index).plain_ratio.max()) for index in blocks(chosen))

    @np.errstate(all="ignore")
    def vouched_for(self, slack: Values | None, undefined: NDArray[np.uint8] | None, is_blind: bool) -> Mask:
        """The outliers and open elements that need no sample, given that their bytes lie within this slack.

        Either the slack is narrow, or they are hardly off. If the samples are `blind` to some freedom, close will do.
        """
        e, found = self.elements, np.zeros(self.elements.count, bool)
        for index in blocks(self._where(_Is.OUTLIER | _Is.OPEN)):
            part, offsets = self._part(index), e.offsets(index)
            magnitude = part.magnitude(self._typical)
            least = e.ulps(np.zeros(len(index)), part.is_real) * 2.0 ** NEGLIGIBLE_BITS.get(e.size, 0)
            narrow = np.maximum(CLOSE * magnitude, np.where(part.is_real, least, 1))
            is_narrow = np.ones(len(index), bool) if slack is None else slack[offsets].max(1) <= narrow
            if undefined is not None:
                is_narrow &= undefined[offsets].max(1) < 255
            near = narrow if is_blind else TIMES_THE_SPREAD * e.ulps(magnitude, part.is_real)
            found[index] = is_narrow | (part.distance <= near)
        return found
