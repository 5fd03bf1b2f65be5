"""Lets a large program start on unoptimised code, while other threads optimise it.

A draft and its final code come from the same LLVM text, so they have the same lanes, checks and
roundings. A plan enters the draft through a *switch*, a jump to an address in memory. So whatever
holds the plan gets the final code when that address changes, even part-way through a launch.
"""

import ctypes
import time
from collections.abc import Callable, Sequence

from treadle import _logs, config
from treadle._llvm import background, jit
from treadle._llvm.target import Target
from treadle._pipeline.linking import PLANNER

# The lines of LLVM's text that a program waits for the optimiser to get through: about 0.4 s.
# So a program of a few small kernels never meets a draft. The allowance returns over a minute.
_ALLOWANCE, _SECONDS_TO_RETURN = 5_000, 60.0
# A program that keeps making kernels must not outrun the optimiser for good.
_LONGEST_BACKLOG = 256

_left, _counted_at = float(_ALLOWANCE), 0.0


def is_worth_a_draft(text: str) -> bool:
    """If not, the text is charged to the allowance. The caller holds `compiling`."""
    global _left, _counted_at
    if not config.draft_code or background.backlog() >= _LONGEST_BACKLOG:
        return False
    now, lines = time.monotonic(), text.count("\n")
    returned = _ALLOWANCE * (now - _counted_at) / _SECONDS_TO_RETURN
    _left, _counted_at = min(_left + returned, _ALLOWANCE), now
    if lines > _left:
        return True
    _left -= lines
    return False


def draft_code(text: str, symbols: Sequence[str], target: Target) -> bytes:
    return jit.draft_object_code(text + "".join(map(_switch, symbols)), target)


def _switch(symbol: str) -> str:
    result, params = "i32", "ptr %args, i64 %begin, i64 %end, ptr %worker"
    call, leave = "%status = musttail call i32", "ret i32 %status"
    if symbol == PLANNER:
        result, params = "void", "ptr %args, i32 %workers, ptr %results"
        call, leave = "musttail call void", "ret void"
    return f"""
@{symbol}_address = global ptr @{symbol}, align 8
define {result} @{symbol}_switch({params}) nounwind {{
  %code = load atomic ptr, ptr @{symbol}_address acquire, align 8
  {call} %code({params})
  {leave}
}}
"""


class Draft:
    """Loads what `draft_code` made, and has `final` called on another thread. It gives the
    addresses of the switches."""

    def __init__(
        self, name: str, code: bytes, symbols: Sequence[str], final: Callable[[], bytes]
    ) -> None:
        own = [f"{symbol}_{part}" for symbol in symbols for part in ("address", "switch")]
        # The draft stays loaded to the end, since a launch may still be in it.
        self._draft = jit.load(code, own)

        def replace() -> None:
            try:
                self._final = jit.load(final(), symbols)
            except Exception as error:
                message = f"kernel `{name}` stays unoptimised, and so slow: {error}"
                _logs.warn(message, RuntimeWarning, stacklevel=1)
                return
            for symbol in symbols:
                address = ctypes.c_void_p.from_address(self._draft[f"{symbol}_address"])
                address.value = self._final[symbol]

        background.Job(name, replace, is_urgent=False)

    def __getitem__(self, symbol: str) -> int:
        return self._draft[f"{symbol}_switch"]


def finish_compiling() -> None:
    """Wait until every kernel that has been launched runs optimised code.

    A large program starts on drafts, which are slower. Call this before timing it.
    """
    background.finish()
