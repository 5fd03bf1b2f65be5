"""Failures and prints, which go to the device's status. native/cuda/status.h reads them."""

from typing import Any

from treadle._frontend import builtin
from treadle._gpu.routines.machine import atomic, peek, write
from treadle._types import int64

_LOCK, _TOKEN, _THREAD, _SITE, _VALUES = (8 * word for word in range(5))
_PRINTED, _BUFFER, _CAPACITY = 8 * 44, 512, 1 << 20  # The capacity is in words.


@builtin
def _outranks(status: int64, token: int64, thread: int64) -> bool:
    holder = peek(status + _TOKEN)
    return holder == 0 or (holder == token and thread <= peek(status + _THREAD))


@builtin
def report(status: int64, token: int64, thread: int64, site: int64, values: Any) -> None:
    """The first launch to fail is the one reported, with its lowest failing thread."""
    # Of the many threads that may fail at once, most see that they have lost, and never wait.
    while _outranks(status, token, thread):
        if atomic("cas", status + _LOCK, int64(0), int64(1)) == 0:
            if _outranks(status, token, thread):
                # An exchange is a release, so whoever sees the token sees a thread that is valid.
                write(status + _THREAD, thread)
                atomic("exchange", status + _TOKEN, token)
                write(status + _SITE, site)
                for k, value in enumerate(values):
                    write(status + _VALUES + 8 * int64(k), value)
            atomic("exchange", status + _LOCK, int64(0))
            break


@builtin
def note_print(status: int64, token: int64, thread: int64, site: int64, values: Any) -> None:
    words = (token, thread, site, int64(len(values)), *values)
    start = atomic("add", status + _PRINTED, int64(len(words)))
    record = status + _BUFFER + 8 * start
    if start + int64(len(words)) <= _CAPACITY:
        for k, word in enumerate(words):
            write(record + 8 * int64(k), word)
    elif start < _CAPACITY:
        write(record, int64(0))
