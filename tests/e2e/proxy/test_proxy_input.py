"""What the proxy makes of the bytes that a client sends: the names in them, and input that is bad."""

import ssl
import textwrap
import time

import pytest

from harness import events, succeeded
from lab import FAR, echo, sink, web

ALLOWED = ["--allow-host", "svc.test"]

HELLO = """
import ssl

def hello(name, record=None):
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    try:
        context.wrap_bio(incoming, outgoing, server_hostname=name).do_handshake()
    except ssl.SSLWantReadError:
        whole = outgoing.read()
    parts = [whole[at:at + record] for at in range(5, len(whole), record)] if record else [whole[5:]]
    return b"".join(whole[:3] + struct.pack("!H", len(part)) + part for part in parts)
"""


def run(box, script, flags=ALLOWED):
    """Returns the output, and the rules of the refusals."""
    result, report = box.reported(*box.python_command(HELLO + textwrap.dedent(script)), flags=flags)
    return succeeded(result), [rule for _, rule in events(report) if rule != "allowed"]


@pytest.mark.parametrize("record", [None, 1, 100], ids=["one-record", "tiny-records", "several-records"])
@pytest.mark.parametrize("segment", [100000, 1, 61], ids=["whole", "first-byte-alone", "segments"])
def test_the_tls_name_must_be_the_one_dialled(box, lab, record, segment):
    for name, refusals in (("other.test", ["tls_name_mismatch"]), ("SVC.test", []), (None, [])):
        server = lab.serve(sink)
        script = f"""
            data, step = hello({name!r}, {record}), {segment}
            pieces = [data[:1], data[1:]] if step == 1 else [data[at:at + step] for at in range(0, len(data), step)]
            exchange("svc.test", {server.port}, *pieces)
            print(len(data))"""
        length, refused = run(box, script, [*ALLOWED, "--allow-host=other.test"])
        assert (refused, len(server.settled())) == (refusals, 0 if refusals else int(length))


def test_the_tls_name_is_checked_inside_connect_too(box, lab, certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)

    def secure(connection, server):
        with context.wrap_socket(connection, server_side=True) as inner:
            web(inner, server)

    server = lab.serve(secure)
    curl = f"curl -sk -x 198.18.0.1:8899 --connect-to ::svc.test:{server.port} https://"
    result = box.sh(f"{curl}other.test; {curl}svc.test", flags=ALLOWED)
    assert int(result.stdout) == server.port and "the TLS server name was other.test" in result.stderr


def test_an_address_does_not_lead_round_the_denylist(box, lab):
    server = lab.serve(sink)
    policy = ["--policy", box.policy("network: {allowlist: ['*'], denylist: [other.test]}")]
    script = f"""
        exchange("{FAR}", {server.port}, hello("NAME"))
        exchange("{FAR}", {server.port}, b"GET / HTTP/1.1\\r\\nHost: NAME\\r\\n\\r\\n")"""
    assert (run(box, script.replace("NAME", "other.test"), policy)[1], server.settled()) == (["egress_denylist"], b"")
    assert run(box, script.replace("NAME", "svc.test"), policy)[1] == [] and server.settled().count(b"svc.test") == 2


GOOD = b"GET / HTTP/1.1\r\nHost: svc.test\r\n\r\n"
LAST = b"GET /last HTTP/1.1\r\nHost: NAME\r\n\r\n"
POST = b"POST / HTTP/1.1\r\nHost: Svc.Test.:1\r\n"


@pytest.mark.parametrize(
    "pieces",
    [
        [LAST],
        [LAST[:1], LAST[1:7], LAST[7:19], LAST[19:]],
        [b"\r\n", LAST],
        [LAST.replace(b"GET", b"FROBNICATE")],
        [b"GET http://NAME/ HTTP/1.1\r\nHost: svc.test\r\n\r\n"],
        [GOOD, LAST],
        [GOOD + LAST],
        [POST + b"Content-Length: 4\r\n\r\nab", b"cd" + LAST],
        [POST + b"Transfer-Encoding: chunked\r\n\r\n2;x=y\r\nab\r", b"\n0\r\nA: b\r\n\r\n" + LAST],
        [POST + b"Connection: upgrade\r\nUpgrade: websocket\r\n\r\n", LAST],
    ],
    ids="first split blank-line method url second pipelined body chunked declined-upgrade".split(),
)
def test_every_request_must_be_for_the_host_dialled(box, lab, pieces):
    for name, refusals in ((b"other.test", ["http_host_mismatch"]), (b"svc.test", [])):
        server, sent = lab.serve(sink), [piece.replace(b"NAME", name) for piece in pieces]
        assert run(box, f"exchange('svc.test', {server.port}, *{sent!r})")[1] == refusals
        assert b"other.test" not in server.settled() and (refusals or server.settled() == b"".join(sent))


def test_a_body_that_looks_like_a_request_is_only_a_body(box, lab):
    server, body = lab.serve(sink), LAST.replace(b"NAME", b"other.test")
    sent = POST + b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
    assert run(box, f"exchange('svc.test', {server.port}, {sent!r})")[1] == [] and server.settled() == sent


