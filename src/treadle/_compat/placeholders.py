"""Types that Warp programs list beside others. Naming one is harmless; using it is an error."""

from typing import Any, NoReturn

from treadle._diagnostics import CompileError
from treadle._frontend.function import intrinsic, stands_for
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
def _refuse_bfloat16(caller: Any, *args: Any) -> NoReturn:
    raise CompileError(_NO_BFLOAT16)


bfloat16: Any = _Bfloat16()
stands_for(bfloat16, _refuse_bfloat16)
