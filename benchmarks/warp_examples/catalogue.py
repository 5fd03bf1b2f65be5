"""Every example under `core`, `optim`, `interop` and `tile`: how to run it, or why it is not."""

from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

FOLDERS = "core", "optim", "interop", "tile"


@dataclass(frozen=True)
class Example:
    name: str
    """Its folder, and its file's name without `example_`."""
    arguments: str
    """Its command line, where `{steps}` stands for the number of steps."""
    state: str
    """The results, as paths from the script's globals. With none, they are the numbers printed."""
    step: str = "Example.step"
    """The functions that make up a step. With none, the whole script is its only step."""
    steps: int = 10
    """How many are timed."""
    tested_steps: int = 3
    attributes: dict[str, int] = field(default_factory=dict)
    """Set on the example before a step, to shorten one that has no option for that."""
    outliers: float = 0.0
    """The share of numbers that may differ, where rounding decides a hit or a contact."""

    @property
    def path(self) -> Path:
        folder, name = self.name.split("/")
        return examples_folder() / folder / f"example_{name}.py"

    def command_line(self, steps: int) -> list[str]:
        return self.arguments.format(steps=steps).split()


def examples_folder() -> Path:
    return Path(str(metadata.distribution("warp-lang").locate_file("warp/examples")))


_NO_STAGE = "--stage-path None"
_FRAMES = f"{_NO_STAGE} --num-frames {{steps}}"
_HEADLESS = "--headless --num-frames {steps}"
_CHECKPOINTS = "--headless --train-iters {steps} --num-frames 4 --segment-size 2"
_CHECKPOINTS += " --pressure-iterations 10"
_BOTH_WAYS = "Example.forward Example.backward"

_ALL = [
    Example("core/dem", _FRAMES, "example.x example.v", steps=2, tested_steps=1, outliers=0.01),
    Example(
        "core/fdtd_3d",
        "--headless --num-steps {steps}",
        "example.e_x example.e_y example.e_z example.h_y example.h_z",
    ),
    Example(
        "core/fft_poisson_navier_stokes_2d",
        "--headless --sim-substeps 1 --num-steps {steps}",
        "example.omega_curr example.psi",
        steps=6,
    ),
    Example("core/fluid", _HEADLESS, "example.rho0 example.u0 example.p0"),
    Example("core/graph_capture", _HEADLESS, "example.pixel_values"),
    Example("core/mesh", _FRAMES, "example.positions example.mesh.points", steps=100),
    Example("core/mesh_intersect", _NO_STAGE, "example.array_result", steps=6),
    Example(
        "core/nvdb", _FRAMES, "example.positions example.velocities", steps=100, outliers=0.001
    ),
    Example("core/raycast", "--headless", "example.pixels", "Example.render", steps=4),
    Example(
        "core/raymarch",
        "--headless --width 512 --height 256",
        "example.pixels",
        "Example.render",
        steps=4,
        outliers=0.003,
    ),
    Example("core/sample_mesh", _FRAMES, "example.points example.cdf", steps=100),
    Example(
        "core/sph",
        _FRAMES,
        "example.x example.v example.rho",
        steps=4,
        tested_steps=2,
        attributes={"sim_step_to_frame_ratio": 4},
        outliers=0.001,
    ),
    Example("core/torch", _HEADLESS, "example.xy", steps=100),
    Example("core/wave", _FRAMES, "example.sim_grid0 example.sim_verts", steps=100),
    Example(
        "optim/diffray",
        "--headless --height 256 --train-iters {steps}",
        "example.pixels example.target_pixels",
        tested_steps=1,  # Warp's gradient is wrong here, so later steps differ.
    ),
    Example(
        "optim/fluid_checkpoint",
        _CHECKPOINTS,
        "example.loss example.vx_arrays example.density_arrays",
        _BOTH_WAYS,
        steps=4,
        tested_steps=2,
    ),
    Example(
        "optim/fluid_checkpoint_custom_backward",
        _CHECKPOINTS,
        "example.loss example.vx_arrays example.density_arrays",
        _BOTH_WAYS,
        steps=4,
        tested_steps=2,
    ),
    Example("optim/implicit_projection", "--headless", "example.proj example.cp", "Example.run"),
    Example(
        "optim/navier_stokes_perturbation",
        "--headless --spin-up-steps 1 --lead-steps 1 --train-iters {steps}",
        "example.loss example.delta_omega",
        steps=4,
        tested_steps=2,
    ),
    Example("optim/particle_repulsion", _HEADLESS, "example.positions example.velocities"),
    Example("optim/quat_shape_align", "", "rmsd", "Example.fit"),
    Example("interop/jax_callable", "", "", ""),
    Example("interop/jax_kernel", "", "", ""),
    Example(
        "tile/tile_block_cholesky",
        "--headless -N {steps}",
        "warp_solver.L warp_solver.y",
        "BlockCholeskySolver.factorize BlockCholeskySolver.solve",
        steps=8,
    ),
    Example("tile/tile_cholesky", "--headless", "L_wp Y_wp", "wp.launch_tiled", steps=100),
    Example("tile/tile_matmul", "--headless", "C_wp", "wp.launch_tiled", steps=100),
    Example(
        "tile/tile_mcgp",
        "--headless --height 8 --sphere-resolution 16 --slices {steps}",
        "example.images",
        "Example.render",
        steps=5,
    ),
]
EXAMPLES = {example.name: example for example in _ALL}

_NEEDS_GPU = "it asks for a CUDA device"
LEFT_OUT = {
    "core/alloc_tracker": "Warp cannot pin memory without CUDA",
    "core/cupy": _NEEDS_GPU,
    "core/custom_allocator": _NEEDS_GPU,
    "core/render_opengl": "it opens a window",
    "core/spin_lock": _NEEDS_GPU,
    "core/work_queue": _NEEDS_GPU,
    "interop/cutile_neural_sdf": _NEEDS_GPU,
    "tile/tile_convolution": _NEEDS_GPU,
    "tile/tile_fft": _NEEDS_GPU,
    "tile/tile_filtering": _NEEDS_GPU,
    "tile/tile_mlp": _NEEDS_GPU,
    "tile/tile_nbody": _NEEDS_GPU,
    "tile/tile_stream_compaction": _NEEDS_GPU,
}
