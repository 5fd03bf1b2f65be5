"""A builtin that changes an argument changes it wherever it is kept."""

import numpy as np
import pytest

import treadle as wp
from support.oracle import floats, load, run, run_all

SOURCE = """
    @wp.struct
    class Walker:
        steps: int
        state: wp.uint32

    @wp.kernel
    def kernel(n: int, states: wp.array2d[wp.uint32], out: wp.array[float]):
        seed, zero = wp.rand_init(7), n - 2
        walker, walkers = Walker(0, seed), wp.zeros(1, dtype=Walker)
        walkers[0] = walker
        pair, tile = wp.vec2ui(seed), wp.tile_full(2, seed)
        states[0, 1] = seed
        row = states[0]
        out[0] = float({draw})
        for k in range(n):
            out[k + 1] = float({draw})
"""
DRAWS = [
    "wp.randf({})",
    "wp.randi({}, 0, 1000)",
    "wp.randn({})",
    "wp.poisson({}, 500.0)",
    "wp.sample_unit_sphere({})[0]",
    "wp.randf(state={})",
]
PLACES = ["states[0, 1]", "row[1]", "walker.state", "walkers[0].state", "pair.y", "pair[zero]"]


def draws(folder, draw):
    kernel = load(folder, SOURCE.format(draw=draw)).kernel
    return run(kernel, 1, 2, np.zeros((1, 2), np.uint32), floats(0, 0, 0), lanes=[None]).tolist()


@pytest.mark.parametrize(
    ("draw", "place"), [*zip(DRAWS, PLACES, strict=True), (DRAWS[0], "tile[1]")]
)
def test_a_state_advances_wherever_it_is_kept(tmp_path, draw, place):
    expected = draws(tmp_path, draw.format("seed"))
    assert len(set(expected)) == 3 and draws(tmp_path, draw.format(place)) == expected


def test_a_stored_state_goes_on_in_the_next_launch():
    @wp.kernel
    def draw(states: wp.array[wp.uint32], out: wp.array[float]):
        out[wp.tid()] = wp.randf(states[wp.tid()])

    @wp.kernel
    def draw_twice(states: wp.array[wp.uint32], out: wp.array[float]):
        state = states[wp.tid()]
        wp.randf(state)
        out[wp.tid()] = wp.randf(state)

    seeds, out = np.arange(37, dtype=np.uint32), np.zeros(37, np.float32)
    advanced, _ = run_all(draw, 37, seeds, out)
    assert run(draw, 37, advanced, out).tolist() == run(draw_twice, 37, seeds, out).tolist()


def test_a_draw_follows_those_among_its_own_arguments():
    @wp.kernel
    def kernel(out: wp.array[float]):
        nested, plain = wp.rand_init(3), wp.rand_init(3)
        out[0] = wp.randf(nested, wp.randf(nested), 1.0)
        low = wp.randf(plain)
        out[1] = wp.randf(plain, low, 1.0)
        out[2] = float(nested == plain)

    nested, plain, states_agree = run(kernel, 1, floats(0, 0, 0))
    assert nested == plain and states_agree


def test_a_temporary_state_gives_its_first_number():
    @wp.kernel
    def kernel(out: wp.array[float]):
        state = wp.rand_init(3)
        out[0] = wp.randf(wp.vec2ui(state).x)
        out[1] = wp.randf(wp.rand_init(3))
        out[2] = wp.randf(state)

    assert len(set(run(kernel, 1, floats(0, 1, 2)))) == 1


@pytest.mark.parametrize(
    "call", ["wp.randf(both[0])", "wp.transform_set_translation(both[1], wp.vec3())"]
)
def test_an_item_of_a_tuple_cannot_be_updated(tmp_path, call):
    source = f"""
        @wp.kernel
        def kernel(seed: int):
            both = wp.rand_init(seed), wp.transform_identity()
            {call}
    """
    with pytest.raises(wp.CompileError, match=r"(?s)py:5:.*`both` is a tuple.*unpack it"):
        wp.launch(load(tmp_path, source).kernel, 1, [3])
