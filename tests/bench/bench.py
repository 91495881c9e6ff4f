"""bench.py BUILD [PART...]: measures aasm beside its peers, as a user who is not root, and prints one table."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import changes
import drawing
import everyday
import growth
import guests
import live
import network
import peers
from table import COLUMNS, Table
from timing import Bench

PARTS = {
    "start": everyday.measure_start,
    "jobs": everyday.measure_jobs,
    "network": network.measure,
    "oci": everyday.measure_container,
    "changes": changes.measure,
    "live": live.measure,
    "growth": growth.measure,
    "guests": guests.measure,
}
REPOSITORY = Path(__file__).resolve().parents[2]
NOBODY = 65534


def prepare(base: Path, build: Path) -> None:
    for part in ("bin", "libexec", "bench"):
        shutil.copytree(build / part, base / part)
    for part in ("base", "cgroup"):
        shutil.copytree(REPOSITORY / part, base / "sources" / part, ignore=shutil.ignore_patterns("version.c"))
    for name in ("home", "inputs", "cache", "policies"):
        (base / name).mkdir()
    shutil.copy(REPOSITORY / "oci/default.yaml", base / "policies")
    (base / "home/.gitconfig").write_text("[user]\n\tname = Bench\n\temail = bench@example.test\n")
    if os.getuid() == 0:
        subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", base], check=True)
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)


def measure(base: Path, parts: list[str]) -> Table:
    """Each part has a new project. srt needs its own helpers on PATH."""
    helpers = {os.path.dirname(path) for name in ("socat", "rg") if (path := peers.find(name))} - {"/usr/bin"}
    bench = Bench(base, {"HOME": str(base / "home"), "PATH": ":".join(["/usr/bin:/bin", *helpers])}, Table())
    print(f"Linux {platform.release()}, {os.cpu_count()} cores; {peers.versions(bench.env)}\n")
    for part in parts:
        subprocess.run(["git", "init", "-q", "-b", "main", base / "home" / part], env=bench.env, check=True)
        os.chdir(base / "home" / part)
        PARTS[part](bench)
    return bench.table


def main() -> None:
    build, parts, started = Path(sys.argv[1]), sys.argv[2:] or list(PARTS), time.monotonic()
    if not set(parts) <= set(PARTS):
        sys.exit(f"the parts are: {', '.join(PARTS)}")
    with open(build / "bench.md", "w") as text, open(build / "bench.svg", "w") as chart:
        with tempfile.TemporaryDirectory(prefix="aasm-bench-", dir="/var/tmp") as directory:
            prepare(Path(directory), build)
            table = measure(Path(directory), parts)
        text.write(table.markdown())
        chart.write(drawing.draw([row for row in table.rows if sum(name in row.values for name in COLUMNS) > 3]))
    print(f"\nThat took {(time.monotonic() - started) / 60:.0f} minutes. {build} has the table and its chart.")


if __name__ == "__main__":
    main()
