apiVersion: agent-assembly/v1
kind: Policy
metadata:
  name: default
spec:
  # Build, test and commit in the working directory. Whatever is not granted is closed.
  include: [workspace]
  filesystem:
    read:
      allow: []  # more to read, such as "~/datasets"
      deny: []   # hidden whatever is granted, such as "${WORKDIR}/.env"
    write:
      allow: []    # more to write
      protect: []  # read-only within a write grant
  network:
    allowlist: []  # hosts to reach, such as github.com or "*.example.com:443"
  environment:
    allow: [CI]  # variables to pass in; a name can end in *
