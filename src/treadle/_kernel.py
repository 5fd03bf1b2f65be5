"""Kernels: Python functions that a launch runs once for each thread."""

import sys
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from treadle import _settings
from treadle._analysis.access.bounds import Sizes
from treadle._analysis.block_use import BlockUse
from treadle._compat import inert
from treadle._diagnostics import CompileError, suggest
from treadle._frontend import changed_globals
from treadle._frontend.expressions import Dialect
from treadle._frontend.function import Definition, registrations
from treadle._frontend.lowering import lower_kernel, room_to_recurse
from treadle._frontend.overloads import matches
from treadle._frontend.python_floats import Arguments, weak_name, with_all_digits
from treadle._frontend.tiles import PROBE, ThreadBlock
from treadle._frontend.values import unknown
from treadle._ir.blocks import WARP
from treadle._ir.nodes import Function
from treadle._library.prelude import PRELUDE
from treadle._llvm.target import OLDEST_GPU, gpu_architectures
from treadle._options import checked, compiler_options
from treadle._passes.fold import Folding
from treadle._pipeline import Parameter, Program
from treadle._pipeline.declared_kernel import DeclaredKernel
from treadle._pipeline.explanation import explain, explain_division
from treadle._pipeline.folding import folded_program
from treadle._pipeline.placement import Placement, placed_program
from treadle._pipeline.races import warn_of_races
from treadle._pipeline.report import Report
from treadle._pipeline.variant import usual_variant
from treadle._profiling import compile_timer
from treadle._settings import Settings
from treadle._stacks import on_large_stack
from treadle._types import canonical_type, float32, float64, is_generic, leaves, type_name

if typing.TYPE_CHECKING:
    from treadle._compat.declarations import Declaration
    from treadle._compat.modules import Module

_USUAL_BLOCK, _LARGEST_BLOCK = 256, 1024


def threads_in_block(block_dim: Any) -> int:
    """None and numbers below 1 stand for the default."""
    if block_dim is None:
        return _USUAL_BLOCK
    if not hasattr(block_dim, "__index__"):
        raise TypeError(f"`block_dim` must be an integer or None, not {block_dim!r}")
    if block_dim > _LARGEST_BLOCK:
        raise ValueError(f"`block_dim` can be at most {_LARGEST_BLOCK}, not {block_dim}")
    return int(block_dim) if block_dim > 0 else _USUAL_BLOCK


class _Lowered(NamedTuple):
    program: Program
    inputs: tuple[int, frozenset[object]]  # The version of its readings, and their derivatives.
    checked_at: int  # `registrations.count`, when `inputs` was last found to hold.


