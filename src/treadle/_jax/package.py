"""A kernel as an exported program carries it. docs/export.md defines the format.

It is IR and not machine code, so it depends on neither the processor, the back end nor the runtime.
"""

import hashlib
import json
import zlib
from typing import Any

from treadle import _native, _settings
from treadle._frontend.lowering import room_to_recurse
from treadle._gpu import linking
from treadle._jax import stored_ir
from treadle._pipeline import Parameter, Program
from treadle._pipeline.compiling import DenseLaunch, compiled_for_cpu, compiled_for_gpu
from treadle._profiling import compile_timer
from treadle._stacks import on_large_stack
from treadle._types import ArrayType, uint8

_CHECKSUM_SIZE = 32


@on_large_stack
def content_of(program: Program, launch: DenseLaunch, platform: str) -> bytes:
    """All of the program's parameters must be arrays."""
    with room_to_recurse():
        stored = stored_ir.write(program.function)
    stored |= {
        "name": program.name,
        "parameters": [parameter.name for parameter in program.parameters],
        "batch_axes": program.batch_axes,
        "exact": program.exact,
        "is_derivative": program.is_derivative,
        "block_size": program.block_size,
        "first_thread": program.first_thread,
        "platform": platform,
        "rank": launch.rank,
        "row": launch.row,
        "conforming": launch.conforming,
        "lone": launch.lone,
    }
    return zlib.compress(json.dumps(stored, separators=(",", ":")).encode())


def pack(content: bytes, call: bytes) -> bytes:
    """`call` is the part of the attribute that follows the package. The checksum covers it too."""
    return hashlib.sha256(content + call).digest() + content


@on_large_stack
def load(package: bytes, call: bytes) -> _native.Plan | _native.CudaPlan | str:
    """The handler calls this when it first meets an exported call. A text is a refusal."""
    content = package[_CHECKSUM_SIZE:]
    if pack(content, call) != package:
        return "an exported kernel is damaged, as its checksum does not match; export it again"
    stored = json.loads(zlib.decompress(content))
    try:
        with compile_timer(stored["name"]), room_to_recurse():
            program = _program(stored).on_private_buffers()
    except stored_ir.UnknownOperation as error:
        return (
            f"kernel `{stored['name']}` was exported by a newer version of Treadle, which has the "
            f"operation `{error}`; upgrade Treadle"
        )
    launch = DenseLaunch(stored["rank"], stored["row"], tuple(stored["conforming"]), stored["lone"])
    settings = _settings.in_force
    if stored["platform"] == "cuda":
        return linking.link(compiled_for_gpu(program, launch.gpu_variant(), settings))
    return compiled_for_cpu(program, launch.cpu_variant(settings), settings).plan


def _program(stored: Any) -> Program:
    function, name = stored_ir.read(stored), stored["name"]
    # Past the front end, only the IR says what an array holds.
    parameters = [
        Parameter(title, ArrayType(uint8, param.type.ndim))
        for title, param in zip(stored["parameters"], function.body.params, strict=True)
    ]
    purpose = {
        "first_thread": tuple(stored["first_thread"]),
        "is_derivative": stored["is_derivative"],
        "block_size": stored["block_size"],
    }
    # The IR has its batch axes already. A program counts them by the masks in its history.
    origin = Program.of(name, parameters, function, **purpose)._origin
    program = Program(name, parameters, origin, lambda: function, ((),) * stored["batch_axes"])
    return program if stored["exact"] else program.inexact()
