"""Which of a kernel's parameters a call passes, and which it returns."""

import enum
import inspect
import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from treadle._diagnostics import suggest
from treadle._functional.framework import Framework
from treadle._locks import cached_property
from treadle._pipeline import Parameter
from treadle._types import ArrayType, is_struct_type, leaves, type_name
from treadle._types.indexed import IndexedPattern, is_indexed_type


class Role(enum.IntEnum):
    INPUT = enum.auto()
    IN_OUT = enum.auto()
    OUTPUT = enum.auto()
    ABSENT = enum.auto()  # An input array that one call leaves out, by passing None.


@dataclass(frozen=True)
class Signature:
    """A kernel's parameters and their roles. The pure outputs come last."""

    framework: Framework
    name: str
    parameters: tuple[Parameter, ...]
    roles: tuple[Role, ...]
    in_out_members: frozenset[str] = frozenset()  # The dotted names of arrays in input structs.
    shapeless: frozenset[str] = frozenset()  # Those of arrays that no shape is guessed from.

    @cached_property
    def passed(self) -> tuple[Parameter, ...]:
        return self.parameters[: len(self.roles) - self.roles.count(Role.OUTPUT)]

    @cached_property
    def outputs(self) -> tuple[Parameter, ...]:
        return self.parameters[len(self.passed) :]

    @cached_property
    def results(self) -> tuple[str, ...]:
        """The names of what a call returns."""
        names = []
        for (name, type), role in zip(self.parameters, self.roles, strict=True):
            if role is Role.INPUT:
                names += [leaf for leaf, _ in leaves(type, name) if leaf in self.in_out_members]
            else:
                names.append(name)
        return tuple(names)

    def for_python(self, *options: str) -> inspect.Signature:
        """That of a function which takes the passed parameters, and these options by name."""
        names, kind = [parameter.name for parameter in self.passed], inspect.Parameter
        return inspect.Signature(
            [kind(name, kind.POSITIONAL_OR_KEYWORD) for name in names]
            + [kind(x, kind.KEYWORD_ONLY, default=None) for x in options if x not in names]
        )

    def blame(self, parameter: Parameter) -> str:
        """The start of an error message."""
        return f"kernel `{self.name}`, parameter `{parameter.name}`"

    def arrange(self, positional: Sequence[Any], named: Mapping[str, Any]) -> Sequence[Any]:
        """A call's arguments in the order of `passed`."""
        if len(positional) == len(self.passed) and not named:
            return positional
        names = [parameter.name for parameter in self.passed]
        if len(positional) > len(names):
            raise TypeError(f"{self._usage()}, but got {len(positional)}; {self._on_outputs()}")
        for name in named:
            if name in names[: len(positional)]:
                raise TypeError(f"kernel `{self.name}` got `{name}` both by position and by name")
            if name in (parameter.name for parameter in self.outputs):
                raise TypeError(f"{self._usage()}, but got `{name}`; {self._on_outputs()}")
            if name not in names:
                meant = "launch_dims" if name == "dim" else name  # As `launch` calls it.
                hint = suggest(meant, [*names, "launch_dims", "output_dims", "vmap_method"])
                raise TypeError(f"{self._usage()}, but got `{name}`; {hint or 'leave it out'}")
        rest = names[len(positional) :]
        if missing := [name for name in rest if name not in named]:
            raise TypeError(
                f"{self._usage()}, but got no {quoted(missing)}; pass every input, and count every "
                "output in `num_outputs`"
            )
        return [*positional, *(named[name] for name in rest)]

    def check_writes(self, written: Collection[int], roles: Sequence[Role]) -> None:
        """Refuse a call in which the kernel could write to an input."""
        for index, parameter in enumerate(self.parameters):
            if index in written and roles[index] is Role.INPUT:
                raise TypeError(
                    f"{self.blame(parameter)}: the kernel writes to this input, but "
                    f"{self.on_writing(parameter.name)}"
                )

    def on_writing(self, name: str) -> str:
        """Why an input cannot be written, and what to do."""
        return (
            f"{self.framework.why_inputs_stay}; add {name!r} to `in_out_argnames` to get a changed "
            "copy or make it a pure output, and count it in `num_outputs`"
        )

    def check_outputs(self, only_read: Collection[int]) -> None:
        """Refuse a pure output that could give the kernel, and its caller, nothing but zeros."""
        for index, parameter in enumerate(self.outputs, len(self.passed)):
            if index in only_read:
                raise TypeError(
                    f"{self.blame(parameter)}: this pure output is read and never written, so it "
                    "would be all zeros; if it is an input, put it before the outputs, pass it, "
                    "and leave it out of `num_outputs`"
                )

    def check_elements(self) -> None:
        library, module = self.framework.name, self.framework.module
        for parameter in self.parameters:
            if _holds_indexed(parameter.type):
                raise TypeError(
                    f"{self.blame(parameter)}: {library} has no indexed arrays; pass the data and "
                    f"the indices to a `{module}_callable`, which can make one of them"
                )
            for name, type in leaves(parameter.type, parameter.name):
                if isinstance(type, ArrayType) and is_struct_type(type.dtype):
                    raise TypeError(
                        f"{self.blame(Parameter(name, type))}: {library} has no arrays of structs; "
                        "declare a struct of arrays instead"
                    )

    def _usage(self) -> str:
        count = len(self.passed)
        names = f" ({quoted(parameter.name for parameter in self.passed)})" if count else ""
        arguments = "argument" if count == 1 else "arguments"
        return f"kernel `{self.name}` takes {count} {arguments}{names} from {self.framework.name}"

    def _on_outputs(self) -> str:
        if not self.outputs:
            return "pass one for each parameter"
        return (
            f"pure outputs ({quoted(parameter.name for parameter in self.outputs)}) are returned, "
            "not passed, unless they are in `in_out_argnames`"
        )


