"""aasm allow, revoke and publish, judged by what a server receives."""

import contextlib
import signal
import threading

import pytest

from harness import SANDLOCK, child_named, on_backends, on_native_too, succeeded, wait_for
from http2 import Http2Api
from lab import FAR_V6, PRIVATE, read_head, web
from live import Job
from stages import on_stages, stage  # noqa: F401

LAUNCHES = {"closed": [], "proxied": ["--allow-host", "other.test"]}
from_any_launch = pytest.mark.parametrize("launch", LAUNCHES.values(), ids=LAUNCHES)


def aasm(box, *arguments):
    return box.bare(box.aasm, *arguments)


def get(job, port, host="svc.test"):
    return job.run(f"curl -sg -m 10 {host}:{port}").strip() == str(port)


def endless(connection, server):
    read_head(connection)
    connection.sendall(b"HTTP/1.1 200 OK\r\n\r\nbegun\n")
    while not threading.Event().wait(0.01):
        connection.sendall(b"more\n")


def download(job, lab, host="svc.test"):
    """Returns its server, once bytes have arrived."""
    server = lab.serve(endless)
    job.run(f"curl -sN {host}:{server.port} >got-{server.port} 2>&1 &")
    got = job.box.project / f"got-{server.port}"
    wait_for(lambda: got.exists() and got.read_text().startswith("begun"))
    return server


def cuts(job):
    return [event["target"] for event in job.events() if event.get("cause") == "revoked"]


def serve_inside(job, port):
    job.run(f"echo inside >page; python3 -Sum http.server -b 127.0.0.1 {port} >log 2>&1 &")
    job.run("until grep -qs Serving log; do sleep 0.01; done")


def page_at(lab, port):
    with contextlib.suppress(OSError), lab.connect(port) as connection:
        connection.sendall(b"GET /page HTTP/1.0\r\n\r\n")
        return connection.makefile().read().split()[-1]
    return None


@on_native_too
@from_any_launch
def test_allow_opens_one_host_and_revoke_cuts_it(box, lab, launch):
    server, job = lab.serve(web), Job(box, *launch)
    assert not get(job, server.port) and (server.connections, lab.queries) == (0, [])
    assert bool(child_named(job.process.pid, "aa-proxy")) == bool(launch)
    succeeded(aasm(box, "allow", "svc.test"))
    assert get(job, server.port) and not get(job, server.port, "in-hosts-file.test") and server.connections == 1

    succeeded(aasm(box, "allow", "other.test"))
    revoked, kept = download(job, lab), download(job, lab, "other.test")
    succeeded(aasm(box, "revoke", "svc.test"))
    wait_for(lambda: revoked.finished)
    assert not get(job, server.port) and (server.connections, kept.finished) == (1, 0)
    assert cuts(job) == [f"svc.test:{revoked.port}"]
    succeeded(aasm(box, "revoke", "other.test"))
    assert job.end() == 0


@pytest.mark.parametrize("revoked", ["10.20.0.0/16", PRIVATE, "*"])
def test_a_wildcard_does_not_bring_back_a_private_address_that_was_revoked(box, lab, revoked):
    private, public, job = lab.serve(web, PRIVATE), lab.serve(web), Job(box, "--allow-host", "10.20.0.0/16")
    assert get(job, private.port, PRIVATE)
    succeeded(aasm(box, "revoke", revoked))
    succeeded(aasm(box, "allow", "*"))
    assert get(job, public.port) and not get(job, private.port, PRIVATE) and private.connections == 1
    succeeded(aasm(box, "allow", "10.20.0.0/16"))
    assert get(job, private.port, PRIVATE)


def test_revoke_cuts_a_session_of_http2(box, lab):
    api = Http2Api(box, lab, reply=lambda request: None)
    job = Job(box, "--credential", "API_TOKEN@svc.test")
    job.run(f"curl -s --http2 {api.url}/never >/dev/null 2>&1 &")
    wait_for(lambda: api.requests)
    succeeded(aasm(box, "allow", "other.test"))
    assert (api.streams, api.server.finished, cuts(job)) == (1, 0, [])
    succeeded(aasm(box, "revoke", "svc.test"))
    wait_for(lambda: api.server.finished)


