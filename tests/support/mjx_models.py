"""MJX's own models, and states of them for both MJX and MuJoCo's C engine."""

from pathlib import Path

import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

HUMANOID = "humanoid/humanoid.xml"
STATE = "time qpos qvel act ctrl qfrc_applied xfrc_applied qacc_warmstart".split()


def load(name):
    model = mujoco.MjModel.from_xml_path(str(Path(mjx.__file__).parent / "test_data" / name))
    # Some allow one iteration, after which the engines have no reason to agree.
    model.opt.iterations, model.opt.ls_iterations = 50, 50
    return model


def start_of(model):
    data = mujoco.MjData(model)
    if model.nkey:
        mujoco.mj_resetDataKeyframe(model, data, 0)
    return data


def for_mjx(model, data, worlds=1):
    made = mjx.make_data(model, impl="warp", naconmax=32 * worlds, njmax=128)
    state = {name: jnp.array(getattr(data, name), np.float32) for name in STATE}
    return mjx.put_model(model, impl="warp"), made.replace(**state)
