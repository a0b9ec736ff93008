"""What goes wrong with a URL, in one line that names the cure and holds no secret."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

from tripchoice.errors import StorageError, TripchoiceError

_SECRET = re.compile(
    r"(?<=://)[^/@\s:]*:[^@\s]*@"
    r"|(?<=[?&;])[\w-]*(sig|signature|token|key|secret|password|credential)=[^\s&;'\"]*",
    re.IGNORECASE,
)
_CONFLICTS = ("PreconditionFailed", "ConditionalRequestConflict")
_KEYS = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
_CURES = {
    ("NoSuchBucket",): "there is no such bucket. Check its name, or create it.",
    ("NoCredentialsError", "PartialCredentialsError", "ProfileNotFound"): (
        f"no credentials were found. {_KEYS}"
    ),
    ("ConnectionError", "TimeoutError", "HTTPClientError", "ClientConnectionError"): (
        "the server cannot be reached. Check the network and the endpoint, which for S3 is AWS_ENDPOINT_URL."
    ),
    ("FileExpired",): "it changed while it was being read. Try again.",
    (
        "NotImplementedError",
    ): "this kind of URL does not allow that. Use a path or an object store.",
}


class DeniedError(StorageError):
    """The credentials are wrong, or do not reach this place."""


def without_secrets(text: str) -> str:
    """The text without the passwords and tokens of any URL in it."""
    return _SECRET.sub("...", text)


@contextmanager
def reaching(url: object) -> Iterator[None]:
    """A missing file, or one in the way, stays an OSError. Any other failure must not pass for those."""
    try:
        yield
    except TripchoiceError:
        raise
    except Exception as error:  # each file system has errors of its own
        # They are known by name, since their libraries need not be installed.
        names = {kind.__name__ for one in (error, error.__cause__) for kind in type(one).__mro__}
        if _code_of(error) in _CONFLICTS:
            raise FileExistsError(errno.EEXIST, "File exists", str(url)) from None
        names.add(_code_of(error))
        for kinds, cure in _CURES.items():
            if names.intersection(kinds):
                raise StorageError(f"{url}: {cure}") from None
        if isinstance(error, PermissionError):
            raise DeniedError(
                f"{url}: access is denied. Check the credentials, and that they may list, read and, for an "
                "output, write there."
            ) from None
        if isinstance(error, FileNotFoundError):
            raise FileNotFoundError(errno.ENOENT, "No such file", str(url)) from None
        if isinstance(error, FileExistsError):
            raise
        cause = without_secrets(" ".join(str(error).split()))[:200].rstrip(".")
        raise StorageError(f"{url}: {cause}. Check the URL and its store's settings.") from None


def _code_of(error: Exception) -> str:
    """The code of the S3 answer behind an error, if there is one."""
    response = getattr(error.__cause__, "response", None)
    return response.get("Error", {}).get("Code", "") if isinstance(response, dict) else ""
