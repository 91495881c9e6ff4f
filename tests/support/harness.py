"""A throwaway home and project, and ways to run things in them as a user who is not root."""

import contextlib
import functools
import os
import re
import shlex
import shutil
import socket
import subprocess
import textwrap
import time
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
SECRET = "dummy-secret-5f3a"
REFUSED = 125
TIMEOUT = 60
HOG_OVERHEAD = 4  # init, and the three generations of the helper
NS, NATIVE, SANDLOCK = BACKENDS = ["aasm-ns", "aasm-native", "sandlock"]
NO_NAMESPACES = [NATIVE, SANDLOCK]
GVISOR, MICROVM = GUESTS = ["gvisor", "microvm"]
NAMESPACES = [NS, *GUESTS]
NEEDS_MEDIATOR = "only the file mediator can hold"
# An optional program, which is given to a run only where a test asks for it.
SANDLOCK_PROGRAM = os.environ.get("AA_SANDLOCK_BIN") or shutil.which("sandlock")
DOMAINS = [
    "filesystem_read",
    "filesystem_write",
    "network_egress",
    "name_resolution",
    "syscall",
    "process_creation",
    "ipc",
    "credential",
    "resource",
    "workspace_transaction",
]

PRELUDE = """
import errno, os, signal, socket, struct, sys, time

def dial(host, port):
    proxy = os.environ.get("HTTPS_PROXY")
    if not (ONLY_BY_PROXY and proxy) or host in ("localhost", "127.0.0.1", "::1"):
        return socket.create_connection((host, int(port)), timeout=20)
    connection, reply = socket.create_connection(proxy[7:].split(":"), timeout=20), b""
    if host != "198.18.0.1":
        connection.sendall(f"CONNECT {f'[{host}]' if ':' in host else host}:{port} HTTP/1.0\\r\\n\\r\\n".encode())
        while not reply.endswith(b"\\r\\n\\r\\n") and (byte := connection.recv(1)):
            reply += byte
        if b" 200 " not in reply:
            raise ConnectionRefusedError
    return connection

def secure(host, port, strict=False):
    import ssl
    context = ssl.create_default_context()
    context.options |= ssl.OP_IGNORE_UNEXPECTED_EOF
    context.options ^= ssl.OP_IGNORE_UNEXPECTED_EOF * strict
    return context.wrap_socket(dial(host, port), server_hostname=host, suppress_ragged_eofs=not strict)
def read_all(connection):
    return b"".join(iter(lambda: connection.recv(1 << 20), b""))

def exchange(host, port, *pieces):
    "What came back, or the kind of failure."
    try:
        with dial(host, port) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for piece in pieces:
                connection.sendall(piece)
                time.sleep(0.002 * (len(pieces) > 1))
            connection.shutdown(socket.SHUT_WR)
            return read_all(connection).decode("latin-1")
    except socket.gaierror:
        return "no such name"
    except TimeoutError:
        return "timed out"
    except OSError:
        return "refused"
"""

# Root hides faults, so under root the tests use an account that owns nothing.
AS_ROOT = os.getuid() == 0
UID, GID = (61000, 61000) if AS_ROOT else (os.getuid(), os.getgid())
DROP = ["setpriv", f"--reuid={UID}", f"--regid={GID}", "--clear-groups"] if AS_ROOT else []


def on_backends(*names):
    """Runs a test on each of them."""
    return lambda test: pytest.mark.usefixtures("backend")(
        pytest.mark.parametrize("backend", names, indirect=True)(test)
    )


on_native_too, on_every_backend = on_backends(NS, NATIVE), on_backends(*BACKENDS)
on_guests = on_backends(*GUESTS)


@functools.cache
def has_user_namespaces():
    return not subprocess.run([*DROP, "unshare", "-Urm", "true"], capture_output=True).returncode


def need_user_namespaces():
    if not has_user_namespaces():
        pytest.skip("user namespaces are denied here; docs/hosts.md has the cures")


def wait_for(condition, seconds=20, pause=0.005):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)


def parse_report(text):
    block = text[text.index("schema=aasm.isolation.report/1") :]
    pairs = [line.split("=", 1) for line in block.splitlines()]
    assert len(dict(pairs)) == len(pairs), "keys are unique"
    return dict(pairs)


def listed(report, key, field=None):
    return [report[f"{key}.{i}" + (f".{field}" if field else "")] for i in range(int(report[f"{key}_count"]))]


