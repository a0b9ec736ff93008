"""Features as a logit takes them: a column per number or level, and optionally products of two columns."""

import logging
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from tripchoice.choice.columns import Category, raw
from tripchoice.choice.operations import Trait
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import thin
from tripchoice.choice.terms import Term
from tripchoice.choice.within import has_missing
from tripchoice.config import Settings
from tripchoice.errors import InputError
from tripchoice.models.parallel import ROWS_PER_CHUNK, in_chunks, in_threads
from tripchoice.models.planning import context_terms
from tripchoice.models.table_design import frequent_levels, level_codes
from tripchoice.saveable import saveable

log = logging.getLogger(__name__)

MAX_PARAMETERS = 3_000
MOST_SHRUNK_LEVELS = 60
MOST_DUMMIES = 500
"""Under a penalty, of all categories together."""
_SESSIONS_PER_CONTEXT_LEVEL = 25
_MOST_INTERACTIONS = 150
_FEW_LEVELS = 6
_RAMP_WIDTH = 4  # standard deviations
_SMALL_MATRIX = 20_000  # for one search, one product beats a product for each term


class Parameter(NamedTuple):
    name: str
    term: Term
    group: str
    """Parameters of one group share the strength of an automatic penalty."""
    is_indicator: bool
    trend: int = 0
    """The sign that its coefficient needs, if a dearer or longer trip is never to gain."""
    known: float = 1
    """The share of offers that have a value for it."""
    has_unit: bool = False
    """Whether its values are on a standard scale already, as those of an indicator times the context are."""


class Variations(NamedTuple):
    """Shared, in their `memo`, by copies of some sets that differ in one column alone.

    The utility of the terms that do not read that column is then worked out once.
    """

    column: str
    steady: dict[tuple[int, bytes], np.ndarray]

    def moves(self, term: Term) -> bool:
        return self.column in term.sources or not term.sources


