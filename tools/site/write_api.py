"""Writes the pages of the API reference, which ask Sphinx for the docstring of each public name.

Each public module gets a page. `treadle` itself has too many names for one, so it gets a page for
each topic. The builtins of kernels are left to docs/builtins.md.
"""

import argparse
import ast
import enum
import importlib
import inspect
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from conf import autodoc_mock_imports
from sphinx.ext.autodoc.mock import mock

import treadle
from treadle import _library

# Each topic takes whole packages of `treadle`, and single names. A name that none takes is "Other".
TOPICS = {
    "Kernels": "_kernel _frontend _library _options func_native constant CompileError",
    "Launches": "_launch _pipeline map DeterministicMode",
    "Arrays": "_arrays",
    "Value types": "_types",
    "Tapes and graphs": "_trace",
    "JAX": "_jax _functional integrations._jax_arrays",
    "PyTorch": "_torch integrations._torch_tensors",
    "Meshes, grids, volumes and textures": "_geometry TextureAddressMode TextureFilterMode",
    "Devices and streams": "_devices DeviceLike",
    "Debugging and profiling": "_logs _profiling debug_thread ScopedTimer print_diagnostics",
    "Compatibility with Warp": "_compat _diagnostics builtins",
}
TOPIC_OF = {key: topic for topic, keys in TOPICS.items() for key in keys.split()}

INTRODUCTION = """\
These pages describe the names that you use from Python. :doc:`/docs/builtins` describes those that
kernels call.
"""
# What a class inherits from these is Python's to describe.
FOREIGN_BASES = "object, int, str, tuple, BaseException"
# Attributes that are there for the compiler.
PLUMBING = "LAYOUT, cls"


def public_modules() -> Iterator[ModuleType]:
    """Those below `treadle` that list their names."""
    package = Path(treadle.__file__).parent
    files = [path.relative_to(package).with_suffix("") for path in package.rglob("*.py")]
    for parts in sorted(x.parent.parts if x.name == "__init__" else x.parts for x in files):
        if parts and not any(part.startswith("_") for part in parts):
            module = importlib.import_module(".".join(["treadle", *parts]))
            if hasattr(module, "__all__"):
                yield module


def topic_of(name: str) -> str:
    home = getattr(getattr(treadle, name), "__module__", "builtins").removeprefix("treadle.")
    keys = [name, home, home.partition(".")[0]]
    return next((TOPIC_OF[key] for key in keys if key in TOPIC_OF), "Other")


def class_options(value: type) -> list[str]:
    if issubclass(value, enum.Enum):
        return ["members:", "undoc-members:"]
    if value is treadle.bool:
        # Otherwise Python's `bool` would link here, in every signature.
        return ["no-index:"]
    if value.__module__.startswith("treadle._types"):
        return []
    return ["members:", f"inherited-members: {FOREIGN_BASES}", f"exclude-members: {PLUMBING}"]


def entry(module: ModuleType, name: str) -> str:
    value = getattr(module, name)
    own_name = getattr(value, "__name__", "")
    if (
        module is not treadle
        and own_name in treadle.__all__
        and getattr(treadle, own_name) is value
    ):
        return (
            f".. py:data:: {name}\n   :no-index:\n\n   The same as :py:obj:`treadle.{own_name}`.\n"
        )
    if inspect.isclass(value):
        return f".. autoclass:: {name}\n" + "".join(f"   :{x}\n" for x in class_options(value))
    if isinstance(value, treadle.Function):
        # As in the source, where the kernel language's types have names.
        [source] = ast.parse(inspect.getsource(value)).body
        signature = f"({ast.unparse(source.args)}) -> {ast.unparse(source.returns)}"
        return f".. autofunction:: {name}{signature}\n"
    if inspect.isroutine(value):
        return f".. autofunction:: {name}\n"
    if module is treadle.config:
        # A setting's value would be that of the machine which built the site.
        return f".. autodata:: {name}\n   :no-value:\n"
    return f".. py:data:: {name}\n"


def page(title: str, *paragraphs: str) -> str:
    return "\n".join([title, "=" * len(title), "", *paragraphs])


def entries(module: ModuleType, names: list[str]) -> list[str]:
    return [entry(module, name) for name in sorted(names, key=str.lower)]


def topic_pages() -> Iterator[tuple[str, str]]:
    names = defaultdict(list)
    for name in set(treadle.__all__) - set(_library.__all__):
        if not inspect.ismodule(getattr(treadle, name)):
            names[topic_of(name)].append(name)
    for topic in [*TOPICS, "Other"]:
        if names[topic]:
            text = page(topic, ".. currentmodule:: treadle\n", *entries(treadle, names[topic]))
            yield topic.lower().replace(",", "").replace(" ", "-"), text


def module_pages() -> Iterator[tuple[str, str]]:
    for module in public_modules():
        # `config` declares more settings than `import *` should bring.
        names = {*module.__all__, *inspect.get_annotations(module)}
        public = [name for name in names if not name.startswith("_")]
        summary = f".. automodule:: {module.__name__}\n"
        yield module.__name__, page(module.__name__, summary, *entries(module, public))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    with mock(autodoc_mock_imports):
        pages = dict([*topic_pages(), *module_pages()])
    contents = "".join(f"   {name}\n" for name in pages)
    pages["index"] = page("Python API", INTRODUCTION, ".. toctree::\n   :titlesonly:\n", contents)
    folder.mkdir(parents=True)
    for name, text in pages.items():
        (folder / f"{name}.rst").write_text(text)


if __name__ == "__main__":
    main()