def _holds_indexed(type: Any) -> bool:
    if isinstance(type, IndexedPattern) or is_indexed_type(type):
        return True
    return is_struct_type(type) and any(_holds_indexed(x.type) for x in type._fields_.values())


def in_opaque_structs(parameters: Iterable[tuple[str, Any]]) -> frozenset[str]:
    """The leaves of textures and the like, whose shapes mean nothing to the user."""
    found = set[str]()
    for name, type in parameters:
        if is_struct_type(type) and type._static_fields_:
            found.update(leaf for leaf, _ in leaves(type, name))
        elif is_struct_type(type):
            found |= in_opaque_structs((f"{name}.{k}", x.type) for k, x in type._fields_.items())
    return frozenset(found)


def quoted(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def assign_roles(
    framework: Framework,
    name: str,
    parameters: tuple[Parameter, ...],
    num_outputs: Any,
    in_out_argnames: Any,
) -> Signature:
    """The signature that a wrapper's options ask for. Raises if they do not fit the kernel."""
    in_out = _in_out_names(name, parameters, in_out_argnames)
    if not hasattr(num_outputs, "__index__"):
        raise TypeError(f"kernel `{name}`: `num_outputs` must be an integer, not {num_outputs!r}")
    count = operator.index(num_outputs)
    if count < len(in_out):
        raise ValueError(
            f"kernel `{name}`: `num_outputs` is {count}, but it counts the in-out arguments too; "
            f"make it at least {len(in_out)}"
        )
    members = frozenset(choice for choice in in_out if "." in choice)
    if not 1 <= count <= len(parameters) + len(members) - len({m.split(".")[0] for m in members}):
        raise ValueError(
            f"kernel `{name}`: `num_outputs` is {count}, but a {framework.name} call has at least "
            f"one result and at most one for each of the kernel's {len(parameters)} parameters"
        )
    passed = parameters[: len(parameters) - (count - len(in_out))]
    roles = [Role.IN_OUT if parameter.name in in_out else Role.INPUT for parameter in passed]
    roles += [Role.OUTPUT] * (len(parameters) - len(passed))
    signature = Signature(framework, name, parameters, tuple(roles), members)
    signature.check_elements()

    for parameter, role in zip(parameters, roles, strict=True):
        if role is Role.OUTPUT and parameter.name in {choice.split(".")[0] for choice in in_out}:
            raise ValueError(
                f"{signature.blame(parameter)}: in-out arguments come before pure outputs, which "
                f"`num_outputs={count}` makes {quoted(p.name for p in signature.outputs)}; "
                "reorder the parameters or lower `num_outputs`"
            )
        if is_struct_type(parameter.type):
            if role is Role.OUTPUT:
                raise TypeError(
                    f"{signature.blame(parameter)}: a struct cannot be a pure output; name it in "
                    "`in_out_argnames`, or put the outputs last and check `num_outputs`"
                )
        elif role is not Role.INPUT and not isinstance(parameter.type, ArrayType):
            remedy = (
                "take it out of `in_out_argnames`"
                if role is Role.IN_OUT
                else "put the outputs last and check `num_outputs`, or name the arrays that the "
                "kernel updates in `in_out_argnames`"
            )
            raise TypeError(
                f"{signature.blame(parameter)}: only an array can be a result, and this is of type "
                f"{type_name(parameter.type)}; {remedy}"
            )
    return signature


def _in_out_names(name: str, parameters: Sequence[Parameter], given: Any) -> set[str]:
    if given is None:
        return set()
    if not isinstance(given, Iterable):
        raise TypeError(f"kernel `{name}`: `in_out_argnames` must list names, not be {given!r}")
    chosen = [given] if isinstance(given, str) else list(given)
    known = [parameter.name for parameter in parameters]
    for root, type in parameters:
        if is_struct_type(type) and root not in chosen:
            known += [leaf for leaf, kind in leaves(type, root) if isinstance(kind, ArrayType)]
    for choice in chosen:
        if (root := str(choice).split(".")[0]) != choice and root in chosen:
            raise ValueError(
                f"kernel `{name}`: `in_out_argnames` has both {root!r} and {choice!r}; drop one"
            )
        if choice not in known:
            hint = suggest(str(choice), known) or f"its parameters are {quoted(known)}"
            raise ValueError(
                f"kernel `{name}`: `in_out_argnames` has {choice!r}, which is no parameter; {hint}"
            )
        if chosen.count(choice) > 1:
            raise ValueError(f"kernel `{name}`: `in_out_argnames` has {choice!r} twice; drop one")
    return set(chosen)
