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
    endpoint_env: [ANTHROPIC_BASE_URL, CLAUDE_CODE_USE_BEDROCK, CLAUDE_CODE_USE_VERTEX]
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
