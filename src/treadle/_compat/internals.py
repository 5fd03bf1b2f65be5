"""The few private names of Warp that its users reach for."""

import os
import sys
from types import ModuleType
from typing import Any

from treadle import _types, types
from treadle._arrays import array
from treadle._compat.exported_builtins import NativeLibrary
from treadle._devices import recording
from treadle._trace.tape import Tape


class _Runtime:
    """Its `tape` is the one that is active on this thread, even when set through `vars()`."""

    __slots__ = ()

    core = NativeLibrary()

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


def _user_cache_dir(appname: str, appauthor: str | None = None) -> str:
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), appname)


def _module(name: str, **contents: Any) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(contents)
    return module


def install(package: ModuleType) -> None:
    in_numpy = [each for each in _types.SCALAR_TYPES if each is not _types.bfloat16]
    tables = _module(
        "warp._src.types",
        **{name: getattr(types, name) for name in types.__all__},
        Vector=_types.Vector,
        Matrix=_types.Matrix,
        type_length=types.type_size,
        type_scalar_type=lambda dtype: getattr(dtype, "_wp_scalar_type_", dtype),
        matches_array_class=_matches_array_class,
        int_types=_types.INT_TYPES,
        float_types=_types.FLOAT_TYPES,
        scalar_types=(*_types.INT_TYPES, *_types.FLOAT_TYPES),
        np_dtype_to_warp_type={
            key: scalar for scalar in in_numpy for key in (scalar._numpy_, scalar._numpy_.type)
        },
        warp_type_to_np_dtype={scalar: scalar._numpy_.type for scalar in in_numpy},
    )
    context = _module("warp._src.context", runtime=_Runtime())
    appdirs = _module("warp._src.thirdparty.appdirs", user_cache_dir=_user_cache_dir)
    thirdparty = _module("warp._src.thirdparty", appdirs=appdirs, __path__=[])
    _types.ArrayType.__name__ = "_ArrayAnnotation"
    vars(package)["_src"] = _module(
        "warp._src", types=tables, context=context, thirdparty=thirdparty, __path__=[]
    )
