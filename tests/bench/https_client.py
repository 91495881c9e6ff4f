"""https_client.py ADDRESS PORT KEY MEBIBYTES: the client of brokering.py."""

import socket
import ssl
import statistics
import sys
import time

REQUESTS = 2000
MIB = 1 << 20


def client(address: str, port: str, key: str, mebibytes: str) -> None:
    """Prints the median milliseconds of a request, and then waits for the end of its input."""
    plain = socket.create_connection((address, int(port)))
    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection, times = ssl.create_default_context().wrap_socket(plain, server_hostname="load.test"), []
    head = (
        f"PUT / HTTP/1.1\r\nHost: load.test\r\nAuthorization: {key}\r\nContent-Length: {int(mebibytes) * MIB}\r\n\r\n"
    )
    for _ in range(1 if int(mebibytes) else REQUESTS):
        started = time.perf_counter()
        connection.sendall(head.encode())
        for _ in range(int(mebibytes)):
            connection.sendall(bytes(MIB))
        if not connection.recv(1000).startswith(b"HTTP/1.1 200"):
            sys.exit("the key did not arrive")
        times.append(time.perf_counter() - started)
    print(statistics.median(times) * 1000, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    client(*sys.argv[1:])
