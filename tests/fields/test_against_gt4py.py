"""Seeded random expressions have the domains and values that gt4py's embedded execution gives.

`make test-gt4py` runs these. gt4py wants dimensions in one order, so its fields get that order,
ours get a random one, and results are compared by name. Every subexpression is compared.
"""

import operator
from typing import NamedTuple

import jax
import numpy as np
import pytest

from treadle import fields

# Importing gt4py turns JAX's 64-bit types on, for every test of the process.
had_x64 = jax.config.jax_enable_x64
gtx = pytest.importorskip("gt4py.next", reason="needs gt4py: run `make test-gt4py`")
jax.config.update("jax_enable_x64", had_x64)
context = pytest.importorskip("gt4py.next.embedded.context")
experimental = pytest.importorskip("gt4py.next.ffront.experimental")

# In gt4py's order.
KINDS = {"I": "HORIZONTAL", "J": "HORIZONTAL", "Near": "LOCAL", "K": "VERTICAL"}
AXES = ["I", "J", "K"]
SKIP = -1


def dim(library, name):
    return library.Dimension(name, library.DimensionKind[KINDS[name]])


def domain(library, spans):
    return library.domain({dim(library, name): (s.start, s.stop) for name, s in spans.items()})


def in_order(spans):
    return {name: spans[name] for name in KINDS if name in spans}


def names(field):
    return [each.value for each in field.domain.dims]


def spans_of(field):
    """A broadcast dimension has no bounds, and maps to None."""
    pairs = zip(names(field), field.domain.ranges, strict=True)
    return {name: range(r.start, r.stop) if is_bounded(r) else None for name, r in pairs}


def is_bounded(unit_range):
    return isinstance(unit_range.start, int | np.integer)


class Twins(NamedTuple):
    text: str
    ours: object
    theirs: object


