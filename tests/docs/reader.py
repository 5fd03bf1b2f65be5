"""Runs a page's Python blocks as a reader would: in order, pasted into one file, `example.py`.

Standard input has the blocks as a JSON list. `outcomes.json` gets what each printed and raised.
"""

import contextlib
import io
import json
import sys
import traceback
import types
from pathlib import Path

FILE = "example.py"


def run(code, namespace):
    printed, error, details = io.StringIO(), "", ""
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        try:
            exec(compile(code, FILE, "exec"), namespace)
        except Exception as raised:
            error, details = type(raised).__name__, traceback.format_exc()
            print(f"{error}: {raised}")
    return {"output": printed.getvalue(), "error": error, "traceback": details}


def main():
    blocks = json.load(sys.stdin)
    Path(FILE).write_text("".join(blocks))
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__, sys.argv = FILE, [FILE]
    outcomes, lines_before = [], 0
    for block in blocks:
        outcomes.append(run("\n" * lines_before + block, vars(module)))
        lines_before += block.count("\n")
    Path("outcomes.json").write_text(json.dumps(outcomes))


if __name__ == "__main__":
    main()
