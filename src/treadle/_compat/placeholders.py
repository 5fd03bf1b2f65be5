"""Types that Warp programs list beside others. Naming one is harmless; using it is an error."""

from typing import Any, NoReturn

from treadle._diagnostics import CompileError
from treadle._frontend.calls import Caller, intrinsic
from treadle._frontend.prelude import means_in_kernels
from treadle._types import Struct, struct, uint64

__all__ = ["Texture1D", "Texture2D", "Texture3D", "bfloat16", "handle"]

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


def _unsupported(name: str, feature: str) -> Any:
    """A type with a size, so that annotations can speak of arrays of it."""
    problem = f"Treadle does not support {feature}, so a `{name}` cannot be made"

    def refuse(self: Struct, /, *values: Any, **named: Any) -> NoReturn:
        raise NotImplementedError(problem)

    @intrinsic
    def refuse_in_kernels(caller: Caller, *args: Any, **named: Any) -> NoReturn:
        raise CompileError(problem)

    namespace = {"__annotations__": {"id": uint64}, "__doc__": "Only for annotations."}
    made: Any = struct(type(name, (), {**namespace, "__module__": "treadle"}))
    made.__init__ = refuse
    return means_in_kernels(refuse_in_kernels)(made)


Texture1D = _unsupported("Texture1D", "textures")
Texture2D = _unsupported("Texture2D", "textures")
Texture3D = _unsupported("Texture3D", "textures")
