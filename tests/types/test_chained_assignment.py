"""In Python as in a kernel, assigning to a part of a part changes the whole."""

import treadle as wp


def test_rows_and_slices():
    m, v = wp.mat22(1, 2, 3, 4), wp.vec4()
    m[0][1] = 9.0
    m[1].x += 4.0
    m[:, 1][1] = 5.0
    v[1:][:2] = 6.0, 7.0
    assert (m, v) == (wp.mat22(1, 9, 7, 5), wp.vec4(0, 6, 7, 0))


def test_the_parts_of_a_transformation():
    poses = [wp.transform()]
    poses[0].p[0], poses[0].q.w = 3.0, -1.0
    assert poses[0] == (3, 0, 0, 0, 0, 0, -1)


def test_a_part_that_has_a_name_is_a_copy():
    m, pose = wp.mat22(), wp.transform()
    row, position, rows = m[0], pose.p, [m[0], *m]
    row[0] = position.x = rows[0][0] = rows[1][0] = 1.0
    (kept := m[1])[0] = 2.0
    assert (m, pose, kept) == (wp.mat22(), wp.transform(), (2, 0))
