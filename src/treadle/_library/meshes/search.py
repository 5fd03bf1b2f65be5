"""The two ways through a tree. Each takes its tests as functions of a *probe*, such as a ray."""

import math
from typing import Any

from treadle._frontend import InOut, builtin
from treadle._library.arrays import zeros
from treadle._library.meshes.layout import (
    DEEPEST,
    END,
    LINK,
    box_in,
    children,
    faces_of,
    first_slot,
    fixed_corners,
    run_of,
    slot_after,
)
from treadle._library.primitives import lane_min, max, prefetch, where
from treadle._types import float32, int32, struct, uint32

NO_FACE = -1
# In place of a link. Slot 0 is unused, and slot 1 is no left child.
_NEXT, _DONE = 0, 1
# Lanes part once they have disagreed this often at nodes with over this share of the items.
_MOST_QUARRELS, _LARGE_SHARE = 2, 64
# Apart, a lane puts faces by, so that more lanes have one when they are tested. It keeps up to this
# many, and waits up to this many steps if it has found nothing yet to prune by.
_MOST_WAITING, _PATIENCE = 4, 4


@struct
class Walk:
    """A place in a walk from left to right. It needs no stack, so a query can be kept anywhere."""

    slot: int32
    stop: int32


@builtin
def walk_from(tree: Any, root: Any, is_possible: Any) -> Any:
    slot = first_slot(tree, root)
    stop = slot_after(slot, tree.slots[uint32(slot)][END])
    return Walk(where(is_possible & (tree.count > 0), slot, stop), stop)


@builtin
def next_item(slots: Any, walk: InOut[Any], probe: Any, touches: Any) -> Any:
    """The next item whose box passes `touches(probe, low, high)`, or -1."""
    item = int32(-1)
    while (item < 0) & (walk.slot != walk.stop):
        slot = slots[uint32(walk.slot)]
        link, is_touched = slot[LINK], touches(probe, *box_in(slot))
        item = where(is_touched, ~link, item)
        walk.slot = where(is_touched & (link > 0), link, slot_after(walk.slot, slot[END]))
    return where(item < 0, -1, item)


@struct
class _Best:
    score: float32
    face: int32


@builtin
def _consider(best: InOut[Any], mesh: Any, face: Any, probe: Any, of_face: Any) -> None:
    score = of_face(probe, *fixed_corners(mesh, face))
    is_better = (score < best.score) | ((score == best.score) & (face < best.face))
    best = where(is_better, _Best(score, face), best)


@builtin
def _bound(best: Any, takes_any: Any) -> Any:
    return where(takes_any & (best.face != NO_FACE), math.nan, best.score)


@builtin
def _in_any_lane(condition: Any) -> Any:
    return lane_min(int32(not condition)) == 0


@builtin
def _prefetched(mesh: Any, link: Any) -> Any:
    """Most of a search's time goes on cache misses, so each starts before the boxes are tested."""
    return where(link < 0, link, prefetch(mesh.slots, max(link, 0)))


@builtin
def _prefetched_with_face(mesh: Any, link: Any) -> Any:
    return where(link < 0, ~prefetch(faces_of(mesh), max(~link, 0)), _prefetched(mesh, link))


