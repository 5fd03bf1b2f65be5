"""Random race-free kernels, rich in what the vectoriser must get right."""

import random

HEADER = """\
@wp.func(inline=False)
def helper(data: wp.array[int], p: int, q: int):
    for k in range(p & 3):
        if data[k] > q:
            return p - k
        q += data[(p + k) % 50]
    return q

@wp.kernel
def kernel(data: wp.array[int], u: int, sums: wp.array[float], out: wp.array3d[int]):
    i, j = wp.tid()
    a, b, c = j, u, data[j]
"""
_VARIABLES = ["a", "b", "c"]


def kernel_source(seed):
    """`data` needs 100 entries, `sums` 16, and `out` 8 planes of the launch's shape."""
    rng = random.Random(seed)

    def number(names, depth=2):
        if depth == 0 or rng.random() < 0.25:
            return rng.choice([*names, "i", "j", "j", "u", str(rng.randint(-3, 9))])
        x, y = number(names, depth - 1), number(names, depth - 1)
        return rng.choice(
            [
                f"({x} + {y})",
                f"({x} - {y})",
                f"({x} * {rng.randint(-2, 3)})",
                f"({x} ^ {y})",
                f"wp.min({x}, {y})",
                f"({x} // {rng.choice([3, 40])})",
                f"data[{x} % 100]",
                f"data[j + {rng.randint(-20, 20)}]",
                f"data[wp.clamp({x}, -100, 99)]",
                f"({x} if {condition(names, depth - 1)} else {y})",
                f"helper(data, {x}, {y})",
            ]
        )

    def condition(names, depth=1):
        test = f"{number(names, depth)} {rng.choice(['<', '>', '!='])} {number(names, depth)}"
        if depth and rng.random() < 0.3:
            return f"({test} {rng.choice(['and', 'or'])} {condition(names, 0)})"
        return test

    def block(names, depth, in_loop):
        lines = [
            line for _ in range(rng.randint(1, 3)) for line in statement(names, depth, in_loop)
        ]
        return [f"    {line}" for line in lines]

    def statement(names, depth, in_loop):
        nested = ["if", "if", "for", "while"] if depth else []
        kind = rng.choice(["set", "set", "store", "sum", "exit", *nested])
        counter = f"k{depth}"
        if kind == "set":
            return [f"{rng.choice(_VARIABLES)} {rng.choice(['=', '+='])} {number(names)}"]
        if kind == "store":
            cell = rng.choice([f"out[{number(names, 1)} % 5, i, j]", "out[0, i, j]"])
            before = [f"{rng.choice(_VARIABLES)} = {cell}"] if rng.random() < 0.5 else []
            return [*before, f"{cell} = {number(names)}"]
        if kind == "sum":
            return [f"sums[{number(names, 1)} % 16] += float({number(names, 1)}) / 7.0"]
        if kind == "exit":
            leave = rng.choice(["break", "continue", "return"]) if in_loop else "return"
            return [f"if {condition(names)} and {number(names, 1)} & 3 == 1: {leave}"]
        if kind == "if":
            otherwise = ["else:", *block(names, depth - 1, in_loop)] if rng.random() < 0.5 else []
            return [f"if {condition(names)}:", *block(names, depth - 1, in_loop), *otherwise]
        body = block([*names, counter], depth - 1, True)
        if kind == "for":
            stop = rng.choice(["u", "j % 6", "3"])
            return [f"for {counter} in range({number(names, 1)} & 3, {stop}):", *body]
        header = f"while {counter} < 4 and {condition(names)}:"
        return [f"{counter} = int(0)", header, f"    {counter} += 1", *body]

    body = [line for _ in range(2) for line in block(_VARIABLES, 3, False)]
    return HEADER + "\n".join(body) + "\n    out[5, i, j], out[6, i, j], out[7, i, j] = a, b, c\n"
