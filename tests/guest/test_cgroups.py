"""Ceilings on real cgroup v2. These change the machine's cgroups and swap, so they run only in a guest."""

import errno
import os
import subprocess
from pathlib import Path

import pytest

from faults import fail_each_call
from harness import DROP, GID, HOG_OVERHEAD, NATIVE, NS, UID, listed, processes_with, succeeded, wait_for

pytestmark = pytest.mark.skipif("AASM_GUEST" not in os.environ, reason="runs under make test-guest")

ROOT = Path("/sys/fs/cgroup")
MEMORY = ["--max-memory-bytes", "32M"]


def groups_in(path):
    return sorted(entry.name for entry in path.iterdir() if entry.is_dir())


def make_group(path, delegated=True):
    path.mkdir()
    for name in (".", "cgroup.procs", "cgroup.threads", "cgroup.subtree_control") if delegated else ():
        os.chown(path / name, UID, GID)
    return path


def entering(group):
    """While a run lasts, the group's processes are in a leaf."""
    script = 'until echo $$ >"$0/cgroup.procs" || echo $$ >"$0/aasm-others/cgroup.procs"; do :; done 2>&-; exec "$@"'
    return ["sh", "-c", script, str(group)]


def state_of(group):
    return groups_in(group), *((group / f"cgroup.{name}").read_text().strip() for name in ("subtree_control", "type"))


@pytest.fixture
def subtree(box):
    """A delegated group, in which every run of `box` starts."""
    (ROOT / "cgroup.subtree_control").write_text("+memory +pids +cpu")
    path = make_group(ROOT / f"{box.base.name} x")
    box.enter = [*entering(path), *DROP]
    yield path
    (path / "cgroup.kill").write_text("1")
    wait_for(lambda: "populated 0" in (path / "cgroup.events").read_text())
    for directory, _, _ in os.walk(path, topdown=False):
        os.rmdir(directory)


def waiting(box, *flags):
    process = box.start(*box.command("sh", "-c", "echo; read line", flags=flags), stdin=subprocess.PIPE)
    assert process.stdout.readline(), process.communicate()
    return process


def test_memory(box, subtree):
    output, report, summary = box.hog("memory", 100, flags=MEMORY)
    assert output == "signal 9" and "max_memory_bytes was reached: the kernel killed 1 process" in summary
    assert 30 << 20 < int(report["resource.peak_memory_bytes"]) <= 33 << 20 and report["resource.cgroup"] == "own"
    assert (report["domain.resource.state"], report["domain.resource.claim"]) == ("prevention", "detected")
    assert report["decision_count"] == "0"
    output, report, summary = box.hog("memory", 16, flags=MEMORY)
    assert (output, summary, report["domain.resource.claim"]) == ("16", "", "unmeasured")
    assert 16 << 20 < int(report["resource.peak_memory_bytes"]) < 32 << 20
    assert state_of(subtree) == ([], "", "domain")


@pytest.mark.parametrize("backend, steps", [(NS, ["receive"]), (NATIVE, ["receive", "join"])], indirect=["backend"])
def test_a_launcher_that_fails_to_enter_the_cgroup_refuses(box, subtree, backend, steps):
    script = "read most </sys/fs/cgroup/pids.max 2>&- || grep -c aasm-run- /proc/self/cgroup; echo $most described"
    command = box.command("sh", "-c", script, flags=["--max-pids=9", "--read=/proc"])

    def all_failed(messages):
        return all(f"{step} the cgroup: " in messages for step in steps)

    def run(process, index):
        return box.bare(box.prefix / "helpers/fail_call", process, index, *command)

    assert all_failed(fail_each_call(run, [1], all_failed))


def test_the_ceilings_hold_with_no_namespaces_too(box, subtree):
    box.use(NATIVE)
    assert [box.hog("memory", size, flags=MEMORY)[0] for size in (100, 16)] == ["signal 9", "16"]
    assert [box.hog("processes", 30, flags=["--max-pids", most])[0] for most in (10, 50)] == [
        str(10 - HOG_OVERHEAD),
        "30",
    ]
    script = f"echo $$ >'{subtree}/aasm-others/cgroup.procs'; cat /proc/$$/cgroup"
    assert "/aasm-run-" in box.sh(script, flags=[*MEMORY, "--write", subtree, "--read=/proc"]).stdout
    assert state_of(subtree) == ([], "", "domain")


