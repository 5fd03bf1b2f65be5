"""All that a program can launch. The set is fixed, so that programs share their compile time.

Thread `i` touches only element `i` of what it writes, unless the write is atomic.
"""

import treadle as wp

Floats, Ints, Points = wp.array[float], wp.array[int], wp.array[wp.vec3]


@wp.struct
class Body:
    mass: float
    tag: int
    speed: float


@wp.struct
class Spring:
    stiffness: float
    shift: int
    rest: Floats
    length: Floats


@wp.struct
class Search:
    grid: wp.uint64
    points: Points


def ramp(count, start):
    """A list of distinct floats."""
    return [start - 0.0625 * i for i in range(count)]


@wp.kernel
def mix(a: Floats, b: Floats, s: float, out: Floats):
    i = wp.tid()
    out[i] = a[i] * s + b[i] / (1.0 + a[i] * a[i])


@wp.kernel
def relax(a: Floats, s: float, out: Floats):
    """The second line sees the first one's store if `a` is `out`."""
    i = wp.tid()
    out[i] = 0.75 * out[i] + s * a[i]
    out[i] = out[i] - a[i] / (2.0 + a[i] * a[i])


@wp.kernel
def shear(a: wp.array2d[float], out: wp.array2d[float]):
    i, j = wp.tid()
    out[i, j] = 0.5 * out[i, j] + a[i, j] * (0.25 + 0.125 * float(i - j))


# In these three, thread `j` keeps to column `j`, so `row` may be any row of `table`.


@wp.kernel
def to_row(table: wp.array2d[float], row: Floats):
    j = wp.tid()
    row[j] = 0.5 * row[j] + 0.25 * table[0, j] * table[1, j]


@wp.kernel
def from_row(table: wp.array2d[float], row: Floats):
    j = wp.tid()
    table[0, j] = 0.5 * table[0, j] + 0.25 * row[j] * table[1, j]
    table[1, j] = 0.75 * table[1, j] - 0.5 * row[j]


@wp.kernel
def exchange(table: wp.array2d[float], row: Floats):
    j = wp.tid()
    row[j] = 0.5 * row[j] + 0.25 * table[0, j] * table[1, j]
    table[1, j] = 0.75 * table[1, j] - 0.5 * table[0, j]


@wp.kernel
def turn(a: Points, out: Points):
    i = wp.tid()
    out[i] = 0.5 * out[i] + wp.cross(a[i], wp.vec3(0.5, -0.25, 0.75))


@wp.kernel
def scatter(a: Floats, cells: Ints, out: Floats):
    i = wp.tid()
    wp.atomic_add(out, ((cells[i] + i) & 255) % out.shape[0], 0.375 * a[i])


@wp.kernel
def energy(a: Floats, out: Floats):
    i = wp.tid()
    wp.atomic_add(out, 0, a[i] * a[i] * 0.125 + a[i])


@wp.kernel
def pull(spring: Spring):
    i = wp.tid()
    rest = spring.rest[(i + spring.shift) % spring.rest.shape[0]]
    spring.length[i] = 0.5 * spring.length[i] + spring.stiffness * rest


# These two change signs and low bits only, so that a float stays finite.


@wp.kernel
def flip32(bits: wp.array[wp.uint32]):
    i = wp.tid()
    bits[i] = bits[i] ^ wp.uint32(0x80000155)


@wp.kernel
def flip64(bits: wp.array[wp.uint64]):
    i = wp.tid()
    bits[i] = bits[i] ^ ((bits[i] >> wp.uint64(40)) & wp.uint64(0xFFFF)) ^ wp.uint64(1 << 63)


# Each other type of element has a kernel that mixes floats into it, and one that does the reverse.


@wp.kernel
def to_int(a: Floats, out: Ints):
    i = wp.tid()
    out[i] = (3 * out[i] + int(wp.clamp(a[i], -9.0, 9.0) * 16.0)) & 1023


@wp.kernel
def from_int(a: Ints, out: Floats):
    i = wp.tid()
    out[i] = 0.75 * out[i] + float(a[i] & 1023) / 1024.0


@wp.kernel
def to_double(a: Floats, out: wp.array[wp.float64]):
    i = wp.tid()
    out[i] = out[i] * wp.float64(0.5) + wp.float64(a[i]) / wp.float64(3.0)


@wp.kernel
def from_double(a: wp.array[wp.float64], out: Floats):
    """It magnifies the digits that a float32 would have lost."""
    i = wp.tid()
    lost = a[i] - wp.float64(float(a[i]))
    out[i] = 0.75 * out[i] + float(a[i]) + float(int(lost * wp.float64(2.0**32)) & 15) / 64.0


@wp.kernel
def to_long(a: Floats, out: wp.array[wp.int64]):
    i = wp.tid()
    out[i] = (out[i] >> wp.int64(1)) + (wp.int64(wp.clamp(a[i], -9.0, 9.0) * 16.0) << wp.int64(33))


@wp.kernel
def from_long(a: wp.array[wp.int64], out: Floats):
    i = wp.tid()
    out[i] = 0.75 * out[i] + float((a[i] ^ (a[i] >> wp.int64(32))) & wp.int64(1023)) / 1024.0


@wp.kernel
def to_pair(a: Floats, out: wp.array[wp.vec2ui]):
    i = wp.tid()
    n = wp.uint32(wp.min(wp.abs(a[i]), 9.0) * 4096.0)
    out[i] = wp.vec2ui(out[i][1] + n, out[i][0] ^ n)


@wp.kernel
def from_pair(a: wp.array[wp.vec2ui], out: Floats):
    i = wp.tid()
    n = a[i][0] + wp.uint32(3) * a[i][1] + (a[i][1] >> wp.uint32(24))
    out[i] = 0.75 * out[i] + float(n & wp.uint32(1023)) / 1024.0


@wp.kernel
def to_body(a: Floats, out: wp.array[Body]):
    i = wp.tid()
    old = out[i]
    out[i] = Body(0.5 * old.mass + a[i], old.tag + i, old.speed - 0.25 * a[i])


@wp.kernel
def from_body(a: wp.array[Body], out: Floats):
    i = wp.tid()
    out[i] = 0.75 * out[i] + a[i].mass + a[i].speed * float(a[i].tag & 7) / 8.0


@wp.kernel
def count_positive(a: Floats, count: Ints):
    n = int(0)
    for i in range(a.shape[0]):
        n += int(a[i] > 0.0)
    count[0] = n


@wp.kernel
def count_down(count: Ints):
    count[0] = count[0] - 1


@wp.func
def crowding(grid: wp.uint64, points: Points, i: int):
    """Every candidate counts, however far off, so the sum shows which build the query saw."""
    total = float(0.0)
    for j in wp.hash_grid_query(grid, points[i], 0.5):
        total += (0.125 + 0.03125 * float(j)) / (1.0 + wp.length_sq(points[j] - points[i]))
    return total


@wp.kernel
def query(grid: wp.uint64, points: Points, out: Floats):
    i = wp.tid()
    out[i] = 0.5 * out[i] + crowding(grid, points, i)


@wp.kernel
def query_struct(search: Search, out: Floats):
    i = wp.tid()
    out[i] = 0.5 * out[i] + crowding(search.grid, search.points, i)


@wp.kernel
def query_each(grids: wp.array[wp.uint64], points: Points, out: Floats):
    i = wp.tid()
    out[i] = 0.5 * out[i] + crowding(grids[i % grids.shape[0]], points, i)
