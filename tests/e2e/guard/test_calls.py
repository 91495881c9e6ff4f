"""The calls that the mediator carries out give a job what it gets bare, and no more than the policy does."""

import os
import resource
import textwrap

import pytest

from harness import AS_ROOT, GID, NATIVE, NS, SECRET, UID, listed, on_backends, succeeded
from mediation import MODES, in_both_modes

HELPERS = """
import ctypes, resource, stat
libc = ctypes.CDLL(None, use_errno=True)

def attempt(action, *arguments, **options):
    try:
        action(*arguments, **options)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"

def call(number, *arguments):
    result = libc.syscall(number, *(ctypes.c_long(word) if type(word) is int else word for word in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), "")
    return result

def put(path, text="changed", flags=os.O_WRONLY | os.O_CREAT | os.O_TRUNC):
    with open(os.open(path, flags, 0o666), "w") as file:
        file.write(text)

def get(path):
    with open(path) as file:
        return file.read()

def change_metadata(file):
    return [attempt(os.chmod, file, 0o666), attempt(os.chown, file, -1, os.getgid()), attempt(os.utime, file, (1, 1)),
            attempt(os.setxattr, file, "user.new", b"1"), attempt(os.removexattr, file, "user.old")]

READ, WRITE, EVERYTHING = 0b1101, 0b11_0001_1011_0010, 0b11_0001_1011_1111
def ruleset(handled, granted):
    fd = call(444, struct.pack("Q", handled), 8, 0)
    for path, rights in granted.items():
        call(445, fd, 1, struct.pack("=Qi", rights, os.open(path, os.O_PATH)), 0)
    return fd

def restrict(fd):
    libc.prctl(38, 1, 0, 0, 0)
    call(446, fd, 0)
    os.close(fd)
"""


def python(box, script):
    return box.python_command(HELPERS + textwrap.dedent(script))


def inside(box, script, **options):
    return succeeded(box.run(*python(box, script), **options))


def bare(box, script, **options):
    return succeeded(box.bare(*python(box, script), **options))


def same_as_bare(box, script, **options):
    """Runs it in an empty directory each time, and returns the output."""
    expected = bare(box, script, cwd=box.mkdir(box.base / "bare"), **options)
    assert inside(box, script, **options) == expected
    return expected


def metadata(path):
    status = path.stat()
    return status.st_mode, status.st_mtime_ns, status.st_ctime_ns, os.listxattr(path)


@in_both_modes
@pytest.mark.parametrize("place", ["home/work/project", "work/project"], ids=["home", "tmp"])
def test_a_project_gains_no_right_from_the_private_directory_above_it(box, place):
    box.project = box.mkdir(box.base / place)
    locked = box.write(box.project / "locked", "old")
    policy = box.policy("filesystem: {write: {deny: ['${WORKDIR}/locked']}}")
    script = f"""
        print(attempt(put, "plain"), attempt(put, "locked"))
        for above in {[str(box.project.parent), str(box.base)]}:
            if attempt(os.rename, above, above + "-moved") == "ok":
                print("moved", above)
            attempt(put, "locked"), attempt(os.unlink, "locked")
        for private in (os.environ["HOME"], os.environ.get("TMPDIR", "/tmp")):
            if {box.backend == NS} or private != os.environ["HOME"]:
                os.mkdir(private + "/a"), put(private + "/a/file"), os.rename(private + "/a", private + "/b")
                assert get(private + "/b/file") == "changed"
        """
    assert inside(box, script, flags=["--policy", policy]) == "ok EACCES\n"
    assert locked.read_text() == "old" and (box.project / "plain").read_text() == "changed"


@in_both_modes
def test_no_set_id_file_can_be_made_and_each_attempt_is_recorded(box):
    script = """
        put("file")
        print(attempt(os.open, "opened", os.O_WRONLY | os.O_CREAT, 0o4755), attempt(os.mknod, "made", 0o102755),
              attempt(os.open, ".", os.O_WRONLY | os.O_TMPFILE, 0o4755), attempt(os.chmod, "file", 0o4755),
              attempt(os.chmod, os.open("file", os.O_RDONLY), 0o2755))"""
    result, report = box.reported(*python(box, script))
    assert succeeded(result).split() == ["EPERM"] * 5
    assert [path.stat().st_mode & 0o6000 for path in box.project.iterdir()] == [0]
    assert all(name in str(listed(report, "decision", "detail")) for name in ("open", "mknod", "chmod", "fchmod"))
    assert bare(box, script).split() == ["ok"] * 5