class Encoded(Settings):
    """How one term becomes columns."""

    term: Term
    levels: list[str] | None = None
    """For a category, the levels that have a column."""
    reference: str | None = None
    unseen: list[float] = []  # noqa: RUF012
    """The columns' values for any other level: the levels' shares in training, so that it is an average one."""
    fill: float = 0
    scale: float = 1
    """Context is centred on `fill` and divided by `scale`."""
    flags_missing: bool = False
    known: float = 1
    """The share of offers that had a value in training."""
    ramp: int = 0
    """1 for context that goes from 0 to 1 as it rises through its usual range, and -1 as it falls."""

    @classmethod
    def fit(
        cls, sets: ChoiceSets, term: Term, shrunk: bool, most: int = MOST_SHRUNK_LEVELS
    ) -> Self:
        values = term.values(sets)
        if isinstance(values, Category):
            if shrunk:
                fewest = _SESSIONS_PER_CONTEXT_LEVEL if term.context else min(3, len(sets))
                return cls(
                    term=term,
                    levels=sorted(frequent_levels(sets, values, most, fewest)),
                )
            counts = values.counts()
            reference, *others = np.flatnonzero(counts)
            levels = [values.levels[code] for code in others]
            shares = counts[others] / len(values)
            return cls(
                term=term, levels=levels, reference=values.levels[reference], unseen=shares.tolist()
            )
        mean = float(values.mean(dtype=np.float64))
        missing, offers = bool(np.isnan(mean)), len(values)
        if missing:
            values = values[~np.isnan(values)]
            mean = float(values.mean(dtype=np.float64)) if len(values) else 0.0
        scale = float(values.std(dtype=np.float64)) if term.context and len(values) else 1.0
        # A derived term is missing where its source is, and one flag for that is enough.
        flags = missing and term.has(Trait.VERBATIM | Trait.SHIFTED) and len(values) > 0
        known = len(values) / offers if len(values) else 1.0
        return cls(term=term, fill=mean, scale=scale or 1.0, flags_missing=flags, known=known)

    @cached_property
    def parameters(self) -> list[Parameter]:
        term = self.term
        if self.levels is not None:
            return [
                Parameter(f"{term.name}={level or '(missing)'}", term, term.name, True)
                for level in self.levels
            ]
        flag = (
            [Parameter(f"{term.name} (missing)", term, "numbers", True)]
            if self.flags_missing
            else []
        )
        name = {0: term.name, 1: f"high {term.name}", -1: f"low {term.name}"}[self.ramp]
        return [Parameter(name, term, term.group, False, term.trend, self.known), *flag]

    def as_ramp(self, ramp: int) -> "Encoded":
        """The same numeric context, with another `ramp`. Its flag for missing values goes with the rising one."""
        flags = self.flags_missing and ramp >= 0
        return self.model_copy(update={"flags_missing": flags, "ramp": ramp})

    @cached_property
    def _columns_by_code(self) -> np.ndarray:
        """(columns, codes): the levels, then the reference, then any other level."""
        size = len(self.levels or ())
        return np.column_stack([np.eye(size), np.zeros(size), self.unseen or np.zeros(size)])

    def _codes(self, sets: ChoiceSets) -> np.ndarray:
        reference = [] if self.reference is None else [self.reference]
        return level_codes(self.term, sets, [*(self.levels or ()), *reference])

    def columns(self, sets: ChoiceSets) -> list[np.ndarray] | np.ndarray:
        if self.levels is not None:
            return self._columns_by_code.take(self._codes(sets), axis=1)
        values = raw(self.term.values(sets))
        missing = np.isnan(values) if self.flags_missing else None
        if has_missing(values):
            values = np.where(np.isnan(values), self._fills(sets, values), values)
        if self.term.context:
            values = np.minimum(np.maximum((values - self.fill) / self.scale, -10), 10)
        if self.ramp:
            values = np.clip(0.5 + self.ramp * values / _RAMP_WIDTH, 0, 1)
        return values[None] if missing is None else [values, missing]

    def _fills(self, sets: ChoiceSets, values: np.ndarray) -> np.ndarray | np.float64:
        """A plain number is filled from the rest of its session: what is dear in one market is cheap in another."""
        if self.term.has(Trait.RELATIVE):
            return np.float64(self.fill)
        means = sets.groups.mean(values)
        means[np.isnan(means)] = self.fill
        return sets.groups.spread(means)

    def combine(self, sets: ChoiceSets, coefficients: np.ndarray) -> np.ndarray:
        """coefficients @ columns, without making a column for each level."""
        if self.levels is not None:
            return (coefficients @ self._columns_by_code)[..., self._codes(sets)]
        return coefficients @ np.array(self.columns(sets), dtype=np.float64)


def levels_within_budget(counts: list[int]) -> int:
    """The most levels that each category may keep, if those with these many are to share `MOST_DUMMIES`."""
    most = MOST_SHRUNK_LEVELS
    while most > _FEW_LEVELS and sum(min(count, most) for count in counts) > MOST_DUMMIES:
        most -= 1
    return most


