"""A small network over each candidate's features. With few bookings it learns smooth effects sooner than trees do.

scikit-learn fits it, so that the default hotel model needs no PyTorch, which would add seconds to every command.
"""

import math

import numpy as np

from tripchoice.models.softmax import log_softmax
from tripchoice.models.storage import Stored
from tripchoice.saveable import saveable

_HIDDEN = 64
_EPOCHS = 8
_MOST_BOOKINGS_READ = 400_000  # over all epochs
_RIVALS_SAMPLED = 8
_LARGEST_BATCH, _FEWEST_BATCHES = 2_048, 20
_CLUSTER_RIDGE = 1_000
_SEARCHES_IN_CACHE = 256


@saveable("hotel_network")
class Network(Stored):
    """Margin = output . relu(input' z + cluster_bias[c]) + (linear + cluster_linear[c]) . z.

    z is the standardised log of the features of candidate cluster c.
    """

    def fit(
        self,
        features: np.ndarray,
        clusters: np.ndarray,
        start: np.ndarray,
        hits: np.ndarray,
        rows: np.ndarray,
        n_clusters: int,
        seed: int,
    ) -> "Network":
        """Learn from the given `rows`. `hits` holds each booking's weight at its chosen candidate.

        The softmax is fitted in its Poisson form: a candidate's bookings are its share by `start`, times exp(margin).
        A reweighted sample of the rivals, in which the likely ones nearly always are, stands for all of them.
        """
        from sklearn.neural_network import MLPRegressor

        self._fit_standardisation(features[rows[:: 1 + len(rows) // 5_000]])
        shares = np.exp(log_softmax(start[rows], axis=1))
        booked = hits[rows] > 0
        chance = np.where(booked, 1, (_RIVALS_SAMPLED * shares).clip(0.05, 1))
        random = np.random.RandomState(seed)
        bookings, candidates = kept = np.nonzero(random.random(chance.shape) < chance)
        inputs = self._standardised(features[rows[bookings], candidates])
        lifts = (booked / shares)[kept].astype(np.float32)
        weights = (hits[rows].sum(axis=1, keepdims=True) * shares / chance)[kept].astype(np.float32)
        batch = min(_LARGEST_BATCH, math.ceil(len(inputs) / _FEWEST_BATCHES))
        network = MLPRegressor(
            "poisson",
            [_HIDDEN],
            alpha=0.1,
            batch_size=batch,
            learning_rate_init=3e-3,
            random_state=random,
        )
        # The first call draws the weights. With small ones, a network that has little to learn from does no harm.
        network.partial_fit(inputs[:batch], lifts[:batch], weights[:batch])
        network.coefs_[1] *= 0.1
        network.intercepts_[1] *= 0
        for _ in range(min(_EPOCHS, math.ceil(_MOST_BOOKINGS_READ / len(rows)))):
            network.partial_fit(inputs, lifts, weights)
        fitted = network.predict(inputs)
        own = clusters[rows[bookings], candidates]
        self.weights_ = {
            "linear": np.zeros_like(self.mean_),
            "cluster_linear": _cluster_slopes(
                inputs, own, weights * lifts, weights * fitted, n_clusters
            ),
            "input": network.coefs_[0],
            "cluster_bias": np.tile(network.intercepts_[0], (n_clusters, 1)),
            "output": network.coefs_[1].ravel(),
        }
        return self

    def margins(self, features: np.ndarray, clusters: np.ndarray) -> np.ndarray:
        """(searches, candidates), in batches that stay in cache."""
        margins = np.empty(clusters.shape, np.float32)
        for first in range(0, len(features), _SEARCHES_IN_CACHE):
            rows = slice(first, first + _SEARCHES_IN_CACHE)
            margins[rows].flat[:] = self._forward(features[rows], clusters[rows].ravel())
        return margins

    def _fit_standardisation(self, features: np.ndarray) -> None:
        sample = features.reshape(-1, features.shape[-1])
        self.offset_ = np.select(
            [sample.min(axis=0) > 0, sample.max(axis=0) <= 1], [1e-6, 0.02], 1
        ).astype(np.float32)
        logs = np.log(sample.clip(0) + self.offset_, dtype=np.float64)
        deviation = logs.std(axis=0)
        self.mean_ = logs.mean(axis=0).astype(np.float32)
        self.scale_ = ((deviation > 1e-6) / (deviation + 1e-3)).astype(np.float32)

    def _standardised(self, features: np.ndarray) -> np.ndarray:
        """(candidates, features), worked out in one array."""
        inputs = np.maximum(features.reshape(-1, len(self.mean_)), 0)
        inputs += self.offset_
        np.log(inputs, out=inputs)
        inputs -= self.mean_
        inputs *= self.scale_
        return inputs.clip(-5, 5, out=inputs)

    def _forward(self, features: np.ndarray, clusters: np.ndarray) -> np.ndarray:
        weights = self.weights_
        inputs = self._standardised(features)
        hidden = inputs @ weights["input"]
        hidden += weights["cluster_bias"].take(clusters, axis=0)
        np.maximum(hidden, 0, out=hidden)
        linear = (weights["linear"] + weights["cluster_linear"]).take(clusters, axis=0)
        return hidden @ weights["output"] + np.einsum("ij,ij->i", inputs, linear)


def _cluster_slopes(
    inputs: np.ndarray, clusters: np.ndarray, booked: np.ndarray, expected: np.ndarray, count: int
) -> np.ndarray:
    """What each cluster's candidates have of their own: one Newton step of a ridge regression on what is left."""
    slopes = np.zeros((count, inputs.shape[1]), np.float32)
    for cluster in np.unique(clusters):
        rows = np.flatnonzero(clusters == cluster)
        own = inputs[rows]
        information = (own.T * expected[rows]) @ own + _CLUSTER_RIDGE * np.eye(own.shape[1])
        slopes[cluster] = np.linalg.solve(information, (booked[rows] - expected[rows]) @ own)
    return slopes
