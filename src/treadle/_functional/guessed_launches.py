"""The shape of a launch that was given none."""

import ast
from collections.abc import Iterator
from typing import Any

from treadle._ir import ops
from treadle._kernel import Kernel


def guessed_axes(kernel: Kernel, shape: tuple[Any, ...]) -> int:
    """How many leading axes of an array's `shape` the launch takes: one for each name of `tid()`.

    Any further axis would run each thread several times. With no axes, there is one thread.
    """
    function, source = kernel._program().function, kernel._definition.source
    used = [instr for instr in function.body.walk() if instr.op is ops.TID]
    last = max(used, key=lambda instr: instr.attr, default=None)
    needed = 0 if last is None else last.attr + 1
    if last is not None and needed > len(shape):
        where = f" at {last.span.file_and_line}" if last.span else ""
        raise ValueError(
            f"kernel `{kernel.key}`{where}: `tid()` gives {needed} coordinates, but the array that "
            f"would give the launch its shape has {len(shape)}, {shape}; give `launch_dims`"
        )
    lines = {instr.span.line for instr in used if instr.span}
    named = max([needed, *_name_counts(source.tree.body, lines)])
    if named == 0 and ops.FETCH in function.ops:
        raise ValueError(
            f"kernel `{kernel.key}` uses an atomic's result and no `tid()`, so nothing says how "
            "many threads it needs; give `launch_dims`"
        )
    return min(named, len(shape))


def _name_counts(
    statements: list[ast.stmt], lines: set[int], is_sure: bool = True
) -> Iterator[int]:
    """The IR has lost the names that nothing uses. `lines` are where it still has a `tid()`."""
    for statement in statements:
        if isinstance(statement, ast.Assign | ast.AnnAssign) and _is_tid(statement.value):
            # Only the IR can tell whether a constant has ruled out an `if`.
            if is_sure or statement.lineno in lines:
                target = getattr(statement, "target", None) or statement.targets[0]  # type: ignore[union-attr]
                yield len(target.elts) if isinstance(target, ast.Tuple | ast.List) else 1
        elif isinstance(statement, ast.If | ast.For | ast.While):
            yield from _name_counts([*statement.body, *statement.orelse], lines, is_sure=False)


def _is_tid(node: ast.expr | None) -> bool:
    callee = node.func if isinstance(node, ast.Call) else None
    return "tid" in (getattr(callee, "attr", None), getattr(callee, "id", None))
