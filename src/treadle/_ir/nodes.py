"""The whole IR.

Values are scalars or arrays: the front end takes vectors, matrices and structs apart. Control
flow is structured, as instructions that own regions, and a region has one exit, its end.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from treadle._diagnostics import Span
from treadle._ir.scalars import Number, Scalar


class Buffer(NamedTuple):
    """The type of an array. Accesses say what they read, so elements are only a size."""

    element_size: int
    ndim: int

    def __str__(self) -> str:
        return f"array<{self.element_size}, {self.ndim}>"


Type = Scalar | Buffer


class Value:
    """Defined once: by an instruction, its `source`, or as the parameter of a region."""

    __slots__ = ("source", "type")

    def __init__(self, type: Any, source: Instr | None = None) -> None:
        self.type = type
        self.source = source


class Const(Value):
    """A number, valid in any region. The zero of a `Buffer` is the absent array, of shape 0."""

    __slots__ = ("_hash", "key", "number")

    def __init__(self, type: Type, number: Number) -> None:
        self.type = type
        self.source = None
        self.number: Any = (number := type.cast(number) if isinstance(type, Scalar) else 0)
        # By text, so that -0.0 is not 0.0 and NaN is itself.
        self.key = key = (type, number.hex() if isinstance(number, float) else number)
        self._hash = hash(key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Const) and self.key == other.key

    def __hash__(self) -> int:
        return self._hash


class Effect(enum.IntEnum):
    """What an instruction does besides making its results. Each level includes those below."""

    PURE = 0
    READS = 1
    RAISES = 2
    WRITES = 3


@dataclass(frozen=True, eq=False)
class Op:
    name: str
    effect: Effect


class Region:
    __slots__ = ("instrs", "params", "yields")

    def __init__(self, params: Sequence[Value] = ()) -> None:
        self.params = list(params)
        self.instrs: list[Instr] = []
        self.yields: list[Value] = []

    @staticmethod
    def of(instrs: Sequence[Instr]) -> Region:
        region = Region()
        region.instrs = list(instrs)
        return region

    @staticmethod
    def yielding(values: Sequence[Value]) -> Region:
        """An arm that only passes on values."""
        region = Region()
        region.yields = list(values)
        return region

    def with_nested(self) -> list[Region]:
        """This region, and then every region inside it, in program order."""
        return [self, *[inner for instr in self.walk() for inner in instr.regions]]

    def walk(self) -> Iterator[Instr]:
        """Every instruction in program order, each before those of its own regions."""
        pending = [iter(self.instrs)]
        while pending:
            for instr in pending[-1]:
                yield instr
                if instr.regions:
                    pending += [iter(region.instrs) for region in reversed(instr.regions)]
                    break
            else:
                pending.pop()


class Instr:
    """One operation. `attr` is its static part, which `ops` describes for each."""

    __slots__ = ("args", "attr", "op", "regions", "results", "span")

    def __init__(
        self,
        op: Op,
        args: Sequence[Value],
        result_types: Sequence[Type],
        attr: Any = None,
        regions: Sequence[Region] = (),
        span: Span | None = None,
    ) -> None:
        self.op = op
        self.args = args
        if len(result_types) == 1:
            self.results = [Value(result_types[0], self)]
        else:
            self.results = [Value(type, self) for type in result_types]
        self.attr = attr
        self.regions = regions
        self.span = span

    def walk(self) -> Iterator[Instr]:
        """This instruction, and then all those inside its regions."""
        yield self
        for region in self.regions:
            yield from region.walk()


class Decomposition(NamedTuple):
    """Marks a function whose results are values and vectors, such as the SVD.

    `vectors` has the position of the vector that each result is a part of, or None. The functions
    are those of `_library/split_decompositions.py`, and a split form has none itself.
    """

    vectors: Sequence[int | None]
    split: Callable[[], Function] | None = None
    has_small_gap: Callable[[], Function] | None = None


class Rule(NamedTuple):
    """A derivative that is written by hand. Its functions are compiled only when asked for.

    Each of `tangents` is for some of the arguments: from all arguments, the results and the
    tangents of those, it gives the results' tangents. It runs after the function, and updates the
    tangents of any tiles that the function has updated. `adjoint` takes the arguments, the results'
    cotangents and the arguments' cotangents, and gives the last, updated.
    """

    tangents: Sequence[tuple[slice, Callable[[], Function]]] = ()
    adjoint: Callable[[], Function] | None = None
    replay: Callable[[], Function] | None = None
    # The same builtin for float64.
    widened: Callable[[], Function] | None = None
    decomposition: Decomposition | None = None
    # It has no float64 form, since its job is to come back from that.
    keeps_precision: bool = False
    # It is linear in its first operand.
    is_own_transpose: bool = False
    # It takes an id, and gives the parts of the resource with this layout.
    resource: Any = None
    # What takes its place where one thread does the work of a whole block.
    folded: Function | None = None
    # Where a user wrote `tangents`. Unlike the library's, they are checked to be linear.
    written_at: Span | None = None
    # Its results have no derivative.
    is_detached: bool = False

    def by_users(self) -> list[Function]:
        makers = [make for _, make in self.tangents if self.written_at]
        return [make() for make in (*makers, self.adjoint, self.replay) if make]


class Function:
    """A kernel or a helper; never changed once built.

    `inline` forces or forbids inlining; None leaves it to the size. `ops`, `effect` and `depth`,
    the deepest nesting of regions and calls, take in all that it calls; `size`, a count of
    instructions, does not.
    """

    __slots__ = (
        "__weakref__",
        "body",
        "calls",
        "depth",
        "effect",
        "inline",
        "name",
        "ops",
        "rule",
        "size",
    )

    def __init__(
        self, name: str, body: Region, inline: bool | None = None, rule: Rule | None = None
    ) -> None:
        self.name = name
        self.body = body
        self.inline = inline
        self.rule = rule
        instrs = list(body.walk())
        self.size, self.depth = len(instrs), _depth(instrs)
        self.calls: list[Function] = [i.attr for i in instrs if isinstance(i.attr, Function)]
        self.ops: set[Op] = {instr.op for instr in instrs}.union(*[f.ops for f in self.calls])
        self.effect: Effect = max((op.effect for op in self.ops), default=Effect.PURE)

    def with_body(self, body: Region) -> Function:
        return Function(self.name, body, self.inline, self.rule)

    def reachable(self) -> list[Function]:
        """This function and all that it calls, callees first."""
        order: dict[Function, None] = {}

        def visit(function: Function) -> None:
            for callee in function.calls:
                if callee not in order:
                    visit(callee)
            order[function] = None

        visit(self)
        return list(order)


def _depth(in_program_order: Sequence[Instr]) -> int:
    depths: dict[Instr, int] = {}
    for instr in reversed(in_program_order):
        if instr.regions:
            inner = [depths.get(x, 0) for region in instr.regions for x in region.instrs]
            depths[instr] = 1 + max(inner, default=0)
        elif isinstance(instr.attr, Function):
            depths[instr] = 1 + instr.attr.depth
    return max(depths.values(), default=0)


def own_effect(instr: Instr) -> Effect:
    """The effect of an instruction and of what it calls, leaving aside its regions."""
    return (
        max(instr.attr.effect, instr.op.effect)
        if isinstance(instr.attr, Function)
        else instr.op.effect
    )
