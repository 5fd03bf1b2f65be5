"""`launch` and its kin, which either run a kernel or hand it to whatever is recording."""

from treadle._launch.functions import get_suggested_block_size, launch, launch_beside, launch_tiled
from treadle._launch.recorded import Launch

__all__ = ["Launch", "get_suggested_block_size", "launch", "launch_beside", "launch_tiled"]
