"""The archives hold what they should, and each way of installing works outside the checkout.

The workflow builds its wheels in containers. These tests take its steps on this machine instead.
"""

import re
import shlex
import subprocess
import sys
import sysconfig
import tarfile
import tomllib
import zipfile

import pytest

from docs import examples
from docs.pages import ROOT, Page

SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["cibuildwheel"]
EXTRAS = ",".join(SETTINGS["test-extras"])
[VERSION] = re.findall(r'__version__ = "(.*)"', (ROOT / "src/treadle/__init__.py").read_text())
NAME = f"treadle-{VERSION}"
# pip clones the last commit. Older versions of it refuse a URL that names no host.
GIT_URL = ROOT.as_uri().replace("file://", "git+file://localhost")


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def tracked_files():
    return set(run("git", "ls-files", cwd=ROOT).splitlines())


def install(url, folder):
    """The Python of a new environment, which has only this Treadle and what it asks for."""
    run(sys.executable, "-m", "venv", "environment", cwd=folder)
    python = folder / "environment/bin/python"
    run(python, "-m", "pip", "install", "--no-compile", f"treadle[{EXTRAS}] @ {url}", cwd=folder)
    return python


@pytest.fixture(scope="module", autouse=True)
def no_path_to_the_checkout():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)
        yield


@pytest.fixture(scope="module")
def source_archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    run(sys.executable, "-m", "build", "--sdist", "--outdir", folder, cwd=ROOT)
    return folder / f"{NAME}.tar.gz"


@pytest.fixture(scope="module")
def wheel(source_archive, tmp_path_factory):
    """auditwheel gives it a manylinux tag, and copies in the libraries that the tag lacks."""
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", source_archive, cwd=folder)
    run(sys.executable, "-m", "auditwheel", "repair", *folder.glob("*.whl"), cwd=folder)
    [repaired] = folder.glob(f"wheelhouse/{NAME}-*manylinux*.whl")
    return repaired


def test_the_source_archive_has_the_tracked_files_and_no_others(source_archive):
    with tarfile.open(source_archive) as archive:
        files = {each.name.removeprefix(f"{NAME}/") for each in archive if each.isfile()}
    assert files == tracked_files() | {"PKG-INFO"}


@pytest.mark.parametrize("processor", ["x86_64", "aarch64"])
def test_cibuildwheel_builds_for_each_python(source_archive, processor, tmp_path):
    command = "-m", "cibuildwheel", "--print-build-identifiers", "--archs", processor
    builds = run(sys.executable, *command, source_archive, cwd=tmp_path).split()
    assert builds == [f"cp3{minor}-manylinux_{processor}" for minor in (11, 12, 13, 14)]


def test_the_wheel_has_the_package_its_extension_and_its_licence(wheel):
    with zipfile.ZipFile(wheel) as archive:
        files = {each.filename for each in archive.infolist() if not each.is_dir()}
    package = {x.removeprefix("src/") for x in tracked_files() if x.startswith("src/treadle/")}
    extension = f"treadle/_native{sysconfig.get_config_var('EXT_SUFFIX')}"
    metadata = {name for name in files if name.startswith(f"{NAME}.dist-info/")}
    assert files - metadata == package | {extension}
    assert f"{NAME}.dist-info/licenses/LICENSE" in metadata


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_install_passes_the_wheels_test_and_runs_the_readme(origin, request, tmp_path):
    url = GIT_URL if origin == "git" else request.getfixturevalue("wheel").as_uri()
    python = install(url, tmp_path)
    _, *arguments = [word.format(package=ROOT) for word in shlex.split(SETTINGS["test-command"])]
    assert f"Treadle {VERSION} works" in run(python, *arguments, cwd=tmp_path)
    readme = Page(ROOT / "README.md")
    assert readme.blocks("python") and not examples.faults(readme, tmp_path, python=python)
