"""Random tiles. A program's tile variables have one shape and one type of element, which is the
type "tile". They hold whole tiles, since a loop cannot keep a view."""

import contextlib
import math

from fuzz.aliases import Window
from fuzz.cases import FLOATS, INTEGERS, TYPES
from fuzz.draws import Draws
from fuzz.expressions import filled
from fuzz.statements import indented

_SHAPES = [(2,), (3,), (3,), (4,), (4,), (2, 2), (2, 2), (2, 3), (3, 3), (35,)]


class Tiles(Draws):
    """`tiles` are the variables that may be assigned a tile, and `pairs` a tuple of two."""

    tile, tiles, pairs = None, (), ()

    def choose_tiles(self):
        types = [x for x in self.types if x in (*INTEGERS, *FLOATS, self.vector)]
        element = self.real if self.dialect == "smooth" else self.pick(types)
        self.tile = Window(element, self.pick(_SHAPES), is_local=True, is_tile=True)

    def tile_variables(self, count):
        lines = []
        for _ in range(count):
            name = self.fresh("tile")
            lines.append(f"{name} = {self.of('tile', 0) if self.chance(0.2) else self.made()}")
            self.tiles, self.variables[name] = [*self.tiles, name], "tile"
        return lines

    def windows(self, **wanted):
        is_wanted = self.tile and self.tile._replace(**wanted) == self.tile
        tiles = [(x, self.tile) for x, type in self.variables.items() if type == "tile"]
        return super().windows(**wanted) + (tiles if is_wanted else [])

    def made(self, shape=None):
        """A tile that comes from no other."""
        shape, type = shape or self.tile.shape, self.tile.type
        if self.chance(0.25):
            zeros = f"wp.tile_zeros(shape={shape}, dtype={TYPES[type].spelling})"
            return self.pick([zeros, *[f"wp.tile_full({shape}, {Draws.leaf(self, type)})"] * 3])
        start = self.pick(["j", "j", "j - 2", "j * 3"])
        if len(shape) == 2:
            return f"wp.tile_load({self.array('grid', type)}, {shape}, (j & 7, {start}))"
        if self.chance(0.2):
            return f"wp.tile_load({self.array('own', type)}[{self.tid}], {shape})"
        return f"wp.tile_load({self.array('x', type)}, {shape}, {start})"

    def leaf(self, type):
        if type != "tile":
            return super().leaf(type)
        names = [name for name, each in self.variables.items() if each == "tile"]
        return self.pick(names) if names and self.chance(0.9) else self.made()

    def operation(self, type, depth):
        if type == "tile":
            return self.tile_operation(depth)
        if self.tile and type == self.tile.type and self.tiles and self.chance(0.15):
            is_ordered = self.dialect != "smooth" and type != self.vector
            name = self.pick(["sum", "sum", *["min", "max"] * is_ordered])
            return f"wp.tile_{name}({self.part(self.of('tile', depth))[0]})[0]"
        return super().operation(type, depth)

    def tile_operation(self, depth):
        type, shape = self.tile.type, self.tile.shape
        forms = ["({a} + {b})", "({a} + {b})", "({a} - {b})", "({a} * {s})", "(-{a})"]
        if type != self.vector:
            forms += ["({a} * {b})", "wp.tile_map(wp.max, {a}, {b})"]
        if type != self.vector and self.dialect != "smooth":
            forms += ["wp.tile_scan_inclusive({a})", "wp.tile_astype({a}, {T})"]
        if type == self.real and len(shape) == 2 and shape[0] == shape[1]:
            forms += ["({a} @ {b})"]
        makers = {
            "a": lambda: self.shaped(shape, depth),
            "b": lambda: self.shaped(shape, depth),
            "s": lambda: self.leaf(self.real if type == self.vector else type),
            "T": lambda: TYPES[type].spelling,
        }
        return filled(self.pick(forms), makers)

    def shaped(self, shape, depth):
        """A tile or a view of that shape, which is often of a variable's storage."""
        if shape == self.tile.shape and self.chance(0.6):
            return self.of("tile", depth)
        return self.part_shaped(self.of("tile", depth), shape)

    def part_shaped(self, whole, shape):
        for _ in range(8):
            view, found = self.part(whole)
            if found == shape:
                return view
            if found == shape[-1:] and self.chance(0.3):
                return f"wp.tile_broadcast({view}, {shape})"
        return self.made(shape)

    def part(self, whole):
        """A view of a whole tile, and its shape."""
        first, *rest = shape = self.tile.shape
        shorter, start = (first - 1, *rest), self.pick(["1", "j & 1"])
        views = {
            whole: shape,
            f"{whole}[::-1]": shape,
            f"{whole}[1:]": shorter,
            f"{whole}[:-1]": shorter,
            f"{whole}[::2]": ((first + 1) // 2, *rest),
            f"wp.tile_view({whole}, ({start},{' 0' * len(rest)}), {shorter})": shorter,
        }
        if rest:
            views |= {
                f"{whole}[{self.pick(['0', '-1', 'j & 1'])}]": (*rest,),
                f"{whole}[:, {self.pick(['0', '-1', 'j & 1'])}]": (first,),
                f"wp.tile_transpose({whole})": shape[::-1],
                f"wp.tile_reshape({whole}, (-1,))": (math.prod(shape),),
            }
        return self.pick(list(views.items()))

    def rebind(self):
        if not self.tiles:
            return self.assign()
        a, b = self.pick(self.tiles), self.pick(self.tiles)
        if self.pairs and self.chance(0.4):
            pair = self.pick(self.pairs)
            return [self.pick([f"{pair} = ({a}, {self.of('tile', 1)})", f"{a}, {b} = {pair}"])]
        if a != b and self.chance(0.2):
            return [f"{a}, {b} = {self.pick([b, self.of('tile', 1)])}, {a}"]
        return [f"{a} = {self.of('tile', self.pick([0, 1, 1, 1, 2]))}"]

    def in_place(self):
        if not self.tiles:
            return self.assign()
        target, shape = self.part(whole := self.leaf("tile"))
        if self.chance(0.4):
            target = whole = self.pick(self.tiles)
            shape = self.tile.shape
        overlaps, is_scalar = self.chance(0.5), self.tile.type != self.vector
        source = (
            self.part_shaped(whole, shape) if overlaps else self.shaped(shape, self.pick([0, 1]))
        )
        forms = [f"wp.tile_assign({target}, {source})"]
        if target in self.tiles or target != whole and target.endswith("]"):
            forms += [f"{target} {symbol}= {source}" for symbol in "++-" + "*" * is_scalar]
            forms += [f"{target} = {source}"] * (target not in self.tiles)
        if is_scalar and self.dialect != "smooth" and self.chance(0.05):
            forms = [f"wp.tile_sort({self.tiles[0]}, {self.pick([self.tiles[-1], self.made()])})"]
        return [self.pick(forms)]

    @contextlib.contextmanager
    def only_tiles(self):
        """Statements that change tile variables, since it takes several together to go wrong."""
        usual, self.habits = self.habits, ["rebind"] * 4 + ["in_place", "in_place", "leave"]
        if self.loops < 2 and "tile_output" in usual:
            self.habits += ["kept_tuple", "kept_view", "over_tuple", "late_tile"]
        yield
        self.habits = usual

    def meanwhile(self):
        with self.only_tiles():
            if self.chance(0.5):
                return self.rebind()
            return self.pick([self.loop, self.loop, self.branch])(0)

    def tile_loop(self):
        """It makes a trip at least, so a tuple that it starts by assigning can be read after it."""
        lines, after = [f"for {self.fresh('k')} in range(1 + j % 3):"], []
        if self.tiles and self.chance(0.4):
            name, tile = self.fresh("tuple"), self.pick(self.tiles)
            keeping = f"{name} = ({tile}, j)"
            lines = [keeping, *lines] if self.chance(0.6) else lines
            after = self.read(f"{name}[0]", self.tile)
            if self.chance(0.4):  # A loop that makes no tile of its own is a case apart.
                first, other = self.tile_variables(1), self.tiles[-1]
                self.tiles = self.tiles[:-1]
                return [*first, *lines, *indented([keeping, f"{tile} = {other}"]), *after]
            lines += indented([keeping, f"{tile} = {self.of('tile', 1)}"])
        self.loops += 1
        with self.only_tiles():
            lines += self.inner(1) + ([] if after else self.inner(0))
        self.loops -= 1
        return lines + after

    def over_tuple(self):
        name, items = self.fresh("each"), f"({self.leaf('tile')}, {self.leaf('tile')})"
        self.variables[name] = "tile"
        lines = [f"for {name} in {items}:", *indented(self.rebind() + self.read(name, self.tile))]
        del self.variables[name]
        return lines

    def late_tile(self):
        """A tile that is assigned only in a branch reads as zeros until then."""
        if not self.tiles:
            return self.assign()
        name, test = self.fresh("late"), self.pick(["j & 1 == 0", "j % 3 == 1"])
        lines = [f"if {test}:", f"    {name} = {self.of('tile', 1)}"]
        self.variables[name] = "tile"
        return lines + self.pick([self.write, self.read])(name, self.tile)

    def kept_view(self):
        view, shape = self.part(self.leaf("tile"))
        lines, window = self.declared("part", view, self.tile._replace(shape=shape))
        return lines + self.meanwhile() + self.pick([self.read, self.write])(*window)

    def kept_tuple(self):
        """It keeps the tiles that its variables had."""
        name, items = self.fresh("tuple"), [self.leaf("tile"), self.leaf("i32")]
        is_nested = self.chance(0.2)
        lines = [
            f"{name} = ({', '.join(items)})"
            if not is_nested
            else f"{name} = (({', '.join(items)}),)"
        ]
        kept = name + "[0]" * (1 + is_nested)
        lines += self.meanwhile()
        self.variables[kept] = "tile"
        return lines + self.read(kept, self.tile)

    def pair_variable(self):
        name = self.fresh("pair")
        line = f"{name} = ({self.leaf('tile')}, {self.leaf('tile')})"
        self.pairs = [name]
        self.variables |= {f"{name}[0]": "tile", f"{name}[1]": "tile"}
        return [line]

    def tile_output(self):
        view, shape = self.part(self.of("tile", self.pick([0, 1])))
        if len(shape) == 2:
            view = f"{view}[{self.pick(['0', '-1'])}]"
        if self.chance(0.5):
            row = f"{self.array('own', self.tile.type)}[{self.tid}]"
            return [f"wp.tile_store({row}, {view}, {self.pick(['0', '0', '-1', 'j & 1'])})"]
        return [f"wp.tile_atomic_add({self.array('sum', self.tile.type)}, {view}, j & 7)"]

    def stored(self, whole, row):
        return f"wp.tile_store({row}[{self.tid}], wp.tile_reshape({whole}, (-1,)))"
