"""Many transfers at once through a host whose requests the proxy reads, with peers that are not ready for them."""

import textwrap

import pytest

from api import Api, Handler
from harness import on_native_too, succeeded
from http2 import CLIENT, Http2Api

BODY, LARGE = bytes(1 << 20), bytes(5 << 20)
BOUND = ["--credential=API_TOKEN@svc.test"]
RULED = ["--allow-host=svc.test", "--allow-http=* svc.test/**"]
on_ruled_and_bound = pytest.mark.parametrize("flags", [RULED, BOUND], ids=["ruled", "bound"])


class Site(Handler):
    def on_large(self):
        self.answer(LARGE)


def run(box, api, script, flags):
    python, _, prelude = box.python_command("")
    script = f"{prelude}{CLIENT}\nPORT = {api.port}\n{textwrap.dedent(script)}"
    return succeeded(box.run(python, "-c", script, flags=flags))


@on_ruled_and_bound
def test_hundreds_of_downloads_wait_for_their_readers(box, lab, flags):
    script = """
        import http.client, socket
        context, replies = ssl.create_default_context(), []
        for _ in range(256):
            connection = http.client.HTTPSConnection("svc.test", PORT, context=context, timeout=20)
            connection.connect()
            connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
            connection.request("GET", "/large")
            replies.append((connection, connection.getresponse()))
        print({(reply.status, len(reply.read())) for _, reply in replies})"""
    assert run(box, Api(box, lab, Site), script, flags) == f"{{(200, {len(LARGE)})}}\n"


def test_downloads_on_many_http2_connections_wait_for_their_readers(box, lab):
    script = """
        clients = []
        for _ in range(64):
            clients.append(Client(PORT))
            clients[-1].ask("/")
            clients[-1].flush()
        print({(status, len(body)) for status, body in (client.outcome(1) for client in clients)})"""
    api = Http2Api(box, lab, reply=lambda request: ([], BODY))
    assert run(box, api, script, BOUND) == f"{{(200, {len(BODY)})}}\n"


def test_many_streams_that_are_not_read_hold_up_no_other(box, lab):
    script = """
        client = Client(PORT)
        client.socket.settimeout(10)
        client.peer.increment_flow_control_window(1 << 30)
        for _ in range(99):
            client.ask("/")
        for _ in range(3):
            status, body = client.outcome(client.ask("/"))
            print(status, len(body))"""
    api = Http2Api(box, lab, reply=lambda request: ([], BODY))
    assert run(box, api, script, BOUND) == f"200 {len(BODY)}\n" * 3


@on_native_too
def test_uploads_that_wait_for_the_servers_limit_on_streams_hold_up_no_other(box, lab):
    api = Http2Api(box, lab, reply=lambda request: ([], b"%d\n" % len(request.body)), max_streams=2)
    box.write("upload", BODY)
    # Through CONNECT, curl 7.88 can send on a connection before its tunnel is up.
    script = f"curl -fsS -m 20 --noproxy '*' -Z -T upload '{api.url}/[1-12]'"
    assert box.ok(script, flags=BOUND).split() == [str(len(BODY))] * 12


def test_a_request_that_the_client_gives_up_after_an_early_reply_is_reset_at_the_server(box, lab):
    script = """
        client = Client(PORT)
        for _ in range(3):
            stream = client.ask("/early", method="POST", end=False)
            assert client.outcome(stream) == (413, b"")
            client.peer.reset_stream(stream, 8)
        client.socket.settimeout(10)
        print(client.outcome(client.ask("/"))[0])"""
    api = Http2Api(box, lab, max_streams=2)
    assert run(box, api, script, BOUND) == "200\n" and api.resets == 3
