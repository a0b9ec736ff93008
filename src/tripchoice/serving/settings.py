"""Where the server listens, and what it accepts."""

from ipaddress import ip_address
from typing import Self

from pydantic import Field, PositiveFloat, SecretStr, model_validator

from tripchoice.config import Settings
from tripchoice.flights.logs.settings import Currency

MAX_NESTING = 200  # the JSON parser's own limit
GRACE_SECONDS = 20  # for the requests in progress when the server is stopped
_BYTES_PER_VALUE = 16  # real bodies have more; a parsed value takes several times that in memory


class ServingSettings(Settings):
    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65_535)
    """0 takes any free port."""
    workers: int = Field(default=1, ge=1, le=256)
    """How many processes answer. Each uses about one core, and has its own copy of the model."""
    token: SecretStr | None = None
    """If set, callers must send it as a bearer token."""
    max_offers: int = Field(default=5_000, ge=1)
    max_body_mb: PositiveFloat = 32
    currency: Currency | None = None
    """What `rates` convert to: by default the model's. A model that does not record one is taken to be in this."""
    rates: dict[Currency, PositiveFloat] = Field(default_factory=dict)
    """The worth in `currency` of one unit of another, as in matching."""
    body_seconds: PositiveFloat = 30
    """How long a body may take to arrive."""
    poll_seconds: PositiveFloat | None = None
    """How often to look for a new live version: by default 0.25 in a folder, and 2 at a URL."""

    @model_validator(mode="after")
    def _check_token(self) -> Self:
        if self.token is not None and not self.token.get_secret_value().strip():
            raise ValueError(
                "the API token is blank. Set TRIPCHOICE_API_TOKEN to a long random secret, or unset it."
            )
        if self.token is None and not is_loopback(self.host):
            raise ValueError(
                f"host '{self.host}' can be reached from other machines, so it needs an API token. "
                "Set TRIPCHOICE_API_TOKEN to a long random secret, or serve on 127.0.0.1."
            )
        return self

    @property
    def max_bytes(self) -> int:
        return int(self.max_body_mb * 1_000_000)

    @property
    def max_values(self) -> int:
        return max(self.max_bytes // _BYTES_PER_VALUE, 100_000)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
