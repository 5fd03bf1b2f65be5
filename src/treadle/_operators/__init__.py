"""Field operators: functions of fields that are compiled to kernels.

    the function, on fields that hold expressions -> `planning`, which chooses what is stored
        -> `writing`, a kernel for each stage -> `running`, on NumPy's, JAX's or our own arrays

The kernels are ordinary ones, so derivatives, batches and devices need nothing more.
"""

from treadle._operators.field_operators import field_operator
from treadle._operators.scan_operators import scan_operator

__all__ = ["field_operator", "scan_operator"]
