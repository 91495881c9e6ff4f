"""A connect succeeds only if the server accepted it, and otherwise fails as it would outside."""

import contextlib
import errno
import os
import signal
import socket
import subprocess

import pytest

from harness import NATIVE, NS, child_named, listed, succeeded, wait_for
from lab import FAR, FAR_OTHER, FAR_V6, SILENT_V6, UNROUTED_V6

pytestmark = [pytest.mark.usefixtures("backend"), pytest.mark.parametrize("backend", [NS, NATIVE], indirect=True)]
ALLOWED = ["--allow-host", "svc.test"]

OUTCOME = """
        import errno, select
        def begin(host, port, blocking=False):
            family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            client = socket.socket(family)
            client.setblocking(blocking)
            return client, client.connect_ex(address)
        def end(client, result):
            if result == errno.EINPROGRESS:
                assert select.select([], [client], [], 20)[1]
                result = client.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
            return errno.errorcode.get(result, "ok")
        def outcomes(host, port):
            return "/".join({end(*begin(host, port, blocking)) for blocking in (True, False)})"""


def outcomes(box, flags, *destinations):
    """Of a blocking and a non-blocking connect to each."""
    script = f"{OUTCOME}\n        print(*(outcomes(*each) for each in {destinations!r}))"
    result, report = box.reported(*box.python_command(script), flags=flags)
    return succeeded(result).split(), report


def started(box, script, *flags):
    command = box.command(*box.python_command(OUTCOME + script), flags=[*ALLOWED, *flags])
    return box.start(*command, stdin=subprocess.PIPE)


@contextlib.contextmanager
def stalled(lab):
    """A server whose queue is full, so that it drops each SYN until the test accepts a connection."""
    with lab.socket(FAR) as listener:
        listener.listen(0)
        listener.settimeout(20)
        with lab.connect(listener.getsockname()[1], FAR):
            yield listener, listener.getsockname()[1]


def test_a_closed_or_denied_port_refuses_and_is_recorded_once(box, lab):
    up, local, v6, down = lab.serve(), lab.serve(address="127.0.0.1"), lab.serve(address=FAR_V6), lab.free_port()
    denied = lab.serve(address=FAR_OTHER)
    flags = [f"--allow-host={each}" for each in (f"svc.test:{up.port}", "svc.test:1", FAR_V6)]
    flags += ["--host-port", local.port, "--host-port", down]
    reached = [("svc.test", up.port), (FAR_V6, v6.port), ("127.0.0.1", local.port), ("::1", local.port)]
    refused = [("svc.test", 1), (FAR_V6, 1), ("127.0.0.1", down), ("::1", down)]
    refused += [("svc.test", 2), (FAR_OTHER, denied.port), ("198.18.9.9", 80)]
    found, report = outcomes(box, flags, *reached, *refused)
    assert found == ["ok"] * len(reached) + ["ECONNREFUSED"] * len(refused)
    assert [server.settled() or server.connections for server in (up, v6, local, denied)] == [2, 2, 4, 0]
    counts = dict(zip(listed(report, "network.event", "destination"), listed(report, "network.event", "times")))
    assert [counts[each] for each in (f"svc.test:{up.port}", "svc.test:1", "svc.test:2")] == ["2"] * 3


def test_a_ceiling_refuses_the_connect(box, lab):
    server = lab.serve()
    policy = box.policy("network: {allowlist: [svc.test], ceilings: {max_connections_total: 2}}")
    assert outcomes(box, ["--policy", policy], *[("svc.test", server.port)] * 2)[0] == ["ok", "ECONNREFUSED"]


@pytest.mark.parametrize("host", ["svc.test", UNROUTED_V6])
def test_a_missing_route_gives_the_errno_that_it_gives_outside(box, lab, host):
    lab.records["svc.test"] = [UNROUTED_V6]
    script = f"{OUTCOME}\n        print(end(*begin('{host}', 80, True)))"
    assert succeeded(box.bare(*box.python_command(script))) == "ENETUNREACH\n"
    assert succeeded(box.python(script, flags=["--allow-host", host])) == "ENETUNREACH\n"


