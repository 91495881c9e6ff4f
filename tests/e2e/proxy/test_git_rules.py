"""Real git and Git LFS against git http-backend. A refusal is judged by what the server's repositories hold."""

import json
import os
import shlex
import subprocess

import pytest

from api import Handler
from harness import SECRET, on_native_too, succeeded
from http2 import Http2Api


def run_backend(server, request):
    path, _, query = request.path.partition("?")
    variables = {
        "PATH": os.environ["PATH"],
        "GIT_PROJECT_ROOT": str(server.root),
        "GIT_HTTP_EXPORT_ALL": "1",
        "REMOTE_USER": "me",
        "REQUEST_METHOD": request.headers["pseudo-method"] or getattr(request, "command", None),
        "PATH_INFO": path,
        "QUERY_STRING": query,
        "CONTENT_TYPE": request.headers["Content-Type"] or "",
        "HTTP_CONTENT_ENCODING": request.headers["Content-Encoding"] or "",
        "GIT_PROTOCOL": request.headers["Git-Protocol"] or "",
    }
    output = subprocess.run(["git", "http-backend"], input=request.body, env=variables, capture_output=True).stdout
    head, _, body = output.partition(b"\r\n\r\n")
    return [tuple(line.lower().split(": ", 1)) for line in head.decode().splitlines()], body


def serve_lfs(server, request):
    """The batch API, and the basic transfer."""
    base, _, name = request.path.partition("/info/lfs/")
    if name == "objects/batch":
        batch = json.loads(request.body)
        for entry in batch["objects"]:
            entry["actions"] = {batch["operation"]: {"href": f"{server.url}{base}/info/lfs/objects/{entry['oid']}"}}
        return [("content-type", "application/vnd.git-lfs+json")], json.dumps(batch).encode()
    if name.startswith("objects/") and request.body:
        server.objects[name] = request.body
    return [], server.objects.get(name, b"{}")


def respond(server, request):
    return (serve_lfs if "/info/lfs/" in request.path else run_backend)(server, request)


class Site(Handler):
    def answer(self):
        fields, body = respond(self.server, self)
        super().answer(body, **dict(fields))


class Forge:
    """It has the repositories me/mine and you/yours, each with the branches main and agent/old."""

    def __init__(self, box, lab):
        self.box = box
        self.api = Http2Api(box, lab, Site, reply=lambda request: respond(self.api, request))
        self.api.root, self.api.objects = box.base / "forge", {}
        self.host = f"svc.test:{self.api.port}"
        self.mine, self.yours = (f"https://{self.host}/{name}.git" for name in ("me/mine", "you/yours"))
        box.host("git init -qb main; git commit -q --allow-empty -m first; git branch agent/old")
        for name in ("me/mine", "you/yours"):
            self.git("-c", "safe.directory=*", "clone", "-q", "--bare", "--no-local", "--upload-pack",
                     "git -c safe.directory='*' upload-pack", box.project, self.api.root / f"{name}.git")
        box.host("git commit -q --allow-empty -m second")
        self.push_rule = f"--allow-git-push={self.host}/me/mine#agent/*"

    def git(self, *arguments):
        return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout

    def refs(self, name="me/mine"):
        listing = self.git("-C", self.api.root / f"{name}.git", "for-each-ref", "--format=%(refname:short)=%(subject)")
        return listing.split()


UNCHANGED = ["agent/old=first", "main=first"]


@pytest.fixture(params=["HTTP/1.1", "HTTP/2"])
def forge(box, lab, request):
    made = Forge(box, lab)
    if request.param == "HTTP/1.1":
        made.api.context.set_alpn_protocols(["http/1.1"])
    return made


@on_native_too
def test_a_fetch_rule_allows_reading_one_repository(box, forge):
    flags = [f"--allow-git-fetch={forge.host}/me/mine"]
    script = f"for v in 0 2; do git -c protocol.version=$v clone -q {forge.mine} $v; git -C $v log --format=%s; done"
    assert box.ok(script, flags=flags) == "first\n" * 2
    theirs = box.sh(f"git ls-remote {forge.yours}", flags=flags)
    assert theirs.returncode and not forge.api.got("yours")
    assert "remote: aasm: refused" in theirs.stderr and f"--allow-git-fetch {forge.host}/you/yours" in theirs.stderr
    assert box.sh(f"git push {forge.mine} main", flags=flags).returncode and not forge.api.got("receive-pack")


@on_native_too
def test_a_push_rule_allows_only_its_branches(box, forge):
    box.ok(f"git push -q {forge.mine} main:agent/new main:agent/old", flags=[forge.push_rule])
    pushed = ["agent/new=second", "agent/old=second", "main=first"]
    for target, printed in {
        f"{forge.mine} main": "! [remote rejected] main -> main (aasm: refused",
        f"{forge.mine} main:agent/also main": "allows pushing refs/heads/main",
        f"{forge.mine} main:refs/tags/agent/v1": "allows pushing refs/tags/agent/v1",
        f"{forge.mine} :agent/old": "it deletes refs/heads/agent/old",
        f"{forge.yours} main:agent/new": "remote: aasm: refused",
    }.items():
        result = box.sh(f"git push {target} 2>&1", flags=[forge.push_rule])
        assert result.returncode and printed in result.stdout, result.stdout
    assert (forge.refs(), forge.refs("you/yours")) == (pushed, UNCHANGED)
    assert sum(b"PACK" in request.body for request in forge.api.requests) == 1


def test_a_push_too_large_for_gits_buffer_and_the_flag_that_a_refusal_names(box, forge):
    box.write("large", os.urandom(5 << 20))
    box.host("git add large; git commit -qm large")
    script = f"git push -q {forge.mine} main 2>&1"
    refused, flag = box.sh(script, flags=[forge.push_rule]), f"--allow-git-push '{forge.host}/me/mine#main'"
    assert "[remote rejected]" in refused.stdout and flag in refused.stdout and forge.refs() == UNCHANGED
    box.ok(script, flags=shlex.split(flag))
    assert "main=large" in forge.refs()


def test_a_push_with_a_brokered_password(box, forge):
    header = "Authorization: Basic $(printf me:$API_TOKEN | base64 -w0)"
    script = f'git -c http.extraHeader="{header}" push -q {forge.mine} main:agent/new'
    box.ok(script, flags=[forge.push_rule, "--credential=API_TOKEN@svc.test"])
    assert "agent/new=second" in forge.refs()
    assert box.host(f"printf me:{SECRET} | base64 -w0") in forge.api.header()[-1]


def test_lfs_follows_the_rule_of_its_repository(box, forge, needs):
    needs("git-lfs")
    box.write("model.bin", "weights\n")
    box.host("git lfs install --skip-repo; git lfs track '*.bin'; git add -A; git commit -qm model")
    fetching = [f"--allow-git-fetch={forge.host}/me/mine"]
    box.host(f"git remote add mine {forge.mine}; git remote add yours {forge.yours}")
    for remote, flags in (("mine", fetching), ("yours", [forge.push_rule])):
        result = box.sh(f"git lfs push --all {remote} main 2>&1", flags=flags)
        assert result.returncode and "aasm: refused" in result.stdout and not forge.api.objects, result.stdout
    box.ok("git lfs push --all mine main; git push -q mine main:agent/new", flags=[forge.push_rule])
    assert list(forge.api.objects.values()) == [b"weights\n"]
    result = box.sh(f"git clone -qb agent/new {forge.mine} copy; cat copy/model.bin", flags=fetching)
    assert succeeded(result) == "weights\n"
