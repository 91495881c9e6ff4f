"""Everyday work with files, toolchains and temporary directories."""

import concurrent.futures
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import SECRET, on_native_too, succeeded

MAKEFILE = "test: app\n\t./app\n\tgit add -A\n\tgit commit -qm built\napp: app.c\n\tcc -o app app.c\n"
PROGRAM = '#include <stdio.h>\nint main(void) { return puts("built and ran") < 0; }\n'


def test_make_test_builds_and_commits_and_adds_nothing_to_stderr(box):
    box.host("git init -q")
    box.write("Makefile", MAKEFILE)
    box.write("app.c", PROGRAM)
    result = box.run("make", "-s", "test")
    assert (result.returncode, result.stdout, result.stderr) == (0, "built and ran\n", "")
    assert box.host("git log --format='%an <%ae> %s'") == "Test User <user@example.test> built\n"


def test_temporary_directories_are_private_and_start_empty(box):
    name = box.base.name
    box.ok(f"test -f $(mktemp); echo x >/tmp/{name}.a; echo x >/dev/shm/{name}.a; echo x >/var/tmp/{name}.a")
    assert not any(Path(directory, f"{name}.a").exists() for directory in ("/tmp", "/dev/shm", "/var/tmp"))
    assert box.ok("find /tmp /dev/shm /var/tmp -name '*.a'") == ""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_python_multiprocessing(box, method):
    box.write(
        "job.py",
        f"""
import multiprocessing
if __name__ == "__main__":
    context = multiprocessing.get_context({method!r})
    with context.Pool(2) as pool, context.Manager() as manager:
        print(manager.list(pool.map(abs, [-1, -2])))
""",
    )
    assert box.ok("/usr/bin/python3 job.py") == "[1, 2]\n"


@on_native_too
def test_the_home_takes_saves_and_the_real_one_is_untouched(box):
    real = box.write(box.home / ".settings", "real")
    assert box.ok("cd; echo new >.settings.tmp; mv .settings.tmp .settings; cat .settings") == "new\n"
    assert real.read_text() == "real"


@on_native_too
def test_the_cache_persists_for_one_workspace_only(box):
    box.write(box.home / ".cache/real", SECRET)
    assert box.ok("ls ~/.cache; mkdir ~/.cache/cc; echo object >~/.cache/cc/a.o") == ""
    assert box.ok("cat ~/.cache/cc/a.o") == "object\n"
    assert box.ok("ls ~/.cache", cwd=box.outside) == ""
    assert os.listdir(box.home / ".cache") == ["real"]
    assert (box.home / ".aasm").stat().st_mode & 0o777 == 0o700


def test_a_run_goes_on_without_a_state_directory(box):
    assert box.ok("mkdir -p ~/.cache/cc; echo ran", env={"AASM_STATE_DIR": "/usr/nowhere"}) == "ran\n"
    assert box.ok("touch ~/file; echo ran", env={"HOME": "/nonexistent"}) == "ran\n"


@pytest.mark.parametrize(
    "place",
    [
        "elsewhere/project",
        "home/deep/down",
        "home/.cache/project",
        "home/mon projet é 日本",
        "home/line\nbreak",
        "home/not-utf8-\udcff",
    ],
)
@pytest.mark.parametrize("linked", [False, True], ids=["direct", "symlinked"])
def test_a_project_works_wherever_it_lies(box, place, linked):
    project = spelt = box.mkdir(box.base / place)
    if linked:
        spelt = box.home / "link"
        spelt.symlink_to(project)
    box.host("git init -q", cwd=project)
    box.ok(f'echo x >"{spelt}/file"; git add -A; git commit -qm x', cwd=spelt, env={"PWD": str(spelt)})
    assert box.host("git ls-files", cwd=project) == "file\n"


def test_a_home_behind_a_symlink(box):
    (box.base / "link").symlink_to(box.home)
    assert box.ok("git config user.name; cat ~/.ssh/* || true", env={"HOME": str(box.base / "link")}) == "Test User\n"


@on_native_too
@pytest.mark.slow
def test_a_python_venv_with_unittest(box):
    box.write("test_a.py", "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): self.assertTrue(1)\n")
    assert "Ran 1 test" in box.ok("/usr/bin/python3 -m venv .venv; .venv/bin/python -m unittest 2>&1")


@on_native_too
@pytest.mark.slow
def test_npm_test(box, needs):
    needs("node", "npm")
    box.write("package.json", '{"scripts": {"test": "node -p 6*7"}}')
    assert "42" in box.ok("npm test", flags=["--env", "npm_config_update_notifier=false"])


