"""Everything that `tripchoice explain` says of a model on some sessions."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from tripchoice.analysis.cells import as_text
from tripchoice.analysis.contributions import contributions, importance
from tripchoice.analysis.offers import ALL, draw_sessions
from tripchoice.analysis.price_answers import PriceAnswers, price_answers
from tripchoice.analysis.views import (
    class_profiles,
    elasticity_tables,
    ranking_table,
    willingness_tables,
)
from tripchoice.choice.possible import without_impossible
from tripchoice.choice.roles import role_column
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import InputError, examples
from tripchoice.models.base import ChoiceModel
from tripchoice.models.families.latent_class import LatentClassLogit

_SESSIONS_FOR_IMPORTANCE = 500
_OFFERS_IN_EXAMPLE = 5
CONTRIBUTIONS = "A contribution is a feature's part in an offer's log-probability, against its session's average."


@dataclass
class Answers:
    data: dict[str, pd.DataFrame] = field(default_factory=dict)
    """For programs."""
    paragraphs: list[str] = field(default_factory=list)
    """For readers."""
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Why the model should not be quoted on price."""

    @classmethod
    def of(
        cls, model: ChoiceModel, frame: pd.DataFrame, *, session: str | None = None, **pricing: Any
    ) -> Self:
        """All the answers, or only the ranking of one `session`. Other keywords go to `price_answers`."""
        answers, given = cls(), model.layout_.sets(frame)
        if not len(given):
            raise InputError("The table has no sessions.")
        sets = model.sets_from(without_impossible(given, model.offer_rules))
        if session is not None:
            wanted = sets.ids.astype(str) == session
            if not wanted.any():
                raise InputError(
                    f"There is no session '{session}'. Give an id such as {examples(sets.ids)}."
                )
            answers._rank(model, sets.take(wanted), None)
            return answers
        if role_column(sets, "price"):
            answers._price(price_answers(model, frame, **pricing), pricing.get("by"))
        else:
            answers.notes.append(
                "For willingness to pay and elasticities, say which feature is the price: train --price."
            )
        if isinstance(model.pooled, LatentClassLogit):
            profiles = class_profiles(model.pooled, sets)
            answers._show(
                "classes", profiles.reset_index(names="trait"), "Classes of travellers", profiles
            )
        weights = importance(
            model, sets.take(draw_sessions(sets, _SESSIONS_FOR_IMPORTANCE))
        ).rename_axis("feature")
        answers._show(
            "importance",
            weights.reset_index(),
            "Mean size of the contributions",
            weights.to_frame(),
            ".3f",
        )
        answers._rank(
            model, sets.take(np.argmax(sets.groups.sizes > 1, keepdims=True)), _OFFERS_IN_EXAMPLE
        )
        return answers

    def _show(
        self, key: str, data: pd.DataFrame, title: str, table: pd.DataFrame, spec: str = ""
    ) -> None:
        self.data[key] = data
        self.paragraphs.append(f"{title}\n{as_text(table, spec)}")

    def _price(self, found: PriceAnswers, by: str | None) -> None:
        self.data["willingness_to_pay"] = found.willingness
        self.data["elasticities"] = found.elasticities.rename(columns={"value": "elasticity"})
        self.problems = found.problems
        self.notes += found.notes
        if found.problems:
            self.paragraphs.append(
                "\n".join(["Do not quote this model on price.", *found.problems])
            )
        values, pairs = (
            _with_group_names(rows, by) for rows in (found.willingness, found.elasticities)
        )
        sections = [
            (values, willingness_tables(values)),
            (pairs, elasticity_tables(pairs, found.grouped_by)),
        ]
        for rows, tables in sections:
            if rows.value.notna().any():
                self.paragraphs += [
                    f"{title}\n{as_text(table)}" for title, table in tables if len(table)
                ]
            if (rows.reason != "").any():
                self.paragraphs.append("\n".join(["Where there is no figure:", *_reasons(rows)]))

    def _rank(self, model: ChoiceModel, session: ChoiceSets, most: int | None) -> None:
        parts = contributions(model, session).add_suffix("_contribution")
        parts.insert(0, "session", str(session.ids[0]))
        parts.insert(1, "row", np.sort(session.rows) + 1)
        title = f"Why the offers of session {session.ids[0]} rank as they do"
        self._show("contributions", parts, title, ranking_table(model, session).iloc[:most])
        self.notes.append(CONTRIBUTIONS)

    def text(self) -> str:
        return "\n\n".join([*self.paragraphs, "\n".join(self.notes)])


def _with_group_names(rows: pd.DataFrame, by: str | None) -> pd.DataFrame:
    return (
        rows.assign(group=rows.group.where(rows.group == ALL, f"{by} " + rows.group))
        if "group" in rows
        else rows
    )


def _reasons(rows: pd.DataFrame) -> Iterator[str]:
    """Each reason once, with the classes, markets or groups that it holds for unless it holds for all."""
    splits = rows.columns.intersection(["class", "market", "group"])
    for reason, withheld in rows[rows.reason != ""].groupby("reason", sort=False):
        named = dict.fromkeys(
            tuple(name for name in names if name != ALL) for names in withheld[splits].to_numpy()
        )
        places = [" ".join(names) for names in named if len(names) < 2 or names[:1] not in named]
        where = f"{examples(places, limit=6)}: " if all(places) else ""
        yield f"- {where}{reason}"
