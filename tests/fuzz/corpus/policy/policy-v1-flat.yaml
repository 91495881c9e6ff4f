# Every key that only a gateway enforces, in flat form. Later releases must go on accepting this file as it is.
version: "2"
scope: team:builders
approval_timeout_secs: 120
approval:
  timeout_seconds: 30
  escalation_role: on-call
tools:
  "*":
    allow: false
  compile:
    allow: true
    limit_per_hour: 40
    requires_approval_if: 'path starts_with "/srv"'
    capabilities: [filesystem_read, none]
schedule:
  active_hours: {start: "06:30", end: "22:00", timezone: Europe/Lisbon}
budget:
  daily_limit_usd: 7.50
  monthly_limit_usd: 90
  team_daily_limit_usd: 30
  team_monthly_limit_usd: 400
  org_daily_limit_usd: 100
  org_monthly_limit_usd: 2000
  timezone: UTC
  action_on_exceed: suspend
  window: 1h30m
data:
  sensitive_patterns: ["(?i)badge-\\d{6}", '[]a-f]+']
  credential_action: alert_and_redact
  locale_packs: [pt]
