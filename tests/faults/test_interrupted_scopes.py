"""Wherever Ctrl-C lands in a `with`, the state outside it is as it was."""

import itertools
import os
import sys

import pytest

import treadle as wp
from treadle import _profiling
from treadle._compat import timing
from treadle._devices import recording

PACKAGE = os.path.dirname(wp.__file__)


def interrupted(work, step):
    """Raises at that line or call within Treadle, and gives the exception. None if it has fewer."""
    steps = itertools.count()

    def trace(frame, event, argument):
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        # Python drops an exception in a finaliser, such as a generator's.
        is_resumable = frame.f_code.co_name == "<genexpr>"
        if event in ("call", "line", "return") and not is_resumable and next(steps) == step:
            raise KeyboardInterrupt
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    except KeyboardInterrupt as interrupt:
        return interrupt
    finally:
        sys.settrace(previous)
    return None


def state():
    return (
        dict(recording.recorders),
        dict(_profiling._compile_logs),
        timing._depth.get(),
        wp.config.log_level,
        wp.get_device(),
        sys.getprofile(),
    )


def empty_block(make):
    def work():
        with make():
            pass

    return work


def fill_on_a_tape_in_a_capture(x=wp.zeros(1)):
    with wp.ScopedCapture(), wp.Tape():
        x.zero_()


WORK = {
    "Tape": empty_block(wp.Tape),
    "ScopedCapture": empty_block(wp.ScopedCapture),
    "ScopedDevice": empty_block(lambda: wp.ScopedDevice("cpu")),
    "ScopedStream": empty_block(lambda: wp.ScopedStream(None)),
    "ScopedTimer": empty_block(lambda: wp.ScopedTimer("block")),
    "ScopedLogLevel": empty_block(lambda: wp.ScopedLogLevel(wp.LOG_ERROR)),
    "profile": empty_block(lambda: wp.profile(print=False)),
    "nested": fill_on_a_tape_in_a_capture,
}


@pytest.mark.parametrize("name", WORK)
def test_an_interrupt_at_any_line_leaves_nothing_behind(name):
    before = state()
    for step in itertools.count():
        # As at a prompt, the traceback keeps its frames for a while.
        interrupt = interrupted(WORK[name], step)
        assert state() == before, step
        if interrupt is None:
            break
        del interrupt
        assert state() == before, step
    assert step > 10


def test_a_scope_can_be_entered_and_left_by_hand():
    tape = wp.Tape()
    assert hasattr(tape, "__exit__")
    tape.__enter__()
    assert recording.tape() is not None
    tape.__exit__(None, None, None)
    assert recording.tape() is None


def test_a_refused_scope_leaves_the_active_one_alone():
    x = wp.zeros(1)
    with wp.ScopedCapture() as capture:
        with pytest.raises(RuntimeError, match="already active"), wp.ScopedCapture():
            pass
        x.fill_(1.0)
    assert x.list() == [0]
    wp.capture_launch(capture.graph)
    assert x.list() == [1]
