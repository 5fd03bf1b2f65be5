"""What a program may contain, besides launches on whole arrays of floats and integers."""

FEATURES = {
    "full": "`wp.full` and `wp.ones`",
    "empty": "`wp.empty`, which is then written",
    "clone": "`wp.clone`",
    "from-data": "`wp.array` of a list",
    "fill": "`fill_` and `zero_`",
    "assign": "`assign` of a list",
    "numpy-assign": "`assign` of a NumPy array, which the program then changes",
    "numpy-argument": "a launch on a NumPy array, which the program then changes",
    "outside-array": "an array that was made before the program, and is only read",
    "copy": "`wp.copy`, with offsets and a count",
    "overlapping-copy": "a copy within one array",
    "step": "a slice with a step",
    "negative-step": "a slice that runs backwards",
    "reshape": "`reshape`, and its rows",
    "transpose": "`transpose`",
    "vec3-view": "floats seen as `vec3`, and the reverse",
    "int-view": "floats seen as `int32` or `uint32`",
    "uint64-view": "`vec2ui` seen as `uint64`",
    "float64": "a temporary of `float64`",
    "int64": "a temporary of `int64`",
    "struct-array": "an array of structs with float and integer fields",
    "struct-argument": "a struct of arrays and numbers",
    "same-array": "a launch that reads and writes one array through two parameters",
    "partial-overlap": "a launch that writes a view of an array, and reads another view of it",
    "row-overlap": "a launch on an array and one of its rows",
    "read-back": "a kernel that reads through one parameter after a store through another",
    "overlapping-stores": "a kernel that writes both an array and its row",
    "atomic": "atomic sums",
    "scalar": "the parameter `dt`, which JAX traces",
    "scalar-arithmetic": "`+`, `-`, `*` and `/` of `dt`",
    "scalar-in-struct": "`dt`, or arithmetic of it, as a field",
    "operator": "the arithmetic of arrays",
    "scalar-in-operator": "`dt`, or arithmetic of it, as an operand of an array",
    "sum": "`array_sum` and `array_inner`",
    "scan": "`array_scan`",
    "sort": "`radix_sort_pairs` of integers",
    "float-sort": "`radix_sort_pairs` with floats for keys",
    "grid": "a `HashGrid` that the program builds",
    "grid-in-block": "such a grid, made in a branch, a loop, a graph or a tape",
    "rebuild": "another build of that grid",
    "outside-grid": "a `HashGrid` that was built before the program",
    "id-in-struct": "a grid's id in a struct",
    "id-in-array": "grids' ids in an array",
    "branch": "`capture_if`",
    "loop": "`capture_while`",
    "inner-graph": "a graph that the program captures and launches",
    "inner-tape": "a tape in the program, whose gradient is a result",
    "x64": "JAX's 64-bit types are on",
}

# A derivative through one of these may be refused.
NOT_DIFFERENTIABLE = frozenset(
    {"int-view", "uint64-view", "float-sort", "overlapping-stores", "inner-graph", "inner-tape"}
)
# A replay reads a NumPy array afresh, and a capture cannot begin inside another.
NOT_CAPTURABLE = frozenset({"numpy-assign", "numpy-argument", "inner-graph"})
# The derivative of such a kernel reads back its own sums, which a GPU cannot keep in order.
DIFFERENTIABLE_ON_CPU_ONLY = frozenset({"read-back"})
CONTROL_FLOW = frozenset({"branch", "loop"})
