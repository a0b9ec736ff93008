"""The likelihood of any graph of nests, with its exact derivatives.

It is the sum, over the paths from a session to its chosen leaves, of each step's log-share (W_c - W_n) / L_n, where W
is the value of a nest n or of its child c. With U_c = dW_c - log-share dL_n:

    dW_n = E[U_c],    d log-share = (U_c - dW_n) / L_n,    d2W_n = E[d2W_c] + Cov[U_c] / L_n.

So one pass down the tree gives each value's adjoint, d log-likelihood / dW, and one pass up gives the Hessian.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from tripchoice.choice.within import Groups
from tripchoice.models.logit.blocks import Block
from tripchoice.models.logit.likelihood import Likelihood, Point
from tripchoice.models.logit.nest_graph import FLAT, Choice, Graph, Layer, Tree
from tripchoice.models.parallel import in_threads


class _Pass(NamedTuple):
    """What the value, the gradient and the Hessian share."""

    value: float
    choices: list[Choice]
    posterior: np.ndarray
    """For each chosen leaf: the chance that its offer was chosen by way of it."""
    nest_adjoints: list[np.ndarray]
    child_adjoints: list[np.ndarray]


class NestBlock:
    """A block of sessions under a graph that has `n_parameters`."""

    def __init__(self, block: Block, graph: Graph, n_parameters: int) -> None:
        self.tree = tree = Tree(block.groups, graph)
        self.layers = [*tree.layers, Layer(tree.children(len(tree.layers)), FLAT)]
        self.n_coefficients = len(block.x)
        # Each leaf's dW: its features, then rows for the graph's parameters and for FLAT, which `point` fills.
        self.slopes = np.empty((len(block.x) + n_parameters + 1, len(tree.offer)))
        self.x = block.x.take(tree.offer, axis=1, out=self.slopes[: len(block.x)], mode="clip")

        leaves = np.flatnonzero(block.chosen[tree.offer])
        leaves = leaves[np.argsort(tree.offer[leaves], kind="stable")]
        self.paths = [
            leaves,
            *(np.searchsorted(span.offsets, leaves, side="right") - 1 for span in tree.spans),
        ]
        """The chosen leaves, then the nest of each in every layer."""
        self.by_offer = Groups.from_runs(tree.offer[leaves])
        self.by_session = Groups.from_runs(self.paths[-1])
        weighted_choices = block.chosen[tree.offer[leaves]] * block.weight[self.paths[-1]]
        self.counts = weighted_choices[self.by_offer.starts]

    def _pass(self, parameters: np.ndarray) -> _Pass:
        coefficients, of_graph = np.split(parameters, [self.n_coefficients])
        choices = self.tree.choices(coefficients @ self.x, of_graph, self.layers)
        of_paths = [
            choice.log_shares[path] for choice, path in zip(choices, self.paths, strict=False)
        ]
        posterior, log_probabilities = self.by_offer.normalise(reduce(np.add, of_paths))
        counts = self.by_offer.spread(self.counts) * posterior
        nest_adjoints: list[np.ndarray] = []
        child_adjoints: list[np.ndarray] = []
        adjoint = np.zeros(len(self.by_session))
        for layer, choice, path in reversed(
            list(zip(self.layers, choices, self.paths, strict=False))
        ):
            direct = np.bincount(path, counts, layer.children.n_rows) / layer.for_children(
                choice.dissimilarity
            )
            nest_adjoints.insert(0, adjoint - layer.children.sum(direct))
            adjoint = direct + choice.shares * layer.children.spread(nest_adjoints[0])
            child_adjoints.insert(0, adjoint)
        return _Pass(
            self.counts @ log_probabilities, choices, posterior, nest_adjoints, child_adjoints
        )

    def value_and_gradient(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """As a Likelihood's."""
        state = self._pass(parameters)
        of_graph = np.zeros(len(self.slopes) - self.n_coefficients)
        for layer, choice, adjoint in zip(
            self.tree.layers, state.choices, state.child_adjoints, strict=False
        ):
            by_nest = layer.children.sum(adjoint * choice.log_shares)
            np.subtract.at(of_graph, np.broadcast_to(layer.slot, len(by_nest)), by_nest)
        of_leaves = state.child_adjoints[0]
        allocation = self.tree.allocation
        if allocation is not None:
            slopes = allocation.slopes(parameters[self.n_coefficients :])
            of_graph[allocation.slots] += slopes @ of_leaves
        return state.value, np.append(self.x @ of_leaves, of_graph[:FLAT])

    def point(self, parameters: np.ndarray) -> Point:
        """As a Likelihood's."""
        state = self._pass(parameters)
        counts = self.by_offer.spread(self.counts) * state.posterior
        slopes, first = self.slopes, self.n_coefficients
        hessian = np.zeros((len(slopes), len(slopes)))
        scores = np.zeros((len(slopes), len(counts)))
        slopes[first:] = 0
        allocation = self.tree.allocation
        if allocation is not None:
            shares = first + allocation.slots
            slopes[shares] = allocation.slopes(parameters[first:])
            hessian[shares, shares] = -(slopes[shares] ** 2) @ state.child_adjoints[0]

        for depth, (layer, choice) in enumerate(zip(self.layers, state.choices, strict=True)):
            children, child, nest = layer.children, self.paths[depth], self.paths[depth + 1]
            rows = np.arange(children.n_rows) if isinstance(layer.slot, np.ndarray) else slice(None)
            slopes[first:][layer.for_children(layer.slot), rows] -= choice.log_shares
            weighted = slopes * choice.shares
            mean = children.sum(weighted)
            weight = state.nest_adjoints[depth] / choice.dissimilarity
            weighted *= children.spread(weight)
            hessian += weighted @ slopes.T - (mean * weight) @ mean.T

            dissimilarity = np.broadcast_to(choice.dissimilarity, len(children))[nest]
            step_scores = (slopes.take(child, axis=1) - mean.take(nest, axis=1)) / dissimilarity
            scores += step_scores
            by_slot = np.zeros((len(slopes) - first, len(counts)))
            by_slot[np.broadcast_to(layer.slot, len(children))[nest], np.arange(len(counts))] = (
                counts / dissimilarity
            )
            cross = by_slot @ step_scores.T
            hessian[first:] -= cross
            hessian[:, first:] -= cross.T
            slopes = mean

        # The score varies with the path by which an offer was chosen.
        if len(self.by_offer) < len(counts):
            deviations = scores - self.by_offer.spread(self.by_offer.sum(scores * state.posterior))
            hessian += (deviations * counts) @ deviations.T
        return Point(
            state.value, self.by_session.sum(scores[:FLAT] * counts), -hessian[:FLAT, :FLAT]
        )


