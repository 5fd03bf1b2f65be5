"""How the threads of a block appear in IR: as `device` operations with these names."""

from treadle._ir import ops
from treadle._ir.nodes import Function, Instr

# rank = device(): the thread's position in its block
RANK = "thread_in_block"

# device(): waits for the block's other threads
BARRIER = "barrier"

# device(): a barrier ahead of work that is divided among the threads, so none may be missing
MEETING = "meeting"

# device(): a meeting on each side of a move of one element to or from an array. That is the first
# thread's work, so it may come alone if the others have no barrier left to wait at.
HANDOVER = "handover"

# word = device(lanes, word, source): another thread's int32, by its place in the warp. `lanes` has
# a bit for each thread that takes part. Only a GPU has this.
SHUFFLE = "shuffle_among"
WARP = 32

# A *probe* is a kernel that is compiled only to learn how it uses its block. Its tiles are those of
# a block of one thread, and it has these operations in place of the ones above.

# size = device(): `block_dim()`
SIZE = "block_size"

# true = device(): the condition of an `if` around a tile operation
TOGETHER = "together"

# *same = device(*values), for values that go from each thread into a tile's element of its own,
# that each thread adds to a tile, that each takes from its own element, and that a reduction gives
GATHERED, SCATTERED, OWN, REDUCED = "gathered", "scattered", "own", "reduced"

# *same = device(*values), for a stack's slots and count, which depend on the number of threads
DEALT = "dealt"

# The name of an `opaque` of no array, which heads the body of a loop over a block's threads.
NEXT_THREAD = "the next thread"


def is_device(instr: Instr, *names: str) -> bool:
    return instr.op is ops.DEVICE and instr.attr in names


def first_shuffle(function: Function) -> Instr | None:
    every = (instr for each in function.reachable() for instr in each.body.walk())
    return next((instr for instr in every if is_device(instr, SHUFFLE)), None)


def is_over_threads(loop: Instr) -> bool:
    return any(x.op is ops.OPAQUE and x.attr == NEXT_THREAD for x in loop.regions[0].instrs)
