"""Compiles a program for one variant, or finds it in the cache, and makes its launch plan."""

import functools
import json
from collections.abc import Callable
from typing import Any, NamedTuple

from treadle import _native
from treadle._analysis.liveness import is_too_crowded_to_optimise
from treadle._diagnostics import encodable, message_text
from treadle._frontend.lowering import room_to_recurse
from treadle._ir import ops
from treadle._ir.ops import escaped
from treadle._llvm import cache, jit
from treadle._llvm.background import Job
from treadle._llvm.emitter import Unit
from treadle._llvm.streaming import cache_bytes
from treadle._llvm.target import host_target
from treadle._pipeline.drafts import Draft, draft_code, is_worth_a_draft
from treadle._pipeline.emission import emit
from treadle._pipeline.inspection import dump
from treadle._pipeline.linking import Addresses, link, symbols_of
from treadle._pipeline.memo import memoised
from treadle._pipeline.program import Program, hashed
from treadle._pipeline.schedule import CodeOptions
from treadle._pipeline.stages import scheduled
from treadle._pipeline.variant import Variant
from treadle._settings import Settings
from treadle._stacks import with_room_for_frames

_Request = tuple[Variant, CodeOptions]


class Executable(NamedTuple):
    plan: _native.Plan
    key: str
    blueprint: Any


def code_options(settings: Settings) -> CodeOptions:
    more = settings.check_races, settings.verify_fp, cache_bytes()
    return CodeOptions(host_target(), settings.lanes, settings.check_bounds, settings.forced, *more)


@memoised
def _executables(program: Program) -> dict[_Request, Executable]:
    return {}


def compiled_variants(program: Program) -> list[Variant]:
    return [variant for variant, _ in list(_executables(program))]


class _Code(NamedTuple):
    """Object code, which LLVM may still be making."""

    key: str
    description: Any  # For `with_names`, in JSON's types.
    first: Callable[[], bytes]
    final: Callable[[], bytes] | None = None  # If the first is a draft.


@memoised
def _started(program: Program) -> dict[_Request, _Code]:
    return {}


def _request(program: Program, variant: Variant, settings: Settings) -> _Request:
    if not program.sums:
        variant = variant._replace(large=True)  # Its size changes nothing.
    # Without a loop, idle lanes cost too little to repay another compilation.
    if program.batch_axes or ops.LOOP not in program.function.ops:
        variant = variant._replace(lone=False)
    return variant, code_options(settings)


def compile_program(program: Program, variant: Variant, settings: Settings) -> Executable:
    executables, request = _executables(program), _request(program, variant, settings)
    if request not in executables:
        with room_to_recurse():
            if request not in executables:
                code = _started(program).pop(request, None) or _code(program, *request)
                executables[request] = _executable(program, request[0], code)
    return executables[request]


def start_program(program: Program, variant: Variant, settings: Settings) -> None:
    """Does Python's part of `compile_program`, and leaves LLVM's to another thread."""
    request, started = _request(program, variant, settings), _started(program)
    with room_to_recurse():
        if request not in _executables(program) and request not in started:
            started[request] = _code(program, *request, in_background=True)


def _code(
    program: Program, variant: Variant, options: CodeOptions, in_background: bool = False
) -> _Code:
    # The race checker puts names and line numbers in the code.
    digest = program.digest if options.check_races else program.code_digest
    shaping = program.is_derivative, options
    key = hashed(digest, tuple(variant), shaping, cache.compiler_fingerprint())
    if entry := cache.fetch(key):
        return _Code(key, entry[0], lambda: entry[1])
    description, text, is_crowded = _written(program, variant, options)
    jit.prepare()

    def final() -> bytes:
        # An equal kernel or another process may have got there first. Its sites must be ours.
        if (entry := cache.fetch(key)) and json.dumps(entry[0]) == json.dumps(description):
            return entry[1]
        assemble = jit.unoptimised_object_code if is_crowded else jit.object_code
        cache.store(key, description, code := assemble(text, options.target))
        return code

    code = _Code(key, description, final)
    if not is_crowded and is_worth_a_draft(text):
        draft = functools.partial(draft_code, text, symbols_of(description), options.target)
        code = _Code(key, description, draft, final)
    if in_background:
        return code._replace(first=Job(program.name, code.first, is_urgent=True).result)
    return code


def _executable(program: Program, variant: Variant, code: _Code) -> Executable:
    blueprint = with_names(program, variant, code.description)
    library: Addresses
    if code.final:
        library = Draft(program.name, code.first(), symbols_of(blueprint), code.final)
    else:
        library = jit.load(code.first(), symbols_of(blueprint))
    return Executable(link(blueprint, library), hashed(code.key, program.digest), blueprint)


@with_room_for_frames
def _written(program: Program, variant: Variant, options: CodeOptions) -> tuple[Any, str, bool]:
    """A description, LLVM's text, and whether that is too crowded to optimise."""
    schedule = scheduled(program, variant, options)
    unit, _, description = emit(schedule)
    text = unit.module.text()
    dump("llvm", functools.partial(str, text))
    dump("assembly", functools.partial(jit.assembly, text, options.target))
    description["sites"] = described_sites(program, unit)
    is_crowded = any(map(is_too_crowded_to_optimise, schedule.direct.kernel.reachable()))
    return description, text, is_crowded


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
