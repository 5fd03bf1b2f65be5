"""Warp's modules. Treadle compiles each kernel alone, so here one is a name that holds options."""

import itertools
import sys
import types
from collections.abc import Iterable, Iterator, MutableMapping
from typing import Any

from treadle import _logs, _options, _settings
from treadle._devices.devices import Device, DeviceLike, Gpu, get_device
from treadle._diagnostics import CompileError
from treadle._gpu import linking
from treadle._kernel import Kernel
from treadle._llvm import cache
from treadle._pipeline.compiling import compiled_for_cpu, compiled_for_gpu
from treadle._pipeline.drafts import finish_compiling
from treadle._pipeline.variant import usual_variant

__all__ = ["Module", "clear_kernel_cache", "force_load", "get_module", "load_module"]

_Devices = DeviceLike | Iterable[DeviceLike]


class _Options(MutableMapping[str, Any]):
    def __init__(self, module: str) -> None:
        self._module = module

    def __getitem__(self, name: str) -> Any:
        return self.copy()[name]

    def __setitem__(self, name: str, value: Any) -> None:
        _options.set_module_options({name: value}, self._module)

    def __delitem__(self, name: str) -> None:
        raise TypeError(f"cannot delete the option {name!r}; assign another value to it")

    def __iter__(self) -> Iterator[str]:
        return iter(self.copy())

    def __len__(self) -> int:
        return len(self.copy())

    def __repr__(self) -> str:
        return repr(self.copy())

    def copy(self) -> dict[str, Any]:
        return _options.options_of(self._module)


class Module:
    """The kernels that share a set of options. `get_module` returns it."""

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def options(self) -> MutableMapping[str, Any]:
        """The options in force. Assigning to one is as `set_module_options`."""
        return _Options(self.name)

    def load(self, device: Any = None, block_dim: int | None = None) -> None:
        """As `load_module`."""
        load_module(self, device)

    def __repr__(self) -> str:
        return f"<treadle module {self.name}>"


_modules: dict[str, Module] = {}


def get_module(name: str) -> Module:
    """The module called `name`. A kernel's is named after the Python module that defines it."""
    if not isinstance(name, str):
        raise TypeError(f"`name` must be a string, not {name!r}")
    return _modules.setdefault(name, Module(name))


def _global_kernels() -> list[Kernel]:
    modules = [m for m in list(sys.modules.values()) if type(m) is types.ModuleType]
    # `isinstance` reads `__class__`, which makes other libraries' lazy objects load.
    found = [v for m in modules for v in list(vars(m).values()) if issubclass(type(v), Kernel)]
    return [kernel for kernel in dict.fromkeys(found) if not kernel._module.startswith("treadle.")]


def _compile_usual_launch(kernel: Kernel, device: Device) -> None:
    if kernel.is_generic:
        for special in list(kernel._specialisations.values()):
            _compile_usual_launch(special, device)
        return
    settings = _settings.in_force
    program = kernel._program(settings)
    request = program, usual_variant(program), settings
    if isinstance(device, Gpu):
        linking.link(compiled_for_gpu(*request)).load(device._native)
    else:
        compiled_for_cpu(*request)


def _load(kernels: Iterable[Kernel], devices: _Devices) -> None:
    named = [devices] if isinstance(devices, DeviceLike) else devices
    for kernel, device in itertools.product(kernels, map(get_device, named)):
        try:
            _compile_usual_launch(kernel, device)
        except CompileError as error:
            message = f"kernel `{kernel.key}` does not compile, so its launch will fail: {error}"
            _logs.warn(message, RuntimeWarning, stacklevel=3)
    finish_compiling()


def load_module(
    module: Module | types.ModuleType | str | None = None,
    device: _Devices = None,
    recursive: bool = False,
    block_dim: int | None = None,
    max_workers: int | None = None,
) -> None:
    """Compile a module's kernels now, by default the caller's; with `recursive`, its submodules'.

    That covers kernels that are globals, for launches on dense arrays that do not overlap. Others
    compile when they are first needed. A broken kernel gives a warning, and blocks no other.
    """
    name = _options.caller_name() if module is None else _options.module_name(module)

    def belongs(kernel: Kernel) -> bool:
        return kernel._module == name or (recursive and kernel._module.startswith(f"{name}."))

    _load(filter(belongs, _global_kernels()), device)


def force_load(
    device: _Devices = None,
    modules: Iterable[Module] | None = None,
    block_dim: int | None = None,
    max_workers: int | None = None,
) -> None:
    """As `load_module` for each of `modules`, by default for all."""
    names = None if modules is None else {_options.module_name(module) for module in modules}
    _load([k for k in _global_kernels() if names is None or k._module in names], device)


def clear_kernel_cache() -> None:
    """Delete the compiled kernels in `config.cache_dir`. Those in memory stay usable."""
    cache.clear()
