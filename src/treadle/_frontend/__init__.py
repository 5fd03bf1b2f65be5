"""From Python source to typed IR."""

from treadle._frontend.function import InOut, builtin, func, intrinsic

__all__ = ["InOut", "builtin", "func", "intrinsic"]
