"""The default thread count, against made-up /proc and cgroup trees."""

import os

import pytest

from support.threads import run_script
from treadle._native import available_cores

pytestmark = pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs Linux")

V2 = "30 23 0:26 {} /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw\n"
V1 = "31 23 0:27 / /cg/{0} rw - cgroup cgroup rw,{0}\n"


def v1_quota(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": "100000"}


CASES = {
    "no files": (None, None, {}, None),
    "v2 without a quota": (V2.format("/"), "0::/", {"cg/cpu.max": "max 100000"}, None),
    "v2": (V2.format("/"), "0::/", {"cg/cpu.max": "100000 100000"}, 1),
    "a fraction of a core": (V2.format("/"), "0::/", {"cg/cpu.max": "1000 100000"}, 1),
    "fractions round up": (V2.format("/"), "0::/", {"cg/cpu.max": "100001 100000"}, 2),
    "more than there are": (V2.format("/"), "0::/", {"cg/cpu.max": f"{2**62} 1"}, None),
    "own group": (V2.format("/"), "0::/a/b", {"cg/a/b/cpu.max": "1 1"}, 1),
    "an ancestor": (V2.format("/"), "0::/a/b", {"cg/a/b/cpu.max": "9 1", "cg/a/cpu.max": "1 1"}, 1),
    "a sibling": (V2.format("/"), "0::/a/b", {"cg/a/c/cpu.max": "1 1"}, None),
    "a mounted subtree": (V2.format("/pod"), "0::/pod/a", {"cg/a/cpu.max": "1 1"}, 1),
    "a container's own mount": (V2.format("/pod"), "0::/pod", {"cg/cpu.max": "1 1"}, 1),
    "garbage": (V2.format("/"), "nonsense", {"cg/cpu.max": "lots 0"}, None),
    "v1": (
        V1.format("cpuset") + V1.format("cpu,cpuacct"),
        "3:cpuset:/other\n2:cpu,cpuacct:/job",
        v1_quota("cg/cpu,cpuacct/job", "100000"),
        1,
    ),
    "v1 without a quota": (V1.format("cpu"), "2:cpu:/", v1_quota("cg/cpu", "-1"), None),
    "v1's other controllers": (V1.format("cpuset"), "3:cpuset:/", v1_quota("cg/cpuset", "1"), None),
}


@pytest.mark.parametrize(("mounts", "groups", "files", "quota"), CASES.values(), ids=CASES)
def test_cgroup_quotas_cap_the_cores(tmp_path, mounts, groups, files, quota):
    for name, text in {"proc/self/mountinfo": mounts, "proc/self/cgroup": groups, **files}.items():
        if text is not None:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
    cores = len(os.sched_getaffinity(0))
    assert available_cores(str(tmp_path)) == min(cores, quota or cores)


def test_affinity_sets_the_default_thread_count(tmp_path):
    script = """
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        from treadle import config
        print(config.num_threads)
    """
    assert run_script(tmp_path, script, TREADLE_NUM_THREADS="") == "1\n"
