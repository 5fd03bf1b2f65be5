"""Determinism is set for the process, a module or a kernel, and the narrowest wins."""

import numpy as np
import pytest
from determinism.schedules import check, check_against_python

import treadle as wp
from support.oracle import floats, ints, load, settings
from support.threads import run_script

Mode = wp.DeterministicMode
SPELLINGS = [
    *[(mode, mode) for mode in Mode],
    *[(mode.name.lower(), mode) for mode in Mode],
    (True, Mode.RUN_TO_RUN),
    (False, Mode.NOT_GUARANTEED),
]


def own_sum(x: wp.array[float], out: wp.array[float]):
    for k in range(x.shape[0]):
        out[wp.tid()] += x[k]


def is_exact(kernel):
    """Ordinary adds lose the 1, even in float64."""
    out = floats(0)
    wp.launch(kernel, 1, [floats(2**100, 1, -(2**100)), out])
    return {1: True, 0: False}[out[0]]


@pytest.fixture
def module(request):
    """The name of a module whose options no other test sees."""
    return request.node.nodeid


def test_it_is_on_by_default(module):
    assert wp.config.deterministic is Mode.RUN_TO_RUN
    assert wp.get_module_options(module)["deterministic"] is Mode.RUN_TO_RUN
    assert is_exact(wp.kernel(own_sum))


@pytest.mark.parametrize(("spelling", "mode"), SPELLINGS, ids=repr)
def test_every_switch_takes_every_spelling(module, spelling, mode):
    exact, options = mode is not Mode.NOT_GUARANTEED, {"deterministic": spelling}
    with settings(deterministic=spelling):
        assert wp.config.deterministic is mode
        assert is_exact(wp.kernel(own_sum)) == exact
    with settings(deterministic=not exact):
        assert is_exact(wp.kernel(deterministic=spelling)(own_sum)) == exact
        assert is_exact(wp.kernel(module_options=options)(own_sum)) == exact
        wp.set_module_options(options, module)
        assert wp.get_module_options(module)["deterministic"] is mode
        assert is_exact(wp.kernel(module=module)(own_sum)) == exact


@pytest.mark.parametrize("wanted", [False, True])
def test_the_narrowest_wins(module, wanted):
    same, other = {"deterministic": wanted}, {"deterministic": not wanted}
    wp.set_module_options(other, module)
    with settings(**other):
        for options in {"module_options": same}, {"module_options": other, **same}:
            assert is_exact(wp.kernel(own_sum, module=module, **options)) == wanted


def test_a_change_takes_effect_at_the_next_launch(module):
    kernel = wp.kernel(own_sum, module=module)
    for wanted in True, False, True:
        with settings(deterministic=wanted):
            assert is_exact(kernel) == wanted
    for wanted in False, True, False:
        wp.set_module_options({"deterministic": wanted}, module)
        assert is_exact(kernel) == wanted


def test_module_options_apply_to_the_callers_module_alone(tmp_path):
    source = """
        @wp.kernel
        def own_sum(x: wp.array[float], out: wp.array[float]):
            for k in range(x.shape[0]):
                out[wp.tid()] += x[k]

        wp.set_module_options({"deterministic": False})
        options = wp.get_module_options()
    """
    loaded = load(tmp_path, source)
    assert loaded.options["deterministic"] is Mode.NOT_GUARANTEED
    assert not is_exact(loaded.own_sum)
    assert is_exact(wp.kernel(own_sum))
    wp.set_module_options({"deterministic": True}, loaded)
    assert is_exact(loaded.own_sum)


def test_the_mode_is_part_of_the_cache_key(tmp_path):
    source = """
        import os
        import treadle as wp

        wp.config.deterministic = os.environ["MODE"]

        @wp.kernel
        def own_sum(x: wp.array[float], out: wp.array[float]):
            for k in range(x.shape[0]):
                out[wp.tid()] += x[k]

        out = wp.zeros(1)
        wp.launch(own_sum, 1, [wp.array([2.0**100, 1.0, -(2.0**100)], dtype=float), out])
        print(out.numpy()[0])
    """
    cache = tmp_path / "cache"
    for mode, total, entries in (
        ("not_guaranteed", 0, 1),
        ("run_to_run", 1, 2),
        ("gpu_to_gpu", 1, 2),
    ):
        assert float(run_script(tmp_path, source, MODE=mode, TREADLE_CACHE_DIR=str(cache))) == total
        assert sum(path.is_file() for path in cache.rglob("*")) == entries


@pytest.mark.parametrize("bad", ["yes", "RUN_TO_RUN ", "", 7, 1.0, [True]], ids=repr)
def test_a_bad_value_is_refused_where_it_is_set(module, bad):
    for set_it in (
        lambda: setattr(wp.config, "deterministic", bad),
        lambda: wp.set_module_options({"deterministic": bad}, module),
        lambda: wp.kernel(deterministic=bad),
        lambda: wp.kernel(module_options={"deterministic": bad}),
    ):
        with pytest.raises((TypeError, ValueError), match=r"deterministic.*run_to_run"):
            set_it()
    assert wp.get_module_options(module)["deterministic"] is Mode.RUN_TO_RUN


def test_a_misspelt_option_is_refused_and_sets_nothing(module):
    with pytest.raises(ValueError, match=r"determinstic.*`deterministic`"):
        wp.set_module_options({"deterministic": False, "determinstic": False}, module)
    with pytest.raises(TypeError, match=r"determinstic.*`deterministic`"):
        wp.kernel(determinstic=False)
    assert wp.get_module_options(module)["deterministic"] is Mode.RUN_TO_RUN


def test_warps_record_limit_and_debug_flag_change_nothing(module):
    options = {"deterministic_max_records": 1, "deterministic_debug": True}
    wp.set_module_options(options, module)
    with settings(**options):
        assert is_exact(wp.kernel(own_sum, module=module, module_options=options))


def test_without_the_guarantee_nothing_is_lost():
    @wp.kernel(deterministic=False)
    def tally(count: wp.array[int], taken: wp.array[int], sums: wp.array[float]):
        i = wp.tid()
        taken[wp.atomic_add(count, 0, 1)] += 1
        sums[i % 4] += 0.5
        sums[4] -= 1.0

    n = 200_000
    args = [ints(0), np.zeros(n, np.int32), np.zeros(5, np.float32)]
    check(tally, n, args, ints(n), np.ones(n, np.int32), floats(*[n / 8] * 4, -n))


def test_without_the_guarantee_a_thread_still_sees_its_own_adds():
    @wp.kernel(deterministic=False)
    def observe(a: wp.array[float], seen: wp.array[float]):
        i = wp.tid()
        a[i ^ 1] += 4.0
        seen[i] = a[i ^ 1]

    check_against_python(observe, 1000, list(np.ones((2, 1000), np.float32)))
