"""Programs in which one thread does the work of a whole block."""

from treadle._frontend.lowering import room_to_recurse
from treadle._passes.fold import Folding, folded
from treadle._pipeline.memo import memoised
from treadle._pipeline.program import Program
from treadle._stacks import on_large_stack


@memoised
@on_large_stack
def folded_program(program: Program, folding: Folding, last: Program | None) -> Program:
    """`last` is the program for a last block that is not whole."""
    with room_to_recurse():
        function = folded(program.function, folding, last.function if last else None)
        # A GPU runs this in blocks of its own choosing, as it does any kernel with lone threads.
        return program.remade(program.parameters, function, block_size=1, first_thread=())
