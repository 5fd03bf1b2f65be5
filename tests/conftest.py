"""Keeps the tests away from the user's kernel cache, and verifies the IR after every pass."""

import atexit
import os
import shutil
import tempfile

# Set on import, because `treadle.config` reads the environment when it is first imported.
_cache = tempfile.mkdtemp(prefix="treadle-tests-")
atexit.register(shutil.rmtree, _cache, ignore_errors=True)
os.environ["TREADLE_CACHE_DIR"] = _cache
os.environ["TREADLE_VERIFY"] = "1"
