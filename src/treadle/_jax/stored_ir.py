"""IR in JSON's types, as exported programs carry it. docs/export.md defines the form.

What a release has written, every later one must read. So the names in `OPERATIONS` are the stored
form's own, and never change. When the IR changes, `_Reader` has to make the new from the old.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from treadle._diagnostics import InternalError, Span
from treadle._ir import arithmetic, ops, scalars
from treadle._ir.nodes import Buffer, Const, Function, Instr, Op, Region, Type, Value
from treadle._ir.scalars import F64, U64
from treadle._ir.verifier import verify


class UnknownOperation(Exception):
    """Only a later release can have written it."""


def _unchanged(attr: Any) -> Any:
    return attr


class _Form(NamedTuple):
    op: Op
    read_attr: Callable[[Any], Any] = _unchanged
    write_attr: Callable[[Any], Any] = _unchanged
    regions: int = 0


def _write_subscript(subscript: ops.Subscript) -> Any:
    along = subscript.along and [subscript.along.dimension, subscript.along.start]
    return [subscript.axis, subscript.name, subscript.counts, along, subscript.from_zero]


def _read_subscript(stored: Any) -> ops.Subscript:
    axis, name, counts, along, from_zero = stored
    return ops.Subscript(axis, name, counts, along and ops.Axis(*along), from_zero)


_ARITHMETIC = """
    add sub mul div rem neg abs min max fma sqrt copysign floor ceil trunc rint
    and or xor shl shr popcount lt le eq ne convert bitcast
"""

OPERATIONS = {
    **{name: _Form(getattr(arithmetic, name.upper())) for name in _ARITHMETIC.split()},
    "select": _Form(ops.SELECT),
    "if": _Form(ops.IF, regions=2),
    "loop": _Form(ops.LOOP, regions=1),
    "call": _Form(ops.CALL),
    "tid": _Form(ops.TID),
    "extent": _Form(ops.EXTENT),
    "on_cpu": _Form(ops.ON_CPU),
    "shape": _Form(ops.SHAPE),
    "view": _Form(ops.VIEW),
    "slice": _Form(ops.SLICE, tuple, list),
    "window": _Form(ops.WINDOW),
    "allocate": _Form(ops.ALLOCATE, tuple, list),
    "wrap": _Form(ops.WRAP, lambda x: x and ops.Source(x), lambda x: x and x.value),
    "unwrap": _Form(ops.UNWRAP),
    "record": _Form(ops.RECORD),
    "lane_min": _Form(ops.LANE_MIN),
    "prefetch": _Form(ops.PREFETCH),
    "opaque": _Form(ops.OPAQUE),
    "print": _Form(ops.PRINT),
    "index": _Form(ops.INDEX, _read_subscript, _write_subscript),
    "check": _Form(ops.CHECK, lambda x: ops.Failure(*x), lambda x: [x.exception, x.text]),
    "load": _Form(ops.LOAD),
    "store": _Form(ops.STORE),
    "accumulate": _Form(ops.ACCUMULATE, ops.Update, lambda update: update.value),
    "fetch": _Form(ops.FETCH, ops.Update, lambda update: update.value),
}
# Only a device's part of a launch has these. XLA's cache may hold one, but no exported program.
_FORMS = {**OPERATIONS, "usually": _Form(ops.USUALLY), "clz": _Form(arithmetic.CLZ)}
_NAMES = {form.op: name for name, form in _FORMS.items()}
_SCALARS = {scalar.name: scalar for scalar in scalars.ALL}


def write(kernel: Function) -> dict[str, Any]:
    """Derivative rules are left out: an exported program is not transformed any further."""
    writer = _Writer()
    functions = [writer.function(function) for function in kernel.reachable()]
    return {"functions": functions, "spans": [list(span) for span in writer.spans]}


def read(stored: dict[str, Any]) -> Function:
    reader = _Reader([Span(*span) for span in stored["spans"]])
    *_, kernel = [reader.function(function) for function in stored["functions"]]
    verify(kernel, "reading an exported kernel")
    return kernel


def _write_type(type: Type) -> Any:
    return [type.element_size, type.ndim] if isinstance(type, Buffer) else type.name


def _read_type(stored: Any) -> Type:
    return Buffer(*stored) if isinstance(stored, list) else _SCALARS[stored]


class _Writer:
    def __init__(self) -> None:
        self.spans: dict[Span, int] = {}
        self._functions: dict[Function, int] = {}
        self._values: dict[Value, int] = {}
        self._rows: list[Any] = []

    def function(self, function: Function) -> dict[str, Any]:
        self._functions[function] = len(self._functions)
        self._values, self._rows = {}, []
        self._region(function.body)
        return {"name": function.name, "inline": function.inline, "rows": self._rows}

    def _region(self, region: Region) -> None:
        """Rows do not nest, or a deep kernel would overflow the stack of JSON's parser."""
        self._rows.append(["region", self._define(region.params)])
        for instr in region.instrs:
            if (name := _NAMES.get(instr.op)) is None:
                raise InternalError(f"the operation `{instr.op.name}` has no stored form")
            is_call = instr.op is ops.CALL
            attr = (self._functions.get if is_call else _FORMS[name].write_attr)(instr.attr)
            span = instr.span and self.spans.setdefault(instr.span, len(self.spans))
            self._rows.append(
                [name, self._use(instr.args), self._define(instr.results), attr, span]
            )
            for inner in instr.regions:
                self._region(inner)
        self._rows.append(["yield", self._use(region.yields)])

    def _define(self, values: list[Value]) -> list[Any]:
        for value in values:
            self._values[value] = len(self._values)
        return [_write_type(value.type) for value in values]

    def _use(self, values: Iterable[Value]) -> list[Any]:
        return [self._constant(x) if isinstance(x, Const) else self._values[x] for x in values]

    @staticmethod
    def _constant(constant: Const) -> Any:
        number = constant.number
        bits = U64.unpack(F64.pack(number)) if isinstance(number, float) else int(number)
        return [_write_type(constant.type), bits]


