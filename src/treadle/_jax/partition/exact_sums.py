"""Adds the devices' float sums into one array, as if one launch had rounded each cell once.

Each device's launch sums in float64, and so knows its *partial* sum to half a unit in the last
place. Those are split on two grids that all devices share, on which any order of adding is exact.
What is left over bounds the error, and a cell is done if that cannot change its rounding. Then:

- If many cells are in doubt, as with short sums, which often tie, or with float64, each device sums
  again, starting from minus its partial sum. That gives the next 53 bits, or shows there are none.
- The terms of the cells that are left are summed as integers.

Each remedy runs only if some cell needs it.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from treadle._ir.scalars import Scalar
from treadle._jax.partition import collectives
from treadle._jax.partition.calls import Manner, PartCaller, Zeros
from treadle._jax.partition.sum_kernels import kernels_for, words_for

# If over one cell in this many is in doubt, summing all again is cheaper than those in integers.
_MANY = 64
# Integer sums get this many words for each cell of the array, and take turns if that is too few.
_WORDS_FOR_A_CELL = 4
_FEWEST_SLOTS = 256


class Terms(NamedTuple):
    """One device's terms for some cells, which lie along one axis."""

    partial: Any
    residual: Callable[[], Any]
    in_limbs: Callable[[Any, Zeros], Any]  # From each cell's slot, or -1.


class _State(NamedTuple):
    sums: Any
    doubts: Any  # One for each cell that is in doubt, and else zero.
    most: Any  # Of those on any device, so that all take part in the same collectives.


class ExactSums(NamedTuple):
    caller: PartCaller
    type: Scalar
    groups: collectives.Rows  # The devices that add to the same cells.
    everyone: collectives.Rows

    def combined(self, start: Any, terms: Terms) -> Any:
        keys = self._run("survey", terms.partial, start, Zeros(start.shape, np.int32))[-1]
        keys = collectives.greatest(keys, self.groups)
        state = self._attempt(start, keys, terms.partial, None)
        state = lax.cond(
            state.most > len(start) // _MANY,
            lambda: self._attempt(start, keys, terms.partial, terms.residual()),
            lambda: state,
        )
        settle = functools.partial(self._settled, start, terms)
        return lax.while_loop(lambda state: state.most > 0, settle, state).sums

    def _run(self, name: str, *contents: Any, manner: Manner = Manner.PLAIN) -> list[Any]:
        program = getattr(kernels_for(self.type), name)._program(self.caller.settings)
        extents = contents[-1].shape[:1]
        return self.caller.launch(program.with_values_as_arrays(), extents, contents, manner)

    def _attempt(self, start: Any, keys: Any, partial: Any, residual: Any) -> _State:
        is_first = np.zeros(len(self.everyone[0]), np.int32)
        is_first[[group[0] for group in self.groups]] = 1
        headroom = np.int32((len(self.groups[0]) + 1).bit_length() + 1)
        given = partial, residual, start, keys, collectives.own_row(is_first), headroom
        parts = self._run("split", *given, Zeros((len(start), 3), np.float64))[-1]
        outputs = Zeros(start.shape, start.dtype), Zeros(start.shape, np.int32)
        *_, out, doubts = self._run(
            "join", collectives.total(parts, self.groups), start, keys, *outputs
        )
        return self._state(out, doubts)

    def _state(self, sums: Any, doubts: Any) -> _State:
        most = doubts.sum(dtype=np.int32)
        if len(self.groups) > 1:
            most = collectives.greatest(most, self.everyone)
        return _State(sums, doubts, most)

    def _settled(self, start: Any, terms: Terms, state: _State) -> _State:
        out, doubts, _ = state
        words, cells = words_for(self.type), len(start)
        capacity = min(cells, max(_FEWEST_SLOTS, cells * _WORDS_FOR_A_CELL // words))
        turns = lax.associative_scan(lax.add, doubts) - 1
        slots = jnp.where((doubts != 0) & (turns < capacity), turns, -1).astype(np.int32)
        rows = collectives.total(
            _in_planes(terms.in_limbs(slots, Zeros((capacity, words), np.int64))), self.groups
        )
        out = self._run("settle", rows, slots, start, out, manner=Manner.RARE)[-1]
        doubts = jnp.where(slots < 0, doubts, 0)
        return self._state(out, doubts)


def _in_planes(words: Any) -> Any:
    """Joins pairs of words that are 16 bits apart. The last two, which are counts, stay."""
    even, odd = words[:, :-2:2], words[:, 1:-2:2]
    carries = jnp.pad(odd[:, :-1] >> 16, ((0, 0), (1, 0)))
    return jnp.concatenate([even + ((odd & 0xFFFF) << 16) + carries, words[:, -2:]], axis=1)
