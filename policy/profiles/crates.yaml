apiVersion: agent-assembly/v1
kind: Policy
metadata:
  name: crates
  description: Reach crates.io, by its sparse index.
spec:
  network:
    allowlist:
      - crates.io:443
      - index.crates.io:443
      - static.crates.io:443
