import pytest

from support.oracle import load


def program_of(folder, body):
    source = (
        "@wp.func\ndef add(a: wp.array[float]): a[0] += 1.0\n"
        "@wp.func\ndef read(a: wp.array[float]): return a[0]\n"
        "@wp.kernel\ndef kernel(a: wp.array[float], b: wp.array[float], n: int):\n"
        "    i = wp.tid()\n    " + body.replace("\n", "\n    ")
    )
    return load(folder, source).kernel._program()


@pytest.mark.parametrize(
    ("body", "is_observed"),
    [
        ("a[0] += 1.0; b[0] = a[1]", True),
        ("a[0] += 1.0; a[1] = 0.0", True),
        ("b[0] = a[1]; a[0] += 1.0", False),
        ("a[0] += 1.0; b[0] = b[1]", False),
        ("add(a); b[0] = read(a)", True),
        ("b[0] = read(a); add(a)", False),
        ("if i > n: a[0] += 1.0\nelse: b[0] = a[0]", False),
        ("if i > n: a[0] += 1.0\nb[0] = a[0]", True),
        ("if i > n:\n  a[0] += 1.0\n  return\nb[0] = a[0]", False),
        ("if i > n:\n  if i < 9:\n    a[0] += 1.0\n    return\nb[0] = a[0]", False),
        ("for k in range(n):\n  b[0] = a[0]\n  a[0] += 1.0", True),
        ("for k in range(n):\n  b[0] = a[0]\n  if k > i:\n    a[0] += 1.0\n    break", False),
        ("for k in range(n):\n  if k > i:\n    a[0] += 1.0\n    continue\n  b[0] = a[0]", True),
        ("c = a if i > n else b\nc[0] += 1.0\nb[0] = a[0]", True),
    ],
)
def test_a_sum_is_observed_only_along_a_path_of_the_source(tmp_path, body, is_observed):
    assert program_of(tmp_path, body).observes(frozenset([0])) is is_observed


@pytest.mark.parametrize(
    ("body", "is_filled"),
    [
        ("a[i] = 1.0", True),
        ("if i > n: a[i] = 1.0\nelse: a[i] = 2.0", True),
        ("if i > n:\n  a[i] = 1.0\n  return\na[i] = 2.0", True),
        ("if i > n: a[i] = 1.0", False),
        ("if i > n: return\na[i] = 1.0", False),
        ("for k in range(n): a[i] = 1.0", False),
        ("a[i] = a[i] + 1.0", False),
        ("a[i] = read(a)", False),
        ("a[i] += 1.0", False),
        ("a[i // 2] = 1.0", False),
    ],
)
def test_an_output_is_filled_only_if_each_thread_must_store_its_element(tmp_path, body, is_filled):
    assert (0 in program_of(tmp_path, body).filled) is is_filled
