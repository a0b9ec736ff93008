"""A choice model's answers: a probability and a rank for each offer."""

from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate
from typing import Annotated, Any, NotRequired

import numpy as np
from pydantic import BaseModel, Field, create_model
from pydantic_core import to_json
from typing_extensions import TypedDict

from tripchoice.analysis.contributions import main_reasons
from tripchoice.choice.possible import impossible_offers, ranks_of, without_impossible
from tripchoice.choice.sets import ChoiceSets
from tripchoice.flights.logs.amadeus import is_error
from tripchoice.models.base import ChoiceModel
from tripchoice.models.scoring import conversion_column
from tripchoice.ranking.offers import Screened, is_search_log, rank_screened, reads_our_sessions
from tripchoice.serving import flights
from tripchoice.serving.bodies import Refusal, listed
from tripchoice.serving.examples import example_searches, made_up_search
from tripchoice.serving.plain_rows import PlainRows
from tripchoice.serving.prices import Prices
from tripchoice.serving.ranker import Options, Ranker, Reasons, count_of_reasons
from tripchoice.serving.rows import Offers, RowFormat
from tripchoice.serving.settings import ServingSettings
from tripchoice.serving.shortlists import mark_shown

_QUICK_OFFERS = 300
_AMADEUS_NAMES = {
    "reasons": "choiceReasons",
    "rejected": "choiceRejected",
    "conversion": "searchConversion",
    "shown": "choiceShown",
}

Ranked = dict[str, Any]
Rejected = Annotated[
    str, Field(description="Why the offer is impossible. Its probability is 0, and it comes last.")
]
SearchConversion = Annotated[
    float,
    Field(
        description="The chance that its search is booked at all, if the model's travellers can book nothing."
    ),
]
Shown = Annotated[bool, Field(description="With `show`: whether the offer is on the shortlist.")]


class Reason(TypedDict):
    feature: str
    contribution: Annotated[
        float, Field(description="To the log-odds against the search's average offer.")
    ]


class RankedOffer(TypedDict):
    probability: float
    rank: Annotated[int, Field(description="1 is the likeliest offer of its search.")]
    conversion: NotRequired[SearchConversion]
    rejected: NotRequired[Rejected]
    reasons: NotRequired[list[Reason]]
    shown: NotRequired[Shown]


class Ranking(TypedDict):
    """The offers in the order given."""

    model: str
    offers: list[RankedOffer]


class PredictedOffer(TypedDict):
    """The offer as it was sent, with these added."""

    choiceProbability: Annotated[
        str, Field(description="A decimal in a string, as Amadeus writes it.")
    ]
    searchConversion: NotRequired[SearchConversion]
    choiceRejected: NotRequired[Rejected]
    choiceReasons: NotRequired[list[Reason]]
    choiceShown: NotRequired[Shown]


class PredictedAmadeusResponse(TypedDict):
    data: list[PredictedOffer]


