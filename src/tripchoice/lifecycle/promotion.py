"""A model's way into the registry, and from there to being live."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tripchoice.errors import InputError, TripchoiceError
from tripchoice.lifecycle.judging import judge
from tripchoice.lifecycle.registry import Registry
from tripchoice.lifecycle.sessions import profile_of
from tripchoice.lifecycle.unseen import fingerprints, identities
from tripchoice.models.protocol import load_model
from tripchoice.simulated import is_simulated

_CURES = {
    "incomparable": " To make it live all the same, give --replace.",
    "simulated": " To make it live all the same, give --force.",
}


def register(
    registry: Registry,
    model_file: str | Path,
    *,
    training: str | Path,
    held_out: str | Path,
    metrics: Mapping[str, Any],
    lineage: Mapping[str, Any],
) -> int:
    """Add a run's model to the registry, with what later tests need in order to avoid the sessions it learnt from.

    Args:
        registry: Where to add it.
        model_file: The saved model.
        training: The sessions that it learnt from.
        held_out: The sessions that its run kept from it.
        metrics: Its scores on those.
        lineage: How it was made. `simulated` says whether its data was.

    Returns:
        Its version, which is not yet live. Repeating the call gives the same one.
    """
    model = load_model(model_file)
    latest = profile_of(model)["latest"]
    trained_on = fingerprints(model.read_sets(training)) if latest is None else None
    kept_back = identities(model.read_sets(held_out))
    return registry.add(
        model_file, metrics, {**lineage, "learnt_until": latest}, trained_on, kept_back
    )


def promote_version(
    registry: Registry,
    number: int,
    sessions: str | Path | None = None,
    *,
    unseen: bool = False,
    replace: bool = False,
    force: bool = False,
    by: str | None = None,
) -> str:
    """Make a version live by hand.

    Args:
        registry: The registry that has it.
        number: The version.
        sessions: Recent sessions on which it must beat the live version. A first version needs none.
        unseen: Vouches that neither model learnt from `sessions`.
        replace: Where the live version cannot be compared with it, let it beat equal chances instead.
        force: Skip the test.
        by: Who asked, for the history.

    Returns:
        Sentences that say what happened.

    Raises:
        InputError: There is no such version, or a test is needed and there are no sessions.
        TripchoiceError: It did not pass. The message says why.
    """
    with registry.require().locked():
        model = registry.load(number)
        if registry.live() == number:
            return f"Version {number} is live already."
        test = None
        if sessions and not force:
            test = judge(
                registry,
                {model.name: model},
                sessions,
                known=registry.known_sessions(number),
                simulated=_counts_as_simulated(registry, number, sessions),
                unseen=unseen,
                replace=replace,
            )
            if not test["passed"]:
                cure = _CURES.get(test["outcome"], "")
                raise TripchoiceError(f"Version {number} was not promoted. {test['reason']}{cure}")
        elif not force and registry.live() is not None:
            raise InputError(
                "Give recent SESSIONS to test it against the live version, or --force to skip the test."
            )
        registry.promote(
            number, test["reason"] if test else "Promoted by hand, without a test.", test, by
        )
        return f"Version {number} is live. {registry.history()[-1]['reason']}"


def _counts_as_simulated(registry: Registry, number: int, sessions: str | Path) -> bool:
    """A model that was added by hand has no mark, so against a run's model it goes by the sessions that test it."""
    lineage = registry.describe(number)["lineage"]
    if "simulated" in lineage:
        return lineage["simulated"]
    live = registry.live()
    live_is_marked = live is not None and "simulated" in registry.describe(live)["lineage"]
    return live_is_marked and is_simulated(sessions)
