"""Whatever the manual points to exists: pages, headings, files, make targets and flags."""

import functools
import importlib.util
import re
import shlex
import subprocess
import sys
import tomllib
from urllib.parse import unquote, urlsplit

import pytest

from docs.pages import PAGES, ROOT, Page

each_page = pytest.mark.parametrize("page", PAGES, ids=str)
SOURCES = ("src", "native", "tests", "tools", "examples", "benchmarks")


def resolves(link, origin):
    url = urlsplit(unquote(link))
    if url.scheme:
        return url.scheme == "https"
    path = origin.parent / url.path if url.path else origin
    return path.exists() and (not url.fragment or url.fragment in Page(path).anchors())


@each_page
def test_links_resolve(page):
    assert not [link for link in page.links() if not resolves(link, page.path)]


def test_pages_that_the_code_cites_exist():
    files = [path for folder in SOURCES for path in (ROOT / folder).rglob("*")]
    texts = [path.read_text() for path in files if path.suffix in (".py", ".pyi", ".cpp", ".h")]
    cited = set(re.findall(r"docs/[\w/-]+\.md(?:#[\w-]+)?", " ".join(texts)))
    assert cited and not [link for link in cited if not resolves(link, ROOT / "README.md")]


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    assert not {page.name for page in others} - set(readme.links())


@each_page
def test_files_that_are_named_exist(page):
    paths = [x for x in page.code_spans() if re.fullmatch(rf"({'|'.join(SOURCES)})/[\w/.-]*", x)]
    assert not [path for path in paths if not (ROOT / path).exists()]


@functools.cache
def usage(*program):
    command = [sys.executable, *program, "--help"]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout


def check_make(*words):
    # `--question` answers 2 where there is no rule, and 1 where there is work to do.
    for target in [word for word in words if "=" not in word]:
        command = ["make", "--question", "MAKE=true", target]
        run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        assert run.returncode < 2, run.stderr


def check_pip(action, *requirements):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert action == "install"
    for requirement in requirements:
        assert not requirement.startswith("treadle"), "it is installed from a checkout, not by name"
        for extras in re.findall(r"^\.\[(.*)\]$", requirement):
            assert set(extras.split(",")) <= set(project["optional-dependencies"])


def check_python(*words):
    is_module = words[0] == "-m"
    assert importlib.util.find_spec(words[1]) if is_module else (ROOT / words[0]).exists()
    # A script that is shown without flags may have no parser, and would take `--help` as "run".
    for flag in [word.partition("=")[0] for word in words if word.startswith("--")]:
        assert re.search(rf"{flag}(?![\w-])", usage(*words[: 1 + is_module])), flag


CHECKS = {"make": check_make, "pip": check_pip, "python": check_python}


def check(line):
    words = shlex.split(line, comments=True)
    while words and re.match(r"[A-Z_]+=", words[0]):
        words.pop(0)
    if words:
        assert words[0] in CHECKS, f"nothing checks `{line}`"
        CHECKS[words[0]](*words[1:])


@each_page
def test_commands_have_their_targets_programs_and_flags(page):
    for block in page.blocks("sh"):
        for line in block.text.replace("\\\n", " ").splitlines():
            check(line)
    for span in page.code_spans():
        if re.match(r"(make|pip install) |python (-m \w|\S+/\S+\.py)", span):
            check(span)


@pytest.mark.parametrize(
    "line",
    [
        "make nothing",
        "pip install '.[nothing]'",
        "python examples/nothing.py",
        "python -m nothing",
        "python -m treadle --nothing",
        "nothing",
    ],
)
def test_a_wrong_command_is_noticed(line):
    with pytest.raises(AssertionError):
        check(line)


@pytest.mark.parametrize("link", ["nothing.md", "#nothing", "README.md#nothing"])
def test_a_broken_link_is_noticed(link):
    assert not resolves(link, ROOT / "README.md")
