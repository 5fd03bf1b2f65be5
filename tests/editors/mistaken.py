"""A type checker must flag each line that names an error, and no other. This is never run."""

import treadle as wp


@wp.func
def half(x: float) -> float:
    return 0.5 * x


@wp.kernel
def wrong(
    x: wp.array[wp.vec3],
    image: wp.array2d[float],
    m: wp.mat33,
    counts: wp.array[int],
    out: wp.array[float],
) -> None:
    i = wp.tid()
    out[i] = wp.lenght(x[i])  # attr-defined
    out[i] = wp.dot(x[i])  # call-arg
    out[i] = wp.sin(1.0, 2.0)  # call-arg
    out[i] = half(1.0, 2.0)  # call-arg
    out[i] = wp.exp(x[i])  # arg-type
    out[i] = x[i]  # assignment
    out[i] = x[i].w  # attr-defined
    out[i] = image[i]  # assignment
    x[i] = image[i, i]  # assignment
    counts[i] = 0.5  # assignment
    x[i] = wp.vec3(1.0, 2.0)  # call-overload
    x[i] = x[i] * x[i]  # operator
    x[i] = x[i] + 1.0  # operator
    x[i] = m * wp.vec2()  # operator
    x[i] = wp.quat_rotate(x[i], x[i])  # arg-type
    wp.atomic_add(out, 1.0)  # call-overload


wp.launch(wrong, dims=3)  # call-arg
wp.launch(half, 3)  # arg-type
