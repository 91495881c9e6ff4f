"""Toolchains are found by what their programs need, and nothing else is."""

import os

import pytest

from harness import on_native_too

WHICH_PYTHON = "python3 -c 'import os, sys; print(os.path.realpath(sys.executable))'"


def script(box, path, text):
    return box.write(box.home / path, f"#!/bin/sh\n{text}\n", 0o755)


def with_path(box, *directories):
    return {"PATH": ":".join([*(str(box.home / each) for each in directories), box.env["PATH"]])}


def install_python(box, prefix):
    box.host(f"mkdir -p ~/{prefix}/bin; cp -L /usr/bin/python3 ~/{prefix}/bin; ln -s /usr/lib ~/{prefix}/lib")
    return box.home / prefix / "bin/python3"


@on_native_too
@pytest.mark.parametrize("place", ["project/.venv", "project/env", "envs/one"])
@pytest.mark.parametrize("options", ["", "--copies"])
def test_a_virtualenv_runs_its_own_interpreter(box, place, options):
    python = install_python(box, "pythons/3")
    box.host(f"{python} -m venv --without-pip {options} ~/{place}")
    command, env = f"{WHICH_PYTHON}; python3 -c 'import os; print(os.__file__)'", with_path(box, f"{place}/bin")
    assert box.ok(command, env=env) == box.host(command, env=env)


@on_native_too
def test_a_virtualenv_works_unactivated_and_through_a_versions_link(box):
    install_python(box, "pythons/3.0.1")
    box.host("ln -s 3.0.1 ~/pythons/3.0; ~/pythons/3.0/bin/python3 -m venv --without-pip .venv")
    assert box.ok(f".venv/bin/{WHICH_PYTHON}") == f"{box.home}/pythons/3.0.1/bin/python3\n"


@pytest.mark.parametrize("how", ["link", "config", "name"])
def test_a_planted_virtualenv_widens_nothing(box, how):
    secret = box.write(box.home / "private/lib/notes", "notes\n")
    program = script(box, f"private/bin/{'tool' if how == 'name' else 'python3'}", "true")
    box.write(".venv/pyvenv.cfg", f"home = {program.parent if how == 'config' else '/usr/bin'}\n")
    box.host(f"mkdir .venv/bin; ln -s {program} .venv/bin/python3")
    env = with_path(box, "project/.venv/bin")
    assert box.sh(f"cat {secret} {program}", env=env).stdout == ""
    box.write(box.home / "private/lib/python3.0/os.py", "")
    assert bool(box.sh(f"cat {secret}", env=env).stdout) == (how != "name")


@on_native_too
def test_a_script_brings_its_interpreter_and_a_link_its_package(box):
    python = install_python(box, "pythons/3")
    box.host(f"{python} -m venv --without-pip ~/tools/one")
    box.write(box.home / "bin/one", f"#!{box.home}/tools/one/bin/python\nprint('one')\n", 0o755)
    box.write(box.home / "global/node_modules/helper/data", "two\n")
    two = script(box, "global/node_modules/two/cli", 'cat "$(dirname "$(realpath "$0")")/../helper/data"')
    (box.home / "bin/two").symlink_to(two)
    assert box.ok("one; two", env=with_path(box, "bin")) == "one\ntwo\n"


@on_native_too
@pytest.mark.parametrize(
    "marker, needed", [("conda-meta/history", "ssl/cacert.pem"), ("Cellar/x/1/y", "opt/x"), ("go.env", "src/fmt")]
)
def test_a_prefix_of_any_size_brings_its_parts_alone(box, marker, needed):
    prefix = script(box, "prefix/bin/tool", "true").parents[1]
    for name in (marker, needed, "etc/token", "envs/other/token", *(f"filler{n}" for n in range(300))):
        box.write(prefix / name, f"{name}\n")
    for number in range(300):
        (prefix / f"bin/alias{number}").symlink_to("tool")
    (prefix / "bin/zz").symlink_to(script(box, "elsewhere/bin/zz", "echo zz"))
    command = f"zz; cd {prefix}; cat {needed} etc/token envs/other/token filler1"
    result = box.sh(command, env=with_path(box, "prefix/bin"))
    assert result.stdout == f"zz\n{needed}\n"


@on_native_too
@pytest.mark.parametrize("data, variables", [(".asdf", {}), ("moved", {"ASDF_DATA_DIR": "moved"})])
def test_a_version_manager_finds_the_version_that_it_finds_outside(box, data, variables):
    shim = """while [ ! -r .tool-versions ]; do [ "$PWD" != / ] || exit; cd ..; done
              exec "${ASDF_DATA_DIR:-$HOME/.asdf}/installs/$(cat .tool-versions)"
           """
    script(box, f"{data}/shims/tool", shim)
    for version in "12":
        script(box, f"{data}/installs/{version}", f"echo version {version}")
    box.write(box.home / ".tool-versions", "1\n")
    box.write(box.home / "work/.tool-versions", "2\n")
    env = {**with_path(box, f"{data}/shims"), **{name: str(box.home / value) for name, value in variables.items()}}
    assert box.ok("tool", env=env) == "version 1\n"
    assert box.ok("tool", env=env, cwd=box.mkdir(box.home / "work/app")) == "version 2\n"


