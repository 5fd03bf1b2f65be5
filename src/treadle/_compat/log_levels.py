"""Warp's log levels. Treadle logs nothing, so they only have to be accepted."""

import contextlib
from collections.abc import Iterator

from treadle import config

__all__ = ["LOG_DEBUG", "LOG_ERROR", "LOG_INFO", "LOG_WARNING", "ScopedLogLevel"]

LOG_DEBUG = 10
LOG_INFO = 20
LOG_WARNING = 30
LOG_ERROR = 40


@contextlib.contextmanager
def ScopedLogLevel(log_level: int) -> Iterator[None]:
    """Sets `config.log_level` inside a `with` block."""
    previous, config.log_level = config.log_level, log_level
    try:
        yield
    finally:
        config.log_level = previous
