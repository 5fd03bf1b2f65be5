"""MuJoCo Warp's renderer, which uses meshes, grouped trees and arrays of textures."""

import mujoco
import numpy as np

SIDE = 24
SCENE = """<mujoco>
  <asset>
    <mesh name="wedge" vertex="0 0 0  .5 0 0  0 .5 0  0 0 .5  .4 .4 .4"/>
    <texture name="checks" type="2d" builtin="checker" rgb1="1 0 0" rgb2="0 0 1"
      width="8" height="8"/>
    <material name="floor" texture="checks" texrepeat="2 2"/>
  </asset>
  <worldbody>
    <light pos="0 0 3"/>
    <camera pos="0 0 2" fovy="60" resolution="24 24"/>
    <geom type="plane" size="9 9 .1" material="floor"/>
    <geom size=".2" pos="-.6 0 .2"/>
    <body pos="0 0 .3"><freejoint/><geom type="mesh" mesh="wedge"/></body>
  </worldbody>
</mujoco>"""


def depths_by_the_c_engine(model, data):
    across = ((np.arange(SIDE) + 0.5) / SIDE * 2 - 1) * np.tan(np.radians(30))
    rays = [np.array([x, -y, -1]) for y in across for x in across]
    return [mujoco.mj_ray(model, data, data.cam_xpos[0], ray, None, True, -1, None) for ray in rays]


def test_depths_agree_with_the_c_engine_after_a_body_moves():
    import mujoco_warp as engine

    model = mujoco.MjModel.from_xml_string(SCENE)
    data, own_model = mujoco.MjData(model), engine.put_model(model)
    context = engine.create_render_context(
        model, nworld=2, render_rgb=True, render_depth=True, use_textures=True, use_shadows=True
    )
    data.qpos[:3] = 0.2, -0.4, 0.5
    mujoco.mj_forward(model, data)
    own_data = engine.put_data(model, data, nworld=2)
    engine.refit_bvh(own_model, own_data, context)
    engine.render(own_model, own_data, context)
    expected = depths_by_the_c_engine(model, data)
    assert min(expected) < 1.4
    np.testing.assert_allclose(context.depth_data.numpy(), [expected] * 2, atol=1e-4)
    reds, blues = (context.rgb_data.numpy() >> shift & 255 for shift in (16, 0))
    assert (reds > 2 * blues).mean() > 0.2 and (blues > 2 * reds).mean() > 0.2
