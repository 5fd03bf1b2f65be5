"""Local arrays that grow on the heap. They are for scalar code, and last one call of the entry."""

from dataclasses import dataclass

from treadle._ir.ops import Failure
from treadle._ir.scalars import BOOL, I32, I64
from treadle._llvm import abi
from treadle._llvm.checks import Checks
from treadle._llvm.llvm import Body
from treadle._llvm.operands import Array, Operand, uniform

_OUT_OF_MEMORY = Failure("MemoryError", "no room is left to log what this loop overwrites")


class Heap:
    """What one function holds on the heap."""

    def __init__(self, body: Body) -> None:
        self._body = body
        self._blocks: list[str] = []
        self._accesses: str | None = None

    def accesses(self) -> str:
        """The variable that holds what the race checker remembers."""
        self._body.module.declarations[abi.NOTE_ACCESS] = (
            f"declare i64 @{abi.NOTE_ACCESS}(ptr, i64, i32, i32, i64, i32)\n"
            f"declare void @{abi.FORGET_ACCESSES}(ptr)"
        )
        self._accesses = self._accesses or self._body.allocate("ptr", "null")
        return self._accesses

    def allocate(self, element_size: int) -> "Growing":
        body, one = self._body, self._body.at(1)
        body.module.declarations["realloc"] = (
            "declare ptr @realloc(ptr, i64)\ndeclare void @free(ptr)"
        )
        slots = body.allocate("ptr", "null"), body.allocate("i64", "0"), body.allocate("i64", "0")
        self._blocks.append(slots[0])
        one.store(I64, "0", slots[2])
        shape, strides = [uniform(I32, str(I32.highest))], [uniform(I64, str(element_size))]
        return Growing(uniform(I64, "0"), shape, strides, False, *slots)

    def release(self) -> None:
        held = dict.fromkeys(self._blocks, "free")
        if self._accesses:
            held[self._accesses] = abi.FORGET_ACCESSES
        for variable, function in held.items():
            self._body.do(
                f"call void @{function}(ptr {self._body.value(f'load ptr, ptr {variable}')})"
            )


@dataclass(eq=False, slots=True)
class Growing(Array):
    """Variables for the block, its size in bytes, and how many of those this thread has zeroed."""

    block: str = ""
    capacity: str = ""
    zeroed: str = ""

    def reaching(self, body: Body, checks: Checks, index: Operand) -> Array:
        """The array as it is once it holds `index`."""
        one = body.at(1)
        count = one.binary("add", I64, one.cast("zext", I32, index.text, I64), "1")
        needed = one.binary("mul", I64, count, self.strides[0].text)
        zeroed = one.load(I64, self.zeroed)

        def block() -> str:
            return body.value(f"load ptr, ptr {self.block}")

        def extend() -> None:
            size = one.binary("add", I64, one.binary("mul", I64, needed, "2"), "256")

            def move() -> None:
                moved = body.value(f"call ptr @realloc(ptr {block()}, i64 {size})")
                found = body.value(f"icmp ne ptr {moved}, null")
                kept = body.value(f"select i1 {found}, ptr {moved}, ptr {block()}")
                body.do(f"store ptr {kept}, ptr {self.block}")
                is_good = one.both(found, one.binary("icmp sge", I32, index.text, "0"))
                checks.require(uniform(BOOL, is_good), None, _OUT_OF_MEMORY, (), None)
                one.store(I64, size, self.capacity)

            body.either(one.binary("icmp ugt", I64, size, one.load(I64, self.capacity)), move)
            length = one.binary("sub", I64, size, zeroed)
            arguments = [f"ptr {one.advance(block(), zeroed)}", "i8 0", f"i64 {length}", "i1 false"]
            body.intrinsic("memset.p0.i64", "void", arguments, "ptr, i8, i64, i1")
            one.store(I64, size, self.zeroed)

        body.either(one.binary("icmp ugt", I64, needed, zeroed), extend, expected=False)
        address = uniform(I64, body.value(f"ptrtoint ptr {block()} to i64"))
        return Array(address, self.shape, self.strides)
