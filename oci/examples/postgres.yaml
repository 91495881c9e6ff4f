# For the official postgres image. It serves port 5432, and connects to nothing.
filesystem:
  read:
    allow: [/docker-entrypoint-initdb.d, /etc/postgresql-common, /proc]
  write:
    allow: [/var/lib/postgresql, /run/postgresql]
network:
  publish: [5432]
environment:
  allow: ["POSTGRES_*", "PG*", HOSTNAME]
