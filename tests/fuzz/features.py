"""What a program has in it, as read from its source, for the counts that a run prints."""

import re

from fuzz.plain_python.draws import UPDATED

_UPDATE = rf"wp\.(?:{'|'.join(name for name, updated in UPDATED.items() if 0 in updated)})\("
_TILE_ASSIGNED = r"tile\d+(, tile\d+)? = "


def _inside(keywords, statement):
    """The lines that follow the header and are indented more are its body."""
    return rf"(?m)^( +)(?:{keywords})\b.*\n(?:\1 .*\n)*?\1 +{statement}"


FEATURES = {
    "tiles": r"wp\.tile_",
    "tiles: in a tuple": r"(tuple|pair)\d+ = |for each\d",
    "tiles: assigned in a branch": _inside("if|elif", _TILE_ASSIGNED),
    "tiles: assigned in a loop": _inside("for|while", _TILE_ASSIGNED),
    "tiles: views": r"tile\d+\[[^\]]*:|tile_(view|transpose|broadcast)",
    "tiles: updated in place": r"(?m)^ +tile\d+(\[.*\] [-+*]?| [-+*])= |tile_(assign|sort)",
    "tiles: passed to a helper": r"def helper.*\btile\d",
    "arrays in structs": r"\.data\b",
    "arrays in structs: of an argument": r"_held\.box",
    "arrays in structs: of an array": r"_boxed\[",
    "arrays in structs: put there by the kernel": r"\.data = |Box\w+\(j",
    "addresses": r"ptr=",
    "addresses: of an argument": r"\b(view\d+|[a-z]+_[A-Za-z0-9]+)\.ptr|_address",
    "addresses: of a local array": r"(local|state)\d+\.ptr",
    "addresses: with another shape or type": r"seen\d+ = ",
    "updating builtins": rf"{_UPDATE}|quat_to_axis_angle",
    "updating builtins: on a variable": rf"{_UPDATE}\w+[,)]",
    "updating builtins: on an element": rf"{_UPDATE}[\w.]+\[(i, )?j,",
    "updating builtins: on a field": rf"{_UPDATE}.*\.state\b",
    "updating builtins: on a component": rf"{_UPDATE}.*(\.states|_v3u\b|state\d+\.y)",
    "overlapping arguments": r"(?s)\b([a-z]+_\w+)_(?:alias|held|boxed|address):.*\b\1\b",
}
_PATTERNS = {name: re.compile(pattern) for name, pattern in FEATURES.items()}


def features_of(source):
    return [name for name, pattern in _PATTERNS.items() if pattern.search(source)]
