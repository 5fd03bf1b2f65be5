"""Warp's renderers, by name only, since headless programs import this module too."""

from typing import NoReturn

__all__ = ["OpenGLRenderer", "UsdRenderer"]


def _refuse(name: str) -> NoReturn:
    raise NotImplementedError(
        f"`{name}` is not supported: Treadle does no rendering; run the program headless, or "
        "draw its arrays with another library"
    )


class OpenGLRenderer:
    """Not supported: making one is an error."""

    def __init__(self, *args: object, **keywords: object) -> None:
        _refuse("OpenGLRenderer")


class UsdRenderer:
    """Not supported: making one is an error."""

    def __init__(self, *args: object, **keywords: object) -> None:
        _refuse("UsdRenderer")
