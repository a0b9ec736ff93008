"""The likelihood of a finite mixture of logits, with its exact derivatives."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.within import Groups
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit.blocks import Block
from tripchoice.models.logit.likelihood import Likelihood, Point
from tripchoice.models.logit.newton import diagonal_blocks
from tripchoice.models.parallel import in_threads
from tripchoice.models.softmax import log_softmax


def membership_matrix(design: LinearDesign, sets: ChoiceSets) -> np.ndarray:
    """(1 + context columns, sessions): a constant, and the standardised context."""
    if len(sets) == 1:  # its terms are then shared with the model's others
        return np.concatenate([[[1.0]], design.matrix(sets)[:, :1]])
    return np.vstack([np.ones(len(sets)), design.matrix(sets.first_offers())])


def log_membership(coefficients: np.ndarray, design: LinearDesign, sets: ChoiceSets) -> np.ndarray:
    """(classes, sessions): the log-probability of each class, from the context alone."""
    return log_softmax(coefficients @ membership_matrix(design, sets))


def _members(sets: ChoiceSets, context: np.ndarray) -> np.ndarray:
    """For each session, a number that it shares with the same person's other sessions in the same context."""
    if sets.panel is None:
        return sets.people
    return np.unique(np.vstack([sets.people, context]), axis=1, return_inverse=True)[1].ravel()


class _Expectation(NamedTuple):
    """The E step of EM."""

    log_likelihoods: np.ndarray
    """Of each member."""
    prior: np.ndarray
    """(classes, members): from the context alone."""
    posterior: np.ndarray
    """The same, given the member's choices."""
    shares: tuple[np.ndarray, ...]
    """For each block, (classes, offers)."""


