"""A CPU quota, in the files as Linux shows them."""

import os

import pytest

from cautio.numerics.cores import core_count


def first_version(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("groups", "files", "count"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "1000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "9900000 100000"}, 64),
        ("0::/", {"cpu.max": ""}, 64),
        ("0::/pod/a:b", {"pod/cpu.max": "400000 100000", "pod/a:b/cpu.max": "max 100000"}, 4),
        ("0::/pod/own", {"pod/cpu.max": "400000 100000", "pod/own/cpu.max": "150000 50000"}, 3),
        ("4:cpu,cpuacct:/docker/own\n0::/", first_version("cpu", 200000), 2),
        ("4:cpu:/own\n3:cpuset:/", first_version("cpu", -1) | first_version("cpu/own", 300000), 3),
        ("4:cpu:/\n3:cpuset:/other", first_version("cpu/other", 100000), 64),
        (None, {}, 64),
    ],
)
def test_the_count_obeys_the_quota(tmp_path, monkeypatch, groups, files, count):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {*range(64)}, raising=False)
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert core_count(tmp_path) == count
