"""Behind a corporate proxy, and aa-proxy as a service of its own."""

import base64
import json
import re

import pytest

from harness import SECRET, listed, succeeded
from lab import FAR, PRIVATE, read_all, read_head, sink, web
from proxy_memory import kibibytes, sanitized

ALLOWED = ["--allow-host", "svc.test"]


@pytest.fixture
def tinyproxy(box, lab, needs):
    needs("tinyproxy")

    def start(settings=""):
        port, log = lab.free_port(), box.base / "tinyproxy.log"
        config = f'Listen 127.0.0.1\nPort {port}\nLogFile "{log}"\nLogLevel Connect\n{settings}\n'
        lab.daemon(box, port, "tinyproxy", "-d", "-c", box.write(box.base / "tinyproxy.conf", config))
        return port, log

    return start


def test_allowed_hosts_go_through_it_and_denied_names_never_reach_it(box, lab, tinyproxy):
    server, (port, log) = lab.serve(web), tinyproxy(f"BasicAuth user {SECRET}")
    env = {"HTTPS_PROXY": f"http://user:{SECRET}@127.0.0.1:{port}/"}
    script = f"curl -s svc.test:{server.port} other.test:{server.port}; env; cat /proc/*/environ /proc/*/cmdline"
    result, report = box.reported("sh", "-c", script, flags=[*ALLOWED, "--env", "HTTPS_*"], env=env)
    assert int(result.stdout.split()[0]) == server.port and f"CONNECT svc.test:{server.port}" in log.read_text()
    assert "other.test" not in log.read_text() and "other.test" not in lab.queries
    assert SECRET not in result.stdout + result.stderr + str(report) and b"Proxy" not in server.settled()
    assert "HTTPS_PROXY" in listed(report, "credential.removed")
    assert any("address check is delegated" in text for text in listed(report, "limitation", "detail"))

    wrong = box.run(
        "curl", "-si", f"svc.test:{server.port}", flags=ALLOWED, env={"https_proxy": f"a:b@localhost:{port}"}
    )
    assert wrong.stdout == "" and "the right user and password" in wrong.stderr and server.connections == 1


def test_the_password_stays_out_of_a_sandbox_with_no_network(box):
    env = {"HTTPS_PROXY": f"http://u:{SECRET}@proxy.test:1", "NO_PROXY": "a.test"}
    output = box.ok("env", flags=["--env=HTTPS_PROXY", "--env=NO_PROXY"], env=env)
    assert SECRET not in output and "NO_PROXY=a.test" in output


def test_squid_which_allows_connect_only_to_443(box, lab, needs):
    needs("squid")
    plain, secure, port, log = lab.serve(web, port=80), lab.serve(web, port=443), lab.free_port(), box.base / "log"
    config = f"""http_port 127.0.0.1:{port}\npid_filename none\ncache_log /dev/null\naccess_log stdio:{log}
        cache deny all\npinger_enable off\nvisible_hostname squid.test\nnetdb_filename none\nacl tls port 443
        http_access deny CONNECT !tls\nhttp_access allow all\n"""
    lab.daemon(box, port, "/usr/sbin/squid", "-N", "-f", box.write(box.base / "squid.conf", config))
    env = {"HTTPS_PROXY": f"http://127.0.0.1:{port}"}
    result = box.sh("curl -s svc.test/a svc.test/b svc.test:443 svc.test:22", flags=ALLOWED, env=env)
    assert (
        result.stdout.split() == ["80", "80", "443"]
        and f"the proxy at 127.0.0.1:{port}: it answered 403" in result.stderr
    )
    assert plain.received.count(b"squid.test") == 2 and b"squid.test" not in secure.received


def test_the_sandbox_cannot_speak_to_the_upstream_proxy_itself(box, lab):
    corporate = lab.serve(sink, "127.0.0.1")
    upgrade = b"GET / HTTP/1.1\r\nHost: svc.test\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n"
    script = f"""
        for start in (b"", {upgrade!r}):
            for line in (b"CONNECT other.test:1", b"GET http://other.test/", b"\\0GET http://other.test/"):
                exchange("svc.test", 80, start, line + b" HTTP/1.1\\r\\nHost: svc.test\\r\\n\\r\\n")"""
    succeeded(box.python(script, flags=ALLOWED, env={"http_proxy": f"127.0.0.1:{corporate.port}"}))
    assert corporate.settled().count(b"GET http://svc.test:80/ ") == 3 and b"other.test" not in corporate.settled()


