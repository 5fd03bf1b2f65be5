"""Writes src/treadle/__init__.pyi, which is what editors and type checkers see of `treadle`.

They cannot follow the decorators of the builtins, nor read the kernel language's annotations. So
each builtin gets a plain `def`, from its signature and docstring; where it says only that it
returns `Any`, the compiler is asked. The rest of the package is imported from where it is defined.
"""

import ast
import inspect
import math
import subprocess
import sys
import textwrap
import typing
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from stub_signatures import SIGNATURES

import treadle as wp
from treadle import _library, _types
from treadle._frontend.function import Function, Intrinsic
from treadle._frontend.lowering import lone_caller, room_to_recurse
from treadle._frontend.values import flatten, unknown
from treadle._library.meshes.faces import MeshArrays
from treadle._library.prelude import PRELUDE
from treadle._types import ArrayType, Composite, CompositePattern, Matrix, Vector, named

SOURCE = Path(wp.__file__)
STUB = SOURCE.with_suffix(".pyi")

HEADER = '''"""{doc}"""

# tools/write_stubs.py writes this file. Edit the sources, and run it again.
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
# ruff: noqa: I001

import typing
from builtins import bool as bool, float as float, int as int
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

from treadle._shapes import C, Flat, M, Matrix, Number, T, ThreadId, V, Vector
'''

# The classes of _shapes.pyi. Every other named type is the same to a checker as one of these.
COMPOSITES = """
    vec2 vec3 vec4 vec2i vec3i vec4i spatial_vector quat transform mat22 mat33 mat44 spatial_matrix
""".split()
QUERIES = "BvhQuery BvhQueryTiled HashGridQuery MeshQuery MeshQueryPoint MeshQueryRay".split()
OTHER_CLASSES = [*QUERIES, "tile", "tile_stack"]

ALIASES = {
    "Float": ("float", "In a generic annotation: any float type."),
    "Int": ("int", "In a generic annotation: any integer type."),
    "Scalar": ("Any", "In a generic annotation: any scalar type."),
    "handle": ("int", "The type of an id such as `HashGrid.id`: uint64."),
    "Tile": ("tile", "Another name for the annotation `tile`."),
    "TileStack": ("tile_stack", "Another name for the annotation `tile_stack`."),
    "MeshQueryAABB": ("MeshQuery", "The state of a search of a `Mesh`."),
    "MeshQueryAABBTiled": ("BvhQueryTiled", "The state of a block's search of a `Mesh`."),
}
VARIABLES = {"Float": "float", "Int": "int", "Scalar": "Number", "Query": "HashGridQuery"}
VARIABLES |= {"Position": "vec3"}


def python_type(scalar: Any) -> str:
    kind = "f" if scalar is _types.Float else scalar._numpy_.kind
    return {"b": "bool", "f": "float"}.get(kind, "int")


def composite_name(family: type, shape: Any, component: str) -> str | None:
    for name in COMPOSITES:
        known = getattr(named, name)
        if (known._family_, known._shape_, python_type(known.dtype)) == (family, shape, component):
            return name
    return None


def spelt(annotation: Any) -> str:
    """An annotation of the kernel language, as one of Python's."""
    annotation = _types.canonical_type(annotation) or annotation
    if annotation is None or annotation is str:
        return getattr(annotation, "__name__", "None")
    if annotation is Any or annotation is inspect.Parameter.empty:
        return "Any"
    if isinstance(annotation, TypeVar):
        return VARIABLES.get(annotation.__name__, annotation.__name__)
    if annotation in _types.SCALAR_TYPES:
        return python_type(annotation)
    if isinstance(annotation, ArrayType):
        return "array[Any, Any]"
    if isinstance(annotation, CompositePattern):
        return composite_name(annotation.family, annotation.shape, "float") or "V"
    if (origin := typing.get_origin(annotation)) in (tuple, Sequence):
        return f"{origin.__name__}[{', '.join(map(spelt, typing.get_args(annotation)))}]"
    if annotation in (Vector, Matrix):
        return "Vector" if annotation is Vector else "Matrix[Any]"
    for name in QUERIES:
        if issubclass(annotation, getattr(wp, name)):
            return name
    if issubclass(annotation, MeshArrays):
        return "Mesh"
    assert issubclass(annotation, Composite), annotation
    component = python_type(annotation.dtype)
    return composite_name(annotation._family_, annotation._shape_, component) or "Any"


def compiled_result(function: Function, parameters: Sequence[str]) -> str:
    """The type that the compiler gives a call. Where shapes are open, only a scalar is sure."""
    samples = {"V": "vec3", "Flat": "vec3", "Vector": "vec3", "M": "mat33", "Matrix[Any]": "mat33"}
    if "Any" in parameters:
        return "Any"
    arguments = tuple(unknown(getattr(wp, samples.get(name, name))) for name in parameters)
    with room_to_recurse():
        result: Any = lone_caller(PRELUDE, flatten(arguments)).call(function, arguments)
    if isinstance(result, tuple):
        return f"tuple[{', '.join(spelt(each.type) for each in result)}]"
    is_sure = result.type in _types.SCALAR_TYPES or samples.keys().isdisjoint(parameters)
    return spelt(result.type) if is_sure else "Any"


