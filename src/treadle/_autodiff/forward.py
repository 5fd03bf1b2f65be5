"""Forward mode: computes tangents alongside a function's own values.

    f(%x):                        f(%x, %dx):
      %y = mul(%x, %x)     ->       %y = mul(%x, %x)
                                    %dy = fma(%dx, %x, mul(%dx, %x))

An active array gets a tangent array, which every access mirrors. The function must have no calls
left but those that carry a derivative rule.
"""

from collections.abc import Collection, Hashable, Sequence

from treadle._analysis.aliases import ANY_ADDRESS, is_array, is_float
from treadle._autodiff.activity import Activity
from treadle._autodiff.linearity import checked_linear
from treadle._autodiff.pruning import pruned
from treadle._autodiff.rules import RULES, Tangent, first_wins, or_zero, plus
from treadle._autodiff.shadowing import Shadowing
from treadle._diagnostics import CompileError
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.blocks import first_shuffle
from treadle._ir.builder import Builder
from treadle._ir.nodes import Const, Function, Instr, Value
from treadle._ir.ops import Update
from treadle._ir.rewriter import Rewriter, fresh
from treadle._passes.dead_code import needed_by
from treadle._passes.inline import flattened


def refusal(instr: Instr, reason: str, hint: str | None = None) -> CompileError:
    return CompileError(f"this cannot be differentiated: {reason}", instr.span, hint)


def with_tangents(
    function: Function, activity: Activity, replay: bool = False, shared: Collection[Instr] = ()
) -> Function:
    """The function that computes both `function`'s results and their tangents.

    Its parameters are the original ones, and then the tangents of those that are active. Its
    results are the original ones, and then their tangents. With `replay`, a callee that has a
    `func_replay` runs that instead of its body. `shared` holds the accesses to cells that other
    threads may reach too.
    """
    _check_reach(function, activity)
    params = function.body.params
    own, active = fresh(params), [param for param in params if param in activity]
    forward = _Forward(Builder([*own, *fresh(active)]), activity, replay, shared)
    forward.shadows.update(zip(active, forward.builder.body.params[len(own) :], strict=True))
    results = forward.splice(function.body, own)
    tangents = map(forward.shadow, function.body.yields)
    return Function(function.name, forward.builder.finish([*results, *tangents]))


def _check_reach(function: Function, activity: Activity) -> None:
    """Refuses the ways in which a float could travel unseen, and lose its derivative."""
    if ops.DEVICE in function.ops and (shuffle := first_shuffle(function)):
        raise refusal(shuffle, "the threads of a warp exchange values here", "use tiles instead")
    aliases = activity.aliases
    bits: set[Value] = set()
    updates: dict[Hashable, set[bool]] = {}
    for instr in function.body.walk():
        if instr.op is ops.OPAQUE and instr.args[0] in activity:
            hint = "keep it out of the derivative, as with `jax.lax.stop_gradient` or `custom_vjp`"
            raise refusal(instr, f"`{instr.attr}` is not differentiable", hint)
        if instr.op is ops.DEVICE:
            hint = "differentiate it through JAX, or on the CPU"
            raise refusal(instr, "the threads of a GPU's block work together here", hint)
        if instr.op is ops.UNWRAP and instr.args[0] in activity and ops.WRAP in function.ops:
            raise refusal(instr, "the array's address is taken, or the array is stored in another")
        if instr.op in ops.ACCESSES and ops.moved_type(instr).is_float:
            array = aliases.of(instr.args[0])
            if array == aliases.of(ANY_ADDRESS):
                needed = needed_by(function.body, instr.args[:1])
                is_record = any(isinstance(x, Instr) and x.op is ops.RECORD for x in needed)
                if instr.args[0] in activity or not is_record:
                    hint = "pass it to the kernel as an argument, or in a struct argument"
                    raise refusal(instr, "the array is known only by its address", hint)
            elif instr.op in ops.ATOMICS and activity.moves(instr):
                kinds = updates.setdefault(array, set())
                kinds.add(instr.attr is Update.ADD)
                if instr.attr is Update.CAS or len(kinds) > 1:
                    raise refusal(instr, "the array gets `atomic_cas`, or sums and other atomics")
        if instr.op is op.BITCAST and instr.args[0] in activity:
            bits.add(instr.results[0])
        elif not instr.regions and not bits.isdisjoint(instr.args):
            if instr.op is op.BITCAST and is_float(instr.results[0]):
                hint = "give the function a rule with `@wp.func_jvp` or `@wp.func_grad`"
                raise refusal(instr, "a float is rebuilt from the bits of another", hint)
            bits.update(instr.results)


