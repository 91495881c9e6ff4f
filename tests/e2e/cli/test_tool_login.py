"""A tool's login is brokered. Scripts stand in for the tools, and a mock for their makers."""

import json
import os
import threading

import pytest

from harness import NATIVE, NS, REFUSED, listed, parse_report, succeeded, wait_for
from sign_in import REAL, Maker, holders_of_tokens
from tool_forms import install_stand_ins, own_profile, plan, tool

pytestmark = pytest.mark.parametrize("backend", [NS, NATIVE], indirect=True)
STORE = ".aasm/tool-state/claude/tokens/tokens.json"
CURE = "run: aasm run claude auth login"
UNBROKERED = "claude's login is not brokered"
STAND_IN = r"""#!/bin/sh
file=$CLAUDE_SECURESTORAGE_CONFIG_DIR/.credentials.json
url=https://platform.claude.com/v1/oauth/token
field() { grep -io "\"$1\": *\"[^\"]*" | cut -d'"' -f4; }
post() { curl -sS --max-time 30 -H 'Content-Type: application/json' -d "$@"; }
save() {
    case $1 in *oat01*) ;; *) echo "$1"; return 1;; esac
    printf '{"claudeAiOauth": {"accessToken": "%s", "refreshToken": "%s"}}' \
        "$(echo "$1" | field access_token)" "$(echo "$1" | field refresh_token)" >"$file"
}
stored() { field "$1" <"$file"; }
sign_in() { save "$(post "{\"grant_type\": \"authorization_code\", \"code\": \"$1\"}" $url)"; }
grant() { post "{\"grant_type\": \"refresh_token\", \"refresh_token\": \"$1\"}" $url; }
refresh() { save "$(grant "$(stored refreshToken)")"; }
ask() { curl -sS --max-time 30 -H "Authorization: Bearer ${2:-$(stored accessToken)}" "https://api.anthropic.com/$1"; }
case "$1 $2" in
"auth login") [ "$3" = --offline ] || sign_in "${3#--as=}" && eval "$4";;
"auth logout") rm "$file";;
*) eval "$1";;
esac
"""


@pytest.fixture
def maker(box, lab, backend):
    install_stand_ins(box)
    box.write(box.home / ".local/share/claude/1.0", STAND_IN, 0o755)
    made = Maker(box, lab, "claude")
    box.flags = [*box.flags, *made.flags]
    return made


def claude(box, *arguments, **options):
    return tool(box, "claude", *arguments, **options)


def says(box, script, **options):
    return claude(box, script, **options).stdout


def start(box, script, *flags):
    run = box.start(box.aasm, "run", *box.flags, *flags, "claude", f"echo ready; read line; {script}", stdin=-1)
    assert run.stdout.readline() == "ready\n"
    return run


def test_the_name_of_a_tools_own_lock_on_its_login_directory_is_free(box, maker):
    script = "for path in $CLAUDE_SECURESTORAGE_CONFIG_DIR{,.lock}; do test -e $path; echo $?; done"
    assert says(box, f"bash -c '{script}'") == "0\n1\n"


def test_a_failure_in_the_tools_own_directories_is_no_denial(box, maker):
    places = "$CLAUDE_CONFIG_DIR $CLAUDE_SECURESTORAGE_CONFIG_DIR ~/.cache"
    script = f"for at in {places}; do mkdir $at/a/b; ls $at/a; mkdir -p $at/a/b && echo made; done; exit 1"
    result = claude(box, script)
    assert result.stdout == "made\n" * 3 and "aasm:" not in result.stderr, result.stderr


def test_the_job_gets_placeholders_that_outlast_runs_and_refreshes(box, maker):
    flags = ["--events", box.outside / "events", "--report", box.outside / "report", "--output=kv"]
    first = succeeded(claude(box, "sign_in alice; cat $file", flags=flags))
    assert "sk-ant-oat01-aasm-" in first and REAL not in (box.outside / "events").read_text()
    assert not listed(parse_report((box.outside / "report").read_text()), "shortfall")
    assert says(box, "refresh; refresh; cat $file; ask whoami", cwd=box.outside) == f"{first}alice\n"
    assert maker.refreshes() == 2 and holders_of_tokens(box) == [STORE]
    assert (box.home / STORE).stat().st_mode & 0o777 == 0o600
    script = f"ask echo; ask whoami $(stored refreshToken); cat {box.home / STORE}"
    shown = says(box, script, flags=["--read", box.home])
    assert REAL not in shown and shown.endswith("*\nNone\n")


