"""The tokens that a checkout leaves in git's config, or in a file that it includes."""

import pytest

from harness import SANDLOCK, SECRET, on_backends, on_native_too, succeeded

HEADER = "http.https://host.test/.extraheader"
SETTINGS = f"""
git config {HEADER} 'AUTHORIZATION: basic {SECRET}'
git remote add origin https://gitlab-ci-token:{SECRET}@host.test/a.git
git config url.https://token:{SECRET}@host.test/.insteadOf git@host.test:
git config lfs.https://token:{SECRET}@host.test/a.git/info/lfs.access basic
git config credential.helper '!f() {{ echo password={SECRET}; }}; f'
git config http.proxy me:{SECRET}@proxy.test:3128
printf '# mine\\n#\\turl = https://me:{SECRET}@old.test\\n' >>"$(git rev-parse --git-dir)/config"
"""
WAYS_TO_READ = """
cat $F; cat <>$F; cat /proc/self/root/$PWD/$F; ln -s $F link; cat link; ln $F hard; cat hard
mv $F moved; cat moved; mv ${F%/*} directory; cat directory/${F##*/}; git config -l; git remote -v; true
"""


@pytest.fixture
def config(box):
    box.host(f"git init -q; git commit -qm first --allow-empty; {SETTINGS}")
    return box.project / ".git/config"


@on_native_too
@pytest.mark.parametrize("flags", [[], ["--unprotect", ".git"]], ids=["protected", "unprotected"])
def test_no_way_leads_to_a_token_in_the_config(box, config, flags):
    before = config.read_text()
    result = box.sh(f"F=.git/config; {WAYS_TO_READ}", flags=flags)
    assert "https://host.test/a.git" in result.stdout and SECRET not in result.stdout + result.stderr
    assert config.read_text() == before and f"--read {config}" in result.stderr
    assert SECRET in box.ok("cat .git/config", flags=[*flags, "--read", config])


@on_native_too
def test_a_jobs_changes_keep_what_it_was_not_shown(box, config):
    config.chmod(0o640)
    before = config.read_text()
    box.ok("git config user.name Job; printf '[pull]\\n\\tff = only\\n' >>.git/config; git commit -qm b --allow-empty")
    assert config.read_text() == f"{before}[user]\n\tname = Job\n[pull]\n\tff = only\n"
    assert config.stat().st_mode & 0o777 == 0o640
    for change in (f"--unset {HEADER}", "--remove-section url.https://host.test/", "core.fsmonitor x"):
        result = box.sh(f"git config {change}")
        assert result.returncode and SECRET not in result.stderr
    box.ok("git remote rename origin up")
    assert SECRET in box.host("git config remote.up.url")
    box.ok("git remote set-url up https://other.test/a.git")
    assert box.host("git config remote.up.url") == "https://other.test/a.git\n"
    box.ok("git config core.hooksPath hooks", flags=["--unprotect", ".git"])
    assert config.read_text().count(SECRET) == before.count(SECRET) - 1


@on_native_too
def test_the_repository_can_be_copied_and_archived(box, config):
    copied = box.ok("cp -a . /tmp/copy; cat /tmp/copy/.git/config; tar -c .git | tar -xO .git/config")
    assert copied.count("https://host.test/a.git\"") == 2 and SECRET not in copied


@on_native_too
@pytest.mark.parametrize("where", ["outside", "granted", "project"])
def test_git_works_beside_an_included_file_and_cannot_read_its_token(box, where):
    directory = box.mkdir("conf") if where == "project" else box.mkdir(box.home / "temp")
    file = box.write(directory / "credentials.config", f"[http]\n\textraheader = {SECRET}\n")
    box.host(f"git init -q; git config includeIf.gitdir:$PWD/.git.path {file}; git config include.path ../../temp/b")
    box.write(box.home / "temp/b", f'[url "https://token:{SECRET}@host.test"]\n\tinsteadOf = https://host.test\n')
    flags = ["--read", directory] if where == "granted" else []
    assert SECRET in box.host("git config -l")
    box.ok("git config user.name Job; git commit -qm a --allow-empty; git status", flags=flags)
    result = box.sh(f"F={file}; {WAYS_TO_READ}", flags=flags)
    assert SECRET not in result.stdout + result.stderr and SECRET in file.read_text()


@on_native_too
def test_submodules_and_a_pipelines_other_checkouts_count(box):
    box.host(
        f"""git init -q ../origin; git -C ../origin commit -qm a --allow-empty; git init -q
        git -c protocol.file.allow=always submodule -q add ../origin sub; git -C sub config {HEADER} {SECRET}
        git init -q deps/tools; git -C deps/tools config {HEADER} {SECRET}"""
    )
    for file in (".git/modules/sub/config", "deps/tools/.git/config"):
        result = box.sh(f"git -C sub log --format=%s; F={file}; {WAYS_TO_READ}", env={"CI": "true"})
        assert result.stdout.startswith("a\n") and "extraheader" in result.stdout and SECRET not in result.stdout
    box.ok("git config --remove-section submodule.sub; chmod 0 deps", env={"CI": "true"})
    assert SECRET not in box.ok("cat .git/modules/sub/config")
    assert "deps cannot be searched" in box.refusal(env={"CI": "true"})


@on_native_too
def test_a_config_with_no_token_is_read_as_it_is(box):
    box.host(
        """git init -q; git remote add origin https://me@host.test/a.git; git remote add b ssh://git@host.test/a
        git config user.signingkey 0A1B2C3D4E5F6A7B; git config trailer.fix.key Fixes; git config alias.s '!git st'"""
    )
    command = "stat -c %i .git/config; cat .git/config"
    assert box.ok(command) == box.host(command)


@on_backends(SANDLOCK)
def test_with_no_mediator_a_token_refuses_the_launch(box, config):
    assert "hide the token" in box.refusal()
    succeeded(box.sh("git status", flags=["--read", config]))
