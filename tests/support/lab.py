"""Two hosts of the tests' own, in network namespaces with no route out: one runs aasm, and one is far away."""

import contextlib
import json
import os
import select
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time

from harness import AS_ROOT, DROP, GID, UID, wait_for

# These count as public. They are of AS112, which only absorbs stray DNS queries.
OWN, FAR, FAR_OTHER, FAR_V6 = "192.31.196.1", "192.31.196.2", "192.31.196.3", "2620:4f:8000::2"
# The far host has these too. It has no route to answer the first by, and there is none to the second.
SILENT_V6, UNROUTED_V6 = "2620:4f:8000:1::1", "2620:4f:8000:2::1"
PRIVATE = "10.20.0.7"
NAME_SERVER = "127.0.0.53"

SET_UP = f"""
PATH=$PATH:/usr/sbin:/sbin
ip link set lo up; ip link add near type veth peer name far netns $0; ip link set near up
ip addr add {OWN}/24 dev near; ip addr add 10.20.0.1/16 dev near; ip addr add 2620:4f:8000::1/64 dev near nodad
ip addr add 2620:4f:8000:1::9/128 dev near nodad; ip route add {SILENT_V6} via {FAR_V6}
nsenter --net=$0 sh -ec 'ip link set lo up; ip link set far up; ip addr add {FAR}/24 dev far
    ip addr add {FAR_OTHER}/24 dev far; ip addr add {PRIVATE}/16 dev far; ip addr add {FAR_V6}/64 dev far nodad
    ip addr add {SILENT_V6}/128 dev far nodad; ip addr add {UNROUTED_V6}/128 dev far nodad
    ip ntable change name ndisc_cache dev far retrans 20'
ip ntable change name ndisc_cache dev near retrans 20
mount -t overlay -o ro,lowerdir=$1:/etc none /etc; mount -t tmpfs none /dev/shm
"""

# Stays in the namespaces, and makes sockets there for the tests. Only a second thread moves between the hosts,
# because nsenter joins whichever one the first thread is on at that moment.
SOCKET_SERVER = """
import ctypes, json, os, socket, subprocess, sys, threading
libc, NET = ctypes.CDLL(None), 0x40000000
channel, near = socket.socket(fileno=0), os.open("/proc/self/ns/net", os.O_RDONLY)
assert libc.unshare(NET) == 0
far = os.open("/proc/self/ns/net", os.O_RDONLY)
assert libc.setns(near, NET) == 0
subprocess.run(["sh", "-ec", sys.argv[1], f"/proc/{os.getpid()}/fd/{far}", sys.argv[2]], check=True)
channel.send(b"ready")
def make_sockets():
    while request := channel.recv(1000):
        is_far, family, kind, address = json.loads(request)
        assert libc.setns(far if is_far else near, NET) == 0
        with socket.socket(family, kind) as made:
            made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            if address:
                made.bind(tuple(address))
            socket.send_fds(channel, [b"socket"], [made.fileno()])
threading.Thread(target=make_sockets).start()
"""


def family_of(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(1 << 20), b""))


def read_head(connection):
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
        head += byte
    return head


def echo(connection, server):
    while data := connection.recv(1 << 20):
        server.received += data
        connection.sendall(data)


def web(connection, server):
    """Answers each request with the port that it came to."""
    while head := read_head(connection):
        server.received += head
        if head.endswith(b"\r\n\r\n"):
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\n%5d\n" % server.port)


def sink(connection, server):
    while data := connection.recv(1 << 20):
        server.received += data


class Server:
    """Runs `handler` in a thread for each connection."""

    def __init__(self, listener, handler):
        self.listener, self.port = listener, listener.getsockname()[1]
        self.received, self.connections, self.finished = bytearray(), 0, 0
        listener.listen(1024)
        threading.Thread(target=self._accept, args=[handler], daemon=True).start()

    def _accept(self, handler):
        with contextlib.suppress(OSError):
            while True:
                connection = self.listener.accept()[0]
                self.connections += 1
                threading.Thread(target=self._serve, args=[handler, connection], daemon=True).start()

    def _serve(self, handler, connection):
        with connection, contextlib.suppress(OSError):
            handler(connection, self)
        self.finished += 1

    def settled(self):
        """All that arrived, once every connection has ended."""
        time.sleep(0.02)
        wait_for(lambda: self.finished == self.connections and not select.select([self.listener], [], [], 0)[0])
        return bytes(self.received)


