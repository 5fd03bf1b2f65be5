"""Memory that another library has had, and that nothing refers to any more.

XLA and PyTorch let go of an array as soon as they have queued their last use of it, on streams
that we cannot know. Only a wait for the whole context shows that they are done, and that would
break a capture on another thread. So such memory is kept until much of it has gathered.
"""

import collections

from treadle import _native

_SHARE_OF_DEVICE = 16
# Each block counts for at least this many bytes, which bounds how many there are.
_SMALLEST_BLOCK = 1 << 16


class Quarantine:
    def __init__(self, device: _native.CudaDevice) -> None:
        self._device, self.limit = device, device.total_memory // _SHARE_OF_DEVICE
        # Finalisers run at any moment, so they take no lock, and only append.
        self._arrivals: collections.deque[tuple[object, int]] = collections.deque()
        self._owners: list[object] = []
        self._size = 0

    def add(self, owner: object, size: int) -> None:
        self._arrivals.append((owner, max(size, _SMALLEST_BLOCK)))

    def release(self, is_needed: bool = False) -> bool:
        """Lets go of it all, if it is over the limit or `is_needed`. Tells whether it did."""
        while self._arrivals:
            try:
                owner, size = self._arrivals.popleft()
            except IndexError:  # Another thread has got there first.
                break
            self._owners.append(owner)
            self._size += size
        if not self._owners or not (is_needed or self._size > self.limit):
            return False
        # What other threads add during the wait may be in use after it.
        owners, size, self._owners, self._size = self._owners, self._size, [], 0
        is_idle = False
        try:
            is_idle = self._device.try_to_drain_context()
        finally:
            if not is_idle:
                self._owners += owners
                self._size += size
        return is_idle
