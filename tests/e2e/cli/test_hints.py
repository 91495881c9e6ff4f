"""The lines after a failed run name plausible causes, and their flags work when they are pasted."""

import re
import shlex
import shutil
import socket

import pytest

from harness import NATIVE, NS, Listener, on_backends, on_native_too, succeeded
from lab import FAR

NAMES = ["plain", "a b ", "it's \"$HOME\" `id` !x", "-r;*?[a]{b,c}\\#~", "é 😀"]
SETTINGS = [".npmrc", ".netrc", ".curlrc", ".profile", ".config/pip/pip.conf", "package.json", "pyproject.toml"]
PYTHON = "/usr/bin/python3"
FETCH = "assert exchange(u.hostname, u.port, b'hello') == 'hello'"


def hints(result):
    return [line for line in result.stderr.splitlines() if line.startswith("aasm:")]


def offered(result):
    assert result.returncode, result.stdout
    return re.findall(r"^aasm: .*(?:to allow it: |, which )(--.*?)(?: would change)?$", result.stderr, re.MULTILINE)


def paste(box, flags, *argv, given=(), shell="sh"):
    command = box.command(*argv, flags=given)
    at = command.index("exec")
    return succeeded(box.bare(shell, "-c", " ".join([shlex.join(command[:at]), *flags, shlex.join(command[at:])])))


def need(script):
    if not shutil.which(script.split()[0], path="/usr/local/bin:/usr/bin:/bin"):
        pytest.skip(f"needs {script.split()[0]}")


@pytest.fixture
def settled(box):
    """A home that has been lived in. With update checks on, npm's refused one would be named."""
    for name in SETTINGS:
        box.write(box.home / name, "{}" if name.endswith(".json") else "")
    box.mkdir(box.home / "node_modules")
    box.write("bad.c", "int main() { x }"), box.write("Makefile", "all:\n\tfalse\n")
    box.write("package.json", '{"scripts": {"test": "exit 1"}}'), box.write(".npmrc", "update-notifier=false")
    box.host("git init -q")
    return box


@pytest.mark.parametrize(
    "script",
    [
        f"{PYTHON} -c 'import absent'",
        f"{PYTHON} -m pip install --no-index absent",
        "gcc bad.c",
        "make",
        "node -e 'require(\"absent\")'",
        "npm test",
        "git checkout absent",
        "curl -sS file:///absent",
        "bash -lc false",
    ],
)
@on_native_too
def test_a_failure_of_its_own_gets_no_hint(settled, script):
    need(script)
    result = settled.sh(f"exec {script}")
    assert result.returncode and settled.bare("sh", "-c", script).returncode
    # Node cannot be told apart from the programs that need /proc.
    assert [line for line in hints(result) if settled.backend != NATIVE or " /proc" not in line] == []


@pytest.mark.parametrize(
    "script, name, content",
    [
        (f"{PYTHON} -B DATA/m.py", "m.py", ""),
        (f"env PYTHONPATH=DATA {PYTHON} -Bc 'import m'", "m.py", ""),
        ("gcc -fsyntax-only -xc -include DATA/m.h /dev/null", "m.h", ""),
        ("node DATA/m.js", "m.js", ""),
        ("make -f DATA/m.mk", "m.mk", "all:"),
        ("git config -f DATA/config a.b", "config", "[a]\nb = c"),
        ("curl -sS file://DATA/page", "page", ""),
        ("cat ~/.curlrc", "../.curlrc", ""),
    ],
)
@on_native_too
def test_a_failure_by_a_denial_gets_the_hint_that_cures_it(settled, script, name, content):
    need(script)
    settled.write(settled.mkdir(settled.home / "data") / name, content)
    script = "exec " + script.replace("DATA", "~/data").replace("~", str(settled.home))
    flags = [flag for flag in offered(settled.sh(script)) if flag != "--read /proc"]
    assert flags and all("/data" in flag or ".curlrc" in flag and "cat" in script for flag in flags)
    paste(settled, flags, "sh", "-c", script)


