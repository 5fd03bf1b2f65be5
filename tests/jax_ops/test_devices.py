"""Four host devices, in one process and in two. The checks are in `support.many_devices`."""

import contextlib
import json
import os
import pathlib
import socket
import subprocess
import sys

import pytest

from support.many_devices import ACROSS_PROCESSES, CHECKS


def assert_all_pass(names, *argument_lists):
    """Runs a process for each list of arguments, all at once."""
    with contextlib.ExitStack() as stack:
        processes = []
        for arguments in argument_lists:
            process = subprocess.Popen(
                [sys.executable, "-m", "support.many_devices", *map(str, arguments)],
                cwd=pathlib.Path(__file__).parents[1],
                env={**os.environ, "JAX_PLATFORMS": "cpu"},
                stdout=subprocess.PIPE,
                text=True,
            )
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        for process in processes:
            output, _ = process.communicate(timeout=300)
            assert process.returncode == 0
            (report,) = [line for line in output.splitlines() if line.startswith("{")]
            tracebacks = json.loads(report)
            assert list(tracebacks) == names
            if any(tracebacks.values()):
                pytest.fail("\n".join(filter(None, tracebacks.values())), pytrace=False)


def test_four_devices_in_one_process():
    assert_all_pass(list(CHECKS), [])


def test_two_processes_with_two_devices_each():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        _, port = probe.getsockname()
    assert_all_pass([check.__name__ for check in ACROSS_PROCESSES], [port, 0], [port, 1])
