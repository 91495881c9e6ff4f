"""boot.py BUILD [GUEST...]: runs tests in QEMU, on real cgroup v2 and on older kernels.

GUEST_JOB in the environment is a shell script to run there instead.
"""

import concurrent.futures
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import kernels

SOURCE = Path(__file__).resolve().parents[2]
SECONDS = 7200
SANDLOCK = os.environ.get("AA_SANDLOCK_BIN") or shutil.which("sandlock") or ""
# With fixed addresses, QEMU translates each program once and not at every start.
KERNEL_OPTIONS = "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests init_on_alloc=0 norandmaps"
OPTIONS = " ".join(os.environ.get(name, "") for name in ("PYTEST_ADDOPTS", "PYTEST_ARGS"))
PYTEST = f"/usr/bin/python3 -m pytest -q --tb=short -p no:cacheprovider {OPTIONS}"
# Direct attempts are left out: one from a detached grandchild meets the same checks. So is microvm, which
# takes minutes to boot when it is emulated in an emulator.
ON_EACH_KERNEL = f"""AA_SANDLOCK_BIN={shlex.quote(SANDLOCK)} {PYTEST} --without=direct --without=microvm \\
    tests/guest/test_cgroups.py tests/guest/test_kernel.py tests/e2e/conformance tests/e2e/guard \\
    tests/e2e/sandbox/test_native.py"""
GUESTS = {
    "6.1": ("6.1", f"{ON_EACH_KERNEL} --without=sandlock"),
    "6.12": ("6.12", ON_EACH_KERNEL),
    "oci": ("6.12", f"{PYTEST} tests/e2e/oci/test_oci.py tests/e2e/oci/test_oci_lifecycle.py"),
    "systemd": ("6.1", f"{PYTEST} tests/guest/test_systemd.py"),
    "kubelet": ("6.12", f"PATH={{tools}}:$PATH {PYTEST} -rP tests/guest/test_kubelet.py"),
}
USUAL = ["6.12", "6.1", "oci", "systemd"]


def node_tools() -> str:
    kubelet = shutil.which("kubelet") or sys.exit("kubelet is not on PATH; docs/internals/building.md has a source")
    return shlex.quote(f"{Path(kubelet).parent}:{kernels.unpack('containerd') / 'usr/bin'}")


def share(tag: str, path: Path, writable: bool = False) -> list[str]:
    options = f"local,path={str(path).replace(',', ',,')},mount_tag={tag},security_model=none,multidevs=remap"
    return ["-virtfs", options + ("" if writable else ",readonly=on")]


def boot(name: str, build: Path) -> bool:
    series, script = GUESTS[name]
    kernel, started = kernels.fetch(series), time.monotonic()
    with tempfile.TemporaryDirectory(prefix="aasm-guest-") as directory:
        job = Path(directory)
        script = script.replace("{tools}", node_tools()) if name == "kubelet" else script
        (job / "job").write_text(os.environ.get("GUEST_JOB", script))
        if name in ("systemd", "kubelet"):
            (job / "systemd").touch()
        command = [
            *"qemu-system-x86_64 -accel tcg -cpu qemu64 -smp 1 -m 2048 -nodefaults -display none -nic none".split(),
            *["-no-reboot", "-serial", f"file:{job / 'console'}", "-kernel", str(kernel / "vmlinux")],
            *["-initrd", str(kernels.make_initramfs(kernel, job))],
            *["-append", KERNEL_OPTIONS],
            *share("root", Path("/")),
            *share("source", SOURCE),
            *share("build", build),
            *share("modules", (kernel / "lib/modules").resolve()),
            *share("job", job, writable=True),
        ]
        subprocess.run(["timeout", "--foreground", str(SECONDS), *command], stdin=subprocess.DEVNULL, check=False)
        output, status, console = (
            (job / part).read_text(errors="replace") if (job / part).exists() else ""
            for part in ("output", "status", "console")
        )
    unfinished = "" if status else f"The guest did not finish. Its console:\n{console[-5000:]}"
    print(f"Guest {name}, {time.monotonic() - started:.0f} s:\n{output}{unfinished}", flush=True)
    return status == "0\n"


def main() -> None:
    build, names = Path(sys.argv[1]).resolve(), sys.argv[2:] or USUAL
    if not set(names) <= set(GUESTS):
        sys.exit(f"the guests are: {', '.join(GUESTS)}")
    for name in names:
        kernels.fetch(GUESTS[name][0])
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        sys.exit(not all(list(pool.map(lambda name: boot(name, build), names))))


if __name__ == "__main__":
    main()
