"""The command line: an example's own numbers, then `--quick` and `--output`."""

import argparse
import math
import os
import sys
from pathlib import Path
from typing import NamedTuple

FORMATS = ".png", ".jpg", ".pdf", ".svg"


class Flag(NamedTuple):
    """A number, whole if its default is."""

    meaning: str
    default: float
    quick: float  # The default under `--quick`.
    least: float
    multiple_of: int | None = None
    alias: str | None = None

    def convert(self, text: str) -> float:
        kind = type(self.default)
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if self.least <= value < math.inf and not (self.multiple_of and value % self.multiple_of):
            return value
        wanted = "a whole number" if kind is int else "a number"
        if self.multiple_of:
            wanted = f"a multiple of {self.multiple_of}"
        raise argparse.ArgumentTypeError(f"must be {wanted}, at least {self.least}, not {text!r}")


def parse(description: str | None, **flags: Flag) -> argparse.Namespace:
    """A flag that is given wins over `--quick`."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name, flag in flags.items():
        parser.add_argument(
            *(f"--{each}" for each in (name, flag.alias) if each),
            type=flag.convert,
            metavar="N",
            help=f"{flag.meaning} (default: {flag.default}; quick: {flag.quick})",
        )
    parser.add_argument("--quick", action="store_true", help="a small run of a few seconds")
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("build", Path(sys.argv[0]).stem + ".png"),
        metavar="FILE",
        help=f"the picture: {', '.join(FORMATS)} (default: %(default)s)",
    )
    options = parser.parse_args()
    for name, flag in flags.items():
        if getattr(options, name) is None:
            setattr(options, name, flag.quick if options.quick else flag.default)
    if obstacle := obstacle_to_saving(options.output):
        parser.error(f"argument --output: {obstacle}")
    return options


def obstacle_to_saving(path: Path) -> str | None:
    """Asked before the run, so that a long one is not lost at its end."""
    nearest = next(each for each in (path, *path.absolute().parents) if os.path.exists(each))
    if path.suffix.lower() not in FORMATS:
        return f"{path} must end in one of {', '.join(FORMATS)}"
    if nearest == path and path.is_dir():
        return f"{path} is a folder"
    if nearest != path and not nearest.is_dir():
        return f"{nearest} is not a folder"
    if not os.access(nearest, os.W_OK):
        return f"{nearest} cannot be written to"
    return None
