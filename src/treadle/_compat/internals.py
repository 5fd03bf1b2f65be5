"""The few private names of Warp that its users reach for."""

import sys
from types import ModuleType
from typing import Any

from treadle import _types, types
from treadle._arrays import array
from treadle._devices import recording
from treadle._trace.tape import Tape


class _Runtime:
    """Its `tape` is the one that is active on this thread, even when set through `vars()`."""

    __slots__ = ()

    @property
    def tape(self) -> Any:
        recorder: Any = recording.tape()
        return None if recorder is None else recorder.tape

    @tape.setter
    def tape(self, tape: Tape | None) -> None:
        if self.tape is not None:
            Tape.__exit__(self.tape, None, None, None)
        if tape is not None:
            Tape.__enter__(tape)

    @property
    def __dict__(self) -> Any:  # type: ignore[override]
        return self

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self, name, value)


def _matches_array_class(annotation: object, kind: type) -> bool:
    return kind is array and isinstance(annotation, _types.ArrayType | array)


def install(package: ModuleType) -> None:
    tables = ModuleType("warp._src.types")
    vars(tables).update(
        {name: getattr(types, name) for name in types.__all__},
        type_scalar_type=lambda dtype: getattr(dtype, "_wp_scalar_type_", dtype),
        matches_array_class=_matches_array_class,
        int_types=_types.INT_TYPES,
        float_types=_types.FLOAT_TYPES,
        scalar_types=(*_types.INT_TYPES, *_types.FLOAT_TYPES),
        np_dtype_to_warp_type={
            key: scalar
            for scalar in _types.SCALAR_TYPES
            for key in (scalar._numpy_, scalar._numpy_.type)
        },
        warp_type_to_np_dtype={scalar: scalar._numpy_.type for scalar in _types.SCALAR_TYPES},
    )
    context = ModuleType("warp._src.context")
    vars(context).update(runtime=_Runtime())
    _types.ArrayType.__name__ = "_ArrayAnnotation"
    private = ModuleType("warp._src")
    vars(private).update(types=tables, context=context, __path__=[])
    sys.modules.update({module.__name__: module for module in (private, tables, context)})
    vars(package)["_src"] = private
