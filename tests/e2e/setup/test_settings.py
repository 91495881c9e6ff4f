"""The user's settings come along, and their secrets do not."""

import json
import shutil
import subprocess

import pytest

from harness import on_native_too, succeeded, wait_for

TOKEN = "dummy-token"
MIRROR = f"https://me:{TOKEN}@mirror.test"
FILES = {
    ".gitconfig": f"""[user]\nname = T\nemail = t@example.test\n[url "{MIRROR}/"]\ninsteadOf = https://origin.test/
[http]\nextraHeader = Authorization: Bearer {TOKEN}\n[credential]\nhelper = "!echo password={TOKEN}"
[alias]\nhello = !echo \\"hi there\\"\n[github]\ntoken = {TOKEN}\n""",
    ".npmrc": f"""registry={MIRROR}/npm/ ; {TOKEN}\n@own:registry="{MIRROR}/own/"\nignore-scripts\n
//mirror.test/npm/:_authToken={TOKEN}\n_auth={TOKEN}\n# {TOKEN}\n""",
    ".yarnrc": f'registry "{MIRROR}/yarn/"\n"//mirror.test/:_authToken" "{TOKEN}"\n',
    ".yarnrc.yml": f"npmAuthToken: {TOKEN}\nenableScripts: false\nnpmScopes:\n  own:\n    npmRegistryServer: {MIRROR}\n"
    f"    npmAuthToken: {TOKEN}\n",
    ".config/pnpm/rc": f"node-linker=hoisted\n//mirror.test/:_password={TOKEN}\n",
    ".config/pip/pip.conf": f"[global]\nindex_url: {MIRROR}/simple\nextra-index-url =\n  {MIRROR}/a\n  {MIRROR}/b\n"
    f"proxy = {MIRROR}\n[install]\nno-binary = :all:\n",
    ".config/uv/uv.toml": f'publish-token = "{TOKEN}"\n[[index]]\nurl = "{MIRROR}/simple" # {TOKEN}\ndefault = true\n',
    ".cargo/config.toml": f'[registries.own]\nindex = "sparse+{MIRROR}/"\ntoken = "{TOKEN}"\n[alias]\nv = "version"\n',
    ".cargo/credentials.toml": f'[registry]\ntoken = "{TOKEN}"\n',
    ".config/go/env": f"GOPROXY={MIRROR}/go,direct\nGOAUTH=echo {TOKEN}\nGOFLAGS=-mod=mod\n",
    ".m2/settings.xml": f"""<?xml version="1.0"?><settings xmlns="urn:x"><!-- {TOKEN} --><servers><server><id>m</id>
<password>{TOKEN}</password></server></servers><mirrors><mirror><id>m</id><url>{MIRROR}/m2</url>
<mirrorOf>*,!a&amp;b</mirrorOf></mirror></mirrors></settings>""",
    ".gradle/gradle.properties": f"org.gradle.jvmargs=-Xmx1g \\\n  -Xss2m\nrepoPassword={TOKEN}\nrepoUrl={MIRROR}/m2\n",
    ".condarc": f"channels:\n  - {MIRROR}/conda\n  - own\n",
}
VARIABLES = {
    "PIP_INDEX_URL": f"{MIRROR}/from-variable",
    "UV_INDEX_OWN_PASSWORD": TOKEN,
    "NPM_CONFIG__AUTH": TOKEN,
    "CARGO_REGISTRIES_OWN_TOKEN": TOKEN,
    "MAVEN_OPTS": f"-Dhttp.proxyPassword={TOKEN}",
}


@pytest.fixture
def configured(box):
    for name, text in FILES.items():
        box.write(box.home / name, text)


def warnings(result):
    return [line for line in result.stderr.splitlines() if line.startswith("aasm: warning:")]


@on_native_too
def test_no_token_is_readable_inside(box, configured):
    paths = {str(box.home / name) for name in FILES}
    search = f"env | grep {TOKEN} || true; grep -Rls {TOKEN} ~/ {box.home} {' '.join(paths)} || true"
    assert box.ok(search, env=VARIABLES) == ""
    assert paths <= set(box.host(search, env=VARIABLES).split())
    assert TOKEN not in box.bare(box.aasm, "policy", "show", "--profile", "workspace", env=VARIABLES).stdout


