"""Warp's log levels. Those above `LOG_INFO` hide a compile's progress."""

import functools

from treadle import config
from treadle._scopes import Scope, Undo

__all__ = ["LOG_DEBUG", "LOG_ERROR", "LOG_INFO", "LOG_WARNING", "ScopedLogLevel"]

LOG_DEBUG = 10
LOG_INFO = 20
LOG_WARNING = 30
LOG_ERROR = 40


class ScopedLogLevel(Scope[None]):
    """Sets `config.log_level` inside a `with` block."""

    def __init__(self, log_level: int) -> None:
        self.log_level = log_level

    def _undoing(self) -> Undo:
        return functools.partial(setattr, config, "log_level", config.log_level)

    def _begin(self) -> None:
        config.log_level = self.log_level
