"""Loggers, the tracking of memory, and Warp's questions about devices, on the CPU."""

import io
import re

import pytest

import treadle as wp


class Recording:
    def __init__(self):
        self.warnings = []

    def warning(self, message, category=None, stacklevel=1):
        self.warnings.append((category, message))

    debug = info = error = print


def launch_with_a_race():
    @wp.kernel
    def racy(x: wp.array[int]):
        x[0] = wp.tid()

    wp.launch(racy, 1, [wp.zeros(1, int)])


def test_a_logger_takes_warnings_while_it_is_set():
    standard = wp.get_logger()
    with wp.ScopedLogger(logger := Recording()):
        launch_with_a_race()
    ((category, message),) = logger.warnings
    assert category is RuntimeWarning and re.search(r"test_services.py:\d+: .* a race", message)
    assert wp.get_logger() is standard
    with pytest.warns(RuntimeWarning, match="has a race"):
        launch_with_a_race()
    with pytest.raises(TypeError, match="needs the methods"):
        wp.set_logger(print)


def test_a_warning_still_points_at_the_caller():
    colours, edges = wp.array([0] * 8 + [1], int), wp.empty((0, 2), int)
    with pytest.warns(UserWarning) as caught:
        wp.utils.graph_coloring_balance(edges, colours, 2, 1.0, max_iterations=0)
    assert caught[0].filename == __file__


def report_of(report, **options):
    report(file := io.StringIO(), **options)
    return " ".join(file.getvalue().split())


def test_a_tracker_follows_memory_until_its_last_view_goes():
    reports = []
    with wp.ScopedMemoryTracker("outer", report_func=reports.append) as tracker:
        view = wp.zeros(10)[2:]
        with wp.ScopedMemoryTracker("inner", print=False):
            large = wp.zeros(512)
            wp.zeros(256)
    wp.zeros(1000)
    text = report_of(tracker.report)
    assert text == " ".join(reports[0].split())
    assert "allocations: cpu 3 (3.04 KB) Peak usage: cpu 3.04 KB Live allocations: cpu 2" in text
    assert "outer, on cpu: 1 (40 B) outer/inner, on cpu: 2 (3.00 KB)" in text
    assert "2.00 KB : float32[512] : test_services.py" in report_of(tracker.report, max_items=1)
    assert "[512]" not in report_of(tracker.report, sort="chronological", max_items=1)
    del view, large
    assert "Live allocations: cpu 0 (0 B)" in report_of(tracker.report)
    with pytest.raises(ValueError, match="`sort`"):
        tracker.report(sort="name")


def test_tracking_may_be_on_for_the_whole_program(monkeypatch):
    with pytest.raises(RuntimeError, match="not active"):
        wp.print_memory_report()
    monkeypatch.setattr(wp.config, "track_memory", True)
    wp.ScopedMemoryTracker().clear()
    wp.zeros(3)
    assert "Total allocations: cpu 1 (12 B)" in report_of(wp.print_memory_report)


def test_the_cpu_has_no_pools_peers_or_custom_allocators():
    assert wp.zeros(1).memory_kind is wp.MemoryKind.HOST and wp.can_access("cpu", wp.zeros(1))
    assert not wp.is_peer_access_supported("cpu", "cpu")
    with wp.ScopedMempool("cpu", False), wp.ScopedPeerAccess("cpu", "cpu", False):
        assert not wp.is_mempool_enabled("cpu")
    with pytest.raises(ValueError, match="CUDA"):
        wp.set_mempool_enabled("cpu", True)
    with pytest.raises(ValueError, match="CUDA"):
        wp.set_mempool_access_enabled("cpu", "cpu", True)
    with pytest.raises(RuntimeError, match="CUDA"), wp.ScopedAllocator("cpu", None):
        pass
    with pytest.raises(TypeError, match="must be an array"):
        wp.can_access("cpu", wp.array[float])
    allocator = wp.get_device_allocator("cpu")
    address = allocator.allocate(8)
    assert wp.array(ptr=address, shape=2, dtype=float).fill_(3.0) is None and address % 16 == 0
    allocator.deallocate(address, 8)
    with pytest.raises(ValueError, match="not in use"):
        allocator.deallocate(address, 8)


def test_diagnostics_are_printed_and_returned(capsys):
    facts = wp.print_diagnostics()
    assert facts["treadle"] == wp.__version__ and facts["devices"][0]["alias"] == "cpu"
    assert facts["cpu_name"] in capsys.readouterr().out
    assert wp.get_cpu_kernel_cache_key().startswith(wp.__version__)
