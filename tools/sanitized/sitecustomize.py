"""With this folder on PYTHONPATH, Treadle's extension comes from the folder in TREADLE_SANITIZED.

An editable install outranks PYTHONPATH, and the tests' subprocesses need the same extension.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder


class SanitizedExtension:
    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != "treadle._native":
            return None
        folder = os.environ["TREADLE_SANITIZED"]
        if spec := PathFinder.find_spec(name, [folder]):
            return spec
        raise ImportError(f"{folder} holds no extension; run `make test-sanitizers`")


sys.meta_path.insert(0, SanitizedExtension)
