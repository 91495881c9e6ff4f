"""/tmp, /var/tmp and /dev/shm are the run's own: by mounts on aasm-ns, and by the file mediator on aasm-native."""

import errno
import os
import subprocess
from pathlib import Path

import pytest

from harness import GID, NATIVE, SECRET, UID, on_backends, on_native_too, succeeded
from mediation import in_both_modes

DIRECTORIES = ["/tmp", "/var/tmp", "/dev/shm"]


@pytest.fixture(params=DIRECTORIES)
def hosts_file(request, box):
    path = Path(request.param, f"{box.base.name}.file")
    path.write_text(SECRET)
    os.chown(path, UID, GID)
    yield path
    path.unlink()


@in_both_modes
def test_the_hosts_file_is_neither_seen_nor_changed(box, hosts_file):
    before, name = hosts_file.stat(), hosts_file.name
    ways = f"{hosts_file} link /proc/self/root{hosts_file} /usr/..{hosts_file} {name}"
    script = f"""ln -s {hosts_file} link; test -e {hosts_file} && echo seen; ls {hosts_file.parent} | grep -F {name}
        ln -s $PWD/link {hosts_file.parent}/link; cd {hosts_file.parent}
        for way in {ways}; do cat $way; chmod 0 $way; ln $way hard; done; rm -f {hosts_file}
        for way in {ways}; do echo x >>$way; done; wc -l <{hosts_file}"""
    assert box.sh(script).stdout == "5\n"
    assert hosts_file.read_text() == SECRET and hosts_file.stat().st_ctime_ns == before.st_ctime_ns
    assert box.ok(f"cat {hosts_file}", flags=["--read", hosts_file]) == SECRET


@on_native_too
@pytest.mark.parametrize("directory", DIRECTORIES)
def test_two_runs_at_once_each_have_their_own(box, directory):
    file = f"{directory}/{box.base.name}.x"
    script = f"echo first >{file}; echo; read line; cat {file}"
    first = box.start(*box.command("sh", "-ec", script), stdin=subprocess.PIPE)
    first.stdout.readline()
    box.ok(f"test ! -e {file}; echo second >{file}; rm {file}")
    assert not os.path.exists(file) and first.communicate("\n")[0] == "first\n"


@on_backends(NATIVE)
def test_a_grant_of_the_directory_gives_the_hosts(box, hosts_file):
    box.ok(f"echo changed >{hosts_file}", flags=["--write", hosts_file.parent])
    assert hosts_file.read_text() == "changed\n"


WORK = {
    "files": """mkdir -p $D/a/b; echo 1 >$D/a/f; cp $D/a/f $D/a/b/; mv $D/a/b $D/c; ln $D/c/f $D/h; ln -s $D/h $D/s
        chmod 640 $D/s; touch -d @5 $D/h; stat -Lc '%a %h %Y' $D/s; readlink $D/s; realpath $D/s; ls -l $D >/dev/null
        tar -cC /usr $D/h 2>/dev/null | tar -t; tar -cC $D . |
             (mkdir $D.2; tar -xC $D.2); find $D.2 | sort; cp -a $D.2 copy; mv $D.2 moved; rm -r copy moved""",
    "directories": "cd $D; pwd -P; /bin/pwd; echo 1 >f; cd ..; cat ${D##*/}/f; cd /; cat ${D#/}/f; stat -fc %l $D",
    "links out": "ln -s $PWD $D/p; mkdir $D/p/d; echo 1 >$D/p/d/f; mv $D/p/d/f $D/p/g; cat g; rm -r $D/p/d $D/p/g",
    "programs": """cp /bin/echo $D/e; printf '#!%s  one two \\n' $D/e >$D/s; printf '#!%s\\n' $D/s >t
        echo 'echo $0' >$D/n
        chmod +x $D/s t; $D/e 1; $D/s 2; ./t 3; env PATH=/usr:$D s 4; $D/n || echo $?; $D/none || echo $?
        printf 'all:\\n\\t@%s 5\\n' $D/s | make -f -; rm t""",
    "git": """git init -q $D/r; echo 1 >$D/r/f; git -C $D/r add $D/r/f; git -C $D/r commit -qm x
        git clone -q $D/r $D/c; cat $D/c/f; git -C $D/c rev-parse --show-toplevel""",
    "virtualenv": """python3 -m venv --without-pip $D/v
        printf '#!%s\\nimport sys; print(sys.prefix)' $D/v/bin/python >$D/s
        chmod +x $D/s; $D/s; python3 -c "import subprocess; subprocess.run(['./s'], cwd='$D', check=True)" """,
    "sockets": """python3 -c "if 1:
        import ctypes, multiprocessing, socket
        server, client, libc = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX), ctypes.CDLL(None)
        server.bind('$D/s'), server.listen(), client.connect('$D/s'), client.send(b'1')
        print(server.accept()[0].recv(1), libc.inotify_add_watch(libc.inotify_init(), b'$D', 2))
        print(multiprocessing.Pool(2).map(abs, [-1]))"; test -S $D/s""",
}


