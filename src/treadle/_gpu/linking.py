"""Makes a native plan from a blueprint and its PTX. No driver is needed before it is launched."""

from typing import Any, Protocol

from treadle import _native


class Compiled(Protocol):
    @property
    def key(self) -> str: ...
    @property
    def blueprint(self) -> Any: ...
    @property
    def ptx(self) -> bytes: ...


_plans: dict[str, _native.CudaPlan] = {}


def link(executable: Compiled) -> _native.CudaPlan:
    """Equal executables share a plan, so that the driver compiles and holds their code once."""
    if executable.key not in _plans:
        _plans.setdefault(executable.key, make_plan(executable.blueprint, executable.ptx))
    return _plans[executable.key]


def make_plan(blueprint: Any, ptx: bytes) -> _native.CudaPlan:
    return _native.CudaPlan(
        name=blueprint["name"],
        rank=blueprint["rank"],
        batch_axes=blueprint["batch_axes"],
        first_thread=blueprint["first_thread"],
        sites=[_native.Site(*site) for site in blueprint["sites"]],
        ptx=ptx,
        arguments=blueprint["arguments"],
        words=[tuple(word) for word in blueprint["words"]],
        scratch=blueprint["scratch"],
        steps=[
            ("", step["bytes"], 0, [step["zero"]])
            if "zero" in step
            else (step["entry"], step["blocks"], step["threads"], step["parameters"])
            for step in blueprint["steps"]
        ],
        handles=blueprint["handles"],
    )
