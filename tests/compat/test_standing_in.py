"""`as_warp` and `python -m treadle.run`. Each changes a whole process, so each test has its own."""

import subprocess
import sys

import pytest

from support.threads import run_script

PROGRAM = """
import sys
import warp as wp
from neighbour import SCALE

@wp.kernel
def fill(out: wp.array[int]):
    out[wp.tid()] = SCALE * wp.tid()

if __name__ == "__main__":
    out = wp.zeros(3, int)
    wp.launch(fill, 3, [out])
    print(wp.__name__, out, sys.argv[1:])
    sys.exit(7)
"""


def run(folder, *arguments):
    command = [sys.executable, "-m", "treadle.run", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


def test_warp_and_its_public_submodules_are_treadles_own(tmp_path):
    script = """
        import sys
        import pytest
        import treadle

        treadle.as_warp()
        finders = list(sys.meta_path)
        treadle.as_warp()
        assert sys.meta_path == finders

        import warp.config
        import warp.jax_experimental.ffi
        from warp.types import vector

        assert warp is treadle and vector is treadle.types.vector
        for name in ("config", "types", "jax_experimental", "jax_experimental.ffi"):
            module = sys.modules[f"warp.{name}"]
            assert module is sys.modules[f"treadle.{name}"]
            assert module.__spec__.name == f"treadle.{name}"
        assert not {"jax", "llvmlite", "torch"} & set(sys.modules)

        with pytest.raises(ModuleNotFoundError, match="does not support sparse matrices"):
            import warp.sparse
        with pytest.raises(ImportError, match="does not support Fabric arrays"):
            from warp import fabricarray
        with pytest.raises(ModuleNotFoundError, match="private to Warp"):
            import warp._types
        with pytest.raises(ModuleNotFoundError, match="warp.nonsense"):
            import warp.nonsense
        print("done")
    """
    assert run_script(tmp_path, script) == "done\n"


def test_the_private_names_that_libraries_use(tmp_path):
    script = """
        import treadle

        treadle.as_warp()
        import warp as wp
        from warp._src import context, types

        assert type(wp.array[float]).__name__ == "_ArrayAnnotation"
        assert types.type_is_float(types.type_scalar_type(wp.vec3))

        @wp.kernel
        def idle():
            pass

        with wp.Tape() as tape:
            assert context.runtime.tape is tape
            context.runtime.tape = None
            wp.launch(idle, 1)
            vars(context.runtime)["tape"] = tape
            wp.launch(idle, 2)
        print(context.runtime.tape, [launch[1] for launch in tape.launches])
    """
    assert run_script(tmp_path, script) == "None [(2,)]\n"


def test_it_is_too_late_once_another_warp_is_imported(tmp_path):
    (tmp_path / "warp.py").write_text("")
    script = """
        import sys, treadle, warp
        try:
            treadle.as_warp()
        except RuntimeError as error:
            print(error, sys.modules["warp"] is warp)
    """
    output = run_script(tmp_path, script)
    assert "imported already" in output and output.endswith("True\n")


@pytest.mark.parametrize(
    ("folder", "start"), [("", ["app/program.py"]), ("app", ["-m", "program"])]
)
def test_a_program_gets_its_arguments_its_neighbours_and_its_exit_status(tmp_path, folder, start):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/program.py").write_text(PROGRAM)
    (tmp_path / "app/neighbour.py").write_text("import warp\nSCALE = warp.constant(2)")
    result = run(tmp_path / folder, *start, "-h", "a b")
    assert (result.stdout, result.stderr) == ("treadle [0 2 4] ['-h', 'a b']\n", "")
    assert result.returncode == 7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "usage:"), (["-m"], "usage:"), (["absent.py"], "there is no file 'absent.py'")],
)
def test_a_bad_command_line_is_explained(tmp_path, arguments, message):
    result = run(tmp_path, *arguments)
    assert result.returncode == 2 and message in result.stderr


def test_what_newton_needs_of_the_host(tmp_path):
    script = """
        import ctypes
        import numpy as np
        import pytest
        import treadle

        treadle.as_warp()
        import warp as wp
        from warp._src.thirdparty.appdirs import user_cache_dir

        assert user_cache_dir("name", "author").endswith("/name")
        core, result = wp._src.context.runtime.core, wp.transform()
        pose = wp.transform((1, 2, 3), wp.quat_rpy(0.1, 0.2, 0.3))
        core.wp_builtin_mul_transformf_transformf(pose, pose, ctypes.byref(result))
        assert result == pose * pose
        with pytest.raises(TypeError, match="does not fit a vec2f"):
            core.wp_builtin_transform_inverse_transformf(pose, ctypes.byref(wp.vec2()))
        assert not hasattr(core, "wp_builtin_unknown_vec3f")

        with pytest.warns(RuntimeWarning, match="does not fit in int32"):
            assert wp.array(np.array([2**32 + 5]), dtype=int).list() == [5]
        assert wp.array(np.array([]), dtype=int, ndim=2).shape == (0, 0)
        assert wp.empty((2, 3), ndim=2).shape == (2, 3)

        class ForeignEnum:
            __members__ = {}
            __index__ = lambda self: 7

        @wp.func
        def twice(x: int):
            return 2 * x

        assert twice(ForeignEnum()) == 2 * wp.int32(ForeignEnum()) == 14
        assert twice.input_types == {"x": wp.int32}
    """
    run_script(tmp_path, script)
