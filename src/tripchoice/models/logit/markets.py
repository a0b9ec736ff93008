"""The likelihood of each market's deviation from the pooled utilities."""

from itertools import pairwise

import numpy as np

from tripchoice.choice.within import Groups
from tripchoice.models.logit.blocks import Block
from tripchoice.models.logit.likelihood import Likelihood, Point
from tripchoice.models.parallel import in_threads


class MarketLikelihood(Likelihood):
    """A stack of logits: the parameters have a row for each market, and each market is one observation.

    Args:
        blocks: of sessions in the order of their markets.
        market: the number of each session's.
        pooled: the utility of each offer before any deviation.
    """

    def __init__(self, blocks: list[Block], market: np.ndarray, pooled: np.ndarray) -> None:
        self.blocks, self.market, self.pooled = blocks, market, pooled

    def point(self, parameters: np.ndarray) -> Point:
        count, size = parameters.shape
        value, scores, information = 0.0, np.zeros((count, size, 1)), np.zeros((count, size, size))
        for markets, part in in_threads(
            lambda block: self._of_block(block, parameters), self.blocks
        ):
            value += part.value
            scores[markets] += part.scores
            information[markets] += part.information
        return Point(value, scores, information)

    def _of_block(self, block: Block, deviations: np.ndarray) -> tuple[np.ndarray, Point]:
        """The markets that have sessions in the block, and their part of the point."""
        runs = Groups.from_runs(self.market[block.sessions])
        markets = self.market[block.sessions][runs.starts]
        sessions = [slice(*ends) for ends in pairwise(runs.offsets.tolist())]
        offers = [slice(*ends) for ends in pairwise(block.groups.offsets[runs.offsets].tolist())]
        own = [
            deviations[market] @ block.x[:, rows]
            for market, rows in zip(markets, offers, strict=True)
        ]
        utilities = self.pooled[block.offers] + np.concatenate(own)
        shares, log_sum = block.groups.normalise(utilities)
        choices = block.weight * block.n_choices
        value = block.weight @ block.groups.sum(block.chosen * utilities) - choices @ log_sum
        weighted = block.x * (shares * block.groups.spread(choices))
        expected = block.groups.sum(weighted)
        mean = expected / choices
        scores = runs.sum(block.weight * block.chosen_x - expected)
        information = [
            weighted[:, rows] @ block.x[:, rows].T - expected[:, part] @ mean[:, part].T
            for rows, part in zip(offers, sessions, strict=True)
        ]
        return markets, Point(value, scores.T[..., None], np.array(information))
