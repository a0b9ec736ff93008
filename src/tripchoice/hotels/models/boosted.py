"""Candidates re-ranked by boosted trees, which start from small networks."""

import logging
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from tripchoice.choice.within import Groups
from tripchoice.config import Settings, Share
from tripchoice.hotels.destinations import Destinations
from tripchoice.hotels.events import DAY, MISSING, Events, scramble
from tripchoice.hotels.features import TABLES, Candidates, Describer, with_bands
from tripchoice.hotels.history import History, group_sizes
from tripchoice.hotels.layout import BOOKED, CLUSTER, DESTINATION, MARKET
from tripchoice.hotels.models.base import HeldOut, HotelModel, fit_scale
from tripchoice.hotels.network import Network
from tripchoice.hotels.rates import Rates, event_weights
from tripchoice.models.catalogue import register
from tripchoice.models.parallel import in_threads
from tripchoice.models.softmax import log_softmax
from tripchoice.models.trees.library import xgboost
from tripchoice.models.trees.serial import SerialTrees
from tripchoice.models.trees.softmax import Sessions, SoftmaxBooster, boost_until_no_gain

log = logging.getLogger(__name__)

_LONGEST_LAG = 90 * DAY
_END_OF_TIME = 2**32 - 1
_VALIDATION_ONE_IN = 8
_PLENTY = 60_000
_FEWEST_BOOKINGS = 20
_BINS = 32


class BoostedSettings(Settings):
    candidates: int = Field(default=25, ge=5)
    click_weight: Share = 0.5
    """What a click counts for in the rates, where a booking counts 1."""
    folds: int = Field(default=10, ge=2, le=100)
    max_bookings: PositiveInt = 100_000
    """The most that the ranker learns from. The rates and the users' histories count every row."""
    networks: NonNegativeInt | None = None
    """How many networks are averaged for the trees to start from. Unset: 4, or 2 where bookings are plenty."""
    max_trees: PositiveInt | None = None
    """Unset: 50, or 150 where bookings are plenty."""
    learning_rate: PositiveFloat | None = None
    """Unset: 0.05, or 0.2 where bookings are plenty."""
    max_depth: PositiveInt = 5
    min_child_weight: NonNegativeFloat = 10
    l2: NonNegativeFloat = 50
    feature_share: Share = 0.25
    patience: PositiveInt = 15
    """Stop after this many trees with no gain on validation users."""
    seed: NonNegativeInt = 0


class _Examples(NamedTuple):
    """Training bookings, each described without any row of its own user's but the history."""

    described: Candidates
    chosen: np.ndarray
    weight: np.ndarray
    validation: np.ndarray


