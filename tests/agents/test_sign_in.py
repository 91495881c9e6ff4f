"""The makers' own agents sign in to mocks, on the loopback of a network with no route out."""

import json
import re

import pexpect
import pytest

from harness import NATIVE, NS, succeeded
from mocks import DONE, Anthropic, OpenAi
from sign_in import REAL, Maker, SignIn, holders_of_tokens

ARGUMENTS = {"claude": ["--allowedTools=Bash", "-p", "Go."], "codex": ["exec", "Go."]}
SEARCH = 'cat "$CLAUDE_SECURESTORAGE_CONFIG_DIR"/.cred* "$CLAUDE_CONFIG_DIR"/.claude.json "$CODEX_HOME"/auth.json'

pytestmark = pytest.mark.parametrize("backend", [NS, NATIVE], indirect=True)


class Claude(SignIn, Anthropic):
    pass


class Codex(SignIn, OpenAi):
    def __getattr__(self, name):
        return self.on_backend if name == "on_backend-api" else super().__getattr__(name)

    def on_backend(self):
        if self.path.endswith("/accounts/check"):
            routing = {"workspace_backend_origin": "https://chatgpt.com", "account_routing_override": "NO_CONSTRAINT"}
            return self.reply({"accounts": [{"id": f"workspace-{self.account()}", **routing}]})
        self.path = self.path.replace("/backend-api/codex", "/v1")
        OpenAi.on_v1(self)


class Agent:
    def __init__(self, box, lab, agents, name):
        self.box, self.name = box, name
        self.maker = Maker(box, lab, name, {"claude": Claude, "codex": Codex}[name])
        self.maker.results, self.maker.commands = [], [SEARCH]
        box.env["PATH"] = f"{agents}/bin:{box.env['PATH']}"
        box.host("git init -q")
        if name == "codex":
            box.write(box.home / ".codex/config.toml", "features.enable_request_compression = false")

    def argv(self, *arguments, flags=()):
        return [self.box.aasm, "run", *self.box.flags, *self.maker.flags, *flags, self.name, *arguments]

    def run(self, *arguments, flags=(), **options):
        return self.box.bare(*self.argv(*arguments, flags=flags), **options)

    def terminal(self, *arguments, flags=()):
        argv = [*self.box.as_user(), *map(str, self.argv(*arguments, flags=flags))]
        return pexpect.spawn(argv[0], argv[1:], env=self.box.env, dimensions=(40, 900), encoding="utf-8", timeout=40)

    def sign_in(self, account, *options):
        self.maker.user = account
        if self.name == "codex":
            return succeeded(self.run("login", "--device-auth"))
        with self.terminal("auth", "login", *options) as terminal:
            terminal.expect("Paste")
            terminal.sendline(f"{account}#state")
            assert "successful" in terminal.read()

    def calls(self):
        is_call = re.compile(r"/v1/messages|.*/responses").match
        return [request for request in self.maker.requests if request.method == "POST" and is_call(request.path)]

    def accounts(self):
        keys = [call.headers["x-api-key"] or call.headers["Authorization"].split()[1] for call in self.calls()]
        return {self.maker.owners.get(key) for key in keys}

    def works_as(self):
        self.maker.requests.clear()
        result = self.run(*ARGUMENTS[self.name])
        assert DONE in succeeded(result) and "aasm:" not in result.stderr, result.stderr
        assert "-placeholder" in self.maker.results[0] and REAL not in self.maker.results[0]
        assert holders_of_tokens(self.box) == [f".aasm/tool-state/{self.name}/tokens/tokens.json"]
        return self.accounts()


@pytest.mark.parametrize("name", ARGUMENTS)
def test_signing_in_changing_accounts_and_signing_out(box, lab, backend, agents, name):
    agent = Agent(box, lab, agents, name)
    for account in ("alice", "bob"):
        agent.sign_in(account)
        assert agent.works_as() == {account}
    succeeded(agent.run(*{"claude": ["auth", "logout"], "codex": ["logout"]}[name]))
    assert agent.maker.revoked[-1] == "bob" and not holders_of_tokens(box)


@pytest.mark.parametrize("name", ARGUMENTS)
def test_two_runs_refresh_an_expired_login(box, lab, backend, agents, name):
    agent = Agent(box, lab, agents, name)
    agent.maker.lifetime = 1
    agent.sign_in("alice")
    agent.maker.lifetime, before = 28800, agent.maker.refreshes()
    box.host(f"git init -q {box.outside}")
    runs = [box.start(*agent.argv(*ARGUMENTS[name], flags=["--workdir", at])) for at in (box.project, box.outside)]
    for run in runs:
        assert DONE in run.communicate("", timeout=60)[0]
    assert agent.maker.refreshes() > before and agent.accounts() == agent.works_as() == {"alice"}


def test_claudes_console_login_creates_a_key_that_stays_outside(box, lab, backend, agents):
    agent = Agent(box, lab, agents, "claude")
    agent.maker.scope = "org:create_api_key user:profile"
    agent.sign_in("alice", "--console")
    assert agent.works_as() == {"alice"} and agent.calls()[0].headers["x-api-key"].startswith("sk-ant-api03-")


def test_claudes_setup_token_shows_a_real_one_and_leaves_the_login(box, lab, backend, agents):
    agent = Agent(box, lab, agents, "claude")
    agent.sign_in("alice")
    authority = agent.maker.pki / "ca.pem"
    trust = ["--read", authority, f"--env=NODE_EXTRA_CA_CERTS={authority}"]
    with agent.terminal("setup-token", flags=trust) as terminal:
        terminal.expect("login is not brokered")
        terminal.expect("Paste")
        terminal.send("bob#state")
        terminal.expect(r"\*\*\*")
        terminal.send("\r")
        terminal.expect(REAL)
    assert agent.works_as() == {"alice"}


def test_codex_signs_in_by_browser_and_exchanges_its_id_token_for_a_key(box, lab, backend, agents):
    agent = Agent(box, lab, agents, "codex")
    with agent.terminal("login", flags=["--publish=1455"]) as terminal:
        terminal.expect(r"state=([\w-]+)\W")
        callback = f"http://127.0.0.1:1455/auth/callback?code=alice&state={terminal.match[1]}"
        assert REAL not in succeeded(box.bare("curl", "-sSiL", "--max-time", "20", callback))
        assert "Successfully" in terminal.read()
    stored = json.loads((box.home / ".aasm/tool-state/codex/login/auth.json").read_text())
    assert stored["OPENAI_API_KEY"].endswith("api_key-placeholder") and agent.works_as() == {"alice"}


def test_a_key_that_is_pasted_into_codex_is_brokered_from_then_on(box, lab, backend, agents):
    agent = Agent(box, lab, agents, "codex")
    succeeded(agent.run("login", "--with-api-key", input=agent.maker.issue("alice", "sk-")))
    assert agent.works_as() == {"alice"}


def test_codexs_stored_login_is_migrated(box, lab, backend, agents):
    agent = Agent(box, lab, agents, "codex")
    tokens = {**agent.maker.tokens("alice"), "account_id": "workspace-alice"}
    stored = {"auth_mode": "chatgpt", "OPENAI_API_KEY": None, "tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"}
    box.write(box.home / ".aasm/tool-state/codex/login/auth.json", json.dumps(stored), 0o600)
    assert agent.works_as() == {"alice"}