def test_swap_does_not_bypass_the_memory_ceiling(box, subtree):
    swap = "modprobe zram; echo 256M >/sys/block/zram0/disksize; mkswap -q /dev/zram0; swapon /dev/zram0"
    subprocess.run(["sh", "-ec", swap], check=True)
    try:
        assert box.hog("memory", 48, flags=MEMORY)[0] == "signal 9"
        (subtree / "memory.max").write_text("32M")
        assert box.hog("memory", 48)[0] == "48", "memory.max alone lets it swap"
    finally:
        subprocess.run(["swapoff", "/dev/zram0"], check=True)


def test_private_directories_count_as_memory(box, subtree):
    assert box.hog("write", 64 << 10, "/tmp/file", flags=MEMORY)[0] != str(64 << 10)
    assert box.hog("write", 8 << 10, "/tmp/file", flags=MEMORY)[0] == str(8 << 10)


def test_an_outer_limit_is_not_taken_for_our_ceiling(box, subtree):
    (subtree / "memory.max").write_text("32M")
    (subtree / "pids.max").write_text("20")
    # The supervisor and aasm-signals count too, and at times aasm-sync.
    processes = [str(20 - outside - HOG_OVERHEAD) for outside in (2, 3)]
    for kind, expected in (("memory", ["signal 9"]), ("processes", processes)):
        output, report, _ = box.hog(kind, 100, flags=["--max-memory-bytes", "1G", "--max-pids", 500])
        assert output in expected and report["resource.reached_count"] == "0"


@pytest.mark.parametrize("kind", ["processes", "threads"])
def test_pids(box, subtree, kind):
    output, report, _ = box.hog(kind, 30, flags=["--max-pids", 10])
    assert (output, listed(report, "resource.reached", "ceiling")) == (str(10 - HOG_OVERHEAD), ["max_pids"])
    assert report["resource.peak_pids"] == "10"
    output, report, _ = box.hog(kind, 30, flags=["--max-pids", 100])
    assert (output, report["resource.reached_count"], int(report["resource.peak_pids"])) == (
        "30",
        "0",
        30 + HOG_OVERHEAD,
    )
    assert state_of(subtree) == ([], "", "domain")


def test_a_fork_storm_is_contained(box, subtree):
    assert int(box.hog("storm", 10, flags=["--max-pids", 50])[0]) == 50 - HOG_OVERHEAD + 1
    assert box.hog("storm", 5, flags=["--max-pids", 50])[0] == "32"
    assert processes_with(str(box.prefix / "helpers/hog")) == [] and groups_in(subtree) == []


def test_cpus(box, subtree):
    output, report, summary = box.hog("rate", 2000, flags=["--max-cpus", "0.2"])
    assert (listed(report, "resource.reached", "ceiling"), summary) == (["max_cpus"], "") and int(output) <= 25
    assert box.hog("rate", 500, flags=["--max-cpus", "2"])[1]["resource.reached_count"] == "0"


def test_cpu_seconds_count_every_process(box, subtree):
    hog = box.prefix / "helpers/hog"
    job = ["sh", "-c", f"for i in 1 2 3 4 5 6; do {hog} cpu 400; done"]
    result, report = box.reported(*job, flags=["--read", hog, "--max-cpu-seconds", 1])
    assert (result.returncode, report["resource.ended_by"]) == (137, "max_cpu_seconds") and len(
        result.stdout.split()
    ) < 3
    assert 1000 <= int(report["resource.cpu_milliseconds"]) < 2400 and report["domain.resource.state"] == "observe_only"
    assert not any("each process alone" in text for text in listed(report, "limitation", "detail"))
    result, report = box.reported(*job, flags=["--read", hog, "--max-cpu-seconds", 60])
    assert succeeded(result).split() == ["400"] * 6 and int(report["resource.cpu_milliseconds"]) >= 2400


@pytest.mark.slow
def test_the_wall_clock_ends_a_sandbox_that_is_starved_of_cpu(box, subtree):
    script = "trap '' TERM; for i in 1 2 3 4 5 6 7 8; do while :; do :; done & done; wait"
    assert box.sh(script, flags=["--max-cpus", "0.1", "--max-wall-clock-seconds", 4]).returncode == 124
    assert groups_in(subtree) == []


