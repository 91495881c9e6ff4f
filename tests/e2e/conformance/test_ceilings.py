"""Conformance: the ceilings that hold with no cgroup. tests/guest has those that need one."""

import os
import signal
import subprocess

import pytest

from containers import IN_GUEST
from harness import (
    AS_ROOT,
    GUESTS,
    GVISOR,
    HOG_OVERHEAD,
    MICROVM,
    NAMESPACES,
    NO_NAMESPACES,
    NATIVE,
    REFUSED,
    SANDLOCK,
    UID,
    child_named,
    listed,
    processes_with,
    succeeded,
    wait_for,
)

pytestmark = pytest.mark.usefixtures("backend", "no_cgroup")


@pytest.mark.sample_on(GVISOR)
def test_open_files(box):
    assert box.hog("files", 100, flags=["--max-open-files", 32])[0] == str(32 - 3)
    assert box.hog("files", 100, flags=["--max-open-files", 128])[0] == "100"


def test_file_size(box):
    assert box.hog("write", 100, "file", flags=["--max-file-size-bytes", "64K"])[0] == f"signal {signal.SIGXFSZ.value}"
    assert (box.project / "file").stat().st_size == 64 << 10
    assert box.hog("write", 100, "file", flags=["--max-file-size-bytes", "100K"])[0] == "100"


@pytest.mark.parametrize("kind", ["processes", "threads"])
@pytest.mark.parametrize("network", [[], ["--allow-host=a.test"]], ids=["closed", "proxied"])
def test_pids_count_the_sandbox_and_nothing_else_of_the_users(box, kind, network):
    if box.cannot([NATIVE], "max_pids: it needs a cgroup", "--max-pids", 10):
        return
    if kind == "threads" and box.declares([SANDLOCK], "leaves out threads", "--max-pids", 10):
        return
    for _ in range(12):
        box.start("sleep", "60")
    assert box.hog(kind, 30, flags=["--max-pids", 10, *network])[0] == str(10 - HOG_OVERHEAD)
    assert box.hog(kind, 30, flags=["--max-pids", 30 + HOG_OVERHEAD, *network])[0] == "30"


def test_no_cap_on_processes_comes_unasked(box):
    assert box.hog("processes", 100)[0] == "100"


@pytest.mark.sample_on(GVISOR)
def test_a_fork_storm_is_contained(box):
    if box.cannot([NATIVE], "max_pids: it needs a cgroup", "--max-pids", 20):
        return
    assert box.hog("storm", 7, flags=["--max-pids", 20])[0] == str(20 - HOG_OVERHEAD + 1)
    assert box.hog("storm", 5, flags=["--max-pids", 100])[0] == "32"
    assert processes_with(str(box.prefix / "helpers/hog")) == []


def test_cpu_seconds_hold_each_process_and_are_reported_as_partial(box):
    if box.cannot([GVISOR], "does not hold a child to RLIMIT_CPU", "--max-cpu-seconds", 1):
        return
    output, report, _ = box.hog("cpu", 20000, flags=["--max-cpu-seconds", 1])
    assert output == "signal 9" and report["domain.resource.state"] == "observe_only"
    assert any("each process alone" in text for text in listed(report, "limitation", "detail"))
    output, report, _ = box.hog("cpu", 200, flags=["--max-cpu-seconds", 5])
    waited = report.get("resource.waited_cpu_milliseconds")
    assert output == "200" and (waited is None if box.backend in GUESTS else int(waited) >= 190)
    assert "resource.cpu_milliseconds" not in report and "resource.peak_memory_bytes" not in report


def test_all_private_directories_share_one_size_limit(box):
    if box.cannot(NO_NAMESPACES, "the scratch is a plain directory", "--max-tmp-bytes", "1M"):
        return
    hog = box.prefix / "helpers/hog"
    script = f"for dir in /tmp /dev/shm ~ /var/tmp .; do {hog} write 400 $dir/file; done"
    sizes = list(map(int, box.ok(script, flags=["--read", hog, "--max-tmp-bytes", "1M"]).split()))
    if box.declares(GUESTS, "each alone", "--max-tmp-bytes", "1M"):
        sizes = box.ok(script.replace("400", "2000"), flags=["--read", hog, "--max-tmp-bytes", "1M"]).split()
        assert all(1024 - 64 < int(size) <= 1024 for size in sizes[:4]) and sizes[4] == "2000"
        return
    assert sizes[:2] == [400, 400] and 1024 - 64 < sum(sizes[:4]) <= 1024 and sizes[4] == 400
    assert box.ok(script, flags=["--read", hog, "--max-tmp-bytes", "2M"]).split() == ["400"] * 5
    assert int(box.hog("create", 1000, "/tmp", flags=["--max-tmp-bytes", "256K"])[0]) < 1000
    assert box.hog("create", 1000, "/tmp", flags=["--max-tmp-bytes", "2M"])[0] == "1000"


