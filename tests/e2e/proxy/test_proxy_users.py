"""Whom a standalone proxy serves."""

import signal
import subprocess

import pytest

from harness import AS_ROOT, UID
from lab import OWN, web

pytestmark = pytest.mark.skipif(not AS_ROOT, reason="needs a second user")
OTHER = UID + 1


def start(box, listen, *flags):
    policy = box.policy("network: {allowlist: [svc.test]}")
    process = box.start(box.prefix / "bin/aa-proxy", "--policy", policy, "--listen", f"{listen}:0", *flags)
    return process, next(line for line in process.stderr if "listening on" in line).split()[-1]


def run_as(lab, user, *argv):
    command = [*lab.enter_as_root, "setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", *map(str, argv)]
    return subprocess.run(command, capture_output=True, text=True, env={"PATH": "/usr/bin:/bin"}, timeout=30)


@pytest.mark.parametrize(
    "listen, flags, served",
    [
        ("127.0.0.1", [], {UID}),
        ("[::1]", [], {UID}),
        ("127.0.0.1", [f"--allow-user={OTHER}"], {UID, OTHER}),
        ("127.0.0.1", ["--allow-user", "root"], {UID, 0}),
        ("127.0.0.1", ["--allow-user=any"], {UID, OTHER, 0}),
        (OWN, [], {UID, OTHER, 0}),
        (OWN, ["--allow-user=0"], {UID, 0}),
    ],
)
def test_who_is_served(box, lab, listen, flags, served):
    server = lab.serve(web)
    process, address = start(box, listen, *flags)
    for user in (UID, OTHER, 0):
        before = server.connections
        fetched = run_as(lab, user, "curl", "-s", "-x", address, f"svc.test:{server.port}")
        probed = run_as(lab, user, box.prefix / "bin/aa-proxy", "--probe", "--listen", address)
        assert (server.connections - before, probed.returncode == 0) == (user in served, user in served)
        assert user in served or all(f"--allow-user {user}" in text for text in (fetched.stdout, probed.stderr))
    process.terminate()
    assert process.communicate()[0].count('"other_user"') == 2 * (3 - len(served))


def test_a_client_that_has_closed_its_socket_is_not_taken_for_root(box, lab):
    server = lab.serve(web)
    process, address = start(box, "127.0.0.1", "--allow-user=root")
    send = f"printf 'GET http://svc.test:{server.port}/ HTTP/1.0\\r\\n\\r\\n' >/dev/tcp/{address.replace(':', '/')}"
    process.send_signal(signal.SIGSTOP)
    assert run_as(lab, OTHER, "bash", "-c", send).returncode == 0
    process.send_signal(signal.SIGCONT)
    assert "other_user" in process.stdout.readline() and server.connections == 0


def test_an_unknown_user_is_an_error(box):
    result = box.bare(box.prefix / "bin/aa-proxy", "--policy=absent", "--allow-user=no-such-user")
    assert result.returncode == 2 and "no such user" in result.stderr
