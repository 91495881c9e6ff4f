"""A job outlives a restart of a standalone proxy, and a rotation of its secret."""

import os
import signal
import subprocess

import pytest

from api import Api, Handler
from harness import child_named, succeeded
from projected import Projected

OLD, NEW = "first-dummy-value", "other-dummy-value"


class Echo(Handler):
    def on_values(self):
        self.answer(f"{OLD} {NEW}".encode())


class Pod:
    def __init__(self, box, lab, port=None):
        self.box, self.api, self.port = box, Api(box, lab, Echo), port or lab.free_port()
        self.secret = Projected(box, box.outside / "secrets", {"token": OLD + "\n"})
        self.state = box.home / f".aasm/proxy-{self.port}"
        self.flags = [f"--proxy=127.0.0.1:{self.port}", "--isolation-backend=aasm-native", "--credential=KEY@svc.test"]

    def command(self, hosts="svc.test", flags=("--keep-state",)):
        brokered = f"{{env: KEY, hosts: [{hosts}], file: {self.secret.path}/token}}"
        policy = self.box.policy(f"credentials: {{brokered: [{brokered}]}}")
        return [self.box.prefix / "bin/aa-proxy", "--policy", policy, f"--listen={self.port}", *flags]

    def start(self, **options):
        self.proxy = self.box.start(*self.command(**options))
        self.await_line("listening on")

    def await_line(self, words):
        return next(line for line in self.proxy.stderr if words in line)

    def kill(self):
        self.proxy.kill()
        self.proxy.communicate()

    def start_job(self):
        script = 'echo ready; while read -r line; do out=$(eval "$line"); echo "$out $?"; done'
        self.job = self.box.start(*self.box.command("sh", "-c", script, flags=self.flags), stdin=subprocess.PIPE)
        assert self.job.stdout.readline() == "ready\n", self.job.stderr.read()

    def fetch(self, path="", login='-H "Authorization: $KEY"'):
        """Returns the body, and curl's status."""
        print(f"curl -fs {login} {self.api.url}/{path}", file=self.job.stdin, flush=True)
        return self.job.stdout.readline().strip()


@pytest.fixture
def pod(box, lab):
    return Pod(box, lab)


def test_a_job_cannot_take_the_port_while_the_proxy_is_down(pod, lab):
    pod.start()
    pod.start_job()
    pod.kill()
    bind = "import socket, sys; socket.create_server((sys.argv[1], int(sys.argv[2])), family=int(sys.argv[3]))"
    for port, status in (pod.port, "1"), (lab.free_port(), "0"):
        for address, family in ("127.0.0.1", 2), ("::", 10):
            print(f"python3 -c '{bind}' {address} {port} {family}", file=pod.job.stdin, flush=True)
            assert pod.job.stdout.readline().strip() == status
    pod.start()
    assert pod.fetch("values").endswith(" 0")


RACE = """
import ctypes, socket, struct, sys, threading, time
libc, port = ctypes.CDLL(None), int(sys.argv[1])
harmless, wanted = (struct.pack("=H", 2) + struct.pack("!H4B8x", each, 127, 0, 0, 1) for each in (0, port))
address = ctypes.create_string_buffer(harmless)
def swap():
    while True:
        for each in (wanted, harmless):
            ctypes.memmove(address, each, 16)
            time.sleep(1e-4)
threading.Thread(target=swap, daemon=True).start()
tries = 0
while tries < 500:
    with socket.socket() as server:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        tries += address.raw[:16] == wanted
        if libc.bind(server.fileno(), address, 16) == 0 and server.getsockname()[1] == port:
            sys.exit(3)
"""


def test_a_job_cannot_take_the_port_by_changing_the_address_after_the_check(box, lab):
    """The port lies below those that the kernel picks from."""
    pod, script = Pod(box, lab, 3128), box.write("race.py", RACE)
    pod.start()
    pod.start_job()
    pod.kill()
    print(f"python3 {script} {pod.port}", file=pod.job.stdin, flush=True)
    assert pod.job.stdout.readline().strip() == "0"
    assert pod.box.bare("python3", script, pod.port).returncode == 3


def test_a_job_can_try_another_port_with_the_same_socket(pod):
    script = """if True:
        import socket
        first, second = socket.create_server(("127.0.0.1", 0)), socket.socket()
        try:
            second.bind(first.getsockname())
        except OSError:
            second.bind(("127.0.0.1", 0))
        second.listen()
        socket.create_connection(second.getsockname())"""
    pod.start()
    pod.box.ok(f"python3 {pod.box.write('bind.py', script)}", flags=pod.flags)


def test_a_job_survives_a_restart_and_a_rotation(pod):
    masked = f"{'*' * len(OLD)} {'*' * len(NEW)} 0"
    pod.start()
    pod.start_job()
    assert pod.fetch("values") == f"{'*' * len(OLD)} {NEW} 0"
    pod.secret.swap({"token": NEW})
    pod.await_line("KEY has a new value")
    assert pod.fetch("values") == masked
    pod.kill()
    assert pod.fetch() == "7"
    pod.start(hosts="svc.test, other.test")
    assert pod.fetch("values") == masked
    assert pod.api.header() == [OLD, NEW, NEW]
    pod.box.ok(f"curl -fsS https://other.test:{pod.api.port}", flags=pod.flags)
    pod.kill()
    pod.start(flags=())
    assert pod.fetch() == "60"


def test_a_bad_value_is_withheld_and_the_host_stays_exclusive(pod, box):
    pod.start(flags=())
    pod.start_job()
    for files, words in (({"token": f"{NEW}\r\nX-Injected: 1"}, "one line"), ({}, "No such file")):
        pod.secret.swap(files)
        warning = pod.await_line("is withheld")
        assert words in warning and NEW not in warning
        assert pod.fetch("values").startswith("*" * len(OLD)) and pod.fetch(login="-u me:mine") == "22"
    (pod.secret.path / "token").symlink_to(box.key)
    assert "leads out of" in pod.await_line("is withheld")
    pod.fetch()
    assert [value.endswith("placeholder") for value in pod.api.header()] == [True] * 3
    assert not pod.api.got("X-Injected") and not pod.state.exists()
    (pod.secret.path / "token").unlink()
    pod.secret.swap({"token": NEW})
    pod.await_line("has a new value")
    assert pod.fetch() == "served 0" and pod.api.header()[-1] == NEW
    os.kill(child_named(pod.proxy.pid, "aasm-secrets"), signal.SIGKILL)
    assert pod.proxy.wait(20) == 1


def test_no_grant_shows_a_job_what_the_proxy_keeps(pod, box):
    pod.start()
    script = f"cat {pod.state}/authority.key {pod.state}/value-*; cat {box.write(box.home / 'control', 'shown')}"
    assert "PRIVATE KEY" in box.host(script) and OLD in box.host(script)
    assert box.sh(script, flags=[*pod.flags, "--read", box.home]).stdout == "shown"
    assert {path.stat().st_mode & 0o077 for path in (pod.state, *pod.state.iterdir())} == {0}


@pytest.mark.parametrize("name", ["authority.key", "placeholder-KEY"])
def test_damaged_state_stops_the_proxy_and_is_left_as_it_is(pod, box, name):
    damaged = box.write(pod.state / name, "x\n")
    result = box.bare(*pod.command())
    assert (result.returncode, damaged.read_text()) == (1, "x\n") and f"{damaged} is damaged" in result.stderr
    assert "--keep-state" in succeeded(box.bare(*pod.command(), "--help"))
    assert box.bare(*pod.command(), "--listen=0").returncode == 2