def events(report):
    """The proxy's events, as (destination, rule)."""
    return list(zip(listed(report, "network.event", "destination"), listed(report, "network.event", "rule")))


def child_named(parent, name):
    """The id of a running child, or None."""
    for child in Path(f"/proc/{parent}/task/{parent}/children").read_text().split():
        with contextlib.suppress(OSError):
            if f"({name}) Z" not in (status := Path(f"/proc/{child}/stat").read_text()) and f"({name})" in status:
                return int(child)
    return None


def status_of(pid):
    return dict(line.split(":\t", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines() if ":\t" in line)


def cpu_ticks(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]))


def processes_with(word):
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if word.encode() in (entry / "cmdline").read_bytes():
                found.append(int(entry.name))
    return found


class Listener:
    """A socket of the test's own, which tells whether anything arrived."""

    def __init__(self, family, address, kind=socket.SOCK_STREAM):
        self.socket = socket.socket(family, kind)
        self.socket.bind(address)
        self.socket.setblocking(False)
        if kind == socket.SOCK_STREAM:
            self.socket.listen()
        if family == socket.AF_UNIX and not address.startswith("\0"):
            os.chmod(address, 0o777)

    @property
    def port(self):
        return self.socket.getsockname()[1]

    def was_reached(self):
        try:
            if self.socket.type == socket.SOCK_STREAM:
                self.socket.accept()[0].close()
            else:
                self.socket.recv(100)
        except BlockingIOError:
            return False
        return True


