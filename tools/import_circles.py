"""An import-linter contract that forbids circles between files.

The built-in `acyclic_siblings` misses a circle that runs through a package's `__init__.py`.
"""

import graphlib
import itertools
import re
from typing import Any

from grimp import ImportGraph
from importlinter import Contract, ContractCheck, fields, output
from importlinter.application import contract_utils

_PACKAGE = "treadle"
_FROM_EXTENSION = re.compile(r"from treadle import .*\b_native\b")


class NoCircles(Contract):
    ignored_imports = fields.SetField(subfield=fields.ImportExpressionField(), required=False)

    def check(self, graph: ImportGraph, verbose: bool, **_: Any) -> ContractCheck:
        removal = contract_utils.remove_ignored_imports_and_report(
            graph, self.ignored_imports, contract_utils.AlertLevel.ERROR
        )
        circle = find_circle(graph)
        return ContractCheck(
            kept=not circle,
            metadata={"steps": [_step(graph, *pair) for pair in itertools.pairwise(circle)]},
            ignored_import_count=removal.ignored_import_count,
        )

    def render_broken_contract(self, check: ContractCheck) -> None:
        output.print_error("These imports form a circle:")
        output.new_line()
        for step in check.metadata["steps"]:
            output.print_error(f"- {step}", bold=False)
        output.new_line()


def find_circle(graph: ImportGraph) -> list[str]:
    """Modules of which each imports the next, and the last is the first. Empty if there is none."""
    importers = {
        module: sorted(
            importer
            for importer in graph.find_modules_that_directly_import(module)
            if not _imports_only_the_extension(graph, importer, module)
        )
        for module in sorted(graph.modules)
    }
    try:
        graphlib.TopologicalSorter(importers).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def _imports_only_the_extension(graph: ImportGraph, importer: str, imported: str) -> bool:
    """`_native` has no source file, so importing it looks like `import treadle`."""
    return imported == _PACKAGE and all(
        _FROM_EXTENSION.match(detail["line_contents"])
        for detail in graph.get_import_details(importer=importer, imported=imported)
    )


def _step(graph: ImportGraph, importer: str, imported: str) -> str:
    details = graph.get_import_details(importer=importer, imported=imported)
    lines = ", ".join(f"l.{detail['line_number']}" for detail in details)
    return f"{importer} -> {imported} ({lines})"
