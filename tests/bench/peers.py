"""The same program under each sandbox that is installed. Each may write only the project and a cache."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from timing import Bench, Commands

PROGRAMS = {"bubblewrap": "bwrap", "Sandlock": "sandlock", "nono": "nono", "srt": "srt", "runc": "runc"}
HOST = "a.test"


def find(program: str) -> str | None:
    return shutil.which(program, path=os.environ["PATH"] + ":/usr/sbin")


def versions(env: dict[str, str]) -> str:
    def version(program: str) -> str:
        answer = subprocess.run([program, "--version"], env=env, capture_output=True, text=True).stdout
        return next(word for word in answer.split() if word[0].isdigit())

    found = {name: find(program) for name, program in PROGRAMS.items()}
    return ", ".join(f"{name} {version(path) if path else 'is not installed'}" for name, path in found.items())


def bubblewrap(writable: list[str]) -> list[str]:
    binds = [word for path in writable for word in ("--bind", path, path)]
    return [*"--unshare-all --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp".split(), *binds]


def sandlock(writable: list[str], readable: list[str], has_network: bool) -> list[str]:
    grants = [f"--fs-read={path}" for path in ("/usr", "/etc", "/proc", "/dev/urandom", *readable)]
    grants += [f"--fs-write={path}" for path in ("/dev/null", *writable)]
    return [
        "run",
        *grants,
        f"--fs-deny={Path.cwd()}/.git/hooks",
        *["--net-allow=tcp://127.0.0.1:443"] * has_network,
        "--",
    ]


def nono(writable: list[str], readable: list[str], has_network: bool) -> list[str]:
    grants = [f"--allow={path}" for path in writable]
    grants += [f"--read{'' if os.path.isdir(path) else '-file'}={path}" for path in ("/usr", "/etc", *readable)]
    network = f"--allow-domain={HOST}" if has_network else "--block-net"
    return ["run", "--silent", *grants, "--allow-command=npm", network, "--"]


def srt(base: Path, writable: list[str], has_network: bool) -> list[str]:
    network = {"allowedDomains": [HOST] * has_network, "deniedDomains": []}
    files = {"denyRead": [], "allowWrite": writable, "denyWrite": []}
    with tempfile.NamedTemporaryFile("w", dir=base, delete=False) as settings:
        json.dump({"network": network, "filesystem": files}, settings)
    return ["--settings", settings.name, "--"]


def bundle(bench: Bench, argv: list[str], writable: list[str], readable: list[str]) -> list[str]:
    """Rootless, with no network. Its root is the host's system directories."""
    path = Path(tempfile.mkdtemp(dir=bench.base))
    (path / "rootfs").mkdir()
    subprocess.run([find("runc") or "runc", "spec", "--rootless"], cwd=path, check=True)
    config = json.loads((path / "config.json").read_text())
    environment = [f"{name}={value}" for name, value in bench.env.items()]
    config["process"] |= {"args": argv, "terminal": False, "cwd": os.getcwd(), "env": environment}
    config["linux"]["namespaces"].append({"type": "network"})
    for source in ("/usr", "/etc", "/bin", "/lib", "/lib64", *readable, *writable):
        if os.path.islink(source):
            os.symlink(os.readlink(source), path / "rootfs" / source[1:])
        elif os.path.exists(source):
            options = ["rbind", "rw" if source in writable else "ro"]
            config["mounts"].append({"destination": source, "source": source, "type": "bind", "options": options})
    (path / "config.json").write_text(json.dumps(config))
    return ["--root", str(bench.base / "containers"), "run", "-b", str(path), path.name]


def confined(bench: Bench, argv: list[str], has_network: bool = False) -> Commands:
    """bubblewrap and runc have no allowlist of hosts."""
    writable, readable = [os.getcwd(), str(bench.base / "cache")], [str(bench.base / "inputs")]
    flags = [f"--write={writable[1]}", f"--read={readable[0]}"] * (argv != ["/bin/true"]) + [
        f"--allow-host={HOST}"
    ] * has_network
    commands = {name: bench.aasm(argv, f"--isolation-backend={name}", *flags) for name in ("aasm-ns", "aasm-native")}
    readable.append(f"{bench.env['HOME']}/.gitconfig")
    arguments = {
        "bubblewrap": lambda: [*bubblewrap([*readable, *writable] * (argv != ["/bin/true"])), *argv],
        "Sandlock": lambda: [*sandlock(writable, readable, has_network), *argv],
        "nono": lambda: [*nono(writable, readable, has_network), *argv],
        "srt": lambda: [*srt(bench.base, writable, has_network), *argv],
        "runc": lambda: bundle(bench, argv, writable, readable),
    }
    for name, program in PROGRAMS.items():
        if (path := find(program)) and not (has_network and name == "runc"):
            commands[name] = [path, *arguments[name]()]
    return commands
