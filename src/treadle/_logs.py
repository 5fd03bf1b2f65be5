"""Where Treadle's warnings go: to Python's `warnings`, or to a logger that the program sets."""

import functools
import sys
import warnings
from typing import Protocol, runtime_checkable

from treadle._scopes import Scope, Undo

__all__ = ["Logger", "ScopedLogger", "get_logger", "set_logger"]


@runtime_checkable
class Logger(Protocol):
    """Any object with these four methods. Treadle itself calls only `warning`."""

    def debug(self, message: str) -> None: ...
    def info(self, message: str) -> None: ...
    def error(self, message: str) -> None: ...
    def warning(
        self, message: str, category: type[Warning] | None = None, stacklevel: int = 1
    ) -> None:
        """`stacklevel` is ready to be passed to `warnings.warn` from this method."""


class _Standard:
    def debug(self, message: str) -> None:
        print(message)

    info = debug

    def error(self, message: str) -> None:
        print(message, file=sys.stderr)

    def warning(
        self, message: str, category: type[Warning] | None = None, stacklevel: int = 1
    ) -> None:
        warnings.warn(message, category, stacklevel=stacklevel)


_STANDARD = _Standard()
_logger: Logger = _STANDARD


def get_logger() -> Logger:
    """The logger that takes Treadle's warnings."""
    return _logger


def set_logger(logger: Logger | None) -> None:
    """Send warnings to `logger`, from every thread. None sends them to `warnings` again."""
    global _logger
    if logger is not None and not isinstance(logger, Logger):
        raise TypeError(
            f"a Logger needs the methods debug, info, warning and error, unlike {logger!r}"
        )
    _logger = _STANDARD if logger is None else logger


class ScopedLogger(Scope["ScopedLogger"]):
    """Sets the logger inside a `with` block."""

    def __init__(self, logger: Logger | None) -> None:
        self.logger = logger

    def _undoing(self) -> Undo:
        return functools.partial(set_logger, _logger)

    def _begin(self) -> "ScopedLogger":
        set_logger(self.logger)
        return self


def warn(message: str, category: type[Warning] = UserWarning, stacklevel: int = 1) -> None:
    """As `warnings.warn`."""
    _logger.warning(message, category, stacklevel + 2)


def warn_explicit(message: str, category: type[Warning], file: str, line: int) -> None:
    """As `warnings.warn_explicit`. A logger gets the place as part of the message."""
    if _logger is _STANDARD:
        warnings.warn_explicit(message, category, file, line)
    else:
        _logger.warning(f"{file}:{line}: {message}", category, 3)
