"""Pictures of Jacobians."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from treadle._kernel import Kernel
from treadle.autograd._subjects import Jacobians, SubjectLabels, kernel_labels


def jacobian_plot(
    jacobians: Jacobians,
    kernel: Kernel,
    inputs: Sequence[Any] | None = None,
    show_plot: bool = True,
    show_colorbar: bool = True,
    scale_colors_per_submatrix: bool = False,
    title: str | None = None,
    colormap: str = "coolwarm",
    log_scale: bool = False,
) -> Any:
    """Draw a kernel's Jacobians with Matplotlib: a row for each output, a column for each input.

    `inputs` are those that the Jacobians were computed for. With `log_scale`, it draws the decimal
    logarithms of the magnitudes.

    Returns:
        The figure, or None if there is nothing to draw.
    """
    if not isinstance(kernel, Kernel):
        raise ValueError(
            f"`kernel` must be a kernel, not {kernel!r}; for a Python function, pass "
            "`plot_jacobians=True` to `jacobian`"
        )
    if inputs is None:
        raise ValueError("inputs must be provided, to tell the kernel's inputs from its outputs")
    blocks = {pair: x.numpy().reshape(len(x), -1) for pair, x in jacobians.items() if x.size}
    options = show_plot, show_colorbar, scale_colors_per_submatrix, title, colormap, log_scale
    return plot_blocks(blocks, kernel_labels(kernel, len(inputs)), *options)


def plot_blocks(
    blocks: Mapping[tuple[int, int], np.ndarray[Any, Any]],
    labels: SubjectLabels,
    show: bool = True,
    has_colorbar: bool = True,
    has_own_scales: bool = False,
    title: str | None = None,
    colormap: str = "coolwarm",
    log_scale: bool = False,
) -> Any:
    try:
        from matplotlib import pyplot
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("plots need Matplotlib: `pip install matplotlib`") from error
    with np.errstate(divide="ignore"):
        images = {
            pair: np.ma.masked_invalid(np.log10(abs(block)) if log_scale else block)
            for pair, block in blocks.items()
            if block.size
        }
    if not images:
        return None
    widths = dict(sorted({i: x.shape[1] for (i, _), x in images.items()}.items()))
    heights = dict(sorted({o: x.shape[0] for (_, o), x in images.items()}.items()))
    ratios = {"width_ratios": list(widths.values()), "height_ratios": list(heights.values())}
    figure, grid = pyplot.subplots(
        len(heights), len(widths), squeeze=False, layout="constrained", gridspec_kw=ratios
    )
    figure.suptitle(f"{labels.key} kernel Jacobian" if title is None else title)
    finite = np.concatenate([x.compressed() for x in images.values()])
    scale = (
        {} if has_own_scales or not finite.size else {"vmin": finite.min(), "vmax": finite.max()}
    )
    for row, o in zip(grid, heights, strict=True):
        for axes, i in zip(row, widths, strict=True):
            if (i, o) not in images:
                axes.set_axis_off()
                continue
            drawn = axes.imshow(images[i, o], cmap=colormap, aspect="auto", **scale)
            axes.set(xlabel=labels.input_labels[i], ylabel=labels.output_labels[o])
            axes.locator_params(integer=True, min_n_ticks=1)
            if has_colorbar and has_own_scales:
                figure.colorbar(drawn, ax=axes)
    if has_colorbar and not has_own_scales:
        figure.colorbar(drawn, ax=grid)
    if show:
        pyplot.show()
    return figure