class Kernel(DeclaredKernel):
    """A kernel. It is compiled when it is first launched, and reads globals at that moment."""

    # The last call that JAX may divide among devices.
    _last_in_jax: tuple[Program, Sizes | None] | None = None
    _unplaced: tuple["Kernel", Placement] | None = None
    _block = 1, 1, False  # The first fields of a `ThreadBlock`.
    _unfolded: tuple["Kernel", Folding] | None = None
    _met_its_block = False  # Even in a compilation that failed.

    def _empty_caches(self) -> None:
        self._programs: dict[Dialect, _Lowered] = {}
        self._specialisations: dict[tuple[Any, ...], Kernel] = {}
        self._placements: dict[Placement, Kernel] = {}
        self._in_blocks_of: dict[tuple[int, int, bool], Kernel] = {}
        self._foldings: dict[Folding, Kernel] = {}
        self._forget_launchers()

    def _forget_launchers(self) -> None:
        self._dialects: dict[Settings, tuple[Dialect, bool]] = {}
        self._launchers: dict[Settings, Any] = {}
        self._gpu_launchers: dict[tuple[Settings, int], Any] = {}
        self._block_uses: dict[Settings, BlockUse] = {}
        self._by_classes: dict[tuple[Any, ...], Kernel] = {}
        # The latest settings, the CPU's launch under them, and whether any `block_dim` will do.
        self._ready: tuple[Settings | None, Any, bool] = None, None, False

    def _look_again(self) -> None:
        self._forget_launchers()
        # What precision a Python float gets depends on the helpers.
        specialisations = list(self._specialisations.items())
        self._specialisations = {types: x for types, x in specialisations if float not in types}
        self._last_in_jax = None
        super()._look_again()

    def __call__(self, *args: object, **keywords: object) -> None:
        name = self.func.__name__
        raise TypeError(
            f"`{self.key}` is a kernel, which cannot be called; "
            f"run it with `wp.launch({name}, dim, inputs)` or `wp.jax_kernel({name})`"
        )

    @property
    def module(self) -> "Module":
        """The module whose options apply to it."""
        # A module loads its kernels, so it lies above them.
        from treadle._compat.modules import get_module

        return get_module(self._module)

    @property
    def adj(self) -> "Declaration":
        """As in Warp, its `args` have the `label` and the `type` of each parameter."""
        # The type of an array parameter is itself an array, and arrays lie above kernels.
        from treadle._compat.declarations import declaration_of

        return declaration_of(self._parameters)

    def __repr__(self) -> str:
        return f"<treadle kernel {self.key}>"

    def _specialised(self, types: tuple[Any, ...]) -> "Kernel":
        """This kernel with a type for each parameter. Only those of the generic ones count.

        Python's own `float` stands for an argument of that class.
        """
        pairs = zip(self._parameters, types, strict=True)
        types = tuple(given if is_generic(own) else own for (_, own), given in pairs)
        if types not in self._specialisations and float in types:
            return self._for_python_floats(types)
        if types not in self._specialisations:
            for (name, pattern), type in zip(self._parameters, types, strict=True):
                if type is None or is_generic(type) or not matches(pattern, type, None):
                    raise TypeError(
                        f"kernel `{self.key}`, parameter `{name}`: expected "
                        f"{type_name(pattern)}, but got {type_name(type) if type else 'no type'}"
                    )
            self._specialisations.setdefault(types, self._with_types(types))
        return self._specialisations[types]

    @on_large_stack
    def _for_python_floats(self, types: tuple[Any, ...]) -> "Kernel":
        plain = self._specialised(tuple(float32 if each is float else each for each in types))
        arguments = {name: unknown(type) for name, type in plain._parameters}
        pairs = zip(self._parameters, types, strict=True)
        wide = {
            name: unknown(float64)
            for (name, pattern), type in pairs
            if type is float and matches(pattern, float64, None)
        }

        def lower(trial: Arguments) -> Function:
            if trial is arguments:
                return plain._program().function
            return self._with_types([operand.type for operand in trial.values()])._lower()

        try:
            with room_to_recurse():
                chosen = with_all_digits(arguments, wide, lower)
        except CompileError:
            return plain  # Whoever uses it meets the error.
        special = plain
        if chosen is not arguments:
            special = self._with_types([operand.type for operand in chosen.values()])
            special._weak_floats = frozenset(name for name in wide if weak_name(name) in chosen)
        return self._specialisations.setdefault(types, special)

    def _with_types(self, types: Sequence[Any]) -> "Kernel":
        given = {self._parameters[k].name: types[k] for k in self._generic_positions}
        for type in given.values():
            self._readings.watch_type(type)
        special = self._derived(_argument_types=given, is_generic=False)
        vars(special).pop("_parameters", None)
        return special

    def _block_use(self, settings: Settings) -> BlockUse:
        """The kernel must not be generic."""
        if settings not in self._block_uses:
            self._block_uses.setdefault(settings, self._find_block_use(settings))
        return self._block_uses[settings]

    @on_large_stack
    def _find_block_use(self, settings: Settings) -> BlockUse:
        try:
            program = self._program(settings)
        except CompileError:
            if not self._met_its_block:
                raise
            # The shapes of its tiles may fit only a block of the right size.
            return BlockUse(None, matters=True, runs_alone=False)
        if not program.block_size:
            return BlockUse(program.function, matters=False)
        return BlockUse(self._probe(settings), matters=True)

    def _probe(self, settings: Settings) -> Function | None:
        try:
            return self._lower_for(self._dialect(settings)[0], ThreadBlock(PROBE, PROBE))
        except CompileError:
            return None  # It needs `block_dim()` as a constant.

    def _in_blocks(
        self, size: int, threads: int | None = None, has_warps: bool = False
    ) -> "Kernel":
        """This kernel for blocks of `size` threads, of which only `threads` may be present."""
        block = size, threads or size, has_warps
        if block == self._block:
            return self
        if self._unplaced:
            return self._unplaced[0]._in_blocks(*block)._placed(self._unplaced[1])
        if block not in self._in_blocks_of:
            self._in_blocks_of.setdefault(block, self._derived(_block=block))
        return self._in_blocks_of[block]

    def _folded(self, folding: Folding) -> "Kernel":
        """This kernel, which must not be generic, with one thread doing each block's work."""
        if folding not in self._foldings:
            folded = self._derived(_unplaced=None, _unfolded=(self, folding))
            self._foldings.setdefault(folding, folded)
        return self._foldings[folding]

    def _placed(self, placement: Placement) -> "Kernel":
        """This kernel, which must not be generic, for a launch over a domain or on fields."""
        if self._unfolded:  # Folding comes last, since it hides which array a shape belongs to.
            return self._unfolded[0]._placed(placement)._folded(self._unfolded[1])
        if placement not in self._placements:
            self._placements.setdefault(placement, self._derived(_unplaced=(self, placement)))
        return self._placements[placement]

    def add_overload(self, arg_types: Mapping[str, Any] | Sequence[Any]) -> "Kernel":
        """As `wp.overload`."""
        return overload(self, arg_types)

    def _program(self, settings: Settings | None = None) -> Program:
        """Its parameters are the kernel's with each struct taken apart."""
        if self._unfolded:
            kernel, folding = self._unfolded
            whole = kernel._in_blocks(folding.size)._program(settings)
            last = kernel._in_blocks(folding.size, folding.remainder)._program(settings)
            return folded_program(whole, folding, last if folding.remainder else None)
        if self._unplaced:
            return placed_program(self._unplaced[0]._program(settings), self._unplaced[1])
        if self.is_generic:
            raise TypeError(
                f"kernel `{self.key}` is generic; choose its types with `wp.overload` first"
            )
        dialect, is_exact = self._dialect(settings or _settings.in_force)
        lowered = self._programs.get(dialect)
        if lowered is None or lowered.checked_at != registrations.count:
            with room_to_recurse():
                count, lowered = registrations.count, self._programs.get(dialect)
                self._check_not_withdrawn()
                if lowered is not None and lowered.inputs == self._inputs():
                    program = lowered.program
                else:
                    with compile_timer(self.key):
                        program = self._readings.during(lambda: self._new_program(dialect))
                    changed_globals.watch(self._full_name, self._readings)
                lowered = self._programs[dialect] = _Lowered(program, self._inputs(), count)
        return lowered.program if is_exact else lowered.program.inexact()

    def _inputs(self) -> tuple[int, frozenset[object]]:
        return self._readings.version(), self._readings.rules()

    def _dialect(self, settings: Settings) -> tuple[Dialect, bool]:
        """And whether sums are exact."""
        if settings not in self._dialects:
            options = {**compiler_options(self._module, settings), **self._options}
            dialect = Dialect(options["max_unroll"], options["fuse_fp"])
            self._dialects[settings] = dialect, bool(options["deterministic"])
        return self._dialects[settings]

    @on_large_stack
    def _new_program(self, dialect: Dialect) -> Program:
        block = ThreadBlock(*self._block)
        try:
            function = lower_kernel(
                PRELUDE, self._definition, self._types_to_lower(), dialect, block
            )
        finally:
            self._met_its_block = block.matters
        flat = [Parameter(*x) for name, type in self._parameters for x in leaves(type, name)]
        warn_of_races(self.key, flat, function)
        return Program.of(self.key, flat, function, block_size=block.size if block.matters else 0)

    def _types_to_lower(self) -> dict[str, Any]:
        weak = self._weak_floats
        return {weak_name(name) if name in weak else name: type for name, type in self._parameters}

    @on_large_stack
    def _lower(self, marks: bool = False) -> Function:
        """IR that is not kept. With `marks`, it is for a debugger."""
        dialect = self._dialect(_settings.in_force)[0]._replace(marks=marks)
        return self._lower_for(dialect, ThreadBlock(*self._block))

    def _lower_for(self, dialect: Dialect, block: ThreadBlock) -> Function:
        types = self._types_to_lower()
        with room_to_recurse():
            return self._readings.during(
                lambda: lower_kernel(PRELUDE, self._definition, types, dialect, block)
            )

    @on_large_stack
    def ptx(self, arch: int = OLDEST_GPU, block_dim: int | None = None) -> str:
        """The kernel's PTX for a GPU architecture, such as 90 for sm_90. It needs no GPU.

        The code is for a launch on dense arrays that do not overlap, with all its passes.
        """
        from treadle._pipeline.gpu import compile_for_gpu

        known = gpu_architectures()
        if type(arch) is not int or arch not in known:
            kind = ValueError if type(arch) is int else TypeError
            raise kind(f"`arch` must be one of {', '.join(map(str, known))}, not {arch!r}")
        size = threads_in_block(block_dim)
        uses_block = self._block_use(_settings.in_force).matters
        in_blocks = self._in_blocks(size, has_warps=size % WARP == 0) if uses_block else self
        program = in_blocks._program()
        return compile_for_gpu(
            program, usual_variant(program), _settings.in_force, arch
        ).ptx.decode()

    @on_large_stack
    def explain(self) -> str:
        """How the kernel runs, by source line: what is vectorised, what each atomic becomes, why
        threads run in order if they do, and how JAX can divide it among devices.

        It describes the kind of launch that was compiled last, or else one on dense arrays that
        do not overlap.
        """
        program = self._program()
        division = explain_division(*self._last_in_jax or (program, None))
        return Report(f"{explain(program)}\n{division}")


