"""--learn and `aasm policy learn`, for hosts, ports, request rules and secrets."""

import json

import pytest

from api import Api
from harness import NS, SECRET, on_native_too, succeeded
from lab import FAR, PRIVATE, web
from learning import learn, learn_from, run_again
from live import Job
from records import store
from registries import Registry

CURL = "curl -fsS -o /dev/null"


@pytest.fixture(autouse=True)
def curl(needs):
    needs("curl")


@on_native_too
def test_only_the_destinations_that_were_used_are_proposed(box, lab):
    far, near, unused = lab.serve(web), lab.serve(web, "127.0.0.1"), lab.free_port()
    script = f"{CURL} svc.test:{far.port} {FAR}:{far.port} localhost:{near.port}; getent hosts other.test"
    result = learn_from(box, script, "--allow-host=*", f"--host-port={near.port}", f"--host-port={unused}")
    assert result["policy"]["network"] == {
        "allowlist": [f"{FAR}:{far.port}", "other.test:443", f"svc.test:{far.port}"],
        "host_ports": [near.port],
    }
    run_again(box, script)


@on_native_too
def test_a_private_address_stays_reachable(box, lab):
    port = lab.serve(web, PRIVATE).port
    lab.records["db.test"] = [PRIVATE]
    script = f"{CURL} db.test:{port}"
    result = learn_from(box, script, "--allow-host=*", "--allow-host=10.0.0.0/8", "--allow-host=0.0.0.0/0")
    assert result["policy"]["network"] == {"allowlist": [f"10.0.0.0/8:{port}", f"db.test:{port}"]}
    run_again(box, script)


@on_native_too
def test_a_published_port_counts_once_it_is_used(box, lab):
    used, unused = lab.free_port(), lab.free_port()
    script = f"s = socket.create_server(('127.0.0.1', {used})); print(flush=True); s.accept()[0].sendall(b'x')"
    flags = ["--learn", "--publish", used, "--publish", unused]
    process = box.start(*box.command(*box.python_command(script), flags=flags))
    process.stdout.readline()
    with lab.connect(used) as connection:
        assert connection.recv(1) == b"x"
    assert process.wait() == 0
    assert set(learn(box)["policy"]["network"]["publish"]) == ({used} if box.backend == NS else {used, unused})


@on_native_too
def test_pins_rules_and_secrets_are_kept(box, lab):
    api = Api(box, lab)
    host, other = f"svc.test:{api.port}", f"other.test:{api.port}"
    del lab.records["svc.test"]
    flags = [f"--add-host=svc.test:{FAR}", f"--credential=API_TOKEN@{host}", "--allow-git-push=git.test/a/b#agent/**"]
    flags += [f"--allow-http=GET {host}/v1/**", f"--allow-http=GET {host}/v2", f"--allow-http=GET,POST *:{api.port}/**"]
    script = f'{CURL} -H "Authorization: Bearer $API_TOKEN" https://{host}/v1/a; {CURL} https://{other}/'
    result = learn_from(box, f"{script}; {CURL} -X PUT https://{host}/v1/a || true", *flags)
    assert result["policy"]["network"] == {
        "git": [{"repository": "git.test/a/b", "push": ["agent/**"]}],
        "hosts": {"svc.test": FAR},
        "http": [
            {"host": other, "methods": ["GET", "POST"], "paths": ["/**"]},
            {"host": host, "methods": ["GET", "POST"], "paths": ["/**"]},
            {"host": host, "methods": ["GET"], "paths": ["/v1/**", "/v2"]},
        ],
    }
    assert result["policy"]["credentials"] == {"brokered": [{"env": "API_TOKEN", "hosts": [host]}]}
    assert "PUT /v1/a" in result["refused"][0] and result["yaml"].count("# not used") == 1
    assert SECRET not in next(store(box).glob("*.learned.json")).read_text()
    api.requests.clear()
    run_again(box, script)
    assert api.header() == [f"Bearer {SECRET}", None]


def test_a_profile_does_not_widen_the_runs_own_rules(box, lab):
    box.env["SSL_CERT_FILE"] = str(Registry(box, lab).authority)
    script = f"{CURL} https://pypi.org/simple/dep/"
    result = learn_from(box, script, "--allow-http=GET pypi.org/simple/**", "--profile=npm")
    rule = {"host": "pypi.org", "methods": ["GET"], "paths": ["/simple/**"]}
    assert result["policy"] == {"include": ["workspace"], "network": {"http": [rule]}}
    assert learn_from(box, script, "--profile=pypi")["policy"] == {"include": ["workspace", "pypi"]}


@on_native_too
def test_a_host_that_is_allowed_live_counts_if_it_is_used(box, lab):
    port, job = lab.serve(web).port, Job(box, "--learn")
    fetch = f"{CURL} svc.test:{port} 2>/dev/null && echo fetched"
    succeeded(box.bare(box.aasm, "allow", "unused.test"))
    assert not job.run(fetch) and not job.run(fetch.replace("svc", "other"))
    succeeded(box.bare(box.aasm, "allow", "svc.test"))
    assert job.run(fetch) == "fetched\n" and job.end() == 0
    result = learn(box)
    assert result["policy"]["network"] == {"allowlist": [f"svc.test:{port}"]}
    assert "other.test" in json.dumps(result["refused"]) and "svc.test" not in json.dumps(result["refused"])


def test_a_host_that_was_revoked_is_marked_and_its_cut_is_no_refusal(box, lab):
    server, job = lab.serve(), Job(box, "--learn", "--allow-host=svc.test", "--allow-host=other.test")
    for host in ("svc", "other"):
        job.run(f"bash -c 'exec 3<>/dev/tcp/{host}.test/{server.port}; echo >&3; read <&3; sleep 60 >&- 2>&- &'")
    succeeded(box.bare(box.aasm, "revoke", "svc.test"))
    assert job.end() == 0 and "cut svc.test" in succeeded(box.bare(box.aasm, "logs"))
    result = learn(box)
    (marked,) = [line for line in result["yaml"].splitlines() if "you revoked it" in line]
    assert "svc.test" in marked and "other.test" not in marked and not result["refused"]


def test_a_run_on_the_hosts_network_says_that_no_host_was_seen(box, lab):
    result = learn_from(box, f"{CURL} {FAR}:{lab.serve(web).port}", "--no-proxy", "--allow-host=*")
    assert "network" not in result["policy"] and "every host" in result["lost"][0]
