"""The shipped manifests, checked by a real API server on loopback."""

import os
import shutil
import socket
import subprocess

import pytest
import yaml

from harness import REPOSITORY, wait_for

MANIFESTS = REPOSITORY / "oci/kubernetes"
TOKEN = "dummy-token"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory, missing):
    for program in ("etcd", "kube-apiserver", "kubectl"):
        if not shutil.which(program):
            missing(program)
    base, (client, peer, port) = tmp_path_factory.mktemp("cluster"), (free_port() for _ in range(3))
    (base / "tokens").write_text(f"{TOKEN},tester,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", base / "key", "2048"], check=True, capture_output=True)
    commands = [
        f"etcd --listen-client-urls http://127.0.0.1:{client} --advertise-client-urls http://127.0.0.1:{client} "
        f"--listen-peer-urls http://127.0.0.1:{peer}",
        f"kube-apiserver --etcd-servers=http://127.0.0.1:{client} --bind-address=127.0.0.1 --secure-port={port} "
        "--advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=. --token-auth-file=tokens "
        "--disable-admission-plugins=ServiceAccount --service-account-key-file=key --service-account-issuer=test "
        "--service-account-signing-key-file=key",
    ]
    servers = [
        subprocess.Popen(line.split(), cwd=base, stderr=subprocess.DEVNULL, env={"PATH": os.environ["PATH"]})
        for line in commands
    ]

    def call(*words, **options):
        flags = [f"--server=https://127.0.0.1:{port}", f"--token={TOKEN}", "--insecure-skip-tls-verify"]
        command = [shutil.which("kubectl"), *flags, "--warnings-as-errors", *words]
        return subprocess.run(command, capture_output=True, text=True, env={"HOME": str(base)}, **options)

    try:
        labels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        wait_for(lambda: call("label", "namespace", "default", *labels).returncode == 0, 120)
        yield call
    finally:
        for server in servers:
            server.kill()
            server.wait()


@pytest.mark.parametrize("name", ["base", "examples/brokered", "examples/shards"])
def test_a_kustomization_passes_restricted(kubectl, name):
    rendered = kubectl("kustomize", MANIFESTS / name).stdout
    result = kubectl("apply", "--dry-run=server", "-f", "-", input=rendered)
    assert result.returncode == 0 and "job.batch/" in result.stdout, result.stderr
    loosened = rendered.replace("allowPrivilegeEscalation: false", "allowPrivilegeEscalation: true")
    assert "would violate PodSecurity" in kubectl("apply", "--dry-run=server", "-f", "-", input=loosened).stderr

    (pod,) = (each["spec"]["template"]["spec"] for each in yaml.safe_load_all(rendered) if each["kind"] == "Job")
    holders = [
        each["name"] for each in pod["initContainers"] + pod["containers"] if "secrets" in str(each["volumeMounts"])
    ]
    assert holders == ["proxy"]


def test_the_runtime_class_and_its_pod(kubectl):
    runtime_class, pod = (MANIFESTS / "examples/runtime-class.yaml").read_text().split("---\n")
    assert "not found" in kubectl("apply", "--dry-run=server", "-f", "-", input=pod).stderr
    assert kubectl("apply", "-f", "-", input=runtime_class).returncode == 0
    result = kubectl("apply", "--dry-run=server", "-f", "-", input=pod)
    assert result.returncode == 0, result.stderr
