"""Each pass over a trace, before and after."""

import textwrap

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import treadle as wp
from support.jax_kernels import Floats
from treadle import _settings
from treadle._diagnostics import InternalError
from treadle._trace.coalesce import coalesced
from treadle._trace.cotangents import Cotangents
from treadle._trace.interpreter import interpret
from treadle._trace.nodes import Allocate, Branch, Buffer, Copy, Fill, Launch, Loop, View
from treadle._trace.planning import planned
from treadle._trace.printer import to_text
from treadle._trace.prune import pruned
from treadle._trace.reverse import reverse
from treadle._trace.verifier import verify

FLOAT = np.dtype(np.float32)


@wp.kernel
def double(x: Floats, out: Floats):
    out[wp.tid()] = 2.0 * x[wp.tid()]


@wp.kernel
def square(x: Floats):
    x[wp.tid()] = x[wp.tid()] * x[wp.tid()]


def buffers(count):
    return [Buffer((4,), FLOAT) for _ in range(count)]


def run(kernel, *arguments, dim=4):
    views = [each.whole() for each in arguments]
    return Launch(kernel._program(), (dim,), views, wp.get_device(), _settings.in_force)


def copy(target, source):
    return Copy(target.whole(), source.whole())


def assert_prints(steps, text):
    assert to_text(steps) == textwrap.dedent(text).strip()


def test_a_capture_names_its_memory_by_buffer():
    x, flag = wp.zeros((2, 4)), wp.ones(1, int)
    with wp.ScopedCapture() as capture:
        x[1].view(int).fill_(7)
        wp.capture_if(flag, lambda: wp.launch(double, 2, [x[:, 1], wp.zeros(2)]), x.zero_)
    assert_prints(
        capture.graph._steps,
        """
        fill @0+16:int32[4] <- 7
        if @1:
          @2 = zeros float32[2]
          launch `double` over [2] (@0+4:float32[2] by [16], &@2)
        else:
          fill @0+0:float32[2, 4] <- 0.0
        """,
    )


def test_the_interpreter_gives_temporaries_their_memory():
    (x, between, out), flag = buffers(3), Buffer((1,), np.dtype(np.int32))
    body = [Allocate(between, False), run(double, x, between), copy(out, between)]
    steps = [Loop(flag.whole(), [*body, Fill(flag.whole(), np.int32(0))])]
    memory = {x: np.float32([1, 2, 3, 4]), out: np.zeros(4, FLOAT), flag: np.ones(1, np.int32)}
    verify(steps, memory, "the test")
    interpret(steps, memory)
    assert memory[out].tolist() == [2, 4, 6, 8]


def test_the_verifier_names_what_is_wrong():
    (x, inner), flag = buffers(2), Buffer((1,), np.dtype(np.int32))
    wrong = {
        "outside its life": [Branch(flag.whole(), [Allocate(inner, True)], []), copy(x, inner)],
        "leaves its buffer": [Fill(View(x, 4, (4,), (4,), FLOAT), np.float32(1))],
        "wrong types": [run(square, flag)],
    }
    for problem, steps in wrong.items():
        with pytest.raises(InternalError, match=f"after a pass, .*{problem}"):
            verify(steps, [x, flag], "a pass")


def test_pruning_drops_unseen_steps_and_needless_zeros():
    x, whole, part, unseen = buffers(4)
    steps = [Allocate(each, True) for each in (whole, part, unseen)]
    steps += run(double, x, whole), run(double, whole, part, dim=2), copy(unseen, part)
    kept, live = pruned(steps, [part])
    assert live == {x}
    assert_prints(
        kept,
        """
        %0 = allocate float32[4]
        %1 = zeros float32[4]
        launch `double` over [4] (%2, &%0)
        launch `double` over [2] (%0, &%1)
        """,
    )


def test_pruning_keeps_what_a_later_trip_or_the_other_arm_sees():
    (x, carried, out), flag = buffers(3), Buffer((1,), np.dtype(np.int32))
    steps = [
        Allocate(carried, True),
        Branch(flag.whole(), [copy(carried, x)], []),
        Loop(flag.whole(), [copy(out, carried), run(square, carried)]),
    ]
    assert to_text(pruned(steps, [out])[0]) == to_text(steps)


def test_a_copy_goes_only_where_nothing_could_tell():
    x, a, b, out = buffers(4)
    steps = [Allocate(each, False) for each in (a, b, out)]
    steps += copy(a, x), copy(b, a), run(square, b), run(double, a, b), copy(out, b)
    kept, results = coalesced(steps, [x], [out])
    assert results == [b]
    assert_prints(
        kept,
        """
        %0 = allocate float32[4]
        copy %0 <- %1
        launch `square` over [4] (&%0)
        launch `double` over [4] (%1, &%0)
        """,
    )


@settings(derandomize=True, max_examples=100)
@given(st.lists(st.tuples(st.integers(1, 70), st.integers(0, 6)), min_size=1, max_size=12))
def test_temporaries_share_bytes_only_if_their_lives_are_apart(lives):
    made = [Buffer((size,), FLOAT) for size, _ in lives]
    ends = [start + length for start, (_, length) in enumerate(lives)]
    steps = []
    for time in range(max(ends) + 1):
        steps += [Allocate(each, False) for each in made[time : time + 1]]
        ending = [each for each, end in zip(made, ends, strict=True) if end == time]
        steps += [Fill(each.whole(), np.float32(0)) for each in ending]
    offsets, size = planned(steps, ())
    for j, first in enumerate(made):
        assert offsets[first] + first.size <= size
        for second in made[j + 1 : ends[j] + 1]:
            low, high = sorted((first, second), key=offsets.get)
            assert offsets[low] + low.size <= offsets[high]


def test_a_chain_of_temporaries_needs_room_for_two():
    chain = buffers(100)
    steps = []
    for source, target in zip(chain, chain[1:], strict=False):
        steps += Allocate(target, False), run(double, source, target)
    assert planned(steps, ())[1] == 2 * 64


def test_reversal_rewinds_each_step_and_restores_the_end():
    x = wp.ones(4, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(square, 4, [x])
    assert_prints(
        reverse(tape._recorder.to_reverse(), Cotangents()),
        """
        %0 = allocate float32[4]
        save %0 <- @1
        copy @1 <- @2
        launch `the transpose of the tangent of square` over [4] (@1, &@3)
        restore @1 <- %0
        """,
    )


def test_a_failed_backward_pass_leaves_the_arrays_as_it_found_them():
    x = wp.full(4, 3.0, requires_grad=True)
    with wp.Tape() as tape:
        tape.record_func(lambda: 1 / 0, [])
        wp.launch(square, 4, [x])
    with pytest.raises(ZeroDivisionError):
        tape.backward()
    assert x.list() == [9] * 4
