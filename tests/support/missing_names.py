"""The names that the manual says are missing."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "warp.md"


def missing_in_manual():
    """Dotted, and relative to the package."""
    section = PAGE.read_text().split("## What is missing\n")[1].split("\n## ")[0]
    cells = [line.split("|")[2] for line in section.splitlines() if line.startswith("|")]
    return set(re.findall("`([^`]+)`", " ".join(cells)))