class Lab:
    def __init__(self):
        self.etc = tempfile.mkdtemp(prefix="aasm-lab-")
        os.chmod(self.etc, 0o755)
        for name, text in {
            "resolv.conf": f"nameserver {NAME_SERVER}\nsearch corp.test\n",
            "hosts": f"127.0.0.1 localhost\n{FAR} in-hosts-file.test\n",
            "passwd": f"root:x:0:0::/root:/bin/sh\nsshd:x:1:1::/:/bin/false\ntester:x:{UID}:{GID}::/:/bin/sh\n",
        }.items():
            with open(f"{self.etc}/{name}", "w") as file:
                file.write(text)
        self.channel, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        unshare = ["unshare", "--net", "--mount", *([] if AS_ROOT else ["--map-root-user"])]
        with theirs:
            self.socket_server = subprocess.Popen(
                [*unshare, sys.executable, "-c", SOCKET_SERVER, SET_UP, self.etc], stdin=theirs
            )
        assert self.channel.recv(10) == b"ready"
        user = [] if AS_ROOT else ["--user", "--preserve-credentials"]
        self.enter_as_root = ["nsenter", f"--target={self.socket_server.pid}", "--net", "--mount", *user]
        self.enter = [*self.enter_as_root, *(DROP or self._one_user_namespace())]
        self.listeners, self.records, self.queries = [], {}, []
        self.lock = threading.Lock()
        names = self.socket(NAME_SERVER, 53, socket.SOCK_DGRAM)
        threading.Thread(target=self._answer_names, args=[names], daemon=True).start()

    def _one_user_namespace(self):
        """For every command, so that they are one user's processes to each other. It lasts as long as the lab."""
        unshare = ["unshare", f"--map-user={UID}", f"--map-group={GID}", "sh", "-c", "echo; read line"]
        self.holder = subprocess.Popen([*self.enter_as_root, *unshare], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.holder.stdout.readline()
        return ["nsenter", f"--target={self.holder.pid}", "--user", "--preserve-credentials"]

    def socket(self, address, port=0, kind=socket.SOCK_STREAM, bind=True):
        """On the host that has `address`."""
        is_far = address in (FAR, FAR_OTHER, FAR_V6, PRIVATE)
        with self.lock:
            self.channel.send(json.dumps([is_far, family_of(address), kind, bind and [address, port]]).encode())
            return socket.socket(fileno=socket.recv_fds(self.channel, 10, 1)[1][0])

    def connect(self, port, address="127.0.0.1"):
        made = self.socket(address, bind=False)
        made.settimeout(20)
        made.connect((address, port))
        return made

    def serve(self, handler=echo, address=FAR, port=0):
        self.listeners.append(self.socket(address, port))
        return Server(self.listeners[-1], handler)

    def free_port(self):
        with self.socket("127.0.0.1") as probe:
            return probe.getsockname()[1]

    def is_listening(self, port):
        with contextlib.suppress(OSError), self.connect(port):
            return True
        return False

    def daemon(self, box, port, *argv):
        """Starts a server on the near host, and waits for it."""
        process = box.start(*argv)
        wait_for(lambda: process.poll() is not None or self.is_listening(port))
        assert process.poll() is None, process.communicate()

    def _answer_names(self, names):
        while True:
            query, client = names.recvfrom(2000)
            labels, at = [], 12
            while query[at]:
                labels.append(query[at + 1 : at + 1 + query[at]].decode())
                at += 1 + query[at]
            name, kind = ".".join(labels).lower(), query[at + 2]
            self.queries.append(name)
            family = socket.AF_INET if kind == 1 else socket.AF_INET6
            # A record is an address, or else a type and its data.
            records = self.records.get(name, [])
            addresses = [a for a in records if isinstance(a, str) and kind in (1, 28) and family_of(a) == family]
            found = [socket.inet_pton(family, a) for a in addresses] + [a[1] for a in records if a[0] == kind]
            header = query[:2] + struct.pack("!5H", 0x8180 if name in self.records else 0x8183, 1, len(found), 0, 0)
            answers = b"".join(struct.pack("!3HIH", 0xC00C, kind, 1, 60, len(a)) + a for a in found)
            names.sendto(header + query[12 : at + 5] + answers, client)

    def reset(self):
        for listener in self.listeners:
            with contextlib.suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
            listener.close()
        self.listeners, self.queries = [], []
        self.records = {name: [FAR] for name in ("svc.test", "other.test")}

    def close(self):
        if not AS_ROOT:
            self.holder.communicate()
        self.channel.close()
        self.socket_server.wait()
        shutil.rmtree(self.etc)
