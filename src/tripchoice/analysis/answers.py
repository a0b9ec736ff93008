"""Everything that `tripchoice explain` says of a model on some sessions."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from tripchoice.analysis.cells import as_text
from tripchoice.analysis.contributions import contributions, importance
from tripchoice.analysis.elasticities import elasticities
from tripchoice.analysis.offers import draw_sessions, family, price_caveat
from tripchoice.analysis.views import ELASTICITIES, class_profiles, ranking_table, willingness_tables
from tripchoice.analysis.willingness import willingness_to_pay
from tripchoice.choice.recipe import role_column
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import InputError, examples
from tripchoice.models.base import ChoiceModel
from tripchoice.models.families.latent_class import LatentClassLogit
from tripchoice.models.logit.base import Logit

_SESSIONS_FOR_ELASTICITIES = 5_000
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

    @classmethod
    def of(
        cls,
        model: ChoiceModel,
        frame: pd.DataFrame,
        *,
        session: str | None = None,
        by: str | None = None,
        **valuing: Any,
    ) -> Self:
        """All the answers, or only the ranking of one `session`. Other keywords go to `willingness_to_pay`."""
        answers, sets = cls(), model.sets_from(frame)
        if not len(sets):
            raise InputError("The table has no sessions.")
        if session is not None:
            if not (wanted := sets.ids.astype(str) == session).any():
                raise InputError(f"There is no session '{session}'. Give an id such as {examples(sets.ids)}.")
            answers._rank(model, sets.take(wanted), None)
            return answers
        if role_column(sets, "price"):
            answers._price(model, sets, frame, by, valuing)
        else:
            answers.notes.append(
                "For willingness to pay and elasticities, say which feature is the price: train --price."
            )
        if isinstance(classes := family(model), LatentClassLogit):
            profiles = class_profiles(classes, sets)
            answers._show("classes", profiles.reset_index(names="trait"), "Classes of travellers", profiles)
        weights = importance(model, sets.take(draw_sessions(sets, _SESSIONS_FOR_IMPORTANCE))).rename_axis("feature")
        answers._show("importance", weights.reset_index(), "Mean size of the contributions", weights.to_frame(), ".3f")
        answers._rank(model, sets.take(np.argmax(sets.groups.sizes > 1, keepdims=True)), _OFFERS_IN_EXAMPLE)
        return answers

    def _show(self, key: str, data: pd.DataFrame, title: str, table: pd.DataFrame, spec: str = "") -> None:
        self.data[key] = data
        self.paragraphs.append(f"{title}\n{as_text(table, spec)}")

    def _price(self, model: ChoiceModel, sets: ChoiceSets, frame: pd.DataFrame, by: str | None, valuing: Any) -> None:
        values = self.data["willingness_to_pay"] = willingness_to_pay(model, frame, **valuing)
        self.paragraphs += [f"{title}\n{as_text(table)}" for title, table in willingness_tables(values)]
        sample = frame.take(np.sort(sets.take(draw_sessions(sets, _SESSIONS_FOR_ELASTICITIES)).rows))
        matrix = elasticities(model, sample, by=by)
        pairs = matrix.stack().rename_axis(["prices_of", "bookings_of"]).reset_index(name="elasticity")
        self._show("elasticities", pairs, ELASTICITIES, matrix, "+z.2f")
        self.notes += [price_caveat(model), "Elasticities are among travellers who book."]
        if values.value.isna().any():
            self.notes.append("Where a higher price does not put travellers off, there is no willingness to pay.")
        if not isinstance(family(model), Logit):
            self.notes.append(
                "Willingness to pay is surer from a logit. This family's intervals need sessions with known choices "
                "that it was not trained on."
            )

    def _rank(self, model: ChoiceModel, session: ChoiceSets, most: int | None) -> None:
        parts = contributions(model, session).add_suffix("_contribution")
        parts.insert(0, "session", str(session.ids[0]))
        parts.insert(1, "row", np.sort(session.rows) + 1)
        title = f"Why the offers of session {session.ids[0]} rank as they do"
        self._show("contributions", parts, title, ranking_table(model, session).iloc[:most])
        self.notes.append(CONTRIBUTIONS)

    def text(self) -> str:
        return "\n\n".join([*self.paragraphs, "\n".join(self.notes)])
