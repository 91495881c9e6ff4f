apiVersion: agent-assembly/v1
kind: Policy
metadata:
  name: codex
  description: OpenAI's Codex CLI, in the working directory.
spec:
  include: [workspace]
  tool_form:
    program: codex
    install: npm install -g @openai/codex
    state: [~/.codex]
    state_env: CODEX_HOME
    endpoint_env: [OPENAI_BASE_URL]
    # Its built-in provider does not look in this variable.
    arguments_with_secret:
      OPENAI_API_KEY:
        - --config=model_provider="openai-key"
        - --config=model_providers.openai-key={name="OpenAI",base_url="https://api.openai.com/v1",env_key="OPENAI_API_KEY"}
    seed:
      ~/.codex/config.toml: |
        # aasm is the sandbox. Codex's own needs namespaces, which cannot be made inside it.
        sandbox_mode = "danger-full-access"
        check_for_update_on_startup = false

        # Their list is fetched from GitHub, which is not allowed.
        [features]
        plugins = false

        [analytics]
        enabled = false
  filesystem:
    read:
      allow: ["${TOOL}"]
    write:
      protect: [~/.codex]
  network:
    allowlist:
      - api.openai.com:443
      # Signing in with ChatGPT, and its API.
      - auth.openai.com:443
      - chatgpt.com:443
  credentials:
    # With neither of them set, the tool asks to sign in.
    brokered:
      - {env: OPENAI_API_KEY, hosts: ["api.openai.com:443"], optional: true}
      - {env: CODEX_API_KEY, hosts: ["api.openai.com:443"], optional: true}
  environment:
    allow: [SHELL, EDITOR, VISUAL, TERM_PROGRAM]
