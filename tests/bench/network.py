"""The proxy, on loopback: a tunnel, new connections, and a download whose TLS it ends."""

import contextlib
import resource
import socket
import subprocess
import time
from collections.abc import Iterator

import peers
from table import OURS, Row
from timing import Bench

MIB = 1 << 20
PINNED = ["--add-host=load.test:127.0.0.1", "--allow-host=load.test"]
NGINX = """daemon off; master_process off; pid {base}/nginx.pid; events {{}}
http {{ access_log off; client_body_temp_path {base}/t; proxy_temp_path {base}/t; fastcgi_temp_path {base}/t;
  uwsgi_temp_path {base}/t; scgi_temp_path {base}/t;
  server {{ listen 127.0.0.1:{port} ssl http2; ssl_protocols TLSv1.3; root {base}/inputs;
    ssl_certificate {base}/inputs/cert.pem; ssl_certificate_key {base}/key.pem; }} }}
"""


@contextlib.contextmanager
def running(argv: list[str], **options: int) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(argv, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def measure_tunnels(bench: Bench) -> None:
    load = str(bench.base / "bench/load")
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)

    def with_server(argv: list[str]) -> float:
        """On a new port each time, so that none meets the closed connections of another."""
        with running([load, "serve"], stdout=subprocess.PIPE) as server:
            assert server.stdout
            return float(subprocess.check_output([*argv, server.stdout.readline().strip()], env=bench.env))

    for kind, title, unit, target in (
        ("bulk", "one tunnel", "MiB/s", 0.6),
        ("rate", "new connections", "a second", None),
    ):
        commands = {
            name: bench.aasm([load, kind, "load.test"], f"--isolation-backend={name}", f"--read={load}", *PINNED)
            for name in OURS
        }
        values = bench.medians({"direct": [load, kind, "127.0.0.1"], **commands}, 21, with_server)
        bench.table.add(Row(title, unit, "direct", values, target, more_is_better=True))


def start_nginx(bench: Bench, nginx: str, stack: contextlib.ExitStack) -> int:
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=load.test -addext "
    make += f"subjectAltName=DNS:load.test,DNS:localhost -keyout {bench.base}/key.pem -out {bench.base}/inputs/cert.pem"
    subprocess.run(make.split(), check=True, stderr=subprocess.DEVNULL)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (config := bench.base / "nginx.conf").write_text(NGINX.format(base=bench.base, port=port))
    server = stack.enter_context(running([nginx, "-e", "stderr", "-c", str(config)]))
    while server.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return port
        time.sleep(0.05)
    raise SystemExit("nginx did not start")


def measure_downloads(bench: Bench, nginx: str) -> None:
    with (bench.base / "inputs/large").open("wb") as file:
        file.truncate(256 * MIB)
    env = bench.env | {"KEY": "dummy-key", "SSL_CERT_FILE": str(bench.base / "inputs/cert.pem")}
    ruled = [*PINNED, "--allow-http=GET load.test/*", "--credential=KEY@load.test"]
    with contextlib.ExitStack() as stack:
        port = start_nginx(bench, nginx, stack)
        for version in ("1.1", "2"):
            curl = ["curl", "-fsS", "-o/dev/null", "-w%{speed_download}", f"--http{version}"]
            commands = {
                "direct": [*curl, f"https://localhost:{port}/large"],
                "aasm-ns": bench.aasm([*curl, f"https://load.test:{port}/large"], *ruled),
            }
            values = bench.medians(commands, 8, lambda argv: float(subprocess.check_output(argv, env=env)) / MIB)
            title = f"a download by HTTP/{version}, with a rule and a secret"
            bench.table.add(Row(title, "MiB/s", "direct", values, 0.5, more_is_better=True))


def measure(bench: Bench) -> None:
    measure_tunnels(bench)
    if nginx := peers.find("nginx"):
        measure_downloads(bench, nginx)
