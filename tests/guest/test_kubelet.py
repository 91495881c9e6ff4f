"""The examples' pods under a real kubelet, with the systemd cgroup driver. Only for a guest."""

import http.server
import json
import os
import shutil
import socket
import subprocess
import threading
import time
import types
import urllib.request
from pathlib import Path

import pytest
import yaml

from api import Api
from harness import REPOSITORY, SECRET, wait_for
from lab import FAR, Lab, Server, read_head

pytestmark = pytest.mark.skipif("AASM_GUEST" not in os.environ, reason="runs under make test-kubernetes")
WORKLOAD = "localhost/workload:dev"
CONTAINERD = f"""
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{WORKLOAD}"
disable_apparmor = true
cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "/run/node/cni" }}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {{ SystemdCgroup = true }}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.aasm]
runtime_type = "io.containerd.runc.v2"
pod_annotations = ["io.aasm.policy"]
options = {{ BinaryName = "%s/bin/aasm-oci", SystemdCgroup = true }}
"""
NETWORK = {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.88.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "staticPodPath": "/run/node/pods",
    "address": "127.0.0.1",
    "readOnlyPort": 10255,
    "cgroupDriver": "systemd",
    "resolvConf": "",
    "fileCheckFrequency": "2s",
    "evictionHard": {"memory.available": "1Mi"},
    "authentication": {"webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    **dict.fromkeys(["enableServer", "localStorageCapacityIsolation", "makeIPTablesUtilChains", "failSwapOn"], False),
}
NODE = Path("/run/node")
RUNTIME_CLASS, CONFINED_POD = yaml.safe_load_all(
    (REPOSITORY / "oci/kubernetes/examples/runtime-class.yaml").read_text()
)


def sh(script):
    return subprocess.run(["sh", "-ec", script], check=True, stdout=subprocess.PIPE, text=True).stdout


def put(name, content):
    (NODE / name).parent.mkdir(parents=True, exist_ok=True)
    (NODE / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return NODE / name


@pytest.fixture(scope="module")
def containerd(build, prefix):
    """The workload is busybox and curl. Its entrypoint only sleeps, so it also serves to hold a pod."""
    put("root/bin/aasm-run", "#!/bin/sh\nexec sleep 9999\n").chmod(0o755)
    put("cni/net.conflist", {"cniVersion": "1.0.0", "name": "test", "plugins": [NETWORK]})
    sh(
        f"""hostname node; mount --make-rshared /; modprobe veth; ip addr add {FAR}/32 dev lo
        for place in /var/lib/containerd /var/lib/kubelet /var/lib/cni /var/log; do
            mkdir -p $place; mount -t tmpfs none $place
        done
        cd {NODE}/root; cp /bin/busybox /usr/bin/curl bin
        for name in sh sleep cat env httpd wget; do ln -s busybox bin/$name; done
        cp --parents -L $(ldd bin/curl | grep -o '/[^ ]*') .; echo {SECRET} >private
        {REPOSITORY}/scripts/make-image . ../workload.tar {WORKLOAD}"""
    )
    daemon = subprocess.Popen(
        ["containerd", "--config", put("containerd.toml", CONTAINERD % prefix)], stderr=open(NODE / "log", "a")
    )
    wait_for(Path("/run/containerd/containerd.sock").exists, 120)
    sh(f"for image in {build}/aasm-image.tar {NODE}/workload.tar; do ctr -n k8s.io images import $image; done")
    yield
    daemon.kill()


def test_aasm_oci_is_a_runtime_for_containerd(containerd, prefix):
    Path("/etc/aasm/oci").mkdir(parents=True, exist_ok=True)
    Path("/etc/aasm/oci/default.yaml").write_text("filesystem: {}")
    run = f"ctr -n k8s.io run --rm %s {WORKLOAD} one sh -c 'echo ran; cat /private; true'"
    assert sh(run % f"--runc-binary {prefix}/bin/aasm-oci") == "ran\n" and SECRET in sh(run % "")
    assert "aasm-oci" in sh(f"{prefix}/bin/aasm receipt inspect")


class Node:
    """Serves the mock, as a lab would."""

    @staticmethod
    def serve(handler, address, port=0):
        return Server(socket.create_server((address, port)), handler)


def as_static_pod(directory):
    """With no API server there is no ConfigMap and no Secret, so directories of the node stand in for them."""
    rendered = {each["kind"]: each for each in yaml.safe_load_all(sh(f"kubectl kustomize {directory}"))}
    pod = rendered["Job"]["spec"]["template"]["spec"]
    put("policy/policy.yaml", rendered["ConfigMap"]["data"]["policy.yaml"])
    for volume in pod["volumes"]:
        if volume.pop("configMap", None) or volume.pop("secret", None):
            volume["hostPath"] = {"path": str(NODE / volume["name"])}
    return pod


class RuntimeClasses(http.server.BaseHTTPRequestHandler):
    """A kubelet takes RuntimeClasses only from an API server, and a real one is too slow under emulation."""

    LISTS = {
        "runtimeclasses": ("node.k8s.io/v1", "RuntimeClassList", [RUNTIME_CLASS]),
        "services": ("v1", "ServiceList", []),
        "pods": ("v1", "PodList", []),
    }

    def do_GET(self):
        path, _, query = self.path.partition("?")
        found = self.LISTS.get(path.rpartition("/")[2])
        if "watch=true" in query:
            time.sleep(3600)
        if not found:
            return self.send_error(503)
        body = dict(zip(["apiVersion", "kind", "items"], found), metadata={"resourceVersion": "1"})
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n" + json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def kubelet(containerd):
    api = http.server.ThreadingHTTPServer(("127.0.0.1", 0), RuntimeClasses)
    threading.Thread(target=api.serve_forever, daemon=True).start()
    access = {
        "clusters": [{"name": "test", "cluster": {"server": f"http://127.0.0.1:{api.server_port}"}}],
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
        "current-context": "test",
    }
    (NODE / "pods").mkdir(exist_ok=True)
    flags = ["--config", put("kubelet.json", KUBELET), "--kubeconfig", put("kubeconfig", access)]
    process = subprocess.Popen(["kubelet", *flags, "--register-node=false"], stderr=open(NODE / "log", "a"))
    yield
    process.kill()


def status_of(name):
    try:
        pods = json.load(urllib.request.urlopen("http://127.0.0.1:10255/pods", timeout=30))["items"] or []
    except OSError:
        return {}
    return next((pod["status"] for pod in pods if pod["metadata"]["name"] == f"{name}-node"), {})


def logs_of(name):
    return sh(f"cat /var/log/pods/*_{name}-node_*/*/* || true")


def run_pod(pod, condition):
    """Returns its status, once its containers' statuses, by name, meet the condition."""
    name, status = pod["metadata"]["name"], {}

    def is_met():
        time.sleep(3)
        status.update(status_of(name))
        containers = {each["name"]: each for each in status.get("containerStatuses", [])}
        return containers and condition(containers)

    put(f"pods/{name}.json", pod)
    try:
        wait_for(is_met, 420)
    except AssertionError:
        print(status, sh(f"grep -E '^E|level=error' {NODE}/log | tail -20"))
        raise
    finally:
        print(logs_of(name))
    return status


def test_the_examples_pod_reaches_its_api_with_a_key_that_it_never_has(kubelet, box):
    api = Api(box, Node, names="DNS:api.example.com", port=443)
    other = Node.serve(lambda connection, _: None, FAR)
    pod = as_static_pod(REPOSITORY / "oci/kubernetes/examples/brokered")
    put("secrets/api-token", SECRET + "-key")
    shutil.copy(api.pki / "ca.pem", NODE / "secrets")
    pod["hostAliases"] = [{"ip": FAR, "hostnames": ["api.example.com"]}]
    pod["initContainers"][1]["env"] = [{"name": "SSL_CERT_FILE", "value": "/etc/secrets/ca.pem"}]
    job = pod["containers"][0]
    job["image"] = WORKLOAD
    job["args"][-1] += f" && env && ! cat /private && ! curl -s --noproxy '*' {FAR}:{other.port}"
    for container in (*pod["initContainers"], job):
        container["imagePullPolicy"] = "Never"
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "example"}, "spec": pod}
    status = run_pod(pod, lambda containers: "terminated" in containers["job"]["state"])
    end, log = status["containerStatuses"][0]["state"]["terminated"], logs_of("example")
    assert (end["exitCode"], api.header(), other.connections) == (0, [f"Bearer {SECRET}-key"], 0)
    assert "posture: ready\n" in end["message"] and "seal: sha256:" in end["message"]
    assert "API_TOKEN=aasm-" in log and SECRET not in log