@in_both_modes
def test_modes_follow_the_umask_default_acls_and_setgid_directories(box):
    script = """
        import shutil
        os.mkdir("shared"), os.chmod("shared", 0o2775), os.mkdir("acl")
        entries = b"".join(struct.pack("HHi", tag, rights, -1) for tag, rights in ((1, 7), (4, 7), (32, 5)))
        attempt(os.setxattr, "acl", "system.posix_acl_default", struct.pack("I", 2) + entries)
        for mask in (0o077, 0o002):
            os.umask(mask)
            for parent in (".", "shared", "acl"):
                put(f"{parent}/file{mask}"), os.mkdir(f"{parent}/directory{mask}"), os.mkfifo(f"{parent}/fifo{mask}")
        put("shared/directory2/file")
        shutil.copytree("shared/directory2", "shared/tree")
        sys.exit(os.system("cp -a shared/tree shared/copy && chmod -R g-w shared/copy && "
                           "find . -mindepth 1 -printf '%p %m\\\\n' | sort") != 0)"""
    modes = dict(line.split() for line in same_as_bare(box, script).splitlines())
    assert [modes[f"./{name}"] for name in ("file63", "shared/tree", "shared/copy")] == ["600", "2775", "2755"]


@in_both_modes
def test_devices_and_descriptors_by_name(box):
    script = """
        echo lost >/dev/null; head -c3 /dev/zero | wc -c; touch /dev/null 2>/dev/null || true
        (echo piped >/dev/stdout) | cat /dev/stdin; (echo redirected >/dev/stdout) >file; cat /dev/fd/3 3<file
        exec 4>>file; echo appended >>/proc/self/fd/4; rm file; cat /proc/self/fd/4; cat <(echo substituted)
        echo relative >/proc/self/cwd/new; cat /proc/thread-self/cwd/new
        read -r id rest </proc/self/stat; test $id = $$"""
    expected = "3\npiped\nredirected\nredirected\nappended\nsubstituted\nrelative\n"
    assert succeeded(box.run("bash", "-ec", script)) == expected == succeeded(box.bare("bash", "-ec", script))


@in_both_modes
def test_an_inherited_file_can_be_opened_again_with_its_own_access(box):
    source, sink = box.write(box.outside / "source", "text\n"), box.write(box.outside / "sink", "")
    with source.open() as reading, sink.open("a") as writing:
        box.ok("cat /dev/stdin >/dev/stdout; ! head -c1 /dev/fd/3 3>&1 >/dev/null", stdin=reading, stdout=writing)
    assert sink.read_text() == "text\n"


@in_both_modes
def test_the_open_of_a_fifo_waits_for_the_other_end(box):
    script = """
        def start(action):
            waiting, ready = os.pipe()
            if not (child := os.fork()):
                os.close(ready), action(), sys.stdout.flush(), os._exit(0)
            os.close(ready), os.read(waiting, 1), time.sleep(0.1)
            assert os.waitpid(child, os.WNOHANG) == (0, 0)
            put("other-calls-go-on")
            return child
        os.mkfifo("fifo")
        read, write = lambda: print(get("fifo"), flush=True), lambda: put("fifo", "text")
        for first, second in ((read, write), (write, read)):
            child = start(first)
            second(), os.waitpid(child, 0)
        child = start(read)
        os.kill(child, signal.SIGKILL), os.waitpid(child, 0)
        print(attempt(os.open, "fifo", os.O_WRONLY | os.O_NONBLOCK))"""
    assert same_as_bare(box, script) == "text\ntext\nENXIO\n"


@in_both_modes
def test_dev_tty_is_the_callers_terminal(box):
    script = """
        import pty
        print(attempt(os.open, "/dev/tty", os.O_RDWR), flush=True)
        child, master = pty.fork()
        if not child:
            put("/dev/tty", "written "), put("/dev/tty", "twice", os.O_RDWR), os.read(0, 1), os._exit(0)
        text = b""
        while not text.endswith(b"twice"):
            text += os.read(master, 99)
        print(text)"""
    assert same_as_bare(box, script, start_new_session=True) == "ENXIO\nb'written twice'\n"
    outer = "import pty; sys.exit(pty.spawn(sys.argv[1:]) != 0)"
    command = box.command("sh", "-ec", "echo one >/dev/tty; echo two 1<>/dev/tty; stty size </dev/tty >/dev/null")
    assert succeeded(box.bare(*python(box, outer), *command)).split() == ["one", "two"]


