"""A pytest plugin for `tools/gpu_report.py`, which notes each outcome as soon as it is known.

Tests run in xdist's workers. One that hangs, or whose GPU has faulted, ends its worker, so that the
next test gets a new context.
"""

import contextlib
import faulthandler
import json
import os
import sys

import pytest

_SECONDS_A_TEST = 90


def pytest_addoption(parser):
    parser.addoption("--outcomes", help="the file to append lines of JSON to")


def pytest_configure(config):
    is_worker = hasattr(config, "workerinput")
    config.pluginmanager.register(_Worker() if is_worker else _Scribe(config.option.outcomes))


class _Worker:
    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self):
        faulthandler.dump_traceback_later(_SECONDS_A_TEST, exit=True, file=sys.__stderr__)
        try:
            return (yield)
        finally:
            faulthandler.cancel_dump_traceback_later()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self):
        from support.both_devices import tally

        report = yield
        report.comparisons = dict(tally)
        tally.clear()
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self):
        try:
            return (yield)
        finally:
            if _is_context_broken():
                os._exit(1)


def _is_context_broken():
    """A fault of the device lasts as long as the process."""
    from treadle._devices.devices import gpus_in_use

    for gpu in gpus_in_use():
        with contextlib.suppress(Exception):  # A failed check must not reach the next test.
            gpu._native.synchronize()
        try:
            gpu._native.synchronize()
        except RuntimeError:
            return True
    return False


class _Scribe:
    def __init__(self, path):
        self._path = path

    def _note(self, **entry):
        with open(self._path, "a") as file:
            print(json.dumps(entry), file=file)

    def pytest_xdist_node_collection_finished(self, ids):
        self._note(collected=list(ids))

    def pytest_collectreport(self, report):
        if report.failed:
            self._note(test=report.nodeid, outcome="failed", detail=report.longreprtext)

    def pytest_runtest_logreport(self, report):
        outcome = report.outcome if report.when == "call" or not report.passed else None
        if report.when not in ("setup", "call", "teardown"):
            outcome = "crashed"
        detail = report.longrepr[-1] if isinstance(report.longrepr, tuple) else report.longreprtext
        counts = getattr(report, "comparisons", {})
        self._note(test=report.nodeid, outcome=outcome, detail=detail, comparisons=counts)
