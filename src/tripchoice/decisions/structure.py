"""A model as classes of travellers who choose under a graph of nests.

In that form, new fares or fewer offers take a little arithmetic, and no scoring. A family that is no logit has one
class and no nests.
"""

from copy import copy
from typing import NamedTuple

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.within import Groups
from tripchoice.models.base import ChoiceModel
from tripchoice.models.families.latent_class import LatentClassLogit
from tripchoice.models.families.mixed import MixedLogit
from tripchoice.models.logit.nest_base import GraphLogit
from tripchoice.models.logit.nest_graph import FLAT, Choice, Graph, Layer, Level, Tree

_CORRECTIONS = 2
TINY = 1e-300
"""Added to what may be 0, before a division or a log."""


class Chosen(NamedTuple):
    """How each class chooses, among those who book."""

    layers: list[Choice]
    """Innermost first, and the sessions last."""
    leaves: np.ndarray
    """(classes, leaves): the probabilities."""

    @property
    def log_sums(self) -> np.ndarray:
        """(classes, sessions)."""
        return self.layers[-1].value


class Nests:
    """The graph of some sessions, with its dissimilarities and allocations."""

    def __init__(self, sessions: Groups, graph: Graph, parameters: np.ndarray) -> None:
        self.tree = Tree(sessions, graph)
        self.parameters = parameters
        top = Layer(self.tree.children(len(graph.levels)), FLAT)
        self.layers = [*self.tree.layers, top]
        self._by_offer = np.argsort(self.tree.order)
        self._leaves = None if graph.offer is None else Groups.from_runs(graph.offer)

    @classmethod
    def of_model(cls, model: ChoiceModel, sets: ChoiceSets) -> "Nests":
        """A nested logit's own, and none for any other family."""
        if isinstance(model, GraphLogit):
            return cls(sets.groups, model._graph(sets), model._graph_estimates)
        return cls.of_keys(sets.groups, None, 1)

    @classmethod
    def of_keys(cls, sessions: Groups, keys: np.ndarray | None, dissimilarity: float) -> "Nests":
        """A nest for each key within a session, or none without keys."""
        levels = [] if keys is None or dissimilarity == 1 else [Level(keys, 0)]
        return cls(sessions, Graph(levels), np.array([dissimilarity]))

    def with_parameters(self, parameters: np.ndarray) -> "Nests":
        """The same graph, with other dissimilarities and allocations."""
        changed = copy(self)
        changed.parameters = parameters
        return changed

    @property
    def leaf_counts(self) -> np.ndarray | int:
        """Of each offer."""
        return 1 if self._leaves is None else self._leaves.sizes

    def dissimilarities(self, layer: Layer) -> np.ndarray:
        """Of each nest of a layer."""
        values = np.append(self.parameters, 1)[layer.slot]
        return np.broadcast_to(values, len(layer.children))

    def choose(self, utilities: np.ndarray) -> Chosen:
        """The choices of classes with these utilities, of shape (classes, offers)."""
        choices = self.tree.choices(self.to_leaves(utilities), self.parameters, self.layers)
        shares = choices[-1].shares
        for layer, choice in zip(self.layers[-2::-1], choices[-2::-1], strict=True):
            shares = layer.children.spread(shares) * choice.shares
        return Chosen(choices, shares)

    def to_leaves(self, per_offer: np.ndarray) -> np.ndarray:
        """Each offer's value on each of its leaves."""
        return per_offer.take(self.tree.offer, axis=-1) if self.tree.layers else per_offer

    def to_offers(self, per_leaf: np.ndarray) -> np.ndarray:
        """The sum over each offer's leaves."""
        if not self.tree.layers:
            return per_leaf
        ordered = per_leaf.take(self._by_offer, axis=-1)
        return ordered if self._leaves is None else self._leaves.sum(ordered)


def class_utilities(
    model: ChoiceModel,
    sets: ChoiceSets,
    most_draws: int | None = None,
    probabilities: np.ndarray | None = None,
) -> np.ndarray:
    """(classes, offers), before any nests. Each draw of a mixed logit is a class.

    The model's `probabilities` save a scoring, where a constant for each session does not matter. They also correct
    a few draws, so that those give each offer its share.
    """
    if isinstance(model, MixedLogit):
        utilities = model.utilities_by_draw(sets, most_draws)
        return utilities if probabilities is None else _corrected(sets, utilities, probabilities)
    if isinstance(model, GraphLogit | LatentClassLogit):
        return np.atleast_2d(model.design_.utilities(sets, model.coefficients_))
    if probabilities is not None:
        return np.log(probabilities + TINY)[None]
    return model.utilities(sets)[None]


def _corrected(sets: ChoiceSets, utilities: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    for _ in range(_CORRECTIONS):
        of_draws = sets.groups.softmax(utilities).mean(axis=0)
        utilities = utilities + np.log((probabilities + TINY) / (of_draws + TINY))
    return utilities


def class_shares(model: ChoiceModel, sets: ChoiceSets, classes: int) -> np.ndarray:
    """(classes, sessions)."""
    if isinstance(model, LatentClassLogit):
        return model.class_shares(sets)
    return np.full((classes, len(sets)), 1 / classes)


def count_classes(model: ChoiceModel, sets: ChoiceSets, most_draws: int | None = None) -> int:
    """How many rows `class_utilities` has."""
    if isinstance(model, MixedLogit | LatentClassLogit):
        return len(class_utilities(model, sets.span(0, 1), most_draws))
    return 1