@on_backends(NS, NATIVE)
def test_the_same_files_can_be_read_whether_or_not_reads_are_mediated(box):
    script = """
        def survey(path, depth):
            print(path, attempt(lambda: os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))))
            if depth and attempt(os.listdir, path) == "ok":
                for name in sorted(os.listdir(path)):
                    survey(os.path.join(path, name), depth - 1)
        for path, depth in (("/", 1), ("/etc", 2), ("/var", 2), ("..", 2), ("/proc/meminfo", 0), ("/dev/null", 0)):
            survey(path, depth)"""
    by_kernel = inside(box, script)
    assert inside(box, script, flags=MODES["reads"]) == by_kernel and "/dev/null ok" in by_kernel


@in_both_modes
def test_the_mediators_own_files_in_proc_are_closed(box):
    script = """
        def reachable(process):
            names = ["mem", "environ", "maps", "auxv", "fd", "fdinfo/0", "cwd/.", "root/etc/passwd", "exe"]
            names += [f"fd/{number}" for number in range(40)]
            paths = [f"/proc/{process}/{way}{name}" for way in ("", f"task/{process}/") for name in names]
            opened = [path for path in paths for flags in (os.O_RDONLY, os.O_WRONLY, os.O_RDWR)
                      if attempt(os.open, path, flags) == "ok"]
            return opened + [path for path in paths[9:49] if attempt(os.utime, path) == "ok"]
        print(reachable(os.getppid()), f"/proc/{os.getpid()}/maps" in reachable(os.getpid()))"""
    assert inside(box, script) == "[] True\n"


@in_both_modes
@pytest.mark.parametrize("kind", ["hidden", "readable", "unlinked"])
def test_a_descriptor_for_reading_gives_no_way_to_change_its_file(box, kind):
    file = box.write(box.outside / "file", "old")
    script = """
        for flags in (os.O_WRONLY, os.O_RDWR, os.O_RDONLY | os.O_TRUNC):
            attempt(put, "/dev/stdin", flags=flags)
        attempt(os.truncate, "/dev/stdin", 1), change_metadata(0), change_metadata("/dev/stdin")
        attempt(call, {"x86_64": 265, "aarch64": 37}[os.uname().machine], -100, b"/dev/stdin", -100, b"link", 0x400)"""
    os.link(file, name := box.outside / "name")
    with name.open() as reading:
        if kind == "unlinked":
            name.unlink()
        before = metadata(file)
        inside(box, script, stdin=reading, flags=["--read", box.outside] * (kind == "readable"))
        assert (file.read_text(), metadata(file), os.listdir(box.project)) == ("old", before, [])
        bare(box, script, stdin=reading)
    assert file.read_text() != "old" and file.stat().st_mode & 0o777 == 0o666 and os.listdir(box.project) == ["link"]


@on_backends(NATIVE)
@pytest.mark.parametrize("mode", MODES, indirect=True)
def test_metadata_outside_the_grants_does_not_change(box, mode):
    readable = box.write(box.outside / "file", "")
    (box.project / "link").symlink_to(box.key)
    paths = [box.key, box.key.parent, readable, box.outside]
    script = f"""
        for path in {list(map(str, paths))} + ["link"]:
            change_metadata(path), change_metadata(f"/proc/self/fd/{{os.open(path, os.O_PATH)}}")
        change_metadata(os.open("{readable}", os.O_RDONLY)), change_metadata(os.open("{box.outside}", os.O_RDONLY))
        put("own"), change_metadata("own")"""
    before = list(map(metadata, paths))
    inside(box, script, flags=["--read", box.outside])
    assert list(map(metadata, paths)) == before and (box.project / "own").stat().st_mtime == 1
    bare(box, f"for path in {list(map(str, paths[::2]))}: change_metadata(path)")
    assert box.key.stat().st_mtime == readable.stat().st_mtime == 1