@pytest.mark.slow
@pytest.mark.parametrize("backend, is_stopped", [("aasm-ns", True), ("aasm-native", False)], indirect=["backend"])
def test_the_end_of_a_grant_cuts_its_connections(box, lab, backend, is_stopped):
    server, job = lab.serve(web), Job(box, "--allow-host", "other.test")
    succeeded(aasm(box, "allow", "svc.test"))
    opened = download(job, lab)
    succeeded(aasm(box, "allow", "svc.test", "--for", "1s"))
    if is_stopped:
        job.process.send_signal(signal.SIGSTOP)
    wait_for(lambda: opened.finished)
    assert not get(job, server.port) and server.connections == 0
    job.process.send_signal(signal.SIGCONT)
    wait_for(lambda: get(job, server.port, "other.test"))
    assert not get(job, server.port) and server.connections == 1 and cuts(job) == [f"svc.test:{opened.port}"]


def test_a_time_that_another_entry_outlasts_is_not_said_to_end_a_grant(box, lab):
    def expiries():
        return {event["target"]: event["detail"] for event in job.events() if event.get("action") == "expire"}

    server, job = lab.serve(web), Job(box, "--allow-host", "*.test")
    outlasted, alone = (aasm(box, "allow", host, "--for", "1s") for host in ("svc.test", "a.example"))
    assert "svc.test, for 1 s." in succeeded(outlasted) and "*.test still allows it after" in outlasted.stderr
    assert succeeded(alone) and not alone.stderr
    wait_for(lambda: len(expiries()) == 2, pause=0.1)
    assert "*.test still allows it" in expiries()["svc.test"] and expiries()["a.example"] == "its time is up"
    assert get(job, server.port)


@on_native_too
def test_programs_that_were_running_can_use_the_new_network(box, lab, needs):
    needs("node", "git")
    server = lab.serve(web)
    url, job = f"http://svc.test:{server.port}", Job(box)
    python = f"""import os, time, urllib.request as u
try: u.urlopen("{url}/early")
except OSError: print("closed", flush=True)
while not os.path.exists("go"): time.sleep(0.01)
u.urlopen("{url}/python")"""
    node = f"""const get = (path, done) => http.get("{url}/" + path, reply => reply.resume()).on("error", done)
const wait = () => fs.existsSync("go") ? get("node", console.log) : setTimeout(wait, 10)
get("early", () => (console.log("closed"), wait()))"""
    job.run(f"python3 -Sc '{python}' >a 2>&1 & node -e '{node}' >b 2>&1 & until [ -s a -a -s b ]; do sleep 0.01; done")
    succeeded(aasm(box, "allow", "svc.test"))
    assert job.run(f"touch go; wait; cat a b; git ls-remote {url}/git >/dev/null 2>&1").split() == ["closed"] * 2
    assert [path in server.settled() for path in (b"/early", b"/python", b"/node", b"/git")] == [
        False,
        True,
        True,
        True,
    ]


@on_native_too
@from_any_launch
def test_an_ipv6_entry_gets_its_route(box, lab, launch):
    server, job = lab.serve(web, FAR_V6), Job(box, *launch)
    assert not get(job, server.port, f"--noproxy '*' [{FAR_V6}]") and server.connections == 0
    succeeded(aasm(box, "allow", f"[{FAR_V6}]"))
    assert get(job, server.port, f"--noproxy '*' [{FAR_V6}]")


@on_native_too
@pytest.mark.parametrize("launch", [[], ["--host-port", "1"]], ids=LAUNCHES)
def test_a_later_host_goes_through_the_corporate_proxy(box, lab, launch):
    def tunnel(connection, server):
        server.received += read_head(connection)
        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        web(connection, server)

    direct, upstream = lab.serve(web), lab.serve(tunnel, "127.0.0.1")
    job = Job(box, *launch, env={"HTTPS_PROXY": f"http://user:dummy@127.0.0.1:{upstream.port}"})
    succeeded(aasm(box, "allow", "svc.test"))
    assert job.run(f"curl -s -m 10 svc.test:{direct.port} other.test:{direct.port}").split() == [str(upstream.port)]
    assert upstream.settled().startswith(f"CONNECT svc.test:{direct.port} ".encode())
    assert b"other.test" not in upstream.received and (direct.connections, lab.queries) == (0, [])


