"""A real IPython kernel, in a process of its own, to which tests send cells."""

import sys
import textwrap
from typing import NamedTuple

import pytest
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec


class Outputs(NamedTuple):
    printed: str
    warned: str
    shown: dict  # The cell's value, by media type.


class Notebook:
    def __init__(self, client):
        self._client = client

    def run(self, cell):
        """Raises if the cell does."""
        streams, shown = {"stdout": "", "stderr": ""}, {}

        def collect(message):
            content = message["content"]
            if message["msg_type"] == "stream":
                streams[content["name"]] += content["text"]
            elif message["msg_type"] in ("execute_result", "display_data"):
                shown.update(content["data"])

        text = textwrap.dedent(cell).lstrip("\n")
        reply = self._client.execute_interactive(text, output_hook=collect, timeout=300)["content"]
        assert reply["status"] == "ok", "\n".join(reply["traceback"])
        return Outputs(streams["stdout"], streams["stderr"], shown)

    def value(self, expression):
        return self.run(expression).shown["text/plain"]


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    """Its working directory is `tmp_path`."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    manager = KernelManager(ip="127.0.0.1", connection_file=str(tmp_path / "connection.json"))
    # This Python, whatever kernels are installed.
    command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    manager._kernel_spec = KernelSpec(argv=command, language="python")
    manager.start_kernel(cwd=tmp_path)
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(timeout=120)
        yield Notebook(client)
    finally:
        client.stop_channels()
        manager.shutdown_kernel()