@on_native_too
@pytest.mark.slow
def test_java(box, needs):
    needs("java", "javac")
    box.write(
        "A.java",
        "class A { public static void main(String[] a) throws Exception {"
        " System.out.println(java.net.InetAddress.getLocalHost().isLoopbackAddress()); } }",
    )
    assert box.ok("javac A.java; java A") == "true\n"


def install_rust_in_home(box):
    """Lays out the machine's rustup toolchain in the throwaway home, as rustup itself would."""
    rustup = shutil.which("rustup")
    sysroot = Path(
        subprocess.run(["rustc", "--print", "sysroot"], capture_output=True, text=True, check=True).stdout.strip()
    )
    toolchain = box.mkdir(box.home / ".rustup/toolchains" / sysroot.name)
    for part in ("bin", "lib"):
        if subprocess.run(["cp", "-alL", sysroot / part, toolchain], capture_output=True).returncode:
            subprocess.run(["cp", "-RLf", sysroot / part, toolchain], check=True)
    box.write(box.home / ".rustup/settings.toml", f'version = "12"\ndefault_toolchain = "{sysroot.name}"\n')
    programs = box.write(box.home / ".cargo/bin/rustup", Path(rustup).read_bytes(), 0o755).parent
    for name in ("cargo", "rustc"):
        (programs / name).symlink_to("rustup")
    box.env["PATH"] = f"{programs}:{box.env['PATH']}"


@on_native_too
@pytest.mark.slow
def test_cargo_build(box, needs):
    if shutil.which("rustup"):
        install_rust_in_home(box)
    else:
        needs("cargo")
    box.write(box.home / ".cargo/credentials.toml", SECRET)
    box.write("Cargo.toml", '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n')
    box.write("src/main.rs", 'fn main() { println!("rust"); }')
    assert box.ok("cargo build -q --offline; target/debug/app; cat ~/.cargo/credentials.toml || true") == "rust\n"


@pytest.mark.parametrize("on_path", [".tools/v1/bin", "bin", ".local/bin"])
def test_a_toolchain_under_the_home_is_read_only_and_brings_nothing_else(box, on_path):
    tool = box.write(
        box.home / ".tools/v1/bin/tool", '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/../lib/data"\n', 0o755
    )
    box.write(box.home / ".tools/v1/lib/data", "from lib\n")
    for secret in (".tools/v1/etc/npmrc", ".local/share/app/token", "notes"):
        box.write(box.home / secret, SECRET)
    if box.home / on_path != tool.parent:
        (box.mkdir(box.home / on_path) / "tool").symlink_to(tool)
    assert box.run("tool").returncode == 127
    box.env["PATH"] = f"{box.home / on_path}:{box.env['PATH']}"
    assert box.ok(f"tool; grep -rs {SECRET} ~ || true") == "from lib\n"
    assert box.sh(f"echo >>{tool}").returncode != 0


POM = "<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId><version>1</version>"
CHROMIUM = """chromium --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --no-sandbox --proxy-server=127.0.0.1:1 --dump-dom file://$PWD/a.html"""
READERS_OF_ETC = {
    "man": "printf '.TH A 1\\n.SH NAME\\na \\\\- b\\n' >a.1; man -l a.1 2>&1; manpath",
    "mvn": f"echo '{POM}</project>' >pom.xml; mvn -v; mvn -o -q validate",
    "php": "php -m",
    "xmlcatalog": "xmlcatalog --shell /etc/xml/catalog <<E\ndump\nE",
    "python3": "/usr/bin/python3 -c 'import sys; print(\"sitecustomize\" in sys.modules)'",
    "dpkg-vendor": "dpkg-vendor --query vendor",
}


@pytest.mark.slow
@pytest.mark.parametrize("program", READERS_OF_ETC)
def test_a_program_finds_its_settings_in_etc(box, needs, program):
    needs(program)
    assert box.ok(READERS_OF_ETC[program]) == box.host(READERS_OF_ETC[program]) != ""


@pytest.mark.slow
def test_chromium_runs_a_pages_script(box, needs):
    needs("chromium")
    box.write("a.html", "<p id=a></p><script>a.textContent=6*7</script>")
    assert ">42<" in box.ok(CHROMIUM)


