"""Start-up beside every sandbox that is installed, and a chart of it. Each gets the least that starts a program."""

import json
import math
import os
import shutil
import statistics
import subprocess
from pathlib import Path

from timing import Timer, compare, sample, time_once, time_to_output

BWRAP = "--unshare-all --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp".split()
NONO = "run --silent --allow . --block-net".split()
ROUNDS = 40


def find(program: str) -> str | None:
    return shutil.which(program, path=os.environ["PATH"] + ":/usr/sbin")


def sandlock(base: Path, env: dict[str, str]) -> list[str]:
    grants = f"-r /usr -r /etc -r {env['HOME']} -w /dev/null -w {Path.cwd()}"
    return [str(base / "bin/sandlock"), "run", *grants.split(), "--"]


def container(base: Path, name: str, runtime: str, program: str = "true") -> list[str]:
    """Rootless, with no network."""
    bundle = base / name
    if not bundle.exists():
        (bundle / "rootfs/bin").mkdir(parents=True)
        shutil.copy("/bin/busybox", bundle / "rootfs/bin" / program)
        subprocess.run([find("runc") or "runc", "spec", "--rootless"], cwd=bundle, check=True)
        config = json.loads((bundle / "config.json").read_text())
        config["process"] |= {"args": [f"/bin/{program}"], "terminal": False}
        config["linux"]["namespaces"].append({"type": "network"})
        (bundle / "config.json").write_text(json.dumps(config))
        shutil.copy(bundle / "config.json", bundle / "original.json")
    return [runtime, "--root", str(base / "containers"), "run", "-b", str(bundle), name]


def afresh(timer: Timer) -> Timer:
    """Each container gets a config that has not been rewritten yet, as it does from an engine."""

    def timed(argv: list[str], env: dict[str, str]) -> float:
        bundle = Path(argv[argv.index("-b") + 1])
        (bundle / "config.json").unlink()
        shutil.copy(bundle / "original.json", bundle / "config.json")
        return timer(argv, env)

    return timed


def measure_oci(base: Path, env: dict[str, str]) -> None:
    if not (runc := find("runc")):
        print("runc is not installed, and is left out")
        return
    env = {**env, "AASM_OCI_POLICY_DIR": str(base / "policies"), "AASM_OCI_RUNTIME": runc}
    for title, program, timer in (("to first output", "echo", time_to_output), ("to exit", "true", time_once)):
        ours = container(base, f"confined-{program}", str(base / "bin/aasm-oci"), program)
        theirs = container(base, f"plain-{program}", runc, program)
        compare(f"aasm-oci run, {title}", ours, theirs, "runc", 400, 1.35, env, 0.005, afresh(timer))


def chart(medians: dict[str, float]) -> str:
    """A dot for each, since the scale is logarithmic."""
    left, decade, row = 170, 150, 24
    bottom = 34 + row * len(medians)
    parts = ['<text x="8" y="18" font-weight="bold">Start to exit of /bin/true, median in ms</text>']
    for power in range(4):
        x = left + decade * power
        parts.append(f'<path d="M{x} 28V{bottom}" stroke="#ccc"/>')
        parts.append(f'<text x="{x}" y="{bottom + 14}" text-anchor="middle">{10**power}</text>')
    for index, (name, median) in enumerate(sorted(medians.items(), key=lambda pair: pair[1])):
        x, y = left + decade * math.log10(median), 46 + row * index
        colour = "#0b62d6" if name.startswith("aasm") else "#777"
        parts.append(f'<text x="8" y="{y + 4}">{name}</text><circle cx="{x:.0f}" cy="{y}" r="5" fill="{colour}"/>')
        parts.append(f'<text x="{x + 10:.0f}" y="{y + 4}">{median:.1f}</text>')
    size = f'width="{left + decade * 3 + 60}" height="{bottom + 24}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


def measure(base: Path, aasm: list[str], env: dict[str, str]) -> str:
    (settings := base / "srt.json").write_text(
        json.dumps(
            {
                "network": {"allowedDomains": ["a.test"], "deniedDomains": []},
                "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []},
            }
        )
    )
    commands = {
        "aasm-ns": [*aasm, "--", "/bin/true"],
        "aasm-ns, with egress": [*aasm, "--allow-host=a.test", "--", "/bin/true"],
        "aasm-native": [*aasm, "--isolation-backend=aasm-native", "--", "/bin/true"],
        "bubblewrap": [find("bwrap") or "", *BWRAP, "/bin/true"],
        "nsjail": [find("nsjail") or "", "-Mo", "--chroot", "/", "--", "/bin/true"],
        "Sandlock": [*sandlock(base, env), "/bin/true"],
        "runc": container(base, "plain", runc) if (runc := find("runc")) else [""],
        "srt, with egress": [find("srt") or "", "--settings", str(settings), "/bin/true"],
    }
    for name in [name for name, argv in commands.items() if not os.path.exists(argv[0])]:
        print(f"{name} is not installed, and is left out")
        del commands[name]
    medians = dict(zip(commands, map(statistics.median, sample(list(commands.values()), ROUNDS, env, 0.02))))
    for name, median in medians.items():
        print(f"{name:<34} {median:8.2f} ms {median / medians['bubblewrap']:6.2f}x bubblewrap")
    return chart(medians)
