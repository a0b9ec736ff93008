"""A choice model's answers: a probability and a rank for each offer."""

from functools import cached_property
from typing import Annotated, Any, NotRequired

import numpy as np
from pydantic import Field
from pydantic_core import to_json
from typing_extensions import TypedDict

from tripchoice.analysis.contributions import main_reasons
from tripchoice.models.base import ChoiceModel
from tripchoice.models.scoring import probabilities_and_ranks
from tripchoice.serving import flights
from tripchoice.serving.bodies import Refusal, listed
from tripchoice.serving.examples import example_searches, made_up_search
from tripchoice.serving.ranker import MOST_REASONS, Options, Ranker, count_of_reasons
from tripchoice.serving.rows import Offers, RowFormat
from tripchoice.serving.settings import ServingSettings

_QUICK_OFFERS = 300
_LOGGED_ONLY = ("outbound_flights", "outbound_departure", "outbound_arrival")


class Reason(TypedDict):
    feature: str
    contribution: Annotated[float, Field(description="To the log-odds against the search's average offer.")]


class RankedOffer(TypedDict):
    probability: float
    rank: Annotated[int, Field(description="1 is the likeliest offer of its search.")]
    reasons: NotRequired[list[Reason]]


class Ranking(TypedDict):
    """The offers in the order given."""

    model: str
    offers: list[RankedOffer]


class PredictedOffer(TypedDict):
    """The offer as it was sent, with these added."""

    choiceProbability: Annotated[str, Field(description="A decimal in a string, as Amadeus writes it.")]
    choiceReasons: NotRequired[list[Reason]]


class PredictedAmadeusResponse(TypedDict):
    data: list[PredictedOffer]


class ChoiceRanker(Ranker):
    def __init__(self, model: ChoiceModel, number: int | None, settings: ServingSettings) -> None:
        super().__init__(model, number, settings)
        self.format = RowFormat(model.scoring_layout)
        self.takes_flights = flights.reads_our_sessions(model.scoring_layout)
        self.options = ("reasons", "office", "searched_at") if self.takes_flights else ("reasons",)

    def quick(self, body: Any, options: Options) -> Offers | None:
        if not isinstance(body, dict) or "offers" not in body or _reasons(body, options):
            return None
        rows = listed(body["offers"], "offers", self.settings.max_offers)
        return None if len(rows) > _QUICK_OFFERS or self._are_logged(rows) else self.format.read(rows)

    def answer_together(self, requests: list[Offers]) -> list[bytes]:
        ranked = self._rank(requests, reasons=0)
        ends = np.cumsum([len(offers) for offers in requests]).tolist()
        return [self._ranking(ranked[end - len(offers) : end]) for offers, end in zip(requests, ends, strict=True)]

    def answer(self, body: Any, options: Options) -> bytes:
        if isinstance(body, list) or (isinstance(body, dict) and "offers" not in body and "data" in body):
            return self._answer_amadeus(body, options)
        if not isinstance(body, dict) or "offers" not in body:
            raise Refusal("offers", 'it is missing. Send {"offers": [...]}, with an object for each offer.')
        rows = listed(body["offers"], "offers", self.settings.max_offers)
        if self._are_logged(rows):
            rows = self._as_sessions(rows, "offers", options)
        return self._ranking(self._rank([self.format.read(rows)], _reasons(body, options)))

    def _answer_amadeus(self, body: Any, options: Options) -> bytes:
        field, offers = ("body", body) if isinstance(body, list) else ("data", body["data"])
        if not self.takes_flights:
            raise Refusal(
                field, 'this model was not trained on flight sessions. Send {"offers": [...]} with its columns.'
            )
        if offers != []:  # a search that found no flights is still a response
            logged = flights.logged_from_amadeus(body, listed(offers, field, self.settings.max_offers), field)
            checked = self.format.read(self._as_sessions(logged, field, options), field)
            for offer, ranked in zip(offers, self._rank([checked], _reasons(body, options)), strict=True):
                offer["choiceProbability"] = np.format_float_positional(ranked["probability"], trim="0")
                offer |= {"choiceReasons": ranked["reasons"]} if "reasons" in ranked else {}
        return to_json(body, inf_nan_mode="null")

    def _are_logged(self, rows: list[Any]) -> bool:
        first = rows[0].keys() if isinstance(rows[0], dict) else set()
        return self.takes_flights and not first.isdisjoint(_LOGGED_ONLY) and not first >= {*self.format.required}

    def _as_sessions(self, rows: list[Any], field: str, options: Options) -> list[dict[str, Any]]:
        return flights.sessions_from_logged(rows, field, options, self.settings, self.format.layout.session)

    def _rank(self, requests: list[Offers], reasons: int) -> list[dict[str, Any]]:
        sets = self.format.sets(requests)
        probabilities, ranks = (values.tolist() for values in probabilities_and_ranks(self.model, sets))
        ranked = [{"probability": p, "rank": rank} for p, rank in zip(probabilities, ranks, strict=True)]
        if reasons:
            for offer, why in zip(ranked, main_reasons(self.model, sets, reasons), strict=True):
                offer["reasons"] = why
        return ranked

    def _ranking(self, ranked: list[dict[str, Any]]) -> bytes:
        return to_json({"model": self.version, "offers": ranked})

    def warm_up(self) -> None:
        self.answer({"offers": made_up_search(self.model, self.format, seed=0)}, Options())
        if self.takes_flights:
            flights.load_airports()

    def types(self) -> tuple[Any, Any]:
        most = self.settings.max_offers
        reasons = NotRequired[bool | Annotated[int, Field(ge=0, le=MOST_REASONS)]]

        def request(name: str, row: Any) -> Any:
            offers = Annotated[list[row], Field(min_length=1, max_length=most)]
            return TypedDict(name, {"offers": offers, "reasons": reasons})  # type: ignore[operator]

        search = request("Search", self.format.row_type)
        if not self.takes_flights:
            return search, Ranking
        offers: Any = Annotated[list[flights.AmadeusOffer], Field(max_length=most)]

        class AmadeusResponse(TypedDict):
            """A Flight Offers Search response. Its bare `data` list is taken too."""

            data: offers

        requests = search | request("LoggedSearch", flights.LoggedOffer) | AmadeusResponse | offers
        return requests, Ranking | PredictedAmadeusResponse | list[PredictedOffer]

    @cached_property
    def examples(self) -> dict[str, Any]:
        return {"kind": "choice", **example_searches(self.model, self.format)}


def _reasons(body: Any, options: Options) -> int:
    return count_of_reasons(body["reasons"]) if isinstance(body, dict) and "reasons" in body else options.reasons
