import pytest

import treadle as wp


def test_without_a_driver_the_cpu_is_the_only_device():
    with wp.ScopedDevice("cpu") as device:
        assert device is wp.get_device() is wp.get_device(device) is wp.zeros(1).device
    assert wp.get_devices() == ["cpu"] == [str(device)]
    assert wp.is_cpu_available() and not wp.is_cuda_available()


@pytest.mark.parametrize(
    "use",
    [
        wp.set_device,
        wp.ScopedDevice,
        wp.synchronize_device,
        wp.zeros(1).to,
        lambda device: wp.zeros(1, device=device),
        lambda device: wp.array([1], device=device),
        lambda device: wp.clone(wp.zeros(1), device),
    ],
)
def test_other_devices_are_refused_with_the_remedy(use):
    for device, error in (("cuda:0", RuntimeError), ("gpu", ValueError), (0, TypeError)):
        with pytest.raises(error, match='"cpu"'):
            use(device)
