"""The likelihood of a finite mixture of logits, with its exact derivatives."""

from functools import reduce

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.within import Groups
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit.blocks import Block
from tripchoice.models.logit.newton import Point
from tripchoice.models.parallel import in_threads


def membership_matrix(design: LinearDesign, sets: ChoiceSets) -> np.ndarray:
    """(1 + context columns, sessions): a constant, and the standardised context."""
    return np.vstack([np.ones(len(sets)), design.matrix(sets.first_offers())])


def log_shares(logits: np.ndarray) -> np.ndarray:
    """A log-softmax over classes, which lie along the first axis."""
    centred = logits - logits.max(axis=0)
    return centred - np.log(np.exp(centred).sum(axis=0))


def _members(sets: ChoiceSets, context: np.ndarray) -> np.ndarray:
    """For each session, a number that it shares with the same person's other sessions in the same context."""
    if sets.panel is None:
        return sets.people
    return np.unique(np.vstack([sets.people, context]), axis=1, return_inverse=True)[1].ravel()


class Mixture:
    """Parameters are every class's tastes, then the membership coefficients of every class but the first.

    A member of a class is a person in one context: the same person may travel for work and for pleasure.
    """

    def __init__(self, sets: ChoiceSets, blocks: list[Block], context: LinearDesign) -> None:
        of_sessions = membership_matrix(context, sets)
        self.blocks, self.person = blocks, _members(sets, of_sessions)
        self.order = np.argsort(self.person, kind="stable")
        self.people = Groups.from_sizes(np.bincount(self.person))
        # Without a panel the copies of a session are other people. In one, they are the same person's.
        own_weight = sets.weight if sets.panel is None else sets.sampling_weight
        self.weight = self._by_person(own_weight) / self.people.sizes
        self.session_weight = sets.weight / self.weight[self.person]
        self.first_sessions = self.order[self.people.starts]
        self.copies = np.ones(len(self.people))
        if sets.copies is not None and sets.panel is None:
            self.copies = sets.copies[self.first_sessions]
        self.context = of_sessions.take(self.first_sessions, axis=1)
        self.n_tastes = len(blocks[0].x)

    def _by_person(self, per_session: np.ndarray) -> np.ndarray:
        ordered = per_session.take(self.order, axis=-1)
        return ordered if len(self.people) == len(self.order) else self.people.sum(ordered)

    def unpack(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Tastes and membership coefficients, a row per class."""
        width = len(self.context)
        cut = (len(parameters) + width) // (self.n_tastes + width) * self.n_tastes
        return parameters[:cut].reshape(-1, self.n_tastes), np.append(np.zeros(width), parameters[cut:]).reshape(
            -1, width
        )

    def class_shares(self, parameters: np.ndarray) -> np.ndarray:
        return np.exp(log_shares(self.unpack(parameters)[1] @ self.context)) @ self.weight / self.weight.sum()

    def _expect(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[np.ndarray]]:
        """Each member's log-likelihood and class probabilities before and after choosing, and the offers' shares."""
        tastes, membership = self.unpack(parameters)
        shares, likelihoods = zip(*in_threads(lambda block: block.likelihood(tastes), self.blocks), strict=True)
        prior = log_shares(membership @ self.context)
        joint = prior + self._by_person(np.concatenate(likelihoods, axis=1) * self.session_weight)
        posterior = log_shares(joint)
        return (joint - posterior).mean(axis=0), np.exp(prior), np.exp(posterior), list(shares)

    def member_log_likelihoods(self, parameters: np.ndarray) -> np.ndarray:
        return self._expect(parameters)[0]

    def log_probabilities(self, parameters: np.ndarray) -> np.ndarray:
        """Of each offer, from the context alone."""
        _, prior, _, shares = self._expect(parameters)
        membership = prior.take(self.person, axis=1)
        mixed = [
            (within * block.groups.spread(membership[:, block.sessions])).sum(axis=0)
            for block, within in zip(self.blocks, shares, strict=True)
        ]
        return np.log(np.concatenate(mixed).clip(1e-300))

    def glance(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        values, prior, posterior, shares = self._expect(parameters)
        responsibility = self._responsibility(posterior)
        pairs = list(zip(self.blocks, shares, strict=True))
        tastes = in_threads(lambda pair: pair[0].gradient(pair[1], responsibility[:, pair[0].sessions]), pairs)
        membership = ((posterior - prior)[1:] * self.weight) @ self.context.T
        return float(values @ self.weight), np.append(sum(tastes), membership)

    def _responsibility(self, posterior: np.ndarray) -> np.ndarray:
        """(classes, sessions): what each session counts for in each class's logit."""
        return (posterior * self.weight).take(self.person, axis=1) * self.session_weight

    def point(self, parameters: np.ndarray, *, exact: bool = True) -> Point:
        """With `exact` off, the information is as if classes were known, which makes a Newton step an EM step.

        The exact information is that, less the variance of the score over each person's classes (Louis, 1982).
        """
        values, prior, posterior, shares = self._expect(parameters)
        classes, size, cut = len(prior), self.n_tastes, len(prior) * self.n_tastes
        responsibility = self._responsibility(posterior)

        def derivatives(index: int) -> tuple[np.ndarray, np.ndarray]:
            block = self.blocks[index]
            pairs = [block.derivatives(shares[index][q], responsibility[q, block.sessions]) for q in range(classes)]
            return np.array([score for score, _ in pairs]), np.array([information for _, information in pairs])

        session_scores, informations = zip(*in_threads(derivatives, range(len(self.blocks))), strict=True)
        taste_scores = self._by_person(np.concatenate(session_scores, axis=2) * self.session_weight)

        def with_context(per_class: np.ndarray) -> np.ndarray:
            return (per_class[1:, None] * self.context).reshape(-1, len(self.weight))

        scores = np.vstack([(taste_scores * posterior[:, None]).reshape(cut, -1), with_context(posterior - prior)])
        information = np.zeros((len(parameters), len(parameters)))
        expected = with_context(prior)
        information[cut:, cut:] = -(expected * self.weight) @ expected.T
        width = len(self.context)
        for q, own in enumerate(reduce(np.add, informations)):
            tastes = slice(q * size, (q + 1) * size)
            information[tastes, tastes] = own
            if q:
                joins = slice(cut + (q - 1) * width, cut + q * width)
                information[joins, joins] += (self.context * (prior[q] * self.weight)) @ self.context.T
        if exact:
            information += self._lost_information(taste_scores, posterior)
        return Point(float(values @ self.weight), scores * self.weight, information)

    def _lost_information(self, taste_scores: np.ndarray, posterior: np.ndarray) -> np.ndarray:
        """Minus the variance, over classes, of the score. Parts of the score that no class changes are left out."""
        classes, size, width = len(posterior), self.n_tastes, len(self.context)
        own = np.concatenate([taste_scores, np.broadcast_to(self.context, (classes, *self.context.shape))], axis=1)
        mean = (own * (posterior * np.sqrt(self.weight))[:, None]).reshape(-1, len(self.weight))
        lost = mean @ mean.T
        for q in range(classes):
            part = slice(q * (size + width), (q + 1) * (size + width))
            lost[part, part] -= (own[q] * (posterior[q] * self.weight)) @ own[q].T
        places = np.arange(len(lost)).reshape(classes, -1)
        order = np.append(places[:, :size], places[1:, size:])
        return lost[np.ix_(order, order)]
