"""What the lapse of a lease takes from a run."""

import shlex
import signal
from pathlib import Path

import pexpect
import pytest

from api import Api
from asking import asking_job
from harness import AS_ROOT, NATIVE, NS, SANDLOCK, SECRET, child_named, on_backends, on_every_backend, on_native_too
from harness import parse_report, processes_with, status_of, succeeded, wait_for
from lab import sink
from leases import EGRESS, NAMES, WRITE, lapsing, lease, leased
from live import Job
from records import logged, receipt, verify
from sign_in import REAL, Maker
from tmux import PROMPT, Tmux
from tool_forms import install_stand_ins, tool

TIMED_OUT = 124
CLOCK_BOOTTIME = 7
# Keeps a connection open until that is cut, and then tries a new one.
HOLD = """
    connection = dial(sys.argv[1], sys.argv[2])
    connection.sendall(b"before")
    print("connected", flush=True)
    try:
        connection.recv(1)
        connection.sendall(b"after")
    except OSError:
        pass
    exchange(sys.argv[1], sys.argv[2], b"after")
    print("went on")
"""
# Ignores SIGTERM, and lasts as long as it is let.
STUBBORN = "trap 'echo warned' TERM; echo ready; while :; do sleep 0.02; done"


@pytest.fixture
def stand_ins(box):
    install_stand_ins(box)


def start(box, *argv, flags, before=()):
    run = box.start(*before, *box.command(*argv, flags=flags))
    assert run.stdout.readline() in ("connected\n", "ready\n"), run.stderr.read()
    return run


def hold(box, host, port, flags, **options):
    return start(box, *box.python_command(HOLD), host, port, flags=flags, **options)


def stop(run):
    run.send_signal(signal.SIGSTOP)
    wait_for(lambda: status_of(run.pid)["State"].startswith("T"))


def lapses(box):
    return [event["domain"] for event in logged(box, type="change", action="lapse")]


def is_free(lab, port):
    listening = Path(f"/proc/{lab.socket_server.pid}/net/tcp").read_text()
    return f":{port:04X} 00000000:0000 0A" not in listening


def has_lapsed(job):
    return any(event.get("action") == "lapse" for event in job.events())


@pytest.mark.parametrize(
    "backend, domain", [(NS, EGRESS), (NS, NAMES), (NATIVE, EGRESS), (SANDLOCK, EGRESS)], indirect=["backend"]
)
@lapsing
def test_the_network_ends_and_the_run_goes_on(box, term, lab, backend, domain):
    server = lab.serve(sink)
    leases = [lease(name, ["svc.test"], term(1) if name == domain else None) for name in (EGRESS, NAMES)]
    run = hold(box, "svc.test", server.port, [*leased(box, *leases), "--allow-host", "svc.test"])
    term.ready()
    out, err = run.communicate(timeout=20)
    assert (run.returncode, out, server.settled(), server.connections) == (0, "went on\n", b"before", 1)
    assert f"lapsed after {term(1)} s; the run has no network any more" in err and lapses(box) == [domain]
    assert receipt(box)["body"]["execution"]["termination"] == {"kind": "self_exited"}


@on_native_too
@lapsing
def test_the_network_ends_while_the_supervisor_is_stopped(box, term, lab):
    server = lab.serve(sink, "127.0.0.1")
    run = hold(box, "127.0.0.1", server.port, [*leased(box, lease(EGRESS, ttl=term(1))), "--host-port", server.port])
    stop(run)
    term.ready()
    wait_for(lambda: server.finished)
    run.send_signal(signal.SIGCONT)
    assert (run.communicate(timeout=20)[0], server.settled(), server.connections) == ("went on\n", b"before", 1)
    assert lapses(box) == [EGRESS]


@lapsing
def test_no_change_brings_the_network_back(box, term, lab):
    server, port = lab.serve(sink), lab.free_port()
    job = Job(box, *leased(box, lease(EGRESS, ttl=term(2))), "--publish", port)
    succeeded(box.bare(box.aasm, "allow", "svc.test", "--for", "1h"))
    succeeded(box.bare(box.aasm, "allow", "other.test"))
    job.run(f"bash -c 'echo before >/dev/tcp/svc.test/{server.port}'")
    assert not is_free(lab, port)
    term.ready()
    wait_for(lambda: is_free(lab, port))
    wait_for(lambda: has_lapsed(job))
    for change in (["allow", "svc.test"], ["allow", "new.test"], ["publish", port]):
        assert "LeaseInvalid: " in box.bare(box.aasm, *change).stderr
    succeeded(box.bare(box.aasm, "revoke", "other.test"))
    job.run(f"bash -c 'echo after >/dev/tcp/svc.test/{server.port}'")
    assert job.end() == 0 and server.settled() == b"before\n"


