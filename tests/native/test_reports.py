"""Failed checks and prints, and the plans that the runner refuses."""

import gc
import weakref

import numpy as np
import pytest

from support.native_code import make_plan, thread_entry, words
from support.probes import counter
from support.threads import run_script, using_threads
from treadle._native import Plan, Sink, Site, Step


def checker(rank=1):
    """Prints site 1 for each thread, then fails with site 0 if the thread's flag is set."""
    body = f"""
      store i64 %i, ptr %values
      %second = getelementptr i64, ptr %values, i64 1
      store i64 %w{rank + 1}, ptr %second
      %printer = load ptr, ptr %print
      call void %printer(ptr %worker, i64 1)
      %flag_at = getelementptr i8, ptr %p{rank}, i64 %i
      %flag = load i8, ptr %flag_at
      %bad = icmp ne i8 %flag, 0
      br i1 %bad, label %fail, label %fine
    fail:
      store i64 0, ptr %site
      store i64 %i, ptr %thread
      ret i32 1
    fine:
    """
    return thread_entry(body, rank + 2)


def run(check, flags, printed="", value=0, **options):
    flags = np.asarray(flags, np.int8)
    sites = [check, Site("", printed, "i")]
    plan = make_plan(checker(flags.ndim), rank=flags.ndim, sites=sites, cost=1e3, **options)
    plan.run(words(*flags.shape, flags, value))


@pytest.mark.parametrize(
    ("letter", "value", "text"),
    [
        ("i", -5, "-5"),
        ("u", -1, str(2**64 - 1)),
        ("f", 0.1, "0.1"),
        ("f", 1e20, "1e+20"),
        ("f", -float("inf"), "-inf"),
        ("f", -float("nan"), "nan"),
        ("b", 1, "True"),
        ("b", 0, "False"),
    ],
)
def test_a_failure_raises_its_site_with_the_values(letter, value, text):
    with pytest.raises(ZeroDivisionError) as raised:
        run(Site("ZeroDivisionError", "{{é}} {1} at {0}", "i" + letter), [0, 0, 1], value=value)
    assert str(raised.value) == f"{{é}} {text} at 2"


@pytest.mark.parametrize(
    ("where", "batch_axes", "text"),
    [
        ((3,), 0, "3"),
        ((1, 2), 0, "(1, 2)"),
        ((3, 1), 1, "1 of batch member 3"),
        ((0, 3, 1, 2), 2, "(1, 2) of batch member (0, 3)"),
    ],
)
def test_a_failure_names_its_thread(where, batch_axes, text):
    flags = np.zeros((4, 5, 6, 7)[: len(where)])
    flags[where] = 1
    with pytest.raises(IndexError) as raised:
        run(Site("IndexError", "{thread}", ""), flags, batch_axes=batch_axes)
    assert str(raised.value) == text


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_the_first_failure_wins_and_prints_stop_there(threads, capfd):
    rng = np.random.default_rng(0)
    with using_threads(threads):
        for first in rng.integers(0, 5000, 20):
            flags = rng.random(5000) < 0.01
            flags[:first], flags[first] = False, True
            with pytest.raises(IndexError, match=f"^{first}$"):
                run(Site("IndexError", "{thread}", ""), flags, "{0} ")
            assert capfd.readouterr().out.split() == [str(i) for i in range(first + 1)]


def test_prints_come_in_thread_order(capfd):
    with using_threads(7):
        run(Site("IndexError", "", ""), np.zeros(20_000), "{0}\n")
    assert capfd.readouterr().out.split() == [str(i) for i in range(20_000)]


def test_prints_keep_their_place_among_pythons(tmp_path):
    script = """
        from support.native_code import make_plan, thread_entry, words
        from treadle._native import Site

        entry = thread_entry("%f = load ptr, ptr %print\\ncall void %f(ptr %worker, i64 0)")
        print("before")
        make_plan(entry, sites=[Site("", "during\\n", "")]).run(words(1))
        print("after")
    """
    assert run_script(tmp_path, script, PYTHONUNBUFFERED="").split() == [
        "before",
        "during",
        "after",
    ]


def test_a_failure_skips_later_steps():
    flags, entry = np.array([1, 0, 0, 0, 0, 0, 0, 0], np.int8), checker()
    steps = [Step(entry.address, 1, 1, 0, []), Step(counter().address, 1, 1, 0, [])]
    plan = Plan("two", 1, 0, steps, [Site("IndexError", "", ""), Site("", "", "")], None)
    with pytest.raises(IndexError):
        plan.run(words(1, flags, 0))
    assert flags[0] == 1


def test_a_plan_keeps_its_code_alive_and_no_longer():
    class Code:
        pass

    code = Code()
    alive, plan = weakref.ref(code), Plan("empty", 1, 0, [], [], code)
    del code
    gc.collect()
    assert alive()
    del plan
    assert not alive()


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: Site("len", "", ""), "builtin exception"),
        (lambda: Site("IndexError", "{1}", "i"), "has no format"),
        (lambda: Site("IndexError", "{name}", ""), "has no format"),
        (lambda: Site("", "a { b", ""), "unmatched"),
        (lambda: Site("", "a } b", ""), "unmatched"),
        (lambda: Site("", "", "x"), "i, u, f and b"),
        (lambda: Site("", "", "i" * 41), "more letters"),
        (lambda: Sink("f128", "f64", "add", 1), "'f128' is no type"),
        (lambda: Sink("i32", "i32", "mul", 1), "'mul' is no update"),
        (lambda: Step(0, 1, 1, 0, []), "`entry`"),
        (lambda: make_plan(counter(), granule=0), "`granule`"),
        (lambda: make_plan(counter(), cost=float("nan")), "`cost`"),
        (lambda: make_plan(counter(), rank=13), "`rank`"),
        (lambda: make_plan(counter(), batch_axes=2), "`batch_axes`"),
        (lambda: make_plan(counter(), serial_axes=2), "`serial_axes`"),
        (lambda: make_plan(counter(), rank=2).run(words(1)), "`words`"),
        (lambda: make_plan(counter()).run(words(2**31, 0)), "extent"),
    ],
)
def test_a_malformed_plan_is_refused(make, complaint):
    with pytest.raises(ValueError, match=complaint):
        make()
