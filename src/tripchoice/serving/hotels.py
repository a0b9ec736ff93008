"""A hotel model's answers: five clusters for each search."""

from functools import cached_property
from typing import Annotated, Any, NotRequired

from pydantic import Field, TypeAdapter
from pydantic_core import to_json
from typing_extensions import TypedDict

from tripchoice.hotels.layout import DESTINATION, DISTANCE, REQUIRED, SEARCH_COLUMNS, TIMES
from tripchoice.hotels.models.base import HotelModel
from tripchoice.serving.bodies import Refusal, list_of, listed, validated, without_blanks
from tripchoice.serving.ranker import Options, Ranker

_EDITABLE = [*REQUIRED, "srch_adults_cnt", "srch_children_cnt", "is_package"]


def _type(name: str) -> Any:
    kind: Any = Annotated[float if name == DISTANCE else int, Field(ge=0, lt=2**53)]
    if name in TIMES:
        kind = Annotated[
            str,
            Field(pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}", max_length=40, examples=["2015-09-03"]),
        ]
    return kind if name in REQUIRED else NotRequired[kind | None]


HotelSearch: Any = TypedDict("HotelSearch", {name: _type(name) for name in SEARCH_COLUMNS})  # type: ignore[misc]
HotelSearch.__doc__ = "A row in the layout of the Expedia competition's test.csv."
_ONE, _SEVERAL = TypeAdapter(HotelSearch), list_of(HotelSearch)


class Recommendation(TypedDict):
    """Five clusters, best first, and the probability that each is booked."""

    clusters: list[int]
    probabilities: list[float]


class OneSearch(TypedDict):
    search: HotelSearch


class OneAnswer(Recommendation):
    model: str


class SeveralSearches(TypedDict):
    searches: Annotated[list[HotelSearch], Field(min_length=1)]


class SeveralAnswers(TypedDict):
    model: str
    searches: list[Recommendation]


class HotelRanker(Ranker):
    model: HotelModel

    def answer(self, body: Any, options: Options) -> bytes:
        given = body if isinstance(body, dict) else {}
        if "searches" in given:
            rows = listed(given["searches"], "searches", self.settings.max_offers)
            found = self._recommend(
                validated(_SEVERAL, [without_blanks(row) for row in rows], "searches")
            )
            return to_json({"model": self.version, "searches": found})
        if "search" in given:
            search = validated(_ONE, without_blanks(given["search"]), "search")
        elif given.keys() & SEARCH_COLUMNS:
            search = validated(_ONE, without_blanks(given), "")
        else:
            raise Refusal(
                "search",
                'it is missing. This is a hotel model: send {"search": {...}} or {"searches": []}.',
            )
        return to_json({"model": self.version, **self._recommend([search])[0]})

    def _recommend(self, searches: list[dict[str, Any]]) -> list[Recommendation]:
        clusters, probabilities = (
            part.tolist() for part in self.model.recommend_with_probabilities(searches)
        )
        return [
            {"clusters": best, "probabilities": p}
            for best, p in zip(clusters, probabilities, strict=True)
        ]

    def warm_up(self) -> None:
        self._recommend([dict.fromkeys(REQUIRED, 1)])

    def types(self) -> tuple[Any, Any]:
        return OneSearch | SeveralSearches | HotelSearch, OneAnswer | SeveralAnswers

    @cached_property
    def examples(self) -> dict[str, Any]:
        places = getattr(self.model, "profile_", {}).get("busiest_places")
        party = {"srch_adults_cnt": 2, "srch_children_cnt": 0, "srch_rm_cnt": 1, "is_package": 0}
        searches = []
        for place in places or [[1] * len(REQUIRED)]:
            search = dict(zip(REQUIRED, place, strict=True)) | party
            searches.append(
                {"title": f"Destination {search[DESTINATION]}", "body": {"search": search}}
            )
        where = (
            "for the places booked most in training"
            if places
            else "so give the ids of a place of your own"
        )
        return {
            "kind": "hotels",
            "source": f"These searches are made up, {where}.",
            "searches": searches,
            "editable": _EDITABLE,
        }
