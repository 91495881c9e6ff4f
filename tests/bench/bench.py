"""bench.py BUILD [PART...]: measures aasm against its peers, interleaved, as a user who is not root."""

import json
import os
import platform
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import brokering
import tunnels

NOBODY = 65534
START_ROUNDS = 400
JOB_ROUNDS = int(os.environ.get("JOB_ROUNDS", 21))
EXEC_ROUNDS = 101
RECEIPTS = 100_000
WARM_UPS = 3
FILES = 20_000

BWRAP = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
GIT_JOB = """git clone -q . out; cd out; git ls-files -z | head -zn 2000 | xargs -0 sed -i s/int/long/
             git status --porcelain; git diff --stat; git -c gc.auto=0 commit -qam edit; grep -rc long src
             cd ..; rm -rf out"""
COPY_JOB = "mkdir out; tar -c src | tar -x -C out; grep -rc int src out; find src out -type f -size +0; rm -r out"


def time_once(argv: list[str], env: dict[str, str]) -> float:
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1, 2)]
    started = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(argv[0], argv, env, file_actions=quiet), 0)
    elapsed = time.perf_counter() - started
    if status:
        subprocess.run(argv, env=env, stdout=subprocess.DEVNULL, check=False)
        sys.exit(f"failed: {' '.join(argv)}")
    return elapsed * 1000


def compare(
    title: str,
    ours: list[str],
    theirs: list[str],
    rival: str,
    rounds: int,
    target: float,
    env: dict[str, str],
    pause: float = 0,
) -> None:
    """The order within each round is shuffled, so that neither side always pays for the other's clean-up."""
    arms: list[tuple[list[str], list[float]]] = [(ours, []), (theirs, [])]
    shuffler = random.Random(1)
    for _ in range(WARM_UPS + rounds):
        for argv, times in shuffler.sample(arms, len(arms)):
            time.sleep(pause)
            times.append(time_once(argv, env))
    mine, other = (times[WARM_UPS:] for _, times in arms)
    low, _, high = statistics.quantiles([a / b for a, b in zip(mine, other)], n=4)
    ratio = statistics.median(mine) / statistics.median(other)
    print(
        f"{title:<34} {statistics.median(mine):8.2f} ms {statistics.median(other):8.2f} ms {rival:<10} "
        f"{ratio:5.3f}x  {low:.2f}-{high:.2f}  {target:.2f}x {'met' if ratio <= target else 'MISSED'}",
        flush=True,
    )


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
    bwrap = [shutil.which("bwrap") or sys.exit("bubblewrap is missing; run make deps bench"), *BWRAP[1:], "/bin/true"]
    print(subprocess.run([bwrap[0], "--version"], capture_output=True, text=True, check=True).stdout.strip())
    for name, flags, target in (("one", [], 1.0), ("tiny", [], 1.0), ("one", ["--allow-host", "a.test"], 1.5)):
        files = enter_project(base / "home" / name, env)
        title = "/bin/true, with egress" if flags else f"/bin/true, {files}"
        compare(title, [*aasm, *flags, "--", "/bin/true"], bwrap, "bubblewrap", START_ROUNDS, target, env, pause=0.005)


def measure_native(base: Path, aasm: list[str], env: dict[str, str]) -> None:
    """Sandlock gets the least that starts a program in the project."""
    native, sandlock = [*aasm, "--isolation-backend", "aasm-native", "--"], base / "bin/sandlock"
    job = ["/bin/sh", "-ec", GIT_JOB]
    if sandlock.exists():
        enter_project(base / "home/one", env)
        peer = [str(sandlock), "run", "-r", "/usr", "-r", "/etc", "-r", env["HOME"], "-w", "/dev/null", "-w", ".", "--"]
        print(subprocess.run([sandlock, "--version"], capture_output=True, text=True, check=True).stdout.strip())
        compare(
            "native, /bin/true", [*native, "/bin/true"], [*peer, "/bin/true"], "Sandlock", START_ROUNDS, 1, env, 0.005
        )
    files = enter_project(base / "home/headers", env)
    compare(f"native, git job, {files}", [*native, *job], job, "bare", JOB_ROUNDS, 1.05, env)
    if sandlock.exists():
        compare("native, git job", [*native, *job], [*peer, *job], "Sandlock", 5, 1, env)


