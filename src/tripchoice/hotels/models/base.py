"""What hotel models add to the protocol: they learn from events, and score every cluster at once."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import FitError, InputError, naming_file
from tripchoice.hotels.checks import check_known_places, places_of
from tripchoice.hotels.cleaning import Table, as_events
from tripchoice.hotels.destinations import Destinations, locate
from tripchoice.hotels.events import Events, narrow
from tripchoice.hotels.files import read_events
from tripchoice.hotels.layout import BOOKED, CLUSTER, DESTINATION
from tripchoice.hotels.rates import MOST_CLUSTERS
from tripchoice.hotels.sets import LAYOUT, choice_sets, searches_of, training_profile
from tripchoice.models.catalogue import family
from tripchoice.models.parallel import in_threads
from tripchoice.models.protocol import Model
from tripchoice.models.softmax import log_softmax
from tripchoice.tables import table_columns

SHOWN = 5
CALIBRATION_BOOKINGS = 5_000
_MONITORED_BOOKINGS = 30_000
_ROWS_PER_CHUNK = 2_000
_FLOOR = -30.0  # the log-probability of a cluster that training never saw


class HeldOut(NamedTuple):
    """A model's scores for events that it did not learn from, and their clusters."""

    scores: np.ndarray
    chosen: np.ndarray


class HotelModel(Model):
    """Scores every cluster for a search. The softmax of the scores, times a calibrated scale, is the probability.

    A family implements `_fit` and `_scores`, for which clusters are numbered from 0 in the order of `clusters_`.
    """

    domain = "hotels"
    described_as = "a hotel model. Make one with `tripchoice hotels train`."
    study_result: ClassVar[tuple[float, float] | None] = None
    """The family's precision and recall in Chandak, Srivastava and Jain, The Automated Travel Agent."""
    layout_ = LAYOUT
    known_markets_: np.ndarray | None = None
    """A key for each country and market of the training events. Older files have none."""

    def calibrated_on(self, people: int) -> float:
        return min(people / 10, CALIBRATION_BOOKINGS)

    def fit(self, events: Table, destinations: Destinations | None = None) -> Self:
        """Learn from clicks and bookings.

        Args:
            events: rows in the layout of train.csv.
            destinations: as `read_destinations` gives them, for the families that use them.

        Returns:
            The model itself.

        Raises:
            InputError: a column is missing, there are too few or too many clusters, or no destination is described.
        """
        events = as_events(events, labelled=True)
        clusters = np.unique(events[CLUSTER]).astype(np.int64)
        if not SHOWN <= len(clusters) <= MOST_CLUSTERS:
            raise InputError(
                f"Column '{CLUSTER}' has {len(clusters):,} distinct values, but training needs {SHOWN} to "
                f"{MOST_CLUSTERS:,}. Check that column, or add rows."
            )
        if destinations is not None and (destinations.kinds(events[DESTINATION]) < 0).all():
            raise InputError(
                f"No '{DESTINATION}' of the events is among the destinations described. Number them alike, or leave "
                "the destinations out."
            )
        with self._learning():
            self.clusters_ = clusters
            numbered = events.with_columns(
                **{CLUSTER: narrow(np.searchsorted(clusters, events[CLUSTER]))}
            )
            self.scale_ = fit_scale(self._fit(numbered, destinations))
        self.known_markets_ = np.sort(pd.unique(places_of(events)))
        bookings = targets(events)
        people = len(np.unique(bookings.people()))
        self.profile_ = training_profile(events, bookings.sample(2_000), clusters, people)
        return self

    def recommend(self, searches: Table) -> np.ndarray:
        """The five likeliest clusters.

        Args:
            searches: rows in the layout of test.csv.

        Returns:
            A row per search, with the best cluster first.

        Raises:
            InputError: a column is missing, or the searches are unlike the training data.
        """
        return self.recommend_with_probabilities(searches)[0]

    def recommend_with_probabilities(self, searches: Table) -> tuple[np.ndarray, np.ndarray]:
        """The five likeliest clusters, and how likely each is.

        Args:
            searches: rows in the layout of test.csv.

        Returns:
            What `recommend` gives, and the probabilities in the same shape.

        Raises:
            InputError: a column is missing, or the searches are unlike the training data.
        """

        def best(part: Events) -> np.ndarray:
            log_probabilities = self._log_probabilities(part)
            top = np.argsort(-log_probabilities, axis=1, kind="stable")[:, :SHOWN]
            return np.stack([top, np.take_along_axis(log_probabilities, top, axis=1)], axis=1)

        found = self._in_chunks(best, self._checked(searches))
        return self.clusters_[found[:, 0].astype(int)], np.exp(found[:, 1])

    def predict_proba(self, searches: Table) -> np.ndarray:
        """The probability that each cluster is booked.

        Args:
            searches: rows in the layout of test.csv.

        Returns:
            A row per search, and a column for each of `clusters_`.

        Raises:
            InputError: a column is missing, or the searches are unlike the training data.
        """
        return np.exp(self._in_chunks(self._log_probabilities, self._checked(searches)))

    def sets_from(self, table: Table | ChoiceSets) -> ChoiceSets:
        """The bookings of a table as choice sets.

        Args:
            table: events, or choice sets, which come back unchanged.

        Returns:
            A session per booking, with an offer for each cluster.

        Raises:
            InputError: the table lacks a column, or has no booking.
        """
        if isinstance(table, ChoiceSets):
            return table
        self.require_fitted()
        return choice_sets(bookings_of(table), self.clusters_)

    def read_sets(
        self,
        path: str | Path,
        rates: Mapping[str, float] | None = None,
        encoding: str | None = None,
    ) -> ChoiceSets:
        """Read events for drift and promotion.

        Args:
            path: a file, a folder or a glob.
            rates: refused, as events hold no prices.
            encoding: likewise, as they hold no text.

        Returns:
            A sample of the bookings, or of the searches if they have no clusters.

        Raises:
            InputError: the table cannot be read, or lacks a column.
        """
        if rates or encoding:
            raise InputError(
                "Hotel events hold no prices and no text. Leave out the rates and the encoding."
            )
        labelled = CLUSTER in table_columns(path, [CLUSTER, DESTINATION])
        events = read_events(path, labelled=labelled)
        with naming_file(path):
            events = bookings_of(events) if labelled else events
        return choice_sets(events.sample(_MONITORED_BOOKINGS), self.clusters_)

    def utilities(self, sets: ChoiceSets, *, as_displayed: bool = False) -> np.ndarray:
        """Each offer's log-probability.

        Args:
            sets: as a hotel model made them.
            as_displayed: changes nothing, as clusters have no display position.

        Returns:
            A value per offer, in the order of `sets`.
        """
        log_probabilities = self._in_chunks(self._log_probabilities, searches_of(sets))
        places = locate(self.clusters_, np.asarray(sets.features[CLUSTER]))
        return np.where(places < 0, _FLOOR, log_probabilities[sets.groups.index, places])

    def _checked(self, searches: Table) -> Events:
        """Drift and promotion do not come this way, since a table of other places is what they report."""
        events = as_events(searches)
        check_known_places(events, self.known_markets_)
        return events

    def _in_chunks(self, work: Callable[[Events], np.ndarray], searches: Table) -> np.ndarray:
        """Searches of one destination go together, since they read the same counts and neighbours."""
        self.require_fitted()
        events = as_events(searches).searches()
        if len(events) <= _ROWS_PER_CHUNK:
            return work(events)
        order = np.argsort(events[DESTINATION], kind="stable")
        parts = np.concatenate(in_threads(work, list(events.take(order).chunks(_ROWS_PER_CHUNK))))
        return parts[np.argsort(order)]

    def _log_probabilities(self, searches: Events) -> np.ndarray:
        if not len(searches):
            return np.empty((0, len(self.clusters_)))
        scores = self._scores(searches).astype(np.float64)
        if not np.isfinite(scores).all():
            raise FitError("The model cannot score these searches. Check them for extreme values.")
        return log_softmax(self.scale_ * scores, axis=1)

    @abstractmethod
    def _fit(self, events: Events, destinations: Destinations | None) -> HeldOut | None:
        """Learn from the training data."""

    @abstractmethod
    def _scores(self, searches: Events) -> np.ndarray:
        """A (searches, clusters) array, whose softmax is the probability."""