@on_native_too
def test_the_files_in_etc_that_hold_secrets_stay_out(box):
    hidden = "maven/settings.xml R/Renviron.site perl/CPAN/Config.pm php/8.0/fpm/pool.d/www.conf gemrc wgetrc".split()
    shown = "maven/m2.conf R/Renviron perl/XML/SAX/x php/8.0/cli/php.ini manpath.config gai.conf".split()
    for name in hidden + shown:
        box.write(box.base / "etc" / name, f"{name}\n")
    command = box.command("sh", "-c", f"cd /etc; cat {' '.join(hidden + shown)}")
    result = box.with_private_mounts(f"mount -t overlay -o ro,lowerdir={box.base}/etc:/etc none /etc", command)
    assert result.stdout.split() == shown


def test_a_path_entry_never_grants_a_home(box):
    box.write(box.home / "notes", SECRET)
    box.env["PATH"] += f":{box.home}:{box.base}:/:{box.home}/.ssh:{box.project}/../:.:"
    assert box.ok(f"grep -rs {SECRET} {box.base} || true") == ""


@pytest.mark.parametrize("flags", [[], ["--deny", "many"]], ids=["granted", "denied"])
def test_start_up_does_no_more_work_among_many_files(box, needs, flags):
    """Counts file system calls instead of time, which `make bench` measures."""
    needs("strace")
    many = box.mkdir("many")

    def calls():
        command = box.command("true", flags=flags)
        box.bare(
            "strace",
            "-f",
            "-o",
            box.base / "trace",
            "-e",
            "trace=%file,getdents64",
            *command,
            env={"ASAN_OPTIONS": "detect_leaks=0"},
        )
        # A slow run syncs its record on the way.
        lines = (box.base / "trace").read_text().splitlines()
        return sum("resumed" not in line and "/.aasm/" not in line and " +++ " not in line for line in lines)

    box.ok("true")
    before = calls()
    for index in range(20000):
        (many / str(index)).touch()
    assert 0 < calls() <= before + 8


def test_200_launches_16_at_a_time(box):
    box.host("git init -q")
    secret = box.write(".env", SECRET)
    config = (box.project / ".git/config").read_text()

    def launch(index):
        script = f"echo {index} >out{index}; cat .env; echo x >>.git/config; mv .git gone; touch .git/hooks/x; true"
        return box.sh(script, flags=["--deny", secret])

    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        assert {succeeded(result) for result in pool.map(launch, range(200))} == {""}
    assert len(list(box.project.glob("out*"))) == 200
    assert (box.project / ".git/config").read_text() == config and not (box.project / ".git/hooks/x").exists()


def test_files_move_across_a_directory_that_holds_a_denied_file(box):
    box.write("src/.env", SECRET)
    box.write("src/file", "")
    assert box.attempt("rename", "src/file", "file", flags=["--deny", "src/.env"]).returncode == 0


@on_native_too
def test_standard_streams_can_be_reopened(box):
    log = box.write(box.outside / "log", "")
    with open(log, "a") as stdout, open(box.write(box.outside / "in", "input\n")) as stdin:
        assert box.sh("cat /dev/stdin >>/dev/stdout; echo x >/dev/stdin", stdin=stdin, stdout=stdout).returncode != 0
    assert (log.read_text(), (box.outside / "in").read_text()) == ("input\n", "input\n")


def test_a_working_directory_that_is_not_granted_holds_only_what_is(box):
    box.write("hidden", SECRET)
    box.write("data/file", "")
    result = box.sh("pwd; find . -type f; touch output", flags=["--read", "data"], profile=False)
    assert (result.stdout, result.returncode) == (f"{box.project}\n./data/file\n", 1)


def test_a_grant_of_everything_keeps_proc_dev_and_run_private(box):
    note = box.write(box.outside / "note", "visible\n")
    script = f"""cat {note}; ls -A /run; cat ~/.ssh/* ~/.aasm/* || true
                 ls /dev | wc -l; ls -d /proc/[0-9]* | head -1; mktemp >/dev/null"""
    assert box.ok(script, flags=["--read", "/"]) == "visible\n14\n/proc/1\n"


@on_native_too
def test_without_a_baseline_only_the_grants_exist(box):
    flags = ["--policy", box.policy("filesystem: {baseline: none}")]
    assert box.attempt("read", "/etc/passwd", flags=flags, profile=False).returncode != 0
    assert box.attempt("read", "/etc/passwd", flags=[*flags, "--read", "/etc/passwd"], profile=False).returncode == 0


@on_native_too
def test_deny_reaches_into_the_baseline(box):
    assert box.sh("cat /etc/group", flags=["--deny", "/etc/group"]).stdout == ""
    assert box.run("id", flags=["--deny", "/usr/bin/id"]).returncode == 126
    assert box.ok("id -u; cat /etc/group") != ""