class Text(str):
    """Stands for itself in the text of a signature."""

    __repr__ = str.__str__


def spelt_default(value: Any) -> Any:
    if value in _types.SCALAR_TYPES:
        return Text(value.__name__)
    return Text("...") if value == math.inf else value


def signature_of(builtin: Any, signature: inspect.Signature, annotations: dict[str, Any]) -> str:
    types = [spelt(annotations[name]) for name in signature.parameters]
    result = spelt(annotations["return"])
    if "Any" in result and isinstance(builtin, Function):
        result = compiled_result(builtin, types)
    parameters = [
        each.replace(
            annotation=Text(type),
            default=spelt_default(each.default),
        )
        for each, type in zip(signature.parameters.values(), types, strict=True)
    ]
    return str(inspect.Signature(parameters, return_annotation=Text(result)))


def signatures_of(name: str, builtin: Any) -> list[str]:
    if name in SIGNATURES:
        for text in SIGNATURES[name]:
            check_parameters(name, text, builtin)
        return SIGNATURES[name]
    if isinstance(builtin, Function):
        return [signature_of(builtin, x.signature, x.patterns) for x in builtin._definitions]
    signature = inspect.signature(builtin)
    annotations = {name: each.annotation for name, each in signature.parameters.items()}
    return [signature_of(builtin, signature, annotations | {"return": signature.return_annotation})]


def check_parameters(name: str, text: str, builtin: Any) -> None:
    (definition,) = ast.parse(f"def f{text}: ...").body
    assert isinstance(definition, ast.FunctionDef)
    stated = [each.arg for each in definition.args.args + definition.args.kwonlyargs]
    overloads = [each.signature for each in getattr(builtin, "_definitions", ())]
    real = next((x for x in overloads if list(x.parameters) == stated), inspect.signature(builtin))
    try:
        real.bind(**dict.fromkeys(stated))
    except TypeError as error:
        raise SystemExit(
            f"tools/stub_signatures.py: `{name}{text}` does not fit: {error}"
        ) from None


def docstring(text: str | None, indent: str = "") -> str:
    assert text, "every public name needs a docstring"
    text = inspect.cleandoc(text).replace("\\", "\\\\")
    return textwrap.indent(f'"""{text}\n"""' if "\n" in text else f'"""{text}"""', indent)


def alias(name: str, target: str, doc: str | None) -> str:
    return f"{name}: TypeAlias = {target}\n{docstring(doc)}"


def type_declarations() -> Iterator[str]:
    for name in COMPOSITES + OTHER_CLASSES:
        yield f"from treadle._shapes import {name} as {name}"
    for name, (target, doc) in ALIASES.items():
        yield alias(name, target, doc)
    for scalar in _types.INT_TYPES + _types.FLOAT_TYPES:
        yield alias(scalar.__name__, python_type(scalar), scalar.__doc__)
    for name in named.__all__:
        if name not in COMPOSITES:
            type = getattr(named, name)
            yield alias(name, spelt(type), type.__doc__)


def builtin_declarations() -> Iterator[str]:
    yield 'adjoint: Any\n"""In a `func_grad` function, `adjoint[x]` is the gradient for `x`."""'
    for name in _library.__all__:
        value = getattr(_library, name)
        if isinstance(value, Function | Intrinsic):
            signatures = signatures_of(name, value)
            for signature in signatures:
                decorator = "@typing.overload\n" if len(signatures) > 1 else ""
                yield f"{decorator}def {name}{signature}:\n{docstring(value.__doc__, '    ')}"
        elif isinstance(value, float):
            yield f"{name}: float\n{docstring(f'The constant {value!r}.')}"


def host_imports(declared: set[str]) -> Iterator[str]:
    statements = [x for x in ast.parse(SOURCE.read_text()).body if isinstance(x, ast.ImportFrom)]
    homes = {each.asname or each.name: x.module for x in statements for each in x.names}
    for name in sorted(set(wp.__all__) - declared):
        home = homes.get(name) or getattr(wp, name).__module__
        yield f"from {home} import {name} as {name}"


def stub_text() -> str:
    declarations = "\n".join([*type_declarations(), *builtin_declarations()])
    declared = {"bool"}
    for statement in ast.parse(declarations).body:
        if isinstance(statement, ast.ImportFrom):
            declared.add(statement.names[0].name)
        elif isinstance(statement, ast.FunctionDef):
            declared.add(statement.name)
        elif isinstance(statement, ast.AnnAssign):
            declared.add(ast.unparse(statement.target))
    parts = [
        HEADER.format(doc=wp.__doc__),
        *host_imports(declared),
        declarations,
        "__version__: str",
    ]
    command = [sys.executable, "-m", "ruff", "format", "--stdin-filename", STUB]
    return subprocess.check_output(command, input="\n".join(parts), encoding="utf-8")


if __name__ == "__main__":
    STUB.write_text(stub_text(), encoding="utf-8")
