"""Random race-free kernels, as Python source, with the helpers that they call."""

import random
from typing import NamedTuple

from fuzz.aliases import Window
from fuzz.cases import OWN, TYPES, Case, annotation
from fuzz.statements import indented
from fuzz.tiles import Tiles

_DIALECTS = {"full": 0.35, "plain": 0.62, "smooth": 0.03}
_SHAPES = [(5,), (19,), (19,), (35,), (2, 17), (2, 17), (7, 3)]

# The share of each dialect's programs that get each theme. Nearly all go to the dialect that plain
# Python can check, since the interpreter would repeat a mistake of the front end.
_THEMES = {
    "full": {"overlaps": 0.3, "tiles": 0.05},
    "plain": {"overlaps": 0.2, "tiles": 0.3, "structs": 0.25, "addresses": 0.25, "draws": 0.25},
    "smooth": {"tiles": 0.25},
}
_ROUTES = {
    "overlaps": ["alias", "alias"],
    "structs": ["held", "boxed", "boxed"],
    "addresses": ["ptr", "ptr", "address"],
}
_HABITS = {
    "overlaps": ["own", "own"],
    "tiles": [
        "rebind",
        "in_place",
        "window",
        "kept_view",
        "kept_tuple",
        "tile_loop",
        "tile_output",
    ],
    "structs": ["own", "own", "in_struct"],
    "addresses": ["own", "through_address", "through_address", "either_array"],
    "draws": ["draw", "draw", "draw", "out_argument"],
}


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


class _Writer(Tiles):
    def __init__(self, *args):
        super().__init__(*args)
        themes = [name for name, share in _THEMES[self.dialect].items() if self.chance(share)]
        self.routes = [route for theme in themes for route in _ROUTES.get(theme, ())]
        self.habits += [habit for theme in themes for habit in _HABITS[theme]]
        self.has_draws = "draws" in themes
        if "tiles" in themes:
            self.choose_tiles()

    def module(self):
        helpers = [self.helper() for _ in range(self.pick([0, 0, 0, 1, 1, 2]))]
        self.parameters, self.result = {}, None
        self.habits += ["invoke"] * bool(helpers)
        body = [f"{self.tid} = wp.tid()", *self.body({}, self.pick([1, 2, 2]))]
        for name, type in [*((x, self.variables[x]) for x in self.assignable), *self.states]:
            if not self.is_storable(type):
                name, type = f"{name}.w + {name}.v[1]", self.real
            body.append(f"{self.parameter(f'end{len(body)}', type)}[{self.tid}] = {name}")
        for name in [*self.tiles, *[f"{pair}[0]" for pair in self.pairs]]:
            body.append(self.stored(name, self.parameter(f"row{len(body)}", self.tile.type)))
        lines = ["@wp.kernel", f"def kernel({', '.join(self.signature())}):", *indented(body)]
        for helper, text in reversed(list(zip(self.helpers, helpers, strict=True))):
            if any(f"{helper.name}(" in line for line in lines):
                lines = text + lines
        return "\n".join(lines) + "\n"

    def invoke(self):
        helper = self.pick(self.helpers)
        if isinstance(helper.result, Window):
            lines, (text, window) = self.any_array(type=helper.result.type)
            more, result = self.declared("result", self.call(helper, 0), helper.result)
            return lines + more + self.used_together((text, window), result)
        if helper.result == "tile":
            return [f"{self.pick(self.tiles)} = {self.call(helper, 0)}"]
        if self.chance(0.2) or not self.is_storable(helper.result):
            return [self.call(helper, 0)]
        return self.keep(helper.result, self.call(helper, 0))

    def signature(self):
        return [f"{name}: {annotation(name, self.rank)}" for name in self.parameters]

    def variable_types(self, given):
        if given:
            return []
        first = self.real if self.dialect == "smooth" else self.pick(self.types)
        return [first, *self.random.choices(self.types, k=self.pick([0, 1]))]

    def body(self, given, length):
        self.variables = {**dict.fromkeys(self.tid.split(", "), "i32"), **given}
        self.tiles = [name for name, type in given.items() if type == "tile"]
        self.assignable = [name for name, type in given.items() if type in self.types]
        self.states, self.pairs, lines = [], [], []
        for type in self.variable_types(given):
            name = self.fresh("a")
            lines.append(f"{name} = {self.of(type, self.pick([0, 0, 1]))}")
            self.variables[name] = type
            self.assignable.append(name)
        if self.has_draws and self.chance(0.7):
            lines += self.state_variables()
        if self.tile and not given:
            lines += self.tile_variables(self.pick([1, 2]))
            lines += self.pair_variable() if self.chance(0.25) else []
        return lines + self.block(1 if given else self.pick([1, 2, 2, 3]), length)

    def helper(self):
        tiles = ["tile"] * self.pick([0, 1, 2]) if self.tile else []
        self.parameters, self.result = {}, self.pick(self.types + tiles * 2)
        name, takes = self.fresh("helper"), self.random.choices(self.types, k=self.pick([1, 2]))
        takes += tiles
        if self.routes and self.chance(0.5):
            takes.append(Window(self.stored_type(), (OWN,), is_dense=True, is_local=True))
            self.result = self.pick([self.result, takes[-1]])
        given = {self.fresh("tile" if type == "tile" else "p"): type for type in takes}
        body = [*self.body(given, 1), f"return {self.of(self.result, 1)}"]
        header = [f"{axis}: int" for axis in self.tid.split(", ")]
        for each, type in given.items():
            is_generic = type not in self.types or self.chance(0.2)
            header.append(each if is_generic else f"{each}: {TYPES[type].spelling}")
        self.helpers.append(Helper(name, takes, self.result, list(self.parameters)))
        decorator = self.pick(["@wp.func", "@wp.func(inline=False)"])
        return [decorator, f"def {name}({', '.join(header + self.signature())}):", *indented(body)]
