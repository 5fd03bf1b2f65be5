"""Settings. Assign to them (`treadle.config.num_threads = 4`); the next launch obeys.

A bad value is refused where it is assigned. The environment is read once, on import.
"""

import enum as _enum
import operator as _operator
import os as _os
import sys as _sys
import types as _types
import typing as _typing
from collections import abc as _abc

from treadle import _native, _settings
from treadle._compat import inert as _inert


class DeterministicMode(_enum.IntEnum):
    """Whether atomics give the same bits on every run. The last two modes are the same."""

    NOT_GUARANTEED = 0
    RUN_TO_RUN = 1
    GPU_TO_GPU = 2


class LaunchArrayAccessMode(_enum.IntEnum):
    """For `launch_array_access_mode`, which has no effect: a launch is always strict."""

    RELAXED = 0
    CHECKED = 1
    STRICT = 2


deterministic: DeterministicMode
"""On by default. Also takes a mode's lower-case name, or a bool."""

deterministic_max_records: int
"""Accepted for Warp's sake. There is no capacity to set."""

deterministic_debug: bool
"""Accepted for Warp's sake. See `Kernel.explain` instead."""

num_threads: int
"""Threads that a launch may use, the caller's included (`TREADLE_NUM_THREADS`).

The default is the number of cores that CPU affinity and cgroup quotas allow.
"""

lanes: int | None
"""Kernel threads in a SIMD group (`TREADLE_LANES`). None lets the compiler choose; 1 is scalar."""

check_bounds: bool
"""Whether a bad index raises `IndexError`. With False, it can corrupt memory."""

check_races: bool
"""Whether a launch on the CPU raises `RuntimeError` for a race, with both threads and lines."""

verify_fp: bool
"""Whether the first line to make a NaN or an infinity raises `FloatingPointError`."""

cache_dir: str
"""The folder that holds compiled kernels (`TREADLE_CACHE_DIR`)."""

cache_max_bytes: int
"""The cache's size, past which the least recently used kernels go (`TREADLE_CACHE_MAX_BYTES`).

With 0, the cache is neither read nor written.
"""

draft_code: bool
"""Whether a program that would wait for seconds starts on unoptimised code (`TREADLE_DRAFT_CODE`).

Optimised code takes over as it becomes ready. `finish_compiling` waits for that.
"""

enable_backward: bool
"""With False, a tape skips kernels, with a warning. JAX differentiates them regardless."""

enable_cpu_blocks: bool
"""Whether every launch on the CPU and under JAX has a GPU's blocks, 256 threads by default, even
where one thread a block would otherwise be used."""

max_unroll: int
"""The most iterations of a loop with constant bounds that are unrolled."""

version: str = _inert.WARP_VERSION
"""The release of Warp whose interface Treadle follows. Treadle's own is `treadle.__version__`."""

quiet: bool
"""With True, a long compile shows no progress on a terminal."""

log_level: int
"""Above `LOG_INFO`, it has the effect of `quiet`."""

track_memory: bool
"""Whether the memory of new arrays is noted for `print_memory_report`."""

# The most used of Warp's settings that have no effect here. `_inert.SETTINGS` has them all.
kernel_cache_dir: str | None
mode: str
verbose: bool

__all__ = [
    "cache_dir",
    "cache_max_bytes",
    "check_bounds",
    "check_races",
    "deterministic",
    "deterministic_debug",
    "deterministic_max_records",
    "draft_code",
    "enable_backward",
    "enable_cpu_blocks",
    "lanes",
    "max_unroll",
    "num_threads",
    "verify_fp",
]


class _Setting(_typing.NamedTuple):
    default: _abc.Callable[[], object]
    # Takes the name to blame and a value; returns the value to store, or raises.
    check: _abc.Callable[[str, _typing.Any], object]
    variable: str | None = None
    parse: _abc.Callable[[str], object] = str
    on_change: _abc.Callable[[_typing.Any], None] | None = None


