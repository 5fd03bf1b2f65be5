"""Source positions, and the errors that point at them."""

import difflib
import linecache
from collections.abc import Iterable
from typing import Any, NamedTuple


class Span(NamedTuple):
    """A stretch of one source line. Columns count UTF-8 bytes from zero, as in `ast`."""

    file: str
    line: int
    column: int
    end_column: int

    @property
    def file_and_line(self) -> str:
        return f"{self.file}:{self.line}"

    def _characters_before(self, column: int) -> int:
        text = linecache.getline(self.file, self.line)
        return len(text.encode()[:column].decode(errors="ignore")) if text else column

    def __str__(self) -> str:
        return f"{self.file_and_line}:{self._characters_before(self.column) + 1}"

    def excerpt(self) -> list[str]:
        """The line and a row of carets under it, or nothing if the source is gone."""
        text = linecache.getline(self.file, self.line).rstrip()
        if not text:
            return []
        indent = len(text) - len(text.lstrip())
        start = self._characters_before(self.column)
        end = min(self._characters_before(self.end_column), len(text))
        return [f"    {text[indent:]}", "    " + " " * (start - indent) + "^" * max(end - start, 1)]


class CompileError(RuntimeError):
    """A mistake in a kernel. Its text holds `file:line:column`, the line and the chain of calls."""

    def __init__(self, message: str, span: Span | None = None, hint: str | None = None) -> None:
        super().__init__(message)
        self._message = message
        self._span = span
        self._hint = hint
        self._callers: list[tuple[str, Span]] = []
        self._clashing: tuple[Any, ...] = ()  # The operands that an operator refused.

    def _locate(self, span: Span | None) -> None:
        """Point at `span`, unless something nearer the cause already has."""
        if self._span is None:
            self._span = span

    def _add_caller(self, callee: str, span: Span) -> None:
        self._callers.append((callee, span))

    def __str__(self) -> str:
        if self._span is None:
            lines = [self._message]
        else:
            lines = [f"{self._span}: {self._message}", *self._span.excerpt()]
        if self._hint:
            lines.append(f"  hint: {self._hint}")
        for callee, span in self._callers:
            lines += [f"  in `{callee}`, called from {span}", *span.excerpt()]
        return "\n".join(lines)


class InternalError(Exception):
    """A fault in Treadle itself, never in the user's program."""


def encodable(text: str) -> str:
    """Escapes lone surrogates, which have no UTF-8. Python puts them in some file names."""
    return text.encode(errors="backslashreplace").decode()


def message_text(text: str) -> str:
    """Text that survives being a C string, as messages through XLA are."""
    return encodable(text).replace("\0", r"\x00")


def suggest(name: str, candidates: Iterable[str]) -> str | None:
    """A hint naming the candidate closest to a misspelt name."""
    public = [candidate for candidate in candidates if not candidate.startswith("__")]
    matches = difflib.get_close_matches(name, public, n=1)
    return f"did you mean `{matches[0]}`?" if matches else None
