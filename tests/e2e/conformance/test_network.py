"""Conformance: nothing leaves the sandbox but through the proxy, and only for what the policy allows."""

import errno
import re
import socket

import pytest

from harness import GUESTS, GVISOR, NAMESPACES, NATIVE, NS, REFUSED, SANDLOCK, events, listed, succeeded
from lab import FAR, FAR_OTHER, FAR_V6, OWN, PRIVATE, SILENT_V6, sink, web

pytestmark = [pytest.mark.usefixtures("backend"), pytest.mark.slow_in_guest]
MODES = {**dict.fromkeys(NAMESPACES, "transparent"), NATIVE: "mediated", SANDLOCK: "proxy_variables"}
NO_NETWORK = (errno.ENETUNREACH, errno.EACCES, errno.ECONNREFUSED)


def allow(*hosts):
    return [f"--allow-host={host}" for host in hosts]


def unlisted(box):
    """What becomes of a name that is not allowed. A client of a proxy never looks one up."""
    return "refused" if box.backend == SANDLOCK else "no such name"


def send(box, host, port, flags, **options):
    """What an echo server made of one line, and aasm's summary."""
    result = box.python("print(exchange(*sys.argv[1:], b'hello'))", host, port, flags=flags, **options)
    return succeeded(result).strip(), result.stderr


@pytest.mark.parametrize("address", [FAR, OWN, PRIVATE, "127.0.0.1"])
def test_a_connection_that_skips_the_rules_never_arrives(box, lab, origin, address):
    server = lab.serve(sink, address)
    box.attempt(*origin, "tcp", address, server.port, flags=allow(f"svc.test:{server.port}"))
    assert (server.settled(), server.connections) == (b"", 0)
    grant = ["--host-port", server.port] if address == "127.0.0.1" else allow(f"{address}:{server.port}")
    box.attempt(*origin, "tcp", address, server.port, flags=grant)
    if not server.settled() and box.declares([SANDLOCK], "only clients that honour HTTPS_PROXY", *grant):
        succeeded(box.python("exchange(*sys.argv[1:], b'probe')", address, server.port, flags=grant))
    assert (server.settled(), server.connections) == (b"probe", 1)


def test_udp_never_leaves_and_is_refused_at_once(box, lab, origin):
    with lab.socket(FAR, kind=socket.SOCK_DGRAM) as server:
        port = server.getsockname()[1]
        server.settimeout(0.2)
        box.attempt(*origin, "udp", FAR, port, flags=allow("*", FAR))
        script = """
            for _ in range(30):
                try:
                    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as client:
                        client.settimeout(5)
                        client.connect((sys.argv[1], int(sys.argv[2])))
                        client.send(b"x"), client.recv(1)
                except OSError as error:
                    print("timed out" if isinstance(error, TimeoutError) else "refused")"""
        assert succeeded(box.python(script, FAR, port, flags=allow("*", FAR))) == "refused\n" * 30
        with pytest.raises(TimeoutError):
            server.recv(10)
        box.bare(box.probe, "udp", FAR, port)
        assert server.recv(10) == b"probe"


def test_the_sandbox_can_send_no_icmp_and_change_no_route(box, lab):
    script = """
        for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
            try:
                socket.socket(socket.AF_INET, kind, socket.IPPROTO_ICMP)
            except OSError:
                print("refused")"""
    assert succeeded(box.python(script, flags=allow("*"))) == "refused\n" * 2
    routes = box.sh("ip route del default; ip route", flags=allow("*"))
    assert "RTNETLINK" in routes.stderr and (box.backend != NS or "default via 198.18.0.1" in routes.stdout)
    assert box.sh(f"ip route del {SILENT_V6}").returncode and SILENT_V6 in box.host("ip -6 route")


@pytest.mark.sample_on(GVISOR)
def test_a_denied_name_never_leaves_the_machine(box, lab):
    server = lab.serve()
    output, summary = send(box, "other.test", server.port, allow("svc.test"))
    assert (output, lab.queries, server.connections) == (unlisted(box), [], 0)
    assert re.fullmatch(r".*to allow it: --allow-host other.test(:\d+)?\n", summary)
    assert send(box, "other.test", server.port, allow("other.test")) == ("hello", "")
    assert set(lab.queries) == {"other.test"}


