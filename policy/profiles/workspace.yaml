apiVersion: agent-assembly/v1
kind: Policy
metadata:
  name: workspace
  description: Build, test and commit in the working directory.
spec:
  filesystem:
    cache: workspace
    git_identity: user
    read:
      allow:
        - ${WORKDIR}
        - ${TOOLCHAINS}
    write:
      allow:
        - ${WORKDIR}
        - ${GIT_DIRS}
      # What git, a shell, an editor or an agent on the host would later run unasked.
      protect:
        - ${GIT_CONTROL}
        - ${WORKDIR}/**/.husky
        - ${WORKDIR}/**/.envrc
        - ${WORKDIR}/**/.devcontainer
        - ${WORKDIR}/**/.idea
        - ${WORKDIR}/**/.vscode
        - ${WORKDIR}/**/.zed
        - ${WORKDIR}/**/.claude
        - ${WORKDIR}/**/.codex
        - ${WORKDIR}/**/.cursor
        - ${WORKDIR}/**/.gemini
        - ${WORKDIR}/**/.windsurf
        - ${WORKDIR}/**/.mcp.json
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