def brokering(box, term, **keys):
    leases = [lease("credential", ["API_TOKEN"], term(2)), lease(EGRESS)]
    return [*leased(box, *leases, **keys), "--credential", "API_TOKEN@svc.test", "--allow-host", "other.test"]


@on_backends(NATIVE)
@lapsing
def test_a_secret_is_sent_no_more_and_other_connections_go_on(box, term, lab):
    api, other = Api(box, lab), lab.serve()
    script = f"""
        def ask(token):
            connection = secure("svc.test", {api.port})
            connection.sendall(f"GET / HTTP/1.1\\r\\nHost: svc.test\\r\\nAuthorization: {{token}}\\r\\n\\r\\n".encode())
            connection.recv(1000)
            return connection
        bystander, connection = dial("other.test", {other.port}), ask(os.environ["API_TOKEN"])
        try:
            read_all(connection)
        except OSError:
            pass
        ask(os.environ["API_TOKEN"]), ask("someone-elses-token")
        bystander.sendall(b"still open")
        print(bystander.recv(100).decode())"""
    result = box.python(script, flags=brokering(box, term))
    assert succeeded(result) == "still open\n" and "sends no brokered secret or login any more" in result.stderr
    assert [value == SECRET for value in api.header()] == [True, False] and not api.got("someone-elses")
    assert lapses(box) == ["credential"]


@lapsing
def test_a_secret_is_sent_no_more_while_the_supervisor_is_stopped(box, term, lab):
    api = Api(box, lab)
    closed = {"env": "UNSET", "hosts": ["other.test"], "exclusive": True, "optional": True}
    job = Job(box, *brokering(box, term, credentials={"brokered": [closed]}))
    request = f'curl -sS -m 10 -H "Authorization: $API_TOKEN" {api.url}'
    job.run(request)
    stop(job.process)
    term.ready()
    job.run(f"sleep {term(2)}; {request}")
    job.process.send_signal(signal.SIGCONT)
    assert api.header() == [SECRET]
    wait_for(lambda: job.run(request) == "served\n")
    job.run(f"curl -sS -m 10 https://other.test:{api.port}/closed http://other.test:{api.plain_port}/closed")
    assert job.end() == 0 and api.header().count(SECRET) == 1 and not api.got("/closed")


@lapsing
def test_a_login_is_sent_no_more(box, term, lab, stand_ins):
    maker = Maker(box, lab, "claude")
    sign_in = """curl -sS -H 'Content-Type: application/json' -d '{"grant_type": "%s", "%s": "'$1'"}' \\
        https://platform.claude.com/v1/oauth/token"""
    script = f"""
        sign_in() {{ {sign_in % ("authorization_code", "code")}; }}
        refresh() {{ {sign_in % ("refresh_token", "refresh_token")}; }}
        tokens=$(sign_in alice)
        token() {{ echo "$tokens" | grep -o "sk-ant-$1[^\\"]*"; }}
        while curl -sS -H "Authorization: Bearer $(token oat)" https://api.anthropic.com/whoami | grep alice; do
            sleep 0.1
        done
        curl -sS https://api.anthropic.com/lapsed
        curl -sS -H "Authorization: Bearer $(token oat)" https://api.anthropic.com/whoami; refresh $(token ort); true"""
    flags = [*maker.flags, *leased(box, lease("credential", ["login"], term(2)), lease(EGRESS))]
    assert succeeded(tool(box, "claude", script, flags=flags)).startswith("alice\n")
    lapse = [request.path for request in maker.requests].index("/lapsed")
    carry = [REAL.encode() in request.whole for request in maker.requests]
    assert any(carry[:lapse]) and not any(carry[lapse:])


@on_every_backend
@lapsing
def test_a_lease_that_cannot_be_taken_back_ends_the_run(box, term):
    saved = box.base / "report"
    flags = [*leased(box, lease(WRITE, ttl=term(1))), "--quiet", "--report", saved]
    run = start(box, "sh", "-c", STUBBORN, flags=flags)
    term.ready()
    err = run.communicate(timeout=20)[1]
    assert run.returncode == TIMED_OUT and f"lapsed after {term(1)} s; that cannot be taken back" in err
    ending = receipt(box)["body"]["execution"]["termination"]
    assert (ending["kind"], ending["ceiling_secs"]) == ("wall_clock_ceiling_exceeded", term(1))
    assert ending["detail"]["value"] == "the filesystem_write lease, lease-0, lapsed"
    assert lapses(box) == [WRITE] and verify(box)[0] == 0
    assert parse_report(saved.read_text())["authority.lease.0.lapsed"] == "true"


@lapsing
def test_a_program_that_exits_cleanly_when_it_is_warned_has_still_failed(box, term):
    script = "trap 'echo warned; exit 0' TERM; sleep 20 & wait"
    result = box.sh(script, flags=[*leased(box, lease("credential", ttl=term(2))), "--env", "API_TOKEN"])
    assert (result.returncode, result.stdout, lapses(box)) == (TIMED_OUT, "warned\n", ["credential"])


