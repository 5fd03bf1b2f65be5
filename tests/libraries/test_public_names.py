"""The manual's table of what is missing agrees with the installed Warp, which a child reads."""

import json
import operator
import pkgutil
import subprocess
import sys

import pytest

import treadle
from support.missing_names import missing_in_manual

# It lists a submodule that Treadle lacks, but not what is in it. The stub adds the builtins that
# exist only in kernels.
LISTING = """
import ast, importlib, importlib.util, json, pathlib, pkgutil, sys
import warp

names = {"": {*dir(warp)}}
for statement in ast.parse(pathlib.Path(warp.__file__ + "i").read_text()).body:
    if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
        names[""].add(statement.name)
    elif isinstance(statement, ast.ImportFrom):
        names[""] |= {each.asname for each in statement.names if each.asname == each.name}
names[""] |= {each.name for each in pkgutil.iter_modules(warp.__path__)} - {"examples", "tests"}
for name in names[""] & set(sys.argv[1:]):
    module = importlib.import_module("warp." + name)
    children = pkgutil.iter_modules(getattr(module, "__path__", []))
    names[name + "."] = {*dir(module), *[each.name for each in children]}
public = [prefix + x for prefix, own in names.items() for x in own if not x.startswith("_")]
print(json.dumps([warp.config.version, public]))
"""


@pytest.fixture(scope="module")
def warp_names():
    ours = [each.name for each in pkgutil.iter_modules(treadle.__path__) if each.name[0] != "_"]
    output = subprocess.check_output([sys.executable, "-c", LISTING, *ours], text=True)
    version, names = json.loads(output.splitlines()[-1])
    assert version.split(".")[:2] == treadle.config.version.split(".")[:2]
    assert {"launch", "breakpoint", "fem", "utils.array_scan", "optim.linear"} <= set(names)
    return set(names)


def exists(path):
    try:
        operator.attrgetter(path)(treadle)
    except AttributeError:
        return False
    return True


def test_each_public_name_exists_or_is_listed_as_missing(warp_names):
    unlisted = sorted(x for x in warp_names - missing_in_manual() if not exists(x))
    assert not unlisted, " ".join(unlisted)


def test_no_name_that_exists_is_listed_as_missing():
    assert sorted(filter(exists, missing_in_manual())) == []


def test_only_warps_names_are_listed(warp_names):
    assert sorted(missing_in_manual() - warp_names) == []
