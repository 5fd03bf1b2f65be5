"""Pickles functions of the kernel language by value, with the source and globals that they need.

A worker may have neither the source nor the same globals. So each function is *packed* as its text
and the value of each name that it uses. Of a module or another object, only the attributes that it
uses are taken. The unpacked function has a namespace of its own, which nothing can assign to.
"""

import ast
import builtins
import copyreg
import dataclasses
import enum
import importlib
import inspect
import linecache
import pickle
import sys
import types
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Any, TypeVar

import numpy as np

from treadle._diagnostics import CompileError
from treadle._frontend.function import Definition, Function, Intrinsic, is_users
from treadle._frontend.readings import Path, StandIn
from treadle._frontend.source import Source, code_of_definition
from treadle._frontend.statics import Statics
from treadle._types import canonical_type
from treadle._types.importing import find, is_importable
from treadle._types.struct_versions import latest

_WHOLE: list[Path] = [()]
_RULES = "jvp", "adjoint", "replay"
_PLAIN = int, float, str, dict, list, tuple, enum.Enum, np.generic


@dataclasses.dataclass(eq=False)
class _Call:
    """Stands for its result."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]


@dataclasses.dataclass(eq=False)
class _PackedFunction:
    key: str
    definitions: list["_PackedDefinition"]


@dataclasses.dataclass(eq=False)
class _PackedDefinition:
    name: str
    file: str
    first_line: int
    lines: list[str]
    source_class: type[Source]
    attributes: dict[str, Any]  # The Python function's.
    settings: dict[str, Any]  # The definition's.
    # These may lead back to the definition.
    names: dict[str, Any] = dataclasses.field(default_factory=dict)
    rules: dict[str, Any] = dataclasses.field(default_factory=dict)
    native_body: Any = None  # A function and its arguments, which give the definition its body.
    static_scope: dict[str, Any] = dataclasses.field(default_factory=dict)
    static_results: dict[int, Any] = dataclasses.field(default_factory=dict)


def packed(value: Function | Definition) -> Any:
    """What pickle can carry. Free names mean what they do to `Source.free_names` at the moment."""
    try:
        return _Packer().pack(value)
    except CompileError as error:
        raise pickle.PicklingError(str(error)) from None


def unpacked(value: Any) -> Any:
    return _Unpacker().unpack(value)


class _Packer:
    def __init__(self) -> None:
        self._done: dict[Hashable, Any] = {}

    def pack(self, value: Any, paths: Collection[Path] = _WHOLE) -> Any:
        """`paths` are the chains of attributes that are taken from it."""
        if () not in paths and not _travels_whole(value):
            return _Call(_namespace, (self._attributes(value, paths),))
        if type(value) in (tuple, list):
            return type(value)(map(self.pack, value))
        if type(value) is dict:
            return {self.pack(key): self.pack(item) for key, item in value.items()}
        if isinstance(value, Definition):
            return self._done.get(value) or self._definition(value)
        if isinstance(value, Function) and is_users(value):
            return self._function(value)
        if isinstance(value, Intrinsic) and is_users(value) and (call := _call_that_made(value)):
            return self._done.setdefault(value, _Call(call[0], self.pack(call[1])))
        if isinstance(value, StandIn):
            return _Call(StandIn, self.pack(value._parts_))
        if isinstance(value, types.ModuleType):
            return _Call(importlib.import_module, (value.__name__,))
        if isinstance(value, enum.Enum) and not is_importable(type(value)):
            return _Call(_member, (self.pack(type(value)), value.value))
        if isinstance(value, enum.EnumType | TypeVar) and not is_importable(value):
            return self._done.setdefault(value, self._remade(value))
        return value

    def _remade(self, value: Any) -> _Call:
        if isinstance(value, TypeVar):
            parts = value.__name__, value.__constraints__, value.__bound__
            return _Call(_type_variable, self.pack(parts))
        kinds = enum.IntFlag, enum.Flag, enum.IntEnum, enum.Enum
        kind = next(each for each in kinds if issubclass(value, each))
        members = {name: self.pack(member.value) for name, member in value.__members__.items()}
        return _Call(kind, (value.__name__, members))

    def _attributes(self, owner: Any, paths: Iterable[Path]) -> dict[str, Any]:
        found = {}
        for name, rest in _by_first(paths).items():
            try:
                value = getattr(owner, name)
            except Exception:  # Lowering reports it, unless a constant rules out its line.
                continue
            found[name] = self.pack(value, rest)
        return found

    def _function(self, function: Function) -> Any:
        if function not in self._done:
            made = self._done[function] = _PackedFunction(function.key, [])
            made.definitions += map(self.pack, function._definitions)
        return self._done[function]

    def _definition(self, definition: Definition) -> _PackedDefinition:
        source = definition.source
        function, code = source.function, source.function.__code__
        # A `func_native` has had its tree replaced, by a call of what compiles its snippet.
        constants: list[Any] = [node.value for node in source.nodes_of(ast.Constant)]
        snippets = [each for each in constants if isinstance(each, Intrinsic)]
        written = Source(function, {}, source._lines) if snippets else source
        names = "__name__", "__qualname__", "__module__", "__defaults__", "__kwdefaults__"
        attributes = {name: getattr(function, name) for name in names}
        known = vars(definition).get("_annotations", {})  # Text may mean something else by now.
        annotated = {
            name: known[name] if name in known else source.annotation(name, Any)
            for name in function.__annotations__
        }
        attributes["__annotations__"] = {
            name: latest(canonical_type(each) or each) for name, each in annotated.items()
        }
        made = self._done[definition] = _PackedDefinition(
            code.co_name,
            source.file,
            code.co_firstlineno,
            written.own_lines(),
            type(source),
            self.pack(attributes),
            {name: getattr(definition, name) for name in ("inline", "in_out", "references")},
        )
        made.rules = {name: self.pack(getattr(definition, name)) for name in _RULES}
        self._add_names(made, source, definition.statics)
        for snippet in snippets:
            made.settings |= {"signature": definition.signature, "patterns": definition.patterns}
            made.native_body = self.pack(_call_that_made(snippet))
        return made

    def _add_names(self, made: _PackedDefinition, source: Source, statics: Statics) -> None:
        free, (scope, results) = source.free_names(), statics.state()
        made.static_results = self.pack(results)
        paths = statics.names_outside + [(name,) for name in source.operator_names]
        for name, rest in _by_first(statics.names_to_evaluate()).items():
            if name not in scope:
                paths += [(name, *path) for path in rest]
            elif isinstance(kept := free.get(name), StandIn) and kept._parts_[0] is scope[name]:
                made.static_scope[name] = self.pack(kept, rest)
            else:
                made.static_scope[name] = self.pack(scope[name], rest)
        for name, rest in _by_first(paths).items():
            if name in free and free[name] is not vars(builtins).get(name, builtins):
                made.names[name] = self.pack(free[name], rest)


class _Unpacker:
    def __init__(self) -> None:
        self._done: dict[Hashable, Any] = {}
        self._unfilled: list[tuple[_PackedDefinition, Definition]] = []

    def unpack(self, value: Any) -> Any:
        result = self._made(value)
        for given, definition in self._unfilled:  # It grows meanwhile.
            definition.source.function.__globals__.update(self._made(given.names))
            vars(definition).update(self._made(given.rules))
            if given.native_body:
                give_body, arguments = self._made(given.native_body)
                give_body(*arguments)
            definition.statics.restore(*self._made((given.static_scope, given.static_results)))
        return result

    def _made(self, value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)(map(self._made, value))
        if type(value) is dict:
            return {self._made(key): self._made(item) for key, item in value.items()}
        if not isinstance(value, _Call | _PackedFunction | _PackedDefinition):
            return value
        if value in self._done:
            return self._done[value]
        if isinstance(value, _Call):
            made = value.function(*self._made(value.arguments))
        elif isinstance(value, _PackedFunction):
            made = Function(tuple(self._made(value.definitions)))
            made.key = value.key
        else:
            made = self._definition(value)
        return self._done.setdefault(value, made)

    def _definition(self, given: _PackedDefinition) -> Definition:
        lines = ["\n"] * (given.first_line - 1) + given.lines
        code = code_of_definition(lines, given.file, given.name, given.first_line)
        function = types.FunctionType(code, {"__builtins__": builtins})
        for name, value in self._made(given.attributes).items():
            setattr(function, name, value)
        _keep_for_messages(given.file, lines)
        definition = Definition(function, {}, source_class=given.source_class, lines=lines)
        vars(definition).update(given.settings)
        self._unfilled.append((given, definition))
        return definition


_absent_files: set[str] = set()


def _keep_for_messages(file: str, lines: list[str]) -> None:
    """Errors and `explain()` quote lines, from a file that this process may not have."""
    known = linecache.getlines(file)
    if not known or file in _absent_files:
        _absent_files.add(file)
        known = known + ["\n"] * (len(lines) - len(known))
        merged = [old if new == "\n" else new for old, new in zip(known, lines, strict=False)]
        merged += known[len(merged) :]
        linecache.cache[file] = sum(map(len, merged)), None, merged, file


def _by_first(paths: Iterable[Path]) -> dict[str, list[Path]]:
    groups: dict[str, list[Path]] = {}
    for path in paths:
        groups.setdefault(path[0], []).append(path[1:])
    return groups


def _is_ours(module: object) -> bool:
    return str(module).partition(".")[0] == "treadle"


def _travels_whole(value: Any) -> bool:
    if isinstance(value, types.ModuleType):
        return _is_ours(value.__name__) and value.__name__ != "treadle.config"
    if isinstance(value, StandIn) or hasattr(type(value), "_fields"):  # That is a named tuple.
        return False
    is_treadles = any(_is_ours(kind.__module__) for kind in type(value).__mro__)
    return is_treadles or isinstance(value, _PLAIN) or bool(canonical_type(value))


def _namespace(attributes: dict[str, Any]) -> types.SimpleNamespace:
    return types.SimpleNamespace(**attributes)


def _member(kind: enum.EnumType, value: Any) -> Any:
    return kind(value)


def _type_variable(name: str, constraints: tuple[Any, ...], bound: Any) -> Any:
    make: Any = TypeVar
    return make(name, *constraints, bound=bound)


def _call_that_made(intrinsic: Intrinsic) -> tuple[Any, tuple[Any, ...]] | None:
    """The function that it is a local of, such as `grad`, if it has captured all its arguments."""
    emit, captured = intrinsic._emit, intrinsic._captured()
    outer, is_local, _ = emit.__qualname__.partition(".<locals>")
    if not is_local or (maker := find(emit.__module__, outer)) is None:
        return None
    names = inspect.signature(maker).parameters
    return (maker, tuple(map(captured.get, names))) if names.keys() <= captured.keys() else None


def _reduce(function: Any) -> Any:
    if is_users(function):
        return unpacked, (packed(function),)
    # A builtin that a factory made is not where its `__qualname__` says.
    for name, module in list(sys.modules.items()):
        if not _is_ours(name):
            continue
        for key, value in list(vars(module).items()):
            if value is function:
                return find, (name, key)
    if isinstance(function, Intrinsic) and (call := _call_that_made(function)):
        return call
    raise pickle.PicklingError(f"{function!r} cannot be pickled")


copyreg.pickle(Function, _reduce)
copyreg.pickle(Intrinsic, _reduce)