POD_POLICY = f"""
filesystem: {{read: {{allow: [/bin, /lib, /lib64, /etc, /proc]}}}}
network: {{allowlist: [peer.team, {FAR}], publish: [8080]}}
resources: {{max_pids: 100, max_memory_bytes: 200M}}
"""


def confined_pod(peer_port):
    """The example, with two servers and a job. Each kind of probe has to pass before the pod is ready."""
    template = {**CONFINED_POD["spec"]["containers"][0], "image": WORKLOAD, "imagePullPolicy": "Never"}
    often = {"periodSeconds": 5, "timeoutSeconds": 30, "failureThreshold": 100}
    public = {
        "command": ["httpd", "-f", "-p", "8080", "-h", "/bin"],
        "startupProbe": {"tcpSocket": {"port": 8080}, **often},
        "readinessProbe": {"httpGet": {"port": 8080, "path": "/aasm-run"}, **often},
    }
    private = {
        "command": ["httpd", "-f", "-p", "9090", "-h", "/bin"],
        "startupProbe": {"exec": {"command": "wget -Y off -qO- http://127.0.0.1:9090/aasm-run".split()}, **often},
    }
    fetch = "curl -sS --noproxy '*'"
    script = f"{fetch} peer.team:{peer_port} && ! {fetch} other.team:{peer_port} && ! cat /private"
    containers = {"public": public, "private": private, "job": {"command": ["sh", "-c", script]}}
    spec = {
        **CONFINED_POD["spec"],
        "containers": [{**template, "name": name, **more} for name, more in containers.items()],
        "dnsPolicy": "None",
        "dnsConfig": {"nameservers": [FAR], "searches": ["svc.test"], "options": [{"name": "ndots", "value": "5"}]},
    }
    return {**CONFINED_POD, "metadata": {"name": "confined", "annotations": {"io.aasm.policy": "pod"}}, "spec": spec}


