"""What a model keeps of its travellers' choices, and which of their habits predict the next one."""

import logging
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import Self

import numpy as np

from tripchoice.choice.columns import Category
from tripchoice.choice.history.record import Past, Record
from tripchoice.choice.history.terms import habit_terms, signals_of
from tripchoice.choice.history.timeline import Events, Timeline, join, to_remember
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import thin
from tripchoice.choice.terms import Term
from tripchoice.errors import FitError, FitWarning, InputError, examples
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit.problem import Problem
from tripchoice.models.parallel import single_threaded_blas
from tripchoice.models.planning import plan_terms
from tripchoice.models.storage import Stored
from tripchoice.saveable import saveable

log = logging.getLogger(__name__)

_TESTED_OFFERS = 200_000
_LEAST_Z = 3.0  # chance alone passes one habit in 370


@saveable("memory")
class Memory(Stored):
    """Each chooser's earlier choices, as digests and numbers, and the terms that read them."""

    habits_: list[Term]
    signals_: dict[str, list[str]]
    """For each history column, what is kept of a choice."""
    events_: dict[str, Events]
    is_timed_: bool

    @classmethod
    def learn(
        cls, booked: ChoiceSets, validation: ChoiceSets | None, formula: str | None
    ) -> Self | None:
        """Find the habits that say more than the offers' own columns, and remember the choices that they need.

        Args:
            booked: the training sessions, each with a choice.
            validation: later or other sessions, whose choices are remembered too.
            formula: the model's, if it has one.

        Returns:
            None if history says nothing, so that it costs nothing.

        Raises:
            InputError: some sessions have a time and others have none.
        """
        parts = [part for part in (booked, validation) if part and part.past]
        _require_all_times_or_none(parts)
        sample = thin(booked, max(1, _TESTED_OFFERS * len(booked) // booked.n_offers))
        sample = replace(sample, past=sample.past and replace(sample.past, memory=None))
        usual = plan_terms(sample, "relative" if sample.layout.engineered else "given", formula)
        used = {column for term in usual for column in term.sources}
        columns = [name for name in booked.layout.offer_columns if name in used]
        pairs = list(product(columns, booked.layout.history))
        trial = cls()._of(pairs, booked)
        sample = trial.apply(sample)
        candidates = [term for pair in pairs for term in habit_terms(sample, *pair)]
        # Loyalty to a cheap brand would pass for thrift, so amounts must add to what categories say.
        of_levels = [
            term for term in candidates if isinstance(sample.features[term.sources[0]], Category)
        ]
        habits = _telling(sample, usual, of_levels)
        habits += _telling(
            sample, usual + habits, [term for term in candidates if term not in of_levels]
        )
        assert booked.past is not None
        booked.past.record.timelines.pop(trial, None)
        if not habits:
            log.info("Earlier choices say nothing of later ones here, so `history` is not used")
            return None
        memory = cls()._of(dict.fromkeys(habit.sources for habit in habits), booked)
        memory.habits_ = habits
        memory._remember([part.past for part in parts if part.past])
        return memory

    def _of(self, pairs: Iterable[Sequence[str]], sets: ChoiceSets) -> Self:
        """With nothing remembered yet, for these pairs of a column and a chooser."""
        self.habits_, self.events_, self.signals_ = [], {}, {}
        self.is_timed_ = sets.time is not None
        for column, chooser in pairs:
            self.signals_.setdefault(chooser, []).extend(signals_of(sets, column))
        return self

    def _remember(self, pasts: list[Past]) -> None:
        for record in dict.fromkeys(past.record for past in pasts):
            sessions = np.concatenate([past.at for past in pasts if past.record is record])
            for chooser in self.signals_:
                timeline = self._join(record, chooser, everyone=True)
                self.events_[chooser] = to_remember(timeline, sessions, self.is_timed_)

    def _join(self, record: Record, chooser: str, everyone: bool = False) -> Timeline:
        remembered = self.events_.get(chooser)
        signals = self.signals_[chooser]
        return join(record, chooser, signals, remembered, self.is_timed_, everyone)

    def timeline(self, record: Record, chooser: str) -> Timeline:
        """A table's choices among the remembered ones. It is worked out once for all parts of the table."""
        if self not in record.timelines:
            record.timelines[self] = {name: self._join(record, name) for name in self.signals_}
        return record.timelines[self][chooser]

    def apply(self, sets: ChoiceSets) -> ChoiceSets:
        """The sets, with this memory for their terms to read.

        Raises:
            InputError: they were read without `history`.
        """
        if sets.past is None:
            raise InputError(
                f"The model uses the history of {examples(self.signals_)}, but these sets do not say who is "
                f"choosing. Make them with history={list(self.signals_)}, or pass the table itself."
            )
        if sets.past.memory is self:
            return sets
        return replace(sets, past=replace(sets.past, memory=self))


def _require_all_times_or_none(parts: Sequence[ChoiceSets]) -> None:
    """A session of unknown time would be taken for the latest, and learn from choices that came after it."""
    for part in parts if parts[0].time is not None else ():
        blank = np.ones(len(part), bool) if part.time is None else np.isnat(part.time)
        if blank.any():
            raise InputError(
                f"`history` needs to know which sessions came first, but '{parts[0].layout.time}' is blank in session "
                f"{examples(part.ids[blank])}. Fill it in, remove those sessions, or name no `time`."
            )


def _telling(sets: ChoiceSets, usual: list[Term], candidates: list[Term]) -> list[Term]:
    """The habits of each column and chooser, if one of them passes a score test beside a logit of the usual terms."""
    if not candidates:
        return []
    design = LinearDesign.for_offers(sets, [*usual, *candidates], shrunk=True)
    at_zero = {term.name: (0.0, 0.0) for term in candidates}
    with single_threaded_blas(), warnings.catch_warnings(action="ignore", category=FitWarning):
        try:
            problem = Problem(sets, design, 1.0, at_zero)
            optimum = problem.fit_multinomial(max_iterations=30)
        except FitError:  # the model's own fit will say what is wrong
            return []
    scores, information = optimum.point.scores, optimum.point.information
    explained = information @ optimum.covariance()
    unexplained = scores - explained @ scores
    # A few repeats that nobody chose have scores too alike to show their own variance.
    expected = (information - explained @ information).diagonal()
    variance = np.maximum((unexplained**2).sum(axis=1), expected)
    z = np.abs(unexplained.sum(axis=1)) / np.sqrt(variance + 1e-12)
    telling = {
        parameter.term.sources
        for parameter, value in zip(problem.parameters, z, strict=True)
        if parameter.name in at_zero and value > _LEAST_Z
    }
    return [term for term in candidates if term.sources in telling]
