"""IR as text. Values are numbered for each function, so equal programs print alike."""

from collections.abc import Callable, Iterable

from treadle._diagnostics import Span
from treadle._ir.nodes import Const, Function, Region, Value


def _line_number(span: Span) -> str:
    return f"line {span.line}"


def to_text(function: Function, describe_span: Callable[[Span], str] = _line_number) -> str:
    """The function, after all that it calls."""
    functions = function.reachable()
    titles = {callee: f"@{callee.name}.{number}" for number, callee in enumerate(functions)}
    lines: list[str] = []
    names: dict[Value, str] = {}

    def define(values: Iterable[Value]) -> str:
        return ", ".join([f"{names.setdefault(v, f'%{len(names)}')}: {v.type}" for v in values])

    def use(values: Iterable[Value]) -> str:
        return ", ".join(
            [f"{v.type} {v.number}" if isinstance(v, Const) else names.get(v, "%?") for v in values]
        )

    def write(region: Region, indent: str) -> None:
        for instr in region.instrs:
            text = f"{define(instr.results)} = " if instr.results else ""
            text += f"{instr.op.name}({use(instr.args)})"
            if instr.attr is not None:
                attr = instr.attr
                text += f" {titles[attr] if isinstance(attr, Function) else repr(attr)}"
            if instr.span:
                text += f"  # {describe_span(instr.span)}"
            lines.append(indent + text)
            for inner in instr.regions:
                lines.append(f"{indent}  ({define(inner.params)}):")
                write(inner, indent + "    ")
        if region.yields:
            lines.append(f"{indent}yield {use(region.yields)}")

    for callee in functions:
        names.clear()
        hint = {None: "", True: "inline ", False: "noinline "}[callee.inline]
        lines.append(f"{hint}{titles[callee]}({define(callee.body.params)}):")
        write(callee.body, "  ")
    return "\n".join(lines)
