"""Text that is for reading."""


class Report(str):
    """A string that a prompt or a notebook shows as it would be printed, with no quotes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)