@on_native_too
@pytest.mark.parametrize(
    "program, command",
    [
        ("git", "git hello; git ls-remote --get-url https://origin.test/x"),
        ("npm", "npm config get registry @own:registry ignore-scripts"),
        ("pip", "/usr/bin/python3 -m pip config list | grep -v proxy | sort"),
        ("cargo", "cargo v"),
        ("go", "go env GOPROXY GOFLAGS"),
    ],
)
def test_a_tool_sees_the_settings_that_it_sees_outside(box, configured, needs, program, command):
    needs(program)
    (box.home / ".npmrc").write_text(FILES[".npmrc"].replace(f"me:{TOKEN}@", "").replace("_auth=", "#"))
    expected = box.host(command, env=VARIABLES).replace(f"me:{TOKEN}@", "")
    assert expected and box.ok(command, env=VARIABLES) == expected


@on_native_too
def test_each_format_keeps_its_known_keys(box, configured):
    expected = {
        "~/.yarnrc": '"registry" "https://mirror.test/yarn/"\n',
        "~/.yarnrc.yml": '"enableScripts": false\n"npmScopes": {"own": {"npmRegistryServer": "https://mirror.test"}}\n',
        "~/.config/uv/uv.toml": 'index = [{url = "https://mirror.test/simple", default = true}]\n',
        "~/.condarc": '"channels": ["https://mirror.test/conda", own]\n',
        "$GRADLE_USER_HOME/gradle.properties": "org.gradle.jvmargs=-Xmx1g \\\n    -Xss2m\n"
        "repoUrl=https://mirror.test/m2\n",
    }
    assert dict(zip(expected, box.ok(";echo @@;".join(f"cat {each}" for each in expected)).split("@@\n"))) == expected
    maven = box.ok("cat ~/.m2/settings.xml").replace("\n", "")
    assert "<mirror><id>m</id><url>https://mirror.test/m2</url><mirrorOf>*,!a&amp;b</mirrorOf></mirror>" in maven


@pytest.mark.parametrize("start, end", [("\ufeff", "\n"), ("", "\r\n")])
def test_a_file_as_an_editor_saves_it_reads_like_a_clean_one(box, start, end):
    show = "cat ~/.npmrc ~/.config/pip/pip.conf ~/.config/uv/uv.toml ~/.m2/settings.xml ~/.yarnrc.yml ~/.yarnrc"
    for name, text in FILES.items():
        box.write(box.home / name, text)
    clean = box.ok(show)
    for name, text in FILES.items():
        box.write(box.home / name, start + text.replace("\n", end))
    assert box.ok(show) == clean


@pytest.mark.parametrize(
    "name, text, named, why",
    [
        (".npmrc", "registry=https://mirror.test/Zk3vQ9pLx2Tb7WcA/\n", "registry", "may hold a token"),
        (".npmrc", "new-option=Zk3vQ9pLx2Tb7WcA\n", "new-option", "not a known key"),
        (".gitconfig", '[url "https://a.test/?key=Zk3vQ9pLx2Tb7WcA"]\ninsteadOf = b:\n', "url.https:", "URL may hold"),
        (".gitconfig", "[alias]\nup = !GH_TOKEN=Zk3vQ9pLx2Tb7WcA gh\n", "alias.up", "may hold a token"),
        (".cargo/config.toml", "a = 1\n[net Zk3vQ9pLx2Tb7WcA\n", "every setting", "line 2"),
        (".m2/settings.xml", "<settings>\n<a>Zk3vQ9pLx2Tb7WcA</b>", "every setting", "line 2: mismatched tag"),
        (".npmrc", "a=Zk3vQ9pLx2Tb7WcA".encode("utf-16"), "every setting", "UTF-8"),
        (".npmrc", "#" * (1 << 20) + "\n", "every setting", "larger than 1 MiB"),
        (".gradle/init.d/mirror.gradle", "Zk3vQ9pLx2Tb7WcA", "mirror.gradle", "cannot be copied by key"),
    ],
    ids=range(9),
)
def test_a_dropped_setting_is_named_with_its_reason(box, name, text, named, why):
    box.write(box.home / name, text)
    result = box.sh("grep -Rs Zk3v ~/; true")
    shown = succeeded(box.bare(box.aasm, "policy", "show", "--profile", "workspace"))
    assert result.stdout == "" and len(warnings(result)) == 1 and named in result.stderr
    assert why in shown and "Zk3v" not in shown + result.stderr


def test_secrets_and_settings_without_effect_make_no_noise(box, configured):
    assert box.run("true").stderr == ""


