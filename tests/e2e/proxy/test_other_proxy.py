"""--proxy: a standalone aa-proxy holds the allowlist and the secrets, and the sandbox reaches nothing else."""

import pytest

from api import Api
from harness import NO_NAMESPACES, NS, SECRET, listed, succeeded
from lab import FAR, OWN, sink, web

pytestmark = [pytest.mark.usefixtures("backend"), pytest.mark.parametrize("backend", NO_NAMESPACES, indirect=True)]
BROKERED = "credentials: {brokered: [{env: API_TOKEN, hosts: [svc.test]%s}]}\nnetwork: {allowlist: [svc.test]}"


def test_only_that_proxy_is_reached_and_the_report_says_so(box, lab):
    served, direct, local = lab.serve(web), lab.serve(sink), lab.serve(sink, "127.0.0.1")
    proxy = box.start_proxy("network: {allowlist: [svc.test]}")
    script = f"curl -fs svc.test:{served.port} && ! curl -fs other.test:{served.port}"
    result, report = box.reported("sh", "-c", script, flags=proxy)
    assert (result.returncode, served.connections, report["network.mode"]) == (0, 1, "delegated")
    assert any("allowlist is delegated" in text for text in listed(report, "limitation", "detail"))
    for server, address in ((direct, FAR), (local, "127.0.0.1")):
        assert box.attempt("tcp", address, server.port, flags=[*proxy, f"--allow-host={FAR}"]).returncode != 0
        box.bare(box.probe, "tcp", address, server.port)
        assert (server.settled(), server.connections) == (b"probe", 1)


@pytest.mark.parametrize("source", ["variable", "file"])
def test_that_proxy_brokers_a_secret_that_the_run_never_has(box, lab, source):
    api = Api(box, lab)
    policy = BROKERED % (f", file: {box.write(box.outside / 'key', SECRET)}" if source == "file" else "")
    proxy = box.start_proxy(policy, env={"API_TOKEN": SECRET if source == "variable" else None})
    script = f'curl -fsS -H "Authorization: $API_TOKEN" {api.url}; env'
    flags = [*proxy, "--credential", "API_TOKEN@svc.test"]
    output = box.ok(script, flags=flags, env={"API_TOKEN": None, "SSL_CERT_FILE": None})
    assert api.header() == [SECRET] and SECRET not in output


def test_what_that_proxy_cannot_give_refuses(box, lab):
    bound = ["--credential", "API_TOKEN@svc.test"]
    assert "does not broker API_TOKEN" in box.refusal(*box.start_proxy("network: {allowlist: [svc.test]}"), *bound)
    assert "start aa-proxy there first" in box.refusal("--proxy", f"127.0.0.1:{lab.free_port()}", *bound)
    assert "no aa-proxy answers" in box.refusal("--proxy", f"127.0.0.1:{lab.serve(web, '127.0.0.1').port}", *bound)


def test_it_never_gets_past_a_mandated_allowlist(box):
    proxy = box.start_proxy("network: {allowlist: [a.test]}")
    command = box.command("true", flags=proxy)
    for rule in ("allowlist: [a.test]", "denylist: [a.test]", "ceilings: {max_egress_bytes: 1M}"):
        assert "--proxy is forbidden" in box.with_system_policy(f"network: {{{rule}}}", command).stderr
    assert "nothing shows that" in box.refusal(*proxy, "--policy", box.policy("network: {denylist: [a.test]}"))
    succeeded(box.bare(*command))
    assert "a proxy of its own" in box.refusal(*proxy, "--isolation-backend", NS)


def test_a_proxy_on_another_address_gives_the_sandbox_no_socket_to_serve_on(box, lab):
    proxy, served = box.start_proxy("network: {allowlist: [svc.test]}", OWN), lab.serve(web)
    box.ok(f"curl -fsS svc.test:{served.port}", flags=proxy)
    script = "socket.socket().listen()"
    assert "PermissionError" in box.python(script, flags=proxy).stderr
    assert box.declares(NO_NAMESPACES, "cannot listen", *proxy)
    succeeded(box.bare(*box.python_command(script)))


def test_request_rules_alone_make_that_proxy_end_tls_and_offer_its_authority(box, lab):
    api = Api(box, lab)
    address = box.start_proxy(f"network: {{http: [{{host: 'svc.test:{api.port}', paths: [/open]}}]}}")[1]
    script = f"""curl -fsS http://{address}/aasm/brokered >ca.pem
        for path in closed open; do curl -sS -x {address} --cacert ca.pem {api.url}/$path; done"""
    assert "refused GET /closed" in box.host(script) and [each.path for each in api.requests] == ["/open"]
