"""HTTP/2 and gRPC to a host whose TLS the proxy ends."""

import hashlib
import os
import textwrap

import pytest

from api import make_certificates
from harness import SECRET, events, on_native_too, succeeded
from http2 import CLIENT, Http2Api

BOUND = ["--credential", "API_TOKEN@svc.test"]
BEARER = '-H "Authorization: Bearer $API_TOKEN"'
LARGE = os.urandom(12 << 20)


def reply(request):
    if request.path == "/never":
        return None
    return [], {"/large": LARGE, "/upload": hashlib.sha256(request.body).hexdigest().encode()}.get(
        request.path, b"ok\n"
    )


@pytest.fixture
def api(box, lab):
    return Http2Api(box, lab, reply=reply)


def with_client(box, api, script, flags=BOUND):
    python, _, prelude = box.python_command("")
    script = f"{prelude}{CLIENT}\nclient = Client({api.port})\n{textwrap.dedent(script)}"
    return box.reported(python, "-c", script, flags=flags)


@on_native_too
def test_curl_gets_the_version_that_it_would_get_directly(box, api):
    script = f"for v in 2 1.1; do curl -fsS --http$v {BEARER} -o /dev/null -w '%{{http_version}} ' {api.url}; done"
    assert box.ok(script, flags=BOUND) == "2 1.1 "
    api.context.set_alpn_protocols(["http/1.1"])
    assert box.ok(script, flags=BOUND) == "1.1 1.1 "
    assert api.header() == [f"Bearer {SECRET}"] * 4


def test_bodies_larger_than_every_window_share_one_connection(box, api):
    box.write("upload", LARGE[: 3 << 20])
    downloads = " ".join(f"-o got{i} {api.url}/large" for i in range(3))
    script = f"""curl -fsS -Z {downloads} --next -T upload {api.url}/upload
        echo; sha256sum got* | cut -c-64 | uniq"""
    hashes = [hashlib.sha256(data).hexdigest() for data in (LARGE[: 3 << 20], LARGE)]
    assert box.ok(script, flags=BOUND).split() == hashes and api.server.connections == 1


def test_a_stream_that_is_not_read_holds_back_its_sender_and_no_other_stream(box, api):
    script = """
        client.peer.increment_flow_control_window(1 << 30)
        client.ask("/large")
        for _ in range(20):
            assert client.outcome(client.ask("/")) == (200, b"ok\\n")"""
    succeeded(with_client(box, api, script)[0])
    assert 65535 <= api.body_bytes_sent < 2 << 20


def test_a_refused_stream_leaves_the_others_alone(box, api):
    script = """
        print(client.outcome(client.ask("/a", ("x-api-key", "theirs")))[0])
        print(client.outcome(client.ask("/b", authority="other.test"))[0])
        stream = client.ask("/c", method="POST", end=False)
        client.peer.send_headers(stream, [("authorization", "theirs")], end_stream=True)
        print(client.outcome(stream)[0])
        stream = client.ask("/d", method="POST", end=False)
        client.peer.send_headers(stream, [("checksum", "1")], end_stream=True)
        print(client.outcome(stream)[0])"""
    result, report = with_client(box, api, script)
    assert succeeded(result).split() == ["403", "403", "reset", "200"]
    assert [request.path for request in api.requests] == ["/d"] and api.got("checksum") and not api.got("theirs")
    assert {rule for _, rule in events(report)} >= {"foreign_credential", "http_host_mismatch"}


def test_streams_are_limited(box, api):
    script = """
        client.outcome(client.ask("/"))
        print(client.peer.remote_settings.max_concurrent_streams)
        client.peer.remote_settings.max_concurrent_streams = 1000
        client.peer.remote_settings.acknowledge()
        for _ in range(300):
            client.ask("/never")
        print(next(e for e in client.events() if hasattr(e, "error_code")).error_code != 0)"""
    assert succeeded(with_client(box, api, script)[0]) == "100\nTrue\n" and api.streams <= 101


