"""Textures, as structs that hold their settings and the array of their texels.

Being structs, they need nothing special to be arguments, members, elements or pytrees.
"""

import enum
import itertools
from typing import Any, ClassVar, NoReturn

from treadle._arrays import array, as_argument, copy
from treadle._arrays.memory import address_of
from treadle._devices.devices import Device, DeviceLike, get_device
from treadle._diagnostics import CompileError
from treadle._frontend.calls import Caller, intrinsic
from treadle._frontend.prelude import means_in_kernels
from treadle._geometry import texels
from treadle._geometry import texture_checks as checks
from treadle._geometry.texels import STORES, TexelLayout
from treadle._library.textures import (
    FLOAT,
    SIGNED,
    UNSIGNED,
    Texels,
    TextureAddressMode,
    TextureFilterMode,
)
from treadle._types import (
    pytrees,
)
from treadle._types.jax_values import refuse_tracer

__all__ = [
    "Texture",
    "Texture1D",
    "Texture2D",
    "Texture3D",
    "TextureAddressMode",
    "TextureFilterMode",
    "TextureResourceFlags",
]

_FORMATS: dict[Any, tuple[int, int]] = {
    dtype: ({"u": UNSIGNED, "i": SIGNED, "f": FLOAT}[dtype._numpy_.kind], 8 * dtype._size_)
    for dtype in checks.DTYPES
}
_DTYPES = {format: dtype for dtype, format in _FORMATS.items()}
_SETTINGS = tuple(name for name in Texels._fields_ if name not in STORES)  # type: ignore[attr-defined]
_CLAMP = TextureAddressMode.CLAMP
_NO_HARDWARE = "Treadle samples textures in software, so they have no CUDA {0}; {1}"


class TextureResourceFlags(enum.IntEnum):
    """How Warp may use a texture that it shares with OpenGL. Nothing in Treadle takes these."""

    NONE = 0
    READ_ONLY = 1
    WRITE_DISCARD = 2
    SURFACE_LDST = 4
    TEXTURE_GATHER = 8


@intrinsic
def _refuse_in_kernels(caller: Caller, *args: Any, **named: Any) -> NoReturn:
    raise CompileError("a kernel cannot make a texture", hint="pass one as an argument")