def test_a_refresh_token_goes_nowhere_else(box, maker):
    succeeded(claude(box, "sign_in alice"))
    maker.requests.clear()
    body = '{\\"grant_type\\": \\"refresh_token\\", \\"refresh_token\\": \\"$(stored refreshToken)\\"}'
    claude(box, f'post "{body}" https://claude.ai/other; post "{body}" https://claude.ai/v1/oauth/token')
    assert len(maker.requests) == 1 and not maker.got(REAL)


def test_the_hosts_take_no_other_credential_even_before_the_first_sign_in(box, maker):
    token = maker.issue("mallory")
    assert CURE in says(box, f"ask whoami {token}") and not maker.requests
    passed = ["--policy", box.policy("credentials: {brokered: []}"), f"--env=ANTHROPIC_API_KEY={token}"]
    assert says(box, "ask whoami $ANTHROPIC_API_KEY", flags=passed) == "mallory\n"
    assert "login@api.anthropic.com:443" in plan(box, "claude")["domain.credential.requested_detail"]


@pytest.mark.parametrize(
    "attempt",
    [
        "sign_in mallory",
        'post "{\\"token\\": \\"$(stored refreshToken)\\"}" $url/revoke; sign_in mallory',
        'save "$(grant THEIRS)"',
        "for url in $url/ $url?a $url.json ${url%token}%74oken ${url%token}/TOKEN; do sign_in mallory; done",
        "url=https://api.anthropic.com/v1/oauth/token; sign_in mallory",
        'post "{\\"grant_type\\": \\"authorization_code\\", \\"code\\": \\"mallory\\", '
        '\\"grant_type\\": \\"refresh_token\\", \\"refresh_token\\": \\"$(stored refreshToken)\\"}" $url',
        'curl -sS -d "grant_type=refresh_token&refresh_token=$(stored refreshToken)&grant_type[]=code" $url',
    ],
    ids=["code", "after revoking", "refresh token", "other paths", "other host", "a name twice", "a form's list"],
)
def test_a_job_cannot_change_the_account(box, maker, attempt):
    succeeded(claude(box, "sign_in alice"))
    before = (box.home / STORE).read_text()
    result = claude(box, attempt.replace("THEIRS", maker.issue("mallory")) + "; ask whoami")
    assert "aasm: refused" in result.stdout and result.stdout.endswith("alice\n")
    assert (box.home / STORE).read_text() == before and not maker.refreshes()


def test_a_token_that_a_job_stores_is_never_taken_over(box, maker):
    succeeded(claude(box, "sign_in alice"))
    succeeded(claude(box, f"save '{json.dumps(maker.tokens('mallory'))}'"))
    succeeded(claude(box, "auth", "login", "--as=alice", f"save '{json.dumps(maker.tokens('mallory'))}'"))
    result = claude(box, "ask whoami; sign_in alice; ask whoami")
    assert CURE in result.stdout and CURE in result.stderr and result.stdout.endswith("alice\n")
    assert "mallory" not in (box.home / STORE).read_text()


def test_the_user_changes_accounts_and_signs_out(box, maker):
    old = succeeded(claude(box, "sign_in alice; stored accessToken")).strip()
    assert CURE in says(box, "sign_in bob")
    succeeded(claude(box, "auth", "login", "--as=bob"))
    assert says(box, f"ask whoami; ask whoami {old}") == "bob\nNone\n"
    going = start(box, "sign_in mallory", "--workdir", box.outside)
    succeeded(claude(box, "auth", "logout"))
    assert not holders_of_tokens(box) and CURE in going.communicate("\n")[0]
    assert says(box, "sign_in carol; ask whoami") == "carol\n"


def test_a_key_and_a_login_together(box, maker):
    key = {"ANTHROPIC_API_KEY": maker.issue("company")}
    assert CURE in says(box, "sign_in mallory", env=key) and not maker.requests
    succeeded(claude(box, "auth", "login", "--as=alice", env=key))
    assert says(box, "refresh; ask whoami; ask whoami $ANTHROPIC_API_KEY", env=key) == "alice\ncompany\n"


