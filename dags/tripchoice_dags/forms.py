"""The trigger forms, and how their values become a run's request."""

import copy
import os
from typing import Any

from airflow.sdk import Param
from airflow.sdk.exceptions import AirflowFailException

_UNCHANGED = "params.yaml"


def field(kind: str, title: str, description: str, section: str, sets: str, **schema: Any) -> Param:
    """An optional field that, when filled in, replaces the value at the dotted path `sets` in params.yaml."""
    return Param(
        None,
        f"{description} Blank follows params.yaml.",
        type=[kind, "null"],
        title=title,
        section=section,
        sets=sets,
        **schema,
    )


def data_field(description: str, *kinds: str) -> Param:
    choices = [_UNCHANGED, *kinds]
    return Param(
        _UNCHANGED,
        description,
        type="string",
        enum=choices,
        title="Data",
        section="Data",
        sets="source.kind",
    )


def models_field(params: dict[str, Any]) -> Param:
    names = list(params["models"])
    description = "The models to train and compare. The best of them challenges the live model."
    choices = {
        "items": {"type": "string", "enum": names},
        "examples": names,
        "minItems": 1,
        "uniqueItems": True,
    }
    return Param(names, description, type="array", title="Models", section="Models", **choices)


def closing_fields() -> dict[str, Param]:
    return {
        "settings": Param(
            {},
            'Any other part of params.yaml, as JSON: {"models": {"mnl": {"ridge": 2}}}. Unknown keys are refused.',
            type=["object", "null"],
            title="Other settings",
            section="Settings",
        ),
        "promote": Param(
            True,
            "Make the challenger live if it beats the live model in the paired test.",
            type="boolean",
            title="Promote",
            section="Promotion",
        ),
        "approval": Param(
            os.environ.get("TRIPCHOICE_APPROVAL", "").lower() in ("1", "true", "yes"),
            "After it passes the test, wait for someone to approve it under Required Actions.",
            type="boolean",
            title="Ask for approval",
            section="Promotion",
        ),
        "replace": Param(
            False,
            "If the live model reads other columns or learnt from later dates, beating equal chances is enough.",
            type="boolean",
            title="Replace a model that cannot be compared",
            section="Promotion",
        ),
        "remote": Param(
            os.environ.get("TRIPCHOICE_REMOTE"),
            "The name of a DVC remote to push the run to, so that it can be reproduced elsewhere.",
            type=["string", "null"],
            title="DVC remote",
            section="Promotion",
        ),
    }


def to_request(form: dict[str, Param], values: dict[str, Any]) -> dict[str, Any]:
    """What `tripchoice task start` is asked for. A field that is left at its default changes no setting."""
    settings = copy.deepcopy(values.get("settings", {}))
    for name, value in values.items():
        dotted = form[name].schema.get("sets")
        if not dotted or value == form[name].value:
            continue
        section, key = dotted.split(".")
        if not isinstance(settings.setdefault(section, {}), dict):
            raise AirflowFailException(
                f"Other settings: `{section}` must hold keys and values, as in params.yaml."
            )
        settings[section][key] = value
    return {
        "models": values["models"],
        "settings": settings,
        "remote": values.get("remote"),
        "replace": values["replace"],
    }
