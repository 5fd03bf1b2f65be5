"""Writes the tables of docs/builtins.md from the builtins' signatures and docstrings.

A docstring that starts with a call and a colon, as in "`f(a, i, …)`: ", spells out what a signature
with `*args` cannot, and takes its place.
"""

import argparse
import ast
import inspect
import re
import sys
import textwrap
from pathlib import Path
from typing import Any

from treadle import _library

PAGE = Path(__file__).parents[1] / "docs" / "builtins.md"
MARK = "<!-- tools/write_reference.py writes the rest of this page. Edit the docstrings. -->\n"

# Each topic takes whole modules of the library, and single builtins by name.
TOPICS = {
    "Threads": "tid block_dim static",
    "Scalars": "primitives extrema scalars",
    "Elementary functions": "elementary",
    "Vectors and matrices": "factories vectors matrices len",
    "Decompositions": "decompositions",
    "Quaternions": "quaternion quaternions euler_angles",
    "Transforms": "transformation transforms",
    "Spatial vectors": "spatial",
    "Atomics": "atomics",
    "Random numbers": "random sampling noise",
    "Searching and geometry": "searching hash_grid nearest_image geometry",
    "Meshes and BVHs": "meshes",
    "Textures": "textures",
    "Volumes": "volumes",
    "Derivatives": "custom_gradients jets",
    "Printing and checking": "diagnostics",
    "Tiles": "tiles",
    "Operators": "operators",
}
TOPIC_OF = {key: topic for topic, keys in TOPICS.items() for key in keys.split()}

# The library's shorthands, as the page's key has them.
SPELLINGS = {
    "C": "Composite",
    "Data": "array",
    "Flat": "Vector | Quat",
    "M": "Matrix",
    "MeshArrays": "Mesh",
    "Point": "Vec3",
    "Position": "Vec3",
    "Query": "HashGridQuery",
    "Row": "array[Scalar]",
    "V": "Vector",
}


def functions_of(builtin: Any) -> list[Any]:
    """The Python function behind each overload."""
    definitions = getattr(builtin, "_definitions", ())
    return [each.source.function for each in definitions] or [inspect.unwrap(builtin)]


def signature(name: str, function: Any) -> str:
    """As in the source, where types have names, but without `Any` or the compiler's parameter."""
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    if not isinstance(definition, ast.FunctionDef):
        return name
    text = f"({ast.unparse(definition.args)}) -> {ast.unparse(definition.returns)}"
    text = re.sub(r"caller: Caller(, )?|: Any\b| -> (.*Any.*|None)$", "", text)
    text = re.sub(r"(: [\w\[\]]+)=", r"\1 = ", text).replace("'", '"')
    is_a_type = r"(?:(?<=[:>] )|(?<=\[))\w+"
    return name + re.sub(is_a_type, lambda word: SPELLINGS.get(word[0], word[0]), text)


def row(name: str, builtin: Any) -> str:
    text = " ".join(builtin.__doc__.split())
    calls = [signature(name, function) for function in functions_of(builtin)]
    if spelled := re.match(rf"`({name}\([^`]*\))`: (.)(.*)", text):
        calls, text = [spelled[1]], spelled[2].upper() + spelled[3]
    cells = ["<br>".join(f"`{call}`" for call in calls), text]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def place(name: str, builtin: Any) -> tuple[str, tuple[int, str, int]]:
    """A builtin's topic, and its rank there: by module, and then as in the source."""
    function = functions_of(builtin)[0]
    module = function.__module__.removeprefix("treadle._library.")
    key = name if name in TOPIC_OF else module.partition(".")[0]
    if key not in TOPIC_OF:
        sys.exit(f"`{name}` has no topic: add `{key}` to TOPICS in {__file__}")
    return TOPIC_OF[key], (list(TOPIC_OF).index(key), module, inspect.getsourcelines(function)[1])


def page() -> str:
    public = {name: getattr(_library, name) for name in _library.__all__}
    places = {name: place(name, each) for name, each in public.items() if callable(each)}
    lines = [" · ".join(f"[{x}](#{x.lower().replace(' ', '-')})" for x in [*TOPICS, "Constants"])]
    for topic in TOPICS:
        names = sorted(
            (name for name in places if places[name][0] == topic), key=places.__getitem__
        )
        lines += ["", f"## {topic}", "", "| Builtin | Meaning |", "|---|---|"]
        lines += [row(name, public[name]) for name in names]
    lines += ["", "## Constants", "", "| Names | Value |", "|---|---|"]
    for name, value in public.items():
        if name.islower() and not callable(value):
            lines.append(f"| `{name}`, `{name.upper()}` | {value:.15g} |")
    introduction, _ = PAGE.read_text().split(MARK)
    return "\n".join([introduction + MARK, *lines, ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only say whether the page is stale")
    if not parser.parse_args().check:
        PAGE.write_text(page())
    elif PAGE.read_text() != page():
        sys.exit("docs/builtins.md is stale: `make test-docs ARGS=--update` renews it")


if __name__ == "__main__":
    main()
