"""The few private names of Warp that its users reach for, because they once were public."""

import sys
from types import ModuleType

from treadle import _types, types


def install(package: ModuleType) -> None:
    tables = ModuleType("warp._src.types")
    vars(tables).update(
        {name: getattr(types, name) for name in types.__all__},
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
    private = ModuleType("warp._src")
    vars(private).update(types=tables, __path__=[])
    sys.modules.update({module.__name__: module for module in (private, tables)})
    vars(package)["_src"] = private