def test_the_password_is_decoded_and_a_greeting_behind_the_reply_is_kept(box, lab):
    def tunnel(connection, server):
        server.received += read_head(connection)
        connection.sendall(b"HTTP/1.1 200 OK\r\nX: y\r\n\r\n220 ready")

    corporate = lab.serve(tunnel, PRIVATE)
    lab.records["proxy.corp.test"] = [PRIVATE]
    env = {"HTTPS_PROXY": f"http://DOM%5Cu:p%40s@s:@proxy.corp.test:{corporate.port}"}
    assert succeeded(box.python("print(exchange('svc.test', 80))", flags=ALLOWED, env=env)) == "220 ready\n"
    assert b"Basic " + base64.b64encode(b"DOM\\u:p@s@s:") + b"\r\n" in corporate.received
    assert "svc.test" not in lab.queries


@pytest.mark.parametrize(
    "exempt, direct", [("svc.test", True), ("x, .test", True), ("*", True), ("vc.test,svc.test:1,<local>", False)]
)
def test_no_proxy_names_what_is_dialled_directly(box, lab, exempt, direct):
    server, corporate = lab.serve(), lab.serve(lambda *_: None, "127.0.0.1")
    env = {"HTTPS_PROXY": f"http://127.0.0.1:{corporate.port}", "NO_PROXY": exempt}
    box.python(f"exchange('svc.test', {server.port})", flags=ALLOWED, env=env)
    assert (server.connections, corporate.connections) == (direct, not direct)


def test_what_is_known_of_an_address_is_still_checked(box, lab):
    corporate = lab.serve(lambda connection, server: server.received.extend(read_head(connection)), "127.0.0.1")
    local = lab.serve(address="127.0.0.1")
    script = f"for host in ('{PRIVATE}', 'pinned.test', 'local.test'): exchange(host, {local.port})"
    flags = ["--allow-host=*", f"--add-host=pinned.test:{FAR}", "--add-host=local.test:127.0.0.1"]
    box.python(script, flags=flags, env={"HTTPS_PROXY": f"127.0.0.1:{corporate.port}"})
    assert corporate.settled().startswith(f"CONNECT {FAR}:".encode())
    assert (corporate.connections, local.connections) == (1, 1)


@pytest.mark.parametrize("url", [f"socks5://u:{SECRET}@127.0.0.1:1", f"http://u:{SECRET}@", f"http://u:{SECRET}"])
def test_a_proxy_that_cannot_be_used_refuses_and_is_not_quoted(box, url):
    message = box.refusal(*ALLOWED, env={"HTTPS_PROXY": url})
    assert "$HTTPS_PROXY" in message and SECRET not in message
    assert box.ok("echo ran", env={"HTTPS_PROXY": url}) == "ran\n"


@pytest.fixture
def standalone(box, lab):
    policy = box.policy("include: [workspace]\nnetwork: {allowlist: [svc.test, alias.test, inward.test]}")
    lab.records |= {"alias.test": [FAR], "inward.test": [PRIVATE]}
    # The lab's own sockets are root's, if the tests are.
    process = box.start(box.prefix / "bin/aa-proxy", "--policy", policy, "--listen", "0", "--allow-user=root")
    line = process.stderr.readline()
    assert line.startswith("aa-proxy: listening on 127.0.0.1:")
    return process, int(line.rpartition(":")[2])


def test_standalone_serves_connect_and_plain_http_and_logs_each_decision(box, lab, standalone):
    server, (process, port) = lab.serve(web), standalone
    curl = f"curl -so /dev/null -w '%{{http_connect}}/%{{http_code}} ' -x 127.0.0.1:{port}"
    targets = [f"svc.test:{server.port}", f"other.test:{server.port}", f"inward.test:{server.port}", "svc.test:1"]
    output = box.bare("sh", "-c", ";".join(f"{curl} {to}; {curl} -p {to}" for to in targets)).stdout
    assert output.split() == "000/200 200/200 000/403 403/000 000/403 403/000 000/502 502/000".split()
    process.terminate()
    log = [json.loads(line) for line in process.communicate()[0].splitlines()]
    assert process.returncode == 0 and [(line["destination"], line["verdict"]) for line in log[::2]] == list(
        zip(targets, ["allowed", "refused", "refused", "failed"])
    )


