"""Sphinx's settings for `make site`."""

from sphinx.application import Sphinx

import treadle

project = "Treadle"
release = treadle.__version__
root_doc = "README"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

# Headings get the anchors that GitHub gives them.
myst_heading_anchors = 6
# Listings of LLVM and assembly mark what they leave out with "…", which no lexer knows.
suppress_warnings = ["misc.highlighting_failure"]

# Docstrings mark code as Markdown does, with one backtick.
default_role = "code"
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
# Without these mocks, `treadle.integrations.mjx` would need MJX installed.
autodoc_mock_imports = [f"treadle.integrations.mjx._{x}" for x in ("engine", "library", "tangents")]
python_use_unqualified_type_names = True
python_maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"Treadle {release}"
html_copy_source = False
html_show_copyright = False


def _mark_examples(
    app: Sphinx, what: str, name: str, value: object, options: object, lines: list[str]
) -> None:
    """An indented block is code in a docstring, but a quotation in reStructuredText."""
    for number in reversed(range(2, len(lines))):
        text, gap, block = lines[number - 2 : number + 1]
        if text[:1].strip() and not gap and block.startswith("    "):
            lines[number:number] = ["::", ""]


def setup(app: Sphinx) -> None:
    # Before Napoleon, whose own output has indented blocks.
    app.connect("autodoc-process-docstring", _mark_examples, priority=400)
