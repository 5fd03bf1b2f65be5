"""The locks that Python threads share, which a `fork` must never leave held in the child."""

import os
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

# Held for all compiling, and for every call into LLVM.
compiling = threading.RLock()
# Held briefly, to note which allocations an array of structs keeps alive.
holding = threading.RLock()

# Python runs these hooks last first, which is the order in which a thread may take the locks.
for _lock in holding, compiling:
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property
else:

    class cached_property:
        """Python 3.11's holds one lock for all instances, which can deadlock with `compiling`."""

        def __init__(self, compute: Callable[[Any], Any]) -> None:
            self._compute, self.__doc__ = compute, compute.__doc__

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self._compute.__name__, self._compute(instance))


__all__ = ["cached_property", "compiling", "holding"]
