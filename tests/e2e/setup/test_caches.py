"""A package that the host has needs no network, a new one can be fetched, and the host's cache never changes."""

import base64
import hashlib
import json
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from harness import on_native_too
from repositories import around_a_host_change

pytestmark = pytest.mark.slow
GRADLE_METADATA = ".gradle/caches/modules-2/metadata-2"


@pytest.fixture
def mirror(box):
    """Serves ~/mirror, and returns its port."""
    server = box.start(sys.executable, "-um", "http.server", "-b", "127.0.0.1", "-d", box.mkdir(box.home / "mirror"), 0)
    return server.stdout.readline().split()[5]


def contents(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def fetches_only_what_is_new(box, port, cache, build, add):
    """`build` has run on the host. `add` makes the project need one more package."""
    before = contents(box.home / cache)
    assert before and "built" in box.ok(build)
    assert box.sh(add).returncode != 0
    box.ok(add, flags=["--host-port", port])
    assert "built" in box.ok(build)
    assert contents(box.home / cache) == before


@on_native_too
def test_cargo(box, needs, mirror):
    needs("cargo")
    box.write(box.home / "mirror/config.json", json.dumps({"dl": f"http://localhost:{mirror}/{{crate}}.crate"}))
    for name in ("one", "Second"):
        box.write(box.base / f"{name}-1.0.0/Cargo.toml", f'[package]\nname = "{name}"\nversion = "1.0.0"\n')
        box.write(box.base / f"{name}-1.0.0/src/lib.rs", "")
        box.host(f"tar -czf ~/mirror/{name}.crate -C {box.base} {name}-1.0.0")
        digest = hashlib.sha256((box.home / f"mirror/{name}.crate").read_bytes()).hexdigest()
        entry = {"name": name, "vers": "1.0.0", "deps": [], "features": {}, "cksum": digest}
        box.write(box.home / "mirror" / {"one": "3/o/one", "Second": "se/co/second"}[name], json.dumps(entry))
    source = f'[source.crates-io]\nreplace-with = "m"\n[source.m]\nregistry = "sparse+http://localhost:{mirror}/"\n'
    box.write(box.home / ".cargo/config.toml", f"{source}[net]\nretry = 0\n")
    box.write("Cargo.toml", '[package]\nname = "p"\nversion = "1.0.0"\n[dependencies]\none = "1"\n')
    box.write("src/lib.rs", "")
    box.host("cargo fetch")
    add = """grep -q Second Cargo.toml || echo 'Second = "1"' >>Cargo.toml; cargo fetch"""
    fetches_only_what_is_new(box, mirror, ".cargo", "cargo check --offline; echo built", add)


@on_native_too
def test_npm(box, needs, mirror):
    needs("npm")
    for name in ("one", "two"):
        box.write(box.base / "package/package.json", json.dumps({"name": name, "version": "1.0.0"}))
        box.host(f"tar -czf ~/mirror/{name}.tgz -C {box.base} package")
        digest = base64.b64encode(hashlib.sha512((box.home / f"mirror/{name}.tgz").read_bytes()).digest()).decode()
        dist = {"tarball": f"http://localhost:{mirror}/{name}.tgz", "integrity": f"sha512-{digest}"}
        versions = {"1.0.0": {"name": name, "version": "1.0.0", "dist": dist}}
        box.write(box.home / "mirror" / name, json.dumps({"dist-tags": {"latest": "1.0.0"}, "versions": versions}))
    quiet = "audit=false\nfetch-retries=0\nupdate-notifier=false"
    box.write(box.home / ".npmrc", f"registry=http://localhost:{mirror}/\n{quiet}")
    box.write("package.json", "{}")
    box.host("npm install one")
    fetches_only_what_is_new(box, mirror, ".npm", "npm ci --offline; echo built", "npm install two")
    assert box.sh(f"ls {box.home}/.npm/_cacache/index-v5").stdout == ""


def publish_module(box, path, files):
    directory = box.home / "mirror" / "".join(f"!{each.lower()}" if each.isupper() else each for each in path) / "@v"
    box.write(directory / "list", "v1.0.0\n")
    box.write(directory / "v1.0.0.info", '{"Version": "v1.0.0"}')
    box.write(directory / "v1.0.0.mod", f"module {path}\n")
    with zipfile.ZipFile(box.write(directory / "v1.0.0.zip", ""), "w") as archive:
        for name, text in {**files, "go.mod": f"module {path}\n"}.items():
            archive.writestr(f"{path}@v1.0.0/{name}", text)


@on_native_too
def test_go(box, needs, mirror):
    needs("go")
    debians = Path("/usr/share/gocode/src/github.com/google/uuid")
    publish_module(box, "github.com/Google/uuid", {each.name: each.read_text() for each in debians.glob("*.go")})
    publish_module(box, "example.test/two", {"two.go": "package two\n"})
    box.write(box.home / ".config/go/env", f"GOPROXY=http://localhost:{mirror}\nGOSUMDB=off\nGOFLAGS=-modcacherw\n")
    box.write("main.go", 'package main\nimport "github.com/Google/uuid"\nfunc main() { print(uuid.Nil.String()) }\n')
    box.host("go mod init own; go mod tidy")
    clone = box.write(box.home / "go/pkg/mod/cache/vcs/0a/config", "url = https://me:dummy-token@origin.test\n")
    fetches_only_what_is_new(box, mirror, "go", "go list -deps; echo built", "go get example.test/two@v1.0.0")
    assert box.sh(f"cat {clone} {box.home}/go/pkg/mod/cache/download/*/*/uuid/@v/*.mod").stdout.startswith("module")


@on_native_too
@pytest.mark.parametrize("is_replaced", [False, True], ids=["made", "replaced"])
@pytest.mark.parametrize(
    "shown, hidden",
    [
        ("go/pkg/mod/cache/download/a.test/m/@v/v1.mod", "go/pkg/mod/cache/vcs/0a/config"),
        (".cargo/registry/index/a/config.json", ".cargo/registry/index/a/.git/config"),
        (".cargo/registry/cache/a/one-1.crate", ".cargo/registry/index/b/.git/config"),
        (f"{GRADLE_METADATA}/module-metadata.bin", f"{GRADLE_METADATA}/resource-at-url.bin"),
        (".cache/pre-commit/repo1/hook", ".cache/pre-commit/patch1"),
        (".cache/pre-commit/repo1/hook", ".cache/pre-commit/db.db"),
        (".cache/pre-commit/repo1/.git/../hook", ".cache/pre-commit/repo1/.git/config"),
        (".asdf/plugins/a/bin/list-all", ".asdf/plugins/b/.git/config"),
        (".local/share/mise/plugins/a/bin/list-all", ".local/share/mise/plugins/b/.git/config"),
        ("lib/.git/../module.py", "lib/.env"),
        ("lib/.git/../module.py", "lib/.env.local"),
    ],
)
def test_what_a_toolchain_hides_stays_hidden_if_the_host_writes_it_during_the_run(box, shown, hidden, is_replaced):
    shown, hidden = box.home / shown, box.home / hidden
    box.write(".pre-commit-config.yaml", "")
    box.env["PYTHONPATH"] = str(box.home / "lib")
    box.host(f"mkdir -p {shown.parent}; echo package >{shown}")
    if is_replaced:
        box.write(hidden, "earlier\n")
    change = f"mkdir -p {hidden.parent}; echo dummy-token >{hidden}.new; mv {hidden}.new {hidden}"
    out, _ = around_a_host_change(box, "", change, f"cat {shown.resolve()} {hidden}")
    assert out == "package\n" and box.host(f"cat {hidden}") == "dummy-token\n"


@on_native_too
def test_plugins_can_be_listed_and_a_link_among_them_grants_nothing(box):
    plugins = box.write(box.outside / "asdf/plugins/a/bin/list-all", "plugin\n").parents[2]
    (plugins / "linked").symlink_to(box.write(box.home / "own/notes", "private\n").parent)
    box.env["ASDF_DATA_DIR"] = str(plugins.parent)
    script = f"cat $ASDF_DATA_DIR/plugins/*/bin/list-all {box.home}/own/notes"
    assert box.sh(script).stdout == "plugin\n" and box.host(script) == "plugin\nprivate\n"
    (plugins / "project").symlink_to(box.project)
    box.host("git init -q")
    box.ok("git status")


def test_pre_commits_clones_are_found_among_many_other_files(box):
    box.write(".pre-commit-config.yaml", "")
    hook = box.write(box.home / ".cache/pre-commit/repo1/hook", "hook\n")
    box.host("seq -f patch%g 2000 | xargs touch", cwd=hook.parents[1])
    assert box.sh(f"cat {hook}; ls {hook.parents[1]}").stdout == "hook\nrepo1\n"


POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>own</groupId><artifactId>own</artifactId><version>1</version>
<properties><maven.compiler.release>11</maven.compiler.release></properties><dependencies>{}</dependencies></project>"""
DEPENDENCY = "<dependency><groupId>{0}</groupId><artifactId>{0}</artifactId><version>debian</version></dependency>"


@on_native_too
def test_maven(box, needs, mirror):
    needs("mvn", "javac")
    debians = Path("/usr/share/maven-repo")
    for group in debians.iterdir():
        (box.home / "mirror" / group.name).symlink_to(group)
    pom = box.home / "mirror/two/two/debian/two-debian.pom"
    box.write(pom, POM.format("").replace("own", "two").replace(">1<", ">debian<"))
    shutil.copy(next(debians.glob("commons-io/commons-io/debian/*.jar")), pom.with_suffix(".jar"))
    settings = f"<mirror><id>m</id><url>http://localhost:{mirror}</url><mirrorOf>*</mirrorOf></mirror>"
    box.write(box.home / ".m2/settings.xml", f"<settings><mirrors>{settings}</mirrors></settings>")
    box.write("pom.xml", POM.format(DEPENDENCY.format("commons-io")))
    box.write("next.xml", POM.format(DEPENDENCY.format("two")))
    box.write("src/main/java/A.java", "class A { org.apache.commons.io.IOUtils used; }")
    version = next((debians / "org/apache/maven/plugins/maven-compiler-plugin").glob("[0-9]*")).name
    goal = f"mvn -q org.apache.maven.plugins:maven-compiler-plugin:{version}:compile"
    box.host(f"{goal} -Duser.home=$HOME; rm -r target")
    fetches_only_what_is_new(box, mirror, ".m2", f"{goal} -o; echo built", f"cp next.xml pom.xml; {goal} -U")
    assert (box.project / "target/classes/A.class").exists()


def test_mavens_repository_is_withheld_if_it_may_have_noted_a_password(box):
    noted = box.write(box.home / ".m2/repository/a/a.lastUpdated", "noted\n")
    for user, expected in (("", "noted\n"), ("me:dummy-token@", "")):
        mirror = f"<mirrors><mirror><id>m</id><url>https://{user}mirror.test</url></mirror></mirrors>"
        box.write(box.home / ".m2/settings.xml", f"<settings>{mirror}</settings>")
        result = box.sh(f"cat {noted}")
        assert result.stdout == expected and ("every package" in result.stderr) == bool(user)


def test_a_lock_file_copies_nothing_but_packages_and_follows_no_link_of_the_jobs(box):
    download = box.home / "go/pkg/mod/cache/download"
    box.write(download / "a.test/m/@v/v1.mod", "package\n")
    box.write(box.home / "go/private/@v/v1.mod", "private\n")
    (download / "link.test").symlink_to(box.home / "go/private")
    lines = [f"{path} v1/go.mod h1:x\n" for path in ("a.test/m", "../../../../private", "link.test")]
    box.ok(f"mkdir -p $GOMODCACHE; ln -s {box.outside} $GOMODCACHE/cache")
    box.write("go.sum", "".join(lines))
    assert box.ok("find ~/.cache/ -name '*.mod' -exec cat {} +") == "package\n"
    assert not list(box.outside.iterdir())


def test_a_grant_of_the_hosts_cache_is_used_as_it_is(box):
    box.mkdir(box.home / ".cargo")
    assert box.ok("echo ${CARGO_HOME-unset}", flags=["--write", box.home / ".cargo"]) == "unset\n"
    assert box.ok("echo $CARGO_HOME") == f"{box.home}/.cache/cargo\n"


@on_native_too
def test_the_cache_lasts_beside_a_grant_beneath_it(box):
    box.write(box.home / ".cache/tool/browser", "the host's\n")
    flags = ["--read", box.home / ".cache/tool"]
    box.ok("echo mine >~/.cache/own", flags=flags)
    assert box.ok("cat ~/.cache/own ~/.cache/tool/browser", flags=flags) == "mine\nthe host's\n"
    command = "mkdir -p ~/.cache/tool; touch ~/.cache/tool/new; ls ~/.cache/tool; cat ~/.cache/own"
    assert box.ok(command) == "new\nmine\n"
    assert not (box.home / ".cache/tool/new").exists()


@on_native_too
def test_a_tool_that_searches_above_the_project_finds_no_unreadable_settings(box, needs):
    needs("cargo")
    box.write(box.home / ".cargo/config.toml", '[alias]\nv = "version"\n[registry]\ntoken = "dummy-token"\n')
    box.write(box.home / ".npmrc", "ignore-scripts=true\n//r.test/:_authToken=dummy-token\n")
    project = box.mkdir(box.home / "src/p")
    output = box.ok(f"cargo v; cat {box.home}/.npmrc; ! cat {box.home}/.cargo/config.toml", cwd=project)
    assert output.startswith("cargo ") and "ignore-scripts" in output and "dummy-token" not in output


@on_native_too
@pytest.mark.parametrize("on_path", [False, True])
def test_pnpms_store_has_its_path_outside_and_is_the_sandboxs_own(box, on_path):
    store = box.write(box.home / ".local/share/pnpm/store/v10/hosts", "").parents[1]
    box.write(store.parent / "pnpm", "#!/bin/sh\n", 0o755)
    box.env["PATH"] += f":{store.parent}" * on_path
    box.ok('mkdir -p "$pnpm_config_store_dir/v10"; touch "$pnpm_config_store_dir/v10/own"')
    assert box.ok('echo "$pnpm_config_store_dir"; ls "$pnpm_config_store_dir/v10"') == f"{store}\nown\n"
    assert [path.name for path in store.glob("v10/*")] == ["hosts"]