def test_a_job_that_works_through_a_gateway_cannot_sign_in(box, maker):
    assert CURE in says(box, "sign_in mallory", flags=["--env=ANTHROPIC_BASE_URL=https://gateway.test"])


def test_a_key_that_the_login_creates_stays_outside(box, maker):
    create = 'post "" -H "Authorization: Bearer $(stored accessToken)" https://api.anthropic.com/api/oauth/claude_cli'
    key = json.loads(says(box, f"sign_in alice; {create}/create_api_key"))["raw_key"]
    assert says(box, f"ask whoami {key}") == "alice\n" and REAL not in key
    assert "refused" in says(box, f"{create}//create_api_key")


def test_runs_that_refresh_at_once_take_turns(box, maker):
    succeeded(claude(box, "sign_in alice"))
    script = "token=$(stored refreshToken); for i in $(seq 15); do grant $token; done"
    runs = [start(box, script, "--workdir", at) for at in (box.project, box.outside)]
    maker.on_grant = lambda: threading.Event().wait(0.02)
    for run in runs:
        print(file=run.stdin, flush=True)
    assert [run.communicate(timeout=60)[0].count("access_token-placeholder") for run in runs] == [15, 15]
    assert says(box, "refresh; ask whoami") == "alice\n"


def test_a_rotated_token_is_stored_before_the_job_hears_of_it(box, maker):
    succeeded(claude(box, "sign_in alice"))
    run = start(box, "refresh; echo refreshed; read line")
    print(file=run.stdin, flush=True)
    assert run.stdout.readline() == "refreshed\n"
    run.kill()
    run.communicate()
    wait_for(lambda: says(box, "refresh; ask whoami") == "alice\n")


def test_a_token_that_could_not_be_stored_is_kept_for_the_next_try(box, maker):
    succeeded(claude(box, "sign_in alice"))
    run = start(box, "refresh; read line; refresh")
    os.chmod((box.home / STORE).parent, 0o500)
    print(file=run.stdin, flush=True)
    assert "could not be stored" in run.stdout.readline()
    os.chmod((box.home / STORE).parent, 0o700)
    run.communicate("\n")
    assert says(box, "refresh; ask whoami") == "alice\n"


@pytest.mark.parametrize("script", ["sign_in alice", "refresh"])
def test_a_reply_of_an_unknown_shape_passes_and_the_run_says_so(box, maker, script):
    if script == "refresh":
        succeeded(claude(box, "sign_in alice"))
    maker.reshape = lambda tokens: {"data": tokens}
    for step in (script, "refresh", ":"):
        result = claude(box, f"{step}; ask whoami; cat $file", flags=["--report", "../report", "--output=kv"])
        assert succeeded(result).startswith("alice\n") and result.stderr.count(UNBROKERED) == 1
        report = parse_report((box.home / "report").read_text())
        assert UNBROKERED in listed(report, "shortfall", "detail")[0] and report["posture"] == "degraded"
    assert REAL in result.stdout
    maker.reshape = lambda tokens: tokens
    assert UNBROKERED not in claude(box, "auth", "login", "--as=alice").stderr
    assert says(box, "ask whoami") == "alice\n" and holders_of_tokens(box) == [STORE]


def test_neither_another_account_nor_an_error_counts_as_an_unknown_shape(box, maker):
    succeeded(claude(box, "sign_in alice"))
    maker.reshape = lambda tokens: {"data": tokens}
    assert CURE in says(box, "sign_in mallory")
    maker.reshape = lambda _: {"error": "temporarily_unavailable"}
    assert UNBROKERED not in claude(box, "refresh").stderr and "unbrokered" not in (box.home / STORE).read_text()


