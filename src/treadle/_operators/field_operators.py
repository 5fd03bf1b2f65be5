"""`field_operator`: traces a function of fields, and remembers what it came to."""

import copy
import functools
import inspect
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from treadle import _arrays
from treadle._arrays.labelled import holds_our_array
from treadle._fields.domains import Domain, domain
from treadle._fields.expressions import Expression, Given
from treadle._fields.field import Field
from treadle._fields.lazy import NeedsJax, lifted
from treadle._operators import fingerprints, running, trees
from treadle._operators.planning import Result
from treadle._pipeline.report import Report
from treadle._types.importing import is_importable
from treadle._types.jax_values import is_jax_array
from treadle._types.pytrees import has_x64
from treadle._types.redefinitions import Redefinable

_MOST_TRACES = 32
_OPTIONS = "out", "domain", "offset_provider"


class _Trace(NamedTuple):
    library: Any
    arguments: list[Expression]
    plan: running.Plan
    returned: Any  # Its fields hold expressions.


class FieldOperator(Redefinable):
    """A function of fields that runs as fused kernels. See `field_operator`."""

    def __init__(self, definition: Callable[..., Any]) -> None:
        functools.update_wrapper(self, definition)
        self.definition = definition
        self._fingerprinted_: Any = definition
        self._name = getattr(definition, "__name__", "operator")
        self._options = [x for x in _OPTIONS if x not in inspect.signature(definition).parameters]
        self._traces: dict[Hashable, _Trace] = {}
        self._last: list[running.Step] | None = None

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        options = {name: named.pop(name) for name in self._options if name in named}
        out, given = options.get("out"), (arguments, named)
        region = domain(options["domain"]) if options.get("domain") is not None else None
        fields = [leaf for leaf in trees.leaves(given) if isinstance(leaf, Field)]
        targets = None if out is None else [_target(each, region) for each in trees.leaves(out)]
        regions = tuple(x.domain for x in targets) if targets is not None else region
        arrays = [array for field in fields for array in _arrays_of(field)]
        if any(isinstance(array, Expression) for array in arrays):
            if targets is not None:
                raise TypeError("`out` is for a call from outside any operator. Use the result.")
            return self._restricted(self._evaluate(arguments, named), regions)
        trace = self._trace_for(given, regions, arrays)
        self._last = trace.plan.steps
        into = [None if holds_our_array(x) else x.ndarray for x in targets or ()]
        values = running.run(
            trace.plan, trace.library, dict(zip(trace.arguments, arrays, strict=True)), into
        )
        computed = iter(values)
        returned = trees.mapped(
            functools.partial(_replaced, Expression, lambda _: next(computed)), trace.returned
        )
        if targets is None:
            return returned
        for target, field in zip(targets, trees.leaves(returned), strict=True):
            if holds_our_array(target):
                _arrays.copy(target, field)
            elif field.ndarray is not target.ndarray:
                target[...] = field
        return out

    def explain(self) -> str:
        """The kernels of the last call, each with its source and its own `explain()`."""
        if self._last is None:
            return Report(f"field operator `{self._name}` has not been called")
        count = len(self._last)
        noun = "kernel" if count == 1 else "kernels"
        lines = [f"field operator `{self._name}`, as {count} {noun}"]
        for launched, _, function in self._last:
            lines += f"\nover {launched.extents}:", inspect.getsource(launched.kernel.func)
            lines.append(launched.kernel.explain())
            lines += ["then a function that kernels lack, on its outputs"] if function else []
        return Report("\n".join(lines))

    def _become(self, new: "FieldOperator") -> bool:
        vars(self).update(vars(new), _traces={})
        return True

    def __reduce_ex__(self, protocol: Any) -> Any:
        """By name, as a function is, if any process would find it. Otherwise without its traces."""
        if hasattr(self, "__qualname__") and is_importable(self):
            return self.__qualname__
        return object.__new__, (type(self),), {**vars(self), "_traces": {}, "_last": None}

    def __repr__(self) -> str:
        return f"<field operator {self._name}>"

    def _evaluate(self, arguments: Sequence[Any], named: dict[str, Any]) -> Any:
        return self.definition(*arguments, **named)

    def _trace_for(self, given: Any, regions: Any, arrays: Sequence[Any]) -> _Trace:
        leaves = trees.leaves(given)
        is_jax = any(map(is_jax_array, (*arrays, *leaves)))
        try:
            described = *map(fingerprints.of_argument, leaves), fingerprints.of_function(self)
            key = trees.outline(given), regions, is_jax and has_x64(), *described
        except fingerprints.Changeable:
            key = None
        if trace := self._traces.get(key):
            return trace
        try:
            trace = self._trace(sys.modules["jax"].numpy if is_jax else np, given, regions)
        except NeedsJax:
            return self._trace(sys.modules["jax"].numpy, given, regions)
        if key is not None and not _holds_arrays(trace):
            self._traces = dict([*self._traces.items(), (key, trace)][-_MOST_TRACES:])
        return trace

    def _trace(self, library: Any, given: Any, regions: Any) -> _Trace:
        arguments: list[Expression] = []

        def stand_in(field: Any) -> Any:
            def lift(array: Any) -> Expression:
                model = lifted(library, array[None] if isinstance(array, np.ndarray) else array)
                shape = array.shape if isinstance(array, np.ndarray) else model.shape
                arguments.append(
                    Given(library, None, shape, model.dtype, len(shape) - field.domain.ndim)
                )
                arguments[-1].weak_type = model.weak_type
                return arguments[-1]

            return _replaced(object, lift, field)

        returned = self._restricted(self._evaluate(*trees.mapped(stand_in, given)), regions)
        results = [
            Result(array, field.domain)
            for field in trees.leaves(returned)
            if isinstance(field, Field)
            for array in _arrays_of(field)
            if isinstance(array, Expression)
        ]
        if any(isinstance(leaf, Expression) for leaf in trees.leaves(returned)):
            raise TypeError(f"`{self._name}` must return fields, and not their `.ndarray`.")
        return _Trace(library, arguments, running.plan_for(self._name, results), returned)

    def _restricted(self, returned: Any, regions: Domain | tuple[Domain, ...] | None) -> Any:
        """To a domain, or to one for each field."""
        if regions is None:
            return returned
        fields = trees.leaves(returned)
        if not all(isinstance(field, Field) for field in fields):
            raise TypeError(f"`{self._name}` must return only fields, to have `out` or `domain`.")
        if isinstance(regions, Domain):
            parts = [
                field[Domain(*(x for x in regions if x.dim in field.domain.dims))]
                for field in fields
            ]
        elif len(regions) != len(fields):
            raise ValueError(
                f"`{self._name}` returns {len(fields)} fields, and `out` has {len(regions)}."
            )
        else:
            parts = [field._on(region) for field, region in zip(fields, regions, strict=True)]
        return trees.refilled(returned, parts)