@in_both_modes
def test_a_descriptor_works_beneath_a_directory_that_cannot_be_searched(box):
    script = """
        os.mkdir("closed"), put("closed/file")
        fd = os.open("closed/file", os.O_RDONLY)
        os.chmod("closed", 0)
        print(change_metadata(fd)[:3], attempt(put, f"/dev/fd/{fd}"), attempt(put, "closed/file"))"""
    assert same_as_bare(box, script) == "['ok', 'ok', 'ok'] ok EACCES\n"


@in_both_modes
def test_bad_pointers_and_sizes_give_the_kernels_errors(box):
    script = """
        put("file")
        def error(name, *arguments):
            return getattr(libc, name)(*arguments) and errno.errorcode[ctypes.get_errno()]
        bad = ctypes.c_void_p(8)
        print(error("utimensat", -100, b"file", bad, 0), error("setxattr", b"file", bad, b"", 0, 0),
              error("setxattr", b"file", b"user.a", bad, 1, 0), error("removexattr", b"file", bad),
              attempt(os.setxattr, "file", "user.a", bytes(70000)), attempt(os.setxattr, "file", "a" * 5000, b""))"""
    assert same_as_bare(box, script).split() == ["EFAULT"] * 4 + ["E2BIG", "ERANGE"]


@in_both_modes
def test_a_new_file_can_be_executed_at_once(box):
    script = """
        for index in range(40):
            fd = os.open(name := f"./{index}", os.O_WRONLY | os.O_CREAT, 0o755 if index % 2 else 0o644)
            index % 2 or os.fchmod(fd, 0o755)
            os.close(fd)
            print(attempt(os.execv, name, [name]))"""
    assert set(same_as_bare(box, script).split()) == {"ENOEXEC"}


@in_both_modes
def test_a_file_moves_in_from_the_temporary_directory_unless_that_is_another_mount(box):
    script = """
        source = os.environ.get("TMPDIR", "/tmp") + "/file"
        put(source), put("file", "old")
        inode = os.stat(source).st_ino
        print(attempt(os.rename, source, "file"), os.path.exists(source), os.stat("file").st_ino == inode)"""
    assert inside(box, script) == ("EXDEV True False\n" if box.backend == NS else "ok False True\n")
    assert [(path.name, path.stat().st_nlink) for path in box.project.iterdir()] == [("file", 1)]


@pytest.mark.skipif(not AS_ROOT, reason="the tests are not running as root")
@in_both_modes
def test_with_another_user_calls_are_made_as_that_user(box):
    os.chown(theirs := box.write("theirs", SECRET, 0o660), 0, 4242)
    script = """
        put("file"), os.mkdir("directory"), os.symlink("file", "link")
        print(attempt(get, "theirs"), attempt(put, "theirs"), attempt(os.chmod, "theirs", 0o666),
              attempt(os.chown, "file", 0, 0), attempt(os.truncate, "file", 100))"""
    output = inside(box, script, flags=["--user", f"{UID}:{GID}"], root=True, extra_groups=[4242])
    assert output == "EACCES EACCES EPERM EPERM ok\n" and theirs.read_text() == SECRET
    owners = {(path.lstat().st_uid, path.lstat().st_gid) for path in box.project.iterdir() if path != theirs}
    assert owners == {(UID, GID)}


@in_both_modes
def test_the_callers_resource_limits_hold(box):
    script = """
        put("file", "kept")
        signal.signal(signal.SIGXFSZ, lambda *_: print("signalled"))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 25, 1 << 25))
        print(attempt(os.truncate, "file", 1 << 25), attempt(os.truncate, "file", 1 << 26))
        resource.setrlimit(resource.RLIMIT_NOFILE, (20, 20))
        while attempt(os.dup, 0) == "ok":
            pass
        print(attempt(put, "new"), attempt(put, "file"), os.path.exists("new"), os.stat("file").st_size)"""

    def lower_soft_limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 24, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))

    output = same_as_bare(box, script, preexec_fn=lower_soft_limit)
    assert output == f"signalled\nok EFBIG\nEMFILE EMFILE False {1 << 25}\n"


