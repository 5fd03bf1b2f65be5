"""Changes a kernel's parameters, so that all that it reaches is a JAX value of its own."""

from treadle._frontend.lowering import room_to_recurse
from treadle._ir.rewriter import Rewriter, builder_like
from treadle._passes.images import with_images
from treadle._pipeline import Parameter, Program
from treadle._pipeline.memo import memoised
from treadle._pipeline.program import owners
from treadle._types import ArrayType, int32


@memoised
def merged(program: Program, pairs: tuple[tuple[int, int], ...]) -> Program:
    """In each pair of array parameters, the first becomes unused and the second takes its place."""
    position = owners(program.parameters).index
    builder = builder_like(program.function)
    arguments = list(builder.body.params)
    for dropped, kept in pairs:
        arguments[position(dropped)] = arguments[position(kept)]
    with room_to_recurse():
        function = Rewriter(builder).function(program.function, arguments)
        return program.remade(program.parameters, function)


@memoised
def taking_images(program: Program, count: int) -> Program:
    """It takes that many more arrays, in which it looks for an id before it tries the table."""
    images = [Parameter(f"image {k}", ArrayType(int32, 1)) for k in range(count)]
    with room_to_recurse():
        return program.remade([*program.parameters, *images], with_images(program.function, count))
