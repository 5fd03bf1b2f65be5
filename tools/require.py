"""Fails, saying what is missing, unless this Python has the packages and, if asked, a GPU."""

import argparse
import operator
import re
import subprocess
import sys
import tomllib
from importlib import invalidate_caches, metadata
from pathlib import Path

_COMPARISONS = {">=": operator.ge, "<": operator.lt}


def requirements() -> list[str]:
    """Treadle's own, and those of its tests on a GPU."""
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    return project["dependencies"] + project["optional-dependencies"]["gpu-tests"]


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)]


def _is_met(requirement: str) -> bool:
    try:
        installed = _numbers(metadata.version(re.split("[<>]", requirement)[0]))
    except metadata.PackageNotFoundError:
        return False
    bounds = re.findall(r"(>=|<)([\d.]+)", requirement)
    return all(_COMPARISONS[sign](installed, _numbers(bound)) for sign, bound in bounds)


def _missing() -> list[str]:
    invalidate_caches()
    return [each for each in requirements() if not _is_met(each)]


def _install(wheels: Path, folder: Path) -> None:
    """Left to find dependencies, pip would hide the machine's own NumPy behind another."""
    offered = [wheel.name.split("-")[0] for wheel in wheels.glob("*.whl")]
    wanted = _missing() + [name for name in offered if not _is_met(name)]
    source = "--no-index", "--no-deps", "--find-links", wheels, "--target", folder
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "-U", *source, *wanted])


def _require_gpu() -> None:
    from treadle import _native

    try:
        device = _native.cuda_device(0)
    except RuntimeError as error:
        sys.exit(f"This needs a GPU, but {error}")
    print(f"{device.name}, sm_{device.arch}, driver {_native.cuda_driver_version()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--list", action="store_true", help="only print the requirements")
    parser.add_argument("--wheels", type=Path, help="install what is missing from here, if it can")
    parser.add_argument("--into", type=Path, help="a folder on PYTHONPATH to install them in")
    options = parser.parse_args()
    if options.list:
        return print(*requirements(), sep="\n")
    if options.wheels and options.wheels.is_dir() and _missing():
        _install(options.wheels, options.into)
    if missing := " ".join(f"'{each}'" for each in _missing()):
        sys.exit(
            f"Packages are missing or of the wrong version. Run {sys.executable} -m pip install "
            f"{missing}, or run `make gpu-wheels` on a machine that is online and bring its folder."
        )
    if options.gpu:
        _require_gpu()


if __name__ == "__main__":
    main()
