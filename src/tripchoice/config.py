"""Typed settings that refuse unknown keys, and reading them from YAML."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from tripchoice.errors import InputError, suggest
from tripchoice.remote import as_path

Share = Annotated[float, Field(gt=0, le=1)]


class Settings(BaseModel):
    """Base of every group of settings. A mistyped key is an error that suggests the right one."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if values is None:  # a YAML section with nothing under it
            return {}
        for key in values if isinstance(values, Mapping) else ():
            if key not in cls.model_fields:
                hint = (
                    suggest(str(key), cls.model_fields)
                    if cls.model_fields
                    else "There are no settings here."
                )
                raise ValueError(f"unknown key '{key}'. {hint}")
        return values

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Pydantic's copy, without what was cached from the old values.

        Args:
            update: new values, which are not checked.
            deep: whether to copy the values too.

        Returns:
            The copy.
        """
        changed = super().model_copy(update=update, deep=deep)
        for cached in vars(changed).keys() - type(self).model_fields.keys():
            del vars(changed)[cached]
        return changed

    @classmethod
    def parse(cls, values: Any, source: object) -> Self:
        """Check some values.

        Args:
            values: a mapping from the settings' names.
            source: what an error calls the place that they came from.

        Returns:
            The settings.

        Raises:
            InputError: a key is unknown or has a wrong value.
        """
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = "; ".join(_in_words(fault) for fault in error.errors())
            raise InputError(f"{source}: {faults}") from None

    @classmethod
    def from_yaml(cls, path: str | Path) -> Self:
        """Read the settings from a file.

        Args:
            path: a YAML file with a key for each setting.

        Returns:
            The settings.

        Raises:
            InputError: the file cannot be read, or a key is unknown or has a wrong value.
        """
        return cls.parse(read_yaml(path), path)


def _in_words(fault: Mapping[str, Any]) -> str:
    place = ".".join(map(str, fault["loc"]))
    message = fault["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message


def read_yaml(path: str | Path, *, as_text: bool = False) -> Any:
    try:
        return yaml.load(
            as_path(path).read_bytes(), yaml.BaseLoader if as_text else yaml.SafeLoader
        )
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
