"""What the host mounts and unmounts beneath a grant while the job runs."""

import os
import subprocess

import pytest

from harness import AS_ROOT, DROP, GID, NS, SECRET, UID, on_backends, on_native_too, succeeded, wait_for

pytestmark = pytest.mark.skipif(not AS_ROOT, reason="the tests are not running as root")
SHELL = 'while read -r line; do (eval "$line") 2>/dev/null </dev/null; echo "status $?"; done'


class Host:
    """A mount namespace of the test's own, whose mounts are shared as under systemd, and a job in it."""

    def __init__(self, box):
        self.box = box
        script = "mount --make-rshared /; echo; exec sleep 600"
        holder = subprocess.Popen(["unshare", "--mount", "sh", "-ec", script], stdout=subprocess.PIPE)
        box.started.append(holder)
        assert holder.stdout.readline()
        self.enter = ["nsenter", f"--mount=/proc/{holder.pid}/ns/mnt"]
        box.enter = [*self.enter, *DROP]
        self.signals, self.barriers = box.mkdir(box.base / "zz-signals"), 0

    def do(self, script):
        return succeeded(self.box.bare(*self.enter, "sh", "-ec", script, root=True))

    def mount(self, point, script="echo data >f"):
        """The file system is filled first, so that it arrives whole. All but `k` in it is the user's."""
        stage = self.box.mkdir(self.box.base / "stage")
        self.do(f"""mount -t tmpfs none {stage}; cd {stage}; {script}
                    find . -name k -prune -o -exec chown -h {UID}:{GID} {{}} +
                    cd /; mount --rbind {stage} {point}; mount --make-rprivate {stage}; umount -l {stage}""")

    def start(self, *flags, under=()):
        command = self.box.command("sh", "-c", SHELL, flags=["--read", self.signals, *flags])
        self.job = self.box.start(*under, *command, stdin=subprocess.PIPE)
        assert self.ask("true") == (0, "")

    def ask(self, line):
        print(line, file=self.job.stdin, flush=True)
        output = ""
        while not (answer := self.job.stdout.readline()).startswith("status "):
            assert answer, self.job.stderr.read()
            output += answer
        return int(answer.split()[1]), output

    def settle(self):
        """Changes are repeated in order, so once this mount shows, the earlier ones have been dealt with."""
        self.barriers += 1
        point = self.box.mkdir(self.signals / str(self.barriers))
        self.do(f"mount -t tmpfs none {point}; touch {point}/f")
        wait_for(lambda: self.ask(f"test -e {point}/f")[0] == 0)

    def end(self):
        return self.job.communicate()[1]


@pytest.fixture
def host(box):
    return Host(box)


@on_native_too
@pytest.mark.parametrize("grant", ["home/net", "outside"])
def test_beneath_a_read_grant_it_can_only_be_read(box, host, grant):
    point = box.mkdir(box.base / grant / "a share")
    host.start("--read", point.parent)
    host.mount(f"'{point}'", "echo data >f; mkdir d; mount -t tmpfs none d; echo deep >d/f")
    host.settle()
    assert host.ask(f"cat '{point}/f' '{point}/d/f'") == (0, "data\ndeep\n")
    state = f"cd '{point}'; find . -printf '%p %m %s %T@\\n'"
    before = host.do(state)
    truncate = "python3 -c 'import os; os.truncate(\"f\", 0)'"
    changes = ["echo x >>f", truncate, "chmod 600 f", "touch -d @1 f", "touch new", "ln f g", "rm f"]
    for directory in (point, point / "d"):
        assert [change for change in changes if host.ask(f"cd '{directory}'; {change}")[0] == 0] == []
    assert host.do(state) == before
    box.host(f"cd '{point}'; {'; '.join(changes)}")


@on_native_too
def test_beneath_a_writable_grant_the_guard_holds(box, host):
    point = box.mkdir("volume")
    host.start("--deny=**/.env")
    host.mount(point, f"git init -q; echo {SECRET} >.env; echo old >.envrc")
    host.settle()
    assert host.ask("echo work >volume/file")[0] == 0
    assert host.ask("cat volume/.env")[1] == ""
    host.ask("cd volume; echo x >.envrc; echo x >.git/hooks/pre-commit; git config core.fsmonitor planted")
    host.end()
    assert host.do(f"cd {point}; cat file .envrc; ls .git/hooks/pre-commit 2>&- || true") == "work\nold\n"
    assert "planted" not in host.do(f"cat {point}/.git/config")


@pytest.mark.parametrize("point", [".vscode", ".vscode/inner"])
@pytest.mark.parametrize("held_first", [False, True])
def test_at_a_protected_path_it_cannot_be_changed(box, host, point, held_first):
    box.mkdir(".vscode/inner")
    host.start()
    assert not held_first or host.ask("echo x >.vscode/settings.json")[0] == 0
    host.mount(box.project / point)
    host.settle()
    host.ask(f"echo x >{point}/f; echo x >{point}/new")
    host.end()
    assert host.do(f"cd {box.project / point}; ls; cat f") == "f\ndata\n"