def test_private_directories_have_a_size_limit_by_default(box):
    if box.declares(NO_NAMESPACES, "no size limit"):
        return
    blocks, size = map(int, box.ok("stat -fc '%b %S' /tmp").split())
    assert 0 < blocks * size <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2


def test_no_limit_can_be_raised_from_inside(box):
    limits = {"n": ("open-files=50", 50), "f": ("file-size-bytes=1M", 2048), "t": ("cpu-seconds=1m", 60)}
    if box.backend in NAMESPACES:
        limits["p"] = ("pids=40", 40 + {GVISOR: 1, MICROVM: -1}.get(box.backend, 0))
    if box.backend == GVISOR:
        del limits["t"]
    flags, each = [f"--max-{flag}" for flag, _ in limits.values()], f"for limit in {' '.join(limits)}; do"
    shown = box.ok(f"{each} ulimit -S -$limit; ulimit -H -$limit; done", flags=flags).split()
    assert shown == [str(value) for _, value in limits.values() for _ in range(2)]
    script = f"{each} ulimit -$limit 3000 2>/dev/null && echo $limit; done; true"
    assert (box.ok(script, flags=flags), box.ok(script).split()) == ("", list(limits))


def test_a_limit_that_is_lower_already_stays(box):
    command = box.command("sh", "-c", "ulimit -Hn", flags=["--max-open-files", 5000])
    assert succeeded(box.bare("prlimit", "--nofile=200:300", *command)) == "300\n"


def test_the_callers_own_file_size_limit_stays_and_is_not_taken_for_the_ceiling(box):
    command = box.command("dd", "if=/dev/zero", "of=file", "bs=1M", "count=20", flags=["--max-file-size-bytes=1G"])
    result = box.bare("prlimit", "--fsize=100000:", *command)
    assert ((box.project / "file").stat().st_size, result.stderr) == (100000, "")


@pytest.mark.sample_on(GVISOR)
def test_a_child_has_the_grace_even_if_the_program_ends_at_once(box):
    box.write("job", "trap 'sleep 0.3; echo cleaned; exit' TERM; sleep 60 & wait")
    result = box.sh("sh job; echo done", flags=["--max-wall-clock-seconds", 15 if IN_GUEST else 2])
    assert (result.returncode, result.stdout) == (124, "cleaned\n")


@pytest.mark.slow
def test_the_wall_clock_asks_every_process_to_end_and_then_kills(box):
    word = f"marker-{box.base.name}"
    script = f"""
        setsid sh -c 'trap "echo grandchild >>told; exit" TERM; while :; do sleep 0.1; done' {word} &
        trap 'echo program >>told' TERM
        while :; do sleep 0.1; done"""
    result, report = box.reported("sh", "-c", script, flags=["--max-wall-clock-seconds", "2s"])
    assert result.returncode == 124 and sorted((box.project / "told").read_text().split()) == ["grandchild", "program"]
    assert "max_wall_clock_seconds was reached" in result.stderr and processes_with(word) == []
    assert (report["resource.ended_by"], report["domain.resource.claim"]) == ("max_wall_clock_seconds", "detected")


@pytest.mark.slow
def test_the_wall_clock_gives_124_only_when_it_ran_out(box):
    assert box.sh("trap 'exit 0' TERM; kill -STOP $$", flags=["--max-wall-clock-seconds", 2]).returncode == 124
    result = box.sh("exit 3", flags=["--max-wall-clock-seconds", "10m"])
    assert (result.returncode, result.stderr) == (3, "")


@pytest.mark.parametrize("script, status", [("exec sleep 987", 124), ("read line", 0)], ids=["late", "in-time"])
@pytest.mark.slow
def test_the_wall_clock_runs_while_the_supervisor_is_stopped(box, script, status):
    command = box.command("sh", "-c", f"echo; {script}", flags=["--max-wall-clock-seconds", 3])
    process = box.start(*command, stdin=subprocess.PIPE)
    process.stdout.readline()
    process.send_signal(signal.SIGSTOP)
    process.stdin.write("\n"), process.stdin.flush()
    wait_for(lambda: not child_named(process.pid, "aasm-watchdog") and not child_named(process.pid, "aasm-launch"))
    process.send_signal(signal.SIGCONT)
    assert process.wait() == status


def test_the_sandbox_does_not_outlive_its_watchdog(box):
    process = box.start(*box.command("sh", "-c", "echo; sleep 60", flags=["--max-wall-clock-seconds", "1h"]))
    process.stdout.readline()
    wait_for(lambda: child_named(process.pid, "aasm-watchdog"))
    os.kill(child_named(process.pid, "aasm-watchdog"), signal.SIGKILL)
    assert "degraded" in process.communicate()[1] and process.returncode == 137


