"""A container that the engine gives a network: a veth to the lab's near host, which stands for the node."""

import contextlib
import json
import socket
import subprocess
import threading

import pytest

from containers import share_the_hosts_network
from harness import REFUSED, succeeded, wait_for
from lab import FAR, OWN, read_all, sink
from test_podman import podman  # noqa: F401

pytestmark = pytest.mark.static
NODE, POD, NODE_V6, POD_V6 = "10.30.0.1", "10.30.0.2", "fd30::1", "fd30::2"
PYTHON = ["/usr/bin/python3", "-uc"]
SERVER = """
import socket, threading
def serve(listener):
    while True:
        connection, peer = listener.accept()
        connection.sendall(peer[0].encode())
        connection.close()
both = {"family": socket.AF_INET6, "dualstack_ipv6": True}
for port, options in (8080, {}), (8081, both), (9090, {}), (9091, both):
    threading.Thread(target=serve, args=[socket.create_server(("", port), **options)]).start()
print("ready")
"""
FETCH = """
import socket, sys
for host, port in zip(sys.argv[1::2], sys.argv[2::2]):
    try:
        print(socket.create_connection((host, int(port))).recv(100).decode() or "closed")
    except OSError:
        print("failed")
"""


def tell_peer(connection, _):
    connection.sendall(connection.getpeername()[0].encode())


def fetch(lab, port, address=POD):
    with contextlib.suppress(ConnectionRefusedError), lab.connect(port, address) as connection:
        return read_all(connection).decode()


class Engine:
    """Attaches the network between `create` and `start`, as Docker and CNI may."""

    def __init__(self, runtime, lab):
        self.oci, self.lab, self.box = runtime, lab, runtime.box
        self.output = self.box.write(self.box.outside / "output", "")

    def on_node(self, script):
        script = f"PATH=$PATH:/usr/sbin:/sbin; {script}"
        subprocess.run([*self.lab.enter_as_root, "sh", "-ec", script], check=True, timeout=30)

    def attach(self, pid):
        self.on_node(
            f"""ip link add pod type veth peer name eth0 netns {pid}; ip link set pod up
            ip addr add {NODE}/24 dev pod; ip addr add {NODE_V6}/64 dev pod nodad
            nsenter -n -t {pid} sh -ec 'ip link set lo up; ip link set eth0 up; ip addr add {POD}/24 dev eth0
                ip addr add {POD_V6}/64 dev eth0 nodad; ip route add default via {NODE}'"""
        )

    def mount(self, destination, text):
        source = self.box.write(self.box.outside / destination.rpartition("/")[2], text)
        self.oci.config["mounts"].append({"destination": destination, "source": str(source), "options": ["bind"]})
        return source

    def create(self, name, *args, confined=True):
        self.oci.save(*args)
        command = self.oci.command("create", "-b", self.oci.bundle, name, confined=confined)
        result = self.box.bare("sh", "-c", '"$@" </dev/null >>"$0" 2>&1', self.output, *command)
        assert result.returncode == 0, self.output.read_text()
        return self.state(name)["pid"]

    def state(self, name):
        return json.loads(succeeded(self.oci.call("state", name)))

    def start(self, *args, confined=True):
        self.attach(self.create(self.oci.name, *args, confined=confined))
        succeeded(self.oci.call("start", self.oci.name))

    def await_output(self, text):
        wait_for(lambda: text in self.output.read_text() or self.state(self.oci.name)["status"] == "stopped")
        assert text in self.output.read_text()
        return self.output.read_text()

    def hold_pod(self, *args, attached=True):
        """Starts an unconfined container, whose network the next ones join."""
        pid = self.create("holder", *(args or ["sleep", 60]), confined=False)
        if attached:
            self.attach(pid)
        succeeded(self.oci.call("start", "holder"))
        for entry in self.oci.config["linux"]["namespaces"]:
            if name := {"network": "net", "user": "user"}.get(entry["type"]):
                entry["path"] = f"/proc/{pid}/ns/{name}"


@pytest.fixture
def engine(oci, lab):
    for name in ("usr", "lib", "lib64"):
        oci.config["mounts"].append({"destination": f"/{name}", "source": f"/{name}", "options": ["rbind"]})
    made = Engine(oci, lab)
    yield made
    made.on_node("ip link del pod 2>/dev/null || true")
    oci.call("delete", "--force", "holder", confined=False)


