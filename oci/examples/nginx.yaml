# For the official nginx image. It serves port 80, and connects to nothing; name its upstreams in network.allowlist.
filesystem:
  read:
    allow: [/docker-entrypoint.sh, /docker-entrypoint.d, /etc/nginx, /usr/share/nginx, /proc]
    deny: [/run/secrets]
  write:
    # The entrypoint edits conf.d, and nginx keeps its pid file in /run.
    allow: [/etc/nginx/conf.d, /var/cache/nginx, /var/log/nginx, /run]
network:
  publish: [80]
environment:
  allow: ["NGINX_*", HOSTNAME]
