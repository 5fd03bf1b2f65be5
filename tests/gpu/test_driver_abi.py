"""native/cuda/driver.h must say what NVIDIA's cuda.h does."""

import importlib.util
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

NATIVE = Path(__file__).parents[2] / "native"

# Enums and ints are passed alike, and the other types must be the same.
PRELUDE = """
#include <type_traits>
#include <cuda.h>
#include <cudaTypedefs.h>
#include "cuda/driver.h"
using namespace treadle::cu;

template <class T, bool = std::is_enum_v<T>> struct Ours { using type = T; };
template <class T> using ours = typename Ours<T>::type;
template <class T> struct Ours<T, true> { using type = int; static_assert(sizeof(T) == 4); };
template <class T> struct Ours<T*, false> { using type = ours<T>*; };
template <class T> struct Ours<const T, false> { using type = const ours<T>; };
template <class R, class... A> struct Ours<R(A...), false> { using type = ours<R>(ours<A>...); };
template <> struct Ours<CUmemPoolProps, false> { using type = PoolProperties; };
template <> struct Ours<CUgraphNodeParams, false> { using type = ConditionalNode; };
template <> struct Ours<CUgraphEdgeData, false> { using type = void; };

#define SAME_VALUE(name, theirs, value) static_assert(name == theirs, #name);
TREADLE_CUDA_CONSTANTS(SAME_VALUE)
"""

# cuda.h has moved on from these symbols, which drivers still export. NVIDIA's types of them:
SUPERSEDED = {
    "cuEventElapsedTime": "PFN_cuEventElapsedTime_v2000",
    "cuStreamGetCaptureInfo_v2": "PFN_cuStreamGetCaptureInfo_v11030",
    "cuStreamUpdateCaptureDependencies": "PFN_cuStreamUpdateCaptureDependencies_v11030",
    "cuGraphAddNode": "PFN_cuGraphAddNode_v12020",
}

STRUCTS = {
    ("PoolProperties", "CUmemPoolProps"): {
        "allocation_type": "allocType",
        "handle_types": "handleTypes",
        "location_type": "location.type",
        "location_id": "location.id",
    },
    ("ConditionalNode", "CUgraphNodeParams"): {
        "node_type": "type",
        "condition": "conditional.handle",
        "type": "conditional.type",
        "size": "conditional.size",
        "bodies": "conditional.phGraph_out",
        "context": "conditional.ctx",
    },
}


@pytest.fixture(scope="module")
def include():
    spec = importlib.util.find_spec("nvidia")
    roots = [
        each
        for root in (spec.submodule_search_locations if spec else [])
        for each in Path(root).iterdir()
    ]
    roots.append(Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")))
    for root in roots:
        if (root / "include/cuda.h").exists():
            return root / "include"
    pytest.skip("needs cuda.h, from a CUDA toolkit or the package nvidia-cuda-runtime-cu12")


def compile_with(include, lines, *flags):
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    result = subprocess.run(
        [*compiler, "-std=c++17", *flags, "-I", NATIVE, "-isystem", include, "-x", "c++", "-"],
        input="\n".join(lines),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def functions():
    names = re.findall(r"X\((cu\w+),", (NATIVE / "cuda/driver.h").read_text())
    assert len(names) > 40
    return names


def test_signatures_layouts_and_constants(include):
    types = {name: f"decltype(&{name})" for name in functions()} | SUPERSEDED
    claims = [f"std::is_same_v<decltype(Driver::{k}), ours<{type}>>" for k, type in types.items()]
    for (ours, theirs), fields in STRUCTS.items():
        claims += [f"{measure}({ours}) == {measure}({theirs})" for measure in ("sizeof", "alignof")]
        for our_field, their_field in fields.items():
            claims += [
                f"offsetof({ours}, {our_field}) == offsetof({theirs}, {their_field})",
                f"sizeof({ours}().{our_field}) == sizeof({theirs}().{their_field})",
            ]
    lines = [PRELUDE, *(f"static_assert({claim});" for claim in claims)]
    compile_with(include, lines, "-fsyntax-only")


def test_each_symbol_is_the_version_that_its_plain_name_means(include):
    names = [name for name in functions() if name not in SUPERSEDED]
    lines = [f"MEANS {name.removesuffix('_v2')}" for name in names]
    expanded = compile_with(include, ["#include <cuda.h>", *lines], "-E", "-P")
    assert re.findall(r"MEANS\s+(\w+)", expanded) == names
