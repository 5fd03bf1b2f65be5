"""Warp's settings, options and arguments that Treadle accepts, and that have no effect here.

Only `quiet` and `log_level` are read, by `_progress.py`, and `track_memory`, by `tracking.py`.

This is plain data and imports nothing, so any layer may read it.
"""

# The release of Warp whose interface Treadle follows.
WARP_VERSION = "1.20.1"

# Of `config`, with Warp's defaults. They tune its compilers, its logging or its debugging aids.
SETTINGS: dict[str, object] = {
    "cache_kernels": True,
    "compile_time_trace": False,
    "cpu_compiler_flags": None,
    "cuda_arch_suffix": None,
    "cuda_output": None,
    "default_grid_stride": True,
    "enable_graph_capture_module_load_by_default": True,
    "enable_mathdx_fft": True,
    "enable_mathdx_gemm": True,
    "enable_mathdx_solver": True,
    "enable_mempools_at_init": True,
    "enable_tiles_in_stack_memory": True,
    "enable_vector_component_overwrites": False,
    "enable_wide_array_access": True,
    "kernel_cache_dir": None,
    "launch_array_access_mode": 0,
    "legacy_cpu_linker": False,
    "line_directives": True,
    "lineinfo": False,
    "llvm_cuda": False,
    "load_module_max_workers": 0,
    "log_level": 20,
    "mode": "release",
    "optimization_level": None,
    "print_launches": False,
    "ptx_target_arch": None,
    "quiet": False,
    "track_memory": False,
    "use_precompiled_headers": True,
    "verbose": False,
    "verbose_warnings": False,
    "verify_autograd_array_access": False,
    "verify_cuda": False,
}

# These would change what a program means, so turning one on is an error.
SETTINGS_ALWAYS_OFF = ("enable_array_function_overrides", "legacy_scalar_return_types")

# Of a module, with Warp's defaults. Most tune its compilers.
MODULE_OPTIONS: dict[str, object] = {
    "block_dim": 256,
    "compile_time_trace": False,
    "cpu_compiler_flags": None,
    "cuda_output": None,
    "default_grid_stride": None,
    "deterministic_debug": False,
    "enable_mathdx_fft": None,
    "enable_mathdx_gemm": None,
    "enable_mathdx_solver": None,
    "extra_build_options": None,
    "fast_math": False,
    "lineinfo": False,
    "mode": None,
    "optimization_level": None,
    "strip_hash": False,
}

# Of the `kernel` decorator. They tune Warp's GPU code.
KERNEL_ARGUMENTS = (
    "cluster_dim",
    "cuda_max_registers",
    "enable_cuda_smem_spilling",
    "entry_point_abi",
    "grid_stride",
    "launch_bounds",
)