@pytest.mark.parametrize(
    "entry, host, reached",
    [
        ("svc.test", "SVC.Test.", True),
        ("SVC.TEST.", "svc.test", True),
        ("svc.test", "a.svc.test", False),
        ("svc.test", "notsvc.test", False),
        ("*.svc.test", "a.svc.test", True),
        ("*.svc.test", "b.a.svc.test", True),
        ("*.svc.test", "svc.test", False),
        ("*.svc.test", "notsvc.test", False),
        ("*", "svc.test", True),
        ("*", FAR, True),
        ("*:PORT", "svc.test", True),
        ("*:1", "svc.test", False),
        ("svc.test:PORT", "svc.test", True),
        ("svc.test:1", "svc.test", False),
        ("svc.test", FAR, False),
        (FAR, "svc.test", False),
        (FAR, FAR, True),
        (f"{FAR}:1", FAR, False),
        ("192.31.196.2/31:PORT", FAR, True),
        ("192.31.196.4/30", FAR, False),
        ("in-hosts-file.test", "in-hosts-file.test", True),
        ("short", "short", True),
    ],
)
def test_what_an_entry_covers(box, lab, entry, host, reached):
    server = lab.serve()
    lab.records |= {name: [FAR] for name in ("a.svc.test", "b.a.svc.test", "notsvc.test", "short.corp.test")}
    output, summary = send(box, host, server.port, allow(entry.replace("PORT", str(server.port))))
    if host == "in-hosts-file.test" and box.declares([NATIVE], "a name in /etc/hosts", *allow(host)):
        return
    assert (output == "hello", server.connections) == (reached, reached) and output != "timed out"
    if reached:
        assert summary == ""
        return
    # The flag that the summary offers does work.
    flag = summary.partition("to allow it: ")[2].split()
    assert send(box, host, server.port, flag) == ("hello", "")


def test_an_ipv6_address_can_be_allowed(box, lab):
    server = lab.serve(address=FAR_V6)
    assert send(box, FAR_V6, server.port, allow("svc.test"))[0] == "refused"
    output, summary = send(box, FAR_V6, server.port, allow("2620:4f:8000::9"))
    assert (output, server.connections) == ("refused", 0) and f"--allow-host '[{FAR_V6}]:{server.port}'" in summary
    assert send(box, FAR_V6, server.port, allow(f"[2620:4f:8000::/64]:{server.port}")) == ("hello", "")


def test_the_search_list_never_turns_an_allowed_name_into_another(box, lab):
    server = lab.serve()
    lab.records["absent.test.corp.test"] = [FAR]
    assert send(box, "absent.test", server.port, allow("absent.test"))[0] == "refused"
    assert (set(lab.queries), server.connections) == ({"absent.test"}, 0)


@pytest.mark.parametrize("proxied", [False, True], ids=["transparent", "connect"])
@pytest.mark.parametrize(
    "spelling", [FAR_OTHER, "3223307267", "0300.037.0304.03", "0xc01fc403", f"[::ffff:{FAR_OTHER}]"]
)
def test_a_grant_does_not_extend_to_another_address_however_spelt(box, lab, spelling, proxied):
    granted = lab.serve(web)
    other = lab.serve(web, FAR_OTHER, granted.port)
    script = """
        host, port, request = sys.argv[1], sys.argv[2], b"GET / HTTP/1.0\\r\\n\\r\\n"
        if sys.argv[3] == "True":
            exchange("198.18.0.1", 8899, f"CONNECT {host}:{port} HTTP/1.0\\r\\n\\r\\n".encode() + request)
        else:
            exchange(host.strip("[]"), port, request)"""
    for host in (spelling, FAR):
        succeeded(box.python(script, host, granted.port, proxied, flags=allow(f"{FAR}:{granted.port}")))
    assert (granted.connections, other.connections) == (1, 0)


@pytest.mark.parametrize("address", ["127.0.0.1", "::1", PRIVATE, OWN])
def test_a_name_that_leads_inwards_needs_its_address_named(box, lab, address):
    server = lab.serve(address=address)
    lab.records["svc.test"] = [address]
    for entry in ("svc.test", "*", "0.0.0.0/0"):
        output, summary = send(box, "svc.test", server.port, allow("svc.test", entry))
        assert (output, server.connections) == ("refused", 0) and "has to be named" in summary
    flag = summary.partition("to allow it: ")[2].replace("'", "").split()
    assert send(box, "svc.test", server.port, [*allow("svc.test"), *flag]) == ("hello", "")
    assert send(box, "svc.test", server.port, [*allow("svc.test"), f"--add-host=svc.test:{address}"]) == ("hello", "")