class Box:
    def __init__(self, base, prefix):
        self.base, self.prefix = base, prefix
        self.home = base / "home"
        self.aasm = prefix / "bin/aasm"
        self.probe = prefix / "helpers/probe"
        self.flags = []
        self.backend = None  # unless one is pinned
        self.outcome = "held"
        self.enter = None  # a command that leads into other namespaces, as the ordinary user
        self.started = []
        self.env = {
            "HOME": str(self.home),
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "TERM": "xterm",
            "LANG": "C.UTF-8",
            "API_TOKEN": SECRET,
        }
        self.project = self.mkdir(self.home / "project")
        self.outside = self.mkdir(base / "outside")
        self.key = self.write(self.home / ".ssh/id_ed25519", SECRET)
        self.write(self.home / ".gitconfig", "[user]\n\tname = Test User\n\temail = user@example.test\n")

    def mkdir(self, path):
        path = self.home / "project" / path
        if not path.exists():
            self.mkdir(path.parent)
            path.mkdir()
            os.chown(path, UID, GID)
        return path

    def write(self, path, content, mode=0o644):
        """A relative path is in the project."""
        path = self.home / "project" / path
        self.mkdir(path.parent)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        os.chown(path, UID, GID)
        path.chmod(mode)
        return path

    def policy(self, text, name="policy.yaml"):
        return self.write(self.base / name, text)

    def _options(self, options):
        environment = {
            name: value for name, value in {**self.env, **options.pop("env", {})}.items() if value is not None
        }
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        return {
            "cwd": self.project,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": True,
            "errors": "replace",
            "env": environment,
            **options,
        }

    def as_user(self):
        """Entering a mount namespace loses the working directory."""
        return [*self.enter, "sh", "-c", 'cd "$0" && exec "$@"', str(self.project)] if self.enter else DROP

    def bare(self, *argv, root=False, check_sanitizer=True, **options):
        """Runs a command with no boundary."""
        result = subprocess.run(
            [*([] if root else self.as_user()), *map(str, argv)], timeout=TIMEOUT, **self._options(options)
        )
        assert not (
            check_sanitizer and re.search("Sanitizer|(?<!OCI )runtime error:", result.stderr or "")
        ), result.stderr
        return result

    def start(self, *argv, **options):
        self.started.append(subprocess.Popen([*self.as_user(), *map(str, argv)], **self._options(options)))
        return self.started[-1]

    def host(self, script, **options):
        """Runs a shell script with no boundary, and returns its output. It has to succeed."""
        return succeeded(self.bare("sh", "-ec", script, **options))

    def command(self, *argv, flags=(), profile=True):
        workspace = ["--profile", "workspace"] if profile else []
        return list(map(str, [self.aasm, "run", *workspace, *self.flags, *flags, "exec", "--", *argv]))

    def run(self, *argv, flags=(), profile=True, **options):
        return self.bare(*self.command(*argv, flags=flags, profile=profile), **options)

    def sh(self, script, **options):
        return self.run("sh", "-c", script, **options)

    def ok(self, script, **options):
        """Runs a shell script inside, and returns its output. It has to succeed."""
        return succeeded(self.run("sh", "-ec", script, **options))

    def python_command(self, script):
        prelude = f"ONLY_BY_PROXY = {self.backend == SANDLOCK}{PRELUDE}"
        return ["/usr/bin/python3", "-Sc", prelude + textwrap.dedent(script)]

    def python(self, script, *arguments, **options):
        return self.run(*self.python_command(script), *arguments, **options)

    def reported(self, *argv, flags=(), **options):
        """Runs a command inside, and returns its result and the report."""
        saved = self.base / "report"
        result = self.run(*argv, flags=[*flags, "--report", saved], **options)
        return result, parse_report(saved.read_text())

    def hog(self, *what, flags=()):
        """Uses up a resource from a grandchild. Returns what that got, the report, and stderr."""
        hog = self.prefix / "helpers/hog"
        result, report = self.reported(hog, *what, flags=["--read", hog, *flags])
        assert result.returncode != REFUSED, result.stderr
        return result.stdout.strip(), report, result.stderr

    def attempt(self, *action, flags=(), **options):
        """Runs the probe inside. The exit status is 0, or the errno of its attempt."""
        result = self.run(self.probe, *action, flags=["--read", self.probe, *flags], **options)
        assert result.returncode not in (REFUSED, 126, 127, 200), result.stderr
        return result

    def plan(self, *flags, **options):
        return parse_report(self.run("true", flags=["--dry-run", "--output", "kv", *flags], **options).stdout)

    def refusal(self, *flags, **options):
        """Expects a refusal before the program's first instruction, and returns the message."""
        result = self.run("echo", "started", flags=flags, **options)
        assert (result.returncode, result.stdout) == (REFUSED, ""), result.stderr
        return result.stderr

    def start_proxy(self, policy, listen="127.0.0.1", **options):
        """Starts a standalone one, and returns the flags that lead a run to it."""
        arguments = ["--policy", self.policy(policy, "proxy.yaml"), "--listen", f"{listen}:0"]
        process = self.start(self.prefix / "bin/aa-proxy", *arguments, **options)
        line = next(line for line in process.stderr if "warning" not in line)
        assert "listening on" in line, line
        return ["--proxy", line.split()[-1]]

    def use(self, backend):
        self.backend = backend
        self.flags += ["--isolation-backend", backend]
        self.flags += ["--vm-emulate"] * (backend == MICROVM)
        # Sandlock cannot hold the profile's protection. A waiver would also cover the rules that a test adds.
        self.flags += ["--unprotect=/"] * (backend == SANDLOCK)

    def discard(self):
        """Drops the project's held versions, which a later run would see in place of the host's files."""
        succeeded(self.bare(self.aasm, "discard"))

    def declares(self, backends, words, *flags, **options):
        """Whether this is one of the backends that are known to have a gap. Only then may an attempt get through it.

        A dry run has to declare the gap on those backends, and on no other."""
        plan = self.plan(*flags, **options)
        expected = plan["backend_id"] in backends
        assert any(words in text for text in plan.values()) == expected, f"{plan['backend_id']}: {words}"
        self.outcome = "declared" if expected else self.outcome
        return expected

    def cannot(self, backends, words, *flags, **options):
        """Whether this is one of the backends that cannot hold a rule. It then has to refuse at planning."""
        if self.backend not in backends:
            return False
        assert words in self.refusal(*flags, **options)
        assert self.plan(*flags, **options)["backend_selection.considered.0.verdict"] == "rejected_requirements_unmet"
        self.outcome = "refused"
        return True

    def with_private_mounts(self, script, argv):
        """Runs `argv` as the ordinary user, in a mount namespace of its own that `script` has prepared as root."""
        need_user_namespaces()
        inner = DROP or ["unshare", f"--map-user={UID}", f"--map-group={GID}"]
        return self.bare(
            "unshare",
            "--mount",
            *([] if AS_ROOT else ["--map-root-user"]),
            "sh",
            "-ec",
            f"{script}\nexec {shlex.join([*inner, *map(str, argv)])}",
            root=True,
        )

    def with_system_policy(self, text, argv):
        layer = self.write(self.base / "etc/aasm/policy.yaml", text).parents[1]
        return self.with_private_mounts(f"mount -t overlay -o ro,lowerdir={layer}:/etc none /etc", argv)


def succeeded(result):
    assert result.returncode == 0, f"{result.stdout}{result.stderr}"
    return result.stdout
