"""SRV and TXT lookups, and the host's settings when they change during a run."""

import os
import shutil
import socket
import struct
import subprocess

import pytest

from harness import on_native_too, succeeded
from lab import FAR, FAR_OTHER, NAME_SERVER, web

SRV, TXT = 33, 16
ALLOWED = ["--allow-host", "svc.test"]


def service(port, target):
    return SRV, struct.pack("!3H", 1, 2, port) + target


def dig(box, *questions, flags=ALLOWED):
    result = box.run("dig", "+short", *" ".join(questions).split(), flags=flags)
    return succeeded(result).splitlines(), result.stderr


@pytest.fixture
def dig_installed(needs):
    needs("dig")


@pytest.mark.usefixtures("dig_installed")
class TestRecords:
    @pytest.mark.parametrize("transport", ["+notcp", "+tcp"])
    @pytest.mark.parametrize("entry", ["svc.test", "svc.test:27017", "*.test"])
    def test_the_records_of_an_allowed_name_are_those_of_the_host(self, box, lab, entry, transport):
        lab.records["_mongodb._tcp.svc.test"] = [service(27017, b"\2n1\2db\7example\0"), service(0, b"\0")]
        lab.records["svc.test"] += [(TXT, b"\3a=b\1c"), (TXT, b"\1d")]
        questions = [transport, "_mongodb._tcp.svc.test SRV", "svc.test TXT", "_absent._tcp.svc.test SRV"]
        found = dig(box, *questions, flags=["--allow-host", entry])
        assert found == (["1 2 27017 n1.db.example.", "1 2 0 .", '"a=b" "c"', '"d"'], "")

    def test_a_target_is_not_allowed_by_being_named(self, box, lab):
        lab.records["_db._tcp.svc.test"] = [service(1, b"\5other\4test\0")]
        found, summary = dig(box, "_db._tcp.svc.test SRV", "other.test A")
        assert (found, lab.queries) == (["1 2 1 other.test."], ["_db._tcp.svc.test"])
        assert "--allow-host other.test" in summary

    def test_a_reply_too_long_for_a_datagram_comes_whole_over_tcp(self, box, lab):
        lab.records["_db._tcp.svc.test"] = [service(port, b"\xc0\x0c") for port in range(20)]
        assert len(dig(box, "_db._tcp.svc.test SRV")[0]) == 20

    def test_no_other_name_leaves_the_machine(self, box, lab):
        policy = box.policy("network: {allowlist: [svc.test, '*.w.test'], denylist: [no.w.test, _no._tcp.svc.test]}")
        names = ["_db._tcp.other.test", "_db._tcp.a.svc.test", "a._db._tcp.svc.test", "_db._a.svc.test", "a.svc.test"]
        names += [f"_{'a' * 16}._tcp.svc.test", "_db._tcp.no.w.test", "_no._tcp.svc.test"]
        questions = [f"{name} SRV" for name in names] + ["other.test TXT", "_db._tcp.svc.test TXT", "svc.test MX"]
        dig(box, *questions, "_db._tcp.svc.test SRV", flags=["--policy", policy])
        assert lab.queries == ["_db._tcp.svc.test"]

    def test_what_a_job_can_put_in_queries_is_bounded(self, box, lab):
        questions = [f"_s{index:02}._tcp.svc.test SRV" for index in range(20)]
        assert "at most 16 services" in dig(box, *questions)[1] and len(lab.queries) == 16
        lab.queries.clear()
        policy = box.policy("network: {allowlist: ['*.test'], ceilings: {max_egress_bytes: 40}}")
        assert "max_egress_bytes" in dig(box, *questions, flags=["--policy", policy])[1] and len(lab.queries) == 2


@on_native_too
def test_the_c_library_gets_a_service_record(box, lab):
    lab.records["_db._tcp.svc.test"] = [service(5432, b"\2n1\4test\0")]
    script = """
        import ctypes
        reply = ctypes.create_string_buffer(512)
        length = ctypes.CDLL(None).res_query(b"_db._tcp.svc.test", 1, 33, reply, 512)
        print(reply.raw[:length][-11:])"""
    assert succeeded(box.python(script, flags=ALLOWED)) == r"b'\x158\x02n1\x04test\x00'" + "\n"