@pytest.fixture
def cluster_dns(lab):
    """A second name server for the lab's records, at an address that the pod reaches."""

    def answer():
        with contextlib.suppress(IndexError, OSError):
            lab._answer_names(names)

    names = lab.socket(OWN, 53, socket.SOCK_DGRAM)
    lab.listeners.append(names)
    threading.Thread(target=answer, daemon=True).start()
    return f"nameserver {OWN}\nsearch team.svc.test svc.test\noptions ndots:5\n"


@pytest.mark.parametrize("namespace", ["made", "joined"])
def test_a_peer_sees_the_containers_address(engine, lab, namespace):
    allowed, other = lab.serve(tell_peer, OWN), lab.serve(tell_peer, OWN)
    engine.oci.policy(f'network: {{allowlist: ["{OWN}:{allowed.port}"]}}')
    command = [*PYTHON, FETCH, OWN, allowed.port, OWN, other.port]
    if namespace == "made":
        engine.start(*command)
        output = engine.await_output("failed\n")
    else:
        engine.hold_pod()
        output = succeeded(engine.oci.run(*command))
    assert [line for line in output.splitlines() if not line.startswith("aasm:")] == [POD, "failed"]
    assert other.connections == 0


def test_podmans_container_dials_from_the_network_that_it_joins(podman, lab):  # noqa: F811
    server, engine = lab.serve(tell_peer, OWN), Engine(podman, lab)
    podman.policy(f"network: {{allowlist: [{OWN}]}}")
    succeeded(podman.run("sleep", "60", flags=["-d"]))
    engine.attach(succeeded(podman.call("inspect", "--format={{.State.Pid}}", podman.name)).strip())
    podman.confine_by("runtime")
    flags = ["--rm", f"--network=container:{podman.name}", "--rootfs", podman.bundle / "rootfs"]
    result = podman.call("run", *flags, "nc", OWN, server.port, "-e", "sh", "-c", "cat >&2")
    engine.on_node("ip link del pod")
    assert (result.returncode, server.connections) == (0, 1), result.stderr
    assert POD in result.stdout + result.stderr


def test_a_pod_with_only_loopback_does_not_get_the_nodes_network(engine, lab):
    server = lab.serve(sink)
    engine.oci.policy(f"network: {{allowlist: [{FAR}]}}")
    succeeded(engine.oci.run("probe", "tcp", FAR, server.port))
    engine.hold_pod(attached=False)
    result = engine.oci.run("probe", "tcp", FAR, server.port)
    assert result.returncode not in (0, REFUSED) and (server.settled(), server.connections) == (b"probe", 1)


def test_names_resolve_by_the_engines_files_which_the_job_cannot_change(engine, lab, cluster_dns):
    server = lab.serve(tell_peer, OWN)
    lab.records |= {"db.team.svc.test": [OWN], "api.other.svc.test": [OWN], "unlisted.svc.test": [OWN]}
    files = [engine.mount("/etc/resolv.conf", cluster_dns), engine.mount("/etc/hosts", f"{OWN} alias.test\n")]
    before = [path.read_text() for path in files]
    engine.oci.config["mounts"].insert(0, {"destination": "/etc", "type": "tmpfs", "source": "tmpfs"})
    engine.box.write(
        engine.oci.policies / "default.yaml",
        "filesystem: {read: {allow: [/bin, /usr, /etc]}, write: {allow: [/etc]}}\n"
        f"network: {{allowlist: [db, api.other, alias.test, {OWN}]}}",
    )
    engine.hold_pod()
    tunnel = f"printf 'CONNECT alias.test:{server.port} HTTP/1.1\\r\\n\\r\\n'; sleep 0.3"
    targets = " ".join(f"{name} {server.port}" for name in ("db", "api.other", "unlisted"))
    script = f"""for f in hosts resolv.conf other; do echo '{FAR} db' >/etc/$f && echo wrote $f; done
        /usr/bin/python3 -c "$0" {targets}; ({tunnel}) | nc 198.18.0.1 8899"""
    output = succeeded(engine.oci.run("sh", "-c", script, FETCH))
    assert output.startswith(f"wrote other\n{POD}\n{POD}\nfailed\n") and output.endswith(POD)
    assert [path.read_text() for path in files] == before and "unlisted.svc.test" not in lab.queries


