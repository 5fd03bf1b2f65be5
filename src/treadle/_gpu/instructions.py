"""The GPU's own instructions in LLVM: atomics, and what the threads of a warp or block share."""

from collections.abc import Sequence

from treadle._gpu.routines.machine import BLOCK, WARP
from treadle._ir.ops import Update
from treadle._ir.scalars import BF16, BOOL, U8, Scalar, scalar_type
from treadle._llvm.atomics import combine
from treadle._llvm.llvm import Body, Writer, type_text

_EVERY_LANE = "i32 -1"

# The intrinsic, its result, and its arguments, in which `{}` stands for an operand.
_INTRINSICS = {
    "lane": ("read.ptx.sreg.laneid", "i32", ()),
    "thread_in_block": ("read.ptx.sreg.tid.x", "i32", ()),
    "block_number": ("read.ptx.sreg.ctaid.x", "i32", ()),
    "block_count": ("read.ptx.sreg.nctaid.x", "i32", ()),
    "active_lanes": ("activemask", "i32", ()),
    "barrier": ("barrier.cta.sync.all", "void", ("i32 0",)),
    "handover": ("barrier.cta.sync.all", "void", ("i32 0",)),
    "meeting": ("barrier.cta.sync.all", "void", ("i32 0",)),
    "gather_warp": ("bar.warp.sync", "void", (_EVERY_LANE,)),
    "ballot": ("vote.ballot.sync", "i32", (_EVERY_LANE, "i1 {0}")),
    "lanes_with_same": ("match.any.sync.i32", "i32", (_EVERY_LANE, "i32 {0}")),
    "shuffle": ("shfl.sync.idx.i32", "i32", (_EVERY_LANE, "i32 {0}", "i32 {1}", "i32 31")),
    "shuffle_among": ("shfl.sync.idx.i32", "i32", ("i32 {0}", "i32 {1}", "i32 {2}", "i32 31")),
}


def shared_memory(body: Body, name: str, size: int) -> str:
    """The address of that many bytes, of which each block has its own."""
    memory = f"addrspace(3) global [{size} x i8] undef, align 8"
    body.module.declarations[name] = f"@{name} = internal {memory}"
    return body.value(f"ptrtoint ptr addrspacecast (ptr addrspace(3) @{name} to ptr) to i64")


def device_operation(body: Body, name: str, *operands: str) -> str:
    if name == "peek":
        pointer = body.value(f"inttoptr i64 {operands[0]} to ptr addrspace(1)")
        return body.value(f"load volatile i64, ptr addrspace(1) {pointer}, align 8")
    if name == "shared_words":
        return shared_memory(body, name, 8 * BLOCK // WARP)
    intrinsic, result, patterns = _INTRINSICS[name]
    arguments = [pattern.format(*operands) for pattern in patterns]
    types = ", ".join(argument.split()[0] for argument in arguments)
    return body.intrinsic(f"nvvm.{intrinsic}", result, arguments, types)


def atomic(w: Writer, update: Update, type: Scalar, pointer: str, operands: Sequence[str]) -> str:
    """Gives the old value. `pointer` comes with its type. The kinds for locks order accesses."""
    body = w.body
    if type is BOOL:
        old = atomic(w, update, U8, pointer, [w.cast("zext", BOOL, x, U8) for x in operands])
        return w.binary("icmp ne", U8, old, "0")
    order = "acq_rel" if update in (Update.CAS, Update.EXCHANGE) else "monotonic"
    suffix, bits = f'syncscope("device") {order}', scalar_type("u", type.bits)

    def swapped(expected: str, new: str) -> str:
        """On bits, and gives bits."""
        text, failure = type_text(bits), order.replace("acq_rel", "acquire")
        pair = body.value(f"cmpxchg {pointer}, {text} {expected}, {text} {new} {suffix} {failure}")
        return body.value(f"extractvalue {{{text}, i1}} {pair}, 0")

    if update is Update.CAS:
        return w.cast(
            "bitcast", bits, swapped(*[w.cast("bitcast", type, x, bits) for x in operands]), type
        )
    has_instruction = not (type.is_float and update in (Update.MIN, Update.MAX))
    if has_instruction and (type is not BF16 or update is Update.EXCHANGE):
        # LLVM drops the ordering of this instruction, so an exchange needs fences.
        fence = f"fence {suffix}" if update is Update.EXCHANGE else ""
        body.do(fence)
        operand = f"{w.type(type)} {operands[0]}"
        old = body.value(f"atomicrmw {_opcode(update, type)} {pointer}, {operand} {suffix}")
        body.do(fence)
        return old

    def attempt(state: list[str]) -> tuple[str, list[str]]:
        (seen,) = state
        best = combine(w, update, type, w.cast("bitcast", bits, seen, type), operands[0])
        new = w.cast("bitcast", type, best, bits)
        changes = w.binary("icmp ne", bits, new, seen)
        (found,) = body.either(
            changes, lambda: [swapped(seen, new)], lambda: [seen], [w.type(bits)]
        )
        return w.binary("icmp ne", bits, found, seen), [found]

    first = body.value(f"load volatile {w.type(bits)}, {pointer}, align {type.size}")
    return w.cast("bitcast", bits, body.repeat("true", [w.type(bits)], [first], attempt)[0], type)


def _opcode(update: Update, type: Scalar) -> str:
    if update is Update.EXCHANGE:
        return "xchg"
    if update in (Update.MIN, Update.MAX):
        return update.value if type.is_signed else f"u{update.value}"
    return "fadd" if type.is_float else update.value
