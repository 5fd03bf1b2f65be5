"""Runs NVIDIA's assembler, which needs no GPU, to check that a driver would accept some PTX."""

import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ARCHITECTURES = (75, 90)


@functools.cache
def ptxas():
    """From PATH or a toolkit, or else from NVIDIA's Python package."""
    toolkits = [os.environ.get("CUDA_HOME", "/usr/local/cuda")]
    toolkits += [Path(folder, "nvidia", "cuda_nvcc") for folder in sys.path]
    path = os.pathsep.join([os.environ["PATH"], *(f"{each}/bin" for each in toolkits)])
    found = shutil.which("ptxas", path=path)
    assert found, "there is no ptxas; run `pip install nvidia-cuda-nvcc-cu12`"
    return found


def assemble(ptx, arch, *options):
    """Returns the assembler's report on each function's resources. A warning is an error."""
    command = [ptxas(), f"--gpu-name=sm_{arch}", "--verbose", "--warning-as-error", *options]
    text = ptx.decode() if isinstance(ptx, bytes) else ptx
    done = subprocess.run(
        [*command, "--output-file", os.devnull, "-"], input=text, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


class Resources(NamedTuple):
    """What one thread of an entry takes. The stack and the spills are in bytes."""

    name: str
    registers: int
    stack: int
    spills: int


def resources_of(ptx, arch):
    """For each entry, with the functions that it calls."""
    found = []
    for name, report in re.findall(
        r"(?s)Compiling entry function '(\w+)'(.*?)(?=Compiling entry|\Z)", assemble(ptx, arch)
    ):
        (registers,) = re.findall(r"Used (\d+) registers", report)
        stacks = re.findall(r"(\d+) bytes (?:stack frame|cumulative stack size)", report)
        spills = re.findall(r"(\d+) bytes spill", report)
        found.append(Resources(name, int(registers), max(map(int, stacks)), sum(map(int, spills))))
    assert found
    return found
