"""Choice sets as the networks read them: scaled numbers and level codes, in an order that rows cannot change."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tripchoice import scratch
from tripchoice.choice.operations import Trait
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import thin
from tripchoice.choice.within import Groups
from tripchoice.models.table_design import TableDesign

_SESSIONS_FOR_STATISTICS = 4_000


class Shape(NamedTuple):
    """The inputs that describe an offer, or a session."""

    numbers: int
    levels: list[int]
    """How many each categorical input has."""


@dataclass(frozen=True)
class Sequences:
    """Each session's distinct offers, cheapest first. Identical offers are one element, with a count."""

    groups: Groups
    offers: dict[str, np.ndarray]
    """numbers, codes, priors (the starting utility and the log display position), copies and choices."""
    sessions: dict[str, np.ndarray]
    """context_numbers and context_codes."""

    @classmethod
    def join(cls, parts: Iterable["Sequences"], *, on_disk: bool = False) -> "Sequences":
        """With the offers `on_disk`, only one part is in memory at a time, and each batch is read when it is due."""
        sizes: list[np.ndarray] = []
        sessions: list[dict[str, np.ndarray]] = []

        def offers() -> Iterator[dict[str, np.ndarray]]:
            for part in parts:
                sizes.append(part.groups.sizes)
                sessions.append(part.sessions)
                yield part.offers

        every = scratch.each_joined_on_disk(offers()) if on_disk else _joined([*offers()])
        return cls(Groups.from_sizes(np.concatenate(sizes)), every, _joined(sessions))


def _joined(tables: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def fit_scaling(design: TableDesign, sets: ChoiceSets) -> np.ndarray:
    """For each term: its centre, its scale, and whether it is ever missing. Outliers do not count."""
    scaling = np.tile([0.0, 1.0, 0.0], (len(design.terms), 1))
    for row, values in zip(
        scaling, design.matrix(thin(sets, _SESSIONS_FOR_STATISTICS)), strict=True
    ):
        known = values[~np.isnan(values)].astype(np.float64)
        if len(known):
            tamed = known.clip(*np.quantile(known, [0.01, 0.99]))
            row[:] = (
                tamed.mean(),
                (np.ptp(tamed) and tamed.std()) or np.ptp(known) or 1,
                len(known) < len(values),
            )
    return scaling.astype(np.float32)


class Encoder:
    """Applies a design and its scaling. The market is one more category of the context."""

    def __init__(self, design: TableDesign, scaling: np.ndarray, markets: list[str]) -> None:
        self.design, self.scaling, self.markets = design, scaling, markets
        terms = design.terms
        self.context = np.array([term.context for term in terms])
        self.categorical = np.array([term.name in design.levels for term in terms])
        self.position = np.array([term.has(Trait.POSITION) for term in terms])
        self.numeric = ~self.categorical & ~self.position
        self.level_counts = np.array([len(design.levels.get(term.name, ())) for term in terms])
        disliked = [k for k, term in enumerate(terms) if term.has(Trait.VERBATIM) and term.trend]
        # Logits take the duration, and not the price.
        prices = sorted(disliked, key=lambda k: terms[k].linear)[:1]
        of_price = [terms[k].sources for k in prices]
        amounts = [
            k
            for k, term in enumerate(terms)
            if term.has(Trait.LOG_RATIO) and term.sources not in of_price
        ]
        self.sort_keys = [*prices, *amounts][:2]
        # A derived term is missing where its source is, and one flag for that is enough.
        given = np.array([term.has(Trait.VERBATIM) for term in terms])
        self.flagged = given & (scaling[:, 2] > 0)

    def shape(self, context: bool) -> Shape:
        side = self.context == context
        levels = self.level_counts[side & self.categorical].tolist() + (
            [len(self.markets)] if context else []
        )
        return Shape(int((side & self.numeric).sum() + (side & self.flagged).sum()), levels)

    def encode(
        self, sets: ChoiceSets, start: np.ndarray | float, choices: np.ndarray | None = None
    ) -> tuple[Sequences, np.ndarray]:
        """The sequences, and the element that each offer of `sets` became."""
        matrix = self.design.matrix(sets)
        order, copies = self._distinct_offers(sets, matrix)
        first = order[copies.starts]
        element = np.empty_like(order)
        element[order] = copies.index

        numbers, codes = self._read(matrix[:, first], ~self.context)
        priors = np.zeros((sets.n_offers, 2), dtype=np.float32)
        priors[:, 0], priors[:, 1] = start, np.nan_to_num(matrix[self.position]).sum(axis=0)
        offers = {
            "numbers": numbers,
            "codes": codes,
            "priors": priors[first],
            "copies": copies.sizes.astype(np.float32),
        }
        if choices is not None:
            offers["choices"] = copies.sum(choices[order]).astype(np.float32)
        context, levels = self._read(matrix[:, sets.groups.starts], self.context)
        market = np.full(len(sets), -1) if sets.market is None else sets.market.recode(self.markets)
        market = (market >= 0) * (1 + self.level_counts[self.context].sum() + market)
        sessions = {"context_numbers": context, "context_codes": np.column_stack([levels, market])}
        groups = Groups(np.searchsorted(copies.offsets, sets.offsets))
        return Sequences(groups, offers, sessions), element

    def _read(self, matrix: np.ndarray, side: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Numbers are standardised, with soft tails. Levels are numbered across columns; 0 is any unknown one."""
        numeric, categorical = side & self.numeric, side & self.categorical
        with np.errstate(over="ignore"):
            standard = (matrix[numeric] - self.scaling[numeric, :1]) / self.scaling[numeric, 1:2]
        standard[np.isnan(standard)] = 0
        numbers = np.concatenate(
            [3 * np.arcsinh(standard.clip(-50, 50) / 3), np.isnan(matrix[side & self.flagged])]
        )
        counts = self.level_counts[categorical]
        codes = np.nan_to_num(matrix[categorical] + (1 + counts.cumsum() - counts)[:, None])
        return np.ascontiguousarray(numbers.T), np.ascontiguousarray(codes.T, dtype=np.int32)

    @cached_property
    def _multipliers(self) -> np.ndarray:
        """Weights of a fingerprint. It leaves out means, whose last bit depends on the order of the sum."""
        counted = [
            not term.context and not term.has(Trait.ROUNDS_BY_ORDER) for term in self.design.terms
        ]
        return np.array(
            [pow(0x9E3779B97F4A7C15, 1 + k, 2**64) * used for k, used in enumerate(counted)],
            np.uint64,
        )

    def _distinct_offers(self, sets: ChoiceSets, matrix: np.ndarray) -> tuple[np.ndarray, Groups]:
        """An order by price, then the next amount (for flights, duration), then a fingerprint of the rest.

        The groups are the runs of identical offers in that order.
        """
        # One spelling of NaN and of zero.
        bits = np.where(np.isnan(matrix), np.inf, matrix + 0).view(np.uint32)
        fingerprint = np.einsum("t,to->o", self._multipliers, bits)
        order = sets.groups.argsort(fingerprint)
        for term in self.sort_keys[::-1]:
            order = order[sets.groups.argsort(matrix[term, order])]
        return order, sets.groups.runs(fingerprint[order])