@pytest.mark.parametrize("version", ["0.1.0", "with a state for each project"])
def test_a_stored_login_is_migrated_whole(box, maker, version):
    tokens, key = maker.tokens("alice"), maker.issue("alice", "sk-ant-api03-")
    oauth = {"accessToken": tokens["access_token"], "refreshToken": tokens["refresh_token"], "expiresAt": 1767225600000}
    login = {"claudeAiOauth": {**oauth, "scopes": ["user:inference"]}, "mcpOAuth": {"a": {"accessToken": "mcp"}}}
    keys = {"primaryApiKey": key, "oauthAccount": {"accountUuid": "alice"}}
    old, top, other = ".aasm/tools/claude/.claude", ".aasm/tool-state/claude", f".aasm/tool-state/claude/{'0' * 32}"
    files = {f"{old}/.credentials.json": login, f"{old}/.claude.json": keys}
    kept = sorted(files) if version == "0.1.0" else []
    if not kept:
        files = {f"{top}/login/.credentials.json": login, f"{top}/login-keys.json": keys}
        files |= {f"{other}/.claude/{name}": keys for name in (".claude.json", "backups/.claude.json.backup.1")}
    for name, content in files.items():
        box.write(box.home / name, json.dumps(content), 0o600)
    inside = json.loads(says(box, "cat $file"))
    assert holders_of_tokens(box) == [STORE, *kept]
    inside["claudeAiOauth"].update(accessToken=oauth["accessToken"], refreshToken=oauth["refreshToken"])
    assert inside == login
    script = "ask whoami $(field primaryApiKey <$CLAUDE_CONFIG_DIR/.claude.json); refresh; sign_in alice; ask whoami"
    assert says(box, script, cwd=box.outside) == "alice\nalice\n" and holders_of_tokens(box) == [STORE, *kept]


@pytest.mark.parametrize("key, is_login", [("futureOauth", True), ("mcpOAuth", False)])
def test_a_stored_login_of_an_unknown_shape_keeps_working(box, maker, key, is_login):
    stored = json.dumps({key: {"accessToken": maker.issue("alice", "sk-ant-oat01-")}})
    box.write(box.home / ".aasm/tool-state/claude/login/.credentials.json", stored)
    result = claude(box, "ask whoami")
    assert (result.stdout == "alice\n", UNBROKERED in result.stderr) == (is_login, is_login)


def test_with_no_cache_the_login_is_brokered_and_does_not_stay(box, maker):
    flags = ["--policy", box.policy("filesystem: {cache: none}")]
    shown = says(box, "sign_in alice; ask whoami; cat $file", flags=flags)
    assert shown.startswith("alice\n") and REAL not in shown and not holders_of_tokens(box)


def test_a_run_with_no_proxy_says_that_the_stored_login_will_not_work(box, maker):
    succeeded(claude(box, "sign_in alice"))
    box.flags, unproxied = [flag for flag in box.flags if flag not in maker.flags], ["--no-proxy", "--allow-host=*"]
    result = claude(box, "cat $file", flags=unproxied)
    assert REAL not in succeeded(result) and UNBROKERED in result.stderr and "will not work" in result.stderr
    succeeded(claude(box, "auth", "login", "--offline", f"save '{json.dumps(maker.tokens('bob'))}'", flags=unproxied))
    assert REAL in says(box, "cat $file", flags=unproxied)
    assert says(box, "ask whoami", flags=maker.flags) == "bob\n" and holders_of_tokens(box) == [STORE]


def test_a_damaged_store_refuses_and_signing_in_replaces_it(box, maker):
    succeeded(claude(box, "sign_in alice"))
    (box.home / STORE).write_text((box.home / STORE).read_text()[:-9])
    result = claude(box, "echo ran")
    assert result.returncode == REFUSED and CURE in result.stderr and REAL not in result.stderr
    succeeded(claude(box, "auth", "login", "--as=alice"))
    assert says(box, "ask whoami") == "alice\n"


@pytest.mark.parametrize(
    "keys, message",
    [
        ("hosts: ['*.a.test'], token_url: 'https://a.test/t'", "expected one host"),
        ("hosts: [a.test], token_url: 'http://a.test/t'", "expected a URL"),
        ("hosts: [], token_url: 'https://a.test/t', key_url: 'https://a.test/k'", "key_field"),
    ],
)
def test_a_profiles_mistake_is_named(box, backend, keys, message):
    oauth = f"{{{keys}, stored: {{access_token: t}}, sign_in: in, sign_out: out}}"
    login = f"{{files: [~/.o/a.json], oauth: {oauth}}}"
    own_profile(box, "own", f"tool_form: {{program: sh, state: [~/.o], login: {login}}}")
    result = tool(box, "own")
    assert result.returncode == REFUSED and message in result.stderr