def test_a_ceiling_is_named_only_on_the_kernels_word_and_is_never_a_decision(box):
    flags = ["--max-file-size-bytes", "1K", "--max-open-files", 20]
    result, report = box.reported("dd", "if=/dev/zero", "of=file", "count=9", flags=flags)
    assert result.returncode == 128 + signal.SIGXFSZ and "max_file_size_bytes was reached" in result.stderr
    assert (report["resource.ended_by"], report["domain.resource.claim"]) == ("max_file_size_bytes", "detected")
    assert (report["domain.resource.evidence"], report["decision_count"]) == ("runtime_without_decision", "0")
    cpu = [] if box.backend == GVISOR else ["--max-cpu-seconds", 9]
    for script, ceilings in (("kill -KILL $$", [*flags, *cpu]), ("kill -XFSZ $$", flags[2:])):
        report = box.reported("sh", "-c", script, flags=ceilings)[1]
        assert (report["resource.ended_by"], report["resource.reached_count"]) == ("", "0")
        assert (report["domain.resource.claim"], report["domain.resource.evidence"]) == ("unmeasured", "setup_only")


@pytest.mark.parametrize("flag, name", [("--max-memory-bytes=1G", "max_memory_bytes"), ("--max-cpus=1", "max_cpus")])
def test_what_needs_a_cgroup_refuses_alone_and_its_siblings_survive_a_waiver(box, flag, name):
    message = box.refusal(flag, "--max-open-files", 32)
    cure = "use another backend" if box.backend == SANDLOCK else "AASM_CGROUP_ROOT"
    assert f"{name}: it needs a cgroup" in message and cure in message and "max_open_files" not in message
    output, report, summary = box.hog(
        "files", 100, flags=[flag, "--max-open-files", 32, "--allow-degraded", "resource"]
    )
    assert (output, report["posture"]) == ("29", "degraded") and f"degraded: {name}" in summary


def test_a_flag_can_lower_a_ceiling_and_never_raise_it(box):
    policy = ["--policy", box.policy("resources: {max_open_files: 64}")]
    assert box.ok("ulimit -n", flags=policy) == "64\n"
    assert box.ok("ulimit -n", flags=[*policy, "--max-open-files", 32]) == "32\n"
    assert "policy.yaml:1" in box.refusal(*policy, "--max-open-files", 65)


@pytest.mark.parametrize("flag", ["--max-pids=1", "--max-tmp-bytes=512", "--max-memory-bytes=512"])
def test_a_ceiling_that_nothing_could_start_under_refuses(box, flag):
    assert "give at least" in box.refusal(flag, "--allow-degraded", "resource")


def test_the_largest_ceilings_are_no_ceilings(box):
    most = 2**63 - 1
    flags = [f"--max-{name}={most}" for name in ("cpu-seconds", "wall-clock-seconds", "tmp-bytes", "file-size-bytes")]
    flags += [f"--max-{name}={2**32 - 1}" for name in ("pids", "open-files")]
    flags += [] if box.backend in NAMESPACES and box.backend != GVISOR else ["--allow-degraded=resource"]
    assert box.hog("cpu", 50, flags=flags)[0] == "50"


@pytest.mark.skipif(not AS_ROOT, reason="needs root")
def test_the_process_limit_is_not_claimed_for_root(box):
    box.enter, box.env["HOME"] = box.enter_as_root, str(box.base)
    if box.cannot([NATIVE], "max_pids: it needs a cgroup", "--max-pids", 10):
        return
    if box.backend in (SANDLOCK, GVISOR):
        assert box.hog("processes", 30, flags=["--max-pids", 10])[0] == str(10 - HOG_OVERHEAD)
        return
    for disguise in ([], ["unshare", "--map-user=1000", "--map-group=1000"])[: 1 if box.backend == MICROVM else 2]:
        result = box.bare(*disguise, *box.command("echo", "started", flags=["--max-pids", 10]))
        assert (result.returncode, result.stdout) == (REFUSED, "") and "does not bind root" in result.stderr
    for network in ([], ["--allow-host=a.test"]):
        assert box.hog("processes", 30, flags=["--max-pids", 10, "--user", UID, *network])[0] == str(10 - HOG_OVERHEAD)


def test_a_dry_run_keeps_prevention_and_observation_apart(box):
    assert box.plan("--max-open-files", 32)["domain.resource.state"] == "prevention"
    for flag in ("--max-wall-clock-seconds", "--max-cpu-seconds")[: 1 if box.backend == GVISOR else 2]:
        assert box.plan("--max-open-files", 32, flag, 5)["domain.resource.state"] == "observe_only"
