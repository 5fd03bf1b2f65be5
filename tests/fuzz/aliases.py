"""Other ways to the same memory: overlapping arguments, structs, views and addresses."""

import math
from typing import NamedTuple

from fuzz.cases import BOXES, FLOATS, INTEGERS, OWN, TYPES, Name
from fuzz.statements import Statements


class Window(NamedTuple):
    """The type, among the variables, of an array or a tile whose cells are one thread's alone."""

    type: str
    shape: tuple[int, ...]
    is_dense: bool = False
    is_local: bool = False
    is_tile: bool = False


def _size(type):
    return TYPES[type].dtype.itemsize * math.prod(TYPES[type].shape)


def _alignment(type):
    return TYPES[type].dtype.alignment


class Aliases(Statements):
    """`routes` are the ways, besides its own parameter, in which this program reaches an array."""

    routes = ()

    def array(self, role, type):
        if not self.routes or self.chance(0.75 if role in ("x", "grid") else 0.5):
            return self.parameter(role, type)
        route, rank = self.pick(self.routes), len(Name(role, type).extents((1,) * self.rank))
        if route == "alias":
            self.parameter(role, type)
            return self.parameter(role, type, "alias")
        if route == "held":
            return f"{self.parameter(role, type, 'held')}.box.data"
        if route == "boxed":
            box = self.pick(["0", "0", "1", "-1", f"j % {BOXES}"])
            return f"{self.parameter(role, type, 'boxed')}[{box}].data"
        array = self.parameter(role, type)
        address = f"{array}.ptr" if route == "ptr" else self.parameter(role, type, "address")
        shape = ", ".join(f"{array}.shape[{axis}]" for axis in range(rank))
        return f"wp.array(ptr={address}, shape=({shape}), dtype={TYPES[type].spelling})"

    def windows(self, **wanted):
        """Those in scope, with the fields that are asked for."""
        return [
            (text, window)
            for text, window in self.variables.items()
            if isinstance(window, Window) and window._replace(**wanted) == window
        ]

    def element(self, text, window):
        indices = [
            self.index(0, extent) if self.chance(0.4) else self.pick(["0", "-1", f"j % {extent}"])
            for extent in window.shape
        ]
        return f"{text}[{', '.join(indices)}]"

    def of(self, type, depth):
        """A helper may take a dense window."""
        if not isinstance(type, Window):
            return super().of(type, depth)
        windows = self.windows(type=type.type, shape=type.shape, is_dense=True)
        if windows and self.chance(0.8):
            return self.pick(windows)[0]
        return f"{self.parameter('own', type.type)}[{self.tid}]"

    def leaf(self, type):
        if (windows := self.windows(type=type)) and self.chance(0.2):
            return self.element(*self.pick(windows))
        return super().leaf(type)

    def write(self, text, window):
        return self.update(*self.part_of(self.element(text, window), window.type))

    def read(self, text, window):
        return self.keep(window.type, self.element(text, window))

    def window(self):
        windows = self.windows()
        return self.write(*self.pick(windows)) if windows else self.assign()

    def declared(self, prefix, value, window):
        name = self.fresh(prefix)
        self.variables[name] = window
        if "window" not in self.habits:
            self.habits.append("window")
        return [f"{name} = {value}"], (name, window)

    def used_together(self, first, second):
        """A write through one window, and a read through the other."""
        first, second = self.random.sample([first, second], 2)
        lines = self.write(*first)
        if self.chance(0.15):
            lines += self.block(1, 1)
        return lines + self.read(*second)

    def own_row(self, type):
        """Declares a window on this thread's cells of an argument."""
        array = self.array("own", type)
        row, is_dense = f"{array}[{self.tid}]", array == f"own_{type}"
        if self.chance(0.3):
            spare = f"{self.parameter('spare', type)}[{self.tid}]"
            row += f" if {self.of('b', 0)} else {spare}"
        return self.declared("view", row, Window(type, (OWN,), is_dense))

    def local_array(self, type):
        shape = self.pick([(OWN,), (OWN,), (4,), (2, 2)])
        made = f"wp.zeros(shape={shape}, dtype={TYPES[type].spelling})"
        return self.declared("local", made, Window(type, shape, is_dense=True, is_local=True))

    def view(self):
        lines, row = self.own_row(self.stored_type())
        return lines + self.write(*row)

    def local(self):
        lines, array = self.local_array(self.stored_type())
        return lines + self.used_together(array, array)

    def any_array(self, **wanted):
        """A window that is no tile: one in scope, or else a new one."""
        if (windows := self.windows(is_tile=False, **wanted)) and self.chance(0.5):
            return [], self.pick(windows)
        lines, (text, window) = self.pick([self.own_row, self.local_array])(
            wanted.get("type") or self.stored_type()
        )
        if window._replace(**wanted) != window:
            del self.variables[text]
            return self.local_array(window.type)
        return lines, (text, window)

    def disguised(self, address):
        """The same integer, by a way that is harder to trace."""
        if self.chance(0.6):
            return [], address
        if self.chance(0.3):
            name = self.fresh("addresses")
            made = f"{name} = wp.zeros(shape=2, dtype=wp.uint64)"
            return [made, f"{name}[j & 1] = {address}"], f"{name}[j & 1]"
        forms = [
            "wp.uint64(wp.int64({0}))",
            "wp.max({0}, wp.uint64(j))",
            "({0} ^ wp.uint64(j >> 30))",
        ]
        forms += ["({0} if j >= 0 else wp.uint64(0))", "(({0} << 1) >> 1)", "({0}, j)[0]"]
        return [], self.pick(forms).format(address)

    def through_address(self):
        """A part of a window, with another shape and perhaps another type."""
        lines, (text, window) = self.any_array(is_dense=True)
        room, type = math.prod(window.shape) * _size(window.type), window.type
        if type not in ("b", self.struct) and self.chance(0.5):
            others = [*INTEGERS, *FLOATS, self.real, self.real, self.vector]
            type = self.pick(
                [x for x in others if _alignment(x) <= _alignment(type) and _size(x) <= room]
            )
        count = room // _size(type)
        skipped = self.random.randrange(count) if self.chance(0.3) else 0
        count, address = count - skipped, f"{text}.ptr"
        more, address = self.disguised(address)
        lines += more
        if skipped and self.chance(0.3):
            lines += [
                f"{(moved := self.fresh('address'))} = {address}",
                f"for {self.fresh('k')} in range(j % {skipped + 1}):",
                f"    {moved} += wp.uint64({_size(type)})",
            ]
            address = moved
        elif skipped:
            steps = self.pick([skipped, f"j % {skipped + 1}"])
            address += f" + wp.uint64({steps} * {_size(type)})"
        shape = self.pick([(count,), *[(n, count // n) for n in (1, 2, 2, 3) if n <= count]])
        made = f"wp.array(ptr={address}, shape={shape}, dtype={TYPES[type].spelling})"
        more, seen = self.declared("seen", made, window._replace(type=type, shape=shape))
        return lines + more + self.used_together((text, window), seen)

    def either_array(self):
        """A variable that a branch or a loop may point at another array."""
        lines, (text, window) = self.any_array()
        pairs = [x for x in self.windows(type=window.type, is_tile=False) if x[0] != text]
        pairs = [x for x in pairs if len(x[1].shape) == len(window.shape)]
        if not pairs and len(window.shape) > 1:
            return lines + self.write(text, window)
        more, (other, second) = ([], self.pick(pairs)) if pairs else self.own_row(window.type)
        shape = tuple(map(min, window.shape, second.shape))
        common = Window(window.type, shape, is_local=window.is_local or second.is_local)
        header = self.pick([f"if {self.of('b', 0)}:", f"for {self.fresh('k')} in range(j % 3):"])
        name, box = self.fresh("either"), f"Box{len(shape)}_{window.type}"
        first, change, chosen = self.pick(
            [
                (f"{name} = {text}", f"{name} = {other}", name),
                (f"{name}, {name}b = {text}, {other}", f"{name}, {name}b = {name}b, {name}", name),
                (f"{name} = ({text}, j)", f"{name} = ({other}, j + 1)", f"{name}[0]"),
                (f"{name} = {box}(j, {text})", f"{name}.data = {other}", f"{name}.data"),
            ]
        )
        self.variables[chosen], chosen = common, (chosen, common)
        lines += [*more, first, header, f"    {change}"]
        return lines + self.used_together(chosen, self.pick([(text, window), (other, second)]))

    def in_struct(self):
        """A window is put in a struct, which may be in an array, and is used from there."""
        lines, (text, window) = self.any_array()
        box, name = f"Box{len(window.shape)}_{window.type}", self.fresh("box")
        places = ["variable", "local"] + ["shelf"] * (
            not window.is_local and len(window.shape) == 1
        )
        place = self.pick(places)
        if place == "variable":
            lines.append(f"{name} = {box}()")
        elif place == "local":
            lines.append(f"{name} = wp.zeros(shape=2, dtype={box})")
            name += self.pick(["[1]", "[j & 1]"])
        else:
            shelf = f"{self.parameter('own', window.type, 'shelf')}[{self.tid}]"
            lines.append(self.pick([f"{shelf} = {box}(j, {text})", f"{shelf}.data = {text}"]))
            more, held = self.declared("shelved", f"{shelf}.data", window)
            return lines + more + self.used_together((text, window), held)
        lines.append(self.pick([f"{name} = {box}(j, {text})", f"{name}.data = {text}"]))
        self.variables[f"{name}.data"] = window
        return lines + self.used_together((text, window), (f"{name}.data", window))
