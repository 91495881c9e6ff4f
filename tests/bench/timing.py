"""Times commands against each other, interleaved."""

import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from table import Table

FEWEST_ROUNDS = 3
SCALE = float(os.environ.get("BENCH_SCALE", 1))
QUIET = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1, 2)]
Commands = dict[str, list[str]]


@dataclass
class Bench:
    base: Path  # which has the programs, and room for files
    env: dict[str, str]
    table: Table

    @property
    def program(self) -> str:
        return str(self.base / "bin/aasm")

    def aasm(self, argv: list[str], *flags: str) -> list[str]:
        return [self.program, "run", "--profile=workspace", *flags, "exec", "--", *argv]

    def time_once(self, argv: list[str]) -> float:
        """In milliseconds."""
        started = time.perf_counter()
        _, status = os.waitpid(os.posix_spawn(argv[0], argv, self.env, file_actions=QUIET), 0)
        elapsed = time.perf_counter() - started
        if status:
            subprocess.run(argv, env=self.env, stdout=subprocess.DEVNULL, check=False)
            sys.exit(f"failed: {' '.join(argv)}")
        return elapsed * 1000

    def medians(
        self, commands: Commands, seconds: float, measure: Callable[[list[str]], float] | None = None
    ) -> dict[str, float]:
        """After a warm-up, runs rounds for about that long. Each is shuffled, so that none always pays for another's
        clean-up. A command that takes more than its share sits out the later rounds."""
        measure, shuffler = measure or self.time_once, random.Random(1)
        values: dict[str, list[float]] = {name: [] for name in commands}
        spent = dict.fromkeys(commands, 0.0)
        share = seconds * SCALE / len(commands)
        while due := [name for name in commands if len(values[name]) <= FEWEST_ROUNDS or spent[name] < share]:
            for name in shuffler.sample(due, len(due)):
                started = time.monotonic()
                time.sleep(0.005)
                values[name].append(measure(commands[name]))
                spent[name] += time.monotonic() - started
        return {name: statistics.median(each[1:]) for name, each in values.items()}
