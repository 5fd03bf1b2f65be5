"""Compiles a program for a GPU, or finds it in the cache. This needs no GPU and no driver."""

import functools
import re
from typing import Any, NamedTuple

from treadle import _logs
from treadle._analysis.strategies import LaunchFacts
from treadle._diagnostics import CompileError
from treadle._frontend.lowering import room_to_recurse
from treadle._gpu.entry import write_kernel, write_routine
from treadle._gpu.plan import Plan
from treadle._gpu.routines.machine import BLOCK
from treadle._gpu.steps import Clear
from treadle._gpu.strategies import OPT_OUT, GpuStrategies, NeedsTurns, choose_gpu_strategies
from treadle._ir import ops
from treadle._ir.nodes import Function
from treadle._llvm import cache, jit
from treadle._llvm.emitter import Unit
from treadle._llvm.target import OLDEST_GPU, gpu_target
from treadle._passes.outline import FOR_GPU, outlined
from treadle._pipeline.executable import described_sites, with_names
from treadle._pipeline.inspection import dump
from treadle._pipeline.layouts import array_layouts, sharing_groups
from treadle._pipeline.memo import memoised
from treadle._pipeline.program import Program, hashed
from treadle._pipeline.stages import optimised
from treadle._pipeline.variant import Variant, usual_variant
from treadle._settings import Settings
from treadle._stacks import on_large_stack

# The words that a kernel can take, and that it can on any driver.
_MOST_PARAMETERS, _MOST_PORTABLE = 4095, 512
_MOST_SHARED_BYTES = 48 * 1024


class GpuExecutable(NamedTuple):
    """The blueprint is plain data, for the cache. `_gpu.linking` makes a plan of it."""

    key: str
    blueprint: Any
    ptx: bytes


class _GpuCodeOptions(NamedTuple):
    arch: int
    check_bounds: bool
    verify_fp: bool


def compile_for_gpu(
    program: Program, variant: Variant, settings: Settings, arch: int = OLDEST_GPU
) -> GpuExecutable:
    """The driver compiles code for the oldest architecture to run on any later one."""
    if settings.check_races:
        message = (
            f"`config.check_races` does not check kernel `{program.name}` on a GPU; use the CPU"
        )
        _logs.warn(message, RuntimeWarning, stacklevel=1)
    return _executable(
        program, variant, _GpuCodeOptions(arch, settings.check_bounds, settings.verify_fp)
    )


@memoised
def _executable(program: Program, variant: Variant, options: _GpuCodeOptions) -> GpuExecutable:
    # The name is in the code, for profilers.
    shaping = program.name, program.block_size, program.is_derivative, options
    key = hashed(program.code_digest, tuple(variant), shaping, cache.compiler_fingerprint())
    entry = cache.fetch(key)
    if entry is None:
        with room_to_recurse():
            entry = _compile(program, variant, options)
        cache.store(key, *entry)
    if entry[0]["on_one_thread"]:
        _warn_of_one_thread(program, *entry[0]["on_one_thread"])
    return GpuExecutable(
        hashed(key, program.digest), with_names(program, variant, entry[0]), entry[1]
    )


def _why_on_one_thread(program: Program, plan: Plan) -> tuple[int, str] | None:
    """The number of an atomic's place, and the reason."""
    turns = plan.strategies.turns
    if not turns or not turns.atomic.span or plan.strategies.apart_axes > program.batch_axes:
        return None
    return program.spans[turns.atomic.span], turns.reason


def _warn_of_one_thread(program: Program, place: int, reason: str) -> None:
    span = list(program.spans)[place]
    message = (
        f"kernel `{program.name}` runs on one thread of the GPU, which is slow for a large launch, "
        f"so that this atomic takes effect in thread order: {reason}; {OPT_OUT}"
    )
    _logs.warn_explicit(message, RuntimeWarning, span.file, span.line)


def _check_shared_memory(kernel: Function) -> None:
    total = 0
    for instr in kernel.body.walk():
        if isinstance(instr.attr, ops.Shared):
            total += -(-instr.attr[0] * instr.results[0].type.element_size // 8) * 8
            if total > _MOST_SHARED_BYTES:
                problem = f"on a GPU, a kernel's tiles may take {_MOST_SHARED_BYTES} bytes in all"
                hint = "use smaller tiles, or update one in place"
                raise CompileError(f"{problem}, and this one makes {total}", instr.span, hint)


def _strategies(program: Program, variant: Variant, kernel: Function) -> GpuStrategies:
    # A thread that is alone in its batch member shares cells with no other.
    apart = variant.rank if variant.lone else program.batch_axes
    launch = LaunchFacts(variant.rank, apart, in_rows=False, exact=program.exact)
    groups = sharing_groups(program, variant)
    return choose_gpu_strategies(kernel, groups, launch, program.is_derivative)


@memoised
@on_large_stack
def can_cooperate(program: Program, rank: int) -> bool:
    """Whether a block's threads may run side by side, on arrays that do not overlap."""
    if not program.function.ops & ops.ATOMICS:
        return True
    try:
        with room_to_recurse():
            _strategies(program, usual_variant(program)._replace(rank=rank), optimised(program))
    except NeedsTurns:
        return False
    return True


def _plan(program: Program, variant: Variant, verify_fp: bool) -> Plan:
    kernel = outlined(optimised(program, verify_fp), FOR_GPU).kernel
    _check_shared_memory(kernel)
    strategies = _strategies(program, variant, kernel)
    return Plan(
        kernel, variant.rank, strategies, program.block_size if program.block_size > 1 else BLOCK
    )


def _compile(program: Program, variant: Variant, options: _GpuCodeOptions) -> tuple[Any, bytes]:
    arch, check_bounds, verify_fp = options
    plan, layouts = _plan(program, variant, verify_fp), array_layouts(program, variant)
    unit = Unit(gpu_target(arch), 1, check_bounds, program.exact, {})
    steps: list[dict[str, Any]] = []
    for step in plan.steps:
        if isinstance(step, Clear):
            steps.append({"zero": step.start.position, "bytes": step.size.position})
            continue
        if step.routine:
            name, words = write_routine(unit, step)
        else:
            (function,) = step.arguments
            name = re.sub("[^A-Za-z0-9]", "_", program.name)[:200]
            name = f"treadle_{name}" if function is plan.kernel else f"treadle_{name}_ahead"
            words = write_kernel(unit, name, plan, function, layouts)
        parameters = [word.position for word in words]
        steps.append(
            {
                "entry": name,
                "blocks": step.blocks.position,
                "threads": BLOCK if step.routine else plan.block,
                "parameters": parameters,
            }
        )
    most = max(len(step.get("parameters", ())) for step in steps)
    if most > _MOST_PARAMETERS:
        raise CompileError(
            f"on a GPU, the arguments of kernel `{program.name}` may take {8 * _MOST_PARAMETERS} "
            f"bytes, and they take {8 * most}",
            hint="pass large values in arrays",
        )
    text = unit.module.text()
    dump("llvm", functools.partial(str, text))
    ptx = jit.assembly(text, gpu_target(arch, many_parameters=most > _MOST_PORTABLE))
    dump("assembly", functools.partial(str, ptx))
    description = {
        "arguments": plan.words.arguments,
        "words": plan.words.operations,
        "scratch": plan.steps.scratch_size.position,
        "steps": steps,
        "handles": ops.RECORD in plan.kernel.ops,
        "sites": described_sites(program, unit),
        "on_one_thread": _why_on_one_thread(program, plan),
    }
    return description, ptx.encode()
