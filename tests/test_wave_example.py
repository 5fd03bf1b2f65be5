"""The wave example runs on four devices as a user runs it, and solves the equation it claims to."""

import numpy as np

from support.examples import load, run_quick, share_in_colour


def test_four_devices_agree_with_one_and_draw_a_picture(tmp_path):
    output, picture = run_quick("waves", tmp_path)
    assert "On 1 and 4 devices, the waves and the gradients have the same bits" in output
    assert share_in_colour(picture) > 0.05


def test_the_wave_and_its_gradient_agree_with_numpy_in_float64():
    waves, size, steps = load("waves"), 32, 45
    random = np.random.default_rng(0)
    pulse = waves.bump(size, waves.SOURCE, 0.05)
    speed = random.uniform(0.4, 0.5, (size, size)).astype(np.float32)

    def reference(speed):
        before = now = pulse.astype(np.float64)
        for _ in range(steps):
            u = np.pad(now, 1)
            laplacian = np.diff(u, 2, axis=0)[:, 1:-1] + np.diff(u, 2, axis=1)[1:-1]
            before, now = now, 2 * now - before + speed**2 * laplacian
        return now

    def loudness(speed):
        return np.sum(waves.bump(size, waves.MICROPHONE, 0.04) * reference(speed) ** 2)

    wave, gradient = waves.listen(pulse, speed, steps)
    np.testing.assert_allclose(wave, reference(speed), atol=1e-5)
    nudge = 1e-6 * random.uniform(size=speed.shape)
    difference = (loudness(speed + nudge) - loudness(speed - nudge)) / 2
    np.testing.assert_allclose(np.sum(gradient * nudge), difference, rtol=1e-3)
