"""What a running sandbox holds in memory, and what the commands for one cost."""

import os
import re
import statistics
import subprocess
import time
from pathlib import Path

from table import Row
from timing import Bench

ROUNDS = 41
RUNS = 500


def start(bench: Bench, *flags: str) -> subprocess.Popen[bytes]:
    job = subprocess.Popen(bench.aasm(["sh", "-c", "echo; exec cat"], *flags), env=bench.env, stdin=-1, stdout=-1)
    assert job.stdout
    job.stdout.readline()
    return job


def family_of(pid: int) -> list[int]:
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *(each for child in children for each in family_of(int(child)))]


def measure_memory(bench: Bench) -> None:
    """Only root could read the proportional size of a process that is not dumpable."""
    with start(bench, "--allow-host=a.test") as job:
        time.sleep(0.5)
        statuses = [Path(f"/proc/{pid}/status").read_text() for pid in family_of(job.pid)]
    sizes = [re.findall(r"Rss(?:Anon|Shmem):\s*(\d+)", text) for text in statuses if text.startswith("Name:\taa")]
    size = sum(int(each) for found in sizes for each in found) / 1024
    bench.table.add(Row("idle memory with the proxy, less shared files", "MiB", "", {"aasm-ns": size}))


def measure(bench: Bench) -> None:
    measure_memory(bench)
    times = []
    for _ in range(ROUNDS):
        with start(bench):
            times.append(bench.time_once([bench.program, "allow", "a.test"]))
    bench.table.add(Row("`aasm allow`, in a run with no network", "ms", "", {"aasm-ns": statistics.median(times)}, 50))
    jobs = [start(bench) for _ in range(RUNS)]
    os.sync()
    bench.table.add(
        Row(f"`aasm ps`, of {RUNS} runs", "ms", "", bench.medians({"aasm-ns": [bench.program, "ps"]}, 1), 100)
    )
    for job in jobs:
        job.communicate()
