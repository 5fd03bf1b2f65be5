"""The native handler, given calls that the lowering in this process did not make."""

import struct

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from support.jax_kernels import assert_same, fails_while_running, numbers, scale, total
from treadle._jax import attribute as attributes
from treadle._jax import targets


def attribute_of(monkeypatch, function, *arguments):
    encode, seen = attributes.of_launch, []

    def record(*parts):
        seen.append(encode(*parts))
        return seen[-1]

    monkeypatch.setattr(attributes, "of_launch", record)
    jax.jit(lambda *arguments: function(*arguments)).lower(*arguments)
    return seen[0]


def call(attribute, shape, *operands):
    result = jax.ShapeDtypeStruct(shape, np.float32)
    return np.asarray(jax.ffi.ffi_call(targets.TARGET, result)(*operands, launch=attribute))


@pytest.fixture
def attribute(monkeypatch):
    return attribute_of(monkeypatch, wp.jax_kernel(scale), jnp.ones(4), 2.0)


@pytest.mark.parametrize(
    ("format", "complaint"), [(999, "a newer version.* upgrade Treadle"), (2, "export it again")]
)
def test_another_format_is_refused(attribute, format, complaint):
    with fails_while_running(complaint):
        call(struct.pack("<I", format) + attribute[4:], (4,), jnp.ones(4), 2.0)


def test_a_plan_that_this_process_lacks_is_refused(attribute):
    key = attribute.index(b"scale") + len("scale") + 4
    with fails_while_running("kernel `scale` has not been compiled in this process"):
        call(attribute[:key] + b"?" + attribute[key + 1 :], (4,), jnp.ones(4), 2.0)


def test_an_attribute_that_does_not_match_the_call_is_refused(attribute):
    assert call(attribute, (4,), jnp.ones(4), 2.0).tolist() == [2] * 4
    for bad, operands in [
        (attribute[:-1], [jnp.ones(4), 2.0]),
        (attribute, [jnp.ones(4)]),
        (attribute, [2.0, 2.0]),
    ]:
        with fails_while_running("do not match"):
            call(bad, (4,), *operands)


def test_an_extent_can_be_that_of_any_buffer_that_exists(attribute):
    start = len(attribute) - 4 * (1 + 1 + 3 * 3)  # An extent, a count and three parameters.

    def with_extent_of(position, axis):
        extent = struct.pack("<3I", attributes._EXTENT_OF_BUFFER, position, axis)
        return attribute[:start] + extent + attribute[start + 4 :]

    for position in 0, 2:
        assert call(with_extent_of(position, 0), (6,), jnp.ones(6), 2.0).tolist() == [2] * 6
    for position, axis in (1, 0), (2, 1), (3, 0):
        with fails_while_running("do not match"):
            call(with_extent_of(position, axis), (6,), jnp.ones(6), 2.0)


def test_an_in_out_argument_is_copied_if_xla_gives_it_two_buffers(monkeypatch):
    x, start = jnp.ones(4), jnp.array([10.0])
    attribute = attribute_of(monkeypatch, wp.jax_kernel(total, in_out_argnames=["out"]), x, start)
    assert (call(attribute, (1,), x, start).tolist(), start.tolist()) == ([14], [10])


def test_the_fill_is_skipped_only_where_the_kernel_writes_every_cell(monkeypatch):
    def is_zeroed(function, *arguments):
        source, _, _ = struct.unpack("<3I", attribute_of(monkeypatch, function, *arguments)[-12:])
        return source == attributes.Source.ZEROED_RESULT

    x = jnp.ones(4)
    assert not is_zeroed(wp.jax_kernel(scale), x, 2.0)
    assert not is_zeroed(jax.vmap(wp.jax_kernel(scale), (None, 0)), x, x)
    assert is_zeroed(wp.jax_kernel(scale, output_dims=5), x, 2.0)
    assert is_zeroed(wp.jax_kernel(total), x)


def test_one_exported_program_serves_every_batch_size():
    shape = jax.export.symbolic_shape("batch, 4")
    exported = jax.export.export(
        jax.jit(jax.vmap(wp.jax_kernel(scale), (0, None))),
        disabled_checks=[jax.export.DisabledSafetyCheck.custom_call(targets.TARGET)],
    )(jax.ShapeDtypeStruct(shape, np.float32), np.float32(0))
    for x in numbers(1, 4), numbers(9, 4):
        assert_same(exported.call(x, np.float32(2))[0], 2 * x)


def test_a_symbolic_launch_shape_is_refused():
    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
    with pytest.raises(NotImplementedError, match="only batch axes can be symbolic"):
        jax.export.export(jax.jit(wp.jax_kernel(scale)))(x, 2.0)


def test_more_argument_words_than_fit_on_the_stack(tmp_path):
    count = 64  # Each 4-D array takes nine words.
    parameters = "".join(f"a{k}: wp.array4d(dtype=float), " for k in range(count))
    source = tmp_path / "wide.py"
    source.write_text(
        "import treadle as wp\n"
        "@wp.kernel\n"
        f"def wide({parameters}out: wp.array(dtype=float)):\n"
        f"    out[0] = a0[0, 0, 0, 1] + a{count - 1}[0, 0, 0, 1]\n"
    )
    names = {}
    exec(compile(source.read_text(), source, "exec"), names)
    arrays = [np.float32([[[[0, k + 1]]]]) for k in range(count)]
    assert wp.jax_kernel(names["wide"], launch_dims=1)(*arrays)[0].tolist() == [1 + count]
