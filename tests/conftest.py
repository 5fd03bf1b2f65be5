"""Keeps the tests away from the user's kernel cache, and verifies the IR after every pass.

With `TREADLE_TEST_DEVICE=cuda`, launches on host arrays run on a GPU: see support/on_gpu.py.
"""

import atexit
import os
import shutil
import tempfile

# Set on import, because `treadle.config` reads the environment when it is first imported.
_cache = tempfile.mkdtemp(prefix="treadle-tests-")
atexit.register(shutil.rmtree, _cache, ignore_errors=True)
os.environ["TREADLE_CACHE_DIR"] = _cache
os.environ["TREADLE_VERIFY"] = "1"
# Or which code a test runs would depend on the tests before it. test_drafts.py turns them on.
os.environ["TREADLE_DRAFT_CODE"] = "0"
# The CPU's tests and their subprocesses meet a machine with no GPU.
os.environ["TREADLE_CUDA_DRIVER"] = os.path.join(_cache, "no-driver")


def pytest_configure(config):
    import treadle

    treadle.set_device("cpu")
    device = os.environ.get("TREADLE_TEST_DEVICE", "cpu")
    if device not in ("cpu", "cuda"):
        raise ValueError(f'TREADLE_TEST_DEVICE must be "cpu" or "cuda", not {device!r}')
    if device == "cuda":
        config.pluginmanager.import_plugin("support.on_gpu")


def pytest_collection_modifyitems(items):
    """A process that has loaded the driver keeps it, so the GPU's own tests come last."""
    items.sort(key=lambda item: item.path.parent.name == "gpu")
