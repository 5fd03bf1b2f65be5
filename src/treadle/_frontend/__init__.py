"""From Python source to typed IR."""

from treadle._frontend import ipython, pickling
from treadle._frontend.calls import intrinsic
from treadle._frontend.function import InOut, builtin, func
from treadle._frontend.rules import decomposition, derivative

__all__ = ["InOut", "builtin", "decomposition", "derivative", "func", "intrinsic", "pickling"]

ipython.join_shell()
