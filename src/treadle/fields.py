"""Arrays that know their domain."""

from treadle._fields.domains import Dimension, DimensionKind, Domain, UnitRange, domain
from treadle._fields.field import Field, as_field

__all__ = ["Dimension", "DimensionKind", "Domain", "Field", "UnitRange", "as_field", "domain"]
