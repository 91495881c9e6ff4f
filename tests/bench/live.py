"""What the commands for a running sandbox cost."""

import statistics
import subprocess
from pathlib import Path

from timing import time_once

ROUNDS = 41
RUNS = 500
CHANGES = 2000


def start(aasm: list[str], env: dict[str, str]) -> subprocess.Popen[bytes]:
    job = subprocess.Popen([*aasm, "--", "sh", "-c", "echo; exec cat"], env=env, stdin=-1, stdout=-1)
    assert job.stdout
    job.stdout.readline()
    return job


def say(title: str, times: list[float], target: int) -> None:
    median = statistics.median(times)
    print(f"{title:<34} {median:8.2f} ms  target {target} ms, {'met' if median <= target else 'MISSED'}")


def resident_kib(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmRSS:")[2].split()[0])


def measure_changes(aasm: list[str], env: dict[str, str]) -> None:
    firsts, seconds = [], []
    for _ in range(ROUNDS):
        job = start(aasm, env)
        firsts.append(time_once([aasm[0], "allow", "a.test"], env))
        seconds.append(time_once([aasm[0], "allow", "b.test"], env))
        job.communicate()
    say("allow, which starts the network", firsts, 50)
    say("allow, of one more host", seconds, 50)
    job, sizes = start(aasm, env), []
    for index in range(CHANGES):
        time_once([aasm[0], "revoke" if index % 2 else "allow", "a.test"], env)
        sizes.append(resident_kib(job.pid))
    print(
        f"the supervisor after {CHANGES // 2:,} changes: {sizes[CHANGES // 2]} KiB; after {CHANGES:,}: {sizes[-1]} KiB"
    )
    job.communicate()


def measure(aasm: list[str], env: dict[str, str]) -> None:
    measure_changes(aasm, env)
    jobs = [start(aasm, env) for _ in range(RUNS)]
    say(f"ps, of {RUNS} runs", [time_once([aasm[0], "ps"], env) for _ in range(ROUNDS)], 100)
    for job in jobs:
        job.communicate()
