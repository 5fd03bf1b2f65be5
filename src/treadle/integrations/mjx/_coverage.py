"""Which fields and features of a model have derivatives."""

from collections.abc import Iterator
from typing import Any

from treadle.integrations.mjx._library import collision_driver, maths, types

# A step reads these, and leaves them as they are.
CONTROLS = frozenset(
    {"ctrl", "qfrc_applied", "xfrc_applied", "mocap_pos", "mocap_quat", "userdata"}
)
# It computes every other field of its data from those, and these.
STATE = frozenset({"qpos", "qvel", "act", "time"})

PARAMETERS = frozenset(
    {
        "actuator_biasprm",
        "actuator_gainprm",
        "body_inertia",
        "body_ipos",
        "body_mass",
        "dof_armature",
        "dof_damping",
        "dof_frictionloss",
        "geom_friction",
        "jnt_stiffness",
        "opt__gravity",
        "pair_friction",
        "tendon_damping",
        "tendon_frictionloss",
        "tendon_stiffness",
    }
)

_MOST_DOFS = 256  # The solver's Hessian must fit in a tile.
_COUNTED_FEATURES = {
    "has_sdf_geom": "signed distance fields",
    "ncap": "the friction of tendons on what they wrap",
    "nflex": "flexes",
    "nhistory": "delays",
    "nplastic": "plasticity",
    "nplugin": "plugins",
}
# Their values come from iterations, from rays or from the user's own code.
_UNDIFFERENTIATED_SENSORS = "GEOMDIST GEOMNORMAL GEOMFROMTO RANGEFINDER TACTILE USER".split()


def is_scratch(name: str) -> bool:
    """A step writes these before it reads them, and they are most of its data."""
    return name.startswith(("contact__", "efc__")) or name in ("nacon", "ncollision")


def missing_features(model: Any) -> Iterator[str]:
    """Those that the model has, and that have no derivative."""
    options, own = model.opt, model._impl
    if options.integrator == types.IntegratorType.DISCRETE:
        yield "the `discrete` integrator"
    for flag in (types.EnableBit.SLEEP, types.EnableBit.SPECULATIVE, types.EnableBit.IPC):
        if options.enableflags & flag:
            yield f"the `{flag.name.lower()}` flag"
    if model.nv > _MOST_DOFS:
        yield f"more than {_MOST_DOFS} degrees of freedom"
    if options._impl.noslip_iterations:
        yield "`noslip_iterations`"
    for name, feature in _COUNTED_FEATURES.items():
        if getattr(own if hasattr(own, name) else model, name):
            yield feature
    if own.is_sparse and types.EqType.TENDON in model.eq_type:
        yield "an equality of tendons in a sparse model"
    for name in _UNDIFFERENTIATED_SENSORS:
        if types.SensorType[name] in model.sensor_type:
            yield f"the {name.lower()} sensor"
    for first, second in collision_driver._collision_table_pairs(model)[0]:
        if own.geom_pair_type_count[maths.upper_trid_index(len(types.GeomType), first, second)]:
            yield f"contact between the geom types {first.name.lower()} and {second.name.lower()}"
