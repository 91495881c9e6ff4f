apiVersion: agent-assembly/v1
kind: Policy
metadata:
  name: crates
  description: Download from crates.io, by its sparse index.
spec:
  network:
    http:
      - {host: "crates.io:443", methods: [GET]}
      - {host: "index.crates.io:443", methods: [GET]}
      - {host: "static.crates.io:443", methods: [GET]}
