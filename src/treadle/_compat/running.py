"""The command line of `python -m treadle.run`."""

import os
import runpy
import sys

from treadle._compat.aliasing import as_warp

_USAGE = """\
usage: python -m treadle.run script.py [argument ...]
       python -m treadle.run -m module [argument ...]

Runs the program as Python would, except that `import warp` gives Treadle."""


def _run_script(path: str) -> None:
    if not sys.flags.safe_path:
        # `python -m` put the working folder first; a script expects its own folder there.
        is_file = os.path.isfile(path)
        sys.path[:1] = [os.path.dirname(os.path.realpath(path))] if is_file else []
    runpy.run_path(path, run_name="__main__")


def main(arguments: list[str]) -> int:
    match arguments:
        case ["-h" | "--help", *_]:
            print(_USAGE)
        case ["-m", module, *_]:
            sys.argv[:] = arguments[1:]
            as_warp()
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [path, *_] if os.path.exists(path):
            sys.argv[:] = arguments
            as_warp()
            _run_script(path)
        case [path, *_] if not path.startswith("-"):
            print(f"treadle.run: there is no file {path!r}", file=sys.stderr)
            return 2
        case _:
            print(_USAGE, file=sys.stderr)
            return 2
    return 0
