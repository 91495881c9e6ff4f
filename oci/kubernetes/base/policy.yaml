# The job takes its files and environment from here, and the sidecar its hosts and secrets.
filesystem:
  read:
    allow: [/proc]
  write:
    allow: [/work, /dev/shm]
environment:
  allow: [JOB_COMPLETION_INDEX]
network:
  allowlist: []