def make_hotel_model(name: str, /, **settings: Any) -> HotelModel:
    """An unfitted hotel model.

    Args:
        name: of its family, as the command line has it.
        **settings: of that family.

    Returns:
        The model, ready for `fit`.

    Raises:
        InputError: there is no such family, or a setting is unknown or out of range.
    """
    return family(name, HotelModel.domain)(**settings)


def bookings_of(table: Table) -> Events:
    bookings = as_events(table, labelled=True).bookings()
    if not len(bookings):
        raise InputError(f"No row has {BOOKED} = 1. Models are judged on bookings, so add some.")
    return bookings


def targets(events: Events) -> Events:
    """What a model learns to predict: the bookings, or the clicks if there are none."""
    return events.bookings() if events[BOOKED].max() > 0 else events


def calibration_rows(events: Events) -> np.ndarray:
    """A mask of the rows of a tenth of the users, or of none where users are too few to spare any."""
    held = events.folds(10) == 0
    return held if held.mean() < 0.5 else np.zeros_like(held)


def fit_scale(held: HeldOut | None) -> float:
    """The factor on the scores that has the highest likelihood. It changes no ranking."""
    from scipy.optimize import minimize_scalar

    if held is None or len(held.chosen) < 20:
        return 1.0
    scores, chosen = held.scores.astype(np.float64), held.chosen[:, None]

    def loss(log_scale: float) -> float:
        log_probabilities = log_softmax(np.exp(log_scale) * scores, axis=1)
        return -np.take_along_axis(log_probabilities, chosen, axis=1).mean()

    return float(np.exp(minimize_scalar(loss, bounds=(-6, 6), options={"xatol": 1e-3}).x))
