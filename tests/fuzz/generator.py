"""Random race-free kernels, as Python source. `cases` says what each parameter's name means."""

import random
from typing import NamedTuple

from fuzz.cases import FLOATS, INTEGERS, OWN, SCALARS, TYPES, Case, annotation
from fuzz.expressions import Expressions

_DIALECTS = {"full": 0.68, "plain": 0.29, "smooth": 0.03}
_SHAPES = [(5,), (19,), (19,), (35,), (2, 17), (2, 17), (7, 3)]


class Helper(NamedTuple):
    name: str
    takes: list[str]
    result: str
    borrowed: list[str]  # The kernel's parameters that it needs.


def generate(seed, dialect=None):
    rng = random.Random(seed)
    (drawn,) = rng.choices(list(_DIALECTS), list(_DIALECTS.values()))
    dialect, shape = dialect or drawn, rng.choice(_SHAPES)
    return Case(seed, dialect, shape, _Writer(rng, dialect, len(shape)).module())


def _indented(lines):
    return [f"    {line}" for line in lines]


class _Writer(Expressions):
    def module(self):
        self.result, self.assignable, self.loops, self.names = None, [], 0, 0
        self.habits = ["assign", "assign", "store", "leave"]
        rarer = ["sum", "sum", "sum", "atomic", "slot", "own", "own", "swap", "view", "local"]
        self.habits += self.random.sample(rarer + ["tangle"] * (self.dialect != "smooth"), 3)
        lines = []
        for _ in range(self.pick([0, 0, 0, 1, 1, 2])):
            lines += self.helper()
        self.parameters, self.result = {}, None
        body = [f"{self.tid} = wp.tid()", *self.body({}, self.pick([1, 2, 2]))]
        for name in self.assignable:
            type = self.variables[name]
            if not self.is_storable(type):
                name, type = f"{name}.w + {name}.v[1]", self.real
            body.append(f"{self.parameter(f'end{len(body)}', type)}[{self.tid}] = {name}")
        lines += ["@wp.kernel", f"def kernel({', '.join(self.declared())}):", *_indented(body)]
        return "\n".join(lines) + "\n"

    def declared(self):
        return [f"{name}: {annotation(name, self.rank)}" for name in self.parameters]

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def variable_types(self, given):
        if given:
            return []
        first = self.real if self.dialect == "smooth" else self.pick(self.types)
        return [first, *self.random.choices(self.types, k=self.pick([0, 1]))]

    def body(self, given, length):
        self.variables = {**dict.fromkeys(self.tid.split(", "), "i32"), **given}
        self.assignable, lines = list(given), []
        for type in self.variable_types(given):
            name = self.fresh("a")
            lines.append(f"{name} = {self.of(type, self.pick([0, 0, 1]))}")
            self.variables[name] = type
            self.assignable.append(name)
        return lines + self.block(1 if given else self.pick([1, 2, 2, 3]), length)

    def helper(self):
        self.parameters, self.result = {}, self.pick(self.types)
        name, takes = self.fresh("helper"), self.random.choices(self.types, k=self.pick([1, 2]))
        given = {self.fresh("p"): type for type in takes}
        body = [*self.body(given, 1), f"return {self.of(self.result, 1)}"]
        header = [f"{axis}: int" for axis in self.tid.split(", ")]
        for each, type in given.items():
            header.append(each if self.chance(0.2) else f"{each}: {TYPES[type].spelling}")
        self.helpers.append(Helper(name, takes, self.result, list(self.parameters)))
        decorator = self.pick(["@wp.func", "@wp.func(inline=False)"])
        return [decorator, f"def {name}({', '.join(header + self.declared())}):", *_indented(body)]

    def block(self, depth, length):
        lines = []
        for _ in range(length):
            kind = self.pick(self.habits)
            if depth and self.chance(0.55):
                lines += self.pick([self.branch, self.branch, self.loop, self.loop])(depth - 1)
            else:
                lines += getattr(self, kind)()
        return lines

    def inner(self, depth):
        outer = dict(self.variables)
        lines = self.block(depth, self.pick([1, 1, 2]))
        self.variables = outer
        return _indented(lines)

    def branch(self, depth):
        lines = [f"if {self.of('b', self.pick([0, 1, 1, 2]))}:", *self.inner(depth)]
        if self.chance(0.1):
            lines += [f"elif {self.of('b', 1)}:", *self.inner(0)]
        return [*lines, "else:", *self.inner(depth)] if self.chance(0.35) else lines

    def loop(self, depth):
        counter, type, bound = self.fresh("k"), "i32", f"{self.of('i32', self.pick([0, 1]))} & 3"
        form = self.pick(["range"] * 4 + ["while", "while", "elements"])
        if form == "while":
            test = f"while {counter} < 3 and {self.of('b', 1)}:"
            lines = [f"{counter} = int(0)", test, f"    {counter} += 1"]
        elif form == "elements":
            type = self.pick(list(filter(self.is_storable, self.types)))
            lines = [f"for {counter} in {self.parameter('x', type)}[{bound} : 4]:"]
        else:
            ranges = [bound, bound, f"{bound}, 4", f"{bound}, -2, -2", "2", f"1, {bound}"]
            lines = [f"for {counter} in range({self.pick(ranges)}):"]
        self.variables[counter] = type
        self.loops += 1
        lines += self.inner(depth)
        if self.chance(0.3):
            lines += _indented(self.leave() + self.assign())
        self.loops -= 1
        # Python would find the name unbound after no trips; a kernel finds zero.
        if self.dialect == "plain" and form != "while" or self.chance(0.7):
            del self.variables[counter]
        return [*lines, "else:", *self.inner(0)] if self.chance(0.1) else lines

    def leave(self):
        exit = f"return {self.of(self.result, 0)}" if self.result else "return"
        exit = self.pick(["break", "break", "continue", exit]) if self.loops else exit
        return [f"if {self.of('b', 1)}:", f"    {exit}"]

    def part_of(self, target, type):
        """The whole of a variable or a cell, or a component."""
        if type in SCALARS or self.chance(0.5):
            return target, type
        if type == self.struct:
            part, type = self.pick([(".n", "i32"), (".w", self.real), (".v[1]", self.real)])
            return target + part, type
        index = self.index(0, 3) if type == self.vector else f"{self.index(0, 2)}, 0"
        return f"{target}[{index}]", self.real

    def update(self, target, type, symbols="+-"):
        value = self.of(type, self.pick([1, 2]))
        if type in ("b", self.struct) or not symbols or self.chance(0.5):
            return [f"{target} = {value}"]
        return [f"{target} {self.pick(symbols + '*^|' * (type in INTEGERS))}= {value}"]

    def assign(self):
        name = self.pick(self.assignable)
        return self.update(*self.part_of(name, self.variables[name]))

    def swap(self):
        a = self.pick(self.assignable)
        type = self.variables[a]
        b = self.pick([name for name in self.assignable if self.variables[name] == type])
        return [f"{a}, {b} = {self.pick([b, self.of(type, 1)])}, {a}"]

    def stored_type(self):
        return self.pick(list(filter(self.is_storable, self.types)))

    def store(self):
        type = self.stored_type()
        cell, type = self.part_of(f"{self.parameter('out', type)}[{self.tid}]", type)
        return self.update(cell, type, "")

    def own(self):
        """Reads, stores and atomics on the few cells that are one thread's alone."""
        name = self.pick(self.assignable)
        if not self.is_storable(type := self.variables[name]):
            return self.assign()
        cells = [
            f"{self.parameter('own', type)}[{self.tid}, {self.index(0, OWN)}]" for _ in range(2)
        ]
        # Whether a float sum is exact depends on the whole kernel, which Python cannot see.
        symbols = "" if self.dialect == "plain" and type not in INTEGERS else "+-"
        lines = [*self.update(*self.part_of(cells[0], type), symbols), f"{name} = {cells[1]}"]
        return self.pick([lines, lines[::-1], lines[:1]])

    def view(self):
        name, type = self.fresh("row"), self.stored_type()
        view = f"{self.parameter('own', type)}[{self.tid}]"
        if self.chance(0.3):
            view += f" if {self.of('b', 0)} else {self.parameter('spare', type)}[{self.tid}]"
        return [f"{name} = {view}", *self.update(f"{name}[{self.index(0, OWN)}]", type, "")]

    def local(self):
        array, name = self.fresh("local"), self.pick(self.assignable)
        if not self.is_storable(type := self.variables[name]):
            return self.assign()
        return [
            f"{array} = wp.zeros(shape={OWN}, dtype={TYPES[type].spelling})",
            *self.update(f"{array}[{self.index(0, OWN)}]", type),
            f"{name} = {array}[{self.index(0, OWN)}]",
        ]

    def sum(self):
        type = self.pick([each for each in self.types if each not in ("b", self.struct)])
        array, index, value = self.parameter("sum", type), self.index(1), self.of(type, 1)
        if self.chance(0.3):
            return [f"wp.atomic_{self.pick(['add', 'sub'])}({array}, {index}, {value})"]
        if type == self.vector and self.chance(0.3):
            return [f"{array}[{index}][{self.index(0, 3)}] += {self.of(self.real, 1)}"]
        return [f"{array}[{index}] {self.pick('++-')}= {value}"]

    def atomic(self):
        type = self.pick([each for each in self.types if each in INTEGERS + FLOATS])
        kind = self.pick(["min", "max", "exch"] + ["and", "or", "xor"] * (type in INTEGERS))
        array = self.parameter(kind, type)
        return [f"wp.atomic_{kind}({array}, {self.index(1)}, {self.of(type, 1)})"]

    def slot(self):
        counter = self.parameter("count", "i32")
        if self.chance(0.4):
            amount = self.pick(["1", f"{self.leaf('i32')} & 3"])
            return self.keep("i32", f"wp.atomic_add({counter}, {self.index(0)}, {amount})")
        type, slot = self.stored_type(), self.fresh("slot")
        kept = self.parameter("kept", type)
        return [
            f"{slot} = wp.atomic_add({self.parameter('next', 'i32')}, 0, 1)",
            f"if {slot} < {kept}.shape[0]:",
            f"    {kept}[{slot}] = {self.of(type, 1)}",
        ]

    def tangle(self):
        """Atomics of several kinds on one array, which must keep thread order."""
        numbers = INTEGERS if self.dialect == "plain" else INTEGERS + FLOATS
        type = self.pick([each for each in self.types if each in numbers])
        kind = self.pick(["add", "add", "sub", "min", "max", "exch", "cas"])
        values = ", ".join(self.of(type, 0) for _ in range(2 if kind == "cas" else 1))
        call = f"wp.atomic_{kind}({self.parameter('mixed', type)}, {self.index(0)}, {values})"
        return self.keep(type, call) if self.chance(0.5) else [call]

    def keep(self, type, value):
        names = [name for name in self.assignable if self.variables[name] == type]
        return [f"{self.pick([*names, self.parameter('out', type) + f'[{self.tid}]'])} = {value}"]