class _Reader:
    def __init__(self, spans: list[Span]) -> None:
        self._spans = spans
        self._functions: list[Function] = []
        self._values: list[Value] = []

    def function(self, stored: dict[str, Any]) -> Function:
        self._values = []
        body = self._region(iter(stored["rows"]))
        self._functions.append(Function(stored["name"], body, stored["inline"]))
        return self._functions[-1]

    def _region(self, rows: Iterator[Any]) -> Region:
        _, types = next(rows)
        region = Region([Value(_read_type(type)) for type in types])
        self._values += region.params
        while (row := next(rows))[0] != "yield":
            region.instrs.append(self._instruction(row, rows))
        region.yields = self._use(row[1])
        return region

    def _instruction(self, row: Any, rows: Iterator[Any]) -> Instr:
        if (form := _FORMS.get(row[0])) is None:
            raise UnknownOperation(row[0])
        _, operands, types, attr, span = row
        instr = Instr(
            form.op,
            self._use(operands),
            [_read_type(type) for type in types],
            self._functions[attr] if form.op is ops.CALL else form.read_attr(attr),
            span=None if span is None else self._spans[span],
        )
        self._values += instr.results
        instr.regions = tuple([self._region(rows) for _ in range(form.regions)])
        return instr

    def _use(self, operands: Any) -> list[Value]:
        return [self._constant(*x) if isinstance(x, list) else self._values[x] for x in operands]

    @staticmethod
    def _constant(stored_type: Any, bits: int) -> Const:
        type = _read_type(stored_type)
        is_float = isinstance(type, scalars.Scalar) and type.is_float
        return Const(type, F64.unpack(U64.pack(bits)) if is_float else bits)
