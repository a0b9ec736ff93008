"""Candidates re-ranked by boosted trees."""

import logging
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import xgboost
from tqdm import tqdm

from tripchoice.hotels.destinations import Destinations
from tripchoice.hotels.events import DAY, MISSING, Events, scramble
from tripchoice.hotels.features import TABLES, Candidates, Describer, with_bands
from tripchoice.hotels.history import History, group_sizes
from tripchoice.hotels.layout import BOOKED, CLUSTER, DESTINATION, MARKET
from tripchoice.hotels.models.base import HeldOut, HotelModel, fit_scale, log_softmax
from tripchoice.hotels.rates import Rates, event_weights
from tripchoice.hotels.settings import BoostedSettings
from tripchoice.models.parallel import in_threads

log = logging.getLogger(__name__)

_BINS = 32
_LONGEST_LAG = 90 * DAY
_END_OF_TIME = 2**32 - 1
_VALIDATION_ONE_IN = 8
_REFIT_BELOW = 60_000
_FEWEST_BOOKINGS = 20


class _Examples(NamedTuple):
    """Training bookings, each described without any row of its own user's but the history."""

    described: Candidates
    chosen: np.ndarray
    weight: np.ndarray
    validation: np.ndarray


class Boosted(HotelModel):
    """Score = a multiple of the log of smoothed popularity + trees fitted to the softmax over the candidates.

    The other clusters keep their popularity, scaled so that bookings fall outside the candidates as often as they
    did in training. Settings: see `BoostedSettings`.
    """

    settings_type = BoostedSettings

    def _fit(self, events: Events, destinations: Destinations | None) -> HeldOut | None:
        self.destinations_ = destinations
        events = self._with_bands(events)
        log.info("Counting the rates and histories of %s rows", f"{len(events):,}")
        # However often a user returns to a hotel, that is one opinion.
        repeats = group_sizes(scramble(events.people(), events[MARKET], events[CLUSTER], events[BOOKED]))
        weights = event_weights(events, self.settings.click_weight) / repeats
        self.history_ = History().fit(events, len(self.clusters_))
        self.rates_ = Rates().fit(events, weights, TABLES, len(self.clusters_))
        examples = self._examples(events, weights)
        described, self.features_ = examples.described, examples.described.names
        self.start_scale_ = fit_scale(HeldOut(described.popularity[:20_000], examples.chosen[:20_000]))
        self.trees_ = np.frombuffer(self._boost(examples).save_raw("ubj"), dtype=np.uint8)
        inside = (described.clusters == examples.chosen[:, None]).any(axis=1)
        expected = np.exp(self._start(described)[1]).sum()
        self.outside_shift_ = float(_logit((~inside).sum(), len(inside)) - _logit(len(inside) - expected, len(inside)))
        return None

    def _examples(self, events: Events, weights: np.ndarray) -> _Examples:
        folds, room = events.folds(self.settings.folds, self.settings.seed + 1), self.settings.max_bookings
        is_target = events[BOOKED] > 0 if events[BOOKED].max() > 0 else np.ones(len(events), dtype=bool)
        described, parts = [], []
        for fold in range(self.settings.folds):
            rows = np.flatnonzero(folds == fold)
            if room and is_target[rows].any():
                own = events.take(rows).with_columns(weight=weights[rows])
                describer = Describer(self.rates_.without(own, weights[rows]), self.settings.candidates)
                bookings = own.take(is_target[rows]).sample(room)
                chunks = list(bookings.searches().chunks(2_000))
                described += in_threads(lambda part, by=describer: self._describe_past(by, part), chunks)  # type: ignore[misc]
                parts.append(bookings)
                room -= len(bookings)
        bookings = Events.join(parts, {})
        arrays = [np.concatenate(pieces) for pieces in list(zip(*described, strict=True))[:3]]
        validation = bookings.folds(_VALIDATION_ONE_IN, self.settings.seed + 2) == 0
        candidates = Candidates(*arrays, described[0].names)  # type: ignore[call-arg]
        return _Examples(candidates, bookings[CLUSTER], np.sqrt(bookings["weight"]), validation)

    def _describe_past(self, describer: Describer, searches: Events) -> Candidates:
        """A model in use knows nothing since its training, so in training the history stops some way back too.

        Otherwise the trees would learn only to repeat the click that came a minute before the booking.
        """
        lag = DAY + _LONGEST_LAG * (searches.fingerprints() % np.uint64(1_009) / 1_009) ** 2
        return describer.describe(searches, self.history_.before(searches, searches["time"] - lag.astype(np.int64)))

    def _boost(self, examples: _Examples) -> xgboost.Booster:
        hits = examples.described.clusters == examples.chosen[:, None]
        start, usable = self._start(examples.described)[0], hits.any(axis=1)
        train, held = usable & ~examples.validation, usable & examples.validation

        def run(rows: np.ndarray, like: "_Run | None" = None) -> _Run:
            return _Run(examples.described.features[rows], start[rows], hits[rows], examples.weight[rows], like)

        if min(train.sum(), held.sum()) < _FEWEST_BOOKINGS:
            self.n_trees_ = 0
            return self._new_booster([run(np.ones_like(usable))])
        learning = run(train)
        watched, losses = run(held, learning), []
        booster = self._new_booster([learning, watched])
        for _ in tqdm(range(self.settings.max_trees), desc="Boosting", disable=None, leave=False):
            learning.add_tree(booster)
            losses.append(watched.loss(booster))
            if len(losses) - np.argmin(losses) > self.settings.patience:
                break
        self.n_trees_ = int(np.argmin(losses)) + 1
        log.info("Boosting: %d trees are best for validation users", self.n_trees_)
        if usable.sum() < _REFIT_BELOW:
            learning = run(usable)
            booster = self._new_booster([learning])
            for _ in tqdm(range(self.n_trees_), desc="Boosting on all users", disable=None, leave=False):
                learning.add_tree(booster)
        return booster[: self.n_trees_]

    def _new_booster(self, runs: list["_Run"]) -> xgboost.Booster:
        settings = self.settings
        parameters = {
            "base_score": 0,
            "max_bin": _BINS,
            "learning_rate": settings.learning_rate or (0.25 if len(runs[0].start) > _REFIT_BELOW else 0.12),
            "max_depth": settings.max_depth,
            "min_child_weight": settings.min_child_weight,
            "reg_lambda": settings.l2,
            "colsample_bynode": settings.feature_share,
            "seed": settings.seed,
        }
        return xgboost.Booster(parameters, [run.data for run in runs])

    def _with_bands(self, events: Events) -> Events:
        known = self.destinations_
        return with_bands(events, known.kinds(events[DESTINATION]) if known else np.full(len(events), MISSING, np.int8))

    def _start(self, described: Candidates) -> tuple[np.ndarray, np.ndarray]:
        """The candidates' log shares by popularity, and the log of their sum."""
        start = np.take_along_axis(log_softmax(self.start_scale_ * described.popularity), described.clusters, axis=1)
        return start, np.log(np.exp(start).sum(axis=1, keepdims=True))

    def _scores(self, searches: Events) -> np.ndarray:
        until = np.where(searches["time"] < 0, _END_OF_TIME, searches["time"].astype(np.int64))
        described = self._describer.describe(self._with_bands(searches), self.history_.before(searches, until))
        start, total = self._start(described)
        rows = described.features.reshape(-1, len(self.features_))
        margins = self._booster.inplace_predict(rows, predict_type="margin", validate_features=False)
        scores = log_softmax(self.start_scale_ * described.popularity) + self.outside_shift_
        np.put_along_axis(scores, described.clusters, total + log_softmax(start + margins.reshape(start.shape)), axis=1)
        return scores

    @cached_property
    def _describer(self) -> Describer:
        return Describer(self.rates_, self.settings.candidates)

    @cached_property
    def _booster(self) -> xgboost.Booster:
        """On one thread: many searches are shared out in chunks, and one search is too small to share."""
        return xgboost.Booster({"nthread": 1}, model_file=bytearray(self.trees_))

    def feature_importance(self) -> pd.Series:
        """Each feature's share of the gain of all splits, largest first."""
        self.require_fitted()
        gains = self._booster.get_score(importance_type="total_gain")
        shares = pd.Series({name: gains.get(f"f{place}", 0.0) for place, name in enumerate(self.features_)})
        return (shares / (shares.sum() or 1)).sort_values(ascending=False, kind="stable").rename("importance")


