"""A Python function that launches kernels, as a function of a framework's arrays."""

import abc
import collections
import copy
import inspect
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from treadle import _logs, _settings
from treadle._fields.domains import Domain
from treadle._fields.field import Field
from treadle._frontend.function import registrations
from treadle._functional import resources
from treadle._functional.callables import attempts
from treadle._functional.callables.function import TracedFunction
from treadle._functional.callables.leaves import flat_signature, taking_leaves, with_labels
from treadle._functional.callables.mistakes import check_results, rebound_results, unwrapped
from treadle._functional.callables.tracer import NeedsHost, Placeholder, Recording
from treadle._functional.framework import Framework
from treadle._functional.labels import domains_of, labelled
from treadle._functional.options import check_vmap_method
from treadle._functional.shapes import ShapesByName, extents_of, infer_shapes, parse_output_dims
from treadle._functional.signature import Role, Signature, assign_roles
from treadle._functional.structs import leaves_of, results_from
from treadle._functional.wrapper import Function
from treadle._pipeline import Parameter
from treadle._pipeline.placement import array_of
from treadle._runtime.resources import Resource, alive
from treadle._settings import Settings
from treadle._types import (
    INT_TYPES,
    SCALAR_TYPES,
    ArrayType,
    canonical_type,
    is_generic,
    plain_number,
    redefinitions,
)
from treadle._types.conversion import COMPLAINTS, as_value, restated

instances: "weakref.WeakSet[CallableFunction]" = weakref.WeakSet()


class _Compiled(NamedTuple):
    run: Function
    recording: Recording
    domains: list[Domain | None]  # Of the results.
    settings: Settings
    rules: int  # When the other fields were last found to hold.


