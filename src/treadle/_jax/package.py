"""A kernel or a trace as an exported program carries it. docs/export.md defines the format.

It is IR and not machine code, so it depends on neither the processor, the back end nor the runtime.
"""

import contextlib
import hashlib
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from treadle import _native, _settings
from treadle._frontend.lowering import room_to_recurse
from treadle._gpu import linking
from treadle._jax import lending, stored_ir, stored_trace
from treadle._pipeline import Parameter, Program
from treadle._pipeline.compiling import DenseLaunch, compiled_for_cpu, compiled_for_gpu
from treadle._profiling import compile_timer
from treadle._stacks import on_large_stack
from treadle._trace import native
from treadle._trace.nodes import Buffer, Step
from treadle._types import ArrayType, uint8, vector

_CHECKSUM_SIZE = 32


# A loaded plan stays until the process ends, and so do the loans that it needs.
_loans: list[object] = []


class Refusal(ValueError):
    """A package cannot be opened."""


def content_of(
    program: Program, launch: DenseLaunch, platform: str, integers: Sequence[tuple[int, int]] = ()
) -> bytes:
    known = {"integers": integers} if integers else {}
    return _compressed({**_stored(program), "platform": platform, **launch._asdict(), **known})


def content_of_trace(
    name: str, steps: Sequence[Step], bases: Mapping[Buffer, int], platform: str
) -> bytes:
    rows, programs = stored_trace.write(steps, bases)
    kernels = list(map(_stored, programs))
    return _compressed({"name": name, "platform": platform, "kernels": kernels, "steps": rows})


def _compressed(stored: dict[str, Any]) -> bytes:
    return zlib.compress(json.dumps(stored, separators=(",", ":")).encode())


@on_large_stack
def _stored(program: Program) -> dict[str, Any]:
    """All of the program's parameters must be arrays."""
    with room_to_recurse():
        stored = stored_ir.write(program.function)
    return stored | {
        "name": program.name,
        "parameters": [parameter.name for parameter in program.parameters],
        "batch_axes": program.batch_axes,
        "exact": program.exact,
        "is_derivative": program.is_derivative,
        "block_size": program.block_size,
        "first_thread": program.first_thread,
    }


def pack(content: bytes, call: bytes) -> bytes:
    """`call` is the part of the attribute that follows the package. The checksum covers it too."""
    return hashlib.sha256(content + call).digest() + content


@on_large_stack
def opened(package: bytes, call: bytes) -> tuple[Any, list[Program]]:
    """Its fields, and its kernels."""
    content = package[_CHECKSUM_SIZE:]
    if pack(content, call) != package:
        raise Refusal(
            "an exported kernel is damaged, as its checksum does not match; export it again"
        )
    stored = json.loads(zlib.decompress(content))
    with _refusing_newer_operations(stored), compile_timer(stored["name"]), room_to_recurse():
        programs = [_program(x).on_private_buffers() for x in stored.get("kernels", [stored])]
    return stored, programs


@contextlib.contextmanager
def _refusing_newer_operations(stored: Any) -> Iterator[None]:
    try:
        yield
    except stored_ir.UnknownOperation as error:
        raise Refusal(
            f"kernel `{stored['name']}` was exported by a newer version of Treadle, which has the "
            f"operation `{error}`; upgrade Treadle"
        ) from None


@on_large_stack
def load(package: bytes, call: bytes) -> _native.Plan | _native.CudaPlan | str:
    """The handler calls this when it first meets an exported call. A text is a refusal."""
    settings = _settings.in_force
    try:
        stored, programs = opened(package, call)
        with _refusing_newer_operations(stored):
            steps, bases = stored_trace.read(stored.get("steps", ()), programs, settings)
    except Refusal as refusal:
        return str(refusal)
    is_for_gpu = stored["platform"] == "cuda"
    if not _loans and (loan := lending.table_loan(programs)):
        _loans.append(loan)
    if "steps" in stored:
        return native.linked(steps, bases, is_for_gpu).as_plan(stored["name"], is_for_gpu)
    launch = DenseLaunch(
        stored["rank"],
        stored["row"],
        tuple(stored["conforming"]),
        stored["lone"],
        stored.get("large", True),  # Older packages lack it.
    )
    if is_for_gpu:
        return linking.link(compiled_for_gpu(programs[0], launch.gpu_variant(), settings))
    return compiled_for_cpu(programs[0], launch.cpu_variant(settings), settings).plan


def _program(stored: Any) -> Program:
    function, name = stored_ir.read(stored), stored["name"]
    # Past the front end, an element is only a size.
    parameters = [
        Parameter(title, ArrayType(vector(param.type.element_size, uint8), param.type.ndim))
        for title, param in zip(stored["parameters"], function.body.params, strict=True)
    ]
    purpose = {
        "first_thread": tuple(stored["first_thread"]),
        "is_derivative": stored["is_derivative"],
        "block_size": stored["block_size"],
    }
    program = Program.of(name, parameters, function, **purpose).in_batch(stored["batch_axes"])
    return program if stored["exact"] else program.inexact()
