"""The function that `jax_callable` returns."""

import collections
import copy
import functools
import inspect
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import jax

from treadle import _logs, _settings
from treadle._fields.domains import Domain
from treadle._fields.field import Field
from treadle._frontend.function import registrations
from treadle._jax import outside, resources
from treadle._jax.adapter import taken_apart, updated
from treadle._jax.callables import attempts, call
from treadle._jax.callables.callback import call_back
from treadle._jax.callables.function import TracedFunction
from treadle._jax.callables.mistakes import check_results, rebound_results
from treadle._jax.callables.structs import flat_signature, taking_leaves, with_labels
from treadle._jax.callables.tracer import NeedsHost, Placeholder, Recording
from treadle._jax.labels import domains_of, labelled
from treadle._jax.operands import check_x64, to_operand
from treadle._jax.shapes import ShapesByName, extents_of, infer_shapes, parse_output_dims
from treadle._jax.signature import Role, Signature, assign_roles
from treadle._jax.wrapper import check_vmap_method, python_signature
from treadle._pipeline import Parameter
from treadle._pipeline.placement import array_of
from treadle._runtime.resources import Resource, alive
from treadle._settings import Settings
from treadle._trace.nodes import written_in
from treadle._types import (
    INT_TYPES,
    SCALAR_TYPES,
    ArrayType,
    canonical_type,
    is_generic,
    is_struct_type,
    plain_number,
)
from treadle._types.conversion import COMPLAINTS, as_value, restated
from treadle._types.pytrees import has_x64

instances: "weakref.WeakSet[JaxCallable]" = weakref.WeakSet()


class _Compiled(NamedTuple):
    run: Callable[..., list[Any]]
    recording: Recording
    domains: list[Domain | None]  # Of the results.
    settings: Settings
    rules: int  # When the other fields were last found to hold.


