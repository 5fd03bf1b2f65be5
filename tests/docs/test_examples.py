"""Every Python block of the manual runs, and prints what its page shows."""

import pytest

from docs import examples
from docs.pages import PAGES, ROOT, Page
from support import standin

ON_CUDA = "docs/cuda.md"
# `make test-versions`, `make test-mujoco` and `make test-torch` run these.
ELSEWHERE = "docs/older-jax.md", "docs/mjx.md", "docs/pytorch.md"
ON_THE_CPU = [
    page for page in PAGES if page.blocks("python") and page.name not in (ON_CUDA, *ELSEWHERE)
]


@pytest.mark.parametrize("page", ON_THE_CPU, ids=str)
def test_a_page_runs(page, tmp_path, update):
    if faults := examples.faults(page, tmp_path, update):
        pytest.fail("\n\n".join(faults), pytrace=False)


def test_the_page_on_cuda_runs_on_the_stand_in(tmp_path, update):
    with standin.driver_visible():
        assert not examples.faults(Page(ROOT / ON_CUDA), tmp_path, update)


def test_the_page_on_older_jax_is_run_by_the_group_that_has_one():
    assert "tests/docs/on_older_jax.py" in (ROOT / "Makefile").read_text()


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_every_block_is_of_a_kind_that_is_checked(page):
    has_run = False
    for block in page.blocks():
        kind, has_run = (block.language, *block.marks), has_run or block.language == "python"
        assert kind in {("python",), ("sh",), ("text",), ("text", "diagram")} or (
            has_run and kind in {("text", "timings"), ("llvm",), ("asm",)}
        ), f"{page}:{block.start}"


def page_of(folder, *blocks):
    path = folder / "page.md"
    path.write_text("".join(f"```{kind}\n{text}\n```\n\n" for kind, text in blocks))
    return Page(path)


@pytest.mark.parametrize(
    ("code", "kind", "right", "wrong"),
    [
        ("print(1 + 1)", "text", "2", "3"),
        ("print('a\\nb\\nc')", "text", "a\n…", "b\n…"),
        ("print('sum 1.25 ms')", "text timings", "sum   980 µs", "product 1.25 ms"),
        ("1 / 0", "text", "ZeroDivisionError: …", "…"),
        ("print('%1 = fmul <8 x float> %a')", "llvm", "fmul <8 x float> …", "fmul <4 x float> …"),
        ("print('  vmulps %ymm0, %ymm1')", "asm", "vmulps %ymm2\n…", "vaddps %ymm0, %ymm1"),
    ],
)
def test_wrong_output_is_noticed(tmp_path, code, kind, right, wrong):
    assert not examples.faults(page_of(tmp_path, ("python", code), (kind, right)), tmp_path)
    assert examples.faults(page_of(tmp_path, ("python", code), (kind, wrong)), tmp_path)


@pytest.mark.parametrize("code", ["assert 1 == 2", "print(1)  # 2", "def broken(:"])
def test_a_failing_block_is_noticed(tmp_path, code):
    assert examples.faults(page_of(tmp_path, ("python", code)), tmp_path, update=True)


def test_updating_renews_outputs_but_keeps_an_error_that_has_gone(tmp_path):
    blocks = [("python", "x = 6\nprint(x, x, sep='\\n')"), ("text", "5"), ("python", "print(x)")]
    page = page_of(tmp_path, *blocks, ("text", "NameError: no x"))
    assert len(examples.faults(page, tmp_path, update=True)) == 1
    assert [x.text for x in Page(page.path).blocks("text")] == ["6\n6\n", "NameError: no x\n"]
