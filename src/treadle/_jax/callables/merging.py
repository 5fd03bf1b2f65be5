"""Makes a kernel that gets one array for two parameters use just the first of them."""

import functools

from treadle._frontend.lowering import room_to_recurse
from treadle._ir.rewriter import Rewriter, builder_like
from treadle._pipeline import Program
from treadle._pipeline.program import owners


@functools.lru_cache(maxsize=1024)
def merged(program: Program, pairs: tuple[tuple[int, int], ...]) -> Program:
    """In each pair of array parameters, the first becomes unused and the second takes its place."""
    position = owners(program.parameters).index
    builder = builder_like(program.function)
    arguments = list(builder.body.params)
    for dropped, kept in pairs:
        arguments[position(dropped)] = arguments[position(kept)]
    with room_to_recurse():
        function = Rewriter(builder).function(program.function, arguments)
        return Program.of(program.name, program.parameters, function)
