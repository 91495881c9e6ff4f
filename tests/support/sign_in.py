"""A mock of the two makers' OAuth servers. A code is an account's name, and each refresh token works once."""

import base64
import json
import time
import urllib.parse

from api import Api, Handler

HOSTS = {
    "claude": ["api.anthropic.com", "platform.claude.com", "claude.ai"],
    "codex": ["api.openai.com", "auth.openai.com", "chatgpt.com"],
}
# In every real token, and in no placeholder.
REAL = "dummyREALdummy"


def jwt(claims, signature):
    parts = [base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in ({"alg": "RS256"}, claims)]
    return f"{b'.'.join(parts).decode()}.{signature}"


class SignIn(Handler):
    def reply(self, value, status=200):
        self.answer(json.dumps(value).encode(), status, Content_Type="application/json")

    def parameters(self):
        if "json" in self.headers["Content-Type"]:
            return json.loads(self.body)
        return dict(urllib.parse.parse_qsl(self.body.decode()))

    def account(self):
        given = self.headers["x-api-key"] or (self.headers["Authorization"] or "").removeprefix("Bearer ")
        return self.server.owners.get(given)

    def token(self):
        server, asked = self.server, self.parameters()
        server.grants.append(asked)
        server.on_grant()
        if asked["grant_type"].endswith("token-exchange"):
            return self.reply({"access_token": server.issue(server.owners[asked["subject_token"]], "sk-")})
        account = asked.get("code") or server.owners.pop(asked["refresh_token"], None)
        if not account:
            return self.reply({"error": "invalid_grant"}, 400)
        self.reply(server.reshape(server.tokens(account)))

    def revoke(self):
        self.server.revoked.append(self.server.owners.pop(self.parameters()["token"], None))
        self.reply({})

    def on_oauth(self):
        return self.revoke() if self.path.endswith("/revoke") else self.token()

    def on_v1(self):
        return self.on_oauth() if self.path.startswith("/v1/oauth/token") else super().on_v1()

    def on_whoami(self):
        self.answer(f"{self.account()}\n".encode())

    def on_echo(self):
        self.answer(f"{self.headers['Authorization']}\n".encode())

    def on_api(self):
        account = self.account()
        if self.path.endswith("/deviceauth/usercode"):
            return self.reply({"device_auth_id": "device", "user_code": "CODE", "interval": "0"})
        if self.path.endswith("/deviceauth/token"):
            return self.reply({"authorization_code": self.server.user, "code_challenge": "c", "code_verifier": "v"})
        if not account:
            return self.reply({}, 401)
        if self.path.endswith("/create_api_key"):
            return self.reply({"raw_key": self.server.issue(account, "sk-ant-api03-")})
        if self.path == "/api/oauth/profile":
            organization = {"uuid": "organization", "organization_type": "claude_max"}
            user = {"uuid": account, "email": f"{account}@a.test"}
            return self.reply({"account": user, "organization": organization})
        self.reply({}, 200 if self.path.endswith("/roles") else 404)


class Maker(Api):
    def __init__(self, box, lab, name, handler=SignIn):
        super().__init__(box, lab, handler, ",".join(f"DNS:{host}" for host in HOSTS[name]), "127.0.0.1", 443)
        self.name, self.flags = name, [f"--add-host={host}:127.0.0.1" for host in HOSTS[name]]
        self.owners, self.grants, self.revoked, self.count = {}, [], [], 0
        self.user, self.lifetime, self.scope = "alice", 28800, "user:inference user:profile"
        self.reshape, self.on_grant = lambda tokens: tokens, lambda: None

    def issue(self, account, prefix="", claims=None):
        self.count += 1
        secret = f"{REAL}{self.count:04}"
        token = jwt(claims, secret) if claims else prefix + secret
        self.owners[token] = account
        return token

    def tokens(self, account):
        if self.name == "claude":
            return {
                "token_type": "Bearer",
                "access_token": self.issue(account, "sk-ant-oat01-"),
                "refresh_token": self.issue(account, "sk-ant-ort01-"),
                "expires_in": self.lifetime,
                "scope": self.scope,
                "account": {"uuid": account, "email_address": f"{account}@a.test"},
                "organization": {"uuid": "organization"},
            }
        auth = {"chatgpt_account_id": f"workspace-{account}", "chatgpt_user_id": account, "chatgpt_plan_type": "pro"}
        claims = {"sub": account, "exp": int(time.time()) + self.lifetime, "https://api.openai.com/auth": auth}
        return {
            "id_token": self.issue(account, claims={**claims, "email": f"{account}@a.test"}),
            "access_token": self.issue(account, claims=claims),
            "refresh_token": self.issue(account, "rt_"),
        }

    def refreshes(self):
        return sum(grant["grant_type"] == "refresh_token" for grant in self.grants)


def holders_of_tokens(box):
    """The files with a real token, in the home and the project."""
    paths = {path for top in (box.home, box.project) for path in top.rglob("*") if path.is_file()}
    return sorted(str(path.relative_to(box.home)) for path in paths if REAL.encode() in path.read_bytes())
