"""How long a large kernel takes to compile, and how that time grows with its size.

The source is generated, in the manner of a particle solver with many force models. To read it:
`python -m benchmarks.workloads.compile_time 500`.
"""

import os
import random
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks.answers import Tolerance
from benchmarks.language import ENGINE
from benchmarks.scripts import report_of
from benchmarks.workload import Trial, Workload

_THREADS = 11
_LINES_FOR_A_HELPER = 10
_LEVELS = 5
_USUAL_LINES = 500

# With `out`, 80 parameters. The first letter of a name gives its type.
_COUNTS = {"s": 24, "v": 20, "m": 4, "n": 6, "k": 20, "g": 5}
_PARAMETERS = [f"{kind}{number}" for kind, count in _COUNTS.items() for number in range(count)]
_TYPES = {
    "s": "wp.array(dtype=float)",
    "v": "wp.array(dtype=wp.vec3)",
    "m": "wp.array(dtype=wp.mat33)",
    "n": "wp.array(dtype=int)",
    "k": "float",
    "g": "wp.vec3",
}

# Every formula is continuous and tame, so that float32 stays close to the float64 reference.
_LEAVES = (
    """r = wp.sqrt(wp.dot(d, d) + {c})
    return d * (k * (r - {c}) / r)""",
    """r = wp.length(d)
    if r > 1.0:
        return d * (k / r)
    return d * k""",
    """w = wp.exp(-{c} * wp.dot(d, d))
    return wp.vec3(d[1] * w, -d[0] * w, k * w)""",
    """axis = wp.normalize(wp.vec3({c}, k, 1.0))
    along = wp.dot(d, axis)
    return wp.cross(axis, d) * {c} + axis * wp.clamp(along, -k, k)""",
    """phase = d[0] * {c} + k
    return wp.vec3(wp.sin(phase), wp.cos(phase), wp.max(d[2], 0.0)) * {c}""",
)
_BRANCHES = (
    """a = {inner}(d, k * {c})
    b = {leaf}(a - d, k)
    return (a + b) * 0.5""",
    """a = {inner}(d * {c}, k)
    depth = wp.dot(a, d) - {c}
    if depth < 0.0:
        a = a - d * (depth / (1.0 + wp.dot(d, d)))
    return a""",
    """a = {inner}(d, k)
    b = {other}(-d, {c})
    t = 1.0 / (1.0 + wp.dot(d, d))
    return a * t + b * (1.0 - t)""",
)
_PASSAGES = (
    """d# = {v}[i] - {v2}[{n}[i]]
    stiffness# = {k} * {s}[i]
    f# = {helper}(d#, stiffness#)
    force += f# * {c}
    energy += 0.5 * stiffness# * wp.dot(d#, d#)""",
    """x# = {m}[i] @ {v}[i] + {g}
    depth# = wp.dot(x#, {g}) - {k}
    if depth# < 0.0:
        force -= {helper}(x#, {s}[i]) * depth#
        energy += depth# * depth# * {c}""",
    """total# = wp.vec3(0.0, 0.0, 0.0)
    for j# in range({n}[i]):
        offset# = {v}[j#] - {v2}[i]
        total# += {helper}(offset#, {k}) * {s}[j#]
    force += total# * ({c} / float({n}[i] + 1))""",
    """speed# = wp.length({v}[i] + {g} * {k})
    drag# = wp.min({s}[i] * speed#, {c})
    force = force * (1.0 - 0.1 * drag#) + wp.cross({v2}[i], {g}) * drag#
    heat# = wp.abs(force[1]) * drag# / (1.0 + speed#)
    energy = energy * 0.9 + heat#""",
)

_SCRIPT = """
import json, sys, time
import numpy as np
import {package} as wp

wp.init()
for name, value in {config!r}.items():
    setattr(wp.config, name, value)
dtypes = dict(s=float, v=wp.vec3, m=wp.mat33, n=int)
inputs = [
    wp.array(value, dtype=dtypes[name[0]]) if name[0] in dtypes
    else wp.vec3(*value) if name[0] == "g" else value
    for name, value in {inputs!r}.items()
]
out = wp.zeros({threads}, dtype=wp.vec4)
start = time.perf_counter()
from solver import forces
wp.launch(forces, dim={threads}, inputs=inputs, outputs=[out])
print(json.dumps(dict(seconds=time.perf_counter() - start, answer=out.numpy().tolist())))
"""


