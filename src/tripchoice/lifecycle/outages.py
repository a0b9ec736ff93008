"""Telling an outage, which may pass, from bad input, which no retry will mend."""

import errno
import os

_PASSING = (
    errno.EIO,
    errno.ESTALE,
    errno.ENOSPC,
    errno.EDQUOT,
    errno.ENOMEM,
    errno.EMFILE,
    errno.ENOLCK,
    errno.EAGAIN,
    errno.EBUSY,
    errno.ETIMEDOUT,
    errno.ENOTCONN,
    errno.ECONNREFUSED,
    errno.ECONNRESET,
    errno.EHOSTDOWN,
    errno.EHOSTUNREACH,
    errno.ENETUNREACH,
)


def is_outage(error: BaseException) -> bool:
    """Whether an error blames a disk or the network. It goes by the words, which are all that a stage hands back."""
    return any(os.strerror(number) in str(error) for number in _PASSING)
