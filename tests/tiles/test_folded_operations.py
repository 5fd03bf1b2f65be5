"""The tile operations, with one thread taking the part of each of a block's threads."""

import pytest
from tiles import test_operations
from tiles.test_operations import Launcher

from treadle._runtime import blocks

globals().update({name: x for name, x in vars(test_operations).items() if name.startswith("test_")})


@pytest.fixture
def launch(monkeypatch):
    # Most of these kernels give the same for any block, and would run as one thread.
    monkeypatch.setattr(
        blocks.BlockUse, "dependence", lambda self, axis: blocks.Dependence.NEEDS_THREADS
    )
    return Launcher("cpu", 5)
