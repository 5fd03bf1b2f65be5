"""Writes LLVM's textual IR. Operands are strings; types are the IR's scalars and a lane count."""

import contextlib
import functools
import struct
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from treadle._ir.scalars import BF16, BOOL, F16, F32, F64, I16, I32, I64, Number, Scalar
from treadle._llvm import brain_float

_FLOAT_NAMES = {16: "half", 32: "float", 64: "double"}
SHORTCUT = "true ; shortcut"
PLAIN_LOOPS = "; LLVM may vectorise these loops"


@functools.cache
def type_text(type: Scalar, lanes: int = 1) -> str:
    type = I16 if type is BF16 else type
    name = _FLOAT_NAMES[type.bits] if type.is_float else "i1" if type is BOOL else f"i{type.bits}"
    return name if lanes == 1 else f"<{lanes} x {name}>"


@functools.cache
def mangled(type: Scalar, lanes: int) -> str:
    name = f"f{type.bits}" if type.is_float and type is not BF16 else type_text(type)
    return name if lanes == 1 else f"v{lanes}{name}"


def literal(type: Scalar, number: Number) -> str:
    number = type.cast(number)
    if type is BOOL:
        return "true" if number else "false"
    if type is BF16:
        return str(I16.unpack(type.pack(number)))
    if type is F16:
        return f"0xH{type.pack(number)[::-1].hex()}"
    return f"0x{struct.pack('>d', number).hex()}" if type.is_float else str(number)


def integers(type: Scalar, numbers: Iterable[int]) -> str:
    """A constant vector."""
    return f"<{', '.join([f'{type_text(type)} {literal(type, n)}' for n in numbers])}>"


class Module:
    def __init__(self, mask_lanes: int = 0) -> None:
        """A processor that keeps masks in ordinary registers fits `mask_lanes` in one."""
        self.mask_lanes = mask_lanes
        self.has_plain_loops = False
        self.declarations: dict[str, str] = {}
        self.definitions: list[str] = []

    def text(self) -> str:
        heading = [PLAIN_LOOPS] if self.has_plain_loops else []
        return "\n".join([*heading, *self.declarations.values(), *self.definitions, _FOOTER])