def test_an_entry_of_the_users_extends_a_built_in_one_or_adds_a_tool(box):
    box.write(box.home / ".npmrc", "new-option=1\nother=2\n")
    box.write(box.home / ".toolrc", f"mode=fast\npassword={TOKEN}\n")
    box.write(box.home / "tool/data/table", "table\n")
    box.write(box.home / ".aasm/toolchains/npm.yaml", "settings: [{to: ~/.npmrc, keys: [new-option], ignore: [other]}]")
    own = "read: [~/tool/data]\n"
    own += "settings: [{format: ini, from: [~/.toolrc], to: ~/.toolrc, keys: [mode], ignore: ['*']}]"
    box.write(box.home / ".aasm/toolchains/tool.yaml", own)
    result = box.sh("grep -e option -e other ~/.npmrc; cat ~/.toolrc ~/tool/data/table")
    assert (result.stdout, result.stderr) == ("new-option=1\nmode=fast\ntable\n", "")
    shown = json.loads(succeeded(box.bare(box.aasm, "policy", "show", "--profile", "workspace", "--json")))
    assert {"toolchain": "tool", "action": "reads", "value": f"{box.home}/tool/data"} in shown["toolchains"]


@pytest.mark.parametrize(
    "text, message",
    [
        ("reed: [/opt/x]", 'tool.yaml:1:1: unknown key "reed"'),
        ("read: [relative]", "starts with /, ~/ or ${NAME}"),
        ("read: /opt/x", "expected a list"),
        ("settings: [{format: json, to: ~/a}]", "expected one of: environment, git"),
        ("settings: [{format: ini}]", 'add "to"'),
        ("settings: [{format: ini, to: ~/../a}]", "beneath the home"),
    ],
)
def test_a_bad_entry_refuses_with_its_place(box, text, message):
    box.write(box.home / ".aasm/toolchains/tool.yaml", text)
    assert message in box.refusal()


def test_a_reference_to_a_variable_comes_along_only_with_the_variable(box):
    box.write(box.home / ".npmrc", "//mirror.test/:_authToken=${NPM_TOKEN}\n")
    assert "NPM_TOKEN" not in box.ok("cat ~/.npmrc")
    assert "_authToken=${NPM_TOKEN}" in box.ok("cat ~/.npmrc", flags=["--env", "NPM_TOKEN"], env={"NPM_TOKEN": TOKEN})


def test_a_policy_can_keep_settings_out(box, configured):
    show = "grep -sh mirror.test ~/.npmrc || true; echo ${PIP_INDEX_URL-unset}; git config user.name"
    assert box.ok(show, env=VARIABLES).count("mirror.test") == 3
    assert box.ok(show, flags=["--deny", box.home / ".npmrc"]) == "unset\nT\n"
    assert box.ok(show, flags=["--policy", box.policy("filesystem: {settings: none}")], env=VARIABLES) == "unset\nT\n"
    tiers = ["--policy", box.policy("environment: {allow: [CI]}"), "--policy", box.policy("version: '1'", "last.yaml")]
    assert box.ok("echo ${PIP_INDEX_URL-unset}", flags=tiers, env=VARIABLES) == "unset\n"


@on_native_too
def test_a_certificate_file_comes_along_unless_it_holds_a_key(box, certificate):
    text = certificate.read_text().partition("-----BEGIN PRIVATE")[0]
    plain = box.write(box.home / "certs/ca.pem", text)
    keyed = box.write(box.home / "certs/both.pem", f"{text}-----BEGIN PRIVATE KEY-----\n{TOKEN}\n")
    box.write(box.home / ".npmrc", f"cafile={plain}\n")
    assert box.ok(f"grep -q {plain} ~/.npmrc; cat {plain}") == text
    result = box.sh(f"cat $NODE_EXTRA_CA_CERTS {keyed}", env={"NODE_EXTRA_CA_CERTS": str(keyed)})
    assert result.stdout == "" and "NODE_EXTRA_CA_CERTS" in warnings(result)[0]


def test_settings_that_a_job_could_write_grant_no_path(box):
    notes = box.write(box.home / "private/notes", "notes\n")
    settings = f"[global]\nfind-links = {notes.parent}\n"
    box.write(box.home / ".config/pip/pip.conf", settings)
    assert box.ok(f"cat {notes}") == "notes\n"
    (box.home / ".config/pip/pip.conf").unlink()
    (box.home / ".config/pip/pip.conf").symlink_to(box.write("pip.conf", settings))
    assert box.sh(f"cat {notes}").stdout == ""