@pytest.mark.parametrize("name", NAMES)
@on_native_too
def test_a_flag_for_a_path_can_be_pasted(box, name):
    directory = box.mkdir(box.outside / name)
    file, program = box.write(directory / name, ""), box.write(directory / f"{name}.sh", "#!/bin/sh\n", 0o755)
    listener = Listener(socket.AF_UNIX, str(directory / "s"))
    connect = "import socket, sys; socket.socket(1).connect(sys.argv[1])"
    readable = ["--read", directory]
    for kind, argv, given in [
        ("--read", ["cat", file], []),
        ("--read", [program], []),
        ("--write", ["tee", file], readable),
        ("--write", ["mkdir", directory / "new"], readable),
        ("--unix-socket", [PYTHON, "-Sc", connect, directory / "s"], []),
    ]:
        flags = offered(box.run(*argv, flags=given))
        assert flags and all(flag.startswith(kind) for flag in flags), argv
        paste(box, flags, *argv, given=given, shell="bash" if kind == "--write" else "sh")
    assert listener.was_reached() and (directory / "new").is_dir()
    listener.socket.close()


@pytest.mark.parametrize("name", [*NAMES, "a**b", "*"])
@on_backends(NATIVE)
def test_the_flag_for_a_protected_path_can_be_pasted(box, name):
    path = box.mkdir(name) / ".envrc"
    other = box.mkdir("other") / ".envrc"
    paste(box, offered(box.run("tee", path)), "sh", "-c", 'tee "$@"; true', "-", path, other)
    assert path.exists() and not other.exists()


@pytest.mark.parametrize("given", [[], ["--allow-host", "other.test"]], ids=["closed", "proxied"])
@on_native_too
def test_a_flag_for_the_network_can_be_pasted(box, lab, given):
    far, near = lab.serve(), lab.serve(address="127.0.0.1")
    lab.records["mirror.test"] = [FAR]
    for url, expected in [
        (f"http://mirror.test:{far.port}/simple", f"--allow-host mirror.test:{far.port}"),
        (f"http://{FAR}:{far.port}/", f"--allow-host {FAR}:{far.port}"),
        (f"http://localhost:{near.port}/", f"--host-port {near.port}"),
    ]:
        script = f"from urllib.parse import urlsplit; u = urlsplit('{url}'); {FETCH}"
        assert offered(box.python(script, flags=given)) == [expected]
        paste(box, [expected], *box.python_command(script), given=given)


@pytest.mark.parametrize(
    "script, variable",
    [
        ("npm view --fetch-retries=0 --no-update-notifier a", "npm_config_registry"),
        (f"{PYTHON} -m pip download --retries=0 --disable-pip-version-check a", "PIP_INDEX_URL"),
    ],
)
def test_a_refused_mirror_is_offered_with_its_port(settled, script, variable):
    need(script)
    result = settled.sh(script, flags=["--env", f"{variable}=https://mirror.test:4873/simple"])
    assert offered(result) == ["--allow-host mirror.test:4873"] and len(hints(result)) == 1


@on_backends(NS)
def test_a_hidden_login_is_named_once_a_server_was_reached(settled, lab):
    server = lab.serve()
    lab.records["svc.test"] = [FAR]
    settled.write("job.py", "import os\nopen(os.path.expanduser('~/.netrc'))")
    for first, is_named in [("", False), (f"dial('svc.test', {server.port}); ", True)]:
        result = settled.python(f"{first}exec(open('job.py').read())", flags=["--allow-host=svc.test"])
        assert result.returncode and any(".netrc" in line for line in hints(result)) == is_named


def test_a_waiver_can_be_pasted(box):
    given = ["--isolation-backend", NATIVE, "--max-tmp-bytes", "1M"]
    paste(box, re.findall("reported as degraded: (.*)", box.refusal(*given)), "true", given=given)
