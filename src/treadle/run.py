"""`python -m treadle.run`: run a Warp program on Treadle, without editing it."""

import sys as _sys

from treadle._compat.running import main as _main

if __name__ == "__main__":
    _sys.exit(_main(_sys.argv[1:]))