@typing.overload
def kernel(f: Callable[..., None], /, **options: Any) -> Kernel: ...
@typing.overload
def kernel(
    f: None = None,
    /,
    *,
    name: str | None = None,
    deterministic: object = None,
    module: object = None,
    module_options: Mapping[str, Any] | None = None,
    **ignored: Any,
) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(
    f: Callable[..., None] | None = None,
    /,
    *,
    name: str | None = None,
    deterministic: object = None,
    module: object = None,
    module_options: Mapping[str, Any] | None = None,
    **ignored: Any,
) -> Any:
    """Make a kernel from a function that has annotated parameters and returns nothing.

    Args:
        name: What messages call it, if not the function's name.
        deterministic: Overrides `module_options`, the module's options and `config`.
        module: The name of the module whose options apply, if not the function's own.
        module_options: Options as for `set_module_options`, for this kernel alone.

    `enable_backward=False` makes a tape skip the kernel. Warp's arguments that tune its GPU code
    are accepted, and have no effect.
    """
    accepted = [*inert.KERNEL_ARGUMENTS, "enable_backward"]
    if strange := [each for each in ignored if each not in accepted]:
        known = [*accepted, "name", "deterministic", "module", "module_options"]
        hint = suggest(strange[0], known)
        raise TypeError(f"`kernel` has no argument `{strange[0]}`" + (f"; {hint}" if hint else ""))
    options = checked(module_options or {})
    if ignored.get("enable_backward") is not None:
        options["enable_backward"] = ignored["enable_backward"]
    if deterministic is not None:
        options.update(checked({"deterministic": deterministic}))

    def define(f: Callable[..., None], depth: int = 1) -> Kernel:
        return Kernel(f, name, module, options, _scope=sys._getframe(depth).f_locals)

    return define if f is None else define(f, 2)