@means_in_kernels(_refuse_in_kernels)
class Texture(Texels):
    """A grid of texels that kernels read with `texture_sample`. Make one of its three subclasses.

    Args:
        data: An array whose shape ends in the width, and then perhaps in the channels. It is
            copied. Without it the texels are zeros, and the next five arguments describe them.
        width, height, depth: The number of texels along each axis.
        num_channels: 1, 2 or 4.
        dtype: float16, float32, or an integer type of 8, 16 or 32 bits. Those of 8 and 16 bits are
            sampled as fractions of their greatest value.
        filter_mode, mip_filter_mode: Between texels, and between mip levels. The default is
            `LINEAR`, but 32-bit integers can only have `CLOSEST`.
        address_mode: One mode, or a tuple with one for each axis.
        address_mode_u, address_mode_v, address_mode_w: These override it for one axis.
        normalized_coords: Whether an axis runs from 0 to 1, and not to its number of texels.
        num_mip_levels: How many levels to make from `data`, or 0 for all of them.
        device: Where the texture lives, and where the kernels that sample it must run.
        surface_access, cuda_array: For CUDA's texture hardware, which Treadle does not use.
    """

    key: ClassVar[str]
    _axes_: ClassVar[int] = 0
    _static_fields_ = _SETTINGS
    _is_optional_ = True  # A texture that is None, or a member that is not set, samples as zero.

    def __init__(
        self,
        ndim: int,
        data: Any = None,
        width: int = 0,
        height: int = 0,
        depth: int = 0,
        num_channels: int = 0,
        dtype: Any = None,
        filter_mode: int | None = None,
        address_mode: int | tuple[int, ...] = _CLAMP,
        address_mode_u: int | None = None,
        address_mode_v: int | None = None,
        address_mode_w: int | None = None,
        normalized_coords: bool = True,
        num_mip_levels: int = 1,
        mip_filter_mode: int | None = None,
        device: DeviceLike = None,
        surface_access: bool = False,
        cuda_array: int = 0,
    ) -> None:
        if ndim not in (1, 2, 3):
            raise ValueError(f"`ndim` must be 1, 2, or 3, not {ndim!r}")
        if type(self) is Texture:
            object.__setattr__(self, "__class__", _BY_AXES[ndim])
        device = get_device(device)
        if cuda_array:
            problem = _NO_HARDWARE.format("array to wrap", "pass the texels as `data`")
            raise (NotImplementedError if device.is_cuda else ValueError)(
                f"`cuda_array`: {problem}"
            )
        layout = checks.layout(ndim, data, TexelLayout(depth, height, width, num_channels, dtype))
        levels = checks.levels(num_mip_levels, layout)
        if levels > 1 and data is None:
            raise ValueError(
                "mip levels are made from `data`; pass it, or leave `num_mip_levels` at 1"
            )
        if levels > 1 and surface_access:
            raise ValueError("a mipmapped texture cannot have `surface_access`; leave it out")
        own = address_mode_u, address_mode_v, address_mode_w
        settings = {
            "width": layout.width,
            "height": layout.height,
            "depth": layout.depth,
            "num_channels": layout.channels,
            "num_mip_levels": levels,
            "filter_mode": checks.filter_mode("filter_mode", filter_mode, layout.dtype, True),
            "mip_filter_mode": checks.filter_mode(
                "mip_filter_mode", mip_filter_mode, layout.dtype, levels > 1
            ),
            "normalized_coords": bool(normalized_coords),
            **checks.address_modes(ndim, address_mode, own),
        }
        settings["_kind"], settings["_bits"] = _FORMATS[layout.dtype]
        storage = texels.allocate(layout, levels, device)
        vars(self).update(settings | dict.fromkeys(STORES) | {layout.store: storage})
        if data is not None:
            views = texels.levels_in(storage, layout, levels)
            texels.write(views[0], data)
            for fine, coarse in itertools.pairwise(views):
                texels.halve(fine, coarse, layout.dtype)

    def __init_subclass__(cls) -> None:
        cls.key = cls.__name__
        means_in_kernels(_refuse_in_kernels)(cls)
        pytrees.register(cls)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _SETTINGS and self._held() is not None and value != vars(self)[name]:
            raise AttributeError(f"a texture's `{name}` cannot change; make another texture")
        super().__setattr__(name, value)

    def _held(self) -> Any:
        return next((x for x in map(vars(self).get, STORES) if x is not None), None)

    def _storage(self) -> array:
        if (held := self._held()) is None:
            raise ValueError("the texture is empty, as a struct's is until it is set; assign one")
        refuse_tracer(held)
        return as_argument(held, STORES[self._layout().store])

    @property
    def ndim(self) -> int:
        """The number of axes: 1, 2 or 3."""
        return self._axes_

    @property
    def dtype(self) -> Any:
        """The type of one channel."""
        return _DTYPES.get((self._kind, self._bits))

    @property
    def device(self) -> Device:
        """Where the texels are."""
        return self._storage().device

    @property
    def is_mipmapped(self) -> bool:
        """Whether it has more than one level."""
        return bool(self.num_mip_levels > 1)

    @property
    def id(self) -> int:
        """A number that no other live texture has. Kernels take the texture itself."""
        return 0 if self._held() is None else address_of(self._storage()._memory)

    @property
    def cuda_array(self) -> NoReturn:
        """Raises: there is no such handle."""
        raise _no_handle("cuda_array")

    @property
    def cuda_texture(self) -> NoReturn:
        """Raises: there is no such handle."""
        raise _no_handle("cuda_texture")

    @property
    def cuda_surface(self) -> NoReturn:
        """Raises: there is no such handle."""
        raise _no_handle("cuda_surface")

    def copy_from(self, src: Any) -> None:
        """Set the texels from a texture or a contiguous array of the same shape and type."""
        level = self._level_to_copy("src", src)
        if not level._writable:
            raise ValueError(
                "the texels are a JAX array, which cannot change; make another texture, or fill "
                "this one as an in-out argument of a `jax_callable`"
            )
        if isinstance(src, Texture):
            copy(level, src._level_to_copy("dst", self))
        else:
            texels.write(level, src)

    def copy_to(self, dst: Any) -> None:
        """Put the texels in a texture or a contiguous array of the same shape and type."""
        level = self._level_to_copy("dst", dst)
        if isinstance(dst, Texture):
            dst.copy_from(self)
        else:
            texels.read(level, dst)

    def _layout(self) -> TexelLayout:
        return TexelLayout(self.depth, self.height, self.width, self.num_channels, self.dtype)

    def _level_to_copy(self, name: str, other: Any) -> array:
        storage, own = self._storage(), self._layout()
        if self.is_mipmapped:
            raise RuntimeError(
                "a mipmapped texture cannot be copied to or from, as its levels are immutable; "
                "make another from the data"
            )
        is_texture = isinstance(other, Texture)
        theirs = other._layout() if is_texture else texels.layout_of(name, other, self.ndim)
        if theirs != own:
            raise ValueError(
                f"incompatible {'shape' if theirs[:3] != own[:3] else 'data type'}: the texture "
                f"has {own.described(self.ndim)}, but `{name}` has "
                f"{theirs.described(other.ndim if is_texture else self.ndim)}"
            )
        checks.require_contiguous(name, other)
        return texels.levels_in(storage, own, 1)[0]

    def __del__(self) -> None:
        """Warp's programs may call this. The texels go when nothing holds them any more."""

    def __repr__(self) -> str:
        is_made = vars(self).get("_kind")
        contents = self._layout().described(self.ndim) if is_made else "no texels"
        return f"<{type(self).__name__} with {contents}>"