class ChoiceRanker(Ranker):
    model: ChoiceModel

    def __init__(self, model: ChoiceModel, number: int | None, settings: ServingSettings) -> None:
        super().__init__(model, number, settings)
        prices = Prices(model, settings)
        self.format = RowFormat(prices)
        self._plain_rows = PlainRows(self.format, min(_QUICK_OFFERS, settings.max_offers))
        self.flight_format = flights.FlightFormat(prices)
        self.takes_flights = reads_our_sessions(model.scoring_layout)
        self.options = ("reasons", "show", "value")
        if self.takes_flights:
            self.options += ("office", "searched_at")

    def plain(self, content: bytes, options: Options) -> Offers | None:
        if options.reasons or options.show or len(content) > self.settings.max_values:
            return None
        columns = self._plain_rows.columns(content)
        return None if columns is None else _if_in_order(self.format.offers(columns))

    def quick(self, body: Any, options: Options) -> Offers | None:
        if not isinstance(body, dict) or "offers" not in body or _reasons(body, options):
            return None
        if options.show or self._history(body):
            return None
        rows = listed(body["offers"], "offers", self.settings.max_offers)
        if len(rows) > _QUICK_OFFERS or self._are_logged(rows):
            return None
        return _if_in_order(self.format.read(rows))

    def answer_together(self, requests: list[Offers]) -> list[bytes]:
        if (
            self.format.layout.history and len(requests) > 1
        ):  # or one's choices would count for another
            return [answer for offers in requests for answer in self.answer_together([offers])]
        sets = self.format.sets(requests)
        first = 0
        # Each on its own, so that no request hides another's fault or is blamed for it.
        for offers in requests:
            last = first + int(offers.searches[-1]) + 1
            self.model.checked_sets(sets if len(requests) == 1 else sets.span(first, last))
            first = last
        ranked = self._rank_rows(sets)
        ends = accumulate(map(len, requests))
        return [
            self._ranking(ranked[end - len(offers) : end])
            for offers, end in zip(requests, ends, strict=True)
        ]

    def answer(self, body: Any, options: Options) -> bytes:
        if is_error(body):
            raise Refusal(
                "errors",
                "this is an error from Amadeus, and has no offers. Send a response with `data`.",
            )
        if isinstance(body, list) or (
            isinstance(body, dict) and "offers" not in body and "data" in body
        ):
            return self._answer_amadeus(body, options)
        if not isinstance(body, dict) or "offers" not in body:
            raise Refusal(
                "offers", 'it is missing. Send {"offers": [...]}, with an object for each offer.'
            )
        rows = listed(body["offers"], "offers", self.settings.max_offers)
        reasons = _reasons(body, options)
        if self._are_logged(rows):
            if self._history(body):
                raise Refusal(
                    "history",
                    "it goes with rows of the training table, and not with logged offers.",
                )
            screened = self.flight_format.logged(rows, options)
            sets, ranked = screened.sets, self._rank_flights(screened, reasons)
        else:
            offers, earlier = self.format.read(rows), self._history(body)
            sets = self.model.checked_sets(
                self.format.sets_after(earlier, offers) if earlier else self.format.sets([offers])
            )
            ranked = self._rank_rows(sets)
            self._add_reasons(ranked, sets, reasons)
        if options.show:
            mark_shown(self.model, sets, ranked, rows, "offers", options)
        return self._ranking(ranked)

    def _answer_amadeus(self, body: Any, options: Options) -> bytes:
        field, offers = ("body", body) if isinstance(body, list) else ("data", body["data"])
        if not self.takes_flights:
            raise Refusal(
                field,
                'this model was not trained on flight sessions. Send {"offers": [...]} with its columns.',
            )
        if offers != []:  # a search that found no flights is still a response
            screened = self.flight_format.amadeus(
                body, listed(offers, field, self.settings.max_offers), field, options
            )
            ranked = self._rank_flights(screened, _reasons(body, options))
            _require_a_possible_offer(ranked, field)
            if options.show:
                mark_shown(self.model, screened.sets, ranked, offers, field, options)
            for offer, answer in zip(offers, ranked, strict=True):
                if isinstance(offer, dict):
                    offer.pop("choiceRejected", None)
                    offer["choiceProbability"] = np.format_float_positional(
                        answer["probability"], trim="0"
                    )
                    offer |= {
                        theirs: answer[ours]
                        for ours, theirs in _AMADEUS_NAMES.items()
                        if ours in answer
                    }
        return to_json(body, inf_nan_mode="null")

    def _history(self, body: dict[str, Any]) -> list[Any]:
        """The rows of earlier searches. A model with no use for them ignores them, so it can replace one that has."""
        if not self.format.layout.history or body.get("history") in (None, []):
            return []
        return listed(body["history"], "history", self.settings.max_offers)

    def _are_logged(self, rows: list[Any]) -> bool:
        return (
            self.takes_flights and isinstance(rows[0], dict) and is_search_log(self.model, rows[0])
        )

    def _rank_rows(self, sets: ChoiceSets) -> list[Ranked]:
        log_probabilities = self.model.log_probabilities(sets)
        probabilities = sets.in_table_order(np.exp(log_probabilities)).tolist()
        ranks = sets.in_table_order(ranks_of(sets.groups, log_probabilities)).tolist()
        faults = (
            impossible_offers(sets.features, self.model.offer_rules) if 0 in probabilities else None
        )
        ranked = _ranked(
            probabilities, ranks, [] if faults is None else sets.in_table_order(faults)
        )
        if self.model.conversion_ is not None:
            self._add_conversion(ranked, sets.in_table_order(sets.groups.index))
        return ranked

    def _add_conversion(self, ranked: list[Ranked], searches: np.ndarray) -> None:
        probabilities = np.array([offer["probability"] for offer in ranked])
        for name, values in conversion_column(self.model, searches, probabilities).items():
            for offer, value in zip(ranked, values.tolist(), strict=True):
                offer[name] = value

    def _rank_flights(self, offers: Screened, reasons: int) -> list[Ranked]:
        columns = rank_screened(self.model, offers).to_pydict()
        ranked = _ranked(columns["probability"], columns["rank"], columns["rejected"])
        if self.model.conversion_ is not None:
            self._add_conversion(ranked, offers.searches)
        if offers.sets is not None:
            self._add_reasons(ranked, offers.sets, reasons)
        return ranked

    def _add_reasons(self, ranked: list[Ranked], sets: ChoiceSets, most: int) -> None:
        possible = [offer for offer in ranked if "rejected" not in offer] if most else []
        if not possible:
            return
        for offer in ranked:
            offer["reasons"] = []
        found = main_reasons(self.model, without_impossible(sets, self.model.offer_rules), most)
        for offer, why in zip(possible, found, strict=True):
            offer["reasons"] = why

    def _ranking(self, ranked: list[Ranked]) -> bytes:
        _require_a_possible_offer(ranked, "offers")
        return to_json({"model": self.version, "offers": ranked})

    def warm_up(self) -> None:
        sets = self.format.sets([self.format.read(made_up_search(self.model, self.format, seed=0))])
        self.model.probabilities(self.model.checked_sets(sets))
        if self.takes_flights:
            flights.load_airports()

    def types(self) -> tuple[Any, Any]:
        most = self.settings.max_offers
        search = _search_of("Search", self.format.row_type, most)
        if self.format.layout.history:
            about = "The offers of earlier searches that the model has not learnt from, with their choices."
            rows: Any = list[self.format.row_type]  # type: ignore[name-defined]
            earlier: Any = Field(default_factory=list, max_length=most, description=about)
            search = create_model("Search", __base__=search, history=(rows, earlier))
        if not self.takes_flights:
            return search, Ranking
        logged = _search_of("LoggedSearch", flights.LoggedOffer, most)
        offers: Any = Annotated[list[flights.AmadeusOffer], Field(max_length=most)]
        about = "A Flight Offers Search response. Its bare `data` list is taken too."
        response = create_model("AmadeusResponse", __doc__=about, data=offers)
        return search | logged | response | offers, Ranking | PredictedAmadeusResponse | list[
            PredictedOffer
        ]

    @cached_property
    def examples(self) -> dict[str, Any]:
        return {"kind": "choice", **example_searches(self.model, self.format)}


