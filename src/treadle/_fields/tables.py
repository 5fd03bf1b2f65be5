"""Shows the corners of an array, as text or as an HTML table, without reading the rest of it."""

import html
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from treadle._types.brain_float import is_bfloat16

Fetch = Callable[[tuple[slice, ...]], Any]

_MOST_ROWS = 40
_MOST_COMPONENTS = 16


class Axis(NamedTuple):
    extent: int
    name: str = ""
    start: float = 0  # The first coordinate. It is infinite if one element stands for all.


class Corners(NamedTuple):
    """`values` has an element for each of `positions` on each axis. None stands for a gap."""

    axes: Sequence[Axis]
    positions: list[list[int | None]]
    values: Any


def corners(axes: Sequence[Axis], fetch: Fetch) -> Corners:
    """`fetch` gives a block of the elements, as a NumPy array that may be masked."""
    edges = [5 if len(axes) <= 2 else 2 if len(axes) == 3 else 1] * len(axes)
    edges[-1:] = [5] if axes else []
    positions, slices = list[list[int | None]](), []
    for (extent, _, _), edge in zip(axes, edges, strict=True):
        if extent <= 2 * edge + 1:
            positions.append(list(range(extent)))
            slices.append([slice(0, extent)])
        else:
            positions.append([*range(edge), None, *range(extent - edge, extent)])
            slices.append([slice(0, edge + 1), slice(extent - edge, extent)])

    def joined(chosen: tuple[slice, ...]) -> Any:
        if len(chosen) == len(axes):
            block = fetch(chosen)
            return block.astype(np.float32) if is_bfloat16(block.dtype) else block
        blocks = [joined((*chosen, each)) for each in slices[len(chosen)]]
        join = np.ma.concatenate if np.ma.isMaskedArray(blocks[0]) else np.concatenate
        return join(blocks, len(chosen))

    return Corners(axes, positions, joined(()))


def as_text(title: str, shown: Corners | None) -> str:
    if shown is None:
        return title
    rows = _rows(shown)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join([title, *["  ".join(map(str.rjust, row, widths)) for row in rows]])


def as_html(title: str, shown: Corners | None) -> str:
    heading = f"<code>{html.escape(title)}</code>"
    if shown is None:
        return heading
    lines = []
    for number, row in enumerate(_rows(shown)):
        has_header = number == 0 and len(shown.axes) > 1
        tags = ["th" if has_header or k == 0 else "td" for k in range(len(row))]
        cells = [f"<{tag}>{html.escape(text)}</{tag}>" for tag, text in zip(tags, row, strict=True)]
        lines.append(f"<tr>{''.join(cells)}</tr>")
    # The classes stop MathJax from taking a `$` in a name for the start of a formula.
    table = f'<table style="text-align: right">{"".join(lines)}</table>'
    return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{table}</div>'


def _rows(shown: Corners) -> list[list[str]]:
    """Each starts with its label. Of several axes, the last runs across, under a row of labels."""
    axes, positions, values = shown
    down = max(len(axes) - 1, 1) if axes else 0
    columns = list(itertools.product(*map(enumerate, positions[down:])))
    rows = [["", *[_label(axes[down:], each) for each in columns]]] if axes[down:] else []
    gap = ["⋮"] * (1 + len(columns))
    for row in itertools.product(*map(enumerate, positions[:down])):
        if len(rows) > _MOST_ROWS or any(position is None for _, position in row):
            rows += [] if rows[-1] is gap else [gap]
            continue
        cells = [
            "…" if column and column[0][1] is None else _element(values, (*row, *column))
            for column in columns
        ]
        rows.append([_label(axes[:down], row), *cells])
    return rows


def _label(axes: Sequence[Axis], place: Sequence[tuple[int, int | None]]) -> str:
    parts = []
    for (_, name, start), (_, position) in zip(axes, place, strict=True):
        if position is None:
            return "…"
        coordinate = start + position if math.isfinite(start) else "any"
        parts.append(f"{name}={coordinate}" if name else str(coordinate))
    return ", ".join(parts)


def _element(values: Any, place: Sequence[tuple[int, int | None]]) -> str:
    return _spelt(values[tuple(index for index, _ in place)])


def _spelt(value: Any) -> str:
    if value is np.ma.masked:
        return "--"
    if value.dtype.names and not value.ndim:
        return f"({', '.join(f'{name}={_spelt(value[name])}' for name in value.dtype.names)})"
    if not value.ndim:
        return repr(float(f"{value:.6g}")) if value.dtype.kind == "f" else str(value)
    is_cut = value.size > _MOST_COMPONENTS and len(value) > 3
    parts = [*map(_spelt, value[:3]), "…"] if is_cut else map(_spelt, value)
    return f"[{', '.join(parts)}]"
