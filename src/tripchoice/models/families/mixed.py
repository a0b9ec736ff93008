"""The mixed logit."""

from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt

from tripchoice.choice.roles import role_column
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import thin
from tripchoice.choice.terms import Term
from tripchoice.errors import FitError, InputError
from tripchoice.models.base import Table
from tripchoice.models.catalogue import register
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit import diagnosis
from tripchoice.models.logit.base import Logit, LogitSettings, Observations
from tripchoice.models.logit.estimator import Optimum
from tripchoice.models.logit.likelihood import Bounds
from tripchoice.models.logit.problem import Problem
from tripchoice.models.mixed import planning
from tripchoice.models.mixed.draws import Draws, DrawType, quasi_random, to_normal
from tripchoice.models.mixed.estimates import Estimates
from tripchoice.models.mixed.likelihood import MixedLikelihood
from tripchoice.models.mixed.people import People
from tripchoice.models.mixed.scoring import FEWEST_SCORING_DRAWS, Scoring
from tripchoice.models.mixed.search import FIRST_DRAWS, MixedSearch, first_guess
from tripchoice.models.mixed.tastes import (
    LOGNORMAL_SIGNS,
    Distribution,
    DrawnTastes,
    RandomTaste,
    Tastes,
)
from tripchoice.models.parallel import single_threaded_blas
from tripchoice.models.settings import Depth

_MOST_RANDOM = 60
_OFFERS_TO_JUDGE_DRAWS = 500
_POPULATION = 4_096  # draws that stand for all travellers
_INDIVIDUAL_DRAWS = 1_024
_SINGLE_PRECISION_UP_TO = 1e4  # the condition number of the multinomial logit's information


class MixedSettings(LogitSettings):
    random: Annotated[dict[str, Distribution], Field(min_length=1)] | None = None
    """The distribution of each term whose taste differs between travellers. Unset: up to three are chosen."""
    correlated: bool | list[str] = False
    """Whether the random tastes are correlated, or which of them are."""
    shifts: dict[str, list[str]] | None = None
    """For some random tastes, the context that moves their means. Unset: none, unless the tastes are chosen too."""
    space: Literal["preference", "wtp"] = "preference"
    """With `wtp`, every taste but that for the price is estimated in money."""
    draws: Annotated[int, Field(ge=4, le=1_000_000)] | None = None
    """For each person. Unset: as many as make the simulation error small."""
    draw_type: DrawType = "sobol"
    seed: NonNegativeInt = 0


