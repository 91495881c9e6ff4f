apiVersion: agent-assembly/v1
kind: Policy
metadata:
  name: workspace
  description: Build, test and commit in the project.
spec:
  filesystem:
    cache: workspace
    git_identity: user
    settings: user
    read:
      allow:
        - ${PROJECT}
        - ${TOOLCHAINS}
    write:
      allow:
        - ${PROJECT}
        - ${GIT_DIRS}
      # What git, a shell, an editor or an agent on the host would later run unasked.
      protect:
        - ${GIT_CONTROL}
        - ${PROJECT}/**/.husky
        - ${PROJECT}/**/.envrc
        - ${PROJECT}/**/.devcontainer
        - ${PROJECT}/**/.idea
        - ${PROJECT}/**/.vscode
        - ${PROJECT}/**/.zed
        - ${PROJECT}/**/.claude
        - ${PROJECT}/**/.codex
        - ${PROJECT}/**/.cursor
        - ${PROJECT}/**/.gemini
        - ${PROJECT}/**/.windsurf
        - ${PROJECT}/**/.mcp.json
  environment:
    allow:
      - USER
      - LOGNAME
      - TZ
      - COLORTERM
      - NO_COLOR
      - GIT_AUTHOR_NAME
      - GIT_AUTHOR_EMAIL
      - GIT_COMMITTER_NAME
      - GIT_COMMITTER_EMAIL
      # Where toolchains look for themselves.
      - JAVA_HOME
      - PYENV_ROOT
      - PYENV_VERSION
      - RUSTUP_HOME
      - RUSTUP_TOOLCHAIN
      - VIRTUAL_ENV