class _Run:
    """Bookings as XGBoost sees them, with the softmax over each one's candidates."""

    def __init__(
        self, features: np.ndarray, start: np.ndarray, hits: np.ndarray, weight: np.ndarray, like: "_Run | None"
    ) -> None:
        rows = features.reshape(-1, features.shape[-1])
        self.data: xgboost.DMatrix = xgboost.QuantileDMatrix(rows, max_bin=_BINS, ref=like.data if like else None)
        self.start, self.weight, self.hits = start, weight[:, None], hits * weight[:, None]

    def add_tree(self, booster: xgboost.Booster) -> None:
        booster.update(self.data, booster.num_boosted_rounds(), fobj=self._gradients)

    def _gradients(self, margins: np.ndarray, _: xgboost.DMatrix) -> tuple[np.ndarray, np.ndarray]:
        shares = np.exp(self.start + margins.reshape(self.start.shape))
        shares /= np.einsum("ij->i", shares)[:, None]
        expected = self.weight * shares
        return (expected - self.hits).ravel(), (expected * (1 - shares) + 1e-9).ravel()

    def loss(self, booster: xgboost.Booster) -> float:
        margins = booster.predict(self.data, output_margin=True, validate_features=False)
        return -float((self.hits * log_softmax(self.start + margins.reshape(self.start.shape))).sum())


def _logit(count: float, total: int) -> float:
    return np.log((max(count, 0) + 0.5) / (total - count + 0.5))
