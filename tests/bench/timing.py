"""Times commands against each other, interleaved."""

import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

WARM_UPS = 3
QUIET = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1, 2)]
Timer = Callable[[list[str], dict[str, str]], float]


def time_once(argv: list[str], env: dict[str, str]) -> float:
    started = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(argv[0], argv, env, file_actions=QUIET), 0)
    elapsed = time.perf_counter() - started
    if status:
        subprocess.run(argv, env=env, stdout=subprocess.DEVNULL, check=False)
        sys.exit(f"failed: {' '.join(argv)}")
    return elapsed * 1000


def time_to_output(argv: list[str], env: dict[str, str]) -> float:
    """Until the command has printed its first byte."""
    ours, theirs = os.pipe()
    actions = [*QUIET, (os.POSIX_SPAWN_DUP2, theirs, 1)]
    started = time.perf_counter()
    pid = os.posix_spawn(argv[0], argv, env, file_actions=actions)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as output:
        printed = output.read(1)
        elapsed = time.perf_counter() - started
        if os.waitpid(pid, 0)[1] or not printed:
            sys.exit(f"failed: {' '.join(argv)}")
    return elapsed * 1000


def sample(
    commands: list[list[str]], rounds: int, env: dict[str, str], pause: float = 0, timer: Timer = time_once
) -> list[list[float]]:
    """The order within each round is shuffled, so that none always pays for another's clean-up."""
    times: list[list[float]] = [[] for _ in commands]
    shuffler = random.Random(1)
    for _ in range(WARM_UPS + rounds):
        for index in shuffler.sample(range(len(commands)), len(commands)):
            time.sleep(pause)
            times[index].append(timer(commands[index], env))
    return [each[WARM_UPS:] for each in times]


def report(title: str, mine: list[float], other: list[float], rival: str, target: float) -> None:
    low, _, high = statistics.quantiles([a / b for a, b in zip(mine, other)], n=4)
    ratio = statistics.median(mine) / statistics.median(other)
    print(
        f"{title:<34} {statistics.median(mine):8.2f} ms {statistics.median(other):8.2f} ms {rival:<10} "
        f"{ratio:5.3f}x  {low:.2f}-{high:.2f}  {target:.2f}x {'met' if ratio <= target else 'MISSED'}",
        flush=True,
    )


def compare(
    title: str,
    ours: list[str],
    theirs: list[str],
    rival: str,
    rounds: int,
    target: float,
    env: dict[str, str],
    pause: float = 0,
    timer: Timer = time_once,
) -> None:
    mine, other = sample([ours, theirs], rounds, env, pause, timer)
    report(title, mine, other, rival, target)