@lapsing
def test_the_run_ends_while_the_supervisor_is_stopped(box, term):
    run = start(box, "sh", "-c", STUBBORN, box.base.name + "-job", flags=leased(box, lease("syscall", ttl=term(1))))

    def shells():
        return [pid for pid in processes_with(box.base.name + "-job") if child_named(pid, "sleep")]

    found = []
    wait_for(lambda: found.extend(shells()) or found)
    (shell,) = found
    stop(run)
    term.ready()
    wait_for(lambda: shell not in processes_with(box.base.name + "-job"))
    assert status_of(run.pid)["State"].startswith("T")
    run.send_signal(signal.SIGCONT)
    assert run.wait(20) == TIMED_OUT and lapses(box) == ["syscall"]


@lapsing
def test_a_job_that_stops_itself_does_not_outlast_its_leases(box, term, lab):
    server = lab.serve(sink)
    script = f"exec 3>/dev/tcp/svc.test/{server.port}; echo before >&3; kill -TSTP $$; echo after >&3; touch after"
    flags = [*leased(box, lease(EGRESS, ttl=term(1)), lease(WRITE, ttl=term(1))), "--allow-host", "svc.test"]
    argv = [*box.as_user(), "bash", "--norc", "-i"]
    with pexpect.spawn(argv[0], argv[1:], env=box.env, encoding="latin-1", timeout=20) as shell:
        shell.sendline(shlex.join(box.command("bash", "-c", script, flags=flags)))
        shell.expect("Stopped")
        term.ready()
        wait_for(lambda: server.finished)
        shell.sendline("fg; echo status=$?")
        shell.expect(f"status={TIMED_OUT}")
    assert server.settled() == b"before\n" and not (box.project / "after").exists()


def test_a_network_that_is_not_our_proxys_ends_the_run(box, lab):
    def effect(*flags):
        return box.plan(*leased(box, lease(EGRESS)), *flags)["authority.lease.0.on_lapse"]

    assert effect("--publish", 8000) == effect("--host-port", 8000, "--isolation-backend", NATIVE) == "ends_network"
    assert (
        effect("--no-proxy", "--allow-host=*") == effect("--publish=8000", "--isolation-backend", NATIVE) == "ends_run"
    )
    assert effect(*box.start_proxy("network: {allowlist: [svc.test]}")) == "ends_run"


@on_backends(NATIVE)
@lapsing
def test_so_does_a_port_that_the_program_came_to_serve_itself(box, term, lab):
    job = Job(box, *leased(box, lease(EGRESS, ttl=term(2))), "--allow-host", "svc.test")
    succeeded(box.bare(box.aasm, "publish", lab.free_port()))
    term.ready()
    assert job.process.wait(20) == TIMED_OUT and lapses(box) == [EGRESS]


@pytest.mark.skipif(not AS_ROOT, reason="the lab's user cannot make a time namespace")
@lapsing
def test_the_clock_is_the_one_that_counts_a_suspension(box, term, lab):
    """As after a day's suspension, which a lease that mixed two clocks would take for none or for too long."""
    box.enter = ["unshare", "--time", "--boottime=86400", *box.enter]
    server = lab.serve(sink)
    flags = [*leased(box, lease(EGRESS, ttl=term(1)), lease(WRITE, ttl=term(2))), "--allow-host", "svc.test"]
    run = start(
        box, "sh", "-c", '"$@"; sleep 60', "sh", *box.python_command(HOLD), "svc.test", server.port, flags=flags
    )
    for pid in (run.pid, child_named(run.pid, "aasm-watchdog"), child_named(run.pid, "aa-proxy")):
        lines = [line for path in Path(f"/proc/{pid}/fdinfo").iterdir() for line in path.read_text().splitlines()]
        assert {line for line in lines if line.startswith("clockid:")} == {f"clockid: {CLOCK_BOOTTIME}"}
    assert (run.communicate(timeout=20)[0], run.returncode, server.settled()) == ("went on\n", TIMED_OUT, b"before")
    assert lapses(box) == [EGRESS, WRITE]


@lapsing
def test_a_lapse_takes_a_question_down_and_its_line_stays_on_the_screen(box, term, lab, needs):
    needs("tmux")
    server = lab.serve(sink)
    with Tmux(box) as tmux:
        tmux.enter(asking_job(box, server, "print(reach()); input()", *leased(box, lease(EGRESS, ttl=term(1)))))
        tmux.wait("asks to connect", 2 * term(1))
        term.ready()
        tmux.wait("refused")
        assert PROMPT not in tmux.wait("no network any more") and not server.connections
