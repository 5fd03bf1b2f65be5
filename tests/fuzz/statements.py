"""Random statements that never race. `cases` says what each parameter's name means."""

from fuzz.cases import FLOATS, INTEGERS, OWN, SCALARS
from fuzz.expressions import Expressions


def indented(lines):
    return [f"    {line}" for line in lines]


class Statements(Expressions):
    """`habits` are the names of the methods from which this program's simple statements come."""

    def __init__(self, *args):
        super().__init__(*args)
        self.result, self.assignable, self.loops, self.names = None, [], 0, 0
        self.habits = ["assign", "assign", "store", "leave"]
        rarer = ["sum", "sum", "sum", "atomic", "slot", "own", "own", "swap", "view", "local"]
        self.habits += self.random.sample(rarer + ["tangle"] * (self.dialect != "smooth"), 3)

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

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
        return indented(lines)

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
            lines = [f"for {counter} in {self.array('x', type)}[{bound} : 4]:"]
        else:
            ranges = [bound, bound, f"{bound}, 4", f"{bound}, -2, -2", "2", f"1, {bound}"]
            lines = [f"for {counter} in range({self.pick(ranges)}):"]
        self.variables[counter] = type
        self.loops += 1
        lines += self.inner(depth)
        if self.chance(0.3):
            lines += indented(self.leave() + self.assign())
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
        cell, type = self.part_of(f"{self.array('out', type)}[{self.tid}]", type)
        return self.update(cell, type, "")

    def own(self):
        """Reads, stores and atomics on the few cells that are one thread's alone."""
        name = self.pick(self.assignable)
        if not self.is_storable(type := self.variables[name]):
            return self.assign()
        cells = [f"{self.array('own', type)}[{self.tid}, {self.index(0, OWN)}]" for _ in range(2)]
        lines = [*self.update(*self.part_of(cells[0], type)), f"{name} = {cells[1]}"]
        return self.pick([lines, lines[::-1], lines[:1]])

    def sum(self):
        type = self.pick([each for each in self.types if each not in ("b", self.struct)])
        array, index, value = self.array("sum", type), self.index(1), self.of(type, 1)
        if self.chance(0.3):
            return [f"wp.atomic_{self.pick(['add', 'sub'])}({array}, {index}, {value})"]
        if type == self.vector and self.chance(0.3):
            return [f"{array}[{index}][{self.index(0, 3)}] += {self.of(self.real, 1)}"]
        return [f"{array}[{index}] {self.pick('++-')}= {value}"]

    def atomic(self):
        type = self.pick([each for each in self.types if each in INTEGERS + FLOATS])
        kind = self.pick(["min", "max", "exch"] + ["and", "or", "xor"] * (type in INTEGERS))
        array = self.array(kind, type)
        return [f"wp.atomic_{kind}({array}, {self.index(1)}, {self.of(type, 1)})"]

    def slot(self):
        counter = self.array("count", "i32")
        if self.chance(0.4):
            amount = self.pick(["1", f"{self.leaf('i32')} & 3"])
            return self.keep("i32", f"wp.atomic_add({counter}, {self.index(0)}, {amount})")
        type, slot = self.stored_type(), self.fresh("slot")
        kept = self.array("kept", type)
        return [
            f"{slot} = wp.atomic_add({self.array('next', 'i32')}, 0, 1)",
            f"if {slot} < {kept}.shape[0]:",
            f"    {kept}[{slot}] = {self.of(type, 1)}",
        ]

    def tangle(self):
        """Atomics of several kinds on one array, which must keep thread order."""
        numbers = INTEGERS if self.dialect == "plain" else INTEGERS + FLOATS
        type = self.pick([each for each in self.types if each in numbers])
        kind = self.pick(["add", "add", "sub", "min", "max", "exch", "cas"])
        values = ", ".join(self.of(type, 0) for _ in range(2 if kind == "cas" else 1))
        call = f"wp.atomic_{kind}({self.array('mixed', type)}, {self.index(0)}, {values})"
        return self.keep(type, call) if self.chance(0.5) else [call]

    def keep(self, type, value):
        names = [name for name in self.assignable if self.variables[name] == type]
        is_named = names and self.chance(0.6)
        target = self.pick(names) if is_named else f"{self.array('out', type)}[{self.tid}]"
        return [f"{target} = {value}"]