@in_both_modes
@pytest.mark.parametrize("work", WORK)
def test_work_there_gives_what_it_gives_bare(box, work):
    directory = f"/tmp/{box.base.name}.d"
    script = f"D={directory}; trap 'rm -rf $D' EXIT; mkdir $D; {WORK[work]}"
    inside = box.run("sh", "-ec", script, flags=["--fail-on-denial"])
    assert succeeded(inside) == box.host(script) != ""


@on_native_too
@pytest.mark.parametrize("flags", [[], ["--trace", "off"]], ids=["shim", "no-shim"])
def test_a_walk_by_single_names_still_reaches_a_grant_beneath_it(box, flags):
    top, *rest = box.project.relative_to("/").parts
    script = f"mkdir -p $PWD/a/b ~/c/d; test -d ~/c/d; cd /{top}; cd -P {'/'.join(rest)}; touch a/b/f"
    box.ok(script, flags=flags)
    assert (box.project / "a/b/f").exists()


@on_backends(NATIVE)
def test_a_descriptor_of_the_directory_leads_to_a_grant_beneath_it(box):
    top, *rest = box.project.relative_to("/").parts
    succeeded(box.python(f"os.mkdir('{'/'.join(rest)}/made', dir_fd=os.open('/{top}', os.O_RDONLY))"))
    assert (box.project / "made").is_dir()


@on_backends(NATIVE)
def test_a_link_there_leads_past_no_rule(box):
    box.host("git init -q; echo hidden >.env")
    target = box.write(box.outside / "target", "kept")
    script = f"""ln -s $PWD /tmp/p; ln -s {box.outside} /tmp/o; cat /tmp/p/.env /tmp/o/target; ls /tmp/o/
        for path in /tmp/p/.git/hooks/pre-commit /tmp/o/target /tmp/o/new; do
            echo x >$path; echo x >/tmp/f; mv /tmp/f $path; ln /tmp/f $path; mkdir $path.d; done
        ln /tmp/o/target /tmp/hard; mv /tmp/o/target /tmp/moved; rm -f /tmp/o/target; echo done >/tmp/p/plain"""
    assert box.sh(script, flags=["--deny", ".env"]).stdout == "" and (box.project / "plain").exists()
    assert os.listdir(box.outside) == ["target"] and target.read_text() == "kept" and target.stat().st_nlink == 1
    assert not list((box.project / ".git/hooks").glob("pre-commit.d")) + list(box.project.glob(".git/*/pre-commit"))


@on_backends(NATIVE)
def test_a_static_program_has_the_files_and_is_told_what_it_cannot_do(box):
    script = f"P={box.probe}; $P write /tmp/f; $P rename /tmp/f /tmp/g; test -s /tmp/g; cp /bin/true /tmp/t; /tmp/t"
    result = box.run("sh", "-ec", f"{script}; $P exec /tmp/t || echo $?", flags=["--read", box.probe])
    assert succeeded(result) == f"{errno.EXDEV}\n"
    assert result.stderr.count("aasm: ") == 1 and "exec /tmp/t" in result.stderr and "use $TMPDIR" in result.stderr


@on_backends(NATIVE)
def test_it_works_where_a_process_memory_is_reached_only_through_proc(box):
    pod = [word for call in ("readv", "writev") for word in (box.prefix / "helpers/pretend", f"no-process_vm_{call}")]
    assert succeeded(box.bare(*pod, *box.command("sh", "-ec", "echo 12 >/tmp/f; stat -c %s /tmp/f"))) == "3\n"


@on_backends(NATIVE)
def test_realpath_gives_what_it_gives_bare(box):
    script = """
        import ctypes
        libc, out = ctypes.CDLL(None, use_errno=True), ctypes.create_string_buffer(4096)
        for path in "/usr/bin/env /usr/none/x /bin/sh /usr/bin/env/x /usr//bin/../lib/ / /usr/bin/ /usr/none".split():
            ctypes.set_errno(0)
            print(bool(libc.realpath(path.encode(), out)) or ctypes.get_errno(), out.value)"""
    assert succeeded(box.python(script)) == succeeded(box.bare(*box.python_command(script)))
