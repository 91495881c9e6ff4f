"""What an idle run holds in memory, and what ten times as much of something costs."""

import json
import os
import re
import subprocess
import time
from pathlib import Path

from timing import compare


def family_of(pid: int) -> list[int]:
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *(each for child in children for each in family_of(int(child)))]


def measure_memory(aasm: list[str], project: Path, env: dict[str, str], user: int) -> None:
    """Only root can read the proportional size of a process that is not dumpable."""
    file, key = ("smaps_rollup", "Pss:") if os.getuid() == 0 else ("status", "VmRSS:")
    account = {"user": user, "group": user, "extra_groups": []} if os.getuid() == 0 else {}
    for flags, target in (([], 2), (["--allow-host=a.test"], 6)):
        command = [*aasm, *flags, "--", "sh", "-c", "echo; read line; true"]
        with subprocess.Popen(
            command, cwd=project, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **account
        ) as run:
            run.stdout.readline()
            time.sleep(0.5)
            ours = [
                pid for pid in family_of(run.pid) if re.search(r"\(aa.*\) [^Z]", Path(f"/proc/{pid}/stat").read_text())
            ]
            size = sum(int(Path(f"/proc/{pid}/{file}").read_text().partition(key)[2].split()[0]) for pid in ours) / 1024
        verdict = "met" if size <= target else "MISSED"
        print(f"idle, {'with' if flags else 'without'} the proxy: {key} {size:.2f} MiB; {target} MiB {verdict}")


def measure_scale(base: Path, aasm: list[str], env: dict[str, str]) -> None:
    load = str(base / "bench/load")
    for index in range(1000):
        (base / "many" / str(index)).mkdir(parents=True)

    def policy(name: str, content: dict) -> list[str]:
        (base / name).write_text(json.dumps(content))
        return ["--policy", str(base / name)]

    def rules(count: int) -> list[str]:
        paths = [str(base / "many" / str(index)) for index in range(count)]
        return [*aasm, *policy(f"rules-{count}", {"filesystem": {"read": {"allow": paths}}}), "--", "/bin/true"]

    def hosts(count: int) -> list[str]:
        tier = policy(f"hosts-{count}", {"network": {"allowlist": [f"host{index}.test" for index in range(count)]}})
        return [*aasm, *tier, *tier, "--", "/bin/true"]

    def events(count: int) -> list[str]:
        script = f"for i in $(seq {count}); do [ -e {base}/many/$i ]; done; true"
        return [*aasm, "--", "/bin/sh", "-c", script]

    with subprocess.Popen([load, "serve"], stdout=subprocess.PIPE, text=True) as server:
        port = server.stdout.readline().strip()

        def connections(count: int) -> list[str]:
            script = f"import socket\nfor _ in range({count}): socket.create_connection(('localhost', {port})).close()"
            return [*aasm, "--host-port", port, "--", "/usr/bin/python3", "-Sc", script]

        for command, few in ((rules, 100), (hosts, 1000), (connections, 100), (events, 100)):
            compare(f"{few * 10:,} {command.__name__}", command(few * 10), command(few), f"{few:,}", 9, 10, env)
        server.terminate()