@pytest.mark.parametrize("family", ["AF_INET", "AF_INET6"])
@pytest.mark.parametrize("comes_up", [True, False], ids=["accepts", "refuses"])
def test_a_non_blocking_connect_is_pending_for_as_long_as_the_server_is(box, lab, comes_up, family):
    with stalled(lab) as (listener, port):
        script = f"""
        client = socket.socket(socket.{family})
        client.setblocking(False)
        address = "::ffff:" * (client.family == socket.AF_INET6) + socket.gethostbyname("svc.test"), {port}
        result = client.connect_ex(address)
        print(result, client.connect_ex(address), select.select([], [client], [], 0.2)[1], flush=True)
        print(outcome := end(client, result))
        client.settimeout(20)
        print(client.recv(5).decode() if outcome == "ok" else "")"""
        process = started(box, script)
        assert process.stdout.readline() == f"{errno.EINPROGRESS} {errno.EALREADY} []\n"
        if comes_up:
            listener.accept()[0].close()
            with listener.accept()[0] as connection:
                connection.send(b"hello")
    assert process.communicate()[0].split() == (["ok", "hello"] if comes_up else ["ECONNREFUSED"])


@pytest.mark.parametrize("restarts", [False, True], ids=["EINTR", "SA_RESTART"])
def test_a_signal_is_handled_during_a_blocking_connect_which_then_completes(box, lab, restarts):
    with stalled(lab) as (listener, port):
        script = f"""
        signal.signal(signal.SIGALRM, lambda *_: None), signal.siginterrupt(signal.SIGALRM, not {restarts})
        os.set_blocking(1, False), signal.set_wakeup_fd(1), signal.setitimer(signal.ITIMER_REAL, 0.3)
        client, result = begin("svc.test", {port}, True)
        client.send(b"%d" % result)"""
        process = started(box, script)
        assert process.stdout.read(1) == "\x0e"
        listener.accept()[0].close()
        with listener.accept()[0] as connection:
            assert connection.recv(9) == b"0"
    assert process.wait() == 0


def test_a_host_that_never_answers_is_never_connected(box, lab):
    lab.records["svc.test"] = [SILENT_V6]
    script = """
        clients = [begin("svc.test", 80) for _ in range(300)]
        poller = select.poll()
        for client, _ in clients:
            poller.register(client)
        print({errno.errorcode[result] for _, result in clients}, poller.poll(200))"""
    assert started(box, script).communicate()[0] == "{'EINPROGRESS'} []\n"


def test_a_connect_that_is_waiting_is_refused_if_the_proxy_dies(box, lab):
    lab.records["svc.test"] = [SILENT_V6]
    process = started(box, "\n        client = begin('svc.test', 80); print(flush=True); print(end(*client))")
    process.stdout.readline()
    os.kill(child_named(process.pid, "aa-proxy"), signal.SIGKILL)
    assert process.communicate()[0] == "ECONNREFUSED\n"


def test_a_client_that_gave_up_leaves_no_connection_open(box, lab):
    with stalled(lab) as (listener, port):
        process = started(box, f"\n        begin('svc.test', {port})[0].close(), print(flush=True), input()")
        process.stdout.readline()
        listener.accept()[0].close()
        with listener.accept()[0] as connection:
            connection.settimeout(5)
            assert connection.recv(1) == b""
    process.communicate("\n")


def test_a_published_port_accepts_only_while_its_server_listens(box, lab):
    outside, inside = lab.free_port(), lab.free_port()
    script = f"""
        print(flush=True), input()
        with socket.create_server(("127.0.0.1", {inside})) as server:
            print(flush=True)
            while True:
                with server.accept()[0] as connection:
                    if connection.recv(4) == b"stop":
                        break
        print(flush=True), input()"""
    process = started(box, script, "--publish", f"{outside}:{inside}")
    process.stdout.readline()
    with pytest.raises(ConnectionRefusedError):
        lab.connect(outside)
    with pytest.raises(OSError), lab.socket("127.0.0.1", bind=False) as other:
        other.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1), other.bind(("127.0.0.1", outside))
    process.stdin.write("\n"), process.stdin.flush(), process.stdout.readline()
    wait_for(lambda: lab.is_listening(outside))
    with lab.connect(outside) as connection:
        connection.send(b"stop")
        process.stdout.readline()
    wait_for(lambda: not lab.is_listening(outside))
    process.communicate("\n")


@pytest.mark.slow
def test_a_blocking_connect_fails_when_the_proxy_stops_dialling(box, lab):
    lab.records["svc.test"] = [SILENT_V6]
    process = started(box, "\n        print(end(*begin('svc.test', 80, True)))")
    assert process.communicate(timeout=50)[0] == {NS: "EHOSTUNREACH\n", NATIVE: "ETIMEDOUT\n"}[box.backend]