class CallableFunction(abc.ABC):
    """Runs a function, and returns a list of its in-out arguments and outputs."""

    framework: ClassVar[Framework]

    def __init__(
        self,
        function: Callable[..., object],
        declared: Signature,
        output_dims: Any,
        may_trace: bool,
        graph_cache_max: int | None,
        has_side_effect: bool | None,
    ) -> None:
        self._arguments = function, declared, output_dims, may_trace
        self._declared, self._function = declared, taking_leaves(function, declared)
        self._unwrapped = unwrapped(function)
        self._signature = signature = flat_signature(declared)
        self._output_dims = () if output_dims is None else parse_output_dims(signature, output_dims)
        self._may_trace, self._has_side_effect = may_trace, has_side_effect
        self.graph_cache_max = graph_cache_max
        self._cache: collections.OrderedDict[object, _Compiled] = collections.OrderedDict()
        self._lock = threading.RLock()
        self._has_warned = self._is_outdated = False
        self.__name__ = self.__qualname__ = signature.name
        self.__signature__ = declared.for_python("output_dims", "vmap_method")
        instances.add(self)

    @abc.abstractmethod
    def _runner_of_trace(self, function: TracedFunction, made: Recording) -> Function:
        """It takes an operand for each passed parameter: None if that is static or absent, and a
        list for a resource. The function's further arguments are what `made` reads from outside."""

    @abc.abstractmethod
    def _runner_on_host(
        self, function: Callable[..., object], given: Sequence[Any], why: NeedsHost
    ) -> Function:
        """It takes the same."""

    def _mode(self) -> object:
        """Any state of the framework's that a runner depends on."""
        return None

    def _placeholder_shape(self, shape: Sequence[Any], blame: str) -> tuple[int, ...]:
        self.framework.check_symbols(f"{blame}: its shape", shape)
        return tuple(map(int, shape))

    @property
    def graph_cache_size(self) -> int:
        """The number of traces that are kept."""
        return len(self._cache)

    def _clear(self) -> None:
        with self._lock:
            self._cache.clear()

    def defined_again(self, name: redefinitions.Name) -> None:
        """A later cell has replaced a kernel that some trace launches."""
        self._is_outdated = True
        registrations.count += 1

    def __call__(
        self, /, *args: Any, output_dims: Any = None, vmap_method: str | None = None, **kwargs: Any
    ) -> list[Any]:
        signature = self._signature
        check_vmap_method(vmap_method)
        for parameter in signature.outputs:
            self.framework.check_element(parameter.type.dtype._numpy_, signature.blame(parameter))
        declared = self._declared
        arguments = declared.arrange(args, kwargs)
        values = leaves_of(declared, declared.passed, arguments)
        pairs = [self._classified(each, values[each.name]) for each in signature.passed]
        operands, given = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        stated = self._output_dims
        if output_dims is not None:
            stated += parse_output_dims(signature, output_dims)
        results = self._run(operands, given, stated)
        names = [name for name in signature.results if values.get(name, True) is not None]
        returned = dict(zip(names, results, strict=True))
        return results_from(declared, declared.passed, arguments, returned)

    def _run(self, operands: list[Any], given: list[Any], stated: ShapesByName) -> list[Any]:
        # `%autoreload` replaces a function's code in place.
        code = getattr(self._unwrapped, "__code__", None)
        key = tuple(map(_key, given)), stated, self._mode(), code
        with self._lock:
            if self._is_outdated:
                self._is_outdated = False
                self._cache.clear()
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
        return list(map(labelled, compiled.run(*operands), compiled.domains))

    def _classified(self, parameter: Parameter, value: Any) -> tuple[Any, Any]:
        """The operand if there is one, and what the function gets as it is traced."""
        type, blame = parameter.type, self._signature.blame(parameter)
        framework = self.framework
        if isinstance(value, Field):
            framework.check_fields(blame)
        if isinstance(value, Resource):
            return resources.taken_apart(framework, value, type, blame)
        if isinstance(type, ArrayType):
            if value is None and parameter.name in self._declared.results:
                raise TypeError(f"{blame}: an in-out argument cannot be None; pass an array")
            if value is None:
                return None, None
            domain = value.domain if isinstance(value, Field) else None
            plain = value if domain is None else array_of(value, parameter, blame)
            operand = framework.to_operand(plain, type, blame)
            return operand, Placeholder(
                self._placeholder_shape(operand.shape[: type.ndim], blame), domain
            )
        if isinstance(value, Field):
            array_of(value, parameter, blame)  # It says what is wrong.
        if framework.holds_values(value):
            return framework.to_operand(value, type, blame), Placeholder(None)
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
        given = [*passed, *self._outputs(passed, shapes, stated)]
        function = with_labels(self._function, given)
        made = self._record(function, given) if old is None else old.recording
        check_results(signature, made, rebound_results(self._unwrapped, self._declared))
        if made.refusal:
            why = NeedsHost(
                made.refusal.reason, made.refusal.has_side_effect or bool(self._has_side_effect)
            )
            run = self._runner_on_host(function, given, why)
        else:
            arguments = [x for each in made.parameters[: len(signature.passed)] for x in each]
            arguments += *made.outside, *filter(None, [made.clock])
            results = attempts.results_of(signature, made)
            whole = TracedFunction(
                signature.name, made.steps, arguments, results, settings, self._has_side_effect
            )
            run = self._runner_of_trace(whole, made)
        pairs = zip(given, signature.roles, strict=True)
        domains = [x.domain for x, role in pairs if role is not Role.INPUT and x is not None]
        return _Compiled(run, made, domains, settings, rules)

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
        for kernel in made.programs:
            if kernel._origin is not None:
                redefinitions.watch(kernel._origin, self)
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

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (*self._arguments, self.graph_cache_max, self._has_side_effect)

    def __repr__(self) -> str:
        return f"<{self.framework.module}_callable {self.__name__}>"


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
    framework: Framework,
    function: Any,
    num_outputs: int,
    in_out_argnames: Iterable[str] | None,
    scope: Mapping[str, Any],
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
    return assign_roles(framework, name, tuple(parameters), num_outputs, in_out_argnames)
