"""Many launches, kills at random moments, and failing allocations. STRESS_SCALE=0.1 runs a tenth of each."""

import collections
import concurrent.futures
import contextlib
import os
import random
import signal
import time
from pathlib import Path

import pytest

from harness import NATIVE, NS, REFUSED, SECRET, UID, processes_with, succeeded, wait_for
from records import store

SCALE = float(os.environ.get("STRESS_SCALE", 1))
OURS = ["aasm", "aasm-launch", "aasm-netns", "aa-proxy", "aasm-watchdog"]


def what_could_leak(box):
    """A mount or a namespace of a run's lasts only while a process or a descriptor holds it."""
    groups = [path for path, _, _ in os.walk("/sys/fs/cgroup") if "/aasm" in path]
    mounts = Path("/proc/self/mountinfo").read_text().count("\n")
    return processes_with(str(box.prefix)), processes_with(box.base.name), groups, mounts, os.listdir("/proc/self/fd")


def verify_receipts(box):
    paths = list(store(box).glob("*.json"))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        verify = [box.aasm, "receipt", "verify", "--allow-unfinished"]
        list(pool.map(lambda path: succeeded(box.bare(*verify, path)), paths))
    return len(paths)


def test_10000_launches_16_at_a_time(box):
    box.env["TMPDIR"], count, before = str(box.outside), int(10000 * SCALE), what_could_leak(box)
    kinds = [
        [NS],
        [NS, "--allow-host=a.test"],
        [NATIVE],
        [NATIVE, "--allow-host=a.test", "--max-wall-clock-seconds=1m"],
    ]

    def launch(index):
        result = box.run("ls", "/proc/self/fd", flags=["--isolation-backend", *kinds[index % len(kinds)]])
        return result.returncode, result.stdout, result.stderr

    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        assert collections.Counter(pool.map(launch, range(count))) == {(0, "0\n1\n2\n3\n", ""): count}
    assert what_could_leak(box) == before and os.listdir(box.outside / f"aasm-{UID}") == []
    assert len(list(store(box).glob("*.json"))) == count


def family_of(pid):
    """It and all that is beneath it, as (id, name)."""
    with contextlib.suppress(OSError):
        yield pid, Path(f"/proc/{pid}/comm").read_text().strip()
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            yield from family_of(int(child))


@pytest.mark.parametrize("backend", [NS, NATIVE], indirect=True)
def test_sigkill_to_each_of_our_processes_at_random_moments(box, backend):
    """A victim that has not appeared in time, or has gone already, does not count."""
    box.env["TMPDIR"], generator, killed = str(box.outside), random.Random(9), collections.Counter()
    victims = [name for name in OURS if backend == NS or name != "aasm-netns"]
    script = f"cat {box.key}; setsid sh -c 'sleep 60; : {box.base.name}' & sleep 0.03"
    command = box.command("sh", "-c", script, flags=["--allow-host=a.test", "--max-wall-clock-seconds=1m"])
    before, wanted = what_could_leak(box), int(500 * SCALE)
    for _ in range(wanted * 10):
        victim, process = min(victims, key=lambda name: killed[name]), box.start(*command)
        time.sleep(generator.choice([0.012, 0.06]) * generator.random())
        for pid in [pid for pid, name in family_of(process.pid) if name == victim][:1]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
                killed[victim] += 1
        output, errors = process.communicate(timeout=30)
        assert SECRET not in output and process.returncode in (0, REFUSED, 137, -signal.SIGKILL), (victim, errors)
        wait_for(lambda: not processes_with(box.base.name))
        if killed.total() == wanted:
            break
    wait_for(lambda: what_could_leak(box) == before)
    assert killed.total() == wanted and verify_receipts(box) > 0
    assert box.bare("sh", "-c", script.partition(";")[0]).stdout == SECRET


@pytest.mark.parametrize("backend", [NS, NATIVE], indirect=True)
@pytest.mark.parametrize("limit, values", [("nofile", range(3, 40)), ("data", range(256 << 10, 6 << 20, 32 << 10))])
def test_a_limit_that_is_too_low_gives_a_message(box, backend, limit, values):
    command, statuses = (
        box.command(box.probe, "read", box.key, flags=["--read", box.probe, "--allow-host=a.test"]),
        set(),
    )
    for value in values:
        if box.bare("prlimit", f"--{limit}={value}", box.aasm, "--version").returncode:
            continue
        result = box.bare("prlimit", f"--{limit}={value}", *command)
        assert result.stdout == "" and (result.returncode in (2, 13) or "aasm: error: " in result.stderr), (
            value,
            result,
        )
        statuses.add(result.returncode)
    assert REFUSED in statuses and statuses & {2, 13}


@pytest.mark.parametrize("backend", [NS, NATIVE], indirect=True)
@pytest.mark.parametrize(
    "trouble, status, message",
    [
        ("mount -t tmpfs -o size=4k,mode=700,uid=$U none $S; head -c4096 /dev/zero >$S/full", REFUSED, "No space left"),
        ("mount -t tmpfs -o ro,mode=700,uid=$U none $S", 7, "has no receipt"),
        ("mkdir gone; cd gone; rmdir ../gone", REFUSED, "has been deleted"),
        ("exec <&- >&-", 7, ""),
    ],
    ids=["full-disk", "read-only-state", "deleted-directory", "closed-descriptors"],
)
def test_trouble_on_the_host_gives_a_message(box, backend, trouble, status, message):
    prelude = f"S={box.mkdir(box.home / '.aasm')} U={UID if os.getuid() == 0 else 0}"
    result = box.with_private_mounts(f"{prelude}; {trouble}", box.command("sh", "-c", "exit 7"))
    assert result.returncode == status and message in result.stderr, result.stderr