def measure_oci(base: Path, env: dict[str, str]) -> None:
    """Rootless, with no network. The rewrite is measured too, though only the first one changes the file."""
    runc, busybox = shutil.which("runc", path="/usr/sbin:/usr/bin"), shutil.which("busybox")
    if not runc or not busybox:
        print("runc or busybox is missing; run make deps containers")
        return
    (base / "policies").mkdir()
    (base / "policies/default.yaml").write_text("filesystem: {}")
    commands = []
    for name, program in (("confined", str(base / "bin/aasm-oci")), ("plain", runc)):
        (base / name / "rootfs/bin").mkdir(parents=True)
        shutil.copy(busybox, base / name / "rootfs/bin/true")
        subprocess.run([runc, "spec", "--rootless"], cwd=base / name, check=True)
        config = json.loads((base / name / "config.json").read_text())
        config["process"] |= {"args": ["/bin/true"], "terminal": False}
        config["linux"]["namespaces"].append({"type": "network"})
        (base / name / "config.json").write_text(json.dumps(config))
        commands.append([program, "--root", str(base / "containers"), "run", "-b", str(base / name), name])
    env = {**env, "AASM_OCI_POLICY_DIR": str(base / "policies"), "AASM_OCI_RUNTIME": runc}
    compare("aasm-oci run, /bin/true", *commands, "runc", 100, 1.25, env, pause=0.005)


def measure_jobs(base: Path, aasm: list[str], env: dict[str, str]) -> None:
    for name in ("headers", "tiny"):
        files = enter_project(base / "home" / name, env)
        for title, script in (("git job", GIT_JOB), ("copy job", COPY_JOB)):
            job = ["/bin/sh", "-ec", script]
            compare(f"{title}, {files}", [*aasm, "--", *job], job, "bare", JOB_ROUNDS, 1.05, env)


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


def measure(base: Path, parts: list[str]) -> None:
    home = base / "home"
    home.mkdir()
    os.chdir(home)
    env = {"HOME": str(home), "PATH": "/usr/bin:/bin"}
    (home / ".gitconfig").write_text("[user]\n\tname = Bench\n\temail = bench@example.test\n")
    aasm = [str(base / "bin/aasm"), "run", "--profile", "workspace", "exec"]
    print(f"Linux {platform.release()}, {os.cpu_count()} cores, uid {os.getuid()}")
    if {"start", "native", "oci", "execs", "jobs"} & set(parts):
        print(f"{'median, start to exit':<34} {'aasm':>11} {'against':>11} {'':<10} {'ratio':>6}  quartiles  target")
    if "start" in parts:
        measure_start(base, aasm, env)
    if "native" in parts:
        measure_native(base, aasm, env)
    if "oci" in parts:
        measure_oci(base, env)
    if "execs" in parts:
        measure_execs(base, aasm, env)
    if "jobs" in parts:
        measure_jobs(base, aasm, env)
    if "tunnels" in parts:
        tunnels.measure(base, env)
    if "brokering" in parts:
        brokering.measure(base, env)
    if "receipts" in parts:
        measure_receipts(base, env)


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="aasm-bench-") as directory:
        base = Path(directory)
        for part in ("bin", "libexec", "bench"):
            shutil.copytree(Path(sys.argv[1]) / part, base / part)
        if sandlock := os.environ.get("AA_SANDLOCK_BIN") or shutil.which("sandlock"):
            shutil.copy(sandlock, base / "bin/sandlock")
        if os.getuid() == 0:
            subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", directory], check=True)
            os.setgroups([])
            os.setgid(NOBODY)
            os.setuid(NOBODY)
        measure(base, sys.argv[2:] or ["start", "native", "oci", "execs", "jobs", "tunnels", "brokering", "receipts"])


if __name__ == "__main__":
    main()
