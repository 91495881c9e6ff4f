"""What undo and transactions cost, by the size of the project and of the change, beside tools that copy or hash it."""

import os
import shutil
import statistics
from pathlib import Path

import peers
from table import Row
from timing import Bench

SIZES = (20_000, 200_000)
CHANGES = (10, 1000)


def fill(first: int, last: int) -> None:
    for index in range(first, last):
        directory = Path("src", str(index // 200))
        if index % 200 == 0:
            directory.mkdir(parents=True)
        (directory / f"{index}.c").write_text(f"int value_{index} = {index};\n" * 40)
    os.sync()


def edit(count: int) -> list[str]:
    return ["/bin/sh", "-c", f"i=0; while [ $i -lt {count} ]; do echo >>src/$((i / 200))/$i.c; i=$((i + 1)); done"]


def measure_starts(bench: Bench, size: int) -> None:
    """The peers are run once, since they can take long."""
    for flag, target in (("--undoable", 1.1), ("--workspace-tx", 3)):
        commands = {"plain": bench.aasm(["/bin/true"]), "aasm-ns": bench.aasm(["/bin/true"], flag)}
        values, others = bench.medians(commands, 4), peers.confined(bench, ["/bin/true"])
        name, options = (
            ("nono", ["--rollback", "--no-rollback-prompt"]) if flag == "--undoable" else ("Sandlock", ["--workdir=."])
        )
        if name in others and size == SIZES[0]:
            values[name] = bench.time_once([*others[name][:2], *options, *others[name][2:]])
        bench.table.add(Row(f"start with `{flag}`, {size:,} files", "ms", "plain", values, target))


def measure_commands(bench: Bench, size: int, count: int) -> None:
    steps = [bench.aasm(edit(count), "--undoable"), *([bench.program, word] for word in ("diff", "undo"))]
    steps += [bench.aasm(edit(count), "--review"), [bench.program, "apply"]]
    times = list(map(statistics.median, zip(*([bench.time_once(argv) for argv in steps] for _ in range(3)))))
    title = f"`diff`, `undo` and `apply` together, {count:,} of {size:,} files"
    bench.table.add(Row(title, "ms", "", {"aasm-ns": times[1] + times[2] + times[4]}))


def measure(bench: Bench) -> None:
    for first, size in zip((0, *SIZES), SIZES):
        fill(first, size)
        measure_starts(bench, size)
        if not first:
            values = bench.medians({"aasm-ns": bench.aasm(edit(CHANGES[0]), "--workspace-tx")}, 1)
            values["`cp -a`"] = bench.time_once(["/bin/cp", "-a", ".", str(bench.base / "copy")])
            shutil.rmtree(bench.base / "copy")
            bench.table.add(Row(f"a transaction of {CHANGES[0]} of {size:,} files", "ms", "`cp -a`", values))
        for count in CHANGES[: 2 if first else 1]:
            measure_commands(bench, size, count)