def test_a_runtime_class_pod_serves_its_published_port_and_dials_from_its_own_address(kubelet):
    def answer(connection, _):
        peers.append(connection.getpeername()[0])
        read_head(connection)
        connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n")

    peers, names = [], socket.socket(type=socket.SOCK_DGRAM)
    names.bind((FAR, 53))
    zone = types.SimpleNamespace(records={f"{name}.team.svc.test": [FAR] for name in ("peer", "other")}, queries=[])
    threading.Thread(target=Lab._answer_names, args=[zone, names], daemon=True).start()
    Path("/etc/aasm/oci").mkdir(parents=True, exist_ok=True)
    Path("/etc/aasm/oci/pod.yaml").write_text(POD_POLICY)

    def is_settled(containers):
        servers = [containers[name] for name in ("public", "private")]
        served = all(each["ready"] for each in servers) or any("terminated" in each["state"] for each in servers)
        return served and "terminated" in containers["job"]["state"]

    status = run_pod(confined_pod(Node.serve(answer, FAR).port), is_settled)
    job, private, public = status["containerStatuses"]
    assert (job["state"]["terminated"]["exitCode"], peers) == (0, [status["podIP"]]), status
    assert private["ready"] and public["ready"] and SECRET not in logs_of("confined"), status
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((status["podIP"], 9090), 30)
    (group,) = Path("/sys/fs/cgroup/kubepods.slice").rglob(f"*{public['containerID'].rpartition('/')[2]}.scope")
    assert [int((group / name).read_text()) for name in ("pids.max", "memory.max")] == [100, 200 << 20]
