"""The types of indexed arrays.

To a kernel one is a struct of ordinary arrays, its *layout*: the source, and an index array for
each axis. So only the front end knows how it is subscripted, and later stages see plain loads.
An axis whose index array is empty or absent is taken whole.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

SOURCE = "source"


def index_field(axis: int) -> str:
    return f"indices_{axis}"


class IndexedLayout:
    """The base of the layouts, of which there is one for each type of source."""

    dtype: ClassVar[Any]
    ndim: ClassVar[int]
    _source_: ClassVar[Any]  # The type of the source.
    _row_: ClassVar[Any]  # The layout that has one axis fewer, or None.

    _is_optional_ = True


@dataclass(frozen=True)
class IndexedPattern:
    """The indexed arrays whose source fits a generic array type."""

    _source_: Any

    @property
    def dtype(self) -> Any:
        return self._source_.dtype

    @property
    def ndim(self) -> Any:
        return self._source_.ndim

    def __repr__(self) -> str:
        return f"indexed{self._source_}"


class IndexedValue:
    """The base of `indexedarray`. It is no struct, but has its layout's fields as attributes."""

    _type_: Any


def is_indexed_type(candidate: object) -> bool:
    return isinstance(candidate, type) and issubclass(candidate, IndexedLayout)
