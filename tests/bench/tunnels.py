"""Measures aa-proxy beside squid, tinyproxy and no proxy, interleaved, on loopback."""

import contextlib
import random
import resource
import shutil
import socket
import statistics
import subprocess
import time
from pathlib import Path

ROUNDS = 7
PATH = "/usr/bin:/bin:/usr/sbin"
OURS = ["aasm run", "aa-proxy, CONNECT"]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def start(stack: contextlib.ExitStack, argv: list[str], **options: int) -> subprocess.Popen:
    process = stack.enter_context(subprocess.Popen(argv, text=True, env={"PATH": PATH}, **options))
    stack.callback(process.wait)
    stack.callback(process.terminate)
    return process


def start_proxies(stack: contextlib.ExitStack, base: Path) -> dict[str, int]:
    """Each rival is set up for speed: it has no cache, and logs nothing."""
    proxies = {
        "aa-proxy, CONNECT": (
            [str(base / "bin/aa-proxy"), "--listen={port}", "--policy"],
            "network:\n  allowlist: [127.0.0.1]",
        ),
        "squid": (
            ["squid", "-N", "-f"],
            "http_port 127.0.0.1:{port}\npid_filename none\ncache_log /dev/null\naccess_log none\ncache deny all\n"
            "pinger_enable off\nnetdb_filename none\nshutdown_lifetime 0 seconds\nhttp_access allow all",
        ),
        "tinyproxy": (["tinyproxy", "-d", "-c"], "Listen 127.0.0.1\nPort {port}\nLogLevel Critical\nMaxClients 1000"),
    }
    ports = {}
    for name, (argv, config) in proxies.items():
        if not shutil.which(argv[0], path=PATH):
            print(f"{name} is not installed, and is left out")
            continue
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = ports[name] = probe.getsockname()[1]
        (file := base / f"{port}.conf").write_text(config.format(port=port) + "\n")
        argv = [word.format(port=port) for word in argv] + [str(file)]
        process = start(stack, argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while not is_listening(port):
            if process.poll() is not None:
                raise SystemExit(f"{name} did not start")
            time.sleep(0.05)
    return ports


def proxy_peak(supervisor: int) -> float:
    """The peak resident MiB of a run's proxy, which keeps its proportional size from us."""
    children = Path(f"/proc/{supervisor}/task/{supervisor}/children").read_text().split()
    (status,) = [text for pid in children if "aa-proxy" in (text := Path(f"/proc/{pid}/status").read_text())]
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def idle_memory(argv: list[str], env: dict[str, str]) -> float:
    with subprocess.Popen(argv, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        if not run.stdout.readline():
            raise SystemExit("the idle tunnels did not open; they need ulimit -Hn above 10100")
        return proxy_peak(run.pid)


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def measure(base: Path, env: dict[str, str]) -> None:
    load = str(base / "bench/load")
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    aasm = [str(base / "bin/aasm-run"), "--read", load, "--add-host=load.test:127.0.0.1", "--allow-host=load.test"]
    with contextlib.ExitStack() as stack:
        ports = start_proxies(stack, base)

        def command(name: str, kind: str, port: str) -> list[str]:
            if name == "aasm run":
                return [*aasm, load, kind, "load.test", port]
            return [load, kind, "127.0.0.1", port, *([str(ports[name])] if name in ports else [])]

        @contextlib.contextmanager
        def server():
            """On a new port each time, so that no arm meets the closed connections of another."""
            with contextlib.ExitStack() as inner:
                yield start(inner, [load, "serve"], stdout=subprocess.PIPE).stdout.readline().strip()

        names = ["direct", "aasm run", *ports]
        samples: dict[tuple[str, str], list[float]] = {(name, kind): [] for name in names for kind in ("bulk", "rate")}
        shuffler = random.Random(1)
        for _ in range(ROUNDS):
            for arm in shuffler.sample(list(samples), len(samples)):
                with server() as port:
                    samples[arm].append(float(subprocess.check_output(command(*arm, port), env=env)))
        with server() as port:
            memory = idle_memory(command("aasm run", "idle", port), env)

    bulk, rate = ({name: statistics.median(samples[name, kind]) for name in names} for kind in ("bulk", "rate"))
    print(f"\n{'median':<20} {'MiB/s':>8} {'x direct':>9} {'range':>12} {'new/s':>8} {'range':>12}")
    for name in names:
        spread = [f"{min(samples[name, kind]):.0f}-{max(samples[name, kind]):.0f}" for kind in ("bulk", "rate")]
        line = f"{name:<20} {bulk[name]:8.0f} {bulk[name] / bulk['direct']:9.2f} {spread[0]:>12}"
        line += f" {rate[name]:8.0f} {spread[1]:>12}"
        if name in OURS:
            line += f"  0.5x direct: {verdict(bulk[name] >= bulk['direct'] / 2)}"
            line += "".join(
                f"; MiB/s over {rival}: {verdict(bulk[name] > bulk[rival])}" for rival in ports if rival not in OURS
            )
            line += f"; new/s over tinyproxy: {verdict(rate[name] > rate['tinyproxy'])}" if "tinyproxy" in rate else ""
        print(line)
    print(f"5,000 idle tunnels: {memory:.1f} MiB resident in aa-proxy; under 32 MiB: {verdict(memory < 32)}")
