"""Runs one example as `__main__` in this process, and saves its times and results.

Usage: python -m benchmarks.warp_examples.child treadle|warp NAME STEPS RESULTS.npz
"""

import ast
import contextlib
import functools
import importlib
import io
import re
import sys
import time
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from benchmarks.warp_examples.catalogue import EXAMPLES, Example


def _now() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def _import_others(definitions: list[ast.stmt]) -> None:
    """JAX, PyTorch and the like cost the same on both sides, so they load before the clock runs."""
    for node in ast.walk(ast.Module(definitions, [])):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        for name in (each for each in names if each.partition(".")[0] != "warp"):
            with contextlib.suppress(ImportError):
                importlib.import_module(name)


def _at(root: Any, path: str) -> Any:
    return functools.reduce(getattr, filter(None, path.split(".")), root)


class _Steps:
    """Times the functions that make up a step. A call of the first one starts the next step."""

    def __init__(self, example: Example, script: Any, after_first: Callable[[], None]) -> None:
        self._example, self._after_first = example, after_first
        self.times: list[np.ndarray] = []
        self.first_end = _now()
        self._calls: list[Callable[[], Any]] = []
        for position, path in enumerate(example.step.split()):
            owner, _, name = path.rpartition(".")
            setattr(_at(script, owner), name, self._timed(_at(script, path), position == 0))

    def _timed(self, function: Callable[..., Any], starts_step: bool) -> Callable[..., Any]:
        def timed(*args: Any, **keywords: Any) -> Any:
            if starts_step:
                if len(self.times) == 1:
                    self._after_first()
                self.times.append(np.zeros(2))
                self._calls = []
                for name, value in self._example.attributes.items():
                    setattr(args[0], name, value)
            self._calls.append(functools.partial(timed, *args, **keywords))
            start = _now()
            result = function(*args, **keywords)
            end = _now()
            self.times[-1] += end - start
            if len(self.times) == 1:
                self.first_end = end
            return result

        return timed

    def repeat_until(self, count: int) -> None:
        """For an example that takes only one step by itself."""
        while 0 < len(self.times) < count:
            for call in list(self._calls):
                call()


def _arrays(path: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, list):
        for position, item in enumerate(value):
            yield from _arrays(f"{path}[{position}]", item)
    else:
        value = value.detach() if hasattr(value, "detach") else value
        yield path, np.array(value.numpy() if hasattr(value, "numpy") else value)


def _numbers_in(printed: str) -> Iterator[tuple[str, np.ndarray]]:
    """Those of each paragraph, but for Warp's reports of the modules that it loads."""
    for position, text in enumerate(re.sub(r"(?m)^Module .*\n", "", printed).split("\n\n")):
        if numbers := re.findall(r"-?\d+\.?\d*(?:e[-+]\d+)?|nan|inf", text):
            yield f"paragraph {position}", np.array(numbers, float)


def run(package: str, example: Example, count: int) -> dict[str, np.ndarray]:
    # The script runs in two parts, so that the step can be wrapped before it is called.
    *definitions, main = ast.parse(example.path.read_text()).body
    _import_others(definitions)
    script = sys.modules["__main__"] = types.ModuleType("__main__")
    script.__file__ = str(example.path)
    sys.argv[:] = [script.__file__, *example.command_line(count)]

    def execute(statements: list[ast.stmt]) -> None:
        exec(compile(ast.Module(statements, []), example.path, "exec"), vars(script))

    start = _now()
    library = importlib.import_module(package)
    if package == "treadle":
        library.as_warp()
    execute(definitions)
    library.init()  # Warp prints a banner.
    # Later steps are to run the final code, not the drafts that serve until it is ready.
    steps = _Steps(example, script, getattr(library, "finish_compiling", lambda: None))
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        execute([main])
        first_end = steps.first_end if steps.times else _now()
        state = dict(x for path in example.state.split() for x in _arrays(path, _at(script, path)))
        state = state or dict(_numbers_in(printed.getvalue()))
        steps.repeat_until(count)
    return {
        "first": first_end - start,
        "steps": np.reshape(steps.times[1:], (-1, 2)),
        **{f"state {path}": value for path, value in state.items()},
    }


if __name__ == "__main__":
    _this_module = sys.modules["__main__"]  # The example takes its place.
    _package, _name, _count, _results = sys.argv[1:]
    np.savez(_results, allow_pickle=False, **run(_package, EXAMPLES[_name], int(_count)))
