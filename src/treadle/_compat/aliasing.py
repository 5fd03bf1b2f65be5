"""Makes `import warp` give Treadle."""

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from treadle._compat import internals

__all__ = ["as_warp"]


def _is_ours(module: ModuleType | None) -> bool:
    return getattr(module, "__name__", "").partition(".")[0] == "treadle"


class _WarpImporter:
    """Imports `warp.x` as the very module `treadle.x`, so that no state exists twice."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith("warp.") or not _is_ours(sys.modules.get(name.rpartition(".")[0])):
            return None
        if "._" in name:
            raise ModuleNotFoundError(
                f"`{name}` is private to Warp; Treadle stands in for its public modules only",
                name=name,
            )
        if name == "warp.examples":  # Programs and their assets, if Warp's wheel is installed.
            wheel = PathFinder.find_spec("warp")
            return wheel and PathFinder.find_spec(name, wheel.submodule_search_locations or [])
        if importlib.util.find_spec(self._original(name)) is None:
            return None
        return importlib.util.spec_from_loader(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Returning the original here would let the import system overwrite its `__spec__`."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(self._original(module.__name__))

    @staticmethod
    def _original(name: str) -> str:
        return "treadle" + name.removeprefix("warp")


_IMPORTER = _WarpImporter()


def as_warp() -> None:
    """Make `import warp`, and imports of Warp's public submodules, give Treadle in this process.

    Call it before anything imports Warp. Calling it again does nothing.
    """
    treadle = sys.modules["treadle"]
    if sys.modules.get("warp") not in (None, treadle):
        raise RuntimeError(
            "`warp` has been imported already, so Treadle cannot take its place; call "
            "`treadle.as_warp()` before that import, or start with `python -m treadle.run`"
        )
    if _IMPORTER not in sys.meta_path:
        sys.meta_path.insert(0, _IMPORTER)
    if "warp" not in sys.modules:
        internals.install(treadle)
    sys.modules["warp"] = treadle
