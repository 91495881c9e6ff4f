"""A download from nginx under a request rule, beside a direct one and one through mitmproxy."""

import contextlib
import random
import shutil
import socket
import statistics
import subprocess
import time
from pathlib import Path

from brokering import MIB, make_certificate
from tunnels import PATH, is_listening, proxy_peak, start, verdict

ROUNDS = 5
MEBIBYTES = 256
NGINX = """daemon off; master_process off; pid {base}/nginx.pid; events {{}}
http {{ access_log off; client_body_temp_path {base}/t; proxy_temp_path {base}/t; fastcgi_temp_path {base}/t;
  uwsgi_temp_path {base}/t; scgi_temp_path {base}/t;
  server {{ listen 127.0.0.1:{port} ssl http2; ssl_protocols TLSv1.3; root {base}/files;
    ssl_certificate {base}/cert.pem; ssl_certificate_key {base}/key.pem; }} }}
"""


def serve(stack: contextlib.ExitStack, argv: list[str], config: str, file: Path) -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    file.write_text(config.format(base=file.parent, port=port))
    process = start(stack, argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while not is_listening(port):
        if process.poll() is not None:
            raise SystemExit(f"{argv[0]} did not start")
        time.sleep(0.05)
    return port


def download(before: list[str], options: str, env: dict[str, str]) -> tuple[float, float]:
    """Its MiB/s, and the peak of aa-proxy if there is one."""
    argv = [*before, "sh", "-c", f"curl -fsS -o /dev/null -w '%{{speed_download}}\\n' {options}; cat"]
    with subprocess.Popen(argv, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        return float(process.stdout.readline()) / MIB, proxy_peak(process.pid) if before else 0


def measure(base: Path, env: dict[str, str]) -> None:
    if not shutil.which("nginx", path=PATH):
        return print("nginx is not installed, so downloads are left out")
    make_certificate(base)
    for size in (1, MEBIBYTES, 1024):
        (base / "files").mkdir(exist_ok=True)
        with (base / "files" / str(size)).open("wb") as file:
            file.truncate(size * MIB)
    env = {**env, "KEY": "dummy-key", "SSL_CERT_FILE": str(base / "cert.pem")}
    ruled = [str(base / "bin/aasm-run"), "--add-host=load.test:127.0.0.1", "--allow-http=GET load.test/*"]
    ruled.append("--allow-host=load.test")
    with contextlib.ExitStack() as stack:
        port = serve(stack, ["nginx", "-e", "stderr", "-c", str(base / "nginx.conf")], NGINX, base / "nginx.conf")
        outside, inside = f"--cacert {base}/cert.pem https://localhost:{port}", f"https://load.test:{port}"
        arms = {"direct": ([], outside), "ruled": (ruled, inside)}
        arms["ruled and bound"] = ([*ruled, "--credential=KEY@load.test"], inside)
        if shutil.which("mitmdump", path=PATH):
            config = "listen_host: 127.0.0.1\nlisten_port: {port}\nssl_insecure: true\nstream_large_bodies: 1k\n"
            rival = serve(stack, ["mitmdump", "-q", "--set", f"confdir={base}"], config, base / "config.yaml")
            arms["mitmproxy"] = ([], f"-k -x 127.0.0.1:{rival} https://localhost:{port}")
        for version in ("1.1", "2"):
            samples: dict[str, list[float]] = {name: [] for name in arms}
            for name in random.Random(1).sample(list(arms) * ROUNDS, len(arms) * ROUNDS):
                samples[name].append(download(arms[name][0], f"--http{version} {arms[name][1]}/{MEBIBYTES}", env)[0])
            speed = {name: statistics.median(values) for name, values in samples.items()}
            print(f"\nHTTP/{version}, MiB/s: " + ", ".join(f"{name} {value:.0f}" for name, value in speed.items()))
            print(f"ruled is {speed['ruled'] / speed['direct']:.2f} of direct; ", end="")
            print(f"0.5: {verdict(speed['ruled'] >= speed['direct'] / 2)}", end="")
            print(f"; over mitmproxy: {verdict(speed['ruled'] > speed['mitmproxy'])}" if "mitmproxy" in speed else "")
            small, large = (download(ruled, f"--http{version} {inside}/{size}", env)[1] for size in (1, 1024))
            print(f"aa-proxy's peak: {small:.1f} MiB resident for 1 MiB, and {large:.1f} for 1 GiB")
