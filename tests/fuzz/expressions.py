"""Random well-typed expressions that never fail a check.

A type is the short name that `cases.TYPES` gives it. The dialect limits what is written:

    full    all that is here
    plain   what `plain_python` can run: no fused multiply-adds, matrices or elementary functions
    smooth  float64 with moderate slopes, for finite differences
"""

import numpy as np

from fuzz.cases import CELLS, FLOATS, INTEGERS, SCALARS, TYPES

_AWKWARD = ["0.0", "-0.0", "wp.inf", "-wp.inf", "wp.nan", "65504.0", "6e-8", "-2.5", "0.1"]


class Expressions:
    def __init__(self, random, dialect, rank):
        self.random, self.pick, self.dialect, self.rank = random, random.choice, dialect, rank
        self.tid = "j" if rank == 1 else "i, j"
        self.real = "f64" if dialect == "smooth" else self.pick(["f32", "f32", "f64"])
        self.vector, self.matrix = ("v3", "m2") if self.real == "f32" else ("v3d", "m2d")
        self.struct = "Item" if self.real == "f32" else "Itemd"
        # A few types at a time, so that values meet each other.
        self.types = ["i32", self.real]
        if dialect != "smooth":
            self.types += random.sample(SCALARS, self.pick([0, 1, 1, 2]))
        extras = [self.vector, self.struct, *[self.matrix] * (dialect != "plain")]
        self.types += random.sample(extras, self.pick([0, 0, 0, 1]))
        self.parameters, self.variables, self.helpers = {}, {}, []

    def chance(self, probability):
        return self.random.random() < probability

    def parameter(self, role, type, route=None):
        name = "_".join(filter(None, (role, type, route)))
        self.parameters[name] = None
        return name

    def array(self, role, type):
        """An expression for the array of that role."""
        return self.parameter(role, type)

    def is_storable(self, type):
        return not type.startswith("Item") or self.dialect != "smooth"

    def of(self, type, depth):
        if depth <= 0 or self.chance(0.15):
            return self.leaf(type)
        depth -= 1
        callable = [helper for helper in self.helpers if helper.result == type]
        if callable and self.chance(0.4):
            return self.call(self.pick(callable), depth)
        if self.chance(0.14):
            a, b, test = self.of(type, depth), self.of(type, depth), self.of("b", depth)
            is_where = self.chance(0.4) and type not in (self.struct, "tile")
            return f"wp.where({test}, {a}, {b})" if is_where else f"({a} if {test} else {b})"
        return self.operation(type, depth)

    def operation(self, type, depth):
        if type in INTEGERS:
            return self.integer(type, depth)
        if type in FLOATS:
            return (self.smooth if self.dialect == "smooth" else self.float)(type, depth)
        return self.boolean(depth) if type == "b" else self.composite(type, depth)

    def call(self, helper, depth):
        self.parameters.update(dict.fromkeys(helper.borrowed))
        values = [self.of(type, depth) for type in helper.takes]
        return f"{helper.name}({', '.join([self.tid, *values, *helper.borrowed])})"

    def leaf(self, type):
        """It changes nothing, so it may be written twice."""
        names = [name for name, each in self.variables.items() if each == type]
        if names and self.chance(0.55):
            return self.pick(names)
        if type == "b":
            return f"({self.leaf('i32')} & {self.pick([1, 3, 6])} {self.pick(['==', '!='])} 0)"
        if type in SCALARS and self.chance(0.15):
            return f"{TYPES[type].spelling}({self.literal(type)})"
        if not self.is_storable(type):
            return self.composite(type, 0)
        if self.chance(0.2) and not type.startswith("Item"):
            return self.parameter("u", type)
        return self.load(type, 0)

    def literal(self, type):
        if type in FLOATS:
            is_awkward = self.dialect != "smooth" and self.chance(0.3)
            return self.pick(_AWKWARD) if is_awkward else f"{self.random.uniform(-3, 3):.2f}"
        info = np.iinfo(TYPES[type].dtype)
        return str(self.pick([0, 1, 2, 3, 7, 31, 100, max(-1, info.min), info.min, info.max]))

    def operand(self, type, depth):
        return self.literal(type) if self.chance(0.25) else self.of(type, depth)

    def index(self, depth, extent=CELLS):
        """Anything from `-extent` to `extent - 1`."""
        if self.chance(0.3):
            return str(self.random.randrange(-extent, extent))
        x = self.of("i32", depth)
        return self.pick([f"{x} % {extent}", f"wp.clamp({x}, {-extent}, {extent - 1})"])

    def load(self, type, depth):
        if self.chance(0.15):
            grid, row, column = self.array("grid", type), self.index(depth), self.index(0)
            forms = ["[{}, {}]", "[{}][{}]", "[:, {}][{}]", "[{}, ::-1][{}]", "[{}, j]"]
            return grid + self.pick(forms).format(row, column)
        x, step = self.array("x", type), self.random.randint(1, CELLS)
        if self.chance(0.7 if depth == 0 else 0.2):
            near = [f"j + {step}", f"j - {step}", "-1 - j", "j * 2", "j // 2", self.tid[0]]
            near += [f"wp.max(j - {step}, 0)", f"wp.min(j + {step}, 11)", "(j + 1) % 33"]
            return f"{x}[{self.pick(['j', 'j', self.pick(near)])}]"
        if depth and self.chance(0.3):
            k = self.leaf("i32")
            return f"({x}[{k}] if 0 <= {k} < {x}.shape[0] else {self.leaf(type)})"
        return f"{x}{self.pick(['', '', '[1:]', '[::2]'])}[{self.index(depth)}]"

    def converted(self, type, depth):
        sources = ["i32", "b"] if self.dialect == "smooth" else self.types
        source = self.pick([each for each in sources if each in SCALARS])
        return f"{TYPES[type].spelling}({self.of(source, depth)})"

    def member(self, type, depth):
        """A part of a composite, if one of this type is about."""
        if self.struct in self.types and type in ("i32", self.real):
            return f"{self.of(self.struct, depth)}.{'n' if type == 'i32' else 'w'}"
        if type == self.real and self.vector in self.types:
            v = self.of(self.vector, depth)
            if self.dialect == "plain" or self.chance(0.6):
                return f"{v}[{self.index(0, 3)}]"
            return self.pick([f"{v}.y", f"wp.dot({v}, {self.leaf(self.vector)})"])
        if type == self.real and self.matrix in self.types:
            m = self.of(self.matrix, depth)
            return self.pick([f"{m}[{self.index(0, 2)}, 1]", f"wp.determinant({m})"])
        return self.load(type, depth)

    def _choose(self, type, depth, forms, **more):
        """Fills the holes of one of `forms`, or else loads, converts or takes a part."""
        if self.chance(0.3):
            return self.pick([self.load, self.converted, self.member, self.member])(type, depth)
        makers = {
            "a": lambda: self.of(type, depth),
            "b": lambda: self.of(type, depth),
            "c": lambda: self.operand(type, depth),
            "leaf": lambda: self.leaf(type),
            "T": lambda: TYPES[type].spelling,
        }
        return filled(self.pick(forms), {**makers, **more})

    def integer(self, type, depth):
        forms = [f"({{a}} {symbol} {{c}})" for symbol in "++--*&|^"]
        forms += ["({a} << {b})", "({a} >> {b})", "({a} << 2)", "({a} >> 1)", "(-{a})", "(~{a})"]
        forms += ["wp.min({a}, {c})", "wp.max({a}, {c})", "wp.abs({a})", "({a} {div} {small})"]
        forms += ["({a} {div} ({b} | 1))", "({a} {div} {leaf} if {leaf} != 0 else {b})"]
        if self.dialect == "full":
            forms += ["wp.sign({a})", "wp.clamp({a}, {b}, {c})", "({a} ** 2)"]
        more = {
            "div": lambda: self.pick(["/", "//", "%"]),
            "small": lambda: self.pick([1, 3, 4, 40, 64]),
        }
        return self._choose(type, depth, forms, **more)

    def float(self, type, depth):
        forms = [f"({{a}} {symbol} {{c}})" for symbol in "++--/"]
        forms += ["{T}({a} * {c})", "(-{a})", "wp.min({a}, {c})", "wp.max({a}, {c})"]
        forms += ["wp.{whole}({a})", "wp.abs({a})", "wp.sqrt({a})"]
        if self.dialect == "full":
            forms += ["({a} * {c})", "({a} * {b} + {c})", "({c} - {a} * {b})", "({a} // {c})"]
            forms += ["wp.clamp({a}, {b}, {c})", "wp.{simple}({a})"]
            forms += ["wp.{dear}({a})", "({a} % {c})"] * self.chance(0.1)
        more = {
            "whole": lambda: self.pick(["floor", "ceil", "trunc", "rint"]),
            "simple": lambda: self.pick(["round", "frac", "sign", "step", "nonzero"]),
            "dear": lambda: self.pick(["sin", "exp", "log", "tanh", "atan"]),
        }
        return self._choose(type, depth, forms, **more)

    def smooth(self, type, depth):
        forms = [f"({{a}} {symbol} {{c}})" for symbol in "+-**"]
        forms += ["({a} * {b} + {c})", "(-{a})", "wp.min({a}, {c})", "wp.max({a}, {c})"]
        forms += ["wp.abs({a})", "({a} / (1.5 + wp.abs({b})))", "wp.sqrt(1.0 + wp.abs({a}))"]
        forms += ["wp.tanh({a})", "wp.clamp({a}, -1.0, 1.5)"] * self.chance(0.2)
        return self._choose(type, depth, forms)

    def boolean(self, depth):
        if self.chance(0.3):
            a, b = self.of("b", depth), self.of("b", depth)
            return self.pick([f"({a} and {b})", f"({a} or {b})", f"(not {a})", f"({a} != {b})"])
        type = self.pick([each for each in self.types if each in INTEGERS + FLOATS])
        a, b = self.of(type, depth), self.operand(type, depth)
        if self.chance(0.1):
            return f"({a} < {self.of(type, 0)} <= {b})"
        if type in INTEGERS and self.chance(0.1):
            return f"({a} {self.pick(['in', 'not in'])} (0, 2, {b}))"
        return f"({a} {self.pick(['<', '<', '>', '>', '<=', '>=', '==', '!='])} {b})"

    def composite(self, type, depth):
        makers = {
            "a": lambda: self.of(type, depth),
            "b": lambda: self.of(type, depth),
            "s": lambda: self.of(self.real, depth),
            "t": lambda: self.leaf(self.real),
            "n": lambda: self.of("i32", depth),
            "T": lambda: TYPES[type].spelling,
            "V": lambda: TYPES[self.vector].spelling,
        }
        if type == self.struct:
            forms = ["{T}({n}, {s})", "{T}({n}, {s}, {V}({t}))", "{T}(w={s})"]
        else:
            forms = ["({a} + {b})", "({a} - {b})", "(-{a})", "wp.cw_mul({a}, {b})"]
            forms += ["{T}({s}, {t}, 1.5)" if type == self.vector else "{T}({s}, {t}, 0.5, {t})"]
            if self.dialect != "plain":
                forms += ["({a} * {s})", "({a} * {s} + {b})"]
                is_vector = type == self.vector
                forms += ["wp.cross({a}, {b})"] if is_vector else ["({a} @ wp.transpose({b}))"]
        return filled(self.pick(forms), makers)


def filled(form, makers):
    return form.format(**{hole: make() for hole, make in makers.items() if f"{{{hole}}}" in form})
