"""--proxy: a standalone aa-proxy holds the allowlist and the secrets, and the tree reaches nothing else."""

import pytest

from api import Api
from harness import IN_PLACE, NS, SECRET, listed, succeeded
from lab import FAR, sink, web

pytestmark = [pytest.mark.usefixtures("backend"), pytest.mark.parametrize("backend", IN_PLACE, indirect=True)]
BROKERED = "credentials: {brokered: [{env: API_TOKEN, hosts: [svc.test]%s}]}\nnetwork: {allowlist: [svc.test]}"


def start_proxy(box, policy, listen="127.0.0.1", **options):
    arguments = ["--policy", box.policy(policy, "proxy.yaml"), "--listen", f"{listen}:0"]
    process = box.start(box.prefix / "bin/aa-proxy", *arguments, **options)
    line = next(line for line in process.stderr if "warning" not in line)
    assert "listening on" in line, line
    return ["--proxy", line.split()[-1]]


def test_only_that_proxy_is_reached_and_the_report_says_so(box, lab):
    served, direct, local = lab.serve(web), lab.serve(sink), lab.serve(sink, "127.0.0.1")
    proxy = start_proxy(box, "network: {allowlist: [svc.test]}")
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
    proxy = start_proxy(box, policy, env={"API_TOKEN": SECRET if source == "variable" else None})
    script = f'curl -fsS -H "Authorization: $API_TOKEN" {api.url}; env'
    flags = [*proxy, "--credential", "API_TOKEN@svc.test"]
    output = box.ok(script, flags=flags, env={"API_TOKEN": None, "SSL_CERT_FILE": None})
    assert api.header() == [SECRET] and SECRET not in output


def test_what_that_proxy_cannot_give_refuses(box, lab):
    bound = ["--credential", "API_TOKEN@svc.test"]
    assert "does not broker API_TOKEN" in box.refusal(*start_proxy(box, "network: {allowlist: [svc.test]}"), *bound)
    assert "start aa-proxy there first" in box.refusal("--proxy", f"127.0.0.1:{lab.free_port()}", *bound)
    assert "does not answer as aa-proxy" in box.refusal(
        "--proxy", f"127.0.0.1:{lab.serve(web, '127.0.0.1').port}", *bound
    )


def test_it_never_gets_past_a_mandated_allowlist(box):
    command = box.command("true", flags=["--proxy", "127.0.0.1:1"])
    assert "--proxy is forbidden" in box.with_system_policy("network: {allowlist: [a.test]}", command).stderr
    succeeded(box.bare(*command))
    assert "a proxy of its own" in box.refusal("--proxy", "127.0.0.1:1", "--isolation-backend", NS)
