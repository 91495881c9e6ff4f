"""What ten times as much of something costs."""

import json
import os
import shutil

from table import Row
from timing import Bench

RECEIPTS = 100_000


def measure_policy(bench: Bench) -> None:
    for index in range(1000):
        (bench.base / "many" / str(index)).mkdir(parents=True)

    def with_policy(name: str, content: object) -> list[str]:
        (bench.base / name).write_text(json.dumps(content))
        return bench.aasm(["/bin/true"], f"--policy={bench.base / name}")

    def grants(count: int) -> list[str]:
        paths = [str(bench.base / "many" / str(index)) for index in range(count)]
        return with_policy(f"grants-{count}", {"filesystem": {"read": {"allow": paths}}})

    def hosts(count: int) -> list[str]:
        return with_policy(
            f"hosts-{count}", {"network": {"allowlist": [f"host{index}.test" for index in range(count)]}}
        )

    for command, few in ((grants, 100), (hosts, 1000)):
        values = bench.medians({f"{few:,}": command(few), "aasm-ns": command(few * 10)}, 2)
        bench.table.add(Row(f"start with {few * 10:,} {command.__name__}", "ms", f"{few:,}", values, 10))


def measure_receipts(bench: Bench) -> None:
    """The store is filled with links to the records of one run, under names a second apart."""
    own = Bench(bench.base, bench.env | {"AASM_STATE_DIR": str(bench.base / "state")}, bench.table)
    store = bench.base / "state/execution-receipts"
    own.time_once(own.aasm(["/bin/true"]))
    for source in list(store.iterdir()):
        for index in range(RECEIPTS - 1):
            name = store / f"{1_000_000_000 + index}-{source.name.partition('-')[2]}"
            # A file can have only so many links.
            if index % 50_000 == 0:
                source = shutil.copy(source, name)
            else:
                os.link(source, name)
    values = own.medians({"aasm-ns": [own.program, "receipt", "list"]}, 2)
    bench.table.add(Row(f"`aasm receipt list`, of {RECEIPTS:,}", "ms", "", values))


def measure(bench: Bench) -> None:
    measure_policy(bench)
    measure_receipts(bench)
