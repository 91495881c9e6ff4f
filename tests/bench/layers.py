"""Times a job against bare, then splits its overhead among the kernel's controls and aasm's own parts."""

import os
import random
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from timing import QUIET, report, sample

SPLIT_ROUNDS = int(os.environ.get("SPLIT_ROUNDS", 31))
RESAMPLES = 2000
FEWEST_ROUNDS = 20


def print_ratio(name: str, times: list[float], bare: list[float], middle: Callable[[Sequence[float]], float]) -> None:
    """With a 95 percent interval, by resampling whole rounds."""
    rounds, picker = list(zip(times, bare)), random.Random(1)
    ratios = []
    for _ in range(RESAMPLES):
        picked, picked_bare = zip(*picker.choices(rounds, k=len(rounds)))
        ratios.append(middle(picked) / middle(picked_bare))
    low, *_, high = statistics.quantiles(ratios, n=40)
    interval = f"95% within {low:.3f}-{high:.3f}" if len(rounds) >= FEWEST_ROUNDS else "too few rounds for an interval"
    print(f"  {name:<67} {middle(times) / middle(bare):5.3f}x  {interval}", flush=True)


def run_together(
    commands: list[list[str]], directories: list[Path], order: list[int], env: dict[str, str]
) -> list[float]:
    """Returns the CPU time of each, with that of its descendants."""
    pids = {}
    for index, directory in zip(order, directories):
        os.chdir(directory)
        # The scheduler shares a core out by session, and aasm starts one.
        pids[index] = os.posix_spawn(commands[index][0], commands[index], env, file_actions=QUIET, setsid=True)
    endings = [os.wait4(pids[index], 0) for index in range(len(commands))]
    for command, (_, status, _) in zip(commands, endings):
        if status:
            sys.exit(f"failed: {' '.join(command)}")
    return [usage.ru_utime + usage.ru_stime for _, _, usage in endings]


def sample_together(commands: list[list[str]], env: dict[str, str]) -> list[list[float]]:
    """All at once on one core, so that a change in its speed reaches each alike. They swap copies of the project."""
    project, cores, shuffler = Path.cwd(), os.sched_getaffinity(0), random.Random(1)
    with tempfile.TemporaryDirectory(dir=project.parent) as copies:
        directories = [shutil.copytree(project, Path(copies) / str(index)) for index in range(len(commands))]
        os.sched_setaffinity(0, {max(cores)})
        orders = [shuffler.sample(range(len(commands)), len(commands)) for _ in range(1 + SPLIT_ROUNDS)]
        _warm_up, *rounds = [run_together(commands, directories, order, env) for order in orders]
        os.sched_setaffinity(0, cores)
        os.chdir(project)
    return [list(times) for times in zip(*rounds)]


def measure(
    title: str, base: Path, aasm: list[str], job: list[str], rounds: int, target: float, env: dict[str, str]
) -> None:
    confined, bare = sample([[*aasm, "--", *job], job], rounds, env)
    report(title, confined, bare, "bare", target)
    print_ratio("start to exit", confined, bare, statistics.median)
    landlock, seccomp = ([str(base / "bench/layer"), control] for control in ("landlock", "seccomp"))
    layers = {
        "bare again": [],
        "Landlock alone": landlock,
        "Landlock and seccomp": [*seccomp, *landlock],
        "aasm with --trace off": [*aasm, "--trace", "off", "--"],
        "all of aasm": [*aasm, "--"],
    }
    bare, *others = sample_together([job, *([*prefix, *job] for prefix in layers.values())], env)
    for name, times in zip(layers, others):
        print_ratio(f"CPU time, {name}", times, bare, statistics.fmean)
