"""Every public builtin is documented, has a signature that type checkers see, and is tested."""

import ast
import functools
import importlib
import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import treadle as wp
from support.builtin_cases import topics
from treadle import _library

TESTS = Path(__file__).parents[1]
PUBLIC = {name: getattr(wp, name) for name in _library.__all__}
BUILTINS = [name for name, x in PUBLIC.items() if callable(x) and not isinstance(x, type)]
CASES = [case for topic in topics().values() for case in getattr(topic, "CASES", ())]
ELSEWHERE = {
    name: test
    for topic in topics().values()
    for name, test in getattr(topic, "ELSEWHERE", {}).items()
}

USER_CODE = """
from typing import assert_type

@wp.func
def reflect(v: wp.vec3, normal: wp.vec3, q: wp.quat, t: wp.transform) -> wp.vec3:
    i, j = wp.tid()
    along: float = wp.dot(v, normal) * wp.sqrt(2.0) + wp.length(q) + wp.min(i, j)
    axis, angle = wp.quat_to_axis_angle(q)
    wp.quat_to_axis_angle(q, axis, angle)
    assert_type(wp.normalize(v), wp.vec3)
    assert_type(wp.normalize(q), wp.quat)
    assert_type(wp.lerp(v, normal, 0.5), wp.vec3)
    assert_type(wp.clamp(along, 0.0, 1.0), float)
    assert_type(wp.transform_inverse(t), wp.transform)
    assert_type(wp.transform_point(mat=wp.mat44(), point=v), wp.vec3)
    wp.cross(v, q)  # type: ignore[type-var]
    wp.quat_rotate(q)  # type: ignore[call-arg]
    reflected: wp.vec3 = v - 2.0 * along * normal
    return wp.quat_rotate(q, wp.transform_point(t, reflected))
"""

# Strict, so that each `ignore` above must hide an error. Large imports do not bear on builtins.
MYPY_SETTINGS = """
[mypy]
strict = True
follow_imports = silent
mypy_path = {source}
[mypy-jax.*,jaxlib.*,llvmlite.*,numpy.*,torch.*]
follow_imports = skip
follow_imports_for_stubs = True
"""


def definitions(builtin):
    return [each.source.function for each in getattr(builtin, "_definitions", ())] or [builtin]


def signatures(builtin):
    return list(map(inspect.signature, definitions(builtin)))


def failing(is_sound):
    return [name for name in BUILTINS if not is_sound(name)]


@pytest.fixture(scope="module")
def type_checked(tmp_path_factory):
    """What mypy takes each builtin to be, and its complaints about a user's code."""
    folder = tmp_path_factory.mktemp("typing")
    reveals = "".join(f"reveal_type(wp.{name})\n" for name in BUILTINS)
    (folder / "user.py").write_text(f"import treadle as wp\n{reveals}{USER_CODE}")
    (folder / "mypy.ini").write_text(MYPY_SETTINGS.format(source=Path(wp.__file__).parents[1]))
    command = [sys.executable, "-m", "mypy", "--output", "json", "user.py"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert not run.stderr
    reports = [json.loads(line) for line in run.stdout.splitlines() if line]
    revealed = [each["message"] for each in reports if each["severity"] == "note"]
    errors = [each["message"] for each in reports if each["severity"] == "error"]
    return dict(zip(BUILTINS, revealed, strict=True)), errors


def test_every_builtin_has_a_docstring():
    assert not failing(lambda name: inspect.unwrap(PUBLIC[name]).__doc__)


def test_every_builtin_is_in_the_manual():
    pages = "".join(page.read_text() for page in (TESTS.parent / "docs").glob("*.md"))
    assert not failing(lambda name: re.search(rf"`(wp\.)?{name}[`(]", pages))


def test_every_parameter_and_result_is_annotated():
    def is_annotated(signature):
        parameters = [each.annotation for each in signature.parameters.values()]
        return signature.empty not in (*parameters, signature.return_annotation)

    assert not failing(lambda name: all(map(is_annotated, signatures(PUBLIC[name]))))


def test_a_type_checker_sees_every_overload_of_every_builtin(type_checked):
    revealed, _ = type_checked

    def is_seen(name):
        text, overloads = revealed[name], signatures(PUBLIC[name])
        # The stub may spell out what `*args` and `**keywords` stand for.
        declared = [each for form in overloads for each in form.parameters.values()]
        parameters = {x.name for x in declared if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)}
        is_named = all(re.search(rf"\b{parameter}: ", text) for parameter in parameters)
        return is_named and len(re.findall(r'(?:"|\(|, )def ', text)) >= len(overloads)

    assert not failing(is_seen)


def test_user_code_passes_a_type_checker(type_checked):
    _, errors = type_checked
    assert not errors


def test_every_builtin_has_a_test_of_its_values():
    assert not failing(lambda name: name in ELSEWHERE or any(c.name == name for c in CASES))


def test_a_case_that_runs_a_wrapper_runs_its_builtin():
    for case in CASES:
        if case.call is not case.builtin:
            wrapper = case.call.func
            closure = inspect.getclosurevars(wrapper).nonlocals.values()
            assert case.builtin in closure or case.name in wrapper.__code__.co_names, case.name


@functools.cache
def top_level(path):
    """A module's definitions by name, with those of the support modules that it imports from."""
    statements = {}
    for statement in ast.parse(path.read_text()).body:
        if isinstance(statement, ast.ImportFrom) and statement.module.startswith("support."):
            imported = importlib.import_module(statement.module)
            statements |= top_level(Path(imported.__file__))
        for target in getattr(statement, "targets", [statement]):
            statements[getattr(target, "name", None) or getattr(target, "id", None)] = statement
    return statements


def names_reached(path, function):
    """The words in a function, and in the definitions that it uses."""
    statements = top_level(path)
    assert function in statements, f"{path.name} has no function {function}"
    reached, waiting = set(), [statements[function]]
    while waiting:
        words = set(re.findall(r"\w+", ast.unparse(waiting.pop()))) - reached
        reached |= words
        waiting += [statements[word] for word in words if word in statements]
    return reached


@pytest.mark.parametrize("name", ELSEWHERE)
def test_a_test_that_is_named_for_a_builtin_exists_and_uses_it(name):
    path, function = ELSEWHERE[name].split("::")
    assert name in BUILTINS and function.startswith("test_")
    assert name in names_reached(TESTS / path, function)


def test_each_function_of_fields_has_a_docstring():
    functions = {name: getattr(wp.fields, name) for name in wp.fields.__all__}
    assert not [name for name, x in functions.items() if inspect.isfunction(x) and not x.__doc__]
