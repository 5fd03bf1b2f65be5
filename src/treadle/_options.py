"""Options for a kernel or for a module's kernels. The narrowest that is set wins."""

import sys
import types
from collections.abc import Callable, Mapping
from typing import Any

from treadle import _settings, config
from treadle._compat import inert
from treadle._diagnostics import suggest

_FROM_CONFIG = ("deterministic", "deterministic_max_records", "enable_backward", "max_unroll")
_SHAPING_CODE = ("deterministic", "fuse_fp", "max_unroll")
_CHECKS: dict[str, Callable[[str, Any], object]] = {
    **{name: config._SETTINGS[name].check for name in _FROM_CONFIG},
    "fuse_fp": config._flag,
}

_by_module: dict[str, dict[str, Any]] = {}


def checked(options: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(options, Mapping):
        raise TypeError(f"options must be a dict, not {options!r}")
    known = [*_CHECKS, *inert.MODULE_OPTIONS]
    for name in options:
        if name not in known:
            hint = suggest(str(name), known) or f"there are {', '.join(sorted(known))}"
            raise ValueError(f"there is no option {name!r}; {hint}")
    return {
        name: _CHECKS[name](f"the option `{name}`", value) if name in _CHECKS else value
        for name, value in options.items()
    }


def module_name(module: object) -> str:
    if isinstance(module, types.ModuleType):
        return module.__name__
    name = getattr(module, "name", module)
    if not isinstance(name, str):
        raise TypeError(f"`module` must be a Python module or its name, not {module!r}")
    return name


def options_of(module: str) -> dict[str, Any]:
    inherited = {name: getattr(config, name) for name in _FROM_CONFIG}
    return {**inert.MODULE_OPTIONS, "fuse_fp": True, **inherited, **_by_module.get(module, {})}


def enables_backward(module: str) -> bool:
    return bool(_by_module.get(module, {}).get("enable_backward", config.enable_backward))


def compiler_options(module: str, settings: _settings.Settings) -> dict[str, Any]:
    """Those of a module's options that shape its kernels' code."""
    inherited = {"deterministic": settings.deterministic, "max_unroll": settings.max_unroll}
    own = {option: value for name, option, value in settings.overrides if name == module}
    return {"fuse_fp": True, **inherited, **own}


def caller_name() -> str:
    return str(sys._getframe(2).f_globals.get("__name__"))


def set_module_options(options: Mapping[str, Any], module: object = None) -> None:
    """Set options for all kernels of a module, by default the caller's, from their next launch.

    `deterministic` and `max_unroll` override `config`, and `fuse_fp=False` stops `a * b + c` from
    being fused. `enable_backward=False` makes a tape skip the kernels. Warp's other options are
    accepted, and have no effect.
    """
    name = caller_name() if module is None else module_name(module)
    options = checked(options)
    _by_module[name] = {**_by_module.get(name, {}), **options}
    _settings.override(name, {key: options[key] for key in _SHAPING_CODE if key in options})


def get_module_options(module: object = None) -> dict[str, Any]:
    """A copy of the options in force for a module, by default the caller's."""
    return options_of(caller_name() if module is None else module_name(module))