@pytest.mark.parametrize("resets, survives", [(200, True), (3000, False)])
def test_resets_are_limited(box, api, resets, survives):
    script = f"""
        try:
            for batch in range({resets // 50}):
                for _ in range(50):
                    client.peer.reset_stream(client.ask("/never"), 8)
                assert client.outcome(client.ask("/"))[0] == 200
            print("survived")
        except Exception:
            pass"""
    assert (succeeded(with_client(box, api, script)[0]) == "survived\n") == survives and api.resets <= 1100


def test_a_head_that_expands_past_the_limit_is_refused(box, api):
    script = """
        print(client.outcome(client.ask("/", *[("x-pad", "a" * 3000)] * 20))[0])
        print(client.outcome(client.ask("/", *[("x-pad", "a" * 3000)] * 30))[0])"""
    result, _ = with_client(box, api, script)
    assert succeeded(result).split() == ["200", "reset"] and "larger than 64 KiB" in result.stderr
    assert len(api.requests) == 1


GRPC_SERVER = """
import concurrent.futures, grpc, sys
def chat(requests, context):
    token = dict(context.invocation_metadata())["authorization"]
    print(token, flush=True)
    context.set_trailing_metadata([("seen", token)])
    for request in requests:
        yield request.upper() + token.encode()
def fail(request, context):
    context.abort(grpc.StatusCode.NOT_FOUND, "no " + dict(context.invocation_metadata())["authorization"])
methods = {"Chat": grpc.stream_stream_rpc_method_handler(chat), "Fail": grpc.unary_unary_rpc_method_handler(fail)}
server = grpc.server(concurrent.futures.ThreadPoolExecutor(2), compression=grpc.Compression[sys.argv[3]])
server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("t", methods)])
pem = open(sys.argv[1], "rb").read()
server.add_secure_port(f"127.0.0.1:{sys.argv[2]}", grpc.ssl_server_credentials([(pem, pem)]))
server.start()
server.wait_for_termination()
"""

GRPC_CLIENT = """
import grpc, os, queue, sys
channel = grpc.secure_channel(f"svc.test:{sys.argv[1]}", grpc.ssl_channel_credentials())
options = {"timeout": 20, "metadata": [("authorization", "Bearer " + os.environ["API_TOKEN"])]}
turns = queue.Queue()
call = channel.stream_stream("/t/Chat")(iter(turns.get, None), **options)
for word in (b"one ", b"x" * (2 << 20) + b" two "):
    turns.put(word)
    print(next(call)[-28:].lstrip(b"X ").decode())
turns.put(None)
print(list(call), call.code().name, dict(call.trailing_metadata())["seen"])
try:
    channel.unary_unary("/t/Fail")(b"", **options)
except grpc.RpcError as error:
    print(error.code().name, error.details())
"""


@on_native_too
@pytest.mark.parametrize("compression", ["NoCompression", "Gzip"])
def test_a_grpc_stream_goes_both_ways_with_a_brokered_token(box, lab, compression):
    pki, port = make_certificates(box, "DNS:svc.test"), lab.free_port()
    lab.daemon(box, port, "/usr/bin/python3", "-c", GRPC_SERVER, pki / "server.pem", port, compression)
    server = box.started[-1]
    flags = [f"--credential=API_TOKEN@svc.test:{port}", "--add-host=svc.test:127.0.0.1"]
    result = box.run("/usr/bin/python3", "-c", GRPC_CLIENT, port, flags=flags, env={"SSL_CERT_FILE": pki / "ca.pem"})
    masked = "Bearer " + "*" * len(SECRET)
    assert succeeded(result).splitlines() == [
        f"ONE {masked}",
        f"TWO {masked}",
        f"[] OK {masked}",
        f"NOT_FOUND no {masked}",
    ]
    assert server.stdout.readline() == f"Bearer {SECRET}\n"
