"""Models as params.yaml and an ensemble list them: under the name of a family, or under a name of the user's own."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tripchoice.errors import InputError
from tripchoice.models.catalogue import NAME, family, is_family, no_such_family


class Variant(NamedTuple):
    family: str
    settings: dict[str, Any]

    @classmethod
    def parse(cls, name: str, entry: Mapping[str, Any], domain: str = "") -> "Variant":
        """Check an entry such as `deep: {family: boosted, max_depth: 8}`, or `boosted: {max_depth: 8}`.

        Raises:
            InputError: the name is unsafe or misleading, or the family, a setting or the formula is wrong.
        """
        if not NAME.fullmatch(name):
            raise InputError(
                f"{name!r} cannot name a model. Begin with a letter, and use letters, digits, - and _."
            )
        settings = dict(entry)
        named = str(settings.pop("family", name))
        if named != name and is_family(name, domain):
            raise InputError(
                f"'{name}' is a family, so it cannot name a variant of {named}. Choose another name."
            )
        if "family" not in entry and not is_family(name, domain):
            raise InputError(f"{no_such_family(name, domain)} A variant needs its `family`.")
        kind = family(named, domain)
        try:
            kind(**settings).check_settings()
        except InputError as error:
            # The message names the entry, and not the class.
            fault = str(error).removeprefix(f"{kind.__name__}: ")
            raise InputError(f"{name}: {fault}") from None
        return cls(named, settings)