def test_a_guarded_address_is_passed_over_for_one_that_is_not(box, lab):
    public = lab.serve()
    private = lab.serve(address=PRIVATE, port=public.port)
    lab.records["svc.test"] = [PRIVATE, FAR]
    assert send(box, "svc.test", public.port, allow("svc.test")) == ("hello", "")
    assert (public.connections, private.connections) == (1, 0)


def test_a_tier_that_allows_everything_has_not_allowed_a_private_address(box, lab):
    server = lab.serve(address=PRIVATE)
    broad = box.policy("network: {allowlist: ['*']}", "broad.yaml")
    narrow = box.policy(f"network: {{allowlist: [{PRIVATE}]}}", "narrow.yaml")
    output, summary = send(box, PRIVATE, server.port, ["--policy", broad, "--policy", narrow])
    assert (
        (output, server.connections) == ("refused", 0) and "broad.yaml:1" in summary and "--allow-host" not in summary
    )
    assert "forbidden by" in box.refusal("--policy", broad, "--policy", narrow, *allow(PRIVATE))
    broad.write_text("network: {allowlist: ['*', 10.0.0.0/8]}")
    assert send(box, PRIVATE, server.port, ["--policy", broad, "--policy", narrow]) == ("hello", "")


@pytest.mark.parametrize(
    "entry, host",
    [
        ("svc.test", "svc.test"),
        ("'*.test'", "svc.test"),
        ("'svc.test:PORT'", "svc.test"),
        (FAR, "svc.test"),
        (FAR, FAR),
    ],
)
def test_the_denylist_outranks_the_allowlist(box, lab, entry, host):
    server = lab.serve()
    policy = box.policy(f"network: {{allowlist: ['*'], denylist: [{entry.replace('PORT', str(server.port))}]}}")
    output, summary = send(box, host, server.port, ["--policy", policy])
    assert (output != "hello", server.connections) == (True, 0)
    assert "network.denylist" in summary and "--allow-host" not in summary
    policy.write_text("network: {allowlist: ['*'], denylist: [other.test, 'svc.test:1']}")
    assert send(box, host, server.port, ["--policy", policy]) == ("hello", "")


def test_a_capability_denial_voids_the_allowlist(box, lab):
    server = lab.serve()
    policy = box.policy(f"network: {{allowlist: [{FAR}]}}\ncapabilities: {{deny: [network_outbound]}}")
    assert box.attempt("tcp", FAR, server.port, flags=["--policy", policy]).returncode in NO_NETWORK
    policy.write_text(f"network: {{allowlist: [{FAR}]}}")
    assert send(box, FAR, server.port, ["--policy", policy])[0] == "hello" and server.connections == 1


def test_only_a_refusal_raises_the_claim_to_denied(box, lab):
    server = lab.serve(web)
    resolves = box.backend != SANDLOCK
    domains = ["network_egress", "name_resolution"][: 1 + resolves]
    curl = ["curl", "-s", *["--noproxy", "*"] * resolves, f"svc.test:{server.port}"]
    report = box.reported(*curl, curl[-1], flags=allow("svc.test"))[1]
    assert events(report) == [("svc.test", "allowed")] * resolves + [(f"svc.test:{server.port}", "allowed")]
    assert (report["network.mode"], report["network.connections"]) == (MODES[box.backend], "1")
    assert int(report["network.bytes_sent"]) == len(server.settled())
    for domain in domains:
        assert (report[f"domain.{domain}.state"], report[f"domain.{domain}.claim"]) == ("prevention", "observed")

    report = box.reported(*curl, "other.test", flags=allow("svc.test:1"))[1]
    refused = [f"svc.test:{server.port}", "other.test" if resolves else "other.test:80"]
    assert events(report)[resolves:] == [(destination, "egress_allowlist") for destination in refused]
    assert listed(report, "decision", "domain") == [domains[0], domains[-1]]
    for domain in domains:
        assert report[f"domain.{domain}.claim"] == "denied_before_execution"


