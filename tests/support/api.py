"""A mock HTTPS API, which keeps every request that reaches it."""

import base64
import contextlib
import hashlib
import http.server
import ssl

from lab import FAR

NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"


def make_certificates(box, names):
    """An authority, ca.pem, and server.pem with its key; in a directory that no run is granted."""
    directory = box.mkdir(box.base / "pki")
    box.host(
        f"""cd {directory}; exec 2>/dev/null
        openssl req -x509 {NEW_KEY} -subj /CN=mock-authority -addext keyUsage=keyCertSign -keyout ca.key -out ca.pem
        openssl req -x509 {NEW_KEY} -subj /CN=mock -CA ca.pem -CAkey ca.key -keyout server.key -out server.pem \\
            -addext basicConstraints=CA:FALSE -addext subjectAltName={names}; cat server.key >>server.pem"""
    )
    return directory


class Handler(http.server.BaseHTTPRequestHandler):
    """Answers by the method that is named like the path's first part, or else with "served"."""

    protocol_version = "HTTP/1.1"

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self.serve
        raise AttributeError(name)

    def log_message(self, *_):
        pass

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline().split(b";")[0], 16):
            body += self.rfile.read(size + 2)[:-2]
        self.trailers = b"".join(iter(self.rfile.readline, b"\r\n"))
        return body

    def serve(self):
        self.body = self.read_body()
        self.server.requests.append(Request(self))
        getattr(self, "on_" + self.path.split("/")[1].split("?")[0], self.answer)()

    def answer(self, body=b"served\n", status=200, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def switch(self):
        key = (self.headers["Sec-WebSocket-Key"] or "") + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.send_response(101)
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(hashlib.sha1(key.encode()).digest()).decode())
        self.send_header("Connection", "Upgrade")
        self.send_header("Upgrade", "websocket")
        self.end_headers()
        self.close_connection = True


class Request:
    def __init__(self, handler):
        self.method, self.path, self.headers, self.body = handler.command, handler.path, handler.headers, handler.body
        self.whole = f"{self.path}\n{self.headers}".encode() + self.body + getattr(handler, "trailers", b"")


class Api:
    def __init__(self, box, lab, handler=Handler, names="DNS:svc.test,DNS:other.test", address=FAR, port=0):
        self.pki = make_certificates(box, names)
        self.handler, self.requests = handler, []
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(self.pki / "server.pem")
        self.context.set_alpn_protocols(["http/1.1"])
        self.server = lab.serve(self._serve, address, port)
        self.port, self.plain_port = self.server.port, lab.serve(self._serve_plain, address).port
        self.url = f"https://svc.test:{self.port}"
        box.env["SSL_CERT_FILE"] = str(self.pki / "ca.pem")

    def _serve(self, connection, _):
        with self.context.wrap_socket(connection, server_side=True) as secure:
            self._serve_plain(secure, _)

    def _serve_plain(self, connection, _):
        with contextlib.suppress(ValueError):
            self.handler(connection, None, self)

    def header(self, name="Authorization"):
        return [request.headers[name] for request in self.requests]

    def got(self, text):
        return any(text.encode() in request.whole for request in self.requests)
