# A start for /etc/aasm/oci/default.yaml. Paths are the container's. There is no network.
filesystem:
  read:
    allow: [/, /proc]
  write:
    allow: [/tmp, /var/tmp, /dev/shm]
environment:
  allow: ["*"]