def test_the_guard_covers_the_nodes_addresses_and_the_images_hosts_file_is_not_used(engine, lab, cluster_dns):
    server = lab.serve(sink, OWN)
    lab.records["node.test"] = [OWN]
    engine.mount("/etc/resolv.conf", cluster_dns)
    engine.box.write(engine.oci.bundle / "rootfs/etc/hosts", f"{OWN} image.test\n")
    engine.hold_pod()

    def connections_after(name, more):
        engine.oci.policy(f"network: {{allowlist: [{name}, {more}]}}")
        engine.oci.sh(f"(printf 'CONNECT {name}:{server.port} HTTP/1.1\\r\\n\\r\\n'; sleep 0.2) | nc 198.18.0.1 8899")
        return server.connections

    assert connections_after("image.test", OWN) == connections_after("node.test", "a.test") == 0
    assert connections_after("node.test", OWN) == 1


def test_a_file_of_the_engines_that_cannot_be_read_refuses(engine, lab):
    server = lab.serve(sink)
    engine.mount("/etc/resolv.conf", "#" * (2 << 20))
    engine.oci.policy(f"network: {{allowlist: [{FAR}]}}")
    engine.hold_pod()
    result = engine.oci.run("probe", "tcp", FAR, server.port)
    assert (result.returncode, server.connections) == (REFUSED, 0) and "resolv.conf" in result.stderr


def test_a_proxy_that_cannot_join_the_network_refuses(engine, lab, needs):
    needs("strace")
    server, runtime = lab.serve(sink, OWN), engine.oci
    runtime.policy(f"network: {{allowlist: [{OWN}]}}")
    runtime.save("probe", "tcp", OWN, server.port)
    failing = ["strace", "-f", "-o", "/dev/null", "--trace=setns", "--inject=setns:error=EPERM"]
    process = engine.box.start(*failing, *runtime.command("create", "-b", runtime.bundle, runtime.name))
    wait_for(lambda: '"created"' in runtime.call("state", runtime.name).stdout)
    engine.attach(engine.state(runtime.name)["pid"])
    succeeded(runtime.call("start", runtime.name))
    assert "join the container's network" in process.communicate(timeout=30)[1] and server.connections == 0


def test_a_host_port_is_on_the_pods_loopback_and_not_the_nodes(engine, lab):
    on_node = lab.serve(tell_peer, "127.0.0.1")
    engine.oci.policy(f"network: {{host_ports: [8080, {on_node.port}]}}")
    engine.hold_pod(*PYTHON, SERVER)
    wait_for(lambda: "ready" in engine.output.read_text())
    targets = [word for port in (8080, 9090, on_node.port) for word in ("127.0.0.1", port)]
    assert succeeded(engine.oci.run(*PYTHON, FETCH, *targets)).split() == ["127.0.0.1", "failed", "failed"]
    assert on_node.connections == 0


def test_an_upstream_proxy_is_dialled_from_the_pod_and_is_never_the_pod(engine, lab):
    peers = []
    upstream = lab.serve(lambda connection, _: peers.append(connection.getpeername()[0]), OWN)
    engine.oci.policy(f"network: {{allowlist: [{FAR}]}}")
    engine.hold_pod()
    script = f"""if 1:
        import socket
        own = socket.create_server(("", {upstream.port}))
        own.settimeout(0.2)
        socket.socket().connect_ex(("{FAR}", 443))
        own.accept()"""
    for address in (OWN, "127.0.0.1"):
        engine.box.env["https_proxy"] = f"http://user:dummy@{address}:{upstream.port}"
        assert "timed out" in engine.oci.run(*PYTHON, script).stderr
    assert peers == [POD]


@pytest.mark.parametrize("confined", [True, False])
def test_only_published_ports_are_reached_and_they_see_the_peer(engine, lab, confined):
    engine.oci.policy("network: {publish: [8080, 8081]}")
    engine.start(*PYTHON, SERVER, confined=confined)
    engine.await_output("ready")
    peers = [NODE, f"::ffff:{NODE}", NODE_V6]
    assert [fetch(lab, 8080), fetch(lab, 8081), fetch(lab, 8081, POD_V6)] == peers
    assert [fetch(lab, 9090), fetch(lab, 9091), fetch(lab, 9091, POD_V6)] == ([None] * 3 if confined else peers)
    assert not lab.is_listening(8080)


