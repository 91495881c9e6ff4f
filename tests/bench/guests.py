"""What a second kernel costs: its start, against the bare runtime with the same options, and a build."""

import json
import re
import statistics
import subprocess
import tempfile
from pathlib import Path

from timing import compare, sample, time_once

BACKENDS = {"gvisor": ["--isolation=userspace-kernel"], "microvm": ["--isolation=microvm", "--vm-emulate"]}
BUILD = ["/usr/bin/make", "-sB", "-j2", "-C", "sources"]


def child_of(pid: int, name: str) -> int:
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return next(int(child) for child in children if Path(f"/proc/{child}/comm").read_text().startswith(name))


def runtime_of(command: list[str], env: dict[str, str], name: str) -> tuple[list[str], str]:
    """The runtime's command line in a live run, and its config.json if it has one."""
    with subprocess.Popen([*command, "--", "sh", "-c", "echo; cat"], env=env, stdin=-1, stdout=-1) as job:
        assert job.stdout
        job.stdout.readline()
        relay = child_of(child_of(job.pid, "aasm-launch"), "aasm-relay")
        config = Path(f"/proc/{relay}/root/dev/aasm-runtime/config.json")
        argv = Path(f"/proc/{child_of(relay, name)}/cmdline").read_text().split("\0")[:-1]
        return argv, config.read_text() if config.exists() else ""


def bare_runsc(command: list[str], env: dict[str, str], bundle: Path) -> list[str]:
    argv, text = runtime_of(command, env, "runsc")
    config = json.loads(text.replace("/dev/aasm-guest", "/"))
    config["process"]["args"] = ["/bin/true"]
    config["mounts"] = [mount for mount in config["mounts"] if Path(mount["destination"]).exists()]
    (bundle / "config.json").write_text(json.dumps(config))
    return [word.replace("/dev/aasm-runtime", str(bundle)) for word in argv]


def bare_qemu(command: list[str], env: dict[str, str]) -> list[str]:
    """It has the same devices but for the files and the link, and resets where it would start init."""
    argv, _ = runtime_of(command, env, "qemu")
    (image,) = Path(env["HOME"], ".aasm/vm").iterdir()
    line = re.sub(r"\0-\w+\0[^\0]*=(link|cached|shared)\b[^\0]*", "", "\0".join(argv))
    return f"{line.replace('/dev/aasm-runtime', str(image))} rdinit=/absent".split("\0")


def measure(aasm: list[str], env: dict[str, str]) -> None:
    """The working directory has the sources."""
    commands = {name: [*aasm, *flags] for name, flags in BACKENDS.items()}
    with tempfile.TemporaryDirectory() as bundle:
        bare = bare_runsc(commands["gvisor"], env, Path(bundle))
        compare("gvisor, /bin/true", [*commands["gvisor"], "--", "/bin/true"], bare, "runsc", 31, 1.3, env)
    bare = bare_qemu(commands["microvm"], env)
    compare("microvm, /bin/true", [*commands["microvm"], "--", "/bin/true"], bare, "QEMU", 7, 1.2, env)
    bare_build, gvisor = map(statistics.median, sample([BUILD, [*commands["gvisor"], "--", *BUILD]], 3, env))
    for name, took in (("gvisor", gvisor), ("microvm", time_once([*commands["microvm"], "--", *BUILD], env))):
        print(f"{name}, a build: {took / 1000:.1f} s, {took / bare_build:.1f} times bare")
