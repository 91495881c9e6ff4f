"""Three services, laid out as their official images are, and what each has to show under any engine."""

import io
import os
import socket
import struct
import tarfile
import time
from pathlib import Path
from typing import NamedTuple

from harness import REPOSITORY, SECRET, succeeded

CACHE = Path(os.environ.get("AASM_IMAGES_CACHE", "/nonexistent"))
ARCHIVE = CACHE / "aasm-images/debian.tar"
PASSWORD = "dummy-password"
PATH = "PATH=/usr/lib/postgresql/15/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
NGINX = """user www-data; worker_processes 2; pid /run/nginx.pid; error_log /var/log/nginx/error.log notice;
events {}
http {
    access_log /var/log/nginx/access.log; include /etc/nginx/conf.d/*.conf;
    client_body_temp_path /var/cache/nginx/body; proxy_temp_path /var/cache/nginx/proxy;
    fastcgi_temp_path /var/cache/nginx/fastcgi; uwsgi_temp_path /var/cache/nginx/uwsgi;
    scgi_temp_path /var/cache/nginx/scgi;
}"""
SITE = "server { listen 80; server_name @NAME@; root /usr/share/nginx/html; }"


class Service(NamedTuple):
    port: int
    user: str
    flags: list
    command: list
    health: str
    client: str  # prints hello, with {} for the server's address
    exchange: tuple  # a request, and how its answer starts


SERVICES = {
    "nginx": Service(
        80,
        "www-data",
        ["-e", "NGINX_HOST=web.test"],
        ["/docker-entrypoint.sh", "nginx", "-g", "daemon off;"],
        "curl -fsS http://localhost/",
        "curl -fsS -m 60 http://{}/",
        (b"GET / HTTP/1.0\r\n\r\n", b"HTTP/1.1 200"),
    ),
    "postgres": Service(
        5432,
        "postgres",
        ["-e", f"POSTGRES_PASSWORD={PASSWORD}", "-e", "PGDATA=/var/lib/postgresql/data"],
        ["/usr/local/bin/postgres-entrypoint", "postgres"],
        "pg_isready -t 30 -h 127.0.0.1 -U postgres",
        f"PGPASSWORD={PASSWORD} psql -h {{}} -U postgres -Atc 'SELECT word FROM greeting'",
        (struct.pack("!II", 23, 3 << 16) + b"user\0postgres\0\0", b"R"),
    ),
    "redis": Service(
        6379,
        "redis",
        ["-w", "/data"],
        ["/usr/local/bin/redis-entrypoint", "redis-server", "--protected-mode", "no"],
        "redis-cli ping | grep PONG",
        "redis-cli -h {0} save | grep -q OK && redis-cli -h {0} echo hello",
        (b"PING\r\n", b"+PONG"),
    ),
}


def additions():
    """A tar archive of what the official images have beyond Debian's packages."""
    scripts = {name: (Path(__file__).parent / "entrypoints" / name).read_text() for name in SERVICES}
    entries = [(name, 0o755, None) for name in ("data", "var/cache/nginx", "run/postgresql")] + [
        ("docker-entrypoint.sh", 0o755, scripts["nginx"]),
        ("usr/local/bin/postgres-entrypoint", 0o755, scripts["postgres"]),
        ("usr/local/bin/redis-entrypoint", 0o755, scripts["redis"]),
        ("etc/nginx/nginx.conf", 0o644, NGINX),
        ("etc/nginx/conf.d/default.conf", 0o644, SITE),
        ("usr/share/nginx/html/index.html", 0o644, "hello\n"),
        ("srv/forbidden", 0o644, SECRET),
    ]
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, mode, text in entries:
            entry, content = tarfile.TarInfo(name), (text or "").encode()
            entry.mode, entry.size, entry.type = mode, len(content), tarfile.REGTYPE if text else tarfile.DIRTYPE
            archive.addfile(entry, io.BytesIO(content))
        for name, stream in (("access", "stdout"), ("error", "stderr")):
            entry = tarfile.TarInfo(f"var/log/nginx/{name}.log")
            entry.type, entry.linkname = tarfile.SYMTYPE, f"/dev/{stream}"
            archive.addfile(entry)
    return data.getvalue()


def example_policy(name):
    return (REPOSITORY / f"oci/examples/{name}.yaml").read_text()


def await_health(engine, name, seconds):
    deadline = time.monotonic() + seconds
    while not engine.is_healthy(name):
        running = engine.inspect(name, ".State.Running") == "true"
        assert running and time.monotonic() < deadline, (engine.call("logs", name), engine.inspect(name, "json .State"))
        time.sleep(engine.pause)


def show(engine, name, seconds):
    """`engine` has started the service as `name`, and an unconfined nginx as `other`."""
    service = SERVICES[name]
    await_health(engine, name, seconds)
    request, answer = service.exchange
    with engine.dial_published() as connection:
        connection.sendall(request)
        assert connection.recv(len(answer), socket.MSG_WAITALL) == answer
    client = service.client.format(engine.address(name))
    assert succeeded(engine.call("exec", "other", "sh", "-c", client)) == "hello\n"

    attempts = f"cat /srv/forbidden; curl -fsS -m 20 http://{engine.address('other')}/"
    assert engine.call("exec", "other", "sh", "-c", attempts).stdout == f"{SECRET}hello\n"
    owners = "for p in /proc/[0-9]*; do stat -c %U $p; done 2>/dev/null"
    confined = engine.call("exec", name, "sh", "-c", f"{attempts}; {owners}")
    assert SECRET not in confined.stdout and "hello" not in confined.stdout
    assert "Permission denied" in confined.stderr and service.user in confined.stdout.split()
    succeeded(engine.call("stop", "-t", "50", name))
    logs = engine.call("logs", name)
    print(logs.stdout[-1500:], logs.stderr[-1500:], confined.stderr)
    assert engine.inspect(name, ".State.ExitCode") == "0"