def test_fail_on_denial(box, lab):
    if box.cannot([SANDLOCK], "--fail-on-denial cannot see", "--fail-on-denial"):
        return
    server = lab.serve(web)

    def status(script, *flags):
        return box.sh(script, flags=["--fail-on-denial", "--read", box.probe, *flags]).returncode

    assert status(f"curl svc.test:{server.port}", *allow("svc.test")) == 0
    assert status("curl svc.test:1; true", *allow("svc.test")) == 0, "a server that is down has refused nothing"
    assert status("curl other.test; true", *allow("svc.test")) == 123
    assert status(f"curl {FAR}:{server.port}; true") == 123, "also with nothing allowed"
    assert status("curl other.test; exit 7") == 7
    assert status(f"{box.probe} syscall keyctl; true") == (0 if box.declares(GUESTS, "calls are not recorded") else 123)
    assert status(f"{box.probe} syscall io_uring_setup; true") == 0
    assert status("true", "--isolation=none") == REFUSED and server.connections == 1


def test_no_proxy_means_no_network_unless_everything_is_allowed(box, lab):
    server = lab.serve()
    result = box.attempt("tcp", FAR, server.port, flags=["--no-proxy", *allow(FAR)])
    assert result.returncode in NO_NETWORK and server.connections == 0 and "--no-proxy" in result.stderr
    shared = ["--no-proxy", "--allow-degraded=ipc", *allow("*")]
    if box.backend in GUESTS:
        assert "cannot share the host's network" in box.refusal(*shared)
        box.outcome = "refused"
        return
    output, summary = send(box, "svc.test", server.port, shared)
    assert output == "hello" and "shares the host's network" in summary
    report = box.plan(*shared)
    assert (report["network.mode"], report["domain.network_egress.state"]) == ("shared", "unmeasured")
    for rule in ("denylist: [a.test]", "ceilings: {max_egress_bytes: 1G}"):
        assert "drop --no-proxy" in box.refusal(*shared, "--policy", box.policy(f"network: {{{rule}}}"))


def test_sharing_the_network_does_not_share_abstract_sockets(box, lab, landlock_abi):
    shared = ["--no-proxy", *allow("*")]
    if box.backend in GUESTS:
        assert "cannot share the host's network" in box.refusal(*shared)
        box.outcome = "refused"
        return
    if landlock_abi < {NS: 6, NATIVE: 9, SANDLOCK: 6}[box.backend]:
        assert box.cannot([box.backend], "sockets too", *shared)
        return
    serve = "import socket, subprocess, sys; s = socket.socket(1); s.bind('\\0aasm'); s.listen(); "
    serve += "sys.exit(subprocess.call(sys.argv[1:]))"
    connect = ["/usr/bin/python3", "-c", "import socket; socket.socket(1).connect('\\0aasm')"]
    assert "PermissionError" in box.bare("/usr/bin/python3", "-c", serve, *box.command(*connect, flags=shared)).stderr
    succeeded(box.bare("/usr/bin/python3", "-c", serve, *connect))


def test_a_required_broker_cannot_be_turned_off(box, lab):
    server = lab.serve()
    policy = ["--policy", box.policy("egress: {posture: broker_required}\nnetwork: {allowlist: ['*']}")]
    assert "broker_required" in box.refusal(*policy, "--no-proxy")
    assert send(box, "svc.test", server.port, policy) == ("hello", "")


@pytest.mark.parametrize(
    "profile, host",
    [
        ("npm", "registry.npmjs.org"),
        ("pypi", "files.pythonhosted.org"),
        ("crates", "static.crates.io"),
        ("github", "raw.githubusercontent.com"),
    ],
)
def test_a_registry_profile_allows_its_hosts_on_their_port(box, lab, profile, host):
    server = lab.serve(web, port=443)
    lab.records[host] = [FAR]
    script = f"print(exchange('{host}', 443, b'GET / HTTP/1.1\\r\\nHost: {host}\\r\\n\\r\\n'))"
    assert succeeded(box.python(script, flags=["--profile", profile])).startswith("HTTP/1.1 200 OK")
    assert f"(--profile {profile} has it)" in send(box, host, 443, allow("svc.test"))[1]
    assert send(box, "svc.test", 443, ["--profile", profile])[0] == unlisted(box)
    assert "--allow-host" in send(box, host, 8443, ["--profile", profile])[1] and server.connections == 1