class Texture1D(Texture):
    """A row of texels. `data` has the shape (width,) or (width, channels). See `Texture`."""

    _axes_ = 1

    def __init__(
        self,
        data: Any = None,
        width: int = 0,
        num_channels: int = 0,
        dtype: Any = None,
        filter_mode: int | None = None,
        address_mode: int | tuple[int, ...] = _CLAMP,
        address_mode_u: int | None = None,
        normalized_coords: bool = True,
        num_mip_levels: int = 1,
        mip_filter_mode: int | None = None,
        device: DeviceLike = None,
        surface_access: bool = False,
        cuda_array: int = 0,
    ) -> None:
        Texture.__init__(ndim=1, **locals())


class Texture2D(Texture):
    """An image. `data` has the shape (height, width), and perhaps channels. See `Texture`."""

    _axes_ = 2

    def __init__(
        self,
        data: Any = None,
        width: int = 0,
        height: int = 0,
        num_channels: int = 0,
        dtype: Any = None,
        filter_mode: int | None = None,
        address_mode: int | tuple[int, ...] = _CLAMP,
        address_mode_u: int | None = None,
        address_mode_v: int | None = None,
        normalized_coords: bool = True,
        num_mip_levels: int = 1,
        mip_filter_mode: int | None = None,
        device: DeviceLike = None,
        surface_access: bool = False,
        cuda_array: int = 0,
    ) -> None:
        Texture.__init__(ndim=2, **locals())


class Texture3D(Texture):
    """A block. `data` has the shape (depth, height, width), and perhaps channels. See `Texture`."""

    _axes_ = 3

    def __init__(
        self,
        data: Any = None,
        width: int = 0,
        height: int = 0,
        depth: int = 0,
        num_channels: int = 0,
        dtype: Any = None,
        filter_mode: int | None = None,
        address_mode: int | tuple[int, ...] = _CLAMP,
        address_mode_u: int | None = None,
        address_mode_v: int | None = None,
        address_mode_w: int | None = None,
        normalized_coords: bool = True,
        num_mip_levels: int = 1,
        mip_filter_mode: int | None = None,
        device: DeviceLike = None,
        surface_access: bool = False,
        cuda_array: int = 0,
    ) -> None:
        Texture.__init__(ndim=3, **locals())


_BY_AXES = {1: Texture1D, 2: Texture2D, 3: Texture3D}


def _no_handle(name: str) -> NotImplementedError:
    remedy = "use `copy_to` and `copy_from` with an array"
    return NotImplementedError(_NO_HARDWARE.format(f"handle such as `{name}`", remedy))
