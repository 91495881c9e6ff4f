apiVersion: agent-assembly/v1
kind: Policy
metadata:
  name: claude
  description: Claude Code, in the working directory.
spec:
  include: [workspace]
  tool_form:
    program: claude
    install: npm install -g @anthropic-ai/claude-code
    state: [~/.claude]
    state_env: CLAUDE_CONFIG_DIR
    endpoint_env: [ANTHROPIC_BASE_URL, CLAUDE_CODE_USE_BEDROCK, CLAUDE_CODE_USE_VERTEX, CLAUDE_CODE_USE_FOUNDRY,
      CLAUDE_CODE_USE_MANTLE, CLAUDE_CODE_USE_ANTHROPIC_AWS, CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD]
    login:
      files: [~/.claude/.credentials.json]
      # Its lock for refreshing a token is there too, so that runs take turns.
      env: CLAUDE_SECURESTORAGE_CONFIG_DIR
      keys_file: ~/.claude/.claude.json
      keys: [oauthAccount, primaryApiKey, hasCompletedOnboarding, lastOnboardingVersion]
      oauth:
        hosts: [api.anthropic.com, platform.claude.com, claude.ai]
        token_url: https://platform.claude.com/v1/oauth/token
        revocation_url: https://platform.claude.com/v1/oauth/token/revoke
        key_url: https://api.anthropic.com/api/oauth/claude_cli/create_api_key
        key_field: raw_key
        account_field: account.uuid
        prefixes: {access_token: sk-ant-oat01-, refresh_token: sk-ant-ort01-, api_key: sk-ant-api03-}
        stored:
          access_token: claudeAiOauth.accessToken
          refresh_token: claudeAiOauth.refreshToken
          api_key: primaryApiKey
          account: oauthAccount.accountUuid
        unrelated_keys: [mcpOAuth, mcpOAuthClientConfig, pluginSecrets]
        copies: [~/.claude/.claude.json.*, ~/.claude/backups/.claude.json.*, ~/.claude/.credentials.json.*]
        key_env: [ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN, CLAUDE_CODE_OAUTH_TOKEN]
        sign_in: auth login
        sign_out: auth logout
        show_token: setup-token
    instructions: [~/.claude/rules/aasm-sandbox.md]
    user_files: [~/.claude/*.md, ~/.claude/rules, ~/.claude/skills/*, ~/.claude/commands, ~/.claude/agents,
      ~/.claude/output-styles, ~/.claude/hooks, ~/.claude/scripts, ~/.claude/*.sh, ~/.claude/*.py, ~/.claude/*.js,
      ~/.claude/keybindings.json]
    settings:
      - files: [~/.claude/settings.json]
        exact_keys: ["permissions.@(deny|ask)", disabledMcpjsonServers, deniedMcpServers]
        keys:
          - permissions.@(allow|defaultMode|additionalDirectories|disableBypassPermissionsMode|disableAutoMode)
          - hooks.*.*.matcher
          - hooks.*.*.hooks.*.@(type|command|args|shell|if|prompt|model|url|timeout|async|once|statusMessage)
          - hooks.*.*.hooks.*.allowedEnvVars
          - "@(disableAllHooks|allowedHttpHookUrls|httpHookAllowedEnvVars|statusLine|fileSuggestion)"
          - "@(enableAllProjectMcpServers|enabledMcpjsonServers|allowedMcpServers|autoMode|disableAutoMode)"
          - "@(model|availableModels|modelOverrides|effortLevel|alwaysThinkingEnabled|agent|outputStyle|language)"
          - "@(attribution|includeCoAuthoredBy|includeGitInstructions|respectGitignore|claudeMdExcludes)"
          - "@(autoMemoryEnabled|cleanupPeriodDays|plansDirectory|defaultShell|forceLoginMethod|theme|editorMode)"
          - "@(spinner*|showTurnDuration|showThinkingSummaries|prefersReducedMotion|skipDangerousModePermissionPrompt)"
          - env.@(ANTHROPIC_*MODEL|CLAUDE_CODE_SUBAGENT_MODEL|CLAUDE_CODE_DISABLE_*|DISABLE_*|*_TIMEOUT?(_MS))
          - env.@(MAX_THINKING_TOKENS|MAX_MCP_OUTPUT_TOKENS|CLAUDE_CODE_MAX_OUTPUT_TOKENS|BASH_MAX_OUTPUT_LENGTH)
        endpoint_keys: ["env.@(ANTHROPIC_*BASE_URL|CLAUDE_CODE_USE_*)"]
        reference_keys: [hooks.*.*.hooks.*.headers.*]
        rule_keys: ["permissions.@(deny|ask|allow)"]
        command_keys: [hooks.*.*.hooks.*.command, statusLine.command, fileSuggestion.command]
        whole: [hooks.*.*.hooks.*, statusLine, fileSuggestion]
        ignored: [$schema, "autoUpdates*", "feedbackSurvey*"]
      - files: [~/.claude/.claude.json]
        from: ~/.claude.json
        writable: [~/.claude/.claude.json]
        keys:
          - theme
          - mcpServers.*.@(type|command|args|url|timeout)
          - projects.${PROJECT}.mcpServers.*.@(type|command|args|url|timeout)
          - projects.${PROJECT}.@(hasTrustDialogAccepted|@(enabled|disabled)Mcp?(json)Servers)
        reference_keys: ["mcpServers.*.@(env|headers).*", "projects.${PROJECT}.mcpServers.*.@(env|headers).*"]
        whole: [mcpServers.*, "projects.${PROJECT}.mcpServers.*"]
        # The rest is the login, and what the tool remembers.
        ignored: ["*", projects.*, projects.*.*]
    managed:
      paths: [/etc/claude-code]
      secret_keys: [env, apiKeyHelper, "mcpServers.*.@(args|url|env|headers|oauth)"]
    permissions:
      - tools: [Agent, Bash, Edit, Glob, Grep, NotebookEdit, Read, Skill, WebFetch, WebSearch, Workflow, Write,
          Agent(*), Bash(*), Edit(*), Read(*), Skill(*), WebFetch(domain:*), mcp__*]
        file: ~/.claude/settings.json
        deny: {permissions.deny: ["${NAME}"]}
        ask: {permissions.ask: ["${NAME}"]}
        allow: {permissions.allow: ["${NAME}"]}
      - tools: ["mcp:*"]
        file: ~/.claude/settings.json
        deny: {permissions.deny: ["mcp__${NAME}"], disabledMcpjsonServers: ["${NAME}"]}
        ask: {permissions.ask: ["mcp__${NAME}"]}
        allow: {enabledMcpjsonServers: ["${NAME}"]}
      # Agent Assembly's names for its tools.
      - tools: [bash, shell]
        file: ~/.claude/settings.json
        deny: {permissions.deny: [Bash]}
        ask: {permissions.ask: [Bash]}
        allow: {permissions.allow: [Bash]}
      - tools: [read_file]
        file: ~/.claude/settings.json
        deny: {permissions.deny: [Read]}
        ask: {permissions.ask: [Read]}
        allow: {permissions.allow: [Read]}
      - tools: [write_file]
        file: ~/.claude/settings.json
        deny: {permissions.deny: [Write, Edit, NotebookEdit]}
        ask: {permissions.ask: [Write, Edit, NotebookEdit]}
        allow: {permissions.allow: [Write, Edit, NotebookEdit]}
      - tools: [web_search]
        file: ~/.claude/settings.json
        deny: {permissions.deny: [WebSearch]}
        ask: {permissions.ask: [WebSearch]}
        allow: {permissions.allow: [WebSearch]}
    migration:
      shared: [~/.claude/plugins, "~/.claude/projects/${PROJECT_DASHED}/memory"]
      transcripts: {~/.claude/projects/*/*.jsonl: cwd}
      by_session: [~/.claude/projects/*/*, ~/.claude/file-history/*, ~/.claude/todos/*, ~/.claude/tasks/*]
      logs: {~/.claude/history.jsonl: project}
  filesystem:
    read:
      allow: ["${TOOL}"]
    write:
      protect: [~/.claude]
  network:
    allowlist:
      - api.anthropic.com:443
      # Signing in.
      - platform.claude.com:443
      - claude.ai:443
  credentials:
    # With none of them set, the tool asks to sign in.
    brokered:
      - {env: ANTHROPIC_API_KEY, hosts: ["api.anthropic.com:443"], optional: true}
      - {env: ANTHROPIC_AUTH_TOKEN, hosts: ["api.anthropic.com:443"], optional: true}
      - {env: CLAUDE_CODE_OAUTH_TOKEN, hosts: ["api.anthropic.com:443"], optional: true}
  environment:
    allow: [ANTHROPIC_MODEL, SHELL, EDITOR, VISUAL, TERM_PROGRAM]
    set:
      # Updates and telemetry, whose hosts are not allowed.
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
      CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1"