@pytest.mark.parametrize(
    "bad",
    [
        r"b'GET / HTTP/1.1\r\nHost: svc.test\r\nHost: other.test\r\n\r\n'",
        r"b'GET / HTTP/1.1\nHost: svc.test\n\n'",
        r"b'GET / HTTP/1.1\r\nHost: svc.test\r\nX: ' + b'a' * 70000 + b'\r\n\r\n'",
        r"b'\x16\x03\x01\x00\x08\x01\x00\x00\x04junk'",
        r"b'\x16\x03\x01\x40\x00\x01\xff\xff\xff' + bytes(16380) + (b'\x16\x03\x01\x40\x00' + bytes(16384)) * 5",
    ],
    ids=["two-hosts", "bare-lf", "huge-head", "bad-hello", "huge-hello"],
)
def test_bad_input_costs_only_its_connection(box, lab, bad):
    victim, bystander = lab.serve(sink), lab.serve(echo)
    script = f"""
        kept = dial("svc.test", {bystander.port})
        print(exchange("svc.test", {victim.port}, {bad}))
        kept.send(b"alive")
        print(kept.recv(10).decode(), exchange("svc.test", {bystander.port}, b"new"))"""
    assert run(box, script) == ("refused\nalive new\n", ["malformed_input"]) and victim.settled() == b""


def test_slow_input_is_cut_off_and_an_idle_tunnel_is_not(box, lab):
    victim, bystander = lab.serve(sink), lab.serve(echo)
    script = f"""
        idle, slow = dial("svc.test", {bystander.port}), []
        idle.send(b"unfinished"), idle.recv(100)
        for host, port, start in (
            ("svc.test", {victim.port}, hello("svc.test")[:50]),
            ("svc.test", {victim.port}, b"GET / HTTP/1.1\\r\\nHost: svc"),
            ("198.18.0.1", 8899, b"CONNECT svc"),
            ("198.18.0.1", 53, b"\\0\\xff"),
        ):
            slow.append(dial(host, port))
            slow[-1].send(start)
        print(exchange("svc.test", {bystander.port}, b"meanwhile"))
        deadline = time.monotonic() + 20
        while slow and time.monotonic() < deadline:
            time.sleep(0.2)
            for connection in slow[:]:
                try:
                    connection.send(b"a")
                except OSError:
                    slow.remove(connection)
        idle.send(b"alive")
        print(len(slow), idle.recv(10).decode())"""
    output, refusals = run(box, script)
    assert (output, set(refusals), victim.settled()) == ("meanwhile\n0 alive\n", {"malformed_input"}, b"")


def test_a_stalled_server_is_not_the_clients_fault_and_does_not_keep_a_dead_one(box, lab):
    def stall(connection, server):
        time.sleep(11)
        sink(connection, server)

    uploads, abandoned, lingering, other = lab.serve(stall), lab.serve(stall), lab.serve(stall), lab.serve(echo)
    policy = box.policy("network: {allowlist: [svc.test], ceilings: {max_concurrent_connections: 8}}")
    script = f"""
        import concurrent.futures
        head = b"POST / HTTP/1.1\\r\\nHost: svc.test\\r\\nTransfer-Encoding: chunked\\r\\n\\r\\n"
        body = (b"40;%s\\r\\n%s\\r\\n" % (b"x" * 900, bytes(64))) * 20000
        pool = concurrent.futures.ThreadPoolExecutor(8)
        results = [pool.submit(exchange, "svc.test", {uploads.port}, head + body) for _ in range(6)]
        switching = dial("198.18.0.1", 8899)
        switching.sendall(b"GET http://svc.test:{lingering.port}/ HTTP/1.0\\r\\n\\r\\n"
                        b"GET http://svc.test:1/ HTTP/1.0\\r\\n\\r\\n")
        doomed = dial("svc.test", {abandoned.port})
        doomed.settimeout(1)
        try:
            doomed.sendall(bytes(100 << 20))
        except TimeoutError:
            doomed.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)), doomed.close()
        time.sleep(6)
        print(exchange("svc.test", {other.port}, b"room"), *(len(result.result()) for result in results))
        try:
            switching.recv(1)
        except ConnectionResetError:
            print("given up")"""
    output, refusals = run(box, script, ["--policy", policy])
    assert (output, refusals) == ("room 0 0 0 0 0 0\ngiven up\n", [])


def test_garbage_sent_to_dns_and_to_the_proxy_port_harms_nothing(box, lab):
    server = lab.serve(echo)
    script = f"""
        import random
        random.seed(1)
        query = bytes([0, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0]) + b"\\3s\\x1bc\\4test\\0\\0\\1\\0\\1"
        client = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        for index in range(300):
            data = bytearray(query + random.randbytes(random.choice([0, 0, 5000])))[:random.choice([7, 20, 9000])]
            data[random.randrange(len(data))] = random.randrange(256)
            client.sendto(data, ("198.18.0.1", 53))
            exchange("198.18.0.1", 53, struct.pack("!H", len(data)) + data)
            exchange("198.18.0.1", 8899, b"CONNECT " + data + b" HTTP/1.1\\r\\n\\r\\n")
        print(exchange("svc.test", {server.port}, b"alive"))"""
    result, report = box.reported(*box.python_command(script), flags=ALLOWED)
    assert (result.stdout, report["posture"], set(lab.queries)) == ("alive\n", "ready", {"svc.test"})
    assert "\x1b" not in result.stderr and "malformed_input" in dict(map(reversed, events(report)))


def test_urgent_data_does_not_stall_a_tunnel(box, lab):
    server = lab.serve(sink)
    script = f"""
        connection = dial("svc.test", {server.port})
        connection.sendall(bytes(1 << 20)), connection.send(b"!", socket.MSG_OOB), connection.sendall(bytes(1 << 20))"""
    assert run(box, script)[1] == [] and server.settled() == bytes(2 << 20)
