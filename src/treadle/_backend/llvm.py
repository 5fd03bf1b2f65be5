"""Writes LLVM's textual IR. Operands are strings; types are the IR's scalars and a lane count."""

import contextlib
import functools
import struct
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from treadle._ir.scalars import BOOL, F16, I32, I64, Number, Scalar

_FLOAT_NAMES = {16: "half", 32: "float", 64: "double"}


@functools.cache
def type_text(type: Scalar, lanes: int = 1) -> str:
    name = _FLOAT_NAMES[type.bits] if type.is_float else "i1" if type is BOOL else f"i{type.bits}"
    return name if lanes == 1 else f"<{lanes} x {name}>"


@functools.cache
def mangled(type: Scalar, lanes: int) -> str:
    name = f"f{type.bits}" if type.is_float else type_text(type)
    return name if lanes == 1 else f"v{lanes}{name}"


def literal(type: Scalar, number: Number) -> str:
    number = type.cast(number)
    if type is BOOL:
        return "true" if number else "false"
    if type is F16:
        return f"0xH{type.pack(number)[::-1].hex()}"
    return f"0x{struct.pack('>d', number).hex()}" if type.is_float else str(number)


def integers(type: Scalar, numbers: Iterable[int]) -> str:
    """A constant vector."""
    return f"<{', '.join([f'{type_text(type)} {literal(type, n)}' for n in numbers])}>"


class Module:
    def __init__(self) -> None:
        self.declarations: dict[str, str] = {}
        self.definitions: list[str] = []

    def text(self) -> str:
        return "\n".join([*self.declarations.values(), *self.definitions, _FOOTER])


_FOOTER = """
attributes #0 = { nounwind "min-legal-vector-width"="512" "no-builtins" }
!0 = !{!"branch_weights", i32 2000, i32 1}
!1 = !{!"branch_weights", i32 1, i32 2000}
"""