@on_native_too
def test_lfs_commits_a_pointer(box, needs):
    needs("git-lfs")
    box.host("git init -q; git lfs install; git lfs track '*.bin'; head -c 9999 /dev/urandom >a.bin")
    box.ok("git add -A; git commit -qm add")
    assert box.host("git cat-file blob HEAD:a.bin").startswith("version https://git-lfs")


@on_native_too
def test_a_filter_is_run_or_the_command_fails(box):
    hidden = box.write(box.home / "private/redact", "#!/bin/sh\necho redacted\n", 0o755)
    box.host(f"git init -q; git config --global filter.redact.clean {hidden}; echo plain >a")
    box.write(box.home / ".config/git/attributes", "a filter=redact\n")
    assert box.sh("git add a").returncode != 0 and box.host("git ls-files") == ""
    box.ok("git add a; rm a; git checkout a", flags=["--read", hidden])
    assert box.host("cat a") == "redacted\n"


@on_native_too
def test_global_hooks_run(box):
    box.write(box.home / "hooks/pre-commit", "#!/bin/sh\necho refused by the hook; exit 1\n", 0o755)
    box.host("git init -q; git config --global core.hooksPath '~/hooks'")
    assert "refused by the hook" in box.sh("git commit --allow-empty -m x").stderr


def signs_only_with_the_socket(box, socket):
    box.host("git init -q; git config --global commit.gpgSign true")
    refused = box.sh("git commit --allow-empty -m unsigned")
    assert refused.returncode != 0 and "--unix-socket" in warnings(refused)[0]
    signed = box.sh("git commit --allow-empty -m signed", flags=["--unix-socket", socket])
    assert (signed.returncode, warnings(signed)) == (0, []), signed.stderr
    assert box.ok("git log --format=%s; git verify-commit HEAD", flags=["--unix-socket", socket]) == "signed\n"


@on_native_too
def test_signing_with_ssh_needs_the_agents_socket(box):
    box.env["SSH_AUTH_SOCK"] = socket = str(box.base / "agent")
    box.start("ssh-agent", "-D", "-a", socket, stdout=subprocess.DEVNULL)
    wait_for((box.base / "agent").exists)
    # OpenSSH refuses a user who has no account, and inside aasm the user has one.
    box.ok("ssh-keygen -q -t ed25519 -N '' -f signing")
    box.host("""mv signing* ~/.ssh; ssh-add -q ~/.ssh/signing
                git config --global gpg.format ssh; git config --global user.signingKey '~/.ssh/signing.pub'
                echo "user@example.test $(cat ~/.ssh/signing.pub)" >~/signers""")
    box.host("git config --global gpg.ssh.allowedSignersFile '~/signers'")
    signs_only_with_the_socket(box, socket)


@on_native_too
@pytest.mark.parametrize("kind", ["agent-socket", "agent-extra-socket"])
def test_signing_with_gpg_needs_the_agents_socket(box, needs, kind):
    needs("gpg")
    try:
        box.host("gpg -q --batch --passphrase '' --quick-generate-key 'Test User <user@example.test>' ed25519")
        box.host("gpg -q --check-trustdb")
        socket = box.host(f"gpgconf --list-dirs {kind}").strip()
        signs_only_with_the_socket(box, socket)
        keys = box.home / ".gnupg/private-keys-v1.d"
        assert list(keys.iterdir()) and box.sh(f"cat {keys}/*", flags=["--unix-socket", socket]).stdout == ""
    finally:
        box.host("gpgconf --kill all")


def test_a_mirror_is_not_allowed_by_being_named(box, needs):
    needs("pip")
    box.write(box.home / ".config/pip/pip.conf", "[global]\nindex-url = http://mirror.test:8081/simple\nretries = 0\n")
    box.env["PIP_TRUSTED_HOST"] = "mirror.test"
    result = box.sh(f"{shutil.which('pip', path='/usr/bin')} download six", flags=["--profile", "pypi"])
    assert result.returncode != 0 and "--allow-host mirror.test:8081" in result.stderr


