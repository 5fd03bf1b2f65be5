"""Checks the arguments of a launch, and runs it.

| To | See |
|---|---|
| Choose the kernel that runs | `inference` for types, `blocks` for tiles, `labels` for fields |
| Run it | `launchers`, which turn to `fallbacks` and `arguments` for anything unusual |
| Record it for later | `calls`, `deferred` |
| Follow arrays that it reaches by address | `assumptions`, `reach`, `read_only` |
| Find meshes, grids and the like by id | `resources`, `table`, `resolving`, `sharing` |
| Step through one thread | `stepping` |
"""
