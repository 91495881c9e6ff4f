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
    state: [~/.codex, ~/.agents]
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
    login:
      files: [~/.codex/auth.json, ~/.codex/auth.json.lock, ~/.codex/.credentials.json]
      oauth:
        hosts: [api.openai.com, auth.openai.com, chatgpt.com]
        token_url: https://auth.openai.com/oauth/token
        revocation_url: https://auth.openai.com/oauth/revoke
        prefixes: {api_key: sk-}
        stored:
          access_token: tokens.access_token
          refresh_token: tokens.refresh_token
          id_token: tokens.id_token
          api_key: OPENAI_API_KEY
        key_env: [OPENAI_API_KEY, CODEX_API_KEY]
        sign_in: login
        paste_options: [--with-api-key, --with-access-token]
        sign_out: logout
    instructions: [~/.codex/AGENTS.override.md, ~/.codex/AGENTS.md]
    # It unpacks its own skills beside the user's.
    user_files: [~/.codex/*.md, ~/.codex/rules, ~/.codex/prompts, ~/.codex/skills/*, ~/.agents/skills, ~/.codex/hooks]
    settings:
      - files: [~/.codex/config.toml, ~/.codex/*.config.toml, ~/.codex/agents/*.toml]
        # It does not start in a new folder unless it can save that it is trusted.
        writable: [~/.codex/config.toml]
        pinned: [features.shell_tool=false, web_search=disabled, mcp_servers.*.enabled=false,
          "mcp_servers.*.@(enabled|disabled)_tools"]
        pin_option: --config=
        exact_keys: [name, description, "?(developer_)instructions", compact_prompt,
          "mcp_servers.*.@(enabled|disabled)_tools"]
        keys:
          - "@(model|review_model|model_reasoning_*|plan_mode_reasoning_effort|model_verbosity|service_tier)"
          - "@(model_context_window|model_auto_compact_token_limit|tool_output_token_limit|personality)"
          - "@(approval_policy|approvals_reviewer|web_search|tools|apps|agents|skills|memories|history)"
          - "@(project_doc_*|project_root_markers|allow_login_shell|forced_login_method|nickname_candidates)"
          - "@(tui|notice|notify|file_opener|hide_agent_reasoning|show_raw_agent_reasoning|feedback)"
          - features.!(plugins)
          - shell_environment_policy.!(set)
          - projects.${PROJECT}.trust_level
          - mcp_servers.*.@(command|args|cwd|url|enabled|required|*_timeout_sec|*_timeout_ms|*approval_mode|tools)
          - mcp_servers.*.@(env_vars|bearer_token_env_var|env_http_headers)
          - model_providers.*.@(name|base_url|env_key|env_http_headers|wire_api|requires_openai_auth|*_retries|*_ms)
          - model_providers.*.query_params.api-version
          - hooks.*.*.matcher
          - hooks.*.*.hooks.*.@(type|command|timeout|statusMessage)
        endpoint_keys: [model_provider, openai_base_url, chatgpt_base_url]
        command_keys: [hooks.*.*.hooks.*.command]
        # It keeps that trust under the file's path, which is another inside.
        warnings: &untrusted_hooks
          hooks: Codex skips these hooks until you trust them in this project's sandbox; type /hooks in `aasm run codex`
        whole: [mcp_servers.*, notify, hooks.*.*.hooks.*]
        ignored: [projects.*, hooks.state.*.*, check_for_update_on_startup, analytics, cli_auth_credentials_store]
      - files: [~/.codex/hooks.json]
        keys: [hooks.*.*.matcher, "hooks.*.*.hooks.*.@(type|command|timeout|statusMessage)"]
        command_keys: [hooks.*.*.hooks.*.command]
        warnings: *untrusted_hooks
        whole: [hooks.*.*.hooks.*]
        ignored: [description]
    managed:
      paths: [/etc/codex]
      secret_keys: ["mcp_servers.*.@(args|url|env|http_headers|bearer_token)", shell_environment_policy.set, otel,
        "model_providers.*.@(base_url|http_headers|query_params|experimental_bearer_token)"]
    permissions:
      - tools: [bash, shell, Bash, exec_command]
        file: ~/.codex/config.toml
        deny: {features.shell_tool: false}
      - tools: [web_search, WebSearch]
        file: ~/.codex/config.toml
        deny: {web_search: disabled}
      - tools: ["mcp:*"]
        file: ~/.codex/config.toml
        # It refuses to start with a server that has no command.
        if_set: mcp_servers.${NAME}
        deny: {"mcp_servers.${NAME}.enabled": false}
    migration:
      transcripts: {~/.codex/sessions/*/*/*/*.jsonl: payload.cwd, ~/.codex/archived_sessions/*.jsonl: payload.cwd}
      logs: {~/.codex/history.jsonl: session_id, ~/.codex/session_index.jsonl: id}
  filesystem:
    read:
      allow: ["${TOOL}"]
    write:
      protect: [~/.codex, ~/.agents]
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
