"""Real package managers under the registry profiles, against a mock that has the registries' names."""

import json
import os
import shutil

import pytest

from harness import SECRET, on_native_too, succeeded
from registries import Registry

pytestmark = pytest.mark.slow_in_guest
MANIFEST = json.dumps({"name": "app", "version": "1.0.0", "dependencies": {"@mock/dep": "1.0.0"}})
CRATE = '[package]\nname = "app"\nversion = "1.0.0"\nedition = "2021"\n[dependencies]\nmockdep = "1"\n'
POM = """<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId><packaging>pom</packaging>
<parent><groupId>mock</groupId><artifactId>dep</artifactId><version>1</version><relativePath/></parent></project>"""
GRADLE = """repositories { mavenCentral() }; configurations { c }; dependencies { c "mock:dep:1@pom" }
task show { doLast { println configurations.c.singleFile.text } }"""
PYPROJECT = '[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\npython = "^3.8"\ndep = "1.0"\n'
PROJECT = {
    "package.json": MANIFEST,
    "Cargo.toml": CRATE,
    "src/lib.rs": "",
    "go.mod": "module app\n",
    "pom.xml": POM,
    "build.gradle": GRADLE,
}
RUN_DEP = "node node_modules/@mock/dep/index.js"
# For each program: its profile, and a script that prints "installed".
CLIENTS = {
    "npm": ("npm", f"npm install --fetch-retries 0; {RUN_DEP}"),
    "pnpm": ("npm", f"pnpm install --fetch-retries 0; {RUN_DEP}"),
    "yarn": ("npm", f"YARN_NODE_LINKER=node-modules yarn install; {RUN_DEP}"),
    "bun": ("npm", f"bun install; {RUN_DEP}"),
    "pip3": ("pypi", "pip3 install --retries 0 --target site dep; python3 site/dep.py"),
    "uv": ("pypi", "uv pip install --python /usr/bin/python3 --target site dep; python3 site/dep.py"),
    "poetry": ("pypi", f"echo '{PYPROJECT}' >pyproject.toml; poetry install; poetry run python -m dep"),
    "cargo": ("crates", "cargo fetch --config net.retry=0; cat $CARGO_HOME/registry/src/*/mockdep-1.0.0/src/lib.rs"),
    "go": ("go", "GOSUMDB=off go mod download mock.test/dep@v1.0.0; cat $GOMODCACHE/mock.test/dep@v1.0.0/note"),
    "mvn": ("maven", "mvn -q -Dmaven.repo.local=$PWD/repo validate; cat repo/mock/dep/1/dep-1.pom"),
    "gradle": ("maven", "gradle --no-daemon -q show"),
    "conda": (None, "conda search --override-channels -c https://conda.test/channel dep"),
}
NOT_IN_DEBIAN = ["pnpm", "yarn", "bun", "uv", "poetry", "conda"]


@pytest.fixture
def registry(box, lab):
    for name, text in PROJECT.items():
        box.write(name, text)
    return Registry(box, lab)


@pytest.fixture
def client(box, needs, missing):
    """Makes a program runnable, and returns its flags and its script."""

    def get(program):
        if program not in NOT_IN_DEBIAN:
            needs(program)
        elif found := shutil.which(program):
            box.env["PATH"] += ":" + os.path.dirname(found)
        else:
            missing(program)
        profile, script = CLIENTS[program]
        return ["--profile", profile] if profile else ["--allow-http", "GET conda.test/**"], script

    return get


def installs(box, registry, flags, script):
    assert "installed" in box.ok(script, flags=flags)
    assert registry.requests


@on_native_too
@pytest.mark.parametrize("program", CLIENTS)
def test_a_client_installs_with_no_set_up(box, registry, client, program):
    box.env["SSL_CERT_FILE"] = str(registry.authority)
    installs(box, registry, *client(program))


def test_an_authority_that_nothing_names_is_not_trusted(box, registry, client):
    flags, script = client("pip3")
    assert "installed" not in box.sh(script, flags=flags).stdout and not registry.requests


