"""What users feel, under each sandbox: the start, an install, a clone, a build, unpacking and reading."""

import json
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import peers
from table import Row
from timing import Bench

FILES, PACKAGES = 8000, 100
BUILD = ["/usr/bin/make", "-sB", "-j2", "-C", "sources"]


def copy_headers(into: Path) -> list[Path]:
    """Real source files."""
    headers = sorted(path for path in Path("/usr/include").rglob("*") if path.is_file() and not path.is_symlink())
    copies = [
        into / str(index // len(headers)) / headers[index % len(headers)].relative_to("/") for index in range(FILES)
    ]
    for index, copy in enumerate(copies):
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(headers[index % len(headers)], copy)
    return copies


def make_packages(bench: Bench, files: list[Path]) -> None:
    """Half of the files, as tarballs that npm installs with no registry."""
    dependencies = {}
    for index in range(PACKAGES):
        name, manifest = f"package-{index}", bench.base / "package.json"
        manifest.write_text(json.dumps({"name": name, "version": "1.0.0"}))
        with tarfile.open(bench.base / f"inputs/{name}.tgz", "w:gz", compresslevel=1) as archive:
            archive.add(manifest, "package/package.json")
            for number, file in enumerate(files[index :: 2 * PACKAGES]):
                archive.add(file, f"package/lib/{number % 4}/{number}.js")
        dependencies[name] = f"file:{bench.base}/inputs/{name}.tgz"
    Path("package.json").write_text(json.dumps({"dependencies": dependencies}))
    bench.time_once(npm(bench, "install", "--package-lock-only"))


def npm(bench: Bench, *words: str) -> list[str]:
    return ["/usr/bin/npm", *words, "--offline", "--no-audit", "--no-fund", f"--cache={bench.base}/cache/npm"]


def add_sources(bench: Bench) -> None:
    """A part of aasm itself."""
    shutil.copytree(bench.base / "sources", "sources", dirs_exist_ok=True)
    rules = "CFLAGS = -pipe -O2 -g -I. -D_GNU_SOURCE\nall: $(patsubst %.c,%.o,$(wildcard */*.c */*/*.c))\n"
    Path("sources/Makefile").write_text(rules)


def measure_start(bench: Bench) -> None:
    for title, has_network, target in (("start to exit", False, 1.0), ("the same, with one allowed host", True, 1.4)):
        commands = peers.confined(bench, ["/bin/true"], has_network)
        bench.table.add(Row(title, "ms", "bubblewrap", bench.medians(commands, 25), target))


def measure_jobs(bench: Bench) -> None:
    files = copy_headers(Path("src"))
    script = "git add -A && git -c gc.auto=0 commit -qm headers && git repack -qd && tar -cf $0/headers.tar src"
    subprocess.run(["sh", "-c", script, bench.base / "inputs"], env=bench.env, check=True)
    add_sources(bench)
    jobs = [
        ("a build, with `make -j2`", BUILD, 60, 1.03),
        (f"`git clone` of {FILES:,} files", ["/usr/bin/git", "clone", "-q", ".", "out"], 35, None),
        (
            f"`tar -x` of {FILES:,} files",
            ["/usr/bin/tar", "--no-same-owner", "-xf", f"{bench.base}/inputs/headers.tar", "--one-top-level=out"],
            25,
            1.25,
        ),
        (f"`grep -r` in {FILES:,} files", ["/usr/bin/grep", "-rc", "int", "src"], 10, None),
    ]
    if os.path.exists("/usr/bin/npm"):
        make_packages(bench, files)
        jobs.insert(1, (f"`npm ci` of {PACKAGES} packages", npm(bench, "ci"), 60, None))
    with tempfile.TemporaryDirectory(dir=bench.base) as done:

        def afresh(argv: list[str]) -> float:
            """Ext4 avoids inodes that were freed in the last seconds, at a cost that would swamp the rest. So each
            output is moved aside, and all are removed at the end."""
            elapsed = bench.time_once(argv)
            for output in filter(os.path.exists, ("out", "node_modules")):
                os.rename(output, f"{done}/{len(os.listdir(done))}")
                os.sync()
            return elapsed

        for title, argv, seconds, target in jobs:
            os.sync()
            bench.table.add(
                Row(
                    title,
                    "ms",
                    "bare",
                    bench.medians({"bare": argv, **peers.confined(bench, argv)}, seconds, afresh),
                    target,
                )
            )


def measure_container(bench: Bench) -> None:
    """Each gets a config that has not been rewritten yet, as it does from an engine."""
    if not (runc := peers.find("runc")):
        return
    bench.env |= {"AASM_OCI_POLICY_DIR": str(bench.base / "policies"), "AASM_OCI_RUNTIME": runc}
    arguments = peers.bundle(bench, ["/bin/true"], [os.getcwd()], [])
    config = Path(arguments[-2], "config.json")
    original = config.read_text()

    def afresh(argv: list[str]) -> float:
        config.write_text(original)
        return bench.time_once(argv)

    commands = {"aasm-native": [str(bench.base / "bin/aasm-oci"), *arguments], "runc": [runc, *arguments]}
    bench.table.add(Row("start to exit under `aasm-oci`", "ms", "runc", bench.medians(commands, 10, afresh), 1.35))