class Mixture(Likelihood):
    """Parameters are every class's tastes, then the membership coefficients of every class but the first.

    An observation is a member of a class: a person in one context, who may travel both for work and for pleasure.
    """

    hessian_is_costly = True

    def __init__(self, sets: ChoiceSets, blocks: list[Block], context: LinearDesign) -> None:
        context_of_sessions = membership_matrix(context, sets)
        self.blocks = blocks
        self.member = _members(sets, context_of_sessions)
        self._order = np.argsort(self.member, kind="stable")
        self._members = Groups.from_sizes(np.bincount(self.member))
        self.first_sessions = self._order[self._members.starts]
        # Without a panel the copies of a session are other people. In one, they are the same person's.
        own_weight = sets.weight if sets.panel is None else sets.sampling_weight
        self.weight = self._by_member(own_weight) / self._members.sizes
        self._repeats = sets.weight / self.weight[self.member]
        copies = sets.n_copies if sets.panel is None else np.ones(len(sets))
        self.copies = copies[self.first_sessions]
        self.context = context_of_sessions.take(self.first_sessions, axis=1)
        self.n_tastes = len(blocks[0].x)

    def _by_member(self, per_session: np.ndarray) -> np.ndarray:
        ordered = per_session.take(self._order, axis=-1)
        return ordered if len(self._members) == len(self._order) else self._members.sum(ordered)

    def unpack(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Tastes and membership coefficients, a row per class."""
        width = len(self.context)
        classes = (len(parameters) + width) // (self.n_tastes + width)
        cut = classes * self.n_tastes
        membership = np.append(np.zeros(width), parameters[cut:])
        return parameters[:cut].reshape(classes, -1), membership.reshape(classes, -1)

    def class_shares(self, parameters: np.ndarray) -> np.ndarray:
        """The share of the members that each class is expected to have."""
        _, membership = self.unpack(parameters)
        return np.average(
            np.exp(log_softmax(membership @ self.context)), axis=1, weights=self.weight
        )

    def expect(self, parameters: np.ndarray) -> _Expectation:
        """Each member's log-likelihood and class probabilities."""
        tastes, membership = self.unpack(parameters)
        shares, of_sessions = zip(
            *in_threads(lambda block: block.likelihood(tastes), self.blocks), strict=True
        )
        log_prior = log_softmax(membership @ self.context)
        log_joint = log_prior + self._by_member(np.concatenate(of_sessions, axis=1) * self._repeats)
        log_posterior = log_softmax(log_joint)
        log_likelihoods = (log_joint - log_posterior).mean(axis=0)
        return _Expectation(log_likelihoods, np.exp(log_prior), np.exp(log_posterior), shares)

    def log_probabilities(self, expected: _Expectation) -> np.ndarray:
        """Of each offer, from the context alone."""
        prior = expected.prior.take(self.member, axis=1)
        mixed = [
            (shares * block.groups.spread(prior[:, block.sessions])).sum(axis=0)
            for block, shares in zip(self.blocks, expected.shares, strict=True)
        ]
        return np.log(np.concatenate(mixed).clip(1e-300))

    def _class_logits(self, expected: _Expectation) -> list[tuple[Block, np.ndarray, np.ndarray]]:
        """Each block, with its offers' shares and its sessions' weights in each class's logit."""
        weight = (expected.posterior * self.weight).take(self.member, axis=1) * self._repeats
        pairs = zip(self.blocks, expected.shares, strict=True)
        return [(block, shares, weight[:, block.sessions]) for block, shares in pairs]

    def value_and_gradient(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        expected = self.expect(parameters)
        of_tastes = in_threads(lambda logit: Block.gradient(*logit), self._class_logits(expected))
        surprise = expected.posterior - expected.prior
        of_membership = (surprise[1:] * self.weight) @ self.context.T
        return float(expected.log_likelihoods @ self.weight), np.append(
            sum(of_tastes), of_membership
        )

    def point(self, parameters: np.ndarray, *, exact: bool = True) -> Point:
        """With `exact` off, the information is as if classes were known, which makes a Newton step an EM step.

        The exact information is that, less the variance of the score over each member's classes (Louis, 1982).
        """
        expected = self.expect(parameters)
        values, prior, posterior, _ = expected
        of_blocks = in_threads(_class_derivatives, self._class_logits(expected))
        session_scores, informations = zip(*of_blocks, strict=True)
        class_scores = self._by_member(np.concatenate(session_scores, axis=2) * self._repeats)
        taste_scores = (class_scores * posterior[:, None]).reshape(-1, len(self.weight))
        scores = np.vstack([taste_scores, self._times_context(posterior - prior)])

        context_squares = [
            (self.context * (share * self.weight)) @ self.context.T for share in prior[1:]
        ]
        information = diagonal_blocks(*reduce(np.add, informations), *context_squares)
        mean_context = self._times_context(prior)
        cut = len(taste_scores)
        information[cut:, cut:] -= (mean_context * self.weight) @ mean_context.T
        if exact:
            information -= self._score_variance(class_scores, posterior)
        return Point(float(values @ self.weight), scores * self.weight, information)

    def _times_context(self, per_class: np.ndarray) -> np.ndarray:
        """(membership coefficients, members)."""
        return (per_class[1:, None] * self.context).reshape(-1, len(self.weight))

    def _score_variance(self, class_scores: np.ndarray, posterior: np.ndarray) -> np.ndarray:
        """The variance of the score over classes. Parts of the score that no class changes are left out."""
        context = np.broadcast_to(self.context, (len(posterior), *self.context.shape))
        scores = np.concatenate([class_scores, context], axis=1)
        mean = (scores * (posterior * np.sqrt(self.weight))[:, None]).reshape(-1, len(self.weight))
        squares = [
            (own * (share * self.weight)) @ own.T
            for own, share in zip(scores, posterior, strict=True)
        ]
        variance = diagonal_blocks(*squares) - mean @ mean.T
        places = np.arange(len(variance)).reshape(len(posterior), -1)
        order = np.append(places[:, : self.n_tastes], places[1:, self.n_tastes :])
        return variance[np.ix_(order, order)]


def _class_derivatives(
    logit: tuple[Block, np.ndarray, np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """For each class, a block's scores and information."""
    block, shares, weights = logit
    scores, informations = zip(*map(block.derivatives, shares, weights), strict=True)
    return np.array(scores), np.array(informations)
