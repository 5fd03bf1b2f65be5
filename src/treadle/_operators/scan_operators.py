"""`scan_operator`: a recurrence along one dimension, in every column at once."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from treadle._fields import expressions, layout
from treadle._fields.domains import Dimension, Domain, check_dimensions
from treadle._fields.expressions import Branched, Expression, Scan, Scanned, State
from treadle._fields.field import Field, operand
from treadle._fields.lazy import Lazy
from treadle._operators import trees
from treadle._operators.field_operators import FieldOperator

_MOST_PATHS = 64
_MOST_WIDENINGS = 8


class ScanOperator(FieldOperator):
    """See `scan_operator`."""

    def __init__(self, definition: Callable[..., Any], axis: Dimension, forward: bool, init: Any):
        super().__init__(definition)
        self.axis, self.forward, self.init = axis, forward, init
        self._fingerprinted_ = definition, *trees.leaves(init)

    def _evaluate(self, arguments: Sequence[Any], named: dict[str, Any]) -> Any:
        fields = [x for x in trees.leaves((arguments, named)) if isinstance(x, Field)]
        if not any(self.axis in field.domain.dims for field in fields):
            raise ValueError(f"`{self._name}` scans along {self.axis}, which no argument has.")
        firsts = trees.leaves(self.init)
        common = layout.intersection([x.domain for x in (*fields, *firsts) if isinstance(x, Field)])
        if not common[self.axis].unit_range.is_finite():
            raise ValueError(f"{self.axis} is unbounded in {common}, so it cannot be scanned.")
        column = _Columns(common, layout.namespace(*[field.ndarray for field in fields]))
        given = trees.mapped(
            lambda x: x._on(common) if isinstance(x, Field) else x, (arguments, named)
        )
        # A number in `init` takes the type and the components of what the body makes of it.
        floats = [
            x.dtype for x in fields if np.issubdtype(x.dtype, np.inexact) or x.dtype.kind == "V"
        ]
        smallest = min(floats, key=lambda dtype: dtype.itemsize, default=None)
        starts = [column.spread(x, smallest if type(x) is float else None) for x in firsts]
        for _ in range(_MOST_WIDENINGS):
            states = [State(self, start) for start in starts]
            steps = self._steps(column, states, given)
            pairs = [column.alike(*each) for each in zip(states, steps, strict=True)]
            if all(state is pair[0] for state, pair in zip(states, pairs, strict=True)):
                break
            starts = [
                column.spread(x, like.dtype, like.shape)
                for x, (like, _) in zip(firsts, pairs, strict=True)
            ]
        else:
            raise TypeError(f"The state of `{self._name}` has other types after each step.")
        shape, axis = layout.stored_shape(common), common.dim_index(self.axis)
        scan = Scan(shape, axis, self.forward, dict(pairs))
        return trees.refilled(self.init, [column.field(Scanned(scan, state)) for state in states])

    def _steps(self, column: "_Columns", states: Sequence[State], given: Any) -> list[Expression]:
        """The next state. The body runs once for each way that its `if`s can go."""
        carry, runs = trees.refilled(self.init, map(column.field, states)), 0

        def explore(choices: list[bool]) -> list[Any]:
            nonlocal runs
            if (runs := runs + 1) > _MOST_PATHS:
                raise ValueError(self._too_many_paths())
            known, conditions = len(choices), list[Expression]()

            def decide(condition: Expression) -> bool:
                conditions.append(condition)
                if len(conditions) > _MOST_PATHS:
                    raise ValueError(self._too_many_paths())
                choices.extend([True] * (len(conditions) - len(choices)))
                return choices[len(conditions) - 1]

            with _deciding(decide):
                returned = self.definition(carry, *given[0], **given[1])
            results = trees.leaves(returned)
            if len(results) != len(states):
                raise TypeError(
                    f"`{self._name}` returns {len(results)} values, but `init` has {len(states)}."
                )
            for depth in reversed(range(known, len(conditions))):
                others, branch = explore([*choices[:depth], False]), conditions[depth]
                results = list(
                    map(functools.partial(column.branched, branch), states, results, others)
                )
            return results

        return list(map(column.typed_like, explore([]), states))

    def _too_many_paths(self) -> str:
        return f"The `if`s of `{self._name}` make over {_MOST_PATHS} paths. Use `where` for some."


class _Columns:
    """Values on the whole of a scan's domain."""

    def __init__(self, domain: Domain, xp: Lazy) -> None:
        self._domain, self._xp = domain, xp

    def field(self, expression: Expression) -> Field:
        return Field._over(self._domain, expression, expression.shape[self._domain.ndim :])

    def spread(self, value: Any, dtype: Any = None, shape: Any = None) -> Expression:
        field = operand(value)
        if field._mask_keys:
            raise ValueError(
                "A scan's state has missing neighbours. Use `filled()`, or reduce them."
            )
        layout.check_covers(field.domain, self._domain)
        components = field._components if shape is None else shape[self._domain.ndim :]
        array = self._xp.asarray(field._aligned(self._domain, components), dtype)
        return self._xp.broadcast_to(array, layout.stored_shape(self._domain) + components)

    def typed_like(self, value: Any, model: Expression) -> Expression:
        is_number = type(value) in (bool, int, float)
        return self.spread(value, self._xp.result_type(model, value) if is_number else None)

    def alike(self, a: Expression, b: Expression) -> tuple[Any, Any]:
        """With one type and shape. One that has those already is returned as it is."""
        dtype, shape = self._xp.result_type(a, b), max(a.shape, b.shape, key=len)
        first, second = (
            x if (x.dtype, x.shape) == (dtype, shape) else self.spread(self.field(x), dtype, shape)
            for x in (a, b)
        )
        return first, second

    def branched(self, condition: Expression, state: State, if_true: Any, if_false: Any) -> Field:
        a, b = self.alike(self.typed_like(if_true, state), self.typed_like(if_false, state))
        if condition.shape not in ((), layout.stored_shape(self._domain)):
            raise ValueError("A condition in a scan must be on the domain of the scan's arguments.")
        test = self.field(condition) if condition.shape else condition
        return self.field(Branched(self.spread(test, bool, a.shape), a, b))


@contextlib.contextmanager
def _deciding(decide: Callable[[Expression], bool]) -> Iterator[None]:
    token = expressions.deciding.set(decide)
    try:
        yield
    finally:
        expressions.deciding.reset(token)


def scan_operator(
    definition: Callable[..., Any] | None = None,
    /,
    *,
    axis: Dimension,
    forward: bool = True,
    init: Any = 0.0,
) -> Any:
    """Makes a recurrence along `axis` into an operator on whole fields, as in gt4py.

    The function takes the state and then each argument's value in one cell, and returns the next
    state. It may use `if`. The operator takes just the arguments, and returns the state after each
    step, on the intersection of their domains.

    Args:
        forward: Whether to go up the coordinates, or down.
        init: The state before the first step: a number, a field without `axis`, or a tuple of them.
    """
    check_dimensions([axis])
    if not trees.leaves(init):
        raise ValueError("`init` must hold at least one value.")
    if definition is None:
        return functools.partial(scan_operator, axis=axis, forward=forward, init=init)
    if not callable(definition):
        raise TypeError(f"`scan_operator` decorates a function, not {definition!r}.")
    return ScanOperator(definition, axis, bool(forward), init)