def test_one_plain_connection_can_serve_several_hosts_each_checked(lab, standalone):
    first, second = lab.serve(web), lab.serve(web)
    hosts = [f"svc.test:{first.port}"] * 2 + [f"alias.test:{second.port}", f"other.test:{first.port}"]
    with lab.connect(standalone[1]) as connection:
        for host in hosts:
            connection.sendall(
                f"GET http://{host}/a%2fb?c HTTP/1.1\r\nHost: {host}\r\nProxy-Authorization: x\r\n\r\n".encode()
            )
        answers = read_all(connection).decode().split("HTTP/1.1 ")[1:]
    assert [answer.split()[-1] for answer in answers[:3]] == [str(first.port)] * 2 + [str(second.port)]
    assert answers[3].startswith("403") and (first.connections, second.connections) == (1, 1)
    assert first.settled() == f"GET /a%2fb?c HTTP/1.1\r\nHost: {hosts[0]}\r\n\r\n".encode() * 2


@pytest.mark.parametrize(
    "request_, status",
    [
        ("GET / HTTP/1.1\r\nHost: svc.test", 400),
        ("GET https://svc.test/ HTTP/1.1\r\nHost: svc.test", 400),
        ("GET http://svc.test@other.test/ HTTP/1.1\r\nHost: svc.test", 400),
        ("CONNECT svc.test HTTP/1.1", 400),
        ("CONNECT 2130706433:80 HTTP/1.1", 400),
        ("GET http://svc.test/ HTTP/1.1\r\nHost: other.test", 403),
    ],
)
def test_a_bad_proxy_request_is_answered_and_dials_nothing(lab, standalone, request_, status):
    with lab.connect(standalone[1]) as connection:
        connection.sendall(f"{request_}\r\n\r\n".encode())
        assert read_head(connection).startswith(b"HTTP/1.1 %d" % status) and lab.queries == []


def test_a_log_that_nobody_reads_does_not_stop_the_proxy(lab, standalone):
    process, port = standalone

    def refused():
        with lab.connect(port) as connection:
            connection.sendall(b"CONNECT other.test:1 HTTP/1.0\r\n\r\n")
            return read_head(connection).startswith(b"HTTP/1.1 403")

    assert all(refused() for _ in range(700))
    kept = process.stdout.buffer.read1(1 << 20).count(b"\n")
    assert refused() and json.loads(process.stdout.buffer.readline())["lost_before"] == 700 - kept > 0


def logged_refusal(lab, standalone):
    process, port = standalone
    with lab.connect(port) as connection:
        connection.sendall(b"GET https://svc.test/ HTTP/1.0\r\n\r\n")
        return process.stdout.readline()


def test_a_log_line_is_compact_and_keeps_its_keys_in_order(lab, standalone):
    assert re.sub(r"^{\"ts_ms\":\d{13},", "", logged_refusal(lab, standalone)) == (
        '"subject":"connection","destination":"","verdict":"refused","rule":"malformed_input",'
        '"detail":"its HTTP request is not for an http:// URL; anything else needs CONNECT","lost_before":0}\n'
    )


def test_logging_does_not_make_the_proxy_grow(box, lab, standalone):
    if sanitized(box):
        pytest.skip("AddressSanitizer holds on to what is freed")
    sizes = []
    for requests in (10, 1000):
        assert all(logged_refusal(lab, standalone) for _ in range(requests))
        sizes.append(kibibytes(standalone[0].pid, "RssAnon"))
    assert sizes[1] - sizes[0] < 128


@pytest.mark.parametrize(
    "arguments, policy, status, message",
    [
        ([], None, 2, "--policy FILE"),
        (["--listen", "example.test:1"], "network: {}", 2, "127.0.0.1:8899"),
        (["--frobnicate"], None, 2, "--help"),
        ([], "network: {alowlist: []}", 1, "policy.yaml:1:11"),
        ([], "credentials: {brokered: [{env: A, hosts: [a.test]}]}", 1, "A is not set"),
        (["--listen", "127.0.0.1:TAKEN"], "network: {}", 1, "Address already in use"),
    ],
)
def test_standalone_explains_what_it_cannot_do(box, lab, arguments, policy, status, message):
    taken = str(lab.serve(address="127.0.0.1").port)
    arguments = [word.replace("TAKEN", taken) for word in arguments] + (
        ["--policy", box.policy(policy)] if policy else []
    )
    result = box.bare(box.prefix / "bin/aa-proxy", *arguments)
    assert result.returncode == status and message in result.stderr