class Body:
    """One function under construction."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.block = "%entry"
        self._allocations: list[str] = []
        self._lines: list[str] = []
        self._count = 0
        self._memo: dict[Hashable, str] = {}
        self._widths: dict[int, Writer] = {}

    def at(self, lanes: int) -> "Writer":
        if lanes not in self._widths:
            self._widths[lanes] = Writer(self, lanes)
        return self._widths[lanes]

    def name(self) -> str:
        self._count += 1
        return f"%v{self._count}"

    def do(self, text: str) -> None:
        self._lines.append(text)

    def value(self, text: str) -> str:
        self._count += 1
        self._lines.append(f"%v{self._count} = {text}")
        return f"%v{self._count}"

    def allocate(self, type: str, first: str) -> str:
        """A variable, which LLVM turns into registers."""
        name = self.name()
        self._allocations += [f"{name} = alloca {type}", f"store {type} {first}, ptr {name}"]
        return name

    def reserve(self, size: int, name: str = "") -> str:
        """Memory on the stack."""
        name = name or self.name()
        self._allocations.append(f"{name} = alloca [{size} x i8], align 64")
        return name

    def once(self, key: Hashable, make: Callable[[], str]) -> str:
        """Reuse a value that was made earlier on every path to here."""
        if key not in self._memo:
            self._memo[key] = make()
        return self._memo[key]

    @contextlib.contextmanager
    def conditionally(self) -> Iterator[None]:
        """Encloses code that may be skipped."""
        outside = len(self._memo)
        yield
        while len(self._memo) > outside:
            self._memo.popitem()

    def intrinsic(self, name: str, result: str, arguments: Sequence[str], types: str) -> str:
        """`arguments` carry their types, and `types` lists those for the declaration."""
        if name not in self.module.declarations:
            self.module.declarations[name] = f"declare {result} @llvm.{name}({types})"
        call = f"call {result} @llvm.{name}({', '.join(arguments)})"
        if result != "void":
            return self.value(call)
        self.do(call)
        return ""

    def start(self, label: str) -> None:
        self._lines.append(f"{label[1:]}:")
        self.block = label

    def jump(self, label: str) -> None:
        self.do(f"br label {label}")

    def fork(self, condition: str, yes: str, no: str, expected: bool | None = None) -> None:
        weights = "" if expected is None else f", !prof !{int(not expected)}"
        self.do(f"br i1 {condition}, label {yes}, label {no}{weights}")

    def either(
        self,
        condition: str,
        then: Callable[[], Sequence[str] | None],
        otherwise: Callable[[], Sequence[str] | None] = lambda: None,
        types: Sequence[str] = (),
        expected: bool | None = None,
    ) -> list[str]:
        """An `if`, whose arms give values of `types`."""
        if condition in ("true", "false"):
            return list((then if condition == "true" else otherwise)() or ())
        labels, join, ends = (self.name(), self.name()), self.name(), []
        self.fork(condition, *labels, expected)
        for label, arm in zip(labels, (then, otherwise), strict=True):
            self.start(label)
            with self.conditionally():
                ends.append((arm() or (), self.block))
            self.jump(join)
        self.start(join)
        return [
            self.value(f"phi {type} " + ", ".join([f"[{got[k]}, {end}]" for got, end in ends]))
            for k, type in enumerate(types)
        ]

    def repeat(
        self,
        enter: str,
        types: Sequence[str],
        first: Sequence[str],
        body: Callable[[list[str]], tuple[str, Sequence[str]]],
    ) -> list[str]:
        """A loop that tests at its end. `body` gives whether to go on, and the next values."""
        before, top, done = self.block, self.name(), self.name()
        self.fork(enter, top, done)
        self.start(top)
        current, position = [self.name() for _ in types], len(self._lines)
        self._lines += current
        with self.conditionally():
            again, following = body(current)
        phis = [
            f"phi {type} [{a}, {before}], [{b}, {self.block}]"
            for type, a, b in zip(types, first, following, strict=True)
        ]
        for k, phi in enumerate(phis):
            self._lines[position + k] = f"{current[k]} = {phi}"
        self.fork(again, top, done)
        self.start(done)
        return [self.value(phi) for phi in phis]

    def finish(self, header: str) -> None:
        lines = [f"define {header} #0 {{", "entry:", *self._allocations, *self._lines, "}"]
        self.module.definitions.append("\n".join(lines))


class Writer:
    """Writes instructions of one width into a function."""

    def __init__(self, body: Body, lanes: int) -> None:
        self.body, self.lanes = body, lanes

    def type(self, type: Scalar) -> str:
        return type_text(type, self.lanes)

    def constant(self, type: Scalar, number: Number) -> str:
        return self.splat(type, literal(type, number))

    def is_constant(self, operand: str) -> bool:
        return operand[0] != "%"

    def splat(self, type: Scalar, scalar: str) -> str:
        if self.lanes == 1:
            return scalar
        if self.is_constant(scalar):
            return f"splat ({type_text(type)} {scalar})"

        def make() -> str:
            first = f"insertelement {self.type(type)} poison, {type_text(type)} {scalar}, i32 0"
            return self.shuffle(type, self.body.value(first), "poison", [0] * self.lanes)

        return self.body.once((scalar, self.lanes), make)

    def steps(self, type: Scalar, step: int) -> str:
        return integers(type, [lane * step for lane in range(self.lanes)])

    def binary(self, opcode: str, type: Scalar, a: str, b: str) -> str:
        return self.body.value(f"{opcode} {type_text(type, self.lanes)} {a}, {b}")

    def unary(self, opcode: str, type: Scalar, a: str) -> str:
        return self.body.value(f"{opcode} {self.type(type)} {a}")

    def select(self, type: Scalar, condition: str, a: str, b: str) -> str:
        text = self.type(type)
        return self.body.value(f"select {self.type(BOOL)} {condition}, {text} {a}, {text} {b}")

    def cast(self, opcode: str, source: Scalar, a: str, target: Scalar) -> str:
        return self.body.value(f"{opcode} {self.type(source)} {a} to {self.type(target)}")

    def intrinsic(self, name: str, type: Scalar, *operands: str, extra: str = "") -> str:
        text = self.type(type)
        arguments = [f"{text} {operand}" for operand in operands]
        arguments[-1] += extra
        types = ", ".join([text] * len(operands)) + (", i1" if extra else "")
        return self.body.intrinsic(f"{name}.{mangled(type, self.lanes)}", text, arguments, types)

    def shuffle(self, type: Scalar, a: str, b: str, picks: Sequence[int]) -> str:
        """Elements of two vectors of this width, numbered straight through."""
        text, mask = self.type(type), _shuffle_mask(tuple(picks))
        return self.body.value(f"shufflevector {text} {a}, {text} {b}, {mask}")

    def concatenate(self, type: Scalar, vectors: Sequence[str]) -> "tuple[Writer, str]":
        """Vectors of this width, end to end and padded to a power of two, and their writer."""
        w, parts = self, list(vectors)
        while len(parts) > 1:
            pairs = zip(parts[::2], [*parts[1::2], "poison"], strict=False)
            parts = [w.shuffle(type, a, b, range(2 * w.lanes)) for a, b in pairs]
            w = self.body.at(2 * w.lanes)
        return w, parts[0]

    def interleave(self, type: Scalar, vectors: Sequence[str]) -> str:
        """One long vector: lane 0 of each, then lane 1 of each, and so on."""
        count, (wide, joined) = len(vectors), self.concatenate(type, vectors)
        picks = [k % count * self.lanes + k // count for k in range(count * self.lanes)]
        return joined if count == 1 else wide.shuffle(type, joined, "poison", picks)

    def lane(self, type: Scalar, vector: str, lane: int | str) -> str:
        if self.lanes == 1:
            return vector
        return self.body.value(f"extractelement {self.type(type)} {vector}, i64 {lane}")

    def negate(self, mask: str) -> str:
        return self.binary("xor", BOOL, mask, self.constant(BOOL, True))

    def both(self, mask: str | None, other: str) -> str:
        return other if mask is None else self.binary("and", BOOL, mask, other)

    def bits(self, mask: str) -> str:
        """A mask as an i64, lane 0 lowest."""
        packed = self.body.value(f"bitcast {self.type(BOOL)} {mask} to i{self.lanes}")
        return self.body.value(f"zext i{self.lanes} {packed} to i64") if self.lanes < 64 else packed

    def any(self, mask: str) -> str:
        return self._test(mask, "ne", 0)

    def all(self, mask: str) -> str:
        return self._test(mask, "eq", -1)

    def _test(self, mask: str, predicate: str, bits: int) -> str:
        if self.lanes == 1:
            return mask
        packed = self.body.value(f"bitcast {self.type(BOOL)} {mask} to i{self.lanes}")
        return self.body.value(f"icmp {predicate} i{self.lanes} {packed}, {bits}")

    def first_lane(self, mask: str) -> str:
        return self.body.at(1).intrinsic("cttz", I64, self.bits(mask), extra=", i1 true")

    def last_lane(self, mask: str | None) -> str:
        if mask is None:
            return str(self.lanes - 1)
        one = self.body.at(1)
        return one.binary(
            "sub", I64, "63", one.intrinsic("ctlz", I64, self.bits(mask), extra=", i1 true")
        )

    def load(self, type: Scalar, pointer: str) -> str:
        return self.body.value(f"load {self.type(type)}, ptr {pointer}, align {type.size}")

    def store(self, type: Scalar, value: str, pointer: str) -> None:
        self.body.do(f"store {self.type(type)} {value}, ptr {pointer}, align {type.size}")

    def advance(self, pointer: str, distance: int | str) -> str:
        """A pointer, some bytes on."""
        if distance in (0, "0"):
            return pointer
        return self.body.value(f"getelementptr i8, ptr {pointer}, i64 {distance}")


@functools.lru_cache(maxsize=4096)
def _shuffle_mask(picks: tuple[int, ...]) -> str:
    return f"<{len(picks)} x i32> {integers(I32, picks)}"