def _if_in_order(offers: Offers) -> Offers | None:
    """Searches whose rows lie apart are checked for reused ids, and that must not depend on other requests."""
    return offers if (offers.searches[1:] >= offers.searches[:-1]).all() else None


def _search_of(name: str, row: Any, most: int) -> type[BaseModel]:
    """The type of a request with offers of one kind."""
    return create_model(
        name, offers=(list[row], Field(min_length=1, max_length=most)), reasons=(Reasons, False)
    )


def _reasons(body: Any, options: Options) -> int:
    return (
        count_of_reasons(body["reasons"])
        if isinstance(body, dict) and "reasons" in body
        else options.reasons
    )


def _ranked(
    probabilities: list[float], ranks: list[int], faults: Iterable[str | None]
) -> list[Ranked]:
    ranked: list[Ranked] = [
        {"probability": p, "rank": rank} for p, rank in zip(probabilities, ranks, strict=True)
    ]
    for offer, fault in zip(ranked, faults, strict=False):
        if fault:
            offer["rejected"] = fault
    return ranked


def _require_a_possible_offer(ranked: list[Ranked], field: str) -> None:
    if all("rejected" in offer for offer in ranked):
        raise Refusal(
            f"{field}[0]", f"no offer can be ranked. In this one, {ranked[0]['rejected']}."
        )
