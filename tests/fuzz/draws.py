"""Calls of the builtins that update an argument, on every kind of place."""

from fuzz.aliases import Aliases, Window
from fuzz.cases import OWN, TYPES
from fuzz.plain_python.draws import DRAWS

_RESULTS = {
    "u32": ["wp.randu({})", "wp.randu({}, wp.uint32(2), wp.uint32(9))"],
    "i32": ["wp.randi({})", "wp.randi({}, -2, 5)"],
    "f32": [
        "wp.randf({})",
        "wp.randf({})",
        "wp.randf({}, -1.0, 3.0)",
        "wp.sample_unit_square({})[1]",
        "wp.sample_unit_cube({})[2]",
        "wp.sample_triangle({})[1]",
    ],
}


class Draws(Aliases):
    """`states` are the variables that hold random states, with their types."""

    has_draws, states = False, ()

    def state_variables(self):
        name, type = self.fresh("state"), self.pick(["u32", "u32", "v3u", "Dice", "local"])
        seed = f"wp.rand_init({self.leaf('i32')}, j)"
        if type == "local":
            self.variables[name] = Window("u32", (2,), is_dense=True, is_local=True)
            return [f"{name} = wp.zeros(shape=2, dtype=wp.uint32)", f"{name}[j & 1] = {seed}"]
        self.states = [(name, type)]
        forms = {"u32": seed, "v3u": f"wp.vec3ui({seed})", "Dice": f"Dice(j, {seed})"}
        return [f"{name} = {forms[type]}"]

    def state(self):
        """A place that holds a `uint32`."""
        places = [
            *self.states,
            *[(x, "u32") for x in self.assignable if self.variables[x] == "u32"],
        ]
        if (windows := self.windows(type="u32")) and self.chance(0.6):
            return self.element(*self.pick(windows))
        if places and self.chance(0.5):
            place, type = self.pick(places)
        elif self.chance(0.05):
            return self.parameter("u", "u32")
        else:
            type = self.pick(["u32", "u32", "v3u", "Dice"])
            index = (
                f"wp.randi({self.state()}, 0, {OWN})" if self.chance(0.1) else self.index(0, OWN)
            )
            place = f"{self.array('own', type)}[{self.tid}, {index}]"
        if type == "Dice":
            field, type = self.pick([(".state", "u32"), (".states", "v3u")])
            place += field
        if type == "v3u":
            place += self.pick([".y", f"[{self.index(0, 3)}]", f"[{self.index(0, 3)}]"])
        return place

    def drawn(self, type):
        return self.pick(_RESULTS[type]).format(self.state())

    def operation(self, type, depth):
        if self.has_draws and type in _RESULTS and self.chance(0.15):
            return self.drawn(type)
        return super().operation(type, depth)

    def draw(self):
        if self.chance(0.15):
            return [f"wp.{self.pick([*DRAWS, 'randf', 'randi'])}({self.state()})"]
        type = self.pick(list(_RESULTS))
        value = self.drawn(type)
        return self.keep(type, f"{value} - {value}" if self.chance(0.3) else value)

    def place_for(self, type):
        """A variable, a cell, or a part of either."""
        wholes = [type, self.struct, *[self.vector] * (type == self.real)]
        whole = self.pick(wholes)
        names = [name for name in self.assignable if self.variables[name] == whole]
        if (windows := self.windows(type=whole)) and self.chance(0.5):
            place = self.element(*self.pick(windows))
        elif names and self.chance(0.7):
            place = self.pick(names)
        else:
            place = f"{self.array('own', whole)}[{self.tid}, {self.index(0, OWN)}]"
        if whole == type:
            return place
        if whole == self.vector:
            return f"{place}[{self.index(0, 3)}]"
        return place + (".v" if type == self.vector else ".w")

    def out_argument(self):
        suffix = "d" * (self.real == "f64")
        quat = TYPES[f"quat{suffix}"].spelling
        half_turn = f"{quat}({', '.join(self.random.sample(['1.0', '0.0', '0.0'], 3))}, 0.0)"
        if self.chance(0.5):
            axis, angle = self.place_for(self.vector), self.place_for(self.real)
            return [f"wp.quat_to_axis_angle({half_turn}, {axis}, {angle})"]
        pose = f"{self.array('own', f'pose{suffix}')}[{self.tid}, {self.index(0, OWN)}]"
        if self.chance(0.5):
            return [f"wp.transform_set_rotation({pose}, {half_turn})"]
        return [f"wp.transform_set_translation({pose}, {self.of(self.vector, 1)})"]
