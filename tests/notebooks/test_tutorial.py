"""The tutorial notebook runs from top to bottom, and does what its text says."""

import nbformat

from support.examples import EXAMPLES

NOTEBOOK = nbformat.read(EXAMPLES / "tutorial.ipynb", as_version=4)
CELLS = [cell for cell in NOTEBOOK.cells if cell.cell_type == "code"]


def test_it_is_stored_without_outputs():
    nbformat.validate(NOTEBOOK)
    assert not any(cell.outputs or cell.execution_count for cell in CELLS)


def test_it_trains_and_plots_and_follows_the_suggested_edit(notebook):
    outputs = [notebook.run(cell.source) for cell in CELLS]
    assert not any("Warning" in each.warned for each in outputs)
    assert "<td>13.0</td>" in outputs[1].shown["text/html"]
    assert "image/png" in outputs[-1].shown
    assert notebook.value("losses[-1] < 1e-4 < 100 < losses[0]") == "True"

    notebook.run("before = throws")
    (helper,) = [cell.source for cell in CELLS if "def acceleration" in cell.source]
    notebook.run(helper.replace("-3.0", "3.0"))
    notebook.run(CELLS[-2].source)
    assert notebook.value("losses[-1] < 1e-4 and all(throws[:, 0] < before[:, 0])") == "True"
