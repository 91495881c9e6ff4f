"""What brokering adds to a request, and to the proxy's memory."""

import random
import socket
import ssl
import statistics
import subprocess
import threading
from pathlib import Path

from tunnels import proxy_peak, verdict

ROUNDS = 7
CLIENT = Path(__file__).with_name("https_client.py").read_text()
MIB = 1 << 20


def answer(connection: ssl.SSLSocket) -> None:
    with connection, connection.makefile("rb") as requests:
        while head := b"".join(iter(lambda: requests.readline().strip(), b"")):
            left = int(head.rpartition(b":")[2])
            while left:
                left -= len(requests.read(min(left, MIB)))
            connection.sendall(b"HTTP/1.1 %d OK\r\nContent-Length: 0\r\n\r\n" % (200 if b"dummy-key" in head else 401))


def serve(listener: socket.socket, context: ssl.SSLContext) -> None:
    while True:
        answer(context.wrap_socket(listener.accept()[0], server_side=True))


def make_certificate(base: Path) -> None:
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=load.test -addext "
    make += f"subjectAltName=DNS:load.test,DNS:localhost -keyout {base}/key.pem -out {base}/cert.pem"
    subprocess.run(make.split(), check=True, stderr=subprocess.DEVNULL)


def measure(base: Path, env: dict[str, str]) -> None:
    (script := base / "client.py").write_text(CLIENT)
    make_certificate(base)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(base / "cert.pem", base / "key.pem")
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=serve, args=[listener, context], daemon=True).start()
    env = {**env, "KEY": "dummy-key", "SSL_CERT_FILE": str(base / "cert.pem")}
    aasm = [
        str(base / "bin/aasm-run"),
        f"--read={script}",
        "--add-host=load.test:127.0.0.1",
        "--credential=KEY@load.test",
    ]

    def run(brokered: bool, mebibytes: int) -> tuple[float, float]:
        words = f"{'load.test' if brokered else '127.0.0.1'} {listener.getsockname()[1]} $KEY {mebibytes}"
        argv = [*(aasm if brokered else []), "sh", "-c", f"/usr/bin/python3 {script} {words}"]
        with subprocess.Popen(argv, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            return float(process.stdout.readline()), proxy_peak(process.pid) if brokered else 0

    samples: dict[bool, list[float]] = {False: [], True: []}
    shuffler = random.Random(1)
    for _ in range(ROUNDS):
        for brokered in shuffler.sample(list(samples), 2):
            samples[brokered].append(run(brokered, 0)[0])
    direct, ours = (statistics.median(times) for times in samples.values())
    print(f"\na kept-alive HTTPS request: {direct:.3f} ms direct, {ours:.3f} ms brokered; ", end="")
    print(f"under 1 ms more: {verdict(ours - direct < 1)}")
    (_, small), (elapsed, large) = run(True, 1), run(True, 1024)
    print(f"aa-proxy's peak: {small:.1f} MiB resident for an upload of 1 MiB, and {large:.1f} for 1 GiB ", end="")
    print(f"at {1024_000 / elapsed:.0f} MiB/s; within 0.5 MiB: {verdict(large - small < 0.5)}")
