"""Which array cells belong to one thread alone."""

from collections.abc import Collection, Iterable

from treadle._analysis.access.forms import form_of, unchecked
from treadle._analysis.access.ranges import Ranges
from treadle._analysis.effects import effects_of
from treadle._ir import arithmetic, ops
from treadle._ir.builder import TRUE
from treadle._ir.nodes import Const, Function, Instr, Region, Value


def displacement(index: Value) -> tuple[int, int] | None:
    """For an index that is `tid + c`: the launch axis, and `c`. None for any other."""
    form, check = form_of(unchecked(index)), index.source
    if form.constant < 0 and check and check.op is ops.INDEX and not check.attr.along:
        return None  # It may wrap round to another thread's cell.
    return (axis, form.constant) if isinstance(axis := form.lone_atom, int) else None


def run_followed(indices: Iterable[Value], ranges: Ranges) -> int | None:
    """The launch axis along which each thread keeps these indices within a run of its own, if any.

    Each index is then `length * tid` plus an offset, as with a tile, or with `3 * tid + k`. Two
    threads' runs could meet only by overflowing, in a launch that reaches far past the end of any
    array.
    """
    steps, lows, highs = set[tuple[int, int]](), [], []
    for index in indices:
        terms, low = form_of(unchecked(index))
        high, axes = low, {atom: factor for atom, factor in terms.items() if isinstance(atom, int)}
        for atom, factor in terms.items():
            if isinstance(atom, Value):
                ends = [factor * end for end in ranges.of(atom)]
                low, high = low + min(ends), high + max(ends)
        if len(axes) != 1 or low < 0:
            return None
        steps.update(axes.items())
        lows.append(low)
        highs.append(high)
    (axis, length), *others = steps
    return axis if not others and max(highs) - min(lows) < length else None


def tid_axis(index: Value) -> int | None:
    """The launch axis whose coordinate this index is, if any."""
    axis, distance = displacement(index) or (None, 0)
    return None if distance else axis


def owned_axes(
    accesses: Iterable[Instr], array: Value, rank: int, keys: Collection[Value] = ()
) -> int:
    """How many leading launch axes keep threads apart in all these accesses to a parameter.

    Threads that differ along one of those axes never touch the same cell. In a launch over `i, j`,
    that is 2 for `a[i, j]`, 1 for `a[i, 0]`, and 0 for `a[0, j]`.

    `keys` are the kernel's loads of one index, such as `worlds[i]`. It is assumed to differ between
    threads that differ along the first axis: see `_passes/keys.py`.
    """

    def follows(index: Value) -> tuple[int, int | None] | None:
        return (0, None) if unchecked(index) in keys else displacement(index)

    shared: set[tuple[int, tuple[int, int | None] | None]] | None = None
    for access in accesses:
        if access.op is ops.CALL or access.args[0] is not array:
            return 0
        pairs = set(enumerate(map(follows, ops.place_of(access).indices)))
        shared = pairs if shared is None else shared & pairs
    axes = {followed[0] for _, followed in shared or () if followed}
    return next((axis for axis in range(rank) if axis not in axes), rank)


def moves_on_each_trip(access: Instr, loop: Instr) -> bool:
    """Whether one of its indices is the loop's counter, counting up or down, and never wraps."""
    count, counter = loop.args[0], loop.regions[0].params[0]
    if not isinstance(count, Const) or count.number < 0:
        return False
    return any(
        (terms == {counter: 1} and constant >= 0)
        or (terms == {counter: -1} and constant >= count.number - 1)
        for terms, constant in (form_of(unchecked(x)) for x in ops.place_of(access).indices)
    )


def filled_parameters(kernel: Function) -> list[Value]:
    """Parameters that nothing reads, and in which every thread stores the element at its `tid`."""
    effects = effects_of(kernel)
    read = effects.by(ops.LOAD, *ops.ATOMICS)
    stored = _always_stored(kernel.body)
    return [p for p in kernel.body.params if p in stored and not effects.roots_of(p) & read]


def _always_stored(region: Region) -> set[Value]:
    always: set[Value] = set()
    # An early return leaves two branches, on a condition and on its negation.
    when: dict[tuple[Value, bool], set[Value]] = {}
    for instr in region.instrs:
        if instr.op is ops.STORE and _is_own_element(instr):
            always.add(instr.args[0])
        elif instr.op is ops.IF:
            condition, holds = instr.args[0], True
            if (source := condition.source) and source.op is arithmetic.XOR:
                if source.args[1] == TRUE:
                    condition, holds = source.args[0], False
            for arm, truth in zip(instr.regions, (holds, not holds), strict=True):
                when.setdefault((condition, truth), set()).update(_always_stored(arm))
            always |= when[condition, True] & when[condition, False]
    return always


def _is_own_element(store: Instr) -> bool:
    axes = [tid_axis(index) for index in ops.place_of(store).indices]
    return ops.writes_whole_element(store) and axes == list(range(len(axes)))
