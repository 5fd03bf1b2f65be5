"""From Python source to typed IR.

`lowering` is the way in, and `values` defines the *operands* that expressions compile to. One class
compiles a function's body, and is built in layers: `frame`, `calls`, `expressions`,
`tile_variables`, `statements`.

| For | See |
|---|---|
| Functions and their text | `function`, `source`, `statics`, `prelude` |
| Calls | `overloads`, `constructors`, `by_reference`, `python_floats`, `sharing` |
| Operators and loops | `operators`, `iteration` |
| Subscripts and memory | `references`, `arrays`, `indexed`, `storage`, `atomics`, `addresses` |
| Tiles | `tiles`, `tile_structs`, `lingering` |
| Derivative rules | `rules`, `rule_lowering` |
| The globals that a kernel reads | `readings`, `snapshots`, `guards`, `changed_globals` |
| Notebooks and workers | `ipython`, `cell_sources`, `shared_cells`, `pickling` |
| Calls from Python | `host`, `read_only_arguments` |
| Advice in error messages | `hints` |
"""

from treadle._frontend import ipython, pickling
from treadle._frontend.calls import intrinsic
from treadle._frontend.function import InOut, builtin, func
from treadle._frontend.rules import decomposition, derivative

__all__ = ["InOut", "builtin", "decomposition", "derivative", "func", "intrinsic", "pickling"]

ipython.join_shell()
