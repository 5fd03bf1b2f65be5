"""Runs NVIDIA's assembler, which needs no GPU, to check that a driver would accept some PTX."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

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
