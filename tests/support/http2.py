"""A mock HTTPS API that also speaks HTTP/2, and keeps every request that reaches it in either version."""

import contextlib
import email.message
import types

import h2.config
import h2.connection
import h2.events
import h2.exceptions
import h2.settings

from api import Api, Request


class Http2Api(Api):
    """Answers a request of HTTP/2 with `reply(request)`: a list of header fields, a body, and any trailers.

    Where that is None, the stream is left open. A request for /early gets a 413 before its body is read."""

    def __init__(self, box, lab, *arguments, reply=lambda request: ([], b"served\n"), max_streams=100, **options):
        super().__init__(box, lab, *arguments, **options)
        self.context.set_alpn_protocols(["h2", "http/1.1"])
        self.reply, self.streams, self.resets, self.body_bytes_sent = reply, 0, 0, 0
        self.max_streams = max_streams

    def _serve(self, connection, _):
        with self.context.wrap_socket(connection, server_side=True) as secure:
            if secure.selected_alpn_protocol() != "h2":
                return self._serve_plain(secure, _)
            with contextlib.suppress(h2.exceptions.ProtocolError):
                self.serve_http2(secure)

    def serve_http2(self, connection, _=None):
        peer = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False, header_encoding="utf-8"))
        limit = {h2.settings.SettingCodes.MAX_CONCURRENT_STREAMS: self.max_streams}
        peer.local_settings = h2.settings.Settings(client=False, initial_values=limit)
        peer.initiate_connection()
        connection.sendall(peer.data_to_send())
        receiving, sending = {}, {}
        while data := connection.recv(1 << 16):
            for event in peer.receive_data(data):
                with contextlib.suppress(h2.exceptions.StreamClosedError):
                    self._handle(peer, event, receiving, sending)
            for stream in list(sending):
                self._send(peer, stream, sending)
            connection.sendall(peer.data_to_send())

    def _handle(self, peer, event, receiving, sending):
        if isinstance(event, h2.events.RequestReceived):
            self.streams += 1
            fields = email.message.Message()
            for name, value in event.headers:
                fields[name.replace(":", "pseudo-")] = value
            receiving[event.stream_id] = types.SimpleNamespace(
                command=fields["pseudo-method"], path=fields["pseudo-path"], headers=fields, body=b""
            )
            if fields["pseudo-path"] == "/early":
                peer.send_headers(event.stream_id, [(":status", "413")], end_stream=True)
        elif isinstance(event, h2.events.DataReceived):
            receiving[event.stream_id].body += event.data
            peer.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        elif isinstance(event, h2.events.TrailersReceived):
            receiving[event.stream_id].trailers = repr(event.headers).encode()
        elif isinstance(event, h2.events.StreamReset):
            self.resets += 1
            sending.pop(event.stream_id, None)
        elif isinstance(event, h2.events.StreamEnded):
            self.requests.append(Request(receiving.pop(event.stream_id)))
            if reply := self.reply(self.requests[-1]):
                peer.send_headers(event.stream_id, [(":status", "200"), *reply[0]])
                sending[event.stream_id] = [memoryview(reply[1]), *reply[2:]]

    def _send(self, peer, stream, sending):
        body, *trailers = sending[stream]
        while size := min(len(body), peer.local_flow_control_window(stream), peer.max_outbound_frame_size):
            peer.send_data(stream, bytes(body[:size]))
            sending[stream][0] = body = body[size:]
            self.body_bytes_sent += size
        if not body:
            del sending[stream]
            peer.send_headers(stream, trailers[0], end_stream=True) if trailers else peer.end_stream(stream)


# For a script that runs inside.
CLIENT = """
import ssl, h2.connection, h2.events
class Client:
    def __init__(self, port):
        context = ssl.create_default_context()
        context.set_alpn_protocols(["h2"])
        self.socket = context.wrap_socket(dial("svc.test", port), server_hostname="svc.test")
        self.peer, self.port = h2.connection.H2Connection(), port
        self.peer.initiate_connection()
    def ask(self, path, *fields, method="GET", end=True, authority=None):
        stream = self.peer.get_next_available_stream_id()
        pseudo = {":method": method, ":scheme": "https", ":authority": authority or f"svc.test:{self.port}"}
        self.peer.send_headers(stream, [*pseudo.items(), (":path", path), *fields], end_stream=end)
        return stream
    def flush(self):
        self.socket.sendall(self.peer.data_to_send())
    def events(self):
        self.flush()
        while data := self.socket.recv(1 << 16):
            yield from self.peer.receive_data(data)
            self.flush()
    def outcome(self, stream):
        "Its status and its body, or how it was reset."
        status, body = None, b""
        for event in self.events():
            if getattr(event, "stream_id", None) != stream:
                continue
            if isinstance(event, h2.events.ResponseReceived):
                status = int(dict(event.headers)[b":status"])
            elif isinstance(event, h2.events.DataReceived):
                body += event.data
                self.peer.acknowledge_received_data(event.flow_controlled_length, stream)
            elif isinstance(event, h2.events.StreamEnded):
                return status, body
            elif isinstance(event, h2.events.StreamReset):
                return "reset", int(event.error_code)
"""
