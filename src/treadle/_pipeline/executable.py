"""Compiles a program for one variant, or finds it in the cache, and makes its launch plan."""

import functools
from typing import Any, NamedTuple

from treadle import _native
from treadle._analysis.liveness import is_too_crowded_to_optimise
from treadle._diagnostics import encodable, message_text
from treadle._frontend.lowering import room_to_recurse
from treadle._ir.ops import escaped
from treadle._llvm import cache, jit
from treadle._llvm.emitter import Unit
from treadle._llvm.streaming import cache_bytes
from treadle._llvm.target import host_target
from treadle._pipeline.emission import emit
from treadle._pipeline.linking import link
from treadle._pipeline.memo import memoised
from treadle._pipeline.program import Program, hashed
from treadle._pipeline.schedule import CodeOptions
from treadle._pipeline.stages import dump, scheduled
from treadle._pipeline.variant import Variant
from treadle._settings import Settings


class Executable(NamedTuple):
    plan: _native.Plan
    key: str
    blueprint: Any


def code_options(settings: Settings) -> CodeOptions:
    more = settings.check_races, settings.verify_fp, cache_bytes()
    return CodeOptions(host_target(), settings.lanes, settings.check_bounds, settings.forced, *more)


@memoised
def _executables(program: Program) -> dict[tuple[Variant, CodeOptions], Executable]:
    return {}


def compiled_variants(program: Program) -> list[Variant]:
    return [variant for variant, _ in list(_executables(program))]


def compile_program(program: Program, variant: Variant, settings: Settings) -> Executable:
    if not program.sums:
        variant = variant._replace(large=True)  # Its size changes nothing.
    executables, request = _executables(program), (variant, code_options(settings))
    if request not in executables:
        with room_to_recurse():
            if request not in executables:
                executables[request] = _executable(program, *request)
    return executables[request]


def _executable(program: Program, variant: Variant, settings: CodeOptions) -> Executable:
    # The race checker puts names and line numbers in the code.
    digest = program.digest if settings.check_races else program.code_digest
    shaping = program.is_derivative, settings
    key = hashed(digest, tuple(variant), shaping, cache.compiler_fingerprint())
    entry = cache.fetch(key)
    if entry is None:
        entry = _compile(program, variant, settings)
        cache.store(key, *entry)
    description, code = entry
    blueprint = with_names(program, variant, description)
    return Executable(link(blueprint, code), hashed(key, program.digest), blueprint)


def _compile(program: Program, variant: Variant, settings: CodeOptions) -> tuple[Any, bytes]:
    """A description for `with_names`, in JSON's types, and the object code."""
    schedule = scheduled(program, variant, settings)
    unit, _, description = emit(schedule)
    text = unit.module.text()
    dump("llvm", functools.partial(str, text))
    dump("assembly", functools.partial(jit.assembly, text, settings.target))
    description["sites"] = described_sites(program, unit)
    is_crowded = any(map(is_too_crowded_to_optimise, schedule.direct.kernel.reachable()))
    assemble = jit.unoptimised_object_code if is_crowded else jit.object_code
    return description, assemble(text, settings.target)


def described_sites(program: Program, unit: Unit) -> list[Any]:
    return [(*x.failure, x.formats, x.span and program.spans[x.span]) for x in unit.sites]


def with_names(program: Program, variant: Variant, description: Any) -> Any:
    """Adds the names and places, which the cache leaves out so that equal kernels share code."""
    spans, sites = list(program.spans), []
    for exception, text, formats, span in description["sites"]:
        where = f"kernel `{program.name}`"
        where += "" if span is None else f" at {spans[span].file_and_line}"
        heading = f"{escaped(where)}, thread {{thread}}: " if exception else ""
        text = message_text(heading + text) if exception else encodable(text)
        sites.append((exception, text, formats))
    launch = {"name": program.name, "rank": variant.rank, "batch_axes": program.batch_axes}
    return {**description, **launch, "sites": sites, "first_thread": list(program.first_thread)}
