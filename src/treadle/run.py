"""`python -m treadle.run`: run a Warp program on Treadle, without editing it."""

import os as _os
import runpy as _runpy
import sys as _sys

from treadle._compat.aliasing import as_warp as _as_warp

_USAGE = """\
usage: python -m treadle.run script.py [argument ...]
       python -m treadle.run -m module [argument ...]

Runs the program as Python would, except that `import warp` gives Treadle."""


def _run_script(path: str) -> None:
    if not _sys.flags.safe_path:
        # `python -m` put the working folder first; a script expects its own folder there.
        is_file = _os.path.isfile(path)
        _sys.path[:1] = [_os.path.dirname(_os.path.realpath(path))] if is_file else []
    _runpy.run_path(path, run_name="__main__")


def _main(arguments: list[str]) -> int:
    match arguments:
        case ["-h" | "--help", *_]:
            print(_USAGE)
        case ["-m", module, *_]:
            _sys.argv[:] = arguments[1:]
            _as_warp()
            _runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [path, *_] if _os.path.exists(path):
            _sys.argv[:] = arguments
            _as_warp()
            _run_script(path)
        case [path, *_] if not path.startswith("-"):
            print(f"treadle.run: there is no file {path!r}", file=_sys.stderr)
            return 2
        case _:
            print(_USAGE, file=_sys.stderr)
            return 2
    return 0


if __name__ == "__main__":
    _sys.exit(_main(_sys.argv[1:]))
