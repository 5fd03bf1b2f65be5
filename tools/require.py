"""Fails, saying what is missing, unless this Python has the packages and, if asked, a GPU."""

import argparse
import re
import sys
from importlib import metadata


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)]


def _is_met(requirement: str) -> bool:
    name, _, oldest = requirement.partition(">=")
    try:
        return _numbers(metadata.version(name)) >= _numbers(oldest)
    except metadata.PackageNotFoundError:
        return False


def _require_gpu() -> None:
    from treadle import _native

    try:
        device = _native.cuda_device(0)
    except RuntimeError as error:
        sys.exit(f"This needs a GPU, but {error}")
    print(f"{device.name}, sm_{device.arch}, driver {_native.cuda_driver_version()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", metavar="NAME[>=VERSION]")
    parser.add_argument("--gpu", action="store_true")
    options = parser.parse_args()
    if missing := " ".join(f"'{each}'" for each in options.packages if not _is_met(each)):
        sys.exit(f"Packages are missing or too old; run {sys.executable} -m pip install {missing}")
    if options.gpu:
        _require_gpu()


if __name__ == "__main__":
    main()
