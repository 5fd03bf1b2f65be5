"""Compares the Jacobians from backward passes with those from finite differences."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from treadle._devices.devices import DeviceLike
from treadle._kernel import Kernel
from treadle._runtime.calls import Call
from treadle._trace.tape import Tape
from treadle.autograd._jacobians import by_backward_passes, by_differences
from treadle.autograd._plots import plot_blocks
from treadle.autograd._subjects import Mask, Subject, is_disabled, recorded_subject, subject_for

_HEADINGS = ("Input", "Output", "Max Abs Error", "AD at MAE", "FD at MAE", "Max Rel Error", "Pass")
# Added to a derivative before dividing by it, since many are zero.
_TINY = 1e-8


def gradcheck(
    function: Kernel | Callable[..., Any],
    dim: int | Sequence[int] | None = None,
    inputs: Sequence[Any] | None = None,
    outputs: Sequence[Any] | None = None,
    *,
    eps: float = 1e-4,
    atol: float = 1e-3,
    rtol: float = 1e-2,
    raise_exception: bool = True,
    input_output_mask: Mask = None,
    device: DeviceLike = None,
    max_blocks: int = 0,
    block_dim: int | None = None,
    max_inputs_per_var: int = -1,
    max_outputs_per_var: int = -1,
    plot_relative_error: bool = False,
    plot_absolute_error: bool = False,
    show_summary: bool = True,
    restore_inputs: bool = True,
) -> bool:
    """Whether each entry of `jacobian` is within `atol + rtol * abs(d)` of `jacobian_fd`'s, `d`.

    A NaN fails. A failure raises `ValueError`, unless `raise_exception` is False. `show_summary`
    prints a table of the errors. The other arguments are those of the two functions.
    """
    if inputs is None:
        raise ValueError("the `inputs` argument must be provided")
    subject = subject_for(function, dim, inputs, outputs, device, block_dim, restore_inputs)
    limits = max_inputs_per_var, max_outputs_per_var
    shows = show_summary, plot_relative_error, plot_absolute_error
    return _Check(eps, atol, rtol, raise_exception, *limits, *shows).run(subject, input_output_mask)


def gradcheck_tape(
    tape: Tape,
    *,
    eps: float = 1e-4,
    atol: float = 1e-3,
    rtol: float = 1e-2,
    raise_exception: bool = True,
    input_output_masks: Mapping[str, Mask] | None = None,
    blacklist_kernels: Sequence[str] | None = None,
    whitelist_kernels: Sequence[str] | None = None,
    max_inputs_per_var: int = -1,
    max_outputs_per_var: int = -1,
    plot_relative_error: bool = False,
    plot_absolute_error: bool = False,
    show_summary: bool = True,
    reverse_launches: bool = False,
    skip_to_launch_index: int = 0,
) -> bool:
    """`gradcheck` for each launch on a tape, at the values that its arrays hold now.

    The masks and the lists go by each kernel's `key`. Kernels whose backward pass is off are
    skipped, and so are the first `skip_to_launch_index` entries, after any reversal.
    """
    if not isinstance(tape, Tape):
        raise TypeError(f"`tape` must be a Tape, not {tape!r}")
    limits = max_inputs_per_var, max_outputs_per_var
    shows = show_summary, plot_relative_error, plot_absolute_error
    check, verdicts = _Check(eps, atol, rtol, raise_exception, *limits, *shows), []
    entries = tape._recorder.entries[:: -1 if reverse_launches else 1]
    for call in entries[max(skip_to_launch_index, 0) :]:
        if not isinstance(call, Call) or not call.kernel or is_disabled(call.kernel):
            continue
        key = call.kernel.key
        if key in (whitelist_kernels or [key]) and key not in (blacklist_kernels or ()):
            verdicts.append(check.run(recorded_subject(call), (input_output_masks or {}).get(key)))
    return all(verdicts)


class _Check(NamedTuple):
    eps: float
    atol: float
    rtol: float
    raises: bool
    most_columns: int
    most_rows: int
    shows_summary: bool
    plots_relative: bool
    plots_absolute: bool

    def run(self, subject: Subject, mask: Mask) -> bool:
        exact = by_backward_passes(subject, mask, self.most_rows)
        estimated = by_differences(subject, mask, self.most_columns, self.eps)
        computed = tuple(slice(n if n > 0 else None) for n in (self.most_rows, self.most_columns))
        labels, rows, failures, absolute, relative = subject.labels, [], [], {}, {}
        for i, o in (pair for pair in exact if exact[pair].size):
            ad, fd = exact[i, o][computed], estimated[i, o][computed]
            with np.errstate(all="ignore"):
                errors = absolute[i, o] = abs(ad - fd)
                relative[i, o] = errors / (abs(fd) + _TINY)
                passes = (np.isfinite(errors) & (errors <= self.atol + self.rtol * abs(fd))).all()
            worst = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
            verdict = "PASS" if passes else "NaN" if np.isnan(ad).any() else "FAIL"
            names = labels.input_labels[i], labels.output_labels[o]
            numbers = [f"{x:.3e}" for x in (ad[worst], fd[worst], relative[i, o].max())]
            rows.append((*names, f"{errors[worst]:.3e} at {worst}", *numbers, verdict))
            if not passes:
                failures.append(
                    f"input {i}, output {o}: finite difference and autodiff gradients do not "
                    f"match; for `{names[1]}` by `{names[0]}`, at {worst}, they are "
                    f"{fd[worst]:.6g} and {ad[worst]:.6g}"
                )
        if self.shows_summary:
            _print_table([_HEADINGS, *rows])
            print(f"Gradient check for kernel {labels.key} {'failed' if failures else 'passed'}")
        if self.plots_relative:
            plot_blocks(relative, labels, title=f"{labels.key} kernel Jacobian relative error")
        if self.plots_absolute:
            plot_blocks(absolute, labels, title=f"{labels.key} kernel Jacobian absolute error")
        if failures and self.raises:
            raise ValueError(f"Gradient check failed for kernel {labels.key}, {failures[0]}")
        return not failures


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(" | ".join(map(str.ljust, row, widths)).rstrip())
