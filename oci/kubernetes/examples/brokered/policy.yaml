filesystem:
  read:
    allow: [/proc]
  write:
    allow: [/work]
credentials:
  brokered:
    - {env: API_TOKEN, hosts: ["api.example.com:443"], file: /etc/secrets/api-token}