class JaxCallable:
    """Runs a function on JAX arrays, and returns a list of its in-out arguments and outputs."""

    def __init__(
        self,
        function: Callable[..., object],
        declared: Signature,
        output_dims: Any,
        may_trace: bool,
        graph_cache_max: int | None,
        has_side_effect: bool | None,
    ) -> None:
        self._declared, self._function = declared, taking_leaves(function, declared)
        self._rebound = rebound_results(function, declared)
        self._signature = signature = flat_signature(declared)
        self._output_dims = () if output_dims is None else parse_output_dims(signature, output_dims)
        self._may_trace, self._has_side_effect = may_trace, has_side_effect
        self.graph_cache_max = graph_cache_max
        self._cache: collections.OrderedDict[object, _Compiled] = collections.OrderedDict()
        self._lock = threading.RLock()
        self._has_warned = False
        self.__name__ = self.__qualname__ = signature.name
        python = python_signature(declared)
        kept = [p for p in python.parameters.values() if p.name != "launch_dims"]
        self.__signature__ = python.replace(parameters=kept)
        instances.add(self)

    @property
    def graph_cache_size(self) -> int:
        """The number of traces that are kept."""
        return len(self._cache)

    def _clear(self) -> None:
        with self._lock:
            self._cache.clear()

    def __call__(
        self, /, *args: Any, output_dims: Any = None, vmap_method: str | None = None, **kwargs: Any
    ) -> list[Any]:
        signature = self._signature
        check_vmap_method(vmap_method)
        for parameter in signature.outputs:
            check_x64(parameter.type.dtype._numpy_, signature.blame(parameter))
        declared = self._declared
        passed = list(zip(declared.passed, declared.arrange(args, kwargs), strict=True))
        values = dict(leaf for each in passed for leaf in taken_apart(declared, *each))
        pairs = [self._classified(each, values[each.name]) for each in signature.passed]
        operands, given = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        stated = self._output_dims
        if output_dims is not None:
            stated += parse_output_dims(signature, output_dims)
        results = self._run(operands, given, stated)
        names = [name for name in signature.results if values.get(name, True) is not None]
        returned = dict(zip(names, results, strict=True))
        structs = {p.name: value for p, value in passed if is_struct_type(p.type)}
        return [
            updated(structs[name], name, returned) if name in structs else returned[name]
            for name in declared.results
        ]

    def _run(self, operands: list[Any], given: list[Any], stated: ShapesByName) -> list[Any]:
        key = tuple(map(_key, given)), stated, has_x64()
        with self._lock:
            compiled = self._cache.get(key)
            if compiled is None or (compiled.settings, compiled.rules) != (
                _settings.in_force,
                registrations.count,
            ):
                compiled = self._cache[key] = self._compile(given, stated, compiled)
            self._cache.move_to_end(key)
            while self.graph_cache_max is not None and len(self._cache) > self.graph_cache_max:
                self._cache.popitem(last=False)
        for id in compiled.recording.built:
            if resource := alive.get(id):
                resource._entry.mark_moved()
        results = compiled.run(*operands)
        # The caller may use what a callback writes next.
        for result in results if compiled.recording.refusal else ():
            if not isinstance(result, jax.core.Tracer):
                jax.block_until_ready(result)  # type: ignore[no-untyped-call]
        return list(map(labelled, results, compiled.domains))

    def _classified(self, parameter: Parameter, value: Any) -> tuple[Any, Any]:
        """The operand if there is one, and what the function gets as it is traced."""
        type, blame = parameter.type, self._signature.blame(parameter)
        if isinstance(value, Resource):
            return resources.taken_apart(value, type, blame)
        if isinstance(type, ArrayType):
            if value is None and parameter.name in self._declared.results:
                raise TypeError(f"{blame}: an in-out argument cannot be None; pass an array")
            if value is None:
                return None, None
            domain = value.domain if isinstance(value, Field) else None
            plain = value if domain is None else array_of(value, parameter, blame)
            operand = to_operand(plain, type, blame)
            return operand, Placeholder(operand.shape[: type.ndim], domain)
        if isinstance(value, Field):
            array_of(value, parameter, blame)  # It says what is wrong.
        if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(value)):
            return to_operand(value, type, blame), Placeholder(None)
        # A number is not cut to its annotation, as it would not be if Python called the function.
        if type in INT_TYPES and value.__class__ is int:
            return None, value
        try:
            converted = as_value(value, type)
        except COMPLAINTS as error:
            raise restated(error, blame) from None
        if type not in SCALAR_TYPES:
            return None, copy.copy(converted)
        return None, _number(value, converted)

    def _compile(self, passed: list[Any], stated: ShapesByName, old: _Compiled | None) -> _Compiled:
        """`old` is from before a change of settings or rules. Its trace serves if the kernels are
        as they were, since a new one would read Python's state again."""
        signature, rules, settings = self._signature, registrations.count, _settings.in_force
        if old is not None and not _is_current(old.recording):
            old = None
        if old is not None and old.settings == settings:
            return old._replace(rules=rules)
        shapes = [each.shape if isinstance(each, Placeholder) else None for each in passed]
        if not stated and not any(shapes):
            raise ValueError(
                f"`{signature.name}` has no input array to take its outputs' shapes from; give "
                "`output_dims`"
            )
        if any(jax.export.is_symbolic_dim(extent) for shape in shapes for extent in shape or ()):
            raise NotImplementedError(
                f"`{signature.name}` got the shapes {shapes}, but only batch axes can be symbolic; "
                "map over that axis with `jax.vmap`"
            )
        given = [*passed, *self._outputs(passed, shapes, stated)]
        function = with_labels(self._function, given)
        made = self._record(function, given) if old is None else old.recording
        check_results(signature, made, self._rebound)
        run: Any
        if made.refusal:
            why = NeedsHost(
                made.refusal.reason, made.refusal.has_side_effect or bool(self._has_side_effect)
            )
            run = functools.partial(call_back, function, signature, given, why)
        else:
            arguments = [x for each in made.parameters[: len(signature.passed)] for x in each]
            arguments += *made.outside, *filter(None, [made.clock])
            results = attempts.results_of(signature, made)
            whole = TracedFunction(
                signature.name, made.steps, arguments, results, settings, self._has_side_effect
            )
            run = functools.partial(_run_trace, whole, made)
        run.__name__ = signature.name
        pairs = zip(given, signature.roles, strict=True)
        domains = [x.domain for x, role in pairs if role is not Role.INPUT and x is not None]
        return _Compiled(jax.jit(run), made, domains, settings, rules)

    def _outputs(
        self, passed: list[Any], shapes: list[Any], stated: ShapesByName
    ) -> list[Placeholder]:
        signature = self._signature
        plain = tuple((name, extents_of(dims)) for name, dims in stated)
        _, found = infer_shapes(signature, shapes, None, plain)
        domains = [each.domain if isinstance(each, Placeholder) else None for each in passed]
        labels = dict(domains_of(signature, shapes, domains, None, stated, 0)[1])
        return list(map(Placeholder, found, map(labels.get, signature.outputs)))

    def _record(self, function: Callable[..., object], given: list[Any]) -> Recording:
        if not self._may_trace:
            return Recording(refusal=NeedsHost("`graph_mode` is NONE"))
        made = attempts.trace(function, self._signature, given)
        if made.refusal:
            made = Recording(refusal=made.refusal)
            self._warn_of_callback(made.refusal)
        return made

    def _warn_of_callback(self, refusal: Any) -> None:
        if not self._has_warned:
            message = (
                f"`{self.__name__}` will run through a Python callback, which can be over ten "
                f"times slower and has no derivatives, because {refusal.reason}; change that, or "
                "ask for the callback with graph_mode=JaxCallableGraphMode.NONE"
            )
            _logs.warn_explicit(message, RuntimeWarning, *refusal.where)
            self._has_warned = True

    def __repr__(self) -> str:
        return f"<jax_callable {self.__name__}>"


