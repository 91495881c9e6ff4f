"""The container image's programs, with the image as their whole root, in the roles that a pod gives them."""

import json

import pytest

from api import Api
from containers import make_root
from harness import REFUSED, SECRET, succeeded

pytestmark = pytest.mark.static


def in_root(root, *mounts):
    return ["bwrap", "--bind", root, "/", "--proc", "/proc", "--dev", "/dev", "--chdir", "/", *mounts]


@pytest.fixture
def image(box, packaged, needs):
    needs("bwrap")
    layout, root = box.mkdir(box.base / "layout"), box.mkdir(box.base / "image")
    box.host(f"tar -xf {packaged('image')} -C {layout}")

    def blob(descriptor):
        return layout / "blobs" / descriptor["digest"].replace(":", "/")

    (manifest,) = json.loads((layout / "index.json").read_text())["manifests"]
    (layer,) = json.loads(blob(manifest).read_text())["layers"]
    box.host(f"tar -xf {blob(layer)} -C {root}")
    return root


@pytest.fixture
def volume(box, image):
    path = box.mkdir(box.base / "volume")
    succeeded(box.bare(*in_root(image, "--bind", path, "/aasm"), "/bin/aasm-run", "--install-to", "/aasm"))
    return path


def test_the_sidecar_brokers_a_secret_for_a_job(box, lab, image, volume):
    api, port = Api(box, lab), lab.free_port()
    box.write(image / "etc/hosts", box.host("cat /etc/hosts"))
    box.write(image / "ca.pem", (api.pki / "ca.pem").read_text())
    box.write(image / "policy.yaml", "credentials: {brokered: [{env: API_TOKEN, hosts: [svc.test]}]}")
    resolver = ["--ro-bind", "/etc/resolv.conf", "/etc/resolv.conf", "--die-with-parent"]
    proxy = [*in_root(image, *resolver), "/bin/aa-proxy", f"--listen=127.0.0.1:{port}"]
    sidecar = box.start(*proxy, "--policy=/policy.yaml", env={"SSL_CERT_FILE": "/ca.pem"})
    line = next(line for line in sidecar.stderr if "warning" not in line)
    assert "listening on" in line, line
    succeeded(box.bare(*proxy, "--probe"))
    box.aasm = volume / "bin/aasm"
    flags = ["--isolation-backend=aasm-native", f"--proxy=127.0.0.1:{port}", "--credential=API_TOKEN@svc.test"]
    script = f'curl -fsS -H "Authorization: $API_TOKEN" {api.url}'
    assert box.ok(script, flags=flags, env={"API_TOKEN": None, "SSL_CERT_FILE": None}) == "served\n"
    assert api.header() == [SECRET]


def test_a_job_without_glibc_runs_and_is_told_why_it_cannot_start_a_proxy_of_its_own(box, volume, needs):
    needs("busybox")
    job = in_root(make_root(box), "--ro-bind", volume, "/aasm", "--tmpfs", "/tmp", "--setenv", "HOME", "/tmp")
    run = [*job, "/aasm/bin/aasm-run", "--isolation-backend=aasm-native", "--read=/data/public"]
    assert box.bare(*run, "cat", "/data/public", "/data/secret").stdout == "public\n"
    assert "aasm" in succeeded(box.bare(*job, "/aasm/bin/aasm", "--version"))
    result = box.bare(*run, "--allow-host=a.test", "echo", "started")
    assert (result.returncode, result.stdout) == (REFUSED, "") and "needs glibc" in result.stderr, result.stderr