@on_native_too
@from_any_launch
def test_publish_serves_a_port_and_one_in_use_changes_nothing(box, lab, launch):
    taken, job = lab.serve(web, "127.0.0.1"), Job(box, *launch)
    inside, outside = lab.free_port(), lab.free_port()
    serve_inside(job, inside)
    for ports in (f"{taken.port}:{inside}", str(taken.port)):
        refused = aasm(box, "publish", ports)
        assert refused.returncode == 1 and "in use; choose another" in refused.stderr
    assert page_at(lab, outside) is None and bool(child_named(job.process.pid, "aa-proxy")) == bool(launch)
    succeeded(aasm(box, "publish", f"{outside}:{inside}"))
    assert page_at(lab, outside) == "inside"
    succeeded(aasm(box, "publish", str(inside)))
    assert page_at(lab, inside) == page_at(lab, outside) == "inside"


@on_native_too
def test_a_denial_outranks_allow(box, lab):
    server = lab.serve(web)
    job = Job(box, "--policy", box.policy("network: {allowlist: ['*.test'], denylist: [svc.test]}"))
    assert aasm(box, "allow", "svc.test").returncode == 1
    assert not get(job, server.port) and get(job, server.port, "other.test") and server.connections == 1


@on_native_too
def test_the_system_policy_bounds_allow(box, lab):
    layer = box.write(box.base / "etc/aasm/policy.yaml", "network: {allowlist: [other.test]}").parents[1]
    overlay = f'mount -t overlay -o ro,lowerdir={layer}:/etc none /etc && exec "$@"'
    as_user = lab.enter[len(lab.enter_as_root) :]
    box.enter = [*lab.enter_as_root, "unshare", "--mount", "sh", "-c", overlay, "sh", *as_user]
    server, job = lab.serve(web), Job(box)
    refused = aasm(box, "allow", "svc.test")
    assert refused.returncode == 1 and "/etc/aasm/policy.yaml" in refused.stderr
    succeeded(aasm(box, "allow", "other.test"))
    assert not get(job, server.port) and get(job, server.port, "other.test") and server.connections == 1


def test_a_change_fails_once_the_proxy_has_died(box, lab):
    server, job = lab.serve(web), Job(box, "--allow-host", "other.test")
    box.host(f"kill -KILL {child_named(job.process.pid, 'aa-proxy')}")
    refused = aasm(box, "allow", "svc.test")
    assert refused.returncode == 1 and "start it again" in refused.stderr
    assert not get(job, server.port) and server.connections == 0


@on_backends(SANDLOCK)
def test_sandlock_changes_only_a_network_that_it_began_with(box, lab):
    server, closed = lab.serve(web), Job(box)
    assert "start it with --ask or --allow-host" in aasm(box, "allow", "svc.test").stderr
    assert not get(closed, server.port) and closed.end() == 0
    job = Job(box, "--allow-host", "other.test")
    succeeded(aasm(box, "allow", "svc.test"))
    assert get(job, server.port) and server.connections == 1


@on_native_too
@pytest.mark.parametrize("is_killed", [False, True])
def test_the_receipt_describes_the_run_at_its_widest(box, lab, is_killed):
    def described():
        return succeeded(aasm(box, "receipt", "inspect", "--jq", ".body.policy.canonical_digest"))

    job = Job(box)
    closed = described()
    succeeded(aasm(box, "allow", "svc.test"))
    widest = described()
    succeeded(aasm(box, "revoke", "svc.test"))
    if is_killed:
        job.process.kill()
    job.end()
    assert closed != widest == described()
    assert "svc.test allow: by aasm allow svc.test revoke:" in " ".join(aasm(box, "receipt", "inspect").stdout.split())


@on_stages("overlay-ns", "overlay-native", "elsewhere-native")
def test_a_transaction_takes_saved_hosts_and_commands(box, lab, stage):  # noqa: F811
    succeeded(aasm(box, "allow", "--save", "other.test"))
    server, job = lab.serve(web), Job(box, "--workspace-tx", wrapper=stage.wrapper)
    assert get(job, server.port, "other.test") and not get(job, server.port)
    succeeded(aasm(box, "allow", "svc.test"))
    assert get(job, server.port)
    succeeded(aasm(box, "exec", "--", "sh", "-c", "echo new >added"))
    assert job.run("cat added") == "new\n" and not (box.project / "added").exists()
    assert job.end() == 0 and (box.project / "added").read_text() == "new\n"
