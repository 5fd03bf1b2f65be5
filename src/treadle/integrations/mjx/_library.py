"""The modules of MJX and MuJoCo Warp. Most are private, so the version must be a known one."""

import importlib
import importlib.metadata
from typing import Any

from treadle._compat.aliasing import as_warp

KNOWN_VERSIONS = ("4.2.0",)


def _check_version() -> None:
    wanted = f"install mujoco-mjx=={KNOWN_VERSIONS[-1]}"
    try:
        version = importlib.metadata.version("mujoco-mjx")
    except importlib.metadata.PackageNotFoundError:
        raise ImportError(f"`treadle.integrations.mjx` needs MJX; {wanted}") from None
    if version not in KNOWN_VERSIONS:
        raise ImportError(
            f"`treadle.integrations.mjx` does not know mujoco-mjx {version}, so its derivatives "
            f"could be wrong; {wanted}"
        )


def _engine(name: str) -> Any:
    return importlib.import_module(f"mujoco.mjx.third_party.mujoco_warp._src.{name}")


_check_version()
as_warp()

mjx: Any = importlib.import_module("mujoco.mjx")
mjx_support: Any = importlib.import_module("mujoco.mjx._src.support")
mjx_types: Any = importlib.import_module("mujoco.mjx._src.types")
if not importlib.import_module("mujoco.mjx.warp").WARP_INSTALLED:
    raise ImportError(
        "MJX was imported before Treadle could stand in for Warp; call `treadle.as_warp()`, or "
        "import `treadle.integrations.mjx`, before `mujoco.mjx`"
    )
bridge: Any = importlib.import_module("mujoco.mjx.warp.forward")
bridge_types: Any = importlib.import_module("mujoco.mjx.warp.types")

collision_driver = _engine("collision_driver")
maths = _engine("math")
solver = _engine("solver")
support = _engine("support")
types = _engine("types")
