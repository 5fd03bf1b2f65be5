"""Arrays, on the host or on a GPU.

The class is built in layers: `storage`, `views`, `contents`, `indexed`, `constructor`.

| For | See |
|---|---|
| Making arrays | `creation`, `conversion`, `records` |
| The memory under an array | `memory`, `gpu_memory`, `layout`, `allocators`, `tracking` |
| Copies and fills | `moves`, `gpu_moves`, `runs`, `elementwise` |
| Other libraries' arrays | `exchange`, `gpu_exchange`, `capsules` |
| Arrays inside structs | `headers`, `holdings` |
| Gradients, fields and traces | `gradient_owners`, `labelled`, `hollow` |
| Operators and display | `arithmetic`, `display` |
"""

from treadle._arrays.constructor import array, array1d, array2d, array3d, array4d
from treadle._arrays.contents import copy
from treadle._arrays.creation import (
    clone,
    empty,
    empty_like,
    from_numpy,
    full,
    full_like,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from treadle._arrays.exchange import (
    as_argument,
    dtype_from_numpy,
    dtype_to_numpy,
    from_dlpack,
    from_ptr,
    to_dlpack,
)
from treadle._arrays.indexed import (
    indexedarray,
    indexedarray1d,
    indexedarray2d,
    indexedarray3d,
    indexedarray4d,
)

__all__ = [
    "array",
    "array1d",
    "array2d",
    "array3d",
    "array4d",
    "as_argument",
    "clone",
    "copy",
    "dtype_from_numpy",
    "dtype_to_numpy",
    "empty",
    "empty_like",
    "from_dlpack",
    "from_numpy",
    "from_ptr",
    "full",
    "full_like",
    "indexedarray",
    "indexedarray1d",
    "indexedarray2d",
    "indexedarray3d",
    "indexedarray4d",
    "ones",
    "ones_like",
    "to_dlpack",
    "zeros",
    "zeros_like",
]
