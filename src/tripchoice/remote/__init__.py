"""Places named by URLs, such as s3://bucket/key. No other package knows how they are reached."""

from tripchoice.remote.url import Url, as_path, files_under, local_path

__all__ = ["Url", "as_path", "files_under", "local_path"]