@on_native_too
def test_apt_is_refused_nothing(box, lab, needs):
    needs("apt-get")
    server = lab.serve(web, port=80)
    lab.records["_http._tcp.svc.test"] = [service(80, b"\5other\4test\0")]
    command = ["/usr/lib/apt/apt-helper", "-oAcquire::http::Proxy=DIRECT", "download-file", "http://svc.test/a", "a"]
    succeeded(box.run(*command, flags=[*ALLOWED, "--fail-on-denial"]))
    assert (server.connections, set(lab.queries)) == (1, {"svc.test"})


class Run:
    """A run that connects to svc.test on request, on a host whose /etc the test can change."""

    def __init__(self, box, lab, etc):
        port = lab.serve(lambda peer, _: peer.send(b"first")).port
        lab.serve(lambda peer, _: peer.send(b"second"), FAR_OTHER, port)
        shutil.copy(f"{lab.etc}/passwd", etc)
        mount = ["unshare", "-m", "sh", "-ec", 'mount --bind "$0" /etc; exec "$@"', str(etc)]
        box.enter = [*lab.enter_as_root, *mount, *lab.enter[len(lab.enter_as_root) :]]
        script = f"for _ in sys.stdin: print(exchange('svc.test', {port}), flush=True)"
        self.process = box.start(*box.command(*box.python_command(script), flags=ALLOWED), stdin=subprocess.PIPE)

    def begin(self):
        self.process.stdin.write("\n"), self.process.stdin.flush()

    def result(self):
        return self.process.stdout.readline().strip()

    def connect(self):
        self.begin()
        return self.result()


@pytest.fixture
def etc(box):
    for name in ("etc", "run"):
        (box.base / name).mkdir(0o755)
    (box.base / "etc/resolv.conf").write_text(f"nameserver {NAME_SERVER}\n")
    return box.base / "etc"


def change(path, text, how):
    if how == "rewritten":
        path.write_text(text)
        return
    target = path.resolve()
    target.with_name("new").write_text(text)
    os.rename(target.with_name("new"), target)


@pytest.mark.parametrize("how", ["rewritten", "renamed", "linked"])
def test_new_name_servers_are_used_even_for_a_query_that_is_under_way(box, lab, etc, how):
    settings = etc / "resolv.conf"
    if how == "linked":
        settings.unlink(), settings.symlink_to(box.base / "run/resolv.conf")
    with lab.socket("127.0.0.54", 53, socket.SOCK_DGRAM) as silent:
        silent.settimeout(10)
        settings.write_text(f"nameserver {NAME_SERVER}\n")
        run = Run(box, lab, etc)
        assert run.connect() == "first"
        change(settings, "nameserver 127.0.0.54\noptions timeout:30 retrans:30000\n", how)
        run.begin()
        assert b"svc" in silent.recv(512)
        lab.records["svc.test"] = [FAR_OTHER]
        change(settings, f"nameserver {NAME_SERVER}\n", how)
        assert (run.result(), run.connect()) == ("second", "second")
    run.process.communicate()


@pytest.mark.parametrize("how", ["rewritten", "renamed"])
def test_the_hosts_file_is_followed(box, lab, etc, how):
    run = Run(box, lab, etc)
    assert run.connect() == "first"
    for address, expected in ((FAR_OTHER, "second"), (FAR, "first"), (FAR_OTHER, "second")):
        change(etc / "hosts", f"# {FAR} svc.test\n{FAR} a.test # svc.test\n{address}\tb.test SVC.test", how)
        assert run.connect() == expected
    (etc / "hosts").unlink()
    assert run.connect() == "first"
    run.process.communicate()


def test_an_address_that_the_host_gains_is_guarded(box, lab, etc):
    run = Run(box, lab, etc)
    assert run.connect() == "first"
    subprocess.run([*lab.enter_as_root, "ip", "addr", "add", f"{FAR}/32", "dev", "lo"], check=True)
    try:
        assert run.connect() == "refused"
    finally:
        subprocess.run([*lab.enter_as_root, "ip", "addr", "del", f"{FAR}/32", "dev", "lo"], check=True)
    assert run.connect() == "first" and "has to be named" in run.process.communicate()[1]