def _users_rule(call: Instr, rule: Function) -> Function:
    name = call.attr.name
    if any(map(is_array, call.args)) or ops.WRAP in call.attr.ops | rule.ops:
        raise refusal(call, f"`{name}` has a `func_jvp`, and reaches memory by an id or an address")
    if ops.DEVICE in rule.ops:
        raise refusal(call, f"the `func_jvp` of `{name}` has tile operations across a block")
    return checked_linear(rule, len(call.args), call.attr.rule.written_at)


class _Forward(Shadowing):
    def __init__(
        self, builder: Builder, activity: Activity, replay: bool, shared: Collection[Instr]
    ) -> None:
        super().__init__(builder)
        self.activity, self.replay, self.shared = activity, replay, shared

    def has_shadow(self, value: Value) -> bool:
        return value in self.activity

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        builder = self.builder
        if instr.op is ops.SHAPE and instr.args[0] in self.shadows:
            # So that an array that is only written need not be passed at all.
            return [builder.shape(self.shadows[instr.args[0]], instr.attr)]
        if instr.op in ops.ACCESSES and self.activity.moves(instr):
            return self._access(instr, args)
        if instr.op is ops.CALL:
            return self._call(instr, args)
        if instr.op is ops.PULLBACK:
            raise refusal(instr, "`func_grad` gives a rule for reverse mode only")
        results = super().instruction(instr, args)
        if (
            instr.op in RULES
            and not is_array(result := instr.results[0])
            and result in self.activity
        ):
            tangents = [self.shadows.get(arg) for arg in instr.args]
            if any(tangents):
                self._set(instr.results, [RULES[instr.op](builder, args, results[0], tangents)])
        return results

    def _set(self, values: Sequence[Value], tangents: Sequence[Tangent]) -> None:
        for value, tangent in zip(values, tangents, strict=True):
            if tangent and is_float(value) and not isinstance(tangent, Const):
                self.shadows[value] = tangent

    def _access(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        builder, types = self.builder, [result.type for result in instr.results]
        start = ops.place_length(instr)
        place = [self.shadow(instr.args[0]), *args[1:start]]
        tangents = [self.shadow(value) for value in ops.values_of(instr)]
        if instr.attr not in (Update.MIN, Update.MAX):
            results = builder.emit(instr.op, args, types, instr.attr)
            is_idle = instr.op is ops.ACCUMULATE and all(isinstance(x, Const) for x in tangents)
            if not is_idle:
                self._set(
                    instr.results, builder.emit(instr.op, [*place, *tangents], types, instr.attr)
                )
            return results
        # The cell takes the tangent of whichever value it takes.
        type, values = ops.moved_type(instr), args[start:]
        olds = builder.emit(ops.FETCH, args, [type] * len(values), instr.attr)
        if instr.results:
            nothing = [Const(type, -0.0)] * len(values)
            self._set(instr.results, builder.emit(ops.FETCH, [*place, *nothing], types, Update.ADD))
        for k, (old, value, tangent) in enumerate(zip(olds, values, tangents, strict=True)):
            offset = builder.apply(op.ADD, place[1], Const(place[1].type, k * type.size))
            is_kept = first_wins(builder, instr.attr is Update.MIN, old, value)
            cell = [place[0], offset, *place[2:]]
            with builder.only_if(builder.negate(is_kept)):
                if instr not in self.shared and not self.replay:
                    # A tie, as in `max`. Those between threads are for `ties.py`.
                    (own,) = builder.emit(ops.LOAD, cell, [type])
                    mean = builder.apply(
                        op.MUL, builder.apply(op.ADD, own, tangent), Const(type, 0.5)
                    )
                    tangent = builder.select(builder.apply(op.EQ, old, value), mean, tangent)
                builder.emit(ops.STORE, [*cell, tangent])
        return olds[: len(instr.results)]

    def _call(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        builder, callee, rule = self.builder, instr.attr, instr.attr.rule
        is_active = any(arg in self.shadows for arg in instr.args)
        if rule.adjoint:
            body = rule.replay() if rule.replay and self.replay else callee
            results = Rewriter(builder).splice(flattened(body, keep_adjoints=False).body, args)
            if is_active:
                operands, types = [*args, *map(self.shadow, instr.args)], [x.type for x in results]
                self._set(
                    instr.results, builder.emit(ops.PULLBACK, operands, types, rule.adjoint())
                )
            return results
        results = builder.call(pruned(callee, ()) if ops.PRINT in callee.ops else callee, args)
        totals: list[Tangent] = [None] * len(results)
        for positions, make in rule.tangents:
            originals = instr.args[positions]
            if any(arg in self.shadows for arg in originals):
                tangents = [or_zero(self.shadows.get(arg), arg) for arg in originals]
                linear = _users_rule(instr, make()) if rule.written_at else flattened(make())
                terms = Rewriter(builder).splice(linear.body, [*args, *results, *tangents])
                totals = [plus(builder, *pair) for pair in zip(totals, terms, strict=True)]
        self._set(instr.results, totals)
        return results
