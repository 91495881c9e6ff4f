"""Conformance: a brokered secret reaches its host, and nothing else."""

import base64
import os
import subprocess
from pathlib import Path

import pytest

from api import Api, Handler
from harness import (
    GVISOR,
    NAMESPACES,
    AS_ROOT,
    NATIVE,
    NS,
    SECRET,
    child_named,
    events,
    listed,
    processes_with,
    succeeded,
    wait_for,
)
from records import domain, logged, receipt

# The sandlock backend refuses to broker, which tests/e2e/sandbox/test_sandlock.py shows.
pytestmark = [
    pytest.mark.usefixtures("backend"),
    pytest.mark.parametrize("backend", [NATIVE, *NAMESPACES], indirect=True),
]
pytestmark += [pytest.mark.slow_in_guest]
BOUND = ["--credential", "API_TOKEN@svc.test"]
BEARER = '-H "Authorization: Bearer $API_TOKEN"'


class Echo(Handler):
    def on_raw(self):
        self.switch()
        self.server.tunnelled = self.rfile.read1(1000)
        self.wfile.write(self.server.tunnelled)

    def on_twice(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n" * 2)

    def on_garbage(self):
        self.wfile.write(b"this is no reply\r\n\r\n")


@pytest.fixture
def api(box, lab):
    return Api(box, lab, Echo)


def talk(box, api, *pieces, flags=BOUND):
    """Sends each piece over one TLS connection, with the placeholder for TOKEN."""
    script = f"""
        with secure("svc.test", {api.port}) as connection:
            for piece in {pieces}:
                connection.sendall(piece.replace("TOKEN", os.environ["API_TOKEN"]).encode())
            try:
                print(read_all(connection).decode())
            except TimeoutError:
                sys.exit("the connection stayed open")
            except OSError:
                print("reset")"""
    result, report = box.reported(*box.python_command(script), flags=flags)
    return succeeded(result), [rule for _, rule in events(report) if rule != "allowed"]


def request(path="/", host="svc.test", extra="Connection: close\r\n", method="GET"):
    return f"{method} {path} HTTP/1.1\r\nHost: {host}\r\nAuthorization: TOKEN\r\n{extra}\r\n"


@pytest.mark.sample_on(GVISOR)
def test_the_host_gets_the_secret_and_the_sandbox_cannot_find_it(box, api):
    search = (
        "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline $SSL_CERT_FILE $NODE_EXTRA_CA_CERTS 2>/dev/null || true"
    )
    result, report = box.reported("sh", "-ec", f"curl -fsS {BEARER} {api.url}; {search}", flags=BOUND)
    assert api.header() == [f"Bearer {SECRET}"] and "API_TOKEN=aasm-" in succeeded(result)
    assert SECRET not in result.stdout + result.stderr + str(report) and "PRIVATE KEY" not in result.stdout
    assert listed(report, "credential.brokered") == ["API_TOKEN"]
    assert "API_TOKEN" not in listed(report, "credential.removed") + listed(report, "credential.delegated")
    assert not any(SECRET.encode() in path.read_bytes() for path in (box.home / ".aasm").rglob("*") if path.is_file())
    assert domain(receipt(box), "credential")["claim"]["value"] == "observed"
    assert [event["target"] for event in logged(box, action="broker")] == [f"svc.test:{api.port}"]
    assert SECRET in box.ok(search, flags=["--env", "API_TOKEN"])


def test_the_placeholder_is_swapped_for_no_other_host_port_or_plain_http(box, api, lab):
    second = lab.serve(api._serve).port
    script = f"""curl -fsS {BEARER} https://other.test:{api.port} http://svc.test:{api.plain_port} \\
        https://svc.test:{second} {api.url}"""
    bindings = [f"--credential=API_TOKEN@svc.test:{port}" for port in (api.port, api.plain_port)]
    box.ok(script, flags=[*bindings, "--allow-host=svc.test", "--allow-host=other.test"])
    assert [SECRET in header for header in api.header()] == [False, False, False, True]


def test_one_hosts_secret_never_goes_to_another_bound_host(box, api):
    script = f'curl -fsS {BEARER} -H "x-api-key: $OTHER" https://other.test:{api.port}'
    box.ok(script, flags=[*BOUND, "--credential=OTHER@other.test"], env={"OTHER": "other-dummy"})
    assert api.header("x-api-key") == ["other-dummy"] and not api.got(SECRET)


def test_only_credential_headers_are_swapped(box, api):
    script = f"""curl -fsS {BEARER} -H "X-Api-Key: $API_TOKEN" -H "X-Mine: $API_TOKEN" -H "Cookie: $API_TOKEN" \\
        -d "$API_TOKEN" "{api.url}/?key=$API_TOKEN" """
    box.ok(script, flags=BOUND)
    policy = box.policy("credentials: {brokered: [{env: API_TOKEN, hosts: [svc.test], header: X-Mine}]}")
    box.ok(script, flags=["--policy", policy])
    assert [seen.whole.count(SECRET.encode()) for seen in api.requests] == [2, 3]
    assert api.header("x-api-key") == [SECRET] * 2 and api.header("x-mine")[1] == SECRET


def test_basic_authentication_is_swapped_and_the_path_is_left_alone(box, api):
    box.ok(f'curl -fsS --path-as-is -u "me:$API_TOKEN" {api.url}/a%2Fb/../%2E', flags=BOUND)
    assert [base64.b64decode(header[6:]).decode() for header in api.header()] == [f"me:{SECRET}"]
    assert api.requests[0].path == "/a%2Fb/../%2E"


@pytest.mark.parametrize("fault", ["authority", "name"])
def test_a_host_that_cannot_be_verified_gets_nothing(box, lab, fault):
    api = Api(box, lab, names="DNS:svc.test" if fault == "authority" else "DNS:other.test")
    env = {"SSL_CERT_FILE": None} if fault == "authority" else {}
    result, report = box.reported("sh", "-c", f"curl -k {BEARER} {api.url}", flags=BOUND, env=env)
    assert result.returncode and not api.requests and "cannot be verified" in result.stderr
    assert (f"svc.test:{api.port}", "untrusted_certificate") in events(report)
    host = "svc.test" if fault == "authority" else "other.test"
    box.ok(f"curl -fsS {BEARER} https://{host}:{api.port}", flags=[f"--credential=API_TOKEN@{host}"])
    assert api.got(SECRET)


@pytest.mark.parametrize(
    "second, rule",
    [
        (request(), None),
        (request(host="other.test"), "http_host_mismatch"),
        (request(host="svc.test:1"), "http_host_mismatch"),
        (request(path="http://other.test/"), "http_host_mismatch"),
        (request(extra="Host: other.test\r\n"), "malformed_input"),
        (request(extra="Content-Length: 1\r\nTransfer-Encoding: chunked\r\n"), "malformed_input"),
        (request(extra="Transfer-Encoding: chunked\t\r\n"), "malformed_input"),
        (request(extra="Content-Length : 0\r\n"), "malformed_input"),
        (request(extra="A: b\r\n c\r\n"), "malformed_input"),
        (request().replace("\r\n", "\n"), "malformed_input"),
        (request(method="TRACE"), "malformed_input"),
        (request(method="CONNECT", path="other.test:443"), "http_host_mismatch"),
    ],
    ids=range(12),
)
def test_each_request_on_a_connection_is_checked_again(box, api, second, rule):
    _, rules = talk(box, api, request(extra=""), second, flags=[*BOUND, "--allow-host=other.test"])
    assert (rules, api.header()) == (([rule], [SECRET]) if rule else ([], [SECRET] * 2))


def test_after_an_upgrade_nothing_is_swapped_unless_the_server_declined(box, api):
    upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n"
    output, _ = talk(box, api, request("/raw", extra=upgrade) + request())
    assert api.header() == [SECRET] and b"Authorization: aasm-" in api.tunnelled and SECRET not in output
    talk(box, api, request("/", extra=upgrade) + request())
    assert api.header() == [SECRET] * 3
    assert talk(box, api, request("/", extra=upgrade) + request(host="other.test"))[1] == ["http_host_mismatch"]


@pytest.mark.parametrize("path", ["/twice", "/garbage", "/raw"])
def test_no_request_follows_a_reply_whose_end_cannot_be_told(box, api, path):
    _, rules = talk(box, api, request(path, extra="") + request())
    assert rules == ["unreachable"] * (path != "/twice")
    assert api.header() == [SECRET] and not getattr(api, "tunnelled", b"")


def test_a_request_inside_a_body_is_not_swapped(box, api):
    inner = request().replace("TOKEN", "TOKEN" + " " * 100)
    talk(box, api, request(method="POST", extra="Connection: close\r\nContent-Length: 150\r\n") + inner)
    assert api.header() == [SECRET] and b"Authorization: aasm-" in api.requests[0].body


def test_tls_is_ended_only_for_bound_hosts_under_a_constrained_authority(box, api):
    script = f"""
        for host in ("svc.test", "other.test"):
            print(dict(part[0] for part in secure(host, {api.port}).getpeercert()["issuer"]))
        print(open(os.environ["NODE_EXTRA_CA_CERTS"]).read())"""
    first, second = (succeeded(box.python(script, flags=[*BOUND, "--allow-host=other.test"])) for _ in range(2))
    bound, other, authority = first.split("\n", 2)
    assert "aasm" in bound and "mock-authority" in other and bound != second.split("\n")[0]
    text = " ".join(box.host("openssl x509 -noout -text", input=authority).split())
    assert "Name Constraints: critical Permitted: DNS:svc.test Excluded: IP:0.0.0.0/0.0.0.0 IP:0:0:0:0:0:0:0:0/" in text
    assert authority.split("\n")[3] not in Path("/etc/ssl/certs/ca-certificates.crt").read_text()


@pytest.mark.parametrize("source", ["policy", "variable"])
def test_a_secrets_file_is_hidden_even_inside_a_grant(box, api, source):
    key = box.write("key", "file-dummy-77\n")
    policy = box.policy('credentials: {brokered: [{env: API_TOKEN, hosts: [svc.test], file: "${WORKDIR}/key"}]}')
    flags, env = (["--policy", policy], {}) if source == "policy" else (BOUND, {"API_TOKEN": None})
    script = f"curl -fsS {BEARER} {api.url}; cat key || mv key moved || true"
    assert box.ok(script, flags=flags, env={"API_TOKEN_FILE": str(key), **env}) == "served\n" and key.exists()
    assert api.header() == ["Bearer file-dummy-77"] and box.ok("cat key") == "file-dummy-77\n"


def test_outside_the_secret_is_in_no_command_line_environment_or_dump(box, api):
    def start(*flags):
        run = box.start(*box.command("sh", "-c", "echo; read x", flags=flags), stdin=subprocess.PIPE)
        assert run.stdout.readline()
        return run.pid, child_named(run.pid, "aa-proxy")

    def readable(pid):
        return box.bare("cat", f"/proc/{pid}/environ").returncode == 0

    secret = box.env["API_TOKEN"] = f"dummy-{box.base.name}"
    for pid in start(*BOUND):
        # The kernel dumps only a process whose memory its owner may read.
        assert not readable(pid) and not processes_with(secret)
        assert not AS_ROOT or secret.encode() not in Path(f"/proc/{pid}/environ").read_bytes()
    assert readable(start("--allow-host=svc.test", "--isolation-backend", NS)[0])


def test_if_the_broker_dies_the_placeholder_leads_nowhere(box, api):
    script = f"curl -fsS {BEARER} {api.url}; read x; curl -sm5 {BEARER} {api.url}"
    run = box.start(*box.command("sh", "-c", script, flags=BOUND), stdin=subprocess.PIPE)
    assert run.stdout.readline() == "served\n"
    os.kill(child_named(run.pid, "aa-proxy"), 9)
    wait_for(lambda: not child_named(run.pid, "aa-proxy"))
    output, errors = run.communicate("\n")
    assert (output, len(api.requests)) == ("", 1) and "degraded" in errors
