"""What undo and transactions cost, by the size of the project and of the change, beside tools that copy or hash it."""

import os
import shutil
import statistics
from pathlib import Path

import peers
from timing import report, sample, time_once

SIZES = (20_000, 200_000)
CHANGES = (10, 1000)
START_ROUNDS = 100
ROUNDS = 5


def fill(project: Path, first: int, last: int) -> None:
    for index in range(first, last):
        directory = project / "src" / str(index // 200)
        if index % 200 == 0:
            directory.mkdir(parents=True)
        (directory / f"{index}.c").write_text(f"int value_{index} = {index};\n" * 40)
    os.sync()


def edit(count: int) -> list[str]:
    return ["/bin/sh", "-c", f"i=0; while [ $i -lt {count} ]; do echo >>src/$((i / 200))/$i.c; i=$((i + 1)); done"]


def measure_commands(aasm: list[str], count: int, env: dict[str, str]) -> None:
    steps = {
        "plain run": [*aasm, "--", *edit(count)],
        "--undoable": [*aasm, "--undoable", "--", *edit(count)],
        "diff": [aasm[0], "diff"],
        "undo": [aasm[0], "undo"],
        "--review": [*aasm, "--review", "--", *edit(count)],
        "apply": [aasm[0], "apply"],
    }
    rounds = [[time_once(argv, env) for argv in steps.values()] for _ in range(ROUNDS)]
    medians = (f"{name} {statistics.median(times):.0f}" for name, times in zip(steps, zip(*rounds)))
    print(f"  {count:,} files changed, ms: {', '.join(medians)}")


def measure_peers(base: Path, env: dict[str, str]) -> None:
    project, copy, job = str(Path.cwd()), base / "copy", edit(CHANGES[0])
    commands = {
        "Sandlock --workdir": [*peers.sandlock(base, env)[:-1], "--workdir", project, "--cwd", project, "--", *job],
        "nono --rollback": [str(base / "bin/nono"), *peers.NONO, "--rollback", "--no-rollback-prompt", "--", *job],
    }
    print(f"  cp -a: {time_once(['/bin/cp', '-a', project, str(copy)], env):.0f} ms")
    shutil.rmtree(copy)
    for name, argv in commands.items():
        if os.path.exists(argv[0]):
            times = ", then ".join(f"{time_once(argv, env):.0f}" for _ in range(2))
            print(f"  {name}, {CHANGES[0]} files changed: {times} ms")
        else:
            print(f"  {name} is not installed, and is left out")


def measure(base: Path, aasm: list[str], env: dict[str, str]) -> None:
    project = base / "home/growing"
    for first, size in zip((0, *SIZES), SIZES):
        fill(project, first, size)
        os.chdir(project)
        commands = [[*aasm, *flags, "--", "/bin/true"] for flags in ([], ["--undoable"], ["--workspace-tx"])]
        plain, undoable, staged = sample(commands, START_ROUNDS, env, 0.005)
        report(f"--undoable, {size:,} files", undoable, plain, "plain", 1.1)
        report(f"--workspace-tx, {size:,} files", staged, plain, "plain", 3)
        for count in CHANGES:
            measure_commands(aasm, count, env)
        measure_peers(base, env)
