"""Types that Warp programs list beside others. Naming `bfloat16` is harmless, but not using it."""

from typing import Any, NoReturn

from treadle._diagnostics import CompileError
from treadle._frontend.calls import Caller, intrinsic
from treadle._frontend.prelude import means_in_kernels
from treadle._types import uint64

__all__ = ["bfloat16", "handle"]

handle = uint64
"""The type of an id such as `HashGrid.id`."""

_NO_BFLOAT16 = "Treadle does not support the bfloat16 type"


class _Bfloat16:
    __name__ = "bfloat16"

    def __call__(self, *args: object) -> NoReturn:
        raise TypeError(_NO_BFLOAT16)

    def __repr__(self) -> str:
        return "bfloat16, which Treadle does not support"


@intrinsic
def _refuse_bfloat16(caller: Caller, *args: Any) -> NoReturn:
    raise CompileError(_NO_BFLOAT16)


bfloat16: Any = means_in_kernels(_refuse_bfloat16)(_Bfloat16())