class Expressions:
    """Builds expressions in both libraries at once, and remembers every step.

    Each method gets `need`, a range for each dimension's name, and returns twins that have just
    those dimensions and cover at least those ranges. So no intersection is ever empty.
    """

    def __init__(self, seed, convert):
        self.random, self.convert, self.steps = np.random.default_rng(seed), convert, []

    def pick(self, choices):
        choices = list(choices)
        return choices[self.random.integers(len(choices))]

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def span(self):
        start = self.between(-4, 4)
        return range(start, start + self.between(2, 4))

    def widened(self, span):
        return range(span.start - self.between(0, 2), span.stop + self.between(0, 2))

    def some_of(self, need):
        kept = self.pick(need)
        return {name: s for name, s in need.items() if name == kept or self.between(0, 1)}

    def shared_out(self, need):
        """Two needs that have all the dimensions between them."""
        first = self.some_of(need)
        return first, self.some_of(need) | {name: need[name] for name in need if name not in first}

    def apply(self, text, function, *operands):
        """`function` gets a library, and that library's operands."""
        text = text.format(*(each.text for each in operands))
        theirs = function(gtx, *(each.theirs for each in operands))
        try:
            ours = function(fields, *(each.ours for each in operands))
        except Exception as error:
            error.add_note(f"in {text}")
            raise
        self.steps.append(Twins(text, ours, theirs))
        return self.steps[-1]

    def any(self, need, depth):
        if depth == 0:
            return self.leaf({name: self.widened(span) for name, span in need.items()})
        forms = [form for form in FORMS if form not in GATHERS or len(need.keys() - {"K"}) == 1]
        return getattr(self, self.pick(forms))(need, depth - 1)

    def leaf(self, spans):
        spans = in_order(spans)
        data = self.random.uniform(-2, 2, [len(span) for span in spans.values()])
        order = self.random.permutation(len(spans))
        shuffled = dict(list(spans.items())[axis] for axis in order)
        return Twins(
            f"field({shuffled})",
            fields.as_field(domain(fields, shuffled), self.convert(data.transpose(order))),
            gtx.as_field(domain(gtx, spans), data),
        )

    def arithmetic(self, need, depth):
        text, function = self.pick(
            {
                "({} + {})": lambda _, a, b: a + b,
                "({} - {})": lambda _, a, b: a - b,
                "({} * {})": lambda _, a, b: a * b,
                "({} / (1 + {} ** 2))": lambda _, a, b: a / (1.0 + b**2),
                "(0.5 - {} * -{})": lambda _, a, b: 0.5 - a * -b,
                "(sin({}) + sqrt(abs({})))": lambda lib, a, b: lib.sin(a) + lib.sqrt(lib.abs(b)),
                "minimum({}, {})": lambda lib, a, b: lib.minimum(a, b),
                "maximum({}, {})": lambda lib, a, b: lib.maximum(a, b),
            }.items()
        )
        return self.apply(text, function, *(self.any(n, depth) for n in self.shared_out(need)))

    def shift(self, need, depth):
        name, by, sign = self.pick(need), self.between(-3, 3), self.pick("+-")
        move = operator.add if sign == "+" else operator.sub
        moved = range(move(need[name].start, by), move(need[name].stop, by))
        operand = self.any(need | {name: moved}, depth)
        text = f"{{}}({name} {sign} {by})"
        return self.apply(text, lambda lib, a: a(move(dim(lib, name), by)), operand)

    def where(self, need, depth):
        tested, chosen = self.shared_out(need)
        compare = self.pick([operator.lt, operator.le, operator.gt, operator.ge])
        sides = self.any(tested, depth), self.any(self.some_of(need), 0)
        mask = self.apply(f"{compare.__name__}({{}}, {{}})", lambda _, *s: compare(*s), *sides)
        other = self.any(self.some_of(need), 0) if self.between(0, 2) else Twins("0.25", 0.25, 0.25)
        branches = [self.any(chosen, depth), other][:: self.pick([1, -1])]
        return self.apply("where({}, {}, {})", lambda lib, *a: lib.where(*a), mask, *branches)

    def concat_where(self, need, depth):
        name = self.pick(need)
        start, stop = need[name].start, max(need[name].stop, need[name].start + 2)
        cut = self.between(start + 1, stop - 1)
        below, above = (
            self.any(part | {name: span}, depth)
            for part, span in zip(
                self.shared_out(need), [range(start, cut), range(cut, stop)], strict=True
            )
        )
        compare, bound, *branches = self.pick(
            [
                (operator.lt, cut, below, above),
                (operator.le, cut - 1, below, above),
                (operator.ge, cut, above, below),
                (operator.gt, cut - 1, above, below),
            ]
        )

        def function(lib, *branches):
            concat_where = (experimental if lib is gtx else lib).concat_where
            return concat_where(compare(dim(lib, name), bound), *branches)

        text = f"concat_where({compare.__name__}({name}, {bound}), {{}}, {{}})"
        return self.apply(text, function, *branches)

    def broadcast(self, need, depth):
        spread = self.apply(
            f"broadcast({{}}, {list(need)})",
            lambda lib, a: lib.broadcast(a, tuple(dim(lib, name) for name in in_order(need))),
            self.any(self.some_of(need), depth),
        )
        return self.apply("({} - {})", lambda _, a, b: a - b, spread, self.any(need, 0))

    def cut_down(self, need, depth):
        """An operand, and in absolute coordinates a range or a point for each of its dimensions."""
        extra = {name: self.span() for name in AXES if name not in need and self.between(0, 1)}
        operand = self.any(need | extra, depth)
        spans = spans_of(operand.theirs)
        cuts = {name: self.pick(spans[name]) for name in extra}
        for name, inner in need.items():
            start, stop = spans[name].start, spans[name].stop
            cuts[name] = range(self.between(start, inner.start), self.between(inner.stop, stop))
        return operand, cuts

    def relative_index(self, need, depth):
        operand, cuts = self.cut_down(need, depth)
        index = {}
        for name, span in spans_of(operand.theirs).items():
            cut, origin = cuts[name], self.pick([span.start, span.stop])  # From either end.
            if isinstance(cut, int):
                index[name] = cut - origin
            else:
                index[name] = slice(cut.start - origin, cut.stop - origin or None)
        function = lambda _, a: a[tuple(index[name] for name in names(a))]  # noqa: E731
        return self.apply(f"{{}}[{list(index.items())}]", function, operand)

    def absolute_index(self, need, depth):
        operand, cuts = self.cut_down(need, depth)
        if points := {name: cut for name, cut in in_order(cuts).items() if name not in need}:
            operand = self.apply(
                f"{{}}[{list(points.items())}]",
                lambda lib, a: a[tuple(dim(lib, name)(at) for name, at in points.items())],
                operand,
            )
        spans = in_order({name: cuts[name] for name in self.some_of(need)})
        text = f"{{}}[domain({list(spans.items())})]"
        return self.apply(text, lambda lib, a: a[domain(lib, spans)], operand)

    def gathered(self, need, depth, missing=0.0, least=0):
        """A field seen through a table, in whose rows at least `least` entries are not missing."""
        [target] = need.keys() - {"K"}
        source = self.pick(["I", "J"])
        rows = {target: self.widened(need[target]), "Near": range(self.between(1, 4))}
        # gt4py reads at the skip value too, which must wrap to somewhere in the array. And it
        # skips -1 even in a table without a skip value, so no real entry is -1.
        start = self.pick([0, 1, 2] if missing else [-7, -6, 0, 1, 3])
        entries = self.random.integers(start, start + 5, [len(span) for span in rows.values()])
        is_missing = self.random.random(entries.shape) < missing
        is_missing[:, :least] = False
        is_missing = self.random.permuted(is_missing, axis=1)
        # gt4py would trim outer rows and columns that are all missing, and then fail to reduce.
        is_missing[0, 0] = is_missing[-1, -1] = False
        entries = np.where(is_missing, SKIP, entries).astype(np.int32)
        options = {"skip_value": SKIP} if missing else {}
        tables = [
            lib.as_connectivity(domain(lib, rows), dim(lib, source), data, **options)
            for lib, data in [(fields, self.convert(entries)), (gtx, entries)]
        ]
        table = Twins(f"table({rows}, {source}, {entries.tolist()}, {options})", *tables)
        levels = {name: span for name, span in need.items() if name == "K"}
        reach = range(start, start + 5)
        if source == target:  # gt4py would drop the rows that lie outside the field.
            reach = range(min(start, rows[target].start), max(reach.stop, rows[target].stop))
        operand = self.any({source: reach} | levels, depth)
        return self.apply("{}({})", lambda _, a, t: a(t), operand, table), table

    def one_neighbour(self, need, depth):
        neighbours, table = self.gathered(need, depth)
        which = self.pick(spans_of(table.theirs)["Near"])
        text = f"{{}}[Near({which})]"
        return self.apply(text, lambda lib, a: a[dim(lib, "Near")(which)], neighbours)

    def reduction(self, need, depth, missing=0.0):
        name = self.pick(["neighbor_sum", "max_over", "min_over"])
        # For the extreme of no neighbours, gt4py gives a value from elsewhere in the field.
        neighbours, table = self.gathered(need, depth, missing, least=int(name != "neighbor_sum"))
        if missing:
            self.steps.pop()  # What a missing neighbour holds means nothing.
        weights = self.leaf(self.some_of(spans_of(table.theirs)))
        with context.update(offset_provider={"Near": table.theirs}):
            return self.apply(
                f"{name}({{}} * {{}} + 1)",
                lambda lib, w, a: getattr(lib, name)(w * a + 1.0, axis=dim(lib, "Near")),
                weights,
                neighbours,
            )

    def reduction_with_gaps(self, need, depth):
        return self.reduction(need, depth, missing=0.4)


