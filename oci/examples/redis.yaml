# For the official redis image. It serves port 6379, and connects to nothing; name a primary in network.allowlist.
filesystem:
  read:
    allow: [/proc]
  write:
    allow: [/data]
network:
  publish: [6379]
environment:
  allow: ["REDIS*", HOSTNAME]
