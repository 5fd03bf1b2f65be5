"""A kernel's code, as an exported program carries it. docs/export.md defines the format."""

import functools
import hashlib
import json
from typing import Any

from treadle import _native
from treadle._backend.target import Target, host_target
from treadle._gpu import linking as gpu_linking
from treadle._pipeline import Executable, linking
from treadle._pipeline.gpu import GpuExecutable

_CHECKSUM_SIZE = 32
_CUDA_TRIPLE = "nvptx64-nvidia-cuda"
_REMEDY = "export the program again"

# What LLVM's names for the generations of x86 imply.
_V2 = {"cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"}
_V3 = _V2 | {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"}
_V4 = _V3 | {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"}
_GENERATIONS = {"x86-64": set(), "x86-64-v2": _V2, "x86-64-v3": _V3, "x86-64-v4": _V4}


def pack(executable: Executable | GpuExecutable, call: bytes) -> bytes:
    """`call` is the part of the attribute that follows the package. The checksum covers it too."""
    header: dict[str, Any] = {"plan": executable.blueprint}
    if isinstance(executable, GpuExecutable):
        header |= {"abi": gpu_linking.ABI, "triple": _CUDA_TRIPLE}
        code = executable.ptx
    else:
        target, code = executable.target, executable.code
        header |= {"abi": linking.ABI, "triple": target.triple, "cpu": target.cpu}
        header["features"] = sorted(_features(target))
    content = json.dumps(header, sort_keys=True).encode() + b"\n" + code
    return hashlib.sha256(content + call).digest() + content


def load(package: bytes, call: bytes) -> _native.Plan | _native.CudaPlan | str:
    """The handler calls this when it first meets an exported call. A text is a refusal."""
    content = package[_CHECKSUM_SIZE:]
    if hashlib.sha256(content + call).digest() != package[:_CHECKSUM_SIZE]:
        return f"an exported kernel is damaged, as its checksum does not match; {_REMEDY}"
    return _plan(content)


@functools.cache
def _plan(content: bytes) -> _native.Plan | _native.CudaPlan | str:
    line, _, code = content.partition(b"\n")
    header = json.loads(line)
    is_for_gpu = header["triple"] == _CUDA_TRIPLE
    abi = gpu_linking.ABI if is_for_gpu else linking.ABI
    if header["abi"] != abi:
        return (
            f"an exported kernel was compiled for version {header['abi']} of Treadle's native "
            f"interface, but this Treadle has version {abi}; {_REMEDY}, or install the "
            "Treadle that made it"
        )
    if is_for_gpu:
        return gpu_linking.make_plan(header["plan"], code)
    if mismatch := _mismatch(header, host_target()):
        return (
            f"exported kernel `{header['plan']['name']}` was compiled for another CPU: {mismatch}; "
            f"{_REMEDY} on this machine"
        )
    return linking.link(header["plan"], code)


def _features(target: Target) -> set[str]:
    """All that code for the target may use."""
    features = {flag[1:] for flag in target.features.split(",") if flag.startswith("+")}
    if target.cpu in _GENERATIONS:
        return features | _GENERATIONS[target.cpu]
    # Only on x86 does LLVM list every feature. Elsewhere the model's name implies more.
    is_complete = target.triple.startswith("x86_64") and features
    return features if is_complete else features | {f"model {target.cpu}"}


def _mismatch(header: Any, host: Target) -> str | None:
    if _system(header["triple"]) != _system(host.triple):
        return f"it needs {header['triple']}, and this is {host.triple}"
    if lacking := set(header["features"]) - _features(host) - {f"model {host.cpu}"}:
        return f"this {host.cpu} lacks {', '.join(sorted(lacking))}"
    return None


def _system(triple: str) -> tuple[str, str]:
    """The architecture and operating system, without the vendor or a version."""
    architecture, _, system, *_ = triple.split("-")
    return architecture, system.rstrip("0123456789.")
