"""The test that a challenger must pass to replace the live model."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tripchoice.choice.possible import without_impossible
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import InputError, examples
from tripchoice.lifecycle.faults import find_faults
from tripchoice.lifecycle.paired_test import PairedTest, conversion_test, metric_for, paired_test
from tripchoice.lifecycle.registry import Registry
from tripchoice.lifecycle.sessions import profile_of
from tripchoice.lifecycle.unseen import KnownSessions, unseen_sessions
from tripchoice.models.base import ChoiceModel
from tripchoice.models.protocol import Model
from tripchoice.tables import table_columns

_PASSING = ("first", "better", "replaces_simulated", "replaces_incomparable")
_NO_RECORD = "Without times, nothing shows which sessions {} learnt from."


class _Evidence(NamedTuple):
    """The least that a test needs."""

    sessions: int
    people: int

    def shortfall(self, sets: ChoiceSets, usable: np.ndarray) -> str:
        """A sentence on what the usable sessions lack, or nothing if they are enough."""
        if usable.sum() < self.sessions:
            return (
                f"Only {usable.sum()} sessions are left for the test, which needs {self.sessions}."
            )
        people = len(np.unique(sets.people[usable]))
        if people < self.people:
            return f"The sessions left for the test come from {people} people, and it needs {self.people}."
        return ""


_AGAINST_A_MODEL = _Evidence(sessions=50, people=25)
_AGAINST_CHANCE = _Evidence(sessions=20, people=5)


class _Decision(NamedTuple):
    outcome: str
    reason: str
    test: PairedTest | None = None


class _IncomparableError(Exception):
    """No sessions can be put fairly to both models. The message says why."""


def judge(
    registry: Registry,
    candidates: Mapping[str, Model],
    recent: str | Path,
    *,
    training: str | Path | None = None,
    known: KnownSessions | None = None,
    simulated: bool = False,
    unseen: bool = False,
    replace: bool = False,
) -> dict[str, Any]:
    """Pick a challenger among the candidates, and say whether it may replace the live model. Nothing is changed.

    Both are scored as they would be served, on those `recent` sessions that neither learnt from. The challenger passes
    if the paired 95% interval of its gain lies above 0. A first model, and a real one that follows a simulated one,
    have to beat giving every offer an equal chance. With unbooked searches, conversion is tested too: the challenger
    must then win either test and lose neither.

    Args:
        registry: Where the live model is.
        candidates: Models by name, all of one layout. If there are several, a third of the sessions picks one and the
            rest test it, so that the pick gains nothing from luck.
        recent: A file or folder of sessions with their choices.
        training: The candidates' training data, which is known to exclude `recent`.
        known: Failing that, what the registry remembers of the candidate's data.
        simulated: Whether the candidates learnt from simulated data.
        unseen: Vouches that no model learnt from `recent`.
        replace: Where no fair comparison with the live model is possible, test against equal chances instead.

    Returns:
        `challenger`, the live version it was held `against`, whether it `passed`, whether a `data_fault` stopped it,
        the `outcome` as docs/registry.md lists them, and the `reason` in sentences. Where a test ran: its `metric`,
        `score`, `rival_score`, `interval` and `sessions`.

    Raises:
        InputError: The candidates cannot read `recent` or `training`.
    """
    first = next(iter(candidates.values()))
    sets = _read_possible(first, recent)
    name, fair = _pick(candidates, sets)
    trained = None if training is None else first.read_sets(training)
    challenger = _Challenger(candidates[name], recent, sets, fair, trained)
    live = registry.live()
    all_unseen = unseen or training is not None
    if all_unseen or challenger.drop_seen(known or KnownSessions()):
        decision = _decide(
            challenger, registry, live, simulated=simulated, unseen=unseen, replace=replace
        )
    else:
        decision = _Decision(
            "too_few_sessions", f"{_NO_RECORD.format('it')} If none of these, give --unseen."
        )
    return {
        "challenger": name,
        "against": live,
        "passed": decision.outcome in _PASSING,
        "data_fault": decision.outcome == "data_fault",
        "outcome": decision.outcome,
        "reason": decision.reason,
        **(decision.test.figures() if decision.test else {}),
    }


def _read_possible(model: Model, path: str | Path) -> ChoiceSets:
    """The sessions without the offers that cannot be, as `evaluate` has them."""
    return without_impossible(model.read_sets(path), model.offer_rules)


def _pick(candidates: Mapping[str, Model], sets: ChoiceSets) -> tuple[str, np.ndarray]:
    """The best candidate, and a mask of the sessions that are left to test it."""
    set_aside = sets.people % 3 == 0
    picking = set_aside & (sets.choice_weight > 0)
    if len(candidates) == 1 or not picking.any():
        return next(iter(candidates)), np.ones(len(sets), dtype=bool)
    sample = sets.take(picking)

    def merit(name: str) -> float:
        metric = metric_for(candidates[name])
        return metric.merit(metric.scores(candidates[name], sample)) @ sample.choice_weight

    return max(candidates, key=merit), ~set_aside


@dataclass
class _Challenger:
    model: Model
    path: str | Path
    sets: ChoiceSets
    fair: np.ndarray
    """A mask of the sessions that may test it."""
    training: ChoiceSets | None

    @property
    def usable(self) -> np.ndarray:
        """Those of them that have a choice."""
        return self.fair & (self.sets.choice_weight > 0)

    def drop_seen(self, known: KnownSessions) -> bool:
        """Leave out the sessions that it learnt from, and say whether those could be told."""
        unseen = unseen_sessions(self.model, self.sets, known)
        if unseen is not None:
            self.fair &= unseen
        return unseen is not None

    def fault(self, standard: Model) -> _Decision | None:
        """The first fault of its data, held against what the `standard` model learnt from."""
        for part in (self.training, self.sets):
            faults = [] if part is None else find_faults(profile_of(standard), part)
            if faults:
                return _Decision(
                    "data_fault", f"{faults[0]['message']} Mend the data, or leave those days out."
                )
        return None

    def too_few(self, needed: _Evidence) -> _Decision | None:
        shortfall = needed.shortfall(self.sets, self.usable)
        reason = f"{shortfall} Give more sessions that it did not learn from."
        return _Decision("too_few_sessions", reason) if shortfall else None

    def test(self, usable: np.ndarray, rival_scores: np.ndarray | None = None) -> PairedTest:
        metric = metric_for(self.model)
        sets = self.sets.take(usable)
        if rival_scores is None:
            rival_scores = metric.scores(None, sets)
        return paired_test(
            metric, sets, metric.scores(self.model, self.model.checked_sets(sets)), rival_scores
        )


def _decide(
    challenger: _Challenger,
    registry: Registry,
    live: int | None,
    *,
    simulated: bool,
    unseen: bool,
    replace: bool,
) -> _Decision:
    if live is None:
        return _against_chance(challenger, "first", "No model was live before it.")
    live_is_simulated = registry.is_simulated(live)
    if simulated and not live_is_simulated:
        return _Decision(
            "simulated",
            f"A model of simulated data does not replace version {live}, which is not one.",
        )
    if live_is_simulated and not simulated:
        why = f"A model of real data takes the place of version {live}, which learnt from simulated data."
        return _against_chance(challenger, "replaces_simulated", why)
    try:
        return _against_live(challenger, registry, live, unseen=unseen, replace=replace)
    except _IncomparableError as error:
        obstacle = f"It cannot be compared with version {live}. {error}"
    if replace:
        return _against_chance(
            challenger, "replaces_incomparable", f"{obstacle} It was asked to replace such a model."
        )
    return _Decision("incomparable", obstacle)


def _against_chance(challenger: _Challenger, outcome: str, why: str) -> _Decision:
    obstacle = challenger.fault(challenger.model) or challenger.too_few(_AGAINST_CHANCE)
    if obstacle:
        return obstacle
    test = challenger.test(challenger.usable)
    if test.won:
        return _Decision(
            outcome, f"{why} It beats giving every offer an equal chance. {test.sentence()}", test
        )
    reason = f"It is not clearly better than giving every offer an equal chance. {test.sentence()}"
    return _Decision("no_better_than_chance", reason, test)


def _against_live(
    challenger: _Challenger, registry: Registry, version: int, *, unseen: bool, replace: bool
) -> _Decision:
    live = registry.load(version)
    live_sets = _read_as_live(live, version, challenger)
    fault = challenger.fault(live)
    if fault and replace:  # a column may be blank in all of the new data by design
        raise _IncomparableError(f"Its data is unlike what version {version} learnt from.")
    obstacle = fault or challenger.too_few(_AGAINST_A_MODEL)
    if obstacle:
        return obstacle
    fair = challenger.fair
    if not unseen:
        is_new = unseen_sessions(live, live_sets, registry.known_sessions(version))
        if is_new is None:
            raise _IncomparableError(_NO_RECORD.format(f"version {version}"))
        fair = fair & is_new
    usable = fair & challenger.usable
    shortfall = _AGAINST_A_MODEL.shortfall(challenger.sets, usable)
    if shortfall:
        raise _IncomparableError(f"{_what_it_saw(live, version, live_sets)} {shortfall}")
    try:
        live_scores = metric_for(challenger.model).scores(
            live, live.checked_sets(live_sets.take(usable))
        )
    except InputError as error:
        raise _IncomparableError(
            f"Version {version} cannot score these sessions: {error}"
        ) from None
    test = challenger.test(usable, live_scores)
    fair = fair & (challenger.sets.search_weight > 0)
    of_conversion = conversion_test(
        challenger.model, challenger.sets.take(fair), live, live_sets.take(fair)
    )
    tests = [test] if of_conversion is None else [test, of_conversion]
    won, lost = any(each.won for each in tests), any(each.lost for each in tests)
    evidence = " ".join(each.sentence() for each in tests)
    if won and not lost:
        return _Decision("better", f"It is better than version {version}. {evidence}", test)
    verdict = "worse" if lost and not won else "not clearly better"
    return _Decision("not_better", f"It is {verdict} than version {version}. {evidence}", test)


def _read_as_live(live: Model, version: int, challenger: _Challenger) -> ChoiceSets:
    if live.domain != challenger.model.domain:
        raise _IncomparableError("One recommends hotels, and the other ranks offers.")
    if isinstance(live, ChoiceModel) and live.layout_ == challenger.model.layout_:
        return challenger.sets
    try:
        sets = _read_possible(live, challenger.path)
        has_choice = sets.choice_weight > 0
    except InputError as error:
        raise _IncomparableError(_why_unreadable(live, version, challenger.path, error)) from None
    same_ids = np.array_equal(sets.ids, challenger.sets.ids)
    if not same_ids or not np.array_equal(has_choice, challenger.sets.choice_weight > 0):
        raise _IncomparableError("The two models read different sessions from the same file.")
    return sets


def _why_unreadable(live: Model, version: int, path: str | Path, error: InputError) -> str:
    """The reader's own message would blame the file, which is as its own layout says."""
    needed = [*live.layout_.required_columns, str(live.layout_.choice)]
    present = table_columns(path, needed)
    lacking = [f"'{column}'" for column in needed if column not in present]
    if lacking:
        return f"Version {version} reads columns that this data lacks: {examples(lacking)}."
    return f"Version {version} cannot read these sessions: {error}"


def _what_it_saw(live: Model, version: int, sets: ChoiceSets) -> str:
    latest = profile_of(live)["latest"]
    if latest is None or sets.time is None:
        return f"Version {version} learnt from these same sessions."
    return f"Version {version} learnt from sessions up to {latest[:10]}, so only later ones can test it."
