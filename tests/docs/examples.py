"""Runs a page in a process of its own, and compares what it prints with what the page shows.

docs/development.md says how a page shows output.
"""

import difflib
import json
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

OUTPUTS = ("text", "llvm", "asm")
ANYTHING = "…"

# Pages show lanes and instructions, so they are all compiled for one kind of processor.
_PROCESSOR = {"TREADLE_CPU": "x86-64-v3"} if platform.machine() == "x86_64" else {}


def _outcomes(page, folder, python):
    reader = subprocess.run(
        [python, "-P", Path(__file__).with_name("reader.py")],
        input=json.dumps([block.text for block in page.blocks("python")]),
        cwd=folder,
        # With an empty cache, since only a kernel that is compiled is dumped.
        env={**os.environ, **_PROCESSOR, "TREADLE_CACHE_DIR": str(folder / "cache")},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert reader.returncode == 0, reader.stderr
    return json.loads((folder / "outcomes.json").read_text())


def _tidied(text):
    return "\n".join(line.rstrip() for line in text.strip("\n").splitlines())


def _without_figures(text):
    return re.sub(r"\s+", " ", re.sub(r"\d[\d.,]*( ?[nµum]?s\b)?", "0", text)).strip()


def _instruction(line):
    """The name of a line's instruction, with the vector type or intrinsic that it mentions."""
    line = re.sub(r"^\s*%\S+ = |[;#].*", "", line)
    return [*line.split()[:1], *re.findall(r"<\d+ x \w+>|@llvm\.\w+", line)]


def _agrees(block, output):
    if block.language != "text":
        lines = [set(_instruction(line)) for line in output.splitlines()]
        shown = [set(_instruction(line)) - {ANYTHING} for line in block.text.splitlines()]
        return all(any(words <= line for line in lines) for words in shown)
    tidy = _without_figures if "timings" in block.marks else _tidied
    pattern = ".*".join(map(re.escape, tidy(block.text).split(ANYTHING)))
    return bool(re.fullmatch(pattern, tidy(output), re.DOTALL))


def _shown_after_each(page):
    """Each Python block, with the blocks that show its output."""
    found = []
    for block in page.blocks("python", *OUTPUTS):
        if block.language == "python":
            found.append((block, []))
        elif found and "diagram" not in block.marks:
            found[-1][1].append(block)
    return found


def faults(page, folder, update=False, python=sys.executable):
    """What is wrong with a page. With `update`, outputs that are shown whole are mended instead."""
    found, mended = [], []
    for (code, shown), outcome in zip(
        _shown_after_each(page), _outcomes(page, folder, python), strict=True
    ):
        output, where = outcome["output"], f"{page}:{code.start}"
        if outcome["error"] and not any(f"{outcome['error']}:" in each.text for each in shown):
            found.append(f"{where} raises an error that it does not show:\n{outcome['traceback']}")
            break
        for comment in re.findall(r"^print\(.*\)  # (.*)", code.text, re.MULTILINE):
            if comment not in output.splitlines():
                found.append(f"{where} does not print {comment!r}, but:\n{output}")
        for block in [block for block in shown if not _agrees(block, output)]:
            is_whole = block.language == "text" and ANYTHING not in block.text
            # An error that has gone is a change of behaviour, which no flag should hide.
            shows_error = re.search(r"^\w+Error: ", block.text, re.MULTILINE)
            if update and is_whole and bool(shows_error) == bool(outcome["error"]):
                mended.append((block, _tidied(output)))
                continue
            lines = block.text.splitlines(), output.splitlines()
            difference = "\n".join(difflib.unified_diff(*lines, "shown", "printed", lineterm=""))
            remedy = "`make test-docs ARGS=--update` renews it" if is_whole else "edit it by hand"
            found.append(f"{page}:{block.start} is not what is printed; {remedy}:\n{difference}")
    if mended:
        page.rewrite(mended)
    return found
