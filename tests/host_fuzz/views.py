"""Draws views of a program's arrays, and knows which elements each one covers."""

import random
from typing import NamedTuple

import numpy as np

from host_fuzz.programs import SIZE

LENGTHS = 24, 24, 12, 8, 6, 4


class Buffer(NamedTuple):
    flat: str  # An expression for all of it, along one axis.
    kind: str = "float"
    is_writable: bool = True
    features: frozenset = frozenset()


class View(NamedTuple):
    text: str
    buffer: Buffer
    cells: np.ndarray  # The position in the buffer of each element.
    features: frozenset

    def then(self, suffix, cells, *features):
        return View(self.text + suffix, self.buffer, cells, self.features | set(features))


def whole(buffer):
    return View(buffer.flat, buffer, np.arange(SIZE), buffer.features)


def races(read, written):
    """Whether one thread would read what another writes, if thread `i` takes element `i`."""
    shared = np.isin(read.cells, written.cells)
    return read.buffer == written.buffer and (read.cells != written.cells)[shared].any()


class Views:
    """`allowed` are the features to draw from, and `used` those of the statement in progress."""

    def __init__(self, seed, allowed, buffers):
        self.random, self.allowed, self.buffers = random.Random(seed), allowed, buffers
        self.used = set()

    def pick(self, options):
        return self.random.choice(list(options))

    def may(self, feature, probability=0.5):
        return feature in self.allowed and self.random.random() < probability

    def takes(self, feature, probability=0.5):
        """As `may`, and notes the feature if so."""
        if is_taken := self.may(feature, probability):
            self.used.add(feature)
        return is_taken

    def use(self, view):
        self.used |= view.features
        return view.text

    def source(self, kind="float", but=None):
        """Later arrays are likelier, so that statements form chains."""
        return self._recent([b for b in self.buffers if b.kind == kind and b != but])

    def target(self, kind="float"):
        return self._recent([b for b in self.buffers if b.kind == kind and b.is_writable])

    def _recent(self, buffers):
        return self.random.choices(buffers, range(2, len(buffers) + 2))[0]

    def sliced(self, view, *shape):
        """Slices of the leading axes, with those lengths."""
        for axis, length in enumerate(shape):
            size = view.cells.shape[axis]
            widest = min((size - 1) // (length - 1), 3) if length > 1 else 1
            step = self.random.randint(1, widest) if self.may("step") else 1
            span = (length - 1) * step + 1
            low = self.random.randint(0, size - span)
            if self.may("negative-step", 0.3):
                start, stop, step = low + span - 1, low - 1 if low else None, -step
            elif length == size:
                continue
            else:
                start, stop = low, low + span
            text = f"{start}:{'' if stop is None else stop}{'' if step == 1 else f':{step}'}"
            cells = view.cells[(slice(None),) * axis + (slice(start, stop, step),)]
            features = ["step"] * (abs(step) > 1) + ["negative-step"] * (step < 0)
            view = view.then(f"[{':, ' * axis}{text}]", cells, *features)
        return view

    def table(self, buffer, rows, columns):
        """All of the buffer, with two axes."""
        view = whole(buffer)
        if self.may("transpose"):
            cells = view.cells.reshape(columns, rows).T
            suffix = f".reshape(({columns}, {rows})).transpose()"
            return view.then(suffix, cells, "reshape", "transpose")
        cells = view.cells.reshape(rows, columns)
        return view.then(f".reshape(({rows}, {columns}))", cells, "reshape")

    def line(self, buffer, length):
        """A view with one axis."""
        view = whole(buffer)
        if length < SIZE and SIZE % length == 0 and self.may("reshape", 0.4):
            view, row = self.table(buffer, SIZE // length, length), self.pick(range(SIZE // length))
            view = view.then(f"[{row}]", view.cells[row])
        return self.sliced(view, length)

    def points(self, buffer, count=SIZE // 3):
        if buffer.flat.endswith(".view(float).flatten()"):
            view = View(buffer.flat.partition(".")[0], buffer, np.arange(SIZE // 3), frozenset())
        else:
            suffix = f".reshape(({SIZE // 3}, 3)).view(wp.vec3)"
            view = whole(buffer).then(suffix, np.arange(SIZE // 3), "vec3-view")
        return self.sliced(view, count)

    def input_for(self, written):
        """Floats that a launch can read while it writes that view, element by element."""
        if self.takes("same-array", 0.15):
            return written
        if self.may("partial-overlap", 0.4):
            for _ in range(8):
                view = self.line(written.buffer, len(written.cells))
                if view.text != written.text and not races(view, written):
                    self.used.add("partial-overlap")
                    return view
        return self.line(self.source(but=written.buffer), len(written.cells))
