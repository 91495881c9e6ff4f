apiVersion: agent-assembly/v1
kind: Policy
metadata:
  name: windsurf
  description: Windsurf, in the working directory. It has not been run against the real program.
spec:
  include: [workspace]
  tool_form:
    program: windsurf
    program_env: WINDSURF_BIN
    state: [~/.codeium, ~/.windsurf, ~/.config/Windsurf]
    instructions: [~/.codeium/windsurf/memories/global_rules.md]
    untested: true
  filesystem:
    read:
      allow: ["${TOOL}"]
    write:
      protect: [~/.windsurf, ~/.config/Windsurf]
  network:
    allowlist:
      - codeium.com:443
      - "*.codeium.com:443"
      - "*.codeiumdata.com:443"
      - windsurf.com:443
      - "*.windsurf.com:443"
  environment:
    allow: [SHELL]