@saveable("linear_design")
class LinearDesign(Settings):
    """Terms as the columns of a matrix: one for each number, level or product of two."""

    parts: list[Encoded]
    products: list[tuple[Encoded, Encoded]] = []  # noqa: RUF012

    @classmethod
    def fit(cls, sets: ChoiceSets, terms: list[Term], *, shrunk: bool) -> Self:
        """Learn how to encode some terms.

        Args:
            sets: the training data, which settles levels, means and scales.
            terms: what to encode.
            shrunk: whether the fit has a penalty. Then every frequent level has a column; otherwise the first level is
                the reference.

        Returns:
            The design, which a model can keep and save.

        Raises:
            InputError: there would be over 3,000 columns.
        """
        encode = partial(Encoded.fit, sets, shrunk=shrunk)
        is_large = sets.n_offers > ROWS_PER_CHUNK
        parts = in_threads(encode, terms) if is_large else list(map(encode, terms))
        most = levels_within_budget([len(part.levels or ()) for part in parts])
        if shrunk and most < MOST_SHRUNK_LEVELS:
            log.info("The logit has room for the %d commonest levels of each category", most)
            parts = [encode(part.term, most=most) if part.levels else part for part in parts]
        design = cls(parts=parts)
        if len(design.parameters) > MAX_PARAMETERS:
            widest = max(design.parts, key=lambda part: len(part.parameters))
            raise InputError(
                f"The model would have over {MAX_PARAMETERS:,} parameters, {len(widest.parameters):,} of them for "
                f"'{widest.term.name}'. Leave that column out, or group its values."
            )
        return design

    @classmethod
    def for_offers(cls, sets: ChoiceSets, terms: list[Term], *, shrunk: bool) -> Self:
        """As `fit`, with those of the terms that a logit can use.

        Args:
            sets: the training data, which settles levels, means and scales.
            terms: those that are not `linear` are left out.
            shrunk: as for `fit`.

        Returns:
            The design.
        """
        return cls.fit(sets, [term for term in terms if term.linear], shrunk=shrunk)

    @classmethod
    def for_context(cls, sets: ChoiceSets, *, shrunk: bool = True, curves: bool = False) -> Self:
        """As `fit`, with a term for each context column.

        Args:
            sets: the training data, which settles levels, means and scales.
            shrunk: as for `fit`.
            curves: whether to add the logs of amounts.

        Returns:
            The design, to be used on `sets.first_offers()`.
        """
        terms = context_terms(thin(sets, 2_000), curves=True) if curves else context_terms(sets)
        return cls.fit(sets.first_offers(), terms, shrunk=shrunk)

    def with_interactions(self, sets: ChoiceSets, *, monotone: bool = False) -> Self:
        """Lets the taste for each main feature vary with the context, and with any category of few levels.

        Args:
            sets: the training data, which settles levels, means and scales.
            monotone: multiply the price and the duration only by what is never negative, so that signs can be kept.

        Returns:
            A design with up to 150 further columns.
        """
        mains = [
            part for part in self.parts if part.term.main and len(part.levels or ()) <= _FEW_LEVELS
        ]
        numbers = [part for part in mains if part.levels is None]
        context = self.for_context(sets).parts
        pairs = []
        for main, number in product(mains, [part for part in context if part.levels is None]):
            ramps = (1, -1) if monotone and main.term.trend else (0,)
            pairs += [(main, number.as_ramp(ramp)) for ramp in ramps]
        pairs += product([part for part in mains if part.levels is not None], numbers)
        pairs += product(
            mains, [part for part in context if 0 < len(part.levels or ()) <= _FEW_LEVELS]
        )
        return self._with_products(pairs)

    def by_alternative(self, sets: ChoiceSets, label: str) -> Self:
        """Gives each named alternative its own dislike of price and duration, and its own appeal by context.

        Args:
            sets: the training data, which settles levels, means and scales.
            label: the column that names the alternatives.

        Returns:
            A design with up to 150 further columns.
        """
        names = [part for part in self.parts if part.term.call == ("category", label)]
        amounts = Trait.VERBATIM | Trait.SHIFTED
        disliked = [part for part in self.parts if part.term.trend and part.term.has(amounts)]
        context = self.for_context(sets, curves=True).parts
        narrowest_first = sorted(context, key=lambda part: len(part.parameters))
        return self._with_products([*product(names, disliked + narrowest_first)])

    def _with_products(self, pairs: list[tuple[Encoded, Encoded]]) -> Self:
        widths = np.cumsum([len(left.parameters) * len(right.parameters) for left, right in pairs])
        kept = np.searchsorted(widths, _MOST_INTERACTIONS, "right")
        return type(self)(parts=self.parts, products=pairs[:kept])

    @cached_property
    def parameters(self) -> list[Parameter]:
        """What each column stands for."""
        parameters = [parameter for part in self.parts for parameter in part.parameters]
        for left, right in self.products:
            for one, other in product(left.parameters, right.parameters):
                group = f"interactions with {right.term.name}"
                keeps_sign = bool(right.ramp) or one.is_indicator or other.is_indicator
                trend = (one.trend or other.trend) * keeps_sign
                name, known = f"{one.name} x {other.name}", one.known * other.known
                has_unit = one.is_indicator and (other.is_indicator or other.term.context)
                parameters.append(Parameter(name, one.term, group, False, trend, known, has_unit))
        return parameters

    @property
    def names(self) -> list[str]:
        """The name of each column."""
        return [parameter.name for parameter in self.parameters]

    @property
    def sources(self) -> list[str]:
        """For each column, the last of the user's columns that it is made from."""
        return [(column.term.name, *column.term.sources)[-1] for column in self.parameters]

    def _product_columns(self, sets: ChoiceSets) -> Iterator[np.ndarray]:
        factors = {(part.term.name, part.ramp): part for pair in self.products for part in pair}
        columns = {name: part.columns(sets) for name, part in factors.items()}
        for left, right in self.products:
            pairs = product(
                columns[left.term.name, left.ramp], columns[right.term.name, right.ramp]
            )
            yield from (one * other for one, other in pairs)

    def columns(self, sets: ChoiceSets) -> list[np.ndarray]:
        """The encoded terms, without copying them into one array.

        Args:
            sets: the sessions to encode.

        Returns:
            For each of `names`, a value per offer.
        """
        return [column for part in self.parts for column in part.columns(sets)] + [
            *self._product_columns(sets)
        ]

    def matrix(self, sets: ChoiceSets) -> np.ndarray:
        """The encoded terms.

        Args:
            sets: the sessions to encode.

        Returns:
            An array of shape (parameters, offers).
        """
        blocks = [np.empty((0, sets.n_offers)), *(part.columns(sets) for part in self.parts)]
        blocks += ([column] for column in self._product_columns(sets))
        return np.concatenate(blocks, dtype=np.float64)

    def utilities(self, sets: ChoiceSets, coefficients: np.ndarray) -> np.ndarray:
        """`coefficients @ matrix`, without making the matrix if it is large.

        Args:
            sets: the sessions to encode.
            coefficients: one for each of `names`, or several rows of them.

        Returns:
            A utility per offer, or a row of them for each row of coefficients.
        """
        variations: Variations | None = sets.memo.get(Variations)
        if variations is None and sets.n_offers * len(self.parameters) < _SMALL_MATRIX:
            return coefficients @ self.matrix(sets)
        ends = np.cumsum([len(part.parameters) for part in self.parts], dtype=np.int64)
        *of_parts, of_products = np.split(coefficients, ends, axis=-1)

        def combined(wanted: Callable[[Term], bool]) -> np.ndarray:
            total = np.zeros((*coefficients.shape[:-1], sets.n_offers))
            for part, own in zip(self.parts, of_parts, strict=True):
                if wanted(part.term):
                    total += part.combine(sets, own)
            return total

        if variations is None:
            utilities = combined(lambda term: True)
        else:
            key = id(self), coefficients.tobytes()
            if key not in variations.steady:
                variations.steady[key] = combined(lambda term: not variations.moves(term))
            utilities = variations.steady[key] + combined(variations.moves)
        if self.products:
            utilities += of_products @ np.array([*self._product_columns(sets)], dtype=np.float64)
        return utilities

    def utilities_in_chunks(self, sets: ChoiceSets, coefficients: np.ndarray) -> np.ndarray:
        """As `utilities`, in threads and in bounded memory.

        Args:
            sets: the sessions to encode.
            coefficients: one for each of `names`.

        Returns:
            A utility per offer.
        """
        return np.concatenate(in_chunks(lambda chunk: self.utilities(chunk, coefficients), sets))