class NestLikelihood(Likelihood):
    """Its parameters are the coefficients and then the graph's, with an observation for each session.

    Args:
        blocks: of the sessions.
        source: for each parameter, the one whose value it takes: itself, unless it is tied to another.
        scale: the place of a dissimilarity by which the coefficients are multiplied. Where the graph has no other,
            the likelihood is nearly concave in those units.
    """

    hessian_is_costly = True

    def __init__(self, blocks: list[NestBlock], source: np.ndarray, scale: int | None) -> None:
        self.blocks, self.source, self.scale = blocks, source, scale
        self.is_coefficient = np.arange(len(source)) < blocks[0].n_coefficients

    def estimates(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients and the graph's parameters as the model has them, and their Jacobian."""
        factor = np.where(
            self.is_coefficient, 1 if self.scale is None else parameters[self.scale], 1
        )
        jacobian = np.diag(factor.astype(np.float64))[self.source]
        if self.scale is not None:
            jacobian[:, self.scale] += parameters * self.is_coefficient
        return parameters[self.source] * factor, jacobian

    def value_and_gradient(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        estimates, jacobian = self.estimates(parameters)
        values, gradients = zip(
            *in_threads(lambda b: b.value_and_gradient(estimates), self.blocks), strict=True
        )
        return float(sum(values)), reduce(np.add, gradients) @ jacobian

    def point(self, parameters: np.ndarray) -> Point:
        estimates, jacobian = self.estimates(parameters)
        point = Point.joined(in_threads(lambda block: block.point(estimates), self.blocks))
        information = jacobian.T @ point.information @ jacobian
        if self.scale is not None:
            cross = point.scores.sum(axis=1) * self.is_coefficient
            information[self.scale] -= cross
            information[:, self.scale] -= cross
        return Point(point.value, jacobian.T @ point.scores, information)
