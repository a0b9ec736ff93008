"""The search for the best offers to show, in many sessions at once.

The problem is NP-hard once travellers differ, so this is a local search. It shows or hides the offer that gains most
until none gains, and then tries swaps. Where offers differ in value, it does so from several starts.
"""

import numpy as np

from tripchoice.choice.within import Groups
from tripchoice.decisions.subsets import Subsets

_LEAST_GAIN = 1e-11  # a share of the worth, above its rounding
_MOST_SINGLE_STEPS = 20  # a longer shortlist is reached in jumps
_FEW_OFFERS = 20  # in so small a session, swaps are tried from every start
_FEWEST_DROPS = 2
_MOST_DROPS = 20
_PREFIX_GROWTH = 1.2
_THRESHOLDS = 8


def first_places(groups: Groups, scores: np.ndarray, free: np.ndarray, size: int) -> np.ndarray:
    """A mask of each session's `size` free offers with the highest scores, and of those that are not free."""
    return ~free | (groups.places(np.where(free, scores, np.nan)) <= size)


class SubsetSearch:
    """Finds a shortlist for each session.

    Args:
        subsets: values the shortlists.
        size: the most offers to show.
        free: a mask of the offers that may be hidden. The others stay, and take no place.
    """

    def __init__(self, subsets: Subsets, size: int, free: np.ndarray) -> None:
        self.subsets, self.size, self.free = subsets, size, free
        self.groups = subsets.groups
        self._rows = np.arange(len(free))

    def best_from(self, start: np.ndarray) -> np.ndarray:
        """A mask of the offers to show, from one such mask."""
        everywhere = self._everywhere(1)
        (shown,), (worth,), (gains,) = self._climb(start[None], everywhere)
        return self._swap(shown, worth, gains, everywhere[0])[0]

    def most_valuable(
        self, values: np.ndarray, demand: np.ndarray, *, in_haste: bool
    ) -> np.ndarray:
        """A mask of the offers to show, where their values differ.

        Args:
            values: what a booking of each offer earns.
            demand: about how many bookings each would add.
            in_haste: whether one start is enough for a short list from many offers.
        """
        groups = self.groups
        first = self._best_of(self._by_value(values))
        second = self._best_of(self._above_thresholds(values, demand))
        is_small = groups.sizes <= _FEW_OFFERS
        is_thorough = is_small | (not in_haste or self.size > _MOST_SINGLE_STEPS)
        first = np.where(
            groups.spread(is_thorough), first, self._best_of(np.array([first, second]))
        )
        if not is_thorough.any():
            return self.best_from(first)
        most_earning = first_places(groups, demand * values, self.free, self.size)
        starts = np.array([first, second, ~self.free, most_earning])
        wanted = is_thorough | (np.arange(len(starts)) == 0)[:, None]
        shown, worth, gains = self._climb(starts, wanted)
        leader = np.where(is_thorough, worth.argmax(axis=0), 0)
        for start in range(len(starts)):
            swaps = (leader == start) | is_small
            shown[start], worth[start] = self._swap(shown[start], worth[start], gains[start], swaps)
        return self._pick(shown, np.where(wanted, worth, -np.inf))

    def _by_value(self, values: np.ndarray) -> np.ndarray:
        """Shortlists of the most valuable offers. Without a limit, one of them is the best for a plain logit."""
        longest = min(self.size, self.groups.sizes.max())
        steps = np.arange(np.log(longest) / np.log(_PREFIX_GROWTH) + 1)
        lengths = np.unique(np.minimum(_PREFIX_GROWTH**steps, longest).astype(np.int64))
        places = self.groups.places(np.where(self.free, values, np.nan))
        return ~self.free | (places <= lengths[:, None])

    def _above_thresholds(self, values: np.ndarray, demand: np.ndarray) -> np.ndarray:
        """Shortlists of the offers that earn most above some value, as a plain logit's best does under a limit."""
        highest = self.groups.spread(self.groups.max(values))
        trials = []
        for share in np.arange(_THRESHOLDS) / _THRESHOLDS:
            above = demand * (values - share * highest)
            trials.append(first_places(self.groups, above, self.free, self.size) & (above > 0))
        return np.array(trials) | ~self.free

    def _best_of(self, trials: np.ndarray) -> np.ndarray:
        return self._pick(trials, self.subsets.worth(trials, self._everywhere(len(trials))))

    def _everywhere(self, trials: int) -> np.ndarray:
        return np.ones((trials, len(self.groups)), dtype=bool)

    def _pick(self, trials: np.ndarray, worth: np.ndarray) -> np.ndarray:
        """For each session, its part of the trial in which it is worth most."""
        return trials[self.groups.spread(worth.argmax(axis=0)), self._rows]

    def _counts(self, shown: np.ndarray) -> np.ndarray:
        return self.groups.sum((shown & self.free).astype(np.int64))

    def _highest(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The highest score of each trial and session, and the first offer that has it."""
        highest = self.groups.max(scores)
        is_highest = scores == self.groups.spread(highest)
        return highest, self.groups.min(np.where(is_highest, self._rows, len(self._rows)))

    def _climb(
        self, shown: np.ndarray, wanted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Shortlists that no single offer improves, their worth, and what toggling each offer would gain."""
        groups = self.groups
        shown, worth, gains = shown.copy(), np.zeros(wanted.shape), np.zeros(shown.shape)
        while wanted.any():
            reached, toggled = self.subsets.toggled(shown, wanted)
            np.copyto(worth, reached, where=wanted)
            np.copyto(gains, toggled - groups.spread(reached), where=groups.spread(wanted))
            has_room = self._counts(shown) < self.size
            allowed = np.where(self.free & (shown | groups.spread(has_room)), gains, 0)
            best, offer = self._highest(allowed)
            wanted = wanted & (best > _LEAST_GAIN * np.abs(worth))
            if self.size <= _MOST_SINGLE_STEPS:
                shown[wanted.nonzero()[0], offer[wanted]] ^= True
                continue
            for trial in np.flatnonzero(wanted.any(axis=1)):
                shown[trial] = self._jump(shown[trial], allowed[trial], wanted[trial])
        return shown, worth, gains

    def _jump(self, shown: np.ndarray, gains: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Toggle the 1, 2, 4 or more offers that gain most, whichever is best."""
        groups = self.groups
        gaining = (gains > 0) & groups.spread(wanted)
        places = groups.places(gains)
        lengths = 2 ** np.arange(int(places[gaining].max() - 1).bit_length() + 1)
        trials = shown ^ (gaining & (places <= lengths[:, None]))
        fits = wanted & (self._counts(trials) <= self.size)
        return self._pick(trials, np.where(fits, self.subsets.worth(trials, fits), -np.inf))

    def _swap(
        self, shown: np.ndarray, worth: np.ndarray, gains: np.ndarray, wanted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Hide each of the offers that would be missed least, and show the best other one in its place."""
        groups = self.groups
        affordable = (self.subsets.swaps // groups.sizes).clip(_FEWEST_DROPS, _MOST_DROPS)
        while True:
            hidden = groups.max(~shown)
            drops = np.minimum(affordable, self._counts(shown)) * (wanted & hidden)
            if not drops.any():
                return shown, worth
            places = groups.places(np.where(shown & self.free, gains, np.nan))
            turns = np.arange(1, drops.max() + 1)[:, None]
            tried = turns <= drops
            trials = shown & ~((places == turns) & groups.spread(tried))
            toggled = self.subsets.toggled(trials, tried)[1]
            best, offer = self._highest(np.where(~shown & groups.spread(tried), toggled, -np.inf))
            wanted = best.max(axis=0) - worth > _LEAST_GAIN * np.abs(worth)
            if not wanted.any():
                return shown, worth
            trials[tried.nonzero()[0], offer[tried]] = True
            shown = np.where(groups.spread(wanted), self._pick(trials, best), shown)
            (shown,), (reached,), (gains,) = self._climb(shown[None], wanted[None])
            worth = np.where(wanted, reached, worth)
