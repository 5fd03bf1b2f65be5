"""Faults to plant in Treadle's public names, to show that the fuzzer would find them."""

import functools
from unittest import mock

import treadle as wp


def in_captured_copy():
    """A graph forgets where a copy starts to read."""
    copy = wp.copy

    def forgetful(dest, src, dest_offset=0, src_offset=0, count=0):
        copy(dest, src, dest_offset, 0 if wp.get_device().is_capturing else src_offset, count)

    return mock.patch.object(wp, "copy", forgetful)


def in_taped_launch():
    """A tape misses each launch of one kernel."""
    launch = wp.launch

    def forgetful(kernel, *arguments):
        is_missed = kernel.key == "mix" and arguments[1][-1].requires_grad
        launch(kernel, *arguments, record_tape=not is_missed)

    return mock.patch.object(wp, "launch", forgetful)


def in_tracing():
    """Every callable runs through the callback, and so gives the right answer slowly."""
    untraced = functools.partial(wp.jax_callable, graph_mode=wp.JaxCallableGraphMode.NONE)
    return mock.patch.object(wp, "jax_callable", untraced)