@register("boosted")
class Boosted(HotelModel):
    """A candidate's score = a multiple of its log popularity + the mean of small networks + boosted trees.

    The other clusters keep their popularity, scaled so that bookings fall outside the candidates as often as they
    did in training. Settings: see `BoostedSettings`.
    """

    settings: BoostedSettings

    def _fit(self, events: Events, destinations: Destinations | None) -> HeldOut | None:
        self.destinations_ = destinations
        events = self._with_bands(events)
        log.info("Counting the rates and histories of %s rows", f"{len(events):,}")
        # However often a user returns to a hotel, that is one opinion.
        weights = event_weights(events, self.settings.click_weight)
        weights /= group_sizes(
            scramble(events.people(), events[MARKET], events[CLUSTER], events[BOOKED])
        )
        self.history_ = History().fit(events, len(self.clusters_))
        self.rates_ = Rates().fit(events, weights, TABLES, len(self.clusters_))
        examples = self._examples(events, weights)
        described = examples.described
        self.features_ = described.names
        self.start_scale_ = fit_scale(
            HeldOut(described.popularity[:20_000], examples.chosen[:20_000])
        )
        self._fit_ranker(examples)
        inside = (described.clusters == examples.chosen[:, None]).any(axis=1)
        expected = np.exp(self._start(described)[1]).sum()
        self.outside_shift_ = float(
            _logit((~inside).sum(), len(inside)) - _logit(len(inside) - expected, len(inside))
        )
        return None

    def _examples(self, events: Events, weights: np.ndarray) -> _Examples:
        folds = events.folds(self.settings.folds, self.settings.seed + 1)
        # The bookings, or the clicks if there are none.
        is_target = events[BOOKED] == events[BOOKED].max()
        total = min(self.settings.max_bookings, int(is_target.sum()))
        filled = 0
        # Filled in place, since the features are the largest thing in memory.
        arrays: list[np.ndarray] = []
        parts = []
        for fold in range(self.settings.folds):
            rows = np.flatnonzero(folds == fold)
            if filled == total or not is_target[rows].any():
                continue
            own = events.take(rows).with_columns(weight=weights[rows])
            describer = Describer(self.rates_.without(own, weights[rows]), self.settings.candidates)
            parts.append(own.take(is_target[rows]).sample(total - filled))
            for searches in parts[-1].searches().chunks(2_000):
                *pieces, names = self._describe_past(describer, searches)
                if not arrays:
                    arrays = [np.empty((total, *piece.shape[1:]), piece.dtype) for piece in pieces]
                for array, piece in zip(arrays, pieces, strict=True):
                    array[filled : filled + len(searches)] = piece
                filled += len(searches)
        bookings = Events.join(parts, {})
        popularity, clusters, features = arrays
        return _Examples(
            described=Candidates(popularity, clusters, features, names),
            chosen=bookings[CLUSTER],
            weight=np.sqrt(bookings["weight"]),
            validation=bookings.folds(_VALIDATION_ONE_IN, self.settings.seed + 2) == 0,
        )

    def _describe_past(self, describer: Describer, searches: Events) -> Candidates:
        """A model in use knows nothing since its training, so in training the history stops some way back too.

        Otherwise the trees would learn only to repeat the click that came a minute before the booking.
        """
        lag = DAY + _LONGEST_LAG * (searches.fingerprints() % np.uint64(1_009) / 1_009) ** 2
        return describer.describe(
            searches, self.history_.before(searches, searches["time"] - lag.astype(np.int64))
        )

    def _fit_ranker(self, examples: _Examples) -> None:
        """Validation users settle the number of trees. Where bookings are scarce, they then join a second fit."""
        settings = self.settings
        hits = (examples.described.clusters == examples.chosen[:, None]) * examples.weight[:, None]
        usable = hits.any(axis=1)
        train = np.flatnonzero(usable & ~examples.validation)
        held = np.flatnonzero(usable & examples.validation)
        plenty = len(train) > _PLENTY
        networks = settings.networks
        if networks is None:
            networks = 2 if plenty else 4
        start_boosting = partial(self._start_boosting, examples.described, hits, plenty=plenty)

        if min(len(train), len(held)) < _FEWEST_BOOKINGS:
            self.n_trees_ = 1
            booster = start_boosting(np.arange(len(hits)), networks=0)
        else:
            booster = start_boosting(train, held, networks=networks if plenty else min(networks, 1))
            most = settings.max_trees or (150 if plenty else 50)
            self.n_trees_, _ = boost_until_no_gain([booster], most, settings.patience)
            if not plenty:
                del booster  # its copy of the features is large
                booster = start_boosting(np.flatnonzero(usable), networks=networks)
        self.trees_ = np.frombuffer(booster.grow_to(self.n_trees_).save_raw("ubj"), np.uint8)

    def _start_boosting(
        self,
        described: Candidates,
        hits: np.ndarray,
        rows: np.ndarray,
        held: np.ndarray | None = None,
        *,
        networks: int,
        plenty: bool,
    ) -> SoftmaxBooster:
        """Fit `networks_` to the bookings in `rows`, and set a booster up to correct them."""
        log.info("Fitting the ranker to %s bookings", f"{len(rows):,}")
        settings = self.settings
        start, _ = self._start(described)

        def fit_network(seed: int) -> Network:
            return Network().fit(
                described.features, described.clusters, start, hits, rows, len(self.clusters_), seed
            )

        self.networks_ = in_threads(fit_network, range(settings.seed, settings.seed + networks))
        scores = start + self._network_margins(described)

        def features(bookings: np.ndarray) -> np.ndarray:
            return described.features[bookings].reshape(-1, len(described.names))

        def sessions(bookings: np.ndarray) -> Sessions:
            groups = Groups.from_sizes(np.full(len(bookings), hits.shape[1]))
            return Sessions(groups, scores[bookings].ravel(), hits[bookings].ravel())

        parameters: dict[str, object] = {
            "max_bin": _BINS,
            "learning_rate": settings.learning_rate or (0.2 if plenty else 0.05),
            "max_depth": settings.max_depth,
            "min_child_weight": settings.min_child_weight,
            "reg_lambda": settings.l2,
            "colsample_bynode": settings.feature_share,
            "seed": settings.seed,
        }
        booster = SoftmaxBooster(
            xgboost.QuantileDMatrix(features(rows), max_bin=_BINS), sessions(rows), parameters
        )
        if held is not None:
            booster.watch(features(held), sessions(held))
        return booster

    def _network_margins(self, described: Candidates) -> np.ndarray | float:
        margins = [
            network.margins(described.features, described.clusters) for network in self.networks_
        ]
        return sum(margins) / max(len(margins), 1)

    def _with_bands(self, events: Events) -> Events:
        known = self.destinations_
        return with_bands(
            events,
            known.kinds(events[DESTINATION]) if known else np.full(len(events), MISSING, np.int8),
        )

    def _log_popularity(self, described: Candidates) -> np.ndarray:
        return log_softmax(self.start_scale_ * described.popularity, axis=1)

    def _start(self, described: Candidates) -> tuple[np.ndarray, np.ndarray]:
        """The candidates' log shares by popularity, and the log of their sum."""
        start = np.take_along_axis(self._log_popularity(described), described.clusters, axis=1)
        return start, np.log(np.exp(start).sum(axis=1, keepdims=True))

    def _scores(self, searches: Events) -> np.ndarray:
        until = np.where(searches["time"] < 0, _END_OF_TIME, searches["time"].astype(np.int64))
        described = self._describer.describe(
            self._with_bands(searches), self.history_.before(searches, until)
        )
        start, total = self._start(described)
        rows = described.features.reshape(-1, len(self.features_))
        margins = self._trees.margins(rows)
        scores = self._log_popularity(described) + self.outside_shift_
        ranked = log_softmax(
            start + self._network_margins(described) + margins.reshape(start.shape), axis=1
        )
        np.put_along_axis(scores, described.clusters, total + ranked, axis=1)
        return scores

    @cached_property
    def _describer(self) -> Describer:
        return Describer(self.rates_, self.settings.candidates)

    @cached_property
    def _trees(self) -> SerialTrees:
        """On one thread: many searches are shared out in chunks, and one search is too small to share."""
        return SerialTrees(self.trees_)


def _logit(count: float, total: int) -> float:
    return np.log((max(count, 0) + 0.5) / (total - count + 0.5))