def test_the_sandbox_is_inside_with_its_limits_and_our_own_processes_are_not(box, subtree):
    flags = [*MEMORY, "--max-pids=9", "--max-cpus=1.5", "--max-cpu-seconds=1h", "--allow-host=a.test"]
    process = waiting(box, *flags)
    (group,) = subtree.glob("aasm-run-*")
    limits = [(group / name).read_text().strip() for name in ("memory.max", "memory.swap.max", "pids.max", "cpu.max")]
    assert limits == [str(32 << 20), "0", "9", "150000 100000"]
    inside = [Path(f"/proc/{pid}/comm").read_text().strip() for pid in (group / "cgroup.procs").read_text().split()]
    assert sorted(inside) == ["aasm-launch", "sh"]
    process.communicate("\n")
    assert box.ok("cat /proc/1/cgroup /sys/fs/cgroup/pids.max", flags=flags) == "0::/\n9\n"


@pytest.mark.parametrize("as_root", [False, True], ids=["user", "root"])
def test_the_program_can_neither_leave_nor_change_its_limits(box, subtree, as_root):
    if as_root:
        box.enter, box.env["HOME"] = entering(subtree), str(box.base)
    script = f"""
        for file in /sys/fs/cgroup/pids.max '{subtree}'/aasm-run-*/pids.max; do echo max >"$file"; done
        for file in /sys/fs/cgroup/../cgroup.procs '{subtree}/aasm-others/cgroup.procs'; do echo $$ >"$file"; done
        mkdir /sys/fs/cgroup/mine; ls -l /proc/[0-9]*/fd | grep cgroup
        cat /proc/$$/cgroup; {box.prefix}/helpers/hog processes 30"""
    for grant in ([], ["--write", subtree], ["--write", "/sys"]):
        result = box.sh(script, flags=["--max-pids", 10, "--read", box.prefix / "helpers", *grant])
        assert result.stdout.split() == ["0::/", str(10 - HOG_OVERHEAD - 1)], result.stderr
    assert box.attempt("syscall", "clone3", flags=MEMORY).returncode == errno.ENOSYS
    assert succeeded(box.bare("sh", "-ec", f"mkdir '{subtree}/mine'; echo $$ >'{subtree}/mine/cgroup.procs'")) == ""


def test_concurrent_runs_share_a_group_that_holds_other_processes(box, subtree):
    bystander = box.start("sleep", "300")
    wait_for(lambda: (subtree / "cgroup.procs").read_text())
    hog = box.prefix / "helpers/hog"
    commands = [
        box.command(hog, "processes", 30, flags=["--read", hog, *MEMORY, "--max-pids", 10 + i]) for i in range(8)
    ]
    outputs = [int(run.communicate()[0]) for run in [box.start(*command) for command in commands]]
    assert outputs == [10 + i - HOG_OVERHEAD for i in range(8)]
    assert state_of(subtree) == ([], "", "domain") and (subtree / "cgroup.procs").read_text() == f"{bystander.pid}\n"


def test_the_next_run_sweeps_up_after_a_killed_one_and_spares_a_live_one(box, subtree):
    live, killed = waiting(box, *MEMORY), waiting(box, *MEMORY, "--max-cpu-seconds=1h")
    killed.kill()
    killed.communicate()
    assert len(list(subtree.glob("aasm-run-*"))) == 2
    box.ok("true", flags=MEMORY)
    assert len(list(subtree.glob("aasm-run-*"))) == 1
    live.communicate("\n")
    assert live.returncode == 0 and state_of(subtree) == ([], "", "domain")


def test_a_limit_that_another_set_meanwhile_is_kept(box, subtree):
    run = waiting(box, *MEMORY)
    (make_group(subtree / "theirs") / "memory.max").write_text("4096000")
    run.communicate("\n")
    assert (subtree / "theirs/memory.max").read_text() == "4096000\n"


def test_no_cgroup_is_touched_unless_a_ceiling_needs_one(box, subtree):
    def calls(*flags):
        return box.bare("strace", "-fe", "trace=file", *box.command("true", flags=flags)).stderr

    assert "cgroup.procs" not in calls("--max-open-files=50", "--max-wall-clock-seconds=1m", "--max-tmp-bytes=1M")
    assert "cgroup.procs" in calls("--max-pids=50")


