"""The example's pod under a real kubelet, and aasm-oci under containerd. Only for a guest."""

import json
import os
import shutil
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest
import yaml

from api import Api
from harness import REPOSITORY, SECRET, wait_for
from lab import FAR, Server

pytestmark = pytest.mark.skipif("AASM_GUEST" not in os.environ, reason="runs under make test-kubernetes")
WORKLOAD = "localhost/workload:dev"
CONTAINERD = f"""
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{WORKLOAD}"
disable_apparmor = true
cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "/run/node/cni" }}
"""
NETWORK = {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.88.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "staticPodPath": "/run/node/pods",
    "address": "127.0.0.1",
    "readOnlyPort": 10255,
    "cgroupDriver": "cgroupfs",
    "resolvConf": "",
    "fileCheckFrequency": "2s",
    "evictionHard": {"memory.available": "1Mi"},
    "authentication": {"webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    **dict.fromkeys(["enableServer", "localStorageCapacityIsolation", "makeIPTablesUtilChains", "failSwapOn"], False),
}
NODE = Path("/run/node")


def sh(script):
    return subprocess.run(["sh", "-ec", script], check=True, stdout=subprocess.PIPE, text=True).stdout


def put(name, content):
    (NODE / name).parent.mkdir(parents=True, exist_ok=True)
    (NODE / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return NODE / name


@pytest.fixture(scope="module")
def containerd(build):
    """The workload is busybox and curl. Its entrypoint only sleeps, so it also serves to hold a pod."""
    put("root/bin/aasm-run", "#!/bin/sh\nexec sleep 9999\n").chmod(0o755)
    put("cni/net.conflist", {"cniVersion": "1.0.0", "name": "test", "plugins": [NETWORK]})
    sh(
        f"""hostname node; mount --make-rshared /; modprobe veth; ip addr add {FAR}/32 dev lo
        for place in /var/lib/containerd /var/lib/kubelet /var/lib/cni /var/log; do
            mkdir -p $place; mount -t tmpfs none $place
        done
        cd {NODE}/root; cp /bin/busybox /usr/bin/curl bin
        for name in sh sleep cat env; do ln -s busybox bin/$name; done
        cp --parents -L $(ldd bin/curl | grep -o '/[^ ]*') .; echo {SECRET} >private
        {REPOSITORY}/scripts/make-image . ../workload.tar {WORKLOAD}"""
    )
    daemon = subprocess.Popen(
        ["containerd", "--config", put("containerd.toml", CONTAINERD)], stderr=open(NODE / "log", "a")
    )
    wait_for(Path("/run/containerd/containerd.sock").exists, 120)
    sh(f"for image in {build}/aasm-image.tar {NODE}/workload.tar; do ctr -n k8s.io images import $image; done")
    yield
    daemon.kill()


def test_aasm_oci_is_a_runtime_for_containerd(containerd, prefix):
    Path("/etc/aasm/oci").mkdir(parents=True)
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


def finished_job():
    try:
        pods = json.load(urllib.request.urlopen("http://127.0.0.1:10255/pods", timeout=30))["items"] or []
    except OSError:
        return None
    return next(
        (each["state"].get("terminated") for pod in pods for each in pod["status"].get("containerStatuses", [])), None
    )


def test_the_examples_pod_reaches_its_api_with_a_key_that_it_never_has(containerd, box):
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
    put("pods/pod.json", {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "example"}, "spec": pod})
    kubelet = subprocess.Popen(["kubelet", "--config", put("kubelet.json", KUBELET)], stderr=open(NODE / "log", "a"))
    try:
        wait_for(lambda: time.sleep(3) or finished_job(), 600)
    finally:
        end, log = finished_job(), sh("cat /var/log/pods/*/*/* || true")
        print(
            end and end.get("message"),
            log,
            "" if end else sh(f"grep -E '^E|level=error' {NODE}/log | tail -10"),
            sep="\n",
        )
        kubelet.kill()
    assert (end["exitCode"], api.header(), other.connections) == (0, [f"Bearer {SECRET}-key"], 0)
    assert "posture: ready\n" in end["message"] and "seal: sha256:" in end["message"]
    assert "API_TOKEN=aasm-" in log and SECRET not in log