GATHERS = ["one_neighbour", "reduction", "reduction_with_gaps"]
FORMS = ["arithmetic", "shift", "where", "concat_where", "broadcast"]
FORMS += ["relative_index", "absolute_index", *GATHERS]


def steps_of(form, seed, convert):
    expressions = Expressions([FORMS.index(form), seed], convert)
    axes = [expressions.pick("IJ"), "K"][: 1 + seed % 2] if form in GATHERS else AXES
    need = {name: expressions.span() for name in axes}
    getattr(expressions, form)(need if seed % 2 else expressions.some_of(need), depth=seed % 4)
    return expressions.steps


def check(steps):
    assert steps
    for text, ours, theirs in steps:
        assert spans_of(ours) == spans_of(theirs), text
        values = np.asarray(ours.ndarray).transpose([names(ours).index(n) for n in names(theirs)])
        np.testing.assert_allclose(values, theirs.ndarray, 1e-11, 1e-12, err_msg=text, strict=True)


@pytest.mark.parametrize("form", FORMS)
def test_expressions_over_numpy_arrays_agree(form):
    for seed in range(100):
        check(steps_of(form, seed, np.asarray))


@pytest.mark.parametrize("form", FORMS)
def test_expressions_under_jit_agree(form):
    steps = []

    def trace(zero):
        for seed in range(4):
            steps.extend(steps_of(form, seed, lambda data: data + zero))  # Every array is traced.
        return [step.ours for step in steps]

    with jax.enable_x64(True):
        results = jax.jit(trace)(0)
    check([step._replace(ours=ours) for step, ours in zip(steps, results, strict=True)])
