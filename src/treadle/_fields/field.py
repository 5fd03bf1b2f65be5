"""The field: an array and its domain."""

from __future__ import annotations

import sys
from typing import Any, Self

import numpy as np

from treadle._fields.domains import Domain, domain
from treadle._imports import when_jax_is_imported


class Field:
    domain: Domain
    ndarray: Any
    _components: tuple[int, ...]
    _mask: Any = None

    @classmethod
    def _over(cls, domain: Domain, array: Any, components: tuple[int, ...] = ()) -> Self:
        field = object.__new__(cls)
        field.domain, field.ndarray, field._components = domain, array, components
        return field

    def _labelled(self) -> Any:
        if self.ndarray.shape != self.domain.shape + self._components:
            raise ValueError(f"The shape {self.ndarray.shape} does not fit {self.domain}.")
        return self.ndarray

    def asnumpy(self) -> Any:
        return np.asarray(self._labelled())


def as_field(where: Any, data: Any) -> Field:
    where = domain(where)
    field = Field._over(where, data, data.shape[where.ndim :])
    field._labelled()
    return field


when_jax_is_imported(
    lambda: sys.modules["jax"].tree_util.register_pytree_node(
        Field,
        lambda field: ((field.ndarray,), (field.domain, field._components)),
        lambda static, leaves: Field._over(static[0], leaves[0], static[1]),
    )
)
