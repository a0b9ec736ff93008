"""When drift leads to a retraining, and what that one is asked to do.

One lasting drift gets one retraining, so that one must have enough of the new behaviour to learn from.
"""

import json
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np

from tripchoice.choice.sets import ChoiceSets

Check = dict[str, Any]
"""A record of the drift history."""

_TEST_SHARE = 0.35  # a retraining has few sessions, and the paired test needs its part of them
_KEPT_SETTINGS = ("models", "segment", "evaluate")


@dataclass(frozen=True)
class Drift:
    """A check whose verdict is `retrain`, with the `earlier` checks of the same version, oldest first."""

    check: Check
    earlier: list[Check]

    def since(self) -> str | None:
        """When it began, which may be before the window if the check before this one saw it too."""
        first_day = self.check["first_day"]
        seen_before = self.earlier[-1].get("since") if self.earlier else None
        if first_day and seen_before and seen_before < first_day:
            return seen_before
        return (self.check["performance"] or {}).get("since") or first_day

    def reason_to_wait(self, sets: ChoiceSets, least_sessions: int, retry_days: int) -> str | None:
        """Why no retraining should start now, in a sentence.

        Args:
            sets: The sessions that were checked.
            least_sessions: How many must have followed a change that began within them.
            retry_days: How long an earlier retraining holds the next one back.
        """
        if not self.check["sessions_with_a_choice"]:
            return "These sessions have no choices to learn from, so nothing was retrained. Train on some that have."
        tried = max((_day(check) for check in self.earlier if check["retraining"]), default=None)
        if tried and _day(self.check) < tried + timedelta(retry_days):
            again = tried + timedelta(retry_days)
            return f"A retraining was already triggered on {tried}. If the drift lasts, the next is on {again}."
        since = self.since()
        if since is None or sets.time is None:
            return None
        began_within = np.datetime64(since) > np.datetime64(self.check["first_day"]) + 1
        changed = int((sets.time >= np.datetime64(since)).sum())
        if began_within and changed < least_sessions:
            return (
                f"Retraining will start by itself once {least_sessions:,} sessions have followed the change. "
                f"There are {changed:,} since {since}."
            )
        return None

    def form(
        self, live: dict[str, Any], models: Collection[str], source: str | None
    ) -> dict[str, Any]:
        """The form of flights_train that trains the live family, as it was set, on the sessions since the drift began.

        Args:
            live: The live version's record.
            models: The models that params.yaml offers.
            source: The file or folder that was checked, or None for the store.
        """
        asked = live["lineage"].get("request", {}).get("settings", {})
        form: dict[str, Any] = {"sessions": source} if source else {"data": "ingested"}
        trained_from = live["lineage"].get("params", {}).get("source", {})
        if source and trained_from.get("kind") == "sessions" and "layout" in trained_from:
            layout = trained_from["layout"]
            form["layout"] = layout if isinstance(layout, str) else json.dumps(layout)
        name = live["lineage"].get("variant", live["model"])
        return form | {
            "since": self.since(),
            "until": self.check["last_day"],
            "models": [name] if name in models else list(models),
            "test_share": _TEST_SHARE,
            "settings": {section: asked[section] for section in _KEPT_SETTINGS if section in asked},
        }


def _day(check: Check) -> date:
    return datetime.fromisoformat(check["last_day"] or check["checked_at"]).date()