def test_a_version_file_above_the_project_that_holds_a_secret_is_named_and_left_out(box):
    box.mkdir(box.home / ".local/share/mise")
    above = box.write(box.home / "mise.toml", "[env]\nKEY = 'dummy'\n")
    result = box.sh(f"cat {above}")
    assert result.stdout == "" and f"every setting ({above})" in result.stderr


@on_native_too
def test_java_home_and_tools_in_a_cache_are_read_and_the_cache_persists(box):
    box.write("package.json", "{}")
    box.write(box.home / "jdk/release", "")
    script(box, "jdk/bin/java", "echo java")
    script(box, ".cache/ms-playwright/chromium-1/chrome", "echo chrome")
    env = {"JAVA_HOME": str(box.home / "jdk")}
    command = "$JAVA_HOME/bin/java; cd ~/.cache/ms-playwright; chromium-1/chrome; echo x >>new; cat new"
    assert [box.ok(command, env=env) for _ in "12"] == ["java\nchrome\nx\n", "java\nchrome\nx\nx\n"]
    assert os.listdir(box.home / ".cache/ms-playwright") == ["chromium-1"]


@on_native_too
@pytest.mark.slow
def test_pre_commit_runs_its_installed_hooks(box, needs):
    needs("pre-commit")
    hooks = box.mkdir(box.home / "hooks")
    box.write(hooks / ".pre-commit-hooks.yaml", "- {id: own, name: own, entry: check, language: script}\n")
    script(box, "hooks/check", "echo checked by the hook; exit 1")
    revision = box.host("git init -q; git add -A; git commit -qm one; git rev-parse HEAD", cwd=hooks).strip()
    box.write(".pre-commit-config.yaml", f"repos: [{{repo: {hooks}, rev: '{revision}', hooks: [{{id: own}}]}}]\n")
    box.host("git init -q; pre-commit install --install-hooks; git add -A")
    result = box.sh(f"git commit -m x; cat {box.home}/.cache/pre-commit/repo*/.git/config")
    assert "checked by the hook" in result.stderr and str(hooks) not in result.stdout


@on_native_too
def test_borrowed_objects_are_read_and_a_job_cannot_borrow_more(box):
    for name in ("lender", "private"):
        box.host(f"git init -q ~/{name}; cd ~/{name}; echo {name} >a; git add a; git commit -qm {name}")
    box.host("git clone -q --shared ~/lender .")
    assert box.sh(f"git show HEAD:a; cat {box.home}/lender/.git/config {box.home}/lender/a").stdout == "lender\n"
    box.sh(f"echo {box.home}/private/.git/objects >>.git/objects/info/alternates")
    assert box.sh(f"ls {box.home}/private/.git/objects").stdout == ""
    box.host("echo ~/private/.git/objects >>.git/objects/info/alternates")
    assert "info" in box.ok(f"ls {box.home}/private/.git/objects")


@on_native_too
@pytest.mark.parametrize("variable, value", [("PATH", "{}/bin:/usr/bin:/bin"), ("JAVA_HOME", "{}")])
def test_a_link_in_the_work_tree_widens_no_narrow_grant(box, variable, value):
    secret = box.write(box.home / "private/lib/notes", "notes\n")
    script(box, "private/bin/tool", "true")
    box.host("git init -q; mkdir sub; ln -s ~/private planted")

    def read_through(prefix):
        env = {variable: value.format(box.home / prefix)}
        return box.sh(f"cat {secret}", flags=["--workdir", "."], env=env, cwd=box.home / "project/sub").stdout

    assert (read_through("private"), read_through("project/planted")) == ("notes\n", "")


@pytest.mark.parametrize("make", ["git init -q", "mkdir"])
@pytest.mark.parametrize("directory, is_followed", [("other/bin", False), ("other", False), ("bin", True)])
def test_a_link_in_another_project_leads_only_to_an_installed_program(box, make, directory, is_followed):
    script(box, "private/deploy", "echo deploy")
    script(box, "tools/bin/tool", "echo tool")
    box.host(f"{make} ~/other; mkdir -p ~/{directory}; ln -s ~/private/deploy ~/tools/bin/tool ~/{directory}")
    assert box.sh("tool; deploy", env=with_path(box, directory)).stdout == "tool\n" + "deploy\n" * is_followed


@on_native_too
@pytest.mark.parametrize("variable, suffix", [("PYTHONPATH", ""), ("NODE_PATH", ""), ("CLASSPATH", "/*")])
def test_a_search_path_is_granted_without_its_projects_private_files(box, variable, suffix):
    for name in ("module", ".env", ".env.local", ".git/config", "../beside"):
        box.write(box.home / "work/library" / name, f"{name}\n")
    command = f"cd {box.home}/work/library; cat module .env .env.local .git/config ../beside"
    assert box.sh(command, env={variable: f"src:{box.home}/work/library{suffix}"}).stdout == "module\n"
    assert box.sh(command).stdout == ""


@pytest.mark.parametrize("url, shown", [("ssh://git@a.test/hooks", True), ("https://me:dummy@a.test/hooks", False)])
def test_pre_commits_database_stays_outside_if_a_url_in_it_has_a_login(box, url, shown):
    box.write(".pre-commit-config.yaml", "")
    box.mkdir(box.home / ".cache/pre-commit/repo1")
    database = box.write(box.home / ".cache/pre-commit/db.db", f"SQLite\0{url}v1\0")
    result = box.sh(f"cat {database} $PRE_COMMIT_HOME/db.db")
    assert (url in result.stdout, "every package" in result.stderr) == (shown, not shown)
