# A start for /etc/aasm/oci/default.yaml. Paths are the container's. There is no network.
filesystem:
  read:
    allow: [/, /proc]
  write:
    # Add where the image keeps its data. /dev/shm needs no grant if it is the container's own.
    allow: [/tmp, /var/tmp, /var/cache, /var/log]
environment:
  # A runtime cannot tell the image's variables from the operator's. A brokered name never passes.
  allow: ["*"]
