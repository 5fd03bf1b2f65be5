"""The workloads. To add one, copy `saxpy.py`, list it here, and give it twins in the peers.

Kernels are written as a Warp user would write them, and are tuned to no engine. Each has a module
to itself, because Warp compiles a whole module at once.

A Numba twin does the same arithmetic in float32. Numba has no atomics on the CPU, so the twin of a
scatter does what its users do instead: it adds into a private copy for each thread, then merges.
The twins for JAX and Taichi are in `benchmarks.peers`.
"""

from benchmarks.workloads import (
    alchemi,
    compaction,
    compile_time,
    dot,
    fields,
    first_steps,
    gradients,
    histogram,
    humanoids,
    irregular,
    libraries,
    long_product,
    mandelbrot,
    mat33,
    meshes,
    mjx_rollouts,
    nbody,
    neighbours,
    overheads,
    particle_to_grid,
    permutation,
    pytorch,
    quaternions,
    recording,
    saxpy,
    scatter_sizes,
    scratch,
    shallow_water,
    sort_and_scan,
    sph,
    springs,
    stencil,
    tile_products,
    training,
    transcendental,
    whole_steps,
)

SECTIONS = {
    "compute": [
        saxpy.WORKLOAD,
        transcendental.WORKLOAD,
        nbody.WORKLOAD,
        mandelbrot.WORKLOAD,
        stencil.WORKLOAD,
        quaternions.WORKLOAD,
        mat33.WORKLOAD,
    ],
    "scatter": [
        dot.WORKLOAD,
        *histogram.WORKLOADS,
        springs.WORKLOAD,
        particle_to_grid.WORKLOAD,
        compaction.WORKLOAD,
    ],
    "scatter-sizes": scatter_sizes.WORKLOADS,
    "irregular": [
        *irregular.WORKLOADS,
        *tile_products.WORKLOADS,
        *neighbours.WORKLOADS,
        *sort_and_scan.WORKLOADS,
    ],
    "meshes": meshes.WORKLOADS,
    "large-mesh": [meshes.LARGE_BUILD],
    "simulation": [sph.WORKLOAD],
    "physics": [*humanoids.WORKLOADS, *mjx_rollouts.WORKLOADS],
    "first-step": first_steps.WORKLOADS,
    "libraries": libraries.WORKLOADS,
    "checking": [permutation.WORKLOAD],
    "gradient": gradients.WORKLOADS,
    "training": training.WORKLOADS,
    "long-gradient": long_product.WORKLOADS,
    "scratch": scratch.WORKLOADS,
    "overhead": overheads.WORKLOADS,
    "pytorch": pytorch.WORKLOADS,
    "whole-step": whole_steps.WORKLOADS,
    "recording": recording.WORKLOADS,
    "fields": [*fields.WORKLOADS, *shallow_water.WORKLOADS],
    "compiler": compile_time.WORKLOADS,
    "alchemi-first-step": alchemi.FIRST_STEPS,
    "alchemi": alchemi.WORKLOADS,  # Last, since the library turns on JAX's 64-bit types.
}
KERNEL_SECTIONS = ("compute", "scatter")
# One of each kind of kernel: those two sections, with only one of the histograms.
TWELVE = (
    *(workload.name for workload in SECTIONS["compute"]),
    *("dot", "histogram-64k", "springs", "particle-to-grid", "compaction"),
)
EIGHT = tuple(workload.name for workload in SECTIONS["training"])
COMPUTE_BOUND = ("transcendental", "nbody", "mandelbrot", "quaternions")
WORKLOADS = {workload.name: workload for section in SECTIONS.values() for workload in section}