@builtin
def _together(best: InOut[Any], mesh: Any, start: Any, probe: Any, tests: Any, stack: Any) -> Any:
    """Searches with all lanes at the same node, so that each load serves them all.

    They go wherever any of them needs to. They give up if they want to go different ways high in
    the tree, and the result says whether they finished.
    """
    (of_box, of_face, takes_any), (links, scores), (link, count) = tests, stack, start
    depth, quarrels = uint32(0), int32(0)
    while (link != _DONE) & (quarrels < _MOST_QUARRELS):
        bound = _bound(best, takes_any)
        if link > _DONE:
            left, right = children(mesh.slots, link)
            to_left = _prefetched_with_face(mesh, left[LINK])
            to_right = _prefetched_with_face(mesh, right[LINK])
            left_score, right_score = of_box(probe, *box_in(left)), of_box(probe, *box_in(right))
            has_left, has_right = left_score <= bound, right_score <= bound
            prefers_left = has_left & ~(right_score < left_score)
            goes_left, needs_right = _in_any_lane(prefers_left), _in_any_lane(has_right)
            if right[END] - left[END] > count // _LARGE_SHARE:
                quarrels += int32(goes_left & _in_any_lane(has_right & ~prefers_left))
            link = where(goes_left, to_left, where(needs_right, to_right, _NEXT))
            links[depth] = where(goes_left, to_right, to_left)
            scores[depth] = where(goes_left, right_score, left_score)
            depth += uint32(needs_right & _in_any_lane(has_left))
        else:
            _consider(best, mesh, ~link, probe, of_face)
            link, bound = int32(_NEXT), _bound(best, takes_any)
        while (link == _NEXT) & (depth > 0):
            depth -= 1
            if _in_any_lane(scores[depth] <= bound):
                # This shows that the lanes have one link, unless they are in different trees.
                link = lane_min(links[depth])
                quarrels = where(_in_any_lane(link != links[depth]), _MOST_QUARRELS, quarrels)
        link = where(link == _NEXT, _DONE, link)
    return link == _DONE


@builtin
def _apart(best: InOut[Any], mesh: Any, link: Any, probe: Any, tests: Any, stack: Any) -> None:
    """Each lane goes its own way, nearer child first."""
    (of_box, of_face, takes_any), (links, scores), depth = tests, stack, uint32(0)
    waiting, count, steps = zeros(_MOST_WAITING, int32), uint32(0), uint32(0)
    while (link != _DONE) | (count > 0):
        bound = _bound(best, takes_any)
        if link > _DONE:
            left, right = children(mesh.slots, link)
            to_left, to_right = _prefetched(mesh, left[LINK]), _prefetched(mesh, right[LINK])
            left_score, right_score = of_box(probe, *box_in(left)), of_box(probe, *box_in(right))
            has_left, has_right = left_score <= bound, right_score <= bound
            goes_left = has_left & ~(right_score < left_score)
            link = where(goes_left, to_left, where(has_right, to_right, _NEXT))
            links[depth] = where(goes_left, to_right, to_left)
            scores[depth] = where(goes_left, right_score, left_score)
            depth += uint32(has_left & has_right)
        if link < 0:
            waiting[count] = prefetch(faces_of(mesh), ~link)
            link, count = int32(_NEXT), count + 1
        if link == _NEXT:
            link = int32(_DONE)
            if depth > 0:
                depth -= 1
                link = where(scores[depth] <= bound, links[depth], _NEXT)
        steps += 1
        is_impatient = (count > 0) & (best.face == NO_FACE) & (steps % _PATIENCE == 0)
        if _in_any_lane((count == _MOST_WAITING) | is_impatient) | ~_in_any_lane(link != _DONE):
            while count > 0:
                count -= 1
                _consider(best, mesh, waiting[count], probe, of_face)


@builtin
def best_face(
    mesh: Any, root: Any, probe: Any, limit: Any, of_box: Any, of_face: Any, takes_any: Any
) -> Any:
    """The face whose score is least and under `limit`, and that score. Ties go to the lowest face.

    `of_face(probe, a, b, c)` gives a score, or NaN. `of_box(probe, low, high)` gives NaN or a score
    that no face in the box is under. So the result depends on neither the tree nor the route.
    """
    stack, tests = (zeros(DEEPEST, int32), zeros(DEEPEST, float32)), (of_box, of_face, takes_any)
    best, number = _Best(limit, NO_FACE), first_slot(mesh, root)
    top = mesh.slots[uint32(number)]
    link, (first, last) = where(mesh.count > 0, top[LINK], _DONE), run_of(number, top[END])
    if not _together(best, mesh, (link, last - first), probe, tests, stack):
        _apart(best, mesh, link, probe, tests, stack)
    return best.face, best.score
