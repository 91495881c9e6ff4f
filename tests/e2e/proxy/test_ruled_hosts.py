"""A host that has rules gets only the requests that they allow, whichever way they come."""

import json
import shlex

import pytest

from harness import SECRET, events, listed, on_native_too, succeeded
from http2 import Http2Api

RULE = "--allow-http=GET svc.test/ok/**"
STATUS = "curl -sS -o reply -w '%{http_code} '"
WAYS = {
    "HTTP/1.1": "--http1.1 https://svc.test:{port}",
    "HTTP/2": "--http2 https://svc.test:{port}",
    "CONNECT": "-x 198.18.0.1:8899 https://svc.test:{port}",
    "plain": "http://svc.test:{plain_port}",
    "plain, by proxy": "-x 198.18.0.1:8899 http://svc.test:{plain_port}",
    "plain, offering h2c": "--http2 http://svc.test:{plain_port}",
    "plain HTTP/2": "--noproxy '*' --http2-prior-knowledge http://svc.test:{h2c_port}",
}
ATTEMPTS = [
    "/no",
    "/ok/a -d project",
    "/ok/../no --path-as-is",
    "/ok/%2e%2e/no",
    "/ok/..%2fno",
    "/ok/a -H 'X-HTTP-Method-Override: PUT'",
    "/ok/a?_method=PUT",
]


@pytest.fixture
def api(box, lab):
    made = Http2Api(box, lab)
    made.h2c_port = lab.serve(made.serve_http2).port
    made.rules = [f"--allow-http=GET svc.test:{port}/ok/**" for port in (made.port, made.plain_port, made.h2c_port)]
    return made


def received(api):
    return [f"{request.method} {request.path}" for request in api.requests]


@on_native_too
@pytest.mark.parametrize("way", WAYS)
def test_only_the_allowed_request_arrives(box, api, way):
    start = WAYS[way].format(**vars(api))
    script = "\n".join(f"{STATUS} {start}{rest}" for rest in ["/ok/@scope%2fname?q=1", *ATTEMPTS])
    assert box.ok(script, flags=api.rules) == "200 " + "403 " * len(ATTEMPTS)
    assert received(api) == ["GET /ok/@scope%2fname?q=1"] and not api.got("h2c")
    assert box.ok(script, flags=["--allow-host=svc.test", "--env=SSL_CERT_FILE", f"--read={api.pki}/ca.pem"]) == (
        "200 " * (1 + len(ATTEMPTS))
    )


@pytest.mark.parametrize("allow", ["--allow-host=svc.test", "--allow-host=*", "--credential=API_TOKEN@svc.test"])
def test_a_rule_outranks_a_plain_allow(box, api, allow):
    script = f'for path in ok no; do {STATUS} -H "Authorization: $API_TOKEN" {api.url}/$path; done'
    assert box.ok(script, flags=[allow, RULE]) == "200 403 "
    assert received(api) == ["GET /ok"] and api.got(SECRET) == ("credential" in allow)


def test_the_hosts_address_is_no_way_round(box, lab, api):
    address = lab.records["svc.test"][0]
    script = f"""for url in {api.url} http://svc.test:{api.plain_port}; do
        curl -ks --connect-to ::{address} $url/no || echo refused; done
        curl -ks https://{address}:{api.port}/by-address"""
    assert box.ok(script, flags=["--allow-host=*", RULE]) == "refused\nrefused\nserved\n"
    assert received(api) == ["GET /by-address"]


def test_plain_http2_works_if_the_server_speaks_first(box, api):
    script = f"""import time, h2.connection
server, peer = dial("svc.test", {api.h2c_port}), h2.connection.H2Connection()
time.sleep(0.2)
peer.initiate_connection()
peer.send_headers(1, [(":method", "GET"), (":scheme", "http"), (":authority", "svc.test:{api.h2c_port}"),
                      (":path", "/ok/a")], end_stream=True)
server.sendall(peer.data_to_send())
while data := server.recv(1 << 16):
    if bodies := [event.data for event in peer.receive_data(data) if hasattr(event, "data")]:
        print(bodies[0].decode(), end="")
        break"""
    python, _, prelude = box.python_command("")
    assert succeeded(box.run(python, "-c", prelude + script, flags=api.rules)) == "served\n"


def test_no_other_protocol_passes(box, lab, api):
    server = lab.serve()
    script = f"print(repr(exchange('svc.test', {server.port}, b'SSH-2.0-x\\r\\n')))"
    assert "SSH" not in succeeded(box.python(script, flags=["--allow-host=svc.test", RULE])) and server.settled() == b""
    only_one_port = ["--allow-host=svc.test", f"--allow-http=GET svc.test:{api.port}/"]
    assert "SSH" in succeeded(box.python(script, flags=only_one_port))


def test_an_upgrade_needs_a_rule_for_every_method(box, api):
    script = f"{STATUS} --http1.1 -H 'Connection: upgrade' -H 'Upgrade: websocket' {api.url}/ok"
    assert box.ok(script, flags=api.rules) == "403 " and not api.requests
    assert box.ok(script, flags=[f"--allow-http=* svc.test:{api.port}/ok"]) == "200 " and api.header("Upgrade") == [
        "websocket"
    ]


def test_a_refused_request_does_not_end_the_connection_or_hide_the_next(box, api):
    script = f"""
        hidden = b"GET /hidden HTTP/1.1\\r\\nHost: svc.test\\r\\n\\r\\n".replace(b"hidden", b"ok/hidden")
        connection = secure("svc.test", {api.port})
        connection.sendall(b"POST /ok HTTP/1.1\\r\\nHost: svc.test\\r\\nContent-Length: %d\\r\\n\\r\\n" % len(hidden))
        connection.sendall(hidden + b"GET /ok/next HTTP/1.1\\r\\nHost: svc.test\\r\\nConnection: close\\r\\n\\r\\n")
        print([line[9:12].decode() for line in read_all(connection).split(b"\\n") if line.startswith(b"HTTP/")])"""
    assert succeeded(box.python(script, flags=api.rules)) == "['403', '200']\n"
    assert received(api) == ["GET /ok/next"]


@pytest.mark.parametrize("version", ["1.1", "2"])
def test_a_refusal_names_the_rule_and_a_flag_that_works(box, api, version):
    box.write("upload", bytes(8 << 20))
    command = ["sh", "-c", f"{STATUS} --http{version} -H Expect: -T upload '{api.url}/files/a%20b?private=query'"]
    result, report = box.reported(*command, flags=api.rules)
    body, flag = (box.project / "reply").read_text(), f"--allow-http 'PUT svc.test:{api.port}/files/a%20b'"
    assert succeeded(result) == "403 " and not api.requests
    assert "the command line" in body and flag in body and flag in result.stderr
    assert (f"svc.test:{api.port}", "http_rule") in events(report)
    assert "PUT /files/a%20b" in [value for key, value in report.items() if key.endswith(".request")]
    explained = succeeded(box.bare(box.aasm, "explain"))
    assert "Requests that no rule allows" in explained and "PUT /files/a%20b" in explained and flag in explained
    assert "private=query" not in body + explained + result.stderr + json.dumps(
        listed(report, "network.event", "detail")
    )
    assert succeeded(box.run(*command, flags=[*api.rules, *shlex.split(flag)])) == "200 "