@in_both_modes
def test_calls_that_the_mediator_does_not_know_are_absent(box):
    """openat2, and then setxattrat, removexattrat and file_setattr."""
    script = f"""
        print(attempt(call, 437, -100, b"file", struct.pack("QQQ", {os.O_WRONLY | os.O_CREAT}, 0o644, 0), 24))
        print(*(attempt(call, number, -100, b".", 0, 0, 0, 0) for number in (463, 466, 469)))"""
    assert inside(box, script).split() == ["ENOSYS"] * 4 and not os.listdir(box.project)
    assert bare(box, script).startswith("ok") and os.listdir(box.project) == ["file"]


@in_both_modes
def test_a_program_that_restricts_itself_with_landlock_keeps_only_what_it_kept(box):
    script = """
        import threading
        def survey(name):
            print([attempt(get, f"{name}/file"), attempt(put, f"{name}/file"), attempt(put, f"{name}/new"),
                   attempt(os.mkdir, f"{name}/made"), attempt(os.rmdir, f"{name}/made"),
                   attempt(os.rename, f"{name}/new", f"{name}/moved"), attempt(os.unlink, f"{name}/other")], flush=True)
        for name in ("kept", "lost", "later", "parent"):
            os.mkdir(name), put(f"{name}/file"), put(f"{name}/other")
        if not os.fork():
            first = os.dup2(ruleset(EVERYTHING, {"/usr": READ, "kept": EVERYTHING, "later": EVERYTHING}), 50)
            restrict(first)
            if not os.fork():
                survey("kept"), survey("lost"), os._exit(0)
            os.wait()
            def restrict_further():
                restrict(os.dup2(ruleset(EVERYTHING, {"kept": EVERYTHING}), first)), survey("later")
            thread = threading.Thread(target=restrict_further)
            thread.start(), thread.join(), os._exit(0)
        os.wait(), survey("parent")"""
    kept, lost, later, parent = same_as_bare(box, script).splitlines()
    assert kept == parent == str(["ok"] * 7) and lost == later and "ok" not in lost


@in_both_modes
def test_a_program_that_restricts_itself_keeps_its_files_in_proc_only_if_it_says_so(box):
    script = """
        for granted in ("/proc", "/usr"):
            restrict(ruleset(EVERYTHING, {granted: READ}))
            print(attempt(get, "/proc/self/maps"), attempt(get, "/proc/self/status"))"""
    assert same_as_bare(box, script) == "ok ok\nEACCES EACCES\n"


@in_both_modes
def test_with_deletion_denied_no_name_goes(box):
    script = """
        put("file"), put("other"), os.makedirs("empty", exist_ok=True)
        print(attempt(os.rename, "other", "file"), attempt(os.unlink, "file"), attempt(os.rmdir, "empty"))"""
    flags = ["--policy", box.policy("capabilities: {deny: [file_delete]}")]
    assert inside(box, script, flags=flags) == "EACCES EACCES EACCES\n"
    assert sorted(os.listdir(box.project)) == ["empty", "file", "other"]
    assert inside(box, script) == "ok ok ok\n" and not os.listdir(box.project)


@pytest.mark.parametrize("mode", MODES, indirect=True)
def test_with_landlock_abi_2_only_what_may_be_written_can_be_truncated(box, mode):
    """/exposed is mounted writable, and has no Landlock rule."""
    files = [box.write(name, "old") for name in ("locked", box.outside / "file", "plain")]
    policy = box.policy("filesystem: {write: {deny: ['${WORKDIR}/locked']}}")
    script = """
        for path in ("locked", "/exposed/file", "plain"):
            print(attempt(os.truncate, path, 1), *(attempt(os.open, path, os.O_TRUNC | flags) for flags in range(4)))"""
    launch = [box.prefix / "helpers/edit_plan", "--profile", "workspace", "--policy", policy, *box.flags]
    result = box.bare(*launch, *python(box, script), env={"TEST_ABI": "2", "TEST_EXPOSE": str(box.outside)})
    assert succeeded(result).split() == ["EACCES"] * 10 + ["ok"] * 5
    assert [file.read_text() for file in files] == ["old", "old", ""]


@in_both_modes
def test_a_real_path_past_path_max_fails_only_where_it_has_to_be_judged(box, mode):
    script = """
        def descend():
            for _ in range(20):
                os.mkdir("d" * 250), os.chdir("d" * 250)
        print(attempt(descend))
        os.chdir("/var/tmp" if os.getppid() == 1 else os.environ["TMPDIR"])
        print(attempt(descend))"""
    assert inside(box, script) == "ENAMETOOLONG\nok\n"