def overload(
    kernel: Kernel | Callable[..., None],
    arg_types: Mapping[str, Any] | Sequence[Any] | None = None,
) -> Kernel:
    """A generic kernel with its types chosen: all in order, or the generic ones by name.

    It also decorates an empty function that has the kernel's name and concrete annotations.
    Launches choose types by themselves, so this is needed only where there are no arguments yet.
    """
    if not isinstance(kernel, Kernel):
        scope = sys._getframe(1).f_locals
        stub, generic = Definition(kernel, scope), scope.get(kernel.__name__)
        if not isinstance(generic, Kernel):
            raise TypeError(f"there is no kernel called `{kernel.__name__}` here to overload")
        overload(generic, {name: stub.patterns[name] for name in stub.signature.parameters})
        return generic
    names = [parameter.name for parameter in kernel._parameters]
    if not kernel.is_generic:
        raise TypeError(f"kernel `{kernel.key}` is not generic")
    if isinstance(arg_types, Sequence) and len(arg_types) == len(names):
        arg_types = dict(zip(names, arg_types, strict=True))
    if not isinstance(arg_types, Mapping) or not set(arg_types) <= set(names):
        raise TypeError(
            f"`arg_types` must list or name the types of ({', '.join(names)}), not {arg_types!r}"
        )
    for name, own in kernel._parameters:
        if name in arg_types and not is_generic(own) and canonical_type(arg_types[name]) is not own:
            raise TypeError(
                f"kernel `{kernel.key}`, parameter `{name}`: it is declared as {type_name(own)}, "
                f"so an overload cannot make it {type_name(arg_types[name])}; declare it as `Any`"
            )
    return kernel._specialised(tuple(canonical_type(arg_types.get(name)) for name in names))