def test_a_dry_run_and_doctor_try_it_and_leave_nothing(box, subtree):
    report = box.plan(*MEMORY, "--max-cpus", 1)
    assert (report["posture"], report["resource.cgroup"]) == ("ready", "own")
    assert succeeded(box.bare(box.aasm, "doctor", "--jq", ".backends[0].domains.resource.support")) == "full\n"
    assert state_of(subtree) == ([], "", "domain")


def test_a_named_subtree(box, subtree):
    home, jobs = make_group(subtree / "home"), make_group(subtree / "jobs")
    (subtree / "cgroup.subtree_control").write_text("+memory")
    box.enter, box.env["AASM_CGROUP_ROOT"] = [*entering(home), *DROP], str(jobs)
    output, report, _ = box.hog("memory", 100, flags=MEMORY)
    assert (output, report["resource.cgroup"], groups_in(jobs), groups_in(home)) == ("signal 9", "named", [], [])
    assert "oom_kill 1" in (jobs / "memory.events").read_text()
    message = box.refusal(*MEMORY, "--max-cpus", 1)
    assert f"max_cpus: it needs a cgroup, but its controller is not delegated to {jobs}" in message
    assert "max_memory_bytes" not in message
    assert box.hog("processes", 30, flags=[*MEMORY, "--max-pids", 10])[0] == str(10 - HOG_OVERHEAD), "by RLIMIT_NPROC"

    box.enter = DROP
    assert "start aasm inside that subtree" in box.refusal(*MEMORY)
    for named, message in (("/tmp", "is not a directory beneath"), (ROOT, "is not delegated"), ("jobs", "absolute")):
        assert message in box.refusal("--max-pids", 10, env={"AASM_CGROUP_ROOT": str(named)})


def test_a_group_that_is_not_delegated_is_refused_with_the_cure(box, subtree):
    box.enter = DROP
    assert "is not delegated to this user; have a subtree delegated" in box.refusal(*MEMORY)


def test_a_subtree_in_which_no_group_can_be_made_refuses_or_falls_back(box, subtree):
    (subtree / "cgroup.max.descendants").write_text("0")
    assert "making one failed" in box.refusal(*MEMORY) and box.plan(*MEMORY)["posture"] == "refused"
    assert "making one failed" in box.refusal("--max-cpu-seconds", 5)
    output, report, _ = box.hog("processes", 30, flags=["--max-pids", 10])
    assert (output, report["resource.cgroup"]) == (str(10 - HOG_OVERHEAD), "none")


def test_the_root_of_a_containers_cgroup_namespace(box, subtree):
    script = 'umount /sys/fs/cgroup; mount -t cgroup2 -o "$0" none /sys/fs/cgroup; exec "$@"'
    container = [*entering(subtree), "unshare", "--cgroup", "--mount", "sh", "-ec", script]
    box.enter = [*container, "rw", *DROP]
    assert box.hog("memory", 100, flags=MEMORY)[0] == "signal 9" and state_of(subtree) == ([], "", "domain")
    box.enter = [*container, "ro", *DROP]
    assert "it needs a cgroup" in box.refusal(*MEMORY)


def test_the_largest_and_smallest_values(box, subtree):
    flags = [f"--max-memory-bytes={2**63 - 1}", f"--max-pids={2**32 - 1}", "--max-cpus=9000000000"]
    assert box.ok("echo ran", flags=flags) == "ran\n"
    assert "max_wall_clock_seconds was reached" in box.refusal("--max-cpus=0.001", "--max-wall-clock-seconds=1")
    process = box.start(*box.command("sleep", "60", flags=["--max-cpus=0.001"]))
    wait_for(lambda: [file.read_text() for file in subtree.glob("aasm-run-*/cpu.max")] == ["1000 1000000\n"])
    process.kill()


def test_node_and_java_start_under_512_mib_and_know_of_it(box, subtree, needs):
    needs("node", "java")
    flags = ["--max-memory-bytes", "512M"]
    assert box.ok("node -p 'process.constrainedMemory?.() ?? 2**29'", flags=flags) == f"{512 << 20}\n"
    settings = box.ok("java -XX:+PrintCommandLineFlags -version 2>&1", flags=flags)
    assert f"-XX:MaxHeapSize={128 << 20} " in settings and "Runtime Environment" in settings