@pytest.mark.parametrize("policy", ["", "network: {publish: [8080]}"])
def test_an_exec_reaches_the_containers_own_servers(engine, policy):
    engine.oci.policy(policy)
    engine.start(*PYTHON, SERVER)
    engine.await_output("ready")
    targets = ["127.0.0.1", 8080, "127.0.0.1", 9090, POD, 8080, "::1", 9091]
    assert succeeded(engine.oci.call("exec", engine.oci.name, *PYTHON, FETCH, *targets)).split() == [
        *["127.0.0.1"] * 3,
        "::1",
    ]


REUSE = """
import socket, sys
def attempt(action, *arguments):
    try:
        action(*arguments)
    except OSError:
        pass
bound = socket.socket()
bound.bind(("", 8081))
attempt(bound.connect, (sys.argv[1], int(sys.argv[2])))
listener = socket.create_server(("", 8080))
moved = socket.socket()
attempt(moved.bind, ("", 8080))
attempt(moved.setsockopt, socket.SOL_SOCKET, 27, 0)  # SO_DETACH_FILTER
moved.bind(("", 9090))
moved.listen()
print("ready")
moved.accept()
"""


@pytest.mark.parametrize("confined", [True, False])
def test_a_published_socket_neither_dials_out_nor_serves_another_port(engine, lab, confined):
    server = lab.serve(sink, OWN)
    engine.oci.policy("network: {publish: [8080, 8081]}")
    engine.start(*PYTHON, REUSE, OWN, server.port, confined=confined)
    engine.await_output("ready")
    with lab.connect(8080, POD), lab.socket(POD, bind=False) as client:
        client.settimeout(0.3 if confined else 20)
        assert (client.connect_ex((POD, 9090)) == 0) == (not confined)
    assert server.connections == (not confined)


def test_a_ceiling_on_bytes_or_the_hosts_network_refuses_a_published_port(engine):
    engine.oci.policy("network: {publish: [8080], ceilings: {max_egress_bytes: 1M}}")
    engine.hold_pod()
    assert "is not counted" in engine.oci.run("true").stderr
    engine.oci.policy("network: {publish: [8080]}")
    succeeded(engine.oci.run("true"))
    namespaces = engine.oci.config["linux"]["namespaces"]
    namespaces[:] = [{"type": entry["type"]} for entry in namespaces]
    share_the_hosts_network(engine.oci)
    assert "not on the host's network" in engine.oci.run("true").stderr


def test_with_no_network_a_published_port_is_on_the_hosts_loopback(engine, lab):
    port = lab.free_port()
    engine.oci.policy(f'network: {{publish: ["{port}:8080"]}}')
    engine.create(engine.oci.name, *PYTHON, SERVER)
    succeeded(engine.oci.call("start", engine.oci.name))
    engine.await_output("ready")
    assert fetch(lab, port, "127.0.0.1") == "127.0.0.1"


LATE_NETWORK = f"""
import socket, sys, time
server, out = socket.create_server(("", 8080)), socket.socket(type=socket.SOCK_DGRAM)
print("ready")
while out.connect_ex(("{NODE}", 9)) or out.getsockname()[0] != "{POD}":
    out = socket.socket(type=socket.SOCK_DGRAM)
    time.sleep(0.02)
client = socket.socket()
client.settimeout(0.5)
print("failed" if client.connect_ex(("{NODE}", int(sys.argv[1]))) else "connected", "done")
time.sleep(30)
"""


@pytest.mark.parametrize("confined", [True, False], ids=["confined", "control"])
def test_an_interface_that_is_added_after_the_start_carries_nothing(engine, lab, confined):
    engine.oci.policy("network: {allowlist: [other.test]}")
    with lab.socket("0.0.0.0") as listener:
        listener.listen()
        pid = engine.create(engine.oci.name, *PYTHON, LATE_NETWORK, listener.getsockname()[1], confined=confined)
        succeeded(engine.oci.call("start", engine.oci.name))
        engine.await_output("ready")
        engine.on_node(
            f"""ip link add pod type veth peer name eth1 netns {pid}; ip addr add {NODE}/24 dev pod; ip link set pod up
            nsenter -n -t {pid} sh -ec 'ip link set eth1 up; ip addr add {POD}/24 dev eth1'"""
        )
        assert ("connected" in engine.await_output("done")) != confined
    with lab.socket(NODE, bind=False) as peer:
        peer.settimeout(0.5)
        assert bool(peer.connect_ex((POD, 8080))) == confined
