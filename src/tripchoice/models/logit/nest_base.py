"""What the nested logits share: a family describes its graph, and this estimates it and scores with it."""

from abc import abstractmethod

import numpy as np
import pandas as pd

from tripchoice.choice.columns import Category, Column, as_category
from tripchoice.choice.operations import derive
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import InputError, UnlikeTableError, examples
from tripchoice.models.base import Table
from tripchoice.models.logit.base import Logit, Observations
from tripchoice.models.logit.blocks import Block
from tripchoice.models.logit.nest_graph import Graph, Tree
from tripchoice.models.logit.nest_likelihood import NestBlock
from tripchoice.models.logit.nest_search import GraphParameter, GraphSearch
from tripchoice.models.logit.newton import diagonal_blocks
from tripchoice.models.logit.problem import Problem
from tripchoice.models.parallel import in_threads, single_threaded_blas

_MOST_PARAMETERS = 200
_MANY_SESSIONS = 20  # a few searches may well hold nothing that is in a nest
_DAY_PARTS = ["night", "morning", "midday", "afternoon"]
_DAY_PART_STARTS = np.array([5, 10, 15, 19]) / 24  # the evening joins the night


class GraphLogit(Logit):
    """A logit under a graph of nests. A family writes `_plan_graph` and `_graph`."""

    day_length_: int = 0
    """Where the departure is nested by the part of the day, the length of a day on its clock."""

    @abstractmethod
    def _plan_graph(self, sets: ChoiceSets) -> list[GraphParameter]:
        """Learn which nests there are, and list the graph's parameters, each after its parent."""

    @abstractmethod
    def _graph(self, sets: ChoiceSets) -> Graph:
        """The nests of these sessions."""

    def _named_values(self) -> dict[str, list[str]]:
        """The columns whose values the graph knows by name, with those values."""
        return {}

    def _nest_values(self, sets: ChoiceSets, column: str) -> Column:
        """A column's values or, for the departure, the parts of the day."""
        if self.day_length_ and column == self.layout_.departure:
            share_of_day = derive(sets, "day_share", column, self.day_length_)
            parts = np.digitize(share_of_day, _DAY_PART_STARTS) % len(_DAY_PARTS)
            return Category(parts, _DAY_PARTS)
        return sets.features[column]

    def checked_sets(self, table: Table) -> ChoiceSets:
        sets = super().checked_sets(table)
        for column, known in self._named_values().items() if len(sets) >= _MANY_SESSIONS else ():
            if as_category(self._nest_values(sets, column)).recode(known).max() < 0:
                raise UnlikeTableError(
                    f"The model's nests know no value of column '{column}': they hold {examples(known)}. "
                    "Spell them as in training, or train on data like this."
                )
        return sets

    @property
    def _graph_estimates(self) -> np.ndarray:
        return self.estimates_[len(self.coefficients_) :]

    @property
    def dissimilarity_(self) -> float | pd.Series:
        """The dissimilarity or, where there are several, each by its name. Biogeme's mu is its inverse."""
        values = pd.Series(self._graph_estimates, self.parameter_names_[len(self.coefficients_) :])
        values = values[values.index.str.startswith("dissimilarity")]
        return float(values.iloc[0]) if list(values.index) == ["dissimilarity"] else values

    def _fit(self, sets: ChoiceSets, validation: ChoiceSets | None) -> None:
        self.design_, ridge = self._plan(sets)
        parameters = self._plan_graph(sets)
        if len(parameters) > _MOST_PARAMETERS:
            raise InputError(
                f"The nests would have {len(parameters):,} parameters. Set shared=True, or group them."
            )
        names = [*self.design_.names, *(parameter.name for parameter in parameters)]

        def under_graph(block: Block) -> NestBlock:
            graph = self._graph(sets.span(block.sessions.start, block.sessions.stop))
            return NestBlock(block, graph, len(parameters))

        with single_threaded_blas():
            problem = Problem(sets, self.design_, ridge, self._limits(names))
            flat = problem.fit_multinomial(self.settings.max_iterations)
            search = GraphSearch(problem, in_threads(under_graph, problem.blocks), parameters)
            optimum = search.maximise(flat.parameters, self.settings.max_iterations)
            estimates, jacobian = search.likelihood.estimates(optimum.parameters)
            widen = diagonal_blocks(problem.jacobian, np.eye(len(parameters)))
            self.coefficients_ = problem.widen(estimates[: len(problem.free)])
            self._record(
                names,
                widen @ estimates,
                widen @ jacobian,
                optimum,
                Observations.of_sessions(sets),
                problem.separated,
                own_names=search.names,
            )
            self.notes_ = {**self.notes_, **search.notes(optimum)}
            self.n_parameters_ += len(search.tied)

    def _utilities(self, sets: ChoiceSets) -> np.ndarray:
        utilities = self.design_.utilities(sets, self.coefficients_)
        return Tree(sets.groups, self._graph(sets)).utilities(utilities, self._graph_estimates)
