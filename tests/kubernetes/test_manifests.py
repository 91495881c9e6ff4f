"""The shipped manifests, checked by a real API server on loopback."""

import os
import shutil
import socket
import subprocess

import pytest
import yaml

from chart import by_kind, helm, render, template
from harness import REPOSITORY, succeeded, wait_for

MANIFESTS = REPOSITORY / "oci/kubernetes"
TOKEN = "dummy-token"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory, missing):
    for program in ("etcd", "kube-apiserver", "kubectl", "helm"):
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
    containers = pod["initContainers"] + pod["containers"]
    for volume in ("secrets", "proxy"):
        holders = [each["name"] for each in containers if volume in [mount["name"] for mount in each["volumeMounts"]]]
        assert holders == ["proxy"]
    assert all(set(each["resources"]) == {"requests", "limits"} for each in containers)
    kinds = by_kind(rendered)
    selector = kinds["NetworkPolicy"]["spec"]["podSelector"]["matchLabels"]
    assert selector == kinds["Job"]["spec"]["template"]["metadata"]["labels"]
    claims = [each["persistentVolumeClaim"]["claimName"] for each in pod["volumes"] if each["name"] == "receipts"]
    assert claims == [kinds["PersistentVolumeClaim"]["metadata"]["name"]]


def test_the_summary_pod_passes_restricted(kubectl):
    succeeded(kubectl("apply", "--dry-run=server", "-f", MANIFESTS / "examples/summary.yaml"))


@pytest.mark.parametrize(
    "settings",
    [
        [],
        ["job.secretName=keys", "job.completions=8", "job.parallelism=4", "job.user=1000680000"],
        ["receipts.persist=false", "networkPolicy.enabled=false", "job.env[0].name=A", "job.env[0].value=b: c"],
        ["receipts.existingClaim=fleet", "networkPolicy.extraEgress[0].ports[0].port=5432"],
    ],
)
def test_the_charts_job_passes_restricted(kubectl, settings):
    succeeded(helm("lint", "--strict", settings=settings))
    assert "job.batch/" in succeeded(kubectl("apply", "--dry-run=server", "-f", "-", input=template(*settings)))


def test_the_charts_daemon_set_needs_a_namespace_that_allows_host_paths(kubectl):
    settings = ["job.enabled=false", "node.enabled=true"]
    succeeded(helm("lint", "--strict", settings=settings))
    succeeded(kubectl("create", "namespace", "nodes"))
    apply, rendered = ["apply", "--dry-run=server", "-f", "-"], template(*settings)
    assert "daemonset.apps/" in succeeded(kubectl(*apply, "--namespace=nodes", input=rendered))
    assert "hostPath" in kubectl(*apply, input=rendered).stderr
    shipped = yaml.safe_load((REPOSITORY / "oci/default.yaml").read_text())
    assert yaml.safe_load(by_kind(rendered)["ConfigMap"]["data"]["default.yaml"]) == shipped


@pytest.mark.parametrize("setting", ["job.user=0", "job.comand={x}", "node.directory=/", "node.policies.a/b=x"])
def test_the_schema_refuses_a_bad_value(kubectl, setting):
    assert "schema" in helm("template", settings=[setting]).stderr


def test_the_chart_and_the_base_give_the_same_pod(kubectl):
    base = by_kind(kubectl("kustomize", MANIFESTS / "base").stdout)
    chart = render("image=aasm", "job.image=workload", "job.secretName=keys")
    pods = [each["Job"]["spec"]["template"] for each in (base, chart)]
    for pod in pods:
        for container in pod["spec"]["initContainers"]:
            container.pop("imagePullPolicy", None)
        pod["spec"]["volumes"] = [(each["name"], each.get("emptyDir")) for each in pod["spec"]["volumes"]]
    assert pods[0] == pods[1] and base["NetworkPolicy"]["spec"] == chart["NetworkPolicy"]["spec"]
    assert len({str(yaml.safe_load(each["ConfigMap"]["data"]["policy.yaml"])) for each in (base, chart)}) == 1


def test_the_runtime_class_and_its_pod(kubectl):
    runtime_class, pod = (MANIFESTS / "examples/runtime-class.yaml").read_text().split("---\n")
    assert "not found" in kubectl("apply", "--dry-run=server", "-f", "-", input=pod).stderr
    assert kubectl("apply", "-f", "-", input=runtime_class).returncode == 0
    result = kubectl("apply", "--dry-run=server", "-f", "-", input=pod)
    assert result.returncode == 0, result.stderr