def field_operator(definition: Callable[..., Any] | None = None, /) -> Any:
    """Compiles a function of fields to kernels, which compute only what its results need.

    It gives what the function does, on NumPy's fields or JAX's, and under every transformation.
    Arguments and results may be nested in tuples, lists, dicts, dataclasses and structs. As in
    gt4py, a call may also give:

        domain: The part of the results that is wanted.
        out: NumPy fields to write the results to, on their own domains or on `domain`.
    """
    if definition is None:
        return field_operator
    if not callable(definition):
        raise TypeError(f"`field_operator` decorates a function, not {definition!r}.")
    return FieldOperator(definition)


def _arrays_of(field: Field) -> Iterator[Any]:
    yield field._held()
    if field._mask_keys:
        yield field._mask


def _replaced(kind: type, function: Callable[[Any], Any], field: Any) -> Any:
    """A field with those of its arrays replaced that are of this kind. Anything else stays."""
    if not isinstance(field, Field):
        return field
    made = copy.copy(field)
    arrays = [function(x) if isinstance(x, kind) else x for x in _arrays_of(field)]
    vars(made).update(zip(("ndarray", "_mask"), arrays, strict=False))
    return made


def _target(field: Any, region: Domain | None) -> Any:
    if holds_our_array(field):
        return field if region is None else field[region]
    if not (isinstance(field, Field) and isinstance(field.ndarray, np.ndarray)) or field._mask_keys:
        raise TypeError(
            "`out` takes NumPy fields without missing neighbours. JAX's cannot change, so for "
            "those use the result."
        )
    if not field.ndarray.flags.writeable:
        raise ValueError(f"`out` has a field on {field.domain} that is read-only.")
    return field if region is None else field[region]


def _holds_arrays(trace: _Trace) -> bool:
    """Any that the function made or found by itself, which a later call should not share."""
    inputs = [x for step in trace.plan.steps for x in step.launch.inputs]
    fields = [leaf for leaf in trees.leaves(trace.returned) if isinstance(leaf, Field)]
    arrays = [*inputs, *[array for field in fields for array in _arrays_of(field)]]
    return any(
        not isinstance(x, Expression) or getattr(x, "array", None) is not None for x in arrays
    )
