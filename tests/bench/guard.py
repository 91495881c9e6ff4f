"""What the file mediator costs, on disk: each job bare, on both backends, and under Sandlock with a denied path."""

import os
import shutil
import statistics
import subprocess
from pathlib import Path

import peers
from timing import report, sample, time_once

ROUNDS = int(os.environ.get("GUARD_ROUNDS", 11))
DENY = ["--deny", "**/.env"]
# Each with its targets on aasm-ns and aasm-native.
JOBS = {
    "build": (["/usr/bin/make", "-C", "sources", "-B", "-j2"], 1.05, 1.10),
    "unpack": (["/usr/bin/tar", "-xf", "../headers.tar", "--one-top-level=out"], 1.4, 1.4),
    "clone": (["/usr/bin/git", "clone", "-q", ".", "out"], 1.4, 1.4),
    "read": (["/usr/bin/grep", "-rc", "int", "src"], 1.1, 1.1),
}


def time_afresh(argv: list[str], env: dict[str, str]) -> float:
    """Ext4 avoids inodes that were freed in the last seconds, at a cost that would swamp the rest. So each output
    is moved aside, and all are removed at the end."""
    elapsed = time_once(argv, env)
    if os.path.exists("out"):
        os.rename("out", f"../done/{len(os.listdir('../done'))}")
        os.sync()
    return elapsed


def measure_job(name: str, base: Path, aasm: list[str], env: dict[str, str]) -> None:
    job, *targets = JOBS[name]
    granted = [*aasm, "--read", os.path.abspath("../headers.tar")]
    commands = {
        "bare": [],
        "aasm-ns": [*granted, "--"],
        "aasm-native": [*granted, "--isolation-backend", "aasm-native", "--"],
        "aasm-ns with --deny": [*granted, *DENY, "--"],
    }
    if (base / "bin/sandlock").exists():
        sandlock = peers.sandlock(base, env)
        commands["Sandlock"] = [*sandlock[:-1], "--fs-deny", os.path.abspath(".env"), sandlock[-1]]
    os.mkdir("../done")
    times = dict(zip(commands, sample([[*each, *job] for each in commands.values()], ROUNDS, env, timer=time_afresh)))
    shutil.rmtree("../done")
    for backend, target in zip(("aasm-ns", "aasm-native"), targets):
        report(f"{name}, {backend}", times[backend], times["bare"], "bare", target)
    for other in list(commands)[3:]:
        print(f"{name}, {other}: {statistics.median(times[other]) / statistics.median(times['bare']):.3f}x bare")


def measure(base: Path, aasm: list[str], env: dict[str, str]) -> None:
    """In a project of headers, which has the sources to build."""
    subprocess.run(["tar", "-cf", "../headers.tar", "src"], check=True)
    Path(".env").touch()
    for name in os.environ.get("GUARD_JOBS", " ".join(JOBS)).split():
        measure_job(name, base, aasm, env)