@register("mixed")
class MixedLogit(Logit):
    """P(k) = the mean over travellers' tastes b of exp(b'x_k) / sum_j exp(b'x_j). Settings: see `MixedSettings`.

    In a panel a person keeps their tastes. `coefficients_` are the mean tastes, in the average context.
    """

    settings: MixedSettings
    tastes_: Tastes
    context_design_: LinearDesign
    normals_: np.ndarray
    """(random tastes, draws): the population. Scoring takes the first of them."""
    n_draws_: int
    """For each person, in estimation."""
    n_scoring_draws_: int
    simulation_error_: float
    """The root mean square error of `log_likelihood_`."""

    @property
    def needs_context(self) -> bool:
        return bool(self.context_design_.parts) or super().needs_context

    def terms(
        self, sets: ChoiceSets, usual: Depth = "given", sample: ChoiceSets | None = None
    ) -> list[Term]:
        terms = super().terms(sets, usual, sample)
        if self.formula or isinstance(self.settings.features, list) or usual == "given":
            return terms
        price = [role_column(sets, "price") or ""] * (self.settings.space == "wtp")
        return planning.with_plain_columns(terms, sets, [*(self.settings.random or ()), *price])

    def _fit(self, sets: ChoiceSets, validation: ChoiceSets | None) -> None:
        settings = self.settings
        self.design_, ridge = self._plan(sets)
        named = planning.named_tastes(self.design_, settings.random or {})
        with single_threaded_blas():
            problem = Problem(sets, self.design_, ridge, self._multinomial_limits(named))
            coefficients = problem.widen(problem.rough_multinomial())
            effects = coefficients * problem.widen(problem.spread)
            random = named or planning.choose_tastes(sets, self.design_.parameters, effects)
            self._plan_tastes(sets, problem, random)
            guess = first_guess(self.tastes_, problem, coefficients)
            x, bounds = self._columns(problem), self._bounds(problem)
            del problem  # its blocks are the larger copy of the columns
            likelihood = self._likelihood(sets, x, settings.draws or FIRST_DRAWS)
            search = MixedSearch(
                likelihood.within(bounds, guess.max_step),
                guess,
                settings.draw_type,
                settings.seed,
                settings.max_iterations,
            )
            optimum, self.simulation_error_ = search.maximise(add_draws=settings.draws is None)
            self._keep(sets, optimum, search.likelihood)
        if settings.draws is None and self.simulation_error_ > search.small_error:
            diagnosis.warn(
                f"With {self.n_draws_:,} draws the log-likelihood may still be wrong by "
                f"{self.simulation_error_:.2g}. Set more draws, or fewer random tastes."
            )

    def _multinomial_limits(self, named: dict[int, Distribution]) -> dict[str, tuple[float, float]]:
        """For the logit that gives the start: not those that are on a log or in money."""
        on_logs = [self.design_.names[at] for at in named if named[at] in LOGNORMAL_SIGNS]
        return {
            name: limit
            for name, limit in self._all_limits.items()
            if self._has_only_a_sign(name)
            or (self.settings.space == "preference" and name not in on_logs)
        }

    def _plan_tastes(
        self, sets: ChoiceSets, problem: Problem, random: dict[int, Distribution]
    ) -> None:
        design, settings = self.design_, self.settings
        idle = np.setdiff1d([*random], problem.free)
        if len(idle):
            raise FitError(
                f"{diagnosis.quoted(design.names, idle)} cannot be told from the other terms, so it has no taste "
                "to vary. Take it out of `random`."
            )
        if not 0 < len(random) <= _MOST_RANDOM:
            raise InputError(
                f"The model would have {len(random)} random tastes. Name 1 to {_MOST_RANDOM} in `random`."
            )

        def among_random(name: str, setting: str) -> list[int]:
            columns = planning.columns_named(design, name, setting)
            if not set(columns) <= set(random):
                raise InputError(
                    f"`{setting}` names '{name}', which is not in `random`. Add it there."
                )
            return columns

        if isinstance(settings.correlated, list):
            correlated = [
                at for name in settings.correlated for at in among_random(name, "correlated")
            ]
        else:
            correlated = [*random] * settings.correlated
        shifts = {
            column: context
            for name, context in (settings.shifts or {}).items()
            for column in among_random(name, "shifts")
        }
        chooses_shifts = settings.shifts is None and settings.random is None and bool(problem.ridge)
        wanted = None if chooses_shifts else [name for names in shifts.values() for name in names]
        self.context_design_ = planning.personal_context(sets, wanted, shrunk=bool(problem.ridge))
        sources = [parameter.term.sources[0] for parameter in self.context_design_.parameters]
        tastes = [
            RandomTaste(
                column=column,
                distribution=distribution,
                correlated=column in correlated,
                shifts=[
                    at
                    for at, name in enumerate(sources)
                    if chooses_shifts or name in shifts.get(column, ())
                ],
            )
            for column, distribution in random.items()
        ]
        self.tastes_ = Tastes(n_columns=len(design.names), random=tastes, price=self._price(sets))
        on_logs = [design.names[tastes[k].column] for k in self.tastes_.lognormal]
        self.signs_ = {name: sign for name, sign in self.signs_.items() if name not in on_logs}

    def _price(self, sets: ChoiceSets) -> int | None:
        """In willingness-to-pay space, the column that the tastes are measured in."""
        if self.settings.space == "preference":
            return None
        price = role_column(sets, "price")
        if price not in self.design_.names:
            raise InputError(
                "Willingness-to-pay space needs the price itself as a term. Say which feature it is with `price`, "
                "and keep it in the formula."
            )
        return self.design_.names.index(price)

    def _columns(self, problem: Problem) -> np.ndarray:
        """(offers, columns), in the order that the likelihood takes them, and in single precision if that will do."""
        information = problem.baseline + problem.penalty
        scale = np.sqrt(information.diagonal().clip(1e-300))
        is_easy = np.linalg.cond(information / np.outer(scale, scale)) < _SINGLE_PRECISION_UP_TO
        places = self.tastes_.places[problem.free]
        x = np.zeros((problem.sets.n_offers, len(self.design_.names)), "f4" if is_easy else "f8")
        for block in problem.blocks:
            x[block.offers, places] = block.x.T
        return x

    def _bounds(self, problem: Problem) -> Bounds:
        """Of the parameters. A column that the logit left out is held at 0."""
        estimates, tastes = self._estimates, self.tastes_
        names = estimates.names()
        limits = self._limits(names)
        rows, _ = tastes.spreads
        mixes_spreads = np.bincount(rows)[rows] > 1
        for name in np.array(names[tastes.of_spreads])[mixes_spreads]:
            if name in limits:
                raise InputError(
                    f"'{name}' cannot be fixed or bounded while its taste is correlated with others. "
                    "List only the tastes that are to be correlated in `correlated`."
                )
        lower, upper = np.array(Bounds.named(names, limits)) * estimates.scales()
        lone_deviations = np.flatnonzero(~mixes_spreads) + tastes.n_columns
        lower[lone_deviations] = lower[lone_deviations].clip(0)
        if (upper < lower).any():
            raise InputError(f"{diagnosis.quoted(names, upper < lower)} cannot be below 0.")
        left_out = np.delete(np.arange(tastes.n_columns), problem.free)
        lower[left_out] = upper[left_out] = 0
        return Bounds(lower, upper)

    def _likelihood(
        self, sets: ChoiceSets, x: np.ndarray, draws: int, kind: DrawType | None = None
    ) -> MixedLikelihood:
        people, settings = People(sets), self.settings
        size = people.n_persons, len(self.tastes_.random), draws
        uniform = quasi_random(kind or settings.draw_type, *size, settings.seed)
        context = self._context(sets)[people.first_session]
        return MixedLikelihood(self.tastes_, people, x, context, Draws(uniform, x.dtype.type))

    def _has_only_a_sign(self, name: str) -> bool:
        """A taste that was chosen for the user may turn out not to vary."""
        is_chosen = self.settings.random is None and name not in self.settings.limits
        return (is_chosen and name.startswith("sd(")) or super()._has_only_a_sign(name)

    def _keep(self, sets: ChoiceSets, optimum: Optimum, likelihood: MixedLikelihood) -> None:
        """Record the estimates, with a score for each person or, without a panel, each session."""
        people, point = likelihood.people, optimum.point
        observed = Observations.of_sessions(sets)
        if sets.panel is None:
            by_session = [np.bincount(people.first_session, row, len(sets)) for row in point.scores]
            optimum = optimum._replace(point=point._replace(scores=np.array(by_session)))
        else:
            observed = Observations(None, people.person, observed.sampled)
        estimates, jacobian = self._estimates.from_parameters(optimum.parameters)
        names = self._estimates.names()
        self._record(names, estimates, jacobian, optimum, observed, own_names=names)
        self.notes_ = {
            name: diagnosis.UNIDENTIFIED
            if note == "fixed" and name not in self._all_limits
            else note
            for name, note in self.notes_.items()
        }
        self.n_draws_ = likelihood.draws.count
        uniform = quasi_random("sobol", 1, len(self.tastes_.random), _POPULATION, 0)
        self.normals_ = to_normal(uniform[0], np.float32)
        self.coefficients_ = self._average_means()
        sample = thin(sets, max(5, len(sets) * _OFFERS_TO_JUDGE_DRAWS // sets.n_offers))
        self.n_scoring_draws_ = self._scoring(sample, _POPULATION).enough_draws()

    @cached_property
    def _estimates(self) -> Estimates:
        return Estimates(self.tastes_, self.design_, self.context_design_)

    @cached_property
    def _parameters(self) -> np.ndarray:
        return self._estimates.to_parameters(self.estimates_)

    def _average_means(self) -> np.ndarray:
        average = np.zeros((1, len(self.context_design_.parameters)))
        return self.tastes_.means(self._parameters, average)[0]

    def _context(self, sets: ChoiceSets) -> np.ndarray:
        """(sessions, columns of context)."""
        if not self.context_design_.parts:
            return np.empty((len(sets), 0))
        return self.context_design_.matrix(
            sets if sets.n_offers == len(sets) else sets.first_offers()
        ).T

    def with_estimates(self, estimates: np.ndarray) -> Self:
        changed = super().with_estimates(estimates)
        changed._parameters = self._estimates.to_parameters(estimates)
        changed.coefficients_ = changed._average_means()
        return changed

    def coefficient_bounds(self) -> Bounds:
        """A lognormal taste comes as near 0 as it likes, so a market can only add to it."""
        lower, upper = Bounds.named(self.design_.names, self._multinomial_limits(self._random))
        for k, sign in self.tastes_.lognormal.items():
            column = self.tastes_.random[k].column
            (lower if sign > 0 else upper)[column] = self.coefficients_[column]
        return Bounds(lower, upper)

    @property
    def _random(self) -> dict[int, Distribution]:
        return {taste.column: taste.distribution for taste in self.tastes_.random}

    @property
    def random_(self) -> dict[str, Distribution]:
        """The distribution of each random taste, by its name."""
        return {self.design_.names[column]: kind for column, kind in self._random.items()}

    def statistics(self) -> pd.Series:
        statistics = super().statistics()
        statistics["n_draws"] = self.n_draws_
        statistics["simulation_error"] = self.simulation_error_
        return statistics

    def mean_coefficients(self, sets: ChoiceSets) -> np.ndarray:
        """The coefficients of someone with the mean tastes of each session's context.

        Args:
            sets: from `sets_from`.

        Returns:
            A row per column of `design_` and a column per session.
        """
        return self.tastes_.means(self._parameters, self._context(sets)).T

    def population(self, sets: ChoiceSets) -> np.ndarray:
        """The coefficients of some thousands of travellers, dealt evenly to the sessions in their order.

        Args:
            sets: from `sets_from`.

        Returns:
            A row per column of `design_` and a column per traveller.
        """
        count = self.normals_.shape[1]
        context = self._context(sets)[np.arange(count) * len(sets) // count]
        normals = self.normals_.T[..., None].astype(np.float64)
        drawn = DrawnTastes(self.tastes_, self._parameters, normals, context)
        coefficients = self.coefficients_[:, None].repeat(count, axis=1)
        coefficients[self.tastes_.varying] = drawn.coefficients[..., 0].T
        return coefficients

    def individual_tastes(self, table: Table) -> pd.DataFrame:
        """Each person's random tastes: their posterior means, given the person's choices in the table.

        Args:
            table: sessions with their choices, which need not be those that the model learnt from.

        Returns:
            A row per person, by the panel's id or else the session's, and a column per random taste. A lognormal
            taste is the coefficient itself, not its log. In willingness-to-pay space tastes are in money.

        Raises:
            InputError: the table has no choices, or is unlike the one that the model learnt from.
        """
        sets = self.sets_from(table).with_choices()
        tastes = self.tastes_
        x = self.design_.matrix(sets)[np.append(tastes.fixed, tastes.varying)].T.copy()
        draws = _INDIVIDUAL_DRAWS if sets.panel is not None else self.n_scoring_draws_
        likelihood = self._likelihood(sets, x, draws, "sobol")
        people = likelihood.people
        if people.choose_repeatedly:
            likelihood = likelihood.focused(self._parameters)
        _, means = likelihood.by_member(
            self._parameters,
            lambda simulation: [np.vecdot(simulation.drawn.values, simulation.posterior[:, None])],
        )
        ids = (sets.ids if sets.panel is None else sets.panel)[people.first_session]
        index = pd.Index(ids, name=sets.layout.panel or sets.layout.session)
        weight = pd.Series(people.weight, index)
        weighted = pd.DataFrame(means[:, : len(tastes.random)], index, [*self.random_])
        totals = weighted.mul(weight, axis=0).groupby(level=0).sum()
        return totals.div(weight.groupby(level=0).sum(), axis=0)

    def _scoring(self, sets: ChoiceSets, draws: int | None = None) -> Scoring:
        normals = self.normals_[:, : draws or self.n_scoring_draws_].astype(np.float64)
        x = self.design_.matrix(sets)
        return Scoring(self.tastes_, self._parameters, normals, sets.groups, x, self._context(sets))

    def utilities_by_draw(self, sets: ChoiceSets, most: int | None = None) -> np.ndarray:
        """The utilities of the travellers over whom probabilities are averaged.

        Args:
            sets: from `sets_from`.
            most: how many travellers to take, if not all. A power of 2 is well spread.

        Returns:
            A row per traveller and a column per offer.
        """
        draws = min(most or self.n_scoring_draws_, self.n_scoring_draws_)
        return self._scoring(self._prepared(sets), draws).utilities_by_draw()

    def utility_gradients(self, sets: ChoiceSets) -> np.ndarray:
        """How utilities move with the estimates.

        Args:
            sets: from `sets_from`.

        Returns:
            A row per estimate and a column per offer.
        """
        _, jacobian = self._estimates.from_parameters(self._parameters)
        gradients = self._scoring(self._prepared(sets), FEWEST_SCORING_DRAWS).gradients()
        return np.linalg.solve(jacobian.T, gradients)

    def _inclusive_values(self, sets: ChoiceSets) -> np.ndarray:
        return self._scoring(sets).inclusive_values()

    def _utilities(self, sets: ChoiceSets) -> np.ndarray:
        return self._scoring(sets).log_probabilities()
