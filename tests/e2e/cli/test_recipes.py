"""Each recipe of docs/recipes.md, with its commands and files taken from the page, against mocks in the lab."""

import base64
import json
import os
import re
import shutil
import subprocess

import pytest
import yaml

from api import Api, Handler, Request
from github_runner import Job
from harness import REFUSED, REPOSITORY, SECRET, TIMEOUT, succeeded
from lab import FAR, PRIVATE, web
from registries import tar_of
from tool_forms import with_etc

pytestmark = pytest.mark.slow_in_guest
PAGE = (REPOSITORY / "docs/recipes.md").read_text()
SECTIONS = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])
NAMES = """github.com registry.npmjs.org npm.corp.example api.example.com admin.example.com api.anthropic.com
    other.test""".split()
# A project's Makefile, and the stand-in for an agent, both run the script that a test leaves for them.
MAKEFILE = "test:\n\t@sh ./task\n"
AGENT = "#!/bin/sh\nexec sh ./task\n"


def recipe_for(title):
    return pytest.mark.parametrize("recipe", [title], indirect=True, ids=["page"])


class Recipe:
    """One section of the page. Its files are saved, and a test has to take each of its other blocks."""

    def __init__(self, box, title):
        self.box, self.blocks, self.system_files = box, [], {}
        for language, text in re.findall(r"^```(\w+)\n(.*?)^```", SECTIONS[title], re.MULTILINE | re.DOTALL):
            path = text.split()[1] if language == "yaml" else None
            if not path:
                self.blocks.append(text)
            elif path.startswith("/etc/"):
                self.system_files[path.removeprefix("/etc/")] = text
            else:
                box.write(path.replace("~", str(box.home)), text)

    def take(self):
        return self.blocks.pop(0)

    def run(self, before=""):
        """Runs the next block, and returns its output. It has to succeed."""
        return self.box.host(before + self.take())


@pytest.fixture
def recipe(request, box, lab):
    for agent in ("claude", "codex"):
        box.write(box.home / ".local/bin" / agent, AGENT, 0o755)
    box.env["PATH"] = f"{box.home}/.local/bin:{box.prefix}/bin:{box.env['PATH']}"
    box.write(box.home / ".npmrc", "update-notifier=false\nfetch-retries=0\n")
    box.write("Makefile", MAKEFILE)
    box.host("git init -qb main; git add -A; git commit -qm first")
    made = Recipe(box, request.param)
    yield made
    assert made.blocks == [], "the test runs every block of its recipe"


