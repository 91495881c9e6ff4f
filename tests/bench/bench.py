"""bench.py BUILD [PART...]: measures aasm against its peers, interleaved, as a user who is not root."""

import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TextIO

import brokering
import changes
import downloads
import growth
import guard
import guests
import live
import peers
import tunnels
from timing import compare, time_once

PARTS = (
    "memory start guard native oci execs scale peers changes live guests tunnels brokering downloads receipts".split()
)
NOBODY = 65534
START_ROUNDS = 1000
EXEC_ROUNDS = 301
RECEIPTS = 100_000
FILES = 20_000


def write_tiny_files(path: Path, files: int) -> None:
    for index in range(files):
        file = path / "src" / str(index // 200) / f"{index}.c"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"int value_{index} = {index};\n" * 40)


def create_project(path: Path, env: dict[str, str]) -> None:
    if path.name == "headers":
        # Real source files. Links are left out, since they lead out of the copy.
        shutil.copytree("/usr/include", path / "src", symlinks=True)
        subprocess.run(["find", path, "-type", "l", "-delete"], check=True)
    else:
        write_tiny_files(path, FILES if path.name == "tiny" else 1)
    script = "git init -q && git add -A && git -c gc.auto=0 commit -qm first && git repack -qd"
    subprocess.run(script, shell=True, env=env, cwd=path, check=True)
    os.sync()


def enter_project(path: Path, env: dict[str, str]) -> str:
    """Returns a description of it."""
    if not path.exists():
        create_project(path, env)
    os.chdir(path)
    sizes = [file.stat().st_size for file in (path / "src").rglob("*") if file.is_file()]
    return f"{len(sizes)} x {statistics.mean(sizes) / 1024:.1f} KiB"


def measure_start(base: Path, aasm: list[str], env: dict[str, str]) -> None:
    bwrap = [shutil.which("bwrap") or sys.exit("bubblewrap is missing; run make deps bench"), *peers.BWRAP, "/bin/true"]
    print(subprocess.run([bwrap[0], "--version"], capture_output=True, text=True, check=True).stdout.strip())
    for name, flags, target in (("one", [], 1.15), ("tiny", [], 1.15), ("one", ["--allow-host", "a.test"], 1.5)):
        files = enter_project(base / "home" / name, env)
        title = "/bin/true, with egress" if flags else f"/bin/true, {files}"
        compare(title, [*aasm, *flags, "--", "/bin/true"], bwrap, "bubblewrap", START_ROUNDS, target, env, pause=0.005)


def measure_native(base: Path, aasm: list[str], env: dict[str, str]) -> None:
    native, sandlock = [*aasm, "--isolation-backend", "aasm-native", "--"], base / "bin/sandlock"
    if sandlock.exists():
        enter_project(base / "home/one", env)
        peer = peers.sandlock(base, env)
        print(subprocess.run([sandlock, "--version"], capture_output=True, text=True, check=True).stdout.strip())
        compare(
            "native, /bin/true", [*native, "/bin/true"], [*peer, "/bin/true"], "Sandlock", START_ROUNDS, 1, env, 0.005
        )


def add_sources(base: Path) -> None:
    """A part of aasm itself."""
    shutil.copytree(base / "sources", "sources")
    Path("sources/Makefile").write_text(
        "CFLAGS = -pipe -O2 -g -I. -D_GNU_SOURCE\nall: $(patsubst %.c,%.o,$(wildcard */*.c */*/*.c))\n"
    )


def measure_guard(base: Path, aasm: list[str], env: dict[str, str]) -> None:
    print(f"guard, in {base}: {enter_project(base / 'home/disk/headers', env)}")
    add_sources(base)
    guard.measure(base, aasm, env)


def measure_guests(base: Path, aasm: list[str], env: dict[str, str]) -> None:
    add_sources(base)
    guests.measure(aasm, env)


def measure_execs(base: Path, aasm: list[str], env: dict[str, str]) -> None:
    enter_project(base / "home/one", env)
    job = ["/bin/sh", "-c", "i=0; while [ $i -lt 500 ]; do /bin/true; i=$((i + 1)); done"]
    for level, target in (("denials", 1.15), ("off", 1.05)):
        compare(
            f"500 execs, --trace {level}", [*aasm, "--trace", level, "--", *job], job, "bare", EXEC_ROUNDS, target, env
        )


def measure_receipts(base: Path, env: dict[str, str]) -> None:
    """The store is filled with links to the records of one run, under names a second apart."""
    env = {**env, "AASM_STATE_DIR": str(base / "state")}
    aasm, store = str(base / "bin/aasm"), base / "state/execution-receipts"
    time_once([aasm, "run", "--read", "/usr", "exec", "--", "/bin/true"], env)
    for source in list(store.iterdir()):
        for index in range(RECEIPTS - 1):
            name = store / f"{1_000_000_000 + index}-{source.name.partition('-')[2]}"
            # A file can have only so many links.
            if index % 50_000 == 0:
                source = shutil.copy(source, name)
            else:
                os.link(source, name)
    for command in (["receipt", "list"], ["explain"]):
        median = statistics.median(time_once([aasm, *command], env) for _ in range(11))
        print(f"aasm {' '.join(command)}, with {RECEIPTS:,} receipts: {median:.0f} ms")


def measure(base: Path, parts: list[str], chart: TextIO) -> None:
    home = base / "home"
    home.mkdir()
    env = {"HOME": str(home), "PATH": "/usr/bin:/bin"}
    (home / ".gitconfig").write_text("[user]\n\tname = Bench\n\temail = bench@example.test\n")
    aasm = [str(base / "bin/aasm"), "run", "--profile", "workspace", "exec"]
    (base / "empty").mkdir()
    if os.getuid() == 0:
        subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", base], check=True)
    if "memory" in parts:
        growth.measure_memory(aasm, base / "empty", env, NOBODY)
    if os.getuid() == 0:
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
    print(f"Linux {platform.release()}, {os.cpu_count()} cores, uid {os.getuid()}")
    print(f"{'median':<34} {'aasm':>11} {'against':>11} {'':<10} {'ratio':>6}  quartiles  target")
    measures = {
        "start": lambda: measure_start(base, aasm, env),
        "guard": lambda: measure_guard(base, aasm, env),
        "native": lambda: measure_native(base, aasm, env),
        "oci": lambda: peers.measure_oci(base, env),
        "execs": lambda: measure_execs(base, aasm, env),
        "scale": lambda: growth.measure_scale(base, aasm, env),
        "peers": lambda: chart.write(peers.measure(base, aasm, env)),
        "changes": lambda: changes.measure(base, aasm, env),
        "live": lambda: live.measure(aasm, env),
        "guests": lambda: measure_guests(base, aasm, env),
        "tunnels": lambda: tunnels.measure(base, env),
        "brokering": lambda: brokering.measure(base, env),
        "downloads": lambda: downloads.measure(base, env),
        "receipts": lambda: measure_receipts(base, env),
    }
    for part in measures:
        if part in parts:
            enter_project(home / "one", env)
            measures[part]()


def main() -> None:
    build, parts = Path(sys.argv[1]), sys.argv[2:] or PARTS
    if not set(parts) <= set(PARTS):
        sys.exit(f"the parts are: {', '.join(PARTS)}")
    with tempfile.TemporaryDirectory(prefix="aasm-bench-") as directory:
        base = Path(directory)
        for part in ("bin", "libexec", "bench"):
            shutil.copytree(build / part, base / part)
        for part in ("base", "cgroup"):
            shutil.copytree(
                Path(__file__).parents[2] / part, base / "sources" / part, ignore=shutil.ignore_patterns("version.c")
            )
        (base / "policies").mkdir()
        shutil.copy(Path(__file__).parents[2] / "oci/default.yaml", base / "policies")
        if sandlock := os.environ.get("AA_SANDLOCK_BIN") or shutil.which("sandlock"):
            shutil.copy(sandlock, base / "bin/sandlock")
        if nono := shutil.which("nono"):
            shutil.copy(nono, base / "bin/nono")
        with open(build / "start-up.svg" if "peers" in parts else os.devnull, "w") as chart:
            measure(base, parts, chart)


if __name__ == "__main__":
    main()