def _run_trace(whole: TracedFunction, made: Recording, *operands: Any) -> list[Any]:
    """There is an operand for each passed parameter: None if it is static or absent."""
    given = jax.tree.leaves(operands)
    values = dict(zip(whole.arguments, given, strict=False))
    # XLA would have to copy an in-out argument that the call passed on unchanged.
    written = written_in(whole.steps)
    function = whole.only_for(tuple(x in written or x not in values for x in whole.results))
    for buffer in function.arguments:
        if buffer is made.clock:
            programs = [launch.program for launch in function.launches]
            values[buffer] = outside.read_clock(function.name, made.fixes_id, programs, given)
        elif buffer in made.outside:
            values[buffer] = outside.read(function.name, made.outside[buffer], given)
    results = call.bind(function, [values[buffer] for buffer in function.arguments])
    values.update(zip(function.results, results, strict=True))
    return [values[buffer] for buffer in whole.results]


def _is_current(made: Recording) -> bool:
    return all(kernel._program() == program for kernel, program in made.programs.items())


def _number(given: Any, converted: Any) -> Any:
    number: Any = plain_number(given)
    return float(number) if isinstance(converted.value, float) else converted.value


def _key(argument: Any) -> object:
    """By bits, since 0.0 equals -0.0 and a NaN equals nothing."""
    if isinstance(argument, Placeholder) and argument.domain is not None:
        return argument, argument.domain._ticks
    if isinstance(argument, float):
        return argument.hex()
    return argument._data.tobytes() if hasattr(argument, "_data") else argument


def signature_of(
    function: Any, num_outputs: int, in_out_argnames: Iterable[str] | None, scope: Mapping[str, Any]
) -> Signature:
    """Annotations that were kept as text may name anything in `scope`."""
    name = getattr(getattr(function, "func", function), "__name__", "callable")
    try:
        declared = inspect.signature(function, eval_str=True, locals=dict(scope)).parameters
    except NameError as error:
        raise TypeError(f"cannot evaluate the annotations of `{name}`: {error}") from None
    parameters = []
    for each in declared.values():
        if each.kind is each.KEYWORD_ONLY and each.default is not each.empty:
            continue
        if each.kind not in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            raise TypeError(f"`{name}` cannot take `{each}`; give it plain parameters")
        type = None if each.annotation is each.empty else canonical_type(each.annotation)
        if type is None or is_generic(type):
            raise TypeError(
                f"`{name}`, parameter `{each.name}`: it needs a concrete type; annotate it as in "
                f"`{each.name}: float` or `{each.name}: wp.array(dtype=wp.vec3)`"
            )
        parameters.append(Parameter(each.name, type))
    return assign_roles(name, tuple(parameters), num_outputs, in_out_argnames)