class Internet(Handler):
    """Git's server on github.com, the package left-pad on any other name, and "served" for the rest."""

    def serve(self):
        self.body = self.read_body()
        self.server.requests.append(Request(self))
        if ".git/" in self.path:
            self.serve_git()
        elif self.path == "/left-pad":
            dist = {"tarball": f"https://{self.headers['Host']}/left-pad/-/left-pad-1.0.0.tgz"}
            listing = {"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {**self.server.manifest, "dist": dist}}}
            self.answer(json.dumps({"name": "left-pad", **listing}).encode())
        elif self.path.endswith(".tgz"):
            files = {"package.json": json.dumps(self.server.manifest), "index.js": "console.log('padded')"}
            self.answer(tar_of({f"package/{name}": text for name, text in files.items()}))
        else:
            self.answer(b"{}" if "/security/" in self.path else b"served\n")

    def serve_git(self):
        if self.headers["Authorization"] != "Basic " + base64.b64encode(f"x-access-token:{SECRET}".encode()).decode():
            return self.answer(b"", 401, WWW_Authenticate='Basic realm="git"')
        path, _, query = self.path.partition("?")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.repositories),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "me",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
        }
        output = subprocess.run(["git", "http-backend"], input=self.body, env=variables, capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        self.answer(body, **dict(line.split(": ", 1) for line in head.decode().splitlines()))


def serve_internet(box, lab, address=FAR):
    made = Api(box, lab, Internet, ",".join(f"DNS:{name}" for name in NAMES), address, port=443)
    made.manifest, made.repositories = {"name": "left-pad", "version": "1.0.0"}, box.base / "repositories"
    lab.records |= {name: [address] for name in NAMES}
    return made


@pytest.fixture
def internet(box, lab):
    return serve_internet(box, lab)


def visit(*hosts):
    """A script that tries each of them."""
    return "".join(f"curl -s https://{host}/visit >/dev/null || true\n" for host in hosts)


def visited(internet):
    return [request.headers["Host"] for request in internet.requests if request.path == "/visit"]


def write_package(box, **fields):
    box.write("package.json", json.dumps({"name": "app", "version": "1.0.0", **fields}))


def test_every_recipe_has_a_test():
    tests = [test for name, test in globals().items() if name.startswith("test_")]
    assert {mark.args[1][0] for test in tests for mark in getattr(test, "pytestmark", []) if mark.args} == set(SECTIONS)


@recipe_for("Let an agent push only its own branch")
def test_an_agent_pushes_only_its_own_branch(box, recipe, internet):
    def branches(name):
        command = ["git", "-C", internet.repositories / name, "branch", "--format=%(refname:short)=%(subject)"]
        return subprocess.check_output(command, text=True).split()

    for name in ("acme/app.git", "acme/other.git"):
        subprocess.run(["git", "init", "-q", "--bare", internet.repositories / name], check=True)
    with_token = f"https://x-access-token:{SECRET}@github.com/acme"
    box.env |= {"GITHUB_TOKEN": SECRET, "GIT_SSL_CAINFO": box.env["SSL_CERT_FILE"]}
    box.host(f"git push -q {with_token}/app.git main; git push -q {with_token}/other.git main")
    box.host("git remote add origin git@github.com:acme/app.git")
    task = """git fetch -q origin; git commit -q --allow-empty -m fix; git push -q origin HEAD
        git push -q origin HEAD:main; git push -q origin :agent/fix-login
        git push -q https://github.com/acme/other.git HEAD; env"""
    box.write("task", task)
    output = recipe.run()
    assert branches("acme/app.git") == ["agent/fix-login=fix", "main=first"]
    assert branches("acme/other.git") == ["main=first"]
    assert "GITHUB_TOKEN=" in output and SECRET not in output

    box.host(f"git push -q {with_token}/app.git HEAD:main")
    assert "main=fix" in branches("acme/app.git")


@pytest.mark.slow
@recipe_for("Install an untrusted package")
def test_an_install_script_gets_no_secret_and_changes_nothing_unseen(box, recipe, internet, needs):
    needs("npm")
    box.write(".env", SECRET)
    write_package(box, scripts={"test": "node node_modules/left-pad; ! cat .env"})
    script = f"""cd $INIT_CWD; (cat .env {box.key}; echo $API_TOKEN ran) >found
        curl -s -X PUT https://registry.npmjs.org/visit; {visit("other.test")}"""
    internet.manifest["scripts"] = {"postinstall": script}

    listing = recipe.run()
    assert "found" in listing and "node_modules" in listing
    assert not (box.project / "found").exists() and not (box.project / "node_modules").exists()
    assert "padded" in recipe.run()
    assert (box.project / "found").read_text() == "ran\n" and visited(internet) == []

    box.host(script, env={"INIT_CWD": str(box.project)})
    assert (box.project / "found").read_text().count(SECRET) == 3
    assert visited(internet) == ["registry.npmjs.org", "other.test"]


@pytest.mark.slow
@recipe_for("Use a company's proxy, mirror and CA")
def test_a_companys_mirror_is_reached_with_its_token(box, lab, recipe, needs):
    needs("npm", "tinyproxy")
    mirror, log = serve_internet(box, lab, PRIVATE), box.base / "proxy.log"
    shutil.copy(box.env.pop("SSL_CERT_FILE"), box.write(box.home / "company/ca.pem", ""))
    config = box.write(box.base / "proxy.conf", f'Listen 127.0.0.1\nPort 3128\nLogFile "{log}"\nLogLevel Connect\n')
    lab.daemon(box, 3128, "tinyproxy", "-d", "-c", config)
    lab.records["proxy.corp.example"] = ["127.0.0.1"]
    box.env["NPM_TOKEN"] = SECRET
    scripts = {"postinstall": f"(env; cat ~/.npmrc) >seen; {visit('other.test')}"}
    write_package(box, dependencies={"left-pad": "1.0.0"}, scripts=scripts)

    settings = recipe.take()
    recipe.run(before=settings)
    assert (box.project / "node_modules/left-pad/index.js").exists()
    assert set(mirror.header()) == {f"Bearer {SECRET}"} and SECRET not in (box.project / "seen").read_text()
    assert "CONNECT npm.corp.example:443" in log.read_text() and "other.test" not in log.read_text()

    tunnels, requests = log.read_text().count("CONNECT npm"), len(mirror.requests)
    assert recipe.run(before=settings.splitlines(keepends=True)[0]) == "1.0.0\n"
    assert log.read_text().count("CONNECT npm") == tunnels and len(mirror.requests) > requests


@recipe_for("Work in a monorepo")
def test_a_monorepo_is_granted_whole_or_by_package(box, recipe):
    box.write("services/api/Makefile", MAKEFILE)
    box.write("lib/shared", "shared\n")
    box.write("services/billing/keys", SECRET)
    task = """cat ../../lib/shared ../billing/keys; echo >>built; echo >>../../lib/built
        git commit -q --allow-empty -m more; git diff && git log --format=%s"""
    box.write("services/api/task", task)
    built = [box.project / "services/api/built", box.project / "lib/built"]

    assert recipe.run() == f"shared\n{SECRET}more\nfirst\n"
    assert [path.read_text() for path in built] == ["\n", "\n"]
    assert recipe.run() == "shared\nmore\nfirst\n"
    assert [path.read_text() for path in built] == ["\n\n", "\n"]
    without_history = box.bare("sh", "-c", "aasm run --workdir services/api --read . --deny .git claude")
    assert without_history.stdout == f"shared\n{SECRET}"


DEV_SERVER = """
const {hostname, port} = new URL(process.env.DATABASE_URL)
require("http").createServer(async (request, response) => {
    const rows = await fetch(`http://${hostname}:${port}/rows`)
    response.end(await rows.text())
}).listen(3000, () => console.log("listening"))
"""


@pytest.mark.slow
@recipe_for("Run a dev server with a database")
def test_a_dev_server_reaches_its_database_and_no_other_service(box, lab, recipe, internet, needs):
    needs("npm")
    database, other = lab.serve(web, "127.0.0.1", 5432), lab.serve(web, "127.0.0.1", 6379)
    box.write("server.js", DEV_SERVER)
    migrate = f"curl -s localhost:5432/migrate localhost:6379; {visit('api.example.com', 'other.test')}"
    write_package(box, scripts={"dev": "node server.js", "migrate": migrate})

    server = box.start("sh", "-ec", recipe.take())
    try:
        assert "listening\n" in iter(server.stdout.readline, ""), server.stderr.read()
        # The published port opens a moment after the server's own.
        assert box.host("curl -s --retry 20 --retry-delay 1 --retry-all-errors localhost:3000").split() == ["5432"]
        recipe.run()
        server.wait(TIMEOUT)
    finally:
        box.bare(box.aasm, "stop")
    assert b"GET /rows " in database.received and b"GET /migrate " in database.received
    assert other.connections == 0 and visited(internet) == ["api.example.com"]
    assert box.host("curl -s localhost:6379").split() == ["6379"]


MCP_SERVER = """
require("readline").createInterface({input: process.stdin}).on("line", async line => {
    const {id, params} = JSON.parse(line), token = process.env.TRACKER_TOKEN
    const call = params.file ? require("fs").promises.readFile(params.file, "utf8") :
        fetch(params.url, {method: params.method, headers: {Authorization: `Bearer ${token}`}}).then(r => r.status)
    console.log(JSON.stringify({jsonrpc: "2.0", id, result: await call.catch(() => "failed"), token}))
})
"""


@recipe_for("Confine an MCP server")
def test_an_mcp_server_answers_on_stdout_and_reaches_only_its_api(box, recipe, internet, needs):
    needs("node")
    code = box.write(box.home / "mcp/tracker/server.js", MCP_SERVER)
    token = box.write(box.home / "mcp/tracker.token", f"{SECRET}\n")
    (server,) = json.loads(recipe.take().replace("/home/me", str(box.home)))["mcpServers"].values()
    calls = [
        ({"method": "GET", "url": "https://api.example.com/v1/issues/7"}, 200),
        ({"method": "DELETE", "url": "https://api.example.com/v1/issues/7"}, 403),
        ({"method": "GET", "url": "https://api.example.com/v1/users"}, 403),
        ({"method": "GET", "url": "https://other.test/"}, "failed"),
        ({"file": str(code)}, MCP_SERVER),
        ({"file": str(token)}, "failed"),
        ({"file": str(box.project / "Makefile")}, "failed"),
    ]
    lines = "".join(json.dumps({"id": number, "params": call[0]}) + "\n" for number, call in enumerate(calls))
    output = succeeded(box.bare(server["command"], *server["args"], input=lines))
    replies = sorted(map(json.loads, output.splitlines()), key=lambda reply: reply["id"])
    assert [reply["result"] for reply in replies] == [expected for _, expected in calls]
    assert internet.header() == [f"Bearer {SECRET}"] and SECRET not in output


@recipe_for("Set a policy for a whole team")
def test_both_of_a_teams_policies_hold(box, lab, recipe, internet):
    def with_system_policy(script):
        return with_etc(box, recipe.system_files, ["sh", "-ec", script], lab)

    for name in (".env", "keys/server.pem"):
        box.write(name, SECRET)
    policy = (box.project / "aasm.yaml").read_text()
    hosts = ["api.anthropic.com", "registry.npmjs.org", "github.com", "registry.yarnpkg.com"]
    lab.records["registry.yarnpkg.com"] = [FAR]
    box.write("task", f"cat .env keys/server.pem Makefile; echo >aasm.yaml; {visit(*hosts)}")

    output = succeeded(with_system_policy(recipe.take()))
    assert "/etc/aasm/policy.yaml" in output and MAKEFILE in output and SECRET not in output
    assert visited(internet) == hosts[:2] and "registry.yarnpkg.com" not in lab.queries
    assert (box.project / "aasm.yaml").read_text() == policy

    wider = "aasm run --policy aasm.yaml --allow-host api.example.com claude"
    refused = with_system_policy(wider)
    assert refused.returncode == REFUSED and "/etc/aasm/policy.yaml" in refused.stderr
    internet.requests.clear()
    succeeded(with_system_policy("aasm run --profile workspace exec -- sh task"))
    assert visited(internet) == hosts[:3]


@recipe_for("Coming from srt")
def test_the_policy_for_srts_settings_holds(box, recipe, internet):
    box.write(box.home / "datasets/rows", "rows\n")
    box.write(box.home / "notes", "notes\n")
    config = box.write("config/production.json", "{}")
    hosts = ["github.com", "api.example.com", "admin.example.com", "other.test"]
    box.write("task", f"cat ~/datasets/rows ~/notes {box.key}; echo >{config}; echo >config/new; {visit(*hosts)}")
    assert recipe.run() == "rows\n"
    assert config.read_text() == "{}" and (box.project / "config/new").exists() and visited(internet) == hosts[:2]


@recipe_for("Coming from Codex's sandbox")
def test_codex_commits_and_writes_the_added_directory(box, recipe, internet):
    library = box.mkdir(box.home / "library")
    task = f"""cat {box.key}; echo >../library/new; echo >.git/hooks/pre-commit; git commit -q --allow-empty -m more
        {visit("registry.npmjs.org", "other.test")}"""
    box.write("task", task)
    assert recipe.run() == ""
    assert (library / "new").exists() and not (box.project / ".git/hooks/pre-commit").exists()
    assert visited(internet) == ["registry.npmjs.org"]
    assert box.host("git log --format=%s; aasm undo >&2; git log --format=%s").split() == ["more", "first", "first"]


@pytest.mark.slow
@recipe_for("Coming from harden-runner")
def test_a_workflow_step_reaches_its_endpoints_and_fails_on_another(box, recipe, internet, needs):
    needs("npm")
    action = shutil.copytree(REPOSITORY / "oci/ci", box.base / "oci/ci") / "github"
    prefix = shutil.copytree(box.prefix, box.base / "prefix", copy_function=os.link)
    shutil.copy(REPOSITORY / "oci/ci/aasm-ci", prefix / "bin")
    box.env["PATH"] = f"{prefix}/bin:{box.env['PATH']}"
    write_package(box, dependencies={"left-pad": "1.0.0"}, scripts={"test": "node node_modules/left-pad; sh task"})
    locked = {"version": "1.0.0", "resolved": "https://registry.npmjs.org/left-pad/-/left-pad-1.0.0.tgz"}
    box.write("package-lock.json", json.dumps({"lockfileVersion": 3, "packages": {"node_modules/left-pad": locked}}))
    inputs = yaml.safe_load(recipe.take())[-1]["with"]

    for host, status in (("api.example.com", 0), ("other.test", 123)):
        box.write("task", visit(host))
        step = Job(box, action).step(**inputs)
        assert step.returncode == status and "padded" in step.stdout, step.stderr
    assert visited(internet) == ["api.example.com"] and "other.test" in step.summary.replace("\\", "")
    assert any(file.name.endswith("receipt.json") for file in step.artifact)