@pytest.mark.parametrize(
    "name, text",
    [
        (".gitconfig", "[user]\npassword = {0}\ntoken = {0}"),
        (".gitconfig", '[remote "origin"]\nproxy = me:{0}@proxy.test:8080'),
        (".gitconfig", "[alias]\npr = !curl -u me:{0} https://a.test/"),
        (".gradle/gradle.properties", "org.gradle.project.repoPassword={0}\nmirrorToken={0}\nmirrorPass={0}"),
        (".gradle/gradle.properties", "repoUrl=https\\://{0}@a.test/\ndbUrl=jdbc:sqlserver://a.test;password={0}"),
        (".gradle/gradle.properties", "org.gradle.jvmargs=-Dnexus.pass={0}"),
        (".config/go/env", "GOSUMDB=sum.golang.org https://me:{0}@a.test/\nGOPROXY=me:{0}@a.test/go"),
        (".config/mise/config.toml", "[settings]\ngithub_token = '{0}'\n[tools.a]\ninstall_env.API_KEY = '{0}'"),
        (".npmrc", "//a.test/npm-mirror:_auth={0}"),
        (
            ".m2/settings.xml",
            "<settings><profiles><profile><properties><project.apiKey>{0}</project.apiKey>"
            "</properties></profile></profiles></settings>",
        ),
        ("mise.toml", "[settings]\ngithub_token = '{0}'"),
        ("uv.toml", "publish-token = '{0}'"),
    ],
    ids=range(12),
)
def test_a_secret_among_known_keys_stays_outside(box, name, text):
    box.mkdir(box.home / ".local/share/mise")
    box.write(box.home / name, text.format("hunter") + "\n")
    search = "grep -Rls hunter ~/ || true"
    assert box.host(search) and box.ok(search) == ""


def test_settings_that_only_look_like_secrets_come_along(box):
    settings = "[alias]\npass = push\nall = add -u :/\nnew = log @{u}..\n"
    settings += '[trailer "s"]\nkey = Signed\n[user]\nsigningKey = A1\n'
    box.write(box.home / ".gitconfig", settings)
    show = "git config --global --list | grep -v ^filter"
    assert box.ok(show) == box.host(show)


@on_native_too
def test_a_grant_does_not_show_a_system_wide_file_with_a_token(box):
    plain = box.write(box.base / "etc/plain", "plain\n")
    npmrc = box.write(box.base / "etc/npmrc", f"ignore-scripts=true\n//a.test/:_authToken={TOKEN}\n")
    command, flags = f"cat {plain} {npmrc} || true; grep scripts ~/.npmrc", ["--read", plain.parent]
    assert TOKEN in box.sh(command, flags=flags).stdout
    assert box.ok(command, flags=flags, env={"NPM_CONFIG_GLOBALCONFIG": str(npmrc)}) == "plain\nignore-scripts=true\n"


def test_gits_settings_in_variables_override_the_repositorys(box):
    box.host("git init -q; git config core.autocrlf false")
    pairs = [("http.extraHeader", TOKEN), ("core.autocrlf", "input"), (f"url.{MIRROR}/.insteadOf", "a:")]
    env = {"GIT_CONFIG_COUNT": "3"}
    for number, (key, value) in enumerate(pairs):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    command = f"env | grep {TOKEN} || true; git config core.autocrlf; git ls-remote --get-url a:b"
    assert box.ok(command, env=env) == "input\nhttps://mirror.test/b\n"


@on_native_too
def test_settings_in_a_prefix_and_above_the_project_apply(box):
    box.write(box.home / "node/bin/node", "", 0o755)
    box.write(box.home / "node/etc/npmrc", "ignore-scripts=true\n")
    box.write(box.home / "env/pip.conf", "[global]\nno-index = true\n")
    box.write(box.home / "work/.cargo/config.toml", "[net]\n")
    box.write(box.home / "c/include/own.h", "header\n")
    env = {"VIRTUAL_ENV": f"{box.home}/env", "CPATH": f"{box.home}/c/include"}
    env["PATH"] = f"{box.home}/node/bin:{box.env['PATH']}"
    command = "grep -h -e scripts -e no-index ~/.npmrc ~/.config/pip/pip.conf; cat ../.cargo/config.toml $CPATH/own.h"
    shown = box.ok(command, env=env, cwd=box.mkdir(box.home / "work/app"))
    assert shown == "ignore-scripts=true\nno-index = true\n[net]\nheader\n"


def test_a_planted_link_does_not_have_another_file_read_as_settings(box):
    notes = box.write(box.home / "private/notes", "first-line\n")
    (box.mkdir(box.home / "project/.venv") / "pip.conf").symlink_to(notes)
    assert "first-line" in box.run("true", env={"PIP_CONFIG_FILE": str(notes)}).stderr
    warned = box.run("true", env={"VIRTUAL_ENV": str(box.home / "project/.venv")}).stderr
    assert "every setting" in warned and "first-line" not in warned