def generate(lines: int) -> str:
    """A kernel with a body of `lines` lines, and a tenth as many helpers, nested five deep."""
    rng = random.Random(0)
    width = lines // _LINES_FOR_A_HELPER // _LEVELS
    levels = [[f"model_{level}_{n}" for n in range(width)] for level in range(_LEVELS)]
    parts = []
    for level, names in enumerate(levels):
        for number, name in enumerate(names):
            below = levels[level - 1]
            body = (rng.choice(_BRANCHES) if level else _LEAVES[number % len(_LEAVES)]).format(
                c=_constant(rng),
                inner=below[number],
                other=rng.choice(below),
                leaf=rng.choice(levels[0]),
            )
            parts.append(f"@wp.func\ndef {name}(d: wp.vec3, k: float):\n    {body}\n")

    # The outermost helpers come first, so that every helper is used.
    callees = [name for names in reversed(levels) for name in names]
    body = ["i = wp.tid()", "force = wp.vec3(0.0, 0.0, 0.0)", "energy = float(0.0)"]
    calls = 0
    for number in range(lines // 5):
        passage = _PASSAGES[number % len(_PASSAGES)].replace("#", f"_{number}")
        names = {key: f"{key[0]}{rng.randrange(_COUNTS[key[0]])}" for key in [*_COUNTS, "v2"]}
        body.append(passage.format(c=_constant(rng), helper=callees[calls % len(callees)], **names))
        calls += "{helper}" in passage
    body.append("out[i] = wp.vec4(force[0], force[1], force[2], energy)")
    signature = "".join(f"    {name}: {_TYPES[name[0]]},\n" for name in _PARAMETERS)
    parts.append(
        f"@wp.kernel\ndef forces(\n{signature}    out: wp.array(dtype=wp.vec4),\n):\n"
        + "".join(f"    {text}\n" for text in body)
    )
    return "\n\n".join(parts)


def _constant(rng: random.Random) -> float:
    return round(rng.uniform(0.2, 0.9), 3)


def _inputs() -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    shapes = {"s": [_THREADS], "v": [_THREADS, 3], "m": [_THREADS, 3, 3], "k": [], "g": [3]}
    return {
        name: rng.integers(_THREADS, size=_THREADS)
        if name[0] == "n"
        else rng.uniform(0.1 if name[0] in "sk" else -1, 1, shapes[name[0]])
        for name in _PARAMETERS
    }


def _compile_and_run(lines: int) -> dict:
    """From importing the kernel's file to its first result, in a process with an empty cache."""
    # Treadle compiles no derivative until one is asked for, so Warp is spared its own.
    config = ENGINE.config | ({"enable_backward": False} if ENGINE.package == "warp" else {})
    inputs = {name: value.tolist() for name, value in _inputs().items()}
    script = _SCRIPT.format(package=ENGINE.package, config=config, inputs=inputs, threads=_THREADS)
    with tempfile.TemporaryDirectory(prefix="treadle-benchmarks-") as folder:
        Path(folder, "solver.py").write_text(f"import {ENGINE.package} as wp\n{generate(lines)}")
        Path(folder, "main.py").write_text(script)
        # A draft would leave the optimiser off the clock.
        settings = {"PYTHONDONTWRITEBYTECODE": "", "TREADLE_DRAFT_CODE": "0"}
        environment = os.environ | settings | ENGINE.environment(Path(folder))
        return report_of(Path(folder, "main.py"), env=environment)


@dataclass(frozen=True, kw_only=True)
class Compile(Workload):
    """A kernel of `size` lines. A larger one than usual is compared with the usual one."""

    packages: tuple[str, ...] = ("treadle", "warp")
    tolerance: Tolerance = Tolerance(error=2e-5)

    def prepare(self, size: int) -> Trial:
        runs = []

        def measure() -> float:
            runs.append(_compile_and_run(size))
            return runs[-1]["seconds"]

        def remark() -> str:
            if size <= _USUAL_LINES:
                return ""
            usual = min(_compile_and_run(_USUAL_LINES)["seconds"] for _ in range(2))
            ratio = min(run["seconds"] for run in runs) / usual
            return f"{ratio:.1f}× as long as {_USUAL_LINES} lines"

        return Trial(measure, lambda: [np.array(runs[-1]["answer"])], remark)

    def expected(self, size: int) -> Sequence[np.ndarray]:
        """Runs the same source as plain Python, on NumPy values."""
        wp = SimpleNamespace(
            **{name: getattr(np, name) for name in ("abs", "cos", "cross", "dot", "exp", "sin")},
            **dict.fromkeys(("func", "kernel"), lambda function: function),
            **dict.fromkeys(("vec3", "vec4", "mat33"), lambda *numbers: np.array(numbers)),
            array=lambda dtype: np.ndarray,
            clamp=np.clip,
            length=np.linalg.norm,
            max=max,
            min=min,
            normalize=lambda v: v / np.linalg.norm(v),
            sqrt=np.sqrt,
            tid=iter(range(_THREADS)).__next__,
        )
        scope, inputs, out = {"wp": wp}, _inputs(), np.zeros((_THREADS, 4))
        exec(generate(size), scope)
        for _ in range(_THREADS):
            scope["forces"](**inputs, out=out)
        return [out]


WORKLOADS = [
    Compile(
        name="compile",
        description="500 lines, 80 parameters, 50 nested helpers, with an empty cache",
        size=_USUAL_LINES,
        small_size=50,
    ),
    Compile(
        name="compile-tenfold",
        description="5,000 lines and 500 helpers",
        size=10 * _USUAL_LINES,
        small_size=50,
        packages=("treadle",),
    ),
]

if __name__ == "__main__":
    print(f"import treadle as wp\n\n\n{generate(int(sys.argv[1]))}", end="")
