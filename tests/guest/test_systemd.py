"""With systemd as PID 1, and a user who has logged in and prepared nothing."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

from harness import DROP, GID, HOG_OVERHEAD, UID, succeeded, wait_for

pytestmark = pytest.mark.skipif("AASM_GUEST" not in os.environ, reason="runs under make test-guest")

ROOT = Path("/sys/fs/cgroup")
MEMORY = ["--max-memory-bytes", "32M"]
USER_SCOPE = ["systemd-run", "--user", "--scope", "--quiet", "--collect"]


def ours(prefix="aasm-"):
    """Unlike glob, os.walk passes over a cgroup that is removed while it looks."""
    return [Path(parent, name) for parent, names, _ in os.walk(ROOT) for name in names if name.startswith(prefix)]


@pytest.fixture(scope="module")
def account():
    subprocess.run(f"groupadd -g {GID} tester && useradd -u {UID} -g {GID} -m tester", shell=True, check=True)
    # A session that stays, as the user's terminal would.
    with subprocess.Popen(
        ["runuser", "-l", "tester", "-c", "echo; cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as session:
        session.stdout.readline()
        yield


@pytest.fixture
def user(box, account):
    """Every run of `box` is in a login session of its own."""
    login = f'exec runuser -l tester -c \'HOME={shlex.quote(str(box.home))} exec "$@"\' -- sh "$@"'
    box.enter = ["env", "PATH=/usr/sbin:/usr/bin", "sh", "-c", login, "sh"]
    yield box.enter
    wait_for(lambda: not ours())


def test_the_headline_command_needs_no_set_up(box, user):
    assert "/session-" in box.host("cat /proc/self/cgroup")
    hog = box.write("hog", (box.prefix / "helpers/hog").read_bytes(), 0o755)
    box.write("Makefile", "all: a b\na:\n\t@cd /sys/fs/cgroup; cat memory.max pids.max\nb: a\n\t@./hog processes 600\n")
    flags = ["--max-memory-bytes", "2G", "--max-pids", 512, "--max-wall-clock-seconds", "10m"]
    result, report = box.reported("make", "-j", flags=flags)
    assert succeeded(result).split() == [str(2 << 30), "512", str(512 - HOG_OVERHEAD - 1)] and hog.exists()
    assert (report["posture"], report["resource.cgroup"], report["resource.peak_pids"]) == ("ready", "systemd", "512")


def test_memory_and_cpu_in_a_scope(box, user):
    output, report, summary = box.hog("memory", 100, flags=[*MEMORY, "--max-cpus", 1, "--max-cpu-seconds", "1m"])
    assert (
        output == "signal 9" and "max_memory_bytes was reached" in summary and int(report["resource.cpu_milliseconds"])
    )
    assert box.hog("memory", 16, flags=MEMORY)[0] == "16" and box.plan(*MEMORY)["posture"] == "ready"


def test_the_supervisor_stays_in_its_session_and_its_death_leaves_nothing(box, user):
    process = box.start(*box.command("sh", "-c", "echo; sleep 600", flags=MEMORY))
    process.stdout.readline()
    (group,) = ours("aasm-run-")
    status = Path(f"/proc/{min(map(int, (group / 'cgroup.procs').read_text().split()))}/status").read_text()
    supervisor = int(status.partition("PPid:")[2].split()[0])
    assert "/session-" in Path(f"/proc/{supervisor}/cgroup").read_text()
    os.kill(supervisor, 9)
    wait_for(lambda: not ours())


def test_a_scope_that_the_user_owns_is_used_only_if_it_is_delegated(box, user):
    for delegate, source in (("no", "systemd"), ("yes", "own")):
        box.enter = [*user, *USER_SCOPE, "-p", f"Delegate={delegate}"]
        output, report, _ = box.hog("memory", 100, flags=MEMORY)
        assert (output, report["resource.cgroup"]) == ("signal 9", source)


def test_a_ceiling_does_not_lift_the_limits_of_the_callers_unit(box, user):
    box.enter = [*user, *USER_SCOPE, "-p", "MemoryMax=40M"]
    output, report, summary = box.hog("memory", 100, flags=["--max-cpu-seconds", 100])
    assert (output, report["resource.reached_count"]) == ("signal 9", "0") and "not the run's own" in summary
    assert box.hog("memory", 16, flags=["--max-cpu-seconds", 100])[0] == "16"


def test_a_managed_group_is_not_taken_over_even_if_it_is_named(box, user):
    manager = ROOT / f"user.slice/user-{UID}.slice/user@{UID}.service"
    for group in (manager, manager / "app.slice"):
        box.enter = [*user, "env", f"AASM_CGROUP_ROOT={group}"]
        assert "is managed by systemd, and not delegated" in box.refusal(*MEMORY)


def test_root_in_a_service_gets_a_scope_and_leaves_the_service_alone(box):
    box.enter, box.env["HOME"] = ["env"], str(box.base)
    output, report, _ = box.hog("memory", 100, flags=[*MEMORY, "--max-pids", 10])
    assert (output, report["resource.cgroup"]) == ("signal 9", "systemd")
    assert (ROOT / "system.slice/job.service/cgroup.subtree_control").read_text().strip() == ""
    wait_for(lambda: not ours())


def test_a_service_with_delegate_uses_its_own_group(box, account):
    box.enter = ["systemd-run", "--quiet", "--pipe", "--wait", "--collect", "--uid=tester", "-p", "Delegate=yes"]
    output, report, _ = box.hog("memory", 100, flags=MEMORY)
    assert (output, report["resource.cgroup"]) == ("signal 9", "own")


def test_a_user_with_no_manager_is_told_how_to_get_one(box):
    box.enter = [word.replace(f"--reuid={UID}", f"--reuid={UID + 1}") for word in DROP]
    assert f"loginctl enable-linger {UID + 1}" in box.refusal(*MEMORY)
