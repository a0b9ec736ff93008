"""A small network over each candidate's features. With few bookings it learns smooth effects sooner than trees do.

It is plain NumPy, so that the default hotel model needs no PyTorch, which would add seconds to every command.
scikit-learn's network has no softmax over candidates, and fitting its Poisson form instead costs 0.002 of MAP@5.
"""

from typing import Any

import numpy as np

from tripchoice.models.storage import Stored
from tripchoice.saveable import saveable

_HIDDEN, _BATCH = 64, 256
_EPOCHS, _MOST_STEPS = 8, 1_500
_LEARNING_RATE = 5e-3
_DECAY = {"input": 2, "cluster_bias": 2, "output": 0.6, "linear": 0.01, "cluster_linear": 16}
"""AdamW's weight decay at 20,000 bookings. It weakens with more."""


@saveable("hotel_network")
class Network(Stored):
    """Margin = output . relu(input' z + cluster_bias[c]) + (linear + cluster_linear[c]) . z.

    z is the standardised log of the features of candidate cluster c. It is fitted to the softmax over the candidates.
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
        """Learns from the given `rows`. `hits` holds each booking's weight at its chosen candidate."""
        random = np.random.default_rng(seed)
        self._fit_standardisation(
            features[rows[:: 1 + len(rows) // 5_000]].reshape(-1, features.shape[-1])
        )
        width = len(self.mean_)
        first = {
            "input": random.normal(0, 0.5 / width**0.5, (width, _HIDDEN)),
            "cluster_bias": np.zeros((n_clusters, _HIDDEN)),
            "output": random.normal(0, 0.02, _HIDDEN),
            "linear": np.zeros(width),
            "cluster_linear": np.zeros((n_clusters, width)),
        }
        self.weights_ = {name: values.astype(np.float32) for name, values in first.items()}
        moments = {
            name: np.zeros((2, *values.shape), dtype=np.float32) for name, values in first.items()
        }
        per_epoch = max(1, len(rows) // _BATCH)
        batches = [
            batch
            for _ in range(_EPOCHS)
            for batch in np.array_split(random.permutation(rows), per_epoch)
        ]
        batches, decay = batches[:_MOST_STEPS], (20_000 / max(len(rows), 5_000)) ** 0.7
        for step, batch in enumerate(batches, 1):
            rate = _LEARNING_RATE * (1 - step / (len(batches) + 1))
            for name, gradient in self._gradients(
                features[batch], clusters[batch], start[batch], hits[batch]
            ).items():
                mean, square = moments[name]
                mean += 0.1 * (gradient - mean)
                square += 0.01 * (gradient**2 - square)
                change = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
                pace = 0.1 * rate if name == "cluster_linear" else rate
                self.weights_[name] -= pace * (change + decay * _DECAY[name] * self.weights_[name])
        return self

    def margins(self, features: np.ndarray, clusters: np.ndarray) -> np.ndarray:
        """(searches, candidates), in batches that stay in cache."""
        batches = [slice(start, start + _BATCH) for start in range(0, len(features), _BATCH)]
        return np.concatenate(
            [self._forward(features[rows], clusters[rows])[0] for rows in batches]
        )

    def _fit_standardisation(self, sample: np.ndarray) -> None:
        self.offset_ = np.select(
            [sample.min(axis=0) > 0, sample.max(axis=0) <= 1], [1e-6, 0.02], 1
        ).astype(np.float32)
        logs = np.log(sample.clip(0) + self.offset_, dtype=np.float64)
        deviation = logs.std(axis=0)
        self.mean_ = logs.mean(axis=0).astype(np.float32)
        self.scale_ = ((deviation > 1e-6) / (deviation + 1e-3)).astype(np.float32)

    def _forward(
        self, features: np.ndarray, clusters: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        weights, own = self.weights_, clusters.ravel()
        inputs = np.maximum(features.reshape(len(own), -1), 0)
        inputs += self.offset_
        np.log(inputs, out=inputs)
        inputs -= self.mean_
        inputs *= self.scale_
        inputs.clip(-5, 5, out=inputs)
        hidden = inputs @ weights["input"]
        hidden += weights["cluster_bias"].take(own, axis=0)
        np.maximum(hidden, 0, out=hidden)
        linear = (weights["linear"] + weights["cluster_linear"]).take(own, axis=0)
        margins = hidden @ weights["output"] + np.einsum("ij,ij->i", inputs, linear)
        return margins.reshape(clusters.shape), inputs, hidden

    def _gradients(
        self, features: np.ndarray, clusters: np.ndarray, start: np.ndarray, hits: np.ndarray
    ) -> dict[str, Any]:
        """Of the mean negative log-likelihood."""
        from scipy.sparse import csc_array
        from scipy.special import softmax

        margins, inputs, hidden = self._forward(features, clusters)
        errors = hits.sum(axis=1, keepdims=True) * softmax(start + margins, axis=1) - hits
        errors = (errors.ravel() / len(hits)).astype(np.float32)
        shape = len(self.weights_["cluster_bias"]), len(errors)
        by_cluster = csc_array((errors, clusters.ravel(), np.arange(len(errors) + 1)), shape)
        active = (hidden > 0) * self.weights_["output"]
        return {
            "input": inputs.T @ (active * errors[:, None]),
            "cluster_bias": by_cluster @ active,
            "output": errors @ hidden,
            "linear": errors @ inputs,
            "cluster_linear": by_cluster @ inputs,
        }
