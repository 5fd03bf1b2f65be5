"""The locks that Python threads share, which a `fork` must never leave held in the child."""

import atexit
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


class _EndOfCompiling:
    """LLVM's objects are destroyed at exit, so no daemon thread may be using them by then."""

    def __del__(self, acquire: Callable[[], bool] = compiling.acquire) -> None:
        acquire()


# Python drops the argument after the last exit handler, which may yet wait for a thread to compile.
atexit.register(id, _EndOfCompiling())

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
            # Assigned, since an override that builds on `super()` has to replace that value.
            value = vars(instance)[self._compute.__name__] = self._compute(instance)
            return value


__all__ = ["cached_property", "compiling", "holding"]