_FOOTER = """
attributes #0 = { nounwind "min-legal-vector-width"="512" "no-builtins" }
!0 = !{!"branch_weights", i32 2000, i32 1}
!1 = !{!"branch_weights", i32 1, i32 2000}
!2 = !{i32 1}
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
        # What each mask was made from by `Writer.as_mask`.
        self.wide_masks: dict[str, str] = {}

    def at(self, lanes: int) -> "Writer":
        """The writer for vectors of this many lanes. With one lane, it writes scalars."""
        if lanes not in self._widths:
            self._widths[lanes] = Writer(self, lanes)
        return self._widths[lanes]

    def name(self) -> str:
        self._count += 1
        return f"%v{self._count}"

    def do(self, text: str) -> None:
        """Adds an instruction that has no result."""
        self._lines.append(text)

    def value(self, text: str) -> str:
        """Adds an instruction, and gives the name of its result."""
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
        """Encloses code that may be skipped, so that `once` does not reuse its values later."""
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

    def shortcut(self, condition: str) -> str:
        """A condition that only picks faster code for the same work. A draft takes it as false."""
        return self.value(f"and i1 {condition}, {SHORTCUT}")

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
        if type is BOOL and self.mask_type is not BOOL:
            wide = self.splat(I32, self.body.at(1).cast("sext", BOOL, scalar, I32))
            return self.as_mask(self._fenced(I32, wide))

        def make() -> str:
            first = f"insertelement {self.type(type)} poison, {type_text(type)} {scalar}, i32 0"
            return self.shuffle(type, self.body.value(first), "poison", [0] * self.lanes)

        return self.body.once((scalar, self.lanes), make)

    def steps(self, type: Scalar, step: int) -> str:
        return integers(type, [lane * step for lane in range(self.lanes)])

    def binary(self, opcode: str, type: Scalar, a: str, b: str) -> str:
        if type is BOOL and opcode in ("and", "or", "xor") and self.mask_type is not BOOL:
            return self.as_mask(self.binary(opcode, I32, self.carried(a), self.carried(b)))
        if type is BF16:
            wide = self.binary(opcode, F32, *[brain_float.widened(self, x) for x in (a, b)])
            return wide if opcode.startswith("fcmp") else brain_float.narrowed(self, wide)
        return self.body.value(f"{opcode} {type_text(type, self.lanes)} {a}, {b}")

    def unary(self, opcode: str, type: Scalar, a: str) -> str:
        if type is BF16 and opcode == "fneg":
            return self.binary("xor", I16, a, self.constant(BF16, -0.0))
        return self.body.value(f"{opcode} {self.type(type)} {a}")

    def select(self, type: Scalar, condition: str, a: str, b: str) -> str:
        text = self.type(type)
        return self.body.value(f"select {self.type(BOOL)} {condition}, {text} {a}, {text} {b}")

    def cast(self, opcode: str, source: Scalar, a: str, target: Scalar) -> str:
        if (source is BF16 or target is BF16) and "fp" in opcode:
            return brain_float.converted(self, opcode, source, a, target)
        return self.body.value(f"{opcode} {self.type(source)} {a} to {self.type(target)}")

    def intrinsic(self, name: str, type: Scalar, *operands: str, extra: str = "") -> str:
        if type is BF16:
            wide = [brain_float.widened(self, operand) for operand in operands]
            return brain_float.narrowed(self, self.intrinsic(name, F32, *wide))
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

    def scalars(self, type: Scalar, vector: str) -> list[str]:
        """Every lane, as scalars.

        They go through memory, which takes half the work of extracting them. The loads are volatile
        so that LLVM keeps to that.
        """
        if self.lanes < 4:
            return [self.lane(type, vector, k) for k in range(self.lanes)]
        memory, one = self.spilled(type, vector), self.body.at(1)
        pointers = [self.advance(memory, k * type.size) for k in range(self.lanes)]
        return [one.load(type, pointer, volatile=True) for pointer in pointers]

    def spilled(self, type: Scalar, vector: str) -> str:
        """A pointer to a copy on the stack."""
        memory = self.body.reserve(self.lanes * type.size)
        self.store(type, vector, memory)
        return memory

    def from_scalars(self, type: Scalar, scalars: Sequence[str]) -> str:
        vector, text = "poison", type_text(type)
        for k, x in enumerate(scalars):
            vector = self.body.value(
                f"insertelement {self.type(type)} {vector}, {text} {x}, i32 {k}"
            )
        return vector

    def negate(self, mask: str) -> str:
        return self.binary("xor", BOOL, mask, self.constant(BOOL, True))

    def both(self, mask: str | None, other: str) -> str:
        """`other`, in just the lanes of `mask`."""
        return other if mask is None else self.binary("and", BOOL, mask, other)

    @property
    def mask_type(self) -> Scalar:
        """The type in which masks are combined, and carried from one block to another.

        Left to itself, LLVM would pack them into the narrowest lanes and unpack them at each use.
        """
        return I32 if self.lanes > 1 and self.body.module.mask_lanes else BOOL

    def _fenced(self, type: Scalar, wide: str) -> str:
        """Hides a wide mask from LLVM, which would narrow it again. It costs no instruction."""
        real = F32 if type is I32 else F64
        fenced = self.intrinsic("arithmetic.fence", real, self.cast("bitcast", type, wide, real))
        return self.cast("bitcast", real, fenced, type)

    def widened(self, mask: str) -> str:
        """A mask as lanes of 0 and -1."""
        if mask in self.body.wide_masks:
            return self.body.wide_masks[mask]
        wide = self.cast("sext", BOOL, mask, I32)
        return wide if self.is_constant(mask) else self._fenced(I32, wide)

    def narrowed(self, wide: str) -> str:
        mask = self.binary("icmp slt", I32, wide, "zeroinitializer")
        self.body.wide_masks[mask] = wide
        return mask

    def carried(self, mask: str) -> str:
        """A mask as `mask_type`."""
        return mask if self.mask_type is BOOL else self.widened(mask)

    def as_mask(self, carried: str) -> str:
        """The inverse of `carried`."""
        return carried if self.mask_type is BOOL else self.narrowed(carried)

    def bits(self, mask: str) -> str:
        """A mask as an i64, lane 0 lowest."""
        packed = self.body.value(f"bitcast {self.type(BOOL)} {mask} to i{self.lanes}")
        return self.body.value(f"zext i{self.lanes} {packed} to i64") if self.lanes < 64 else packed

    def any(self, mask: str) -> str:
        return self._test([mask], "or", I32)

    def all(self, mask: str) -> str:
        return self._test([mask], "and", I32)

    def all_of(self, type: Scalar, comparisons: Sequence[str]) -> str:
        """Whether every lane of several comparisons of `type` holds."""
        return self._test(comparisons, "and", I64 if type.bits == 64 else I32)

    def _test(self, masks: Sequence[str], opcode: str, type: Scalar) -> str:
        if self.mask_type is BOOL:
            combined = functools.reduce(functools.partial(self.binary, opcode, BOOL), masks)
            return self._test_bits(combined, opcode)
        parts = [
            self.carried(x) if type is I32 else self._fenced(type, self.cast("sext", BOOL, x, type))
            for x in masks
        ]
        combined = functools.reduce(functools.partial(self.binary, opcode, type), parts)
        return self._test_signs(type, combined, opcode)

    def _test_signs(self, type: Scalar, vector: str, opcode: str) -> str:
        """Folds several registers into one first, which is cheaper than packing them."""
        w = self
        while 0 < w.body.module.mask_lanes * I32.size < w.lanes * type.size:
            half = w.lanes // 2
            halves = [w.shuffle(type, vector, "poison", range(k, k + half)) for k in (0, half)]
            w = w.body.at(half)
            vector = w.binary(opcode, type, *halves)
        return w._test_bits(w.binary("icmp slt", type, vector, "zeroinitializer"), opcode)

    def _test_bits(self, mask: str, opcode: str) -> str:
        if self.lanes == 1:
            return mask
        packed = self.body.value(f"bitcast {self.type(BOOL)} {mask} to i{self.lanes}")
        predicate, bits = ("ne", 0) if opcode == "or" else ("eq", -1)
        return self.body.value(f"icmp {predicate} i{self.lanes} {packed}, {bits}")

    def each_lane(
        self,
        mask: str | None,
        types: Sequence[str],
        first: Sequence[str],
        step: Callable[[str, list[str]], list[str]],
    ) -> list[str]:
        """A scalar loop over the active lanes, from lane 0 up."""
        one = self.body.at(1)

        def every(state: list[str]) -> tuple[str, list[str]]:
            carried, following = step(state[0], state[1:]), one.binary("add", I64, state[0], "1")
            return one.binary("icmp ult", I64, following, str(self.lanes)), [following, *carried]

        def some(state: list[str]) -> tuple[str, list[str]]:
            bits, *carried = state
            carried = step(one.intrinsic("cttz", I64, bits, extra=", i1 true"), carried)
            bits = one.binary("and", I64, bits, one.binary("sub", I64, bits, "1"))
            return one.binary("icmp ne", I64, bits, "0"), [bits, *carried]

        if mask is None:
            return self.body.repeat("true", ["i64", *types], ["0", *first], every)[1:]
        enter, bits = self.any(mask), self.bits(mask)
        return self.body.repeat(enter, ["i64", *types], [bits, *first], some)[1:]

    def count(self, mask: str) -> str:
        """How many lanes are set, as an i32."""
        one = self.body.at(1)
        return one.cast("trunc", I64, one.intrinsic("ctpop", I64, self.bits(mask)), I32)

    def leading(self, count: str) -> str:
        """A mask of the first `count` lanes."""
        mask = self.binary("icmp slt", I32, self.steps(I32, 1), self.splat(I32, count))
        return self.as_mask(self.carried(mask))

    def first_lane(self, mask: str) -> str:
        return self.body.at(1).intrinsic("cttz", I64, self.bits(mask), extra=", i1 true")

    def last_lane(self, mask: str | None) -> str:
        if mask is None:
            return str(self.lanes - 1)
        one = self.body.at(1)
        return one.binary(
            "sub", I64, "63", one.intrinsic("ctlz", I64, self.bits(mask), extra=", i1 true")
        )

    def load(self, type: Scalar, pointer: str, volatile: bool = False) -> str:
        kind = "load volatile" if volatile else "load"
        return self.body.value(f"{kind} {self.type(type)}, ptr {pointer}, align {type.size}")

    def store(self, type: Scalar, value: str, pointer: str) -> None:
        self.body.do(f"store {self.type(type)} {value}, ptr {pointer}, align {type.size}")

    def load_masked(self, type: Scalar, pointer: str, mask: str) -> str:
        text, flags = self.type(type), self.type(BOOL)
        loaded = self.body.intrinsic(
            f"masked.load.{mangled(type, self.lanes)}.p0",
            text,
            [f"ptr align {type.size} {pointer}", f"{flags} {mask}", f"{text} zeroinitializer"],
            f"ptr, {flags}, {text}",
        )
        # Else LLVM 22 merges the load into a later blend, and so moves it past stores.
        return self.unary("freeze", type, loaded)

    def store_masked(self, type: Scalar, value: str, pointer: str, mask: str) -> None:
        text, flags = self.type(type), self.type(BOOL)
        self.body.intrinsic(
            f"masked.store.{mangled(type, self.lanes)}.p0",
            "void",
            [f"{text} {value}", f"ptr align {type.size} {pointer}", f"{flags} {mask}"],
            f"{text}, ptr, {flags}",
        )

    def routine(
        self,
        title: str,
        params: Sequence[str],
        type: Scalar,
        count: int,
        write: "Callable[[Writer, Sequence[str]], str | None]",
    ) -> str:
        """Defines, just once, a function of `params` and `count` vectors, and gives its name.

        `write` emits its body, and gives an i64 to return, or None.
        """
        name, module = f"@{title}.{count}.{mangled(type, self.lanes)}", self.body.module
        if name not in module.declarations:
            module.declarations[name], body = "", Body(module)
            vectors = [body.name() for _ in range(count)]
            result = write(body.at(self.lanes), vectors)
            body.do(f"ret i64 {result}" if result else "ret void")
            listed = ", ".join([*params, *[f"{self.type(type)} {vector}" for vector in vectors]])
            body.finish(f"internal fastcc {'i64' if result else 'void'} {name}({listed})")
        return name

    def element(self, pointer: str, position: str, size: int | str) -> str:
        """A pointer, some elements of `size` bytes on. `position` is an i64."""
        return self.advance(pointer, self.body.at(1).binary("mul", I64, position, str(size)))

    def advance(self, pointer: str, distance: int | str) -> str:
        """A pointer, some bytes on."""
        if distance in (0, "0"):
            return pointer
        return self.body.value(f"getelementptr i8, ptr {pointer}, i64 {distance}")


@functools.lru_cache(maxsize=4096)
def _shuffle_mask(picks: tuple[int, ...]) -> str:
    return f"<{len(picks)} x i32> {integers(I32, picks)}"
