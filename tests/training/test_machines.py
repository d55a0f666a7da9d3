"""Containers and GPUs, played by files and by a CPU that claims to be more."""

import os
import re

import pytest

import cnnspec
from cnnspec import cgroups
from cnnspec.artifacts.folder import RECORD, RunFolder
from cnnspec.data.parallel import usable_cores
from cnnspec.runtime import startup
from cnnspec.runtime.backends import device as devices
from cnnspec.training.memory import require_room_on_gpus, usable_memory
from cnnspec.training.plan import make_plan
from cnnspec.training.reporter import Reporter
from cnnspec.training.request import Request
from cnnspec.training.train import begin, load_device
from tests.training.running import blobs

LARGE = "input 64x64x1; conv 256 3 relu; conv 256 3 relu; pool global avg; dense classes"
UNLIMITED = 2**63 - 4096


@pytest.fixture
def confine(tmp_path, monkeypatch):
    def confine(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(cgroups, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cgroups, "_MOUNT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    cgroups.cpu_quota.cache_clear()
    yield confine
    cgroups.cpu_quota.cache_clear()


def version_1(group, memory, quota):
    return {
        f"memory/{group}/memory.limit_in_bytes": memory,
        f"cpu/{group}/cpu.cfs_quota_us": quota,
        f"cpu/{group}/cpu.cfs_period_us": 100_000,
    }


def version_2(group, memory, quota):
    return {f"{group}/memory.max": memory, f"{group}/cpu.max": f"{quota} 100000"}


CONFINED = {
    "docker 2": ("0::/", version_2(".", 10**8, 250_000)),
    "docker 1": ("4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n0::/", version_1(".", 10**8, 250_000)),
    "slurm 2": (
        "0::/slurm/job/step",
        version_2("slurm", 10**9, 800_000)
        | version_2("slurm/job", 10**8, 300_000)
        | version_2("slurm/job/step", "max", "max"),
    ),
    "slurm 1": (
        "4:memory:/job/step\n3:cpuset:/other\n2:cpu:/job/step",
        version_1(".", UNLIMITED, -1)
        | version_1("other", 10**6, 100_000)
        | version_1("job", 10**8, 300_000)
        | version_1("job/step", UNLIMITED, -1),
    ),
}


@pytest.mark.parametrize(("membership", "files"), CONFINED.values(), ids=CONFINED)
def test_a_control_group_limits_the_memory_and_the_cores(confine, membership, files):
    confine(membership, files)
    assert (usable_memory(), usable_cores()) == (10**8, 3)
    with pytest.raises(cnnspec.RunError, match="this machine has 100"):
        make_plan(Request.of(LARGE, blobs(), {"batch": 64}))


def test_a_system_without_control_groups_or_affinity_has_the_whole_machine(confine, monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity")
    assert usable_cores() == os.cpu_count()
    assert usable_memory() == os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def device_with(**claims):
    device = devices.find_device()
    vars(device).update(claims)
    return device


def test_a_batch_far_beyond_the_gpus_memory_is_refused_before_the_run_is_recorded(tmp_path, monkeypatch):
    small = device_with(memory=10**8)
    monkeypatch.setattr(devices, "find_device", lambda: small)
    with pytest.raises(cnnspec.RunError, match=r"the GPU has 100.*at most \d+") as refusal:
        cnnspec.train(LARGE, blobs(), batch=32, out=tmp_path)
    assert not (tmp_path / RECORD).exists()
    network, advised = cnnspec.parse(LARGE, classes=3), int(re.findall(r"\d+", str(refusal.value))[-1])
    assert network.memory(advised) <= 10**8 < network.memory(advised + 1)
    require_room_on_gpus(network, 32, 10**8, gpus=8)


@pytest.mark.parametrize(("is_fast", "precision"), [(True, "mixed"), (False, "float32")])
def test_a_run_resumes_on_another_kind_of_device(tmp_path, is_fast, precision):
    request = Request.of(LARGE, blobs(), {})
    plan = make_plan(request)
    for claim in (is_fast, not is_fast):
        begun = begin(plan, request, RunFolder(tmp_path), device_with(has_fast_bfloat16=claim))
        assert begun.settings.precision == precision


def test_a_run_on_the_cpu_says_why_it_has_no_gpu(monkeypatch):
    reporter, notes = Reporter(), []
    reporter.note = notes.append
    monkeypatch.setattr(startup, "_jax_complaints", ["Unable to load cuDNN"])
    load_device(reporter)
    assert notes == ["JAX could not use the GPU: Unable to load cuDNN"]
