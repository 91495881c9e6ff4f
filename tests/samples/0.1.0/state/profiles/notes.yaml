# A tool form with state and a seed, in a run that leaves every kind of record.
include: [workspace]
tool_form:
  program: sh
  state: [~/.config/notes]
  seed:
    ~/.config/notes/settings: "seeded\n"
resources:
  max_open_files: 256
environment:
  set: {NOTES_MODE: sample}
budget:
  daily_limit_usd: 5