def _integer(name: str, value: _typing.Any, low: int, high: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer from {low} to {high}, not {value!r}")
    number = _operator.index(value)
    if not low <= number <= high:
        raise ValueError(f"{name} must be an integer from {low} to {high}, not {number}")
    return number


def _lane_count(name: str, value: object) -> int | None:
    if value is None:
        return None
    count = _integer(name, value, 1, 64)
    if count & (count - 1):
        raise ValueError(f"{name} must be a power of two from 1 to 64, not {count}")
    return count


def _flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return value


def _mode(name: str, value: object) -> DeterministicMode:
    names = {mode.name.lower(): mode for mode in DeterministicMode}
    if isinstance(value, bool | DeterministicMode):
        return DeterministicMode(value)
    if isinstance(value, str) and value in names:
        return names[value]
    kind = ValueError if isinstance(value, str) else TypeError
    raise kind(f"{name} must be a DeterministicMode, a bool or one of {list(names)}, not {value!r}")


def _folder(name: str, value: object) -> str:
    if not isinstance(value, str | _os.PathLike):
        raise TypeError(f"{name} must be the path of a folder, not {value!r}")
    path = _os.fsdecode(value)
    if not path or "\0" in path:
        raise ValueError(f"{name} must be the path of a folder, not {value!r}")
    return _os.path.abspath(_os.path.expanduser(path))


def _default_cache_dir() -> str:
    base = _os.environ.get("XDG_CACHE_HOME", "")
    # The XDG specification has relative paths ignored.
    return _os.path.join(base if _os.path.isabs(base) else "~/.cache", "treadle")


_SETTINGS = {
    "deterministic": _Setting(default=lambda: DeterministicMode.RUN_TO_RUN, check=_mode),
    "deterministic_debug": _Setting(default=lambda: False, check=_flag),
    "deterministic_max_records": _Setting(
        default=lambda: 0, check=lambda name, value: _integer(name, value, 0, _sys.maxsize)
    ),
    "num_threads": _Setting(
        default=lambda: min(_native.available_cores(), _native.MAX_THREADS),
        check=lambda name, value: _integer(name, value, 1, _native.MAX_THREADS),
        variable="TREADLE_NUM_THREADS",
        parse=int,
        on_change=_native.set_num_threads,
    ),
    "lanes": _Setting(
        default=lambda: None,
        check=_lane_count,
        variable="TREADLE_LANES",
        parse=int,
    ),
    "check_bounds": _Setting(default=lambda: True, check=_flag),
    "check_races": _Setting(default=lambda: False, check=_flag),
    "verify_fp": _Setting(default=lambda: False, check=_flag),
    "enable_cpu_blocks": _Setting(default=lambda: False, check=_flag),
    "cache_dir": _Setting(default=_default_cache_dir, check=_folder, variable="TREADLE_CACHE_DIR"),
    "cache_max_bytes": _Setting(
        default=lambda: 1 << 30,
        check=lambda name, value: _integer(name, value, 0, _sys.maxsize),
        variable="TREADLE_CACHE_MAX_BYTES",
        parse=int,
    ),
    "draft_code": _Setting(
        default=lambda: True,
        check=_flag,
        variable="TREADLE_DRAFT_CODE",
        parse=lambda text: {"0": False, "1": True}.get(text, text),
    ),
    "enable_backward": _Setting(default=lambda: True, check=_flag),
    "max_unroll": _Setting(
        default=lambda: 16,
        check=lambda name, value: _integer(name, value, 0, 1 << 16),
    ),
}


def _initial_value(setting: _Setting) -> object:
    if not setting.variable or not (text := _os.environ.get(setting.variable)):
        return setting.default()
    source = f"the environment variable {setting.variable}"
    try:
        value = setting.parse(text)
    except ValueError:
        value = text  # The check refuses it, and says what it accepts.
    try:
        return setting.check(source, value)
    except TypeError as error:
        raise ValueError(str(error)) from None


class _Config(_types.ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        if name.startswith("_") or name in _inert.SETTINGS:
            return super().__setattr__(name, value)
        if name in _inert.SETTINGS_ALWAYS_OFF:
            if value:
                raise ValueError(f"Treadle does not support config.{name}; leave it False")
            return
        setting = _SETTINGS.get(name)
        if setting is None:
            raise AttributeError(
                f"treadle.config has no setting {name!r}; it has {', '.join(sorted(_SETTINGS))}"
            )
        value = setting.check(f"treadle.config.{name}", value)
        changed = name not in vars(self) or vars(self)[name] != value
        super().__setattr__(name, value)
        if hasattr(_settings.Settings, name):
            _settings.change(**{name: value})
        if changed and setting.on_change:
            setting.on_change(value)

    def __delattr__(self, name: str) -> None:
        if name in _SETTINGS:
            raise AttributeError(f"treadle.config.{name} cannot be deleted; assign to it instead")
        super().__delattr__(name)


globals().update(_inert.SETTINGS, **dict.fromkeys(_inert.SETTINGS_ALWAYS_OFF, False))
_sys.modules[__name__].__class__ = _Config
for _name, _setting in _SETTINGS.items():
    setattr(_sys.modules[__name__], _name, _initial_value(_setting))
