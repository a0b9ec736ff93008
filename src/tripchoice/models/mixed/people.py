"""Choices by the person who made them, in blocks that are padded to rectangles and stay in the processor's cache."""

from functools import cache
from typing import NamedTuple

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.within import Groups

_CELLS_PER_BLOCK = 250_000  # rivals times draws
_MOST_CELLS = 2_000_000  # beyond it, even one person's draws are taken a part at a time
_PARAMETERS_PER_CELL = 4  # a choice also needs room for the derivatives in its parameters


class PeopleBlock(NamedTuple):
    """Some people with about as many choices and rivals."""

    members: np.ndarray
    """Their places among all the members."""
    chosen: np.ndarray
    """(people, choices): the row of each chosen offer."""
    rivals: np.ndarray
    """(people, choices, rivals): their rows. Padding repeats the chosen offer."""
    repeats: np.ndarray
    """(people, choices): how often each was made. Padding has 0."""
    draws_at_once: int


class People:
    """A member keeps one taste through their choices. In a panel that is a person.

    Without a panel, each chosen offer is a member: the passengers counted in one session are different people.
    """

    def __init__(self, sets: ChoiceSets) -> None:
        chosen = np.flatnonzero(sets.choices)
        chosen = chosen[np.argsort(sets.people[sets.groups.index[chosen]], kind="stable")]
        session = sets.groups.index[chosen]
        made = sets.weighted_choices[chosen]
        if sets.panel is None:
            self._choices = Groups(np.arange(len(chosen) + 1))
            self.weight = made
        else:
            self._choices = Groups.from_runs(sets.people[session])
            self.weight = self._choices.mean(sets.sampling_weight[session])
        self.first_session = session[self._choices.starts]
        self.person = sets.people[self.first_session]
        """Of each member, as `sets.people` numbers them."""
        self.n_persons = int(sets.people.max()) + 1
        self.choose_repeatedly = len(chosen) > len(self.weight)
        self._chosen = chosen
        self._repeats = made / self._choices.spread(self.weight)
        self._first_offer = sets.groups.starts[session]
        self._n_rivals = sets.groups.sizes[session] - 1
        self.n_rivals = int(self._n_rivals.sum())
        self.blocks = cache(self._cut)

    def __len__(self) -> int:
        return len(self.weight)

    def _cut(self, draws: int, parameters: int) -> list[PeopleBlock]:
        """All the members, in order of size so that little is padding."""
        most_rivals = self._choices.max(self._n_rivals)
        order = np.lexsort([most_rivals, self._choices.sizes])
        choices = self._choices.sizes[order]
        widths = np.maximum(most_rivals[order], 1 + parameters // _PARAMETERS_PER_CELL)
        room = _CELLS_PER_BLOCK // draws
        blocks, start = [], 0
        while start < len(order):
            ahead = slice(start, start + room + 1)
            each = choices[ahead] * np.maximum.accumulate(widths[ahead])
            padded = each * np.arange(1, len(each) + 1)
            count = max(1, int(np.searchsorted(padded, room, "right")))
            at_once = max(1, _MOST_CELLS // int(padded[count - 1]))
            blocks.append(self._block(order[start : start + count], at_once))
            start += count
        return blocks

    def _block(self, members: np.ndarray, draws_at_once: int) -> PeopleBlock:
        sizes = self._choices.sizes[members, None]
        steps = np.arange(sizes.max())
        choices = self._choices.starts[members, None] + np.minimum(steps, sizes - 1)
        chosen, n_rivals = self._chosen[choices], self._n_rivals[choices]
        places = np.arange(max(1, n_rivals.max()))
        rivals = self._first_offer[choices][..., None] + places
        rivals += rivals >= chosen[..., None]
        rivals = np.where(places < n_rivals[..., None], rivals, chosen[..., None])
        repeats = self._repeats[choices] * (steps < sizes)
        return PeopleBlock(members, chosen, rivals, repeats, draws_at_once)
