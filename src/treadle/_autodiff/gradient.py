"""The gradient of a helper function by its arguments, for use inside a kernel."""

from treadle._analysis.aliases import Aliases, is_float
from treadle._autodiff.activity import Activity
from treadle._autodiff.forward import with_tangents
from treadle._autodiff.poles import without_poles
from treadle._autodiff.pruning import pruned
from treadle._autodiff.splitting import with_split_values
from treadle._autodiff.transpose import transposed
from treadle._ir.builder import Builder
from treadle._ir.nodes import Const, Function
from treadle._ir.rewriter import Rewriter, builder_like
from treadle._passes.inline import flattened


def gradient(function: Function) -> Function:
    """Gives, for each parameter, the derivative by it of the sum of the results."""
    caller = builder_like(function)
    results = caller.call(function, caller.body.params)
    flat = flattened(Function(function.name, caller.finish(results)))
    inputs = filter(is_float, flat.body.params)
    flat = without_poles(with_split_values(flat, Activity(flat, Aliases(flat), inputs)))
    params, floats = flat.body.params, list(filter(is_float, flat.body.params))
    forward = with_tangents(flat, Activity(flat, Aliases(flat), floats))
    forward = flattened(forward, keep_tiles=False)
    tangents = range(len(params), len(forward.body.params))
    reverse = pruned(transposed(pruned(forward, ()), tangents), ())
    builder: Builder = builder_like(function)
    idle = [Const(forward.body.params[k].type, 0) for k in tangents]
    seeds = [Const(result.type, seed) for seed in (0, 1) for result in results]
    found = iter(Rewriter(builder).splice(reverse.body, [*builder.body.params, *idle, *seeds]))
    yields = [next(found) if is_float(param) else Const(param.type, 0) for param in params]
    return Function(f"the gradient of {function.name}", builder.finish(yields), inline=True)