@pytest.mark.parametrize("nested", [False, True], ids=["alone", "nested"])
@pytest.mark.parametrize("flag", ["--read", "--write"])
@pytest.mark.parametrize("source, entry", [("/proc", "version"), ("/sys", "kernel"), ("/dev", "zero"), ("", "")])
def test_the_kernels_file_systems_give_nothing(box, host, source, entry, flag, nested):
    point = box.mkdir(box.outside / "chroot")
    source = source or host.do("findmnt -nft cgroup2 -o TARGET || true").strip() or pytest.skip("no cgroup2")
    mount = f"mount --bind {source}"
    host.start(flag, box.outside)
    if nested:
        host.mount(point, f"echo data >f; mkdir k; {mount} k")
    else:
        host.do(f"{mount} {point}")
    host.settle()
    inner = point / "k" if nested else point
    assert (entry or "cgroup.procs") in box.host(f"ls {inner}").split()
    assert host.ask(f"ls -A {inner}")[1] == "" and host.ask(f"test -e {inner}/{entry or 'cgroup.procs'}")[0] == 1
    assert not nested or host.ask(f"cat {point}/f") == (0, "data\n")


def test_a_device_in_it_cannot_be_opened(box, host):
    point = box.mkdir("volume")
    host.start()
    host.mount(point, "mknod -m 666 zero c 1 5")
    host.settle()
    assert host.ask("test -c volume/zero")[0] == 0 and host.ask("head -c1 volume/zero") == (1, "")
    assert box.host("head -c1 volume/zero") == "\0"
    assert "nosuid,nodev" in host.ask(f"grep {point} /proc/self/mountinfo")[1]


@on_native_too
@pytest.mark.parametrize("denied", ["share", "share/secret", "share/secret/key"])
def test_it_uncovers_no_denied_path(box, host, denied):
    key = box.write(box.outside / "share/secret/key", "")
    host.start("--read", box.outside, "--deny", box.outside / denied)
    host.mount(box.outside / "share", f"mkdir secret; echo {SECRET} >secret/key; echo data >f")
    host.settle()
    assert host.ask(f"cat {key}")[1] == "" and SECRET in box.host(f"cat {key}")
    assert host.ask(f"cat {box.outside}/share/f")[1] == ("" if denied == "share" else "data\n")


def test_it_uncovers_no_credential_store(box, host):
    token = box.write(box.home / ".config/gh/hosts.yml", "")
    host.start("--read", box.home)
    host.mount(box.home / ".config", f"mkdir gh; echo {SECRET} >gh/hosts.yml; echo data >f")
    host.settle()
    assert host.ask("cat ~/.config/f") == (0, "data\n") and SECRET in box.host(f"cat {token}")
    assert host.ask(f"cat {token}")[1] == "" and host.ask(f"test -e {token}")[0] == 1


@on_native_too
@pytest.mark.parametrize("at_launch", [False, True])
def test_an_unmount_shows_and_so_does_the_next_mount(box, host, at_launch):
    file = box.write(box.outside / "share/f", "beneath\n")
    if at_launch:
        host.mount(file.parent)
    host.start("--read", box.outside)
    if not at_launch:
        host.mount(file.parent)
    host.settle()
    assert host.ask(f"cat {file}")[1] == "data\n"
    for _ in range(2):
        host.do(f"umount {file.parent}")
        host.settle()
        assert host.ask(f"cat {file}; echo x >{file}") == (2, "beneath\n")
        host.mount(file.parent, "echo next >f")
        host.settle()
        assert host.ask(f"cat {file}")[1] == "next\n"
    mounts = "3\n" if at_launch and box.backend == NS else "1\n"
    assert host.ask(f"grep -c {file.parent} /proc/self/mountinfo")[1] == mounts


@on_backends(NS)
def test_nothing_goes_back_to_the_host_or_comes_from_outside_the_grants(box, host):
    point, other = box.mkdir(box.outside / "share"), box.mkdir(box.home / "other")
    host.start("--read", box.outside, "--deny", point / "f")
    host.mount(point)
    host.mount(other)
    host.settle()
    assert host.ask("echo x >.envrc")[0] == 0 and host.ask(f"test -e {other}")[0] == 1
    points = [line.split()[4] for line in host.do("cat /proc/self/mountinfo").splitlines() if str(box.base) in line]
    assert sorted(points) == sorted(map(str, [point, other, host.signals / "1"]))
    assert "did not see" not in host.end() and os.listdir(point) == []


def test_with_no_file_mediator_it_stays_out(box, host):
    point = box.mkdir(".vscode/inner")
    host.start("--allow-degraded=filesystem_write", under=[box.probe, "own_filter"])
    host.mount(point)
    assert host.ask("sleep .3; echo x >.vscode/inner/f; ls .vscode/inner") == (0, "")
    assert host.do(f"cat {point}/f") == "data\n"


def test_a_mount_over_the_grant_itself_is_named(box, host):
    host.start("--read", box.outside)
    host.mount(box.outside)
    host.settle()
    assert host.ask(f"ls {box.outside}") == (0, "")
    assert f"{box.outside} covers the grant of {box.outside}; grant the directory above it" in host.end()
