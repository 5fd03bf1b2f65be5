"""Runs C's preprocessor on a snippet, and keeps each token on its line."""

import copy
import math
import re
from collections.abc import Sequence
from typing import Any, NoReturn

import pcpp

LONGEST = 200_000
MOST_EXPANDED = 10_000

_CUDA_ONLY = re.compile("__shared__|__device__|__constant__")
_MACROS = {
    "CUDA_CALLABLE": "",
    "WP_PRAGMA_UNROLL": "",
    "__restrict__": "",
    "__restrict": "",
    "INFINITY": "(1.0f / 0.0f)",
    "HUGE_VALF": "(1.0f / 0.0f)",
    "HUGE_VAL": "(1.0 / 0.0)",
    "NAN": "__builtin_fabsf(0.0f / 0.0f)",
    "M_PI": repr(math.pi),
    "M_PI_2": repr(math.pi / 2),
    "M_PI_4": repr(math.pi / 4),
    "M_E": repr(math.e),
    "M_LN2": repr(math.log(2)),
    "M_LN10": repr(math.log(10)),
    "M_SQRT2": repr(math.sqrt(2)),
    "FLT_MAX": "3.4028234663852886e38f",
    "FLT_MIN": f"{2.0**-126}f",
    "FLT_EPSILON": f"{2.0**-23}f",
    "DBL_MAX": "1.7976931348623157e308",
    "DBL_MIN": repr(2.0**-1022),
    "DBL_EPSILON": repr(2.0**-52),
    **dict.fromkeys(("INT_MAX", "INT32_MAX"), "0x7fffffff"),
    **dict.fromkeys(("INT_MIN", "INT32_MIN"), "(-0x7fffffff - 1)"),
    **dict.fromkeys(("UINT_MAX", "UINT32_MAX"), "0xffffffffu"),
    **dict.fromkeys(("LLONG_MAX", "INT64_MAX"), "0x7fffffffffffffffll"),
    **dict.fromkeys(("LLONG_MIN", "INT64_MIN"), "(-0x7fffffffffffffffll - 1)"),
    **dict.fromkeys(("ULLONG_MAX", "UINT64_MAX"), "0xffffffffffffffffull"),
}


class Refusal(Exception):
    """Its arguments are a line, counted from 1, and what is wrong there."""


class _Preprocessor(pcpp.Preprocessor):  # type: ignore[misc]
    def __init__(self) -> None:
        self._work = 0
        super().__init__()
        for name in ("__DATE__", "__TIME__"):  # They would change a kernel from run to run.
            self.undef(name)
        for name, meaning in _MACROS.items():
            self.define(f"{name} {meaning}")

    def on_error(self, file: str, line: int, msg: str) -> NoReturn:
        raise Refusal(line, msg)

    def on_directive_handle(self, directive: Any, *rest: Any) -> Any:
        if directive.value == "include":  # No file is read: the standard headers are built in.
            raise pcpp.OutputDirective(pcpp.Action.IgnoreAndRemove)
        return super().on_directive_handle(directive, *rest)

    def on_directive_unknown(self, directive: Any, toks: Sequence[Any], *rest: Any) -> bool:
        if directive.value not in ("pragma", "warning"):
            text = "".join(token.value for token in toks)
            raise Refusal(directive.lineno, f"the snippet stops at `#{directive.value} {text}`")
        return True

    def evalexpr(self, tokens: list[Any]) -> Any:
        # pcpp shifts Python's integers, which would grow until memory ran out.
        text = "".join(token.value for token in self.expand_macros(list(map(copy.copy, tokens))))
        if re.search(r"<<(?!\s*\d{1,2}\b(?!\s*[-+*]))", text):
            raise Refusal(tokens[0].lineno, "`#if` can shift only by a number below 100")
        return super().evalexpr(tokens)

    def expand_macros(self, tokens: list[Any], expanding_from: Sequence[str] = ()) -> Any:
        if expanding_from:
            self._work += len(tokens)
        if self._work > MOST_EXPANDED:
            problem = f"macros expand past the limit of {MOST_EXPANDED:,} tokens"
            raise Refusal(getattr(self, "linemacro", 1), problem)
        return super().expand_macros(tokens, list(expanding_from))


def preprocessed(text: str, for_cuda: bool = False) -> str:
    if len(text) > LONGEST:
        raise Refusal(1, f"the snippet is longer than the limit of {LONGEST:,} characters")
    preprocessor, line = _Preprocessor(), 1
    if for_cuda:
        preprocessor.define("__CUDA_ARCH__ 750")
    pieces: list[str] = []
    macros: list[str] = []
    try:
        preprocessor.parse(text, "snippet")
        while token := preprocessor.token():
            if token.lineno > line:
                pieces.append("\n" * (token.lineno - line))
                line = token.lineno
            piece = token.value.replace("\\\n", "").replace("\n", " ")
            if _CUDA_ONLY.fullmatch(piece):
                raise Refusal(line, f"`{piece}` needs a compiler for CUDA, and Treadle has none")
            # Where a macro starts or ends, tokens must not join: `-MINUS_ONE` is no decrement.
            macros, before = list(getattr(token, "expanded_from", ())), macros
            pieces.append(f" {piece}" if macros != before else piece)
    except (AssertionError, AttributeError, IndexError, TypeError):  # As for `#ifdef` alone.
        directive = getattr(preprocessor, "lastdirective", None)
        raise Refusal(directive.lineno if directive else line, "a malformed directive") from None
    return "".join(pieces)
