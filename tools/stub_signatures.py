"""Signatures for editors, of the builtins whose own say only `Any` or `*args`.

tools/write_stubs.py takes all others from the library, and checks these against it.
"""

_SQUARES = {"mat22": "vec2", "mat33": "vec3", "mat44": "vec4", "spatial_matrix": "spatial_vector"}
_INDICES = ["i: int", "i: int, j: int", "i: int, j: int, k: int", "i: int, j: int, k: int, l: int"]

_ATOMIC = [f"(arr: array[T, Any], {indices}, value: T) -> T" for indices in _INDICES]
_EXTREMUM = [
    "(a: Number, b: Number, *others: Number) -> Number",
    "(a: C, b: C | float, *others: C | float) -> C",
    "(a: float, b: C) -> C",
    "(a: Iterable[Number]) -> Number",
]
_SCATTER = [
    f"(a: Any, {indices}, value: Any, has_value: bool, atomic: bool = True) -> None"
    for indices in _INDICES
]

_SAMPLE = [
    f"(tex: Texture{axes}D, {point}, dtype: type[T], lod: float = -1.0) -> T"
    for axes, point in [
        (1, "u: float"),
        (2, "uv: vec2"),
        (2, "u: float, v: float"),
        (3, "uvw: vec3"),
        (3, "u: float, v: float, w: float"),
    ]
]

SIGNATURES = {
    "texture_sample": _SAMPLE,
    **{
        name: ["(query: BvhQueryTiled) -> tile[int]"]
        for name in """
            tile_bvh_query_next bvh_query_next_tiled tile_mesh_query_aabb_next
            mesh_query_aabb_next_tiled
        """.split()
    },
    "tid": ["() -> ThreadId"],
    "abs": ["(x: Number) -> Number", "(x: C) -> C"],
    **{
        x: ["(x: float) -> float", "(x: C) -> C"]
        for x in ("sqrt", "floor", "ceil", "trunc", "rint")
    },
    "min": _EXTREMUM,
    "max": _EXTREMUM,
    "where": ["(cond: object, value_if_true: T, value_if_false: T) -> T"],
    "cast": ["(a: object, dtype: type[T]) -> T"],
    "dot": ["(a: Flat[Number], b: Flat[Number]) -> Number"],
    "length_sq": ["(a: Flat[Number]) -> Number"],
    "transpose": ["(a: M) -> M"],
    "outer": [f"(a: {v}, b: {v}) -> {m}" for m, v in _SQUARES.items()]
    + ["(a: Vector, b: Vector) -> Any"],
    "skew": ["(vec: vec3) -> mat33"],
    "diag": [f"(vec: {v}) -> {m}" for m, v in _SQUARES.items()] + ["(vec: Vector) -> Any"],
    "get_diag": ["(mat: Matrix[T]) -> T"],
    "identity": [f"(n: Literal[{n}], dtype: type[float]) -> mat{n}{n}" for n in (2, 3, 4)]
    + ["(n: int, dtype: Any) -> Any"],
    "quat_identity": ["(dtype: Any = float32) -> quat"],
    "transform_identity": ["(dtype: Any = float32) -> transform"],
    "quaternion": ["(*args: Any, dtype: Any = None, **parts: Any) -> quat"],
    "transformation": [
        "(*args: Any, p: Any = None, q: Any = None, dtype: Any = None) -> transform"
    ],
    **{f"atomic_{x}": _ATOMIC for x in ("add", "sub", "min", "max", "and", "or", "xor", "exch")},
    "atomic_cas": [each.replace("value: T", "compare: T, value: T") for each in _ATOMIC],
    "tile_matmul": [
        "(a: Any, b: Any, alpha: float = 1, precision: str = 'default') -> Any",
        "(a: Any, b: Any, out: Any, alpha: float = 1, beta: float = 1, precision: str = 'default')"
        " -> None",
    ],
    "tile_scatter_masked": _SCATTER,
    "tile_scatter_add": _SCATTER,
}