@on_native_too
@pytest.mark.parametrize(
    "program, place, text",
    [
        ("npm", "NODE_EXTRA_CA_CERTS", "{path}"),
        ("npm", "NPM_CONFIG_CAFILE", "{path}"),
        ("npm", "~/.npmrc", "cafile={path}"),
        ("npm", "~/.npmrc", "ca={inline}"),
        ("npm", "./.npmrc", "cafile=certs/ca.pem"),
        ("pnpm", "~/.npmrc", "cafile={path}"),
        ("yarn", "~/.yarnrc.yml", "httpsCaFilePath: {path}"),
        ("yarn", "./.yarnrc.yml", "httpsCaFilePath: certs/ca.pem"),
        ("pip3", "PIP_CERT", "{path}"),
        ("pip3", "REQUESTS_CA_BUNDLE", "{path}"),
        ("pip3", "~/.config/pip/pip.conf", "[global]\ncert = {path}"),
        ("cargo", "CARGO_HTTP_CAINFO", "{path}"),
        ("cargo", "~/.cargo/config.toml", '[http]\ncainfo = "{path}"'),
        ("go", "SSL_CERT_DIR", "{path.parent}"),
        ("conda", "~/.condarc", "ssl_verify: {path}"),
    ],
)
def test_a_companys_authority_keeps_working(box, registry, client, program, place, text):
    pem = registry.authority.read_text()
    text = text.format(path=registry.authority, inline=json.dumps(pem))
    box.write("certs/ca.pem", pem)
    if "/" in place:
        box.write(place.replace("~", str(box.home)), text + "\n")
    else:
        box.env[place] = text
    installs(box, registry, *client(program))


@on_native_too
@pytest.mark.parametrize("kind", ["JKS", "PKCS12"])
def test_a_trust_store_in_javas_options_keeps_working(box, registry, client, kind):
    flags, script = client("mvn")
    plain = "-J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE -J-Dkeystore.pkcs12.macAlgorithm=NONE"
    box.host(
        f"keytool -importcert -noprompt {plain} -storetype {kind} -storepass dummy-1 -keystore store "
        f"-file {registry.authority}"
    )
    box.env["MAVEN_OPTS"] = f"-Djavax.net.ssl.trustStore={box.project}/store"
    installs(box, registry, flags, script)


def test_a_secret_is_not_sent_on_the_word_of_a_file_that_the_job_can_write(box, registry):
    flags = ["--profile", "npm", "--credential", "API_TOKEN@registry.npmjs.org"]
    script = 'curl -sf -H "Authorization: Bearer $API_TOKEN" https://registry.npmjs.org/config.json'
    box.write(".npmrc", f"cafile={box.write('ca.pem', registry.authority.read_text())}\n")
    assert box.sh(script, flags=flags).returncode and not registry.requests
    box.ok(script, flags=flags, env={"NODE_EXTRA_CA_CERTS": str(registry.authority)})
    assert registry.got(SECRET)


@pytest.mark.parametrize(
    "program, audit", [("npm", "npm audit"), ("pnpm", "pnpm audit"), ("yarn", "yarn npm audit"), ("bun", "bun audit")]
)
def test_an_audit_passes(box, registry, client, program, audit):
    box.env["SSL_CERT_FILE"] = str(registry.authority)
    flags, script = client(program)
    box.ok(script, flags=flags)
    registry.requests.clear()
    box.ok(audit, flags=flags)
    assert registry.writes() and all("POST /-/npm/v1/security/" in write for write in registry.writes())


LOG_IN = "echo //registry.npmjs.org/:_authToken=dummy >.npmrc"
WHEEL = "curl -fsSO https://files.pythonhosted.org/packages/dep-1.0-py3-none-any.whl"


@on_native_too
@pytest.mark.parametrize(
    "program, publish, method, target",
    [
        ("npm", f"{LOG_IN}; npm publish", "PUT", "registry.npmjs.org/app"),
        ("pnpm", f"{LOG_IN}; pnpm publish --no-git-checks", "PUT", "registry.npmjs.org/app"),
        ("uv", f"{WHEEL}; uv publish -t x --publish-url https://pypi.org/legacy/ *.whl", "POST", "pypi.org/legacy/"),
        ("cargo", "CARGO_REGISTRY_TOKEN=dummy cargo publish --no-verify", "PUT", "crates.io/api/v1/crates/new"),
    ],
    ids=["npm", "pnpm", "uv", "cargo"],
)
def test_publishing_takes_a_further_rule(box, registry, client, program, publish, method, target):
    box.env["SSL_CERT_FILE"] = str(registry.authority)
    box.write("Cargo.toml", CRATE.replace('mockdep = "1"', ""))
    flags, _ = client(program)
    refused = box.run("sh", "-ec", publish, flags=flags)
    assert refused.returncode and "403" in refused.stdout + refused.stderr and not registry.writes(), refused.stderr
    succeeded(box.run("sh", "-ec", publish, flags=[*flags, "--allow-http", f"{method} {target}"]))
    assert registry.writes() == [f"{method} /{target.partition('/')[2]}"]
