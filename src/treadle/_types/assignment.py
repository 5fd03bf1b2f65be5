"""Tells `m[0][1] = x` from `row = m[0]`, so that the first can change `m`, as it does in a kernel.

Python evaluates `m[0]` alike in both. But it notes the columns that each instruction came from, and
in the first, `m[0]` starts where the target of a store does.
"""

import dis
from types import CodeType, FrameType

_STORES = {dis.opmap.get(name) for name in ("STORE_SUBSCR", "STORE_SLICE", "STORE_ATTR")}
_MOST_KEPT = 256

# By id, since hashing code is slow. Each entry keeps its code alive.
_known: dict[int, tuple[CodeType, frozenset[int]]] = {}


def is_in_target(frame: FrameType) -> bool:
    """Whether a part of the value that `frame` is asking for will be assigned to."""
    code = frame.f_code
    if (entry := _known.get(id(code))) is None:
        if len(_known) >= _MOST_KEPT:
            _known.clear()
        entry = _known[id(code)] = code, _offsets_in_targets(code)
    return frame.f_lasti in entry[1]


def _offsets_in_targets(code: CodeType) -> frozenset[int]:
    starts = [(line, column) for line, _, column, _ in code.co_positions()]
    pairs = zip(code.co_code[::2], starts, strict=False)
    targets = {start for opcode, start in pairs if opcode in _STORES and None not in start}
    return frozenset(2 * k for k, start in enumerate(starts) if start in targets)
