when: ["${MISE_DATA_DIR}"]
locations:
  MISE_DATA_DIR: ${XDG_DATA_HOME}/mise
  MISE_STATE_DIR: ${XDG_STATE_HOME}/mise
  MISE_CONFIG_DIR: ${XDG_CONFIG_HOME}/mise
environment: [MISE_DATA_DIR, MISE_STATE_DIR]
read:
  - ${MISE_DATA_DIR}/installs
  - ${MISE_DATA_DIR}/plugins/*
  - ${MISE_DATA_DIR}/shims
  - ${MISE_STATE_DIR}/trusted-configs
  - ${MISE_STATE_DIR}/ignored-configs
  - ~/.tool-versions
hide: ["${MISE_DATA_DIR}/plugins/*/.git"]
ancestors: [.tool-versions, mise.toml, .mise.toml]
settings:
  - format: toml
    from: [/etc/mise/config.toml, "${MISE_CONFIG_DIR}/config.toml", "${MISE_CONFIG_DIR}/conf.d/*.toml"]
    to: ~/.config/mise/config.toml
    keys: [tools.*, alias.*, tool_alias.*, plugins.*, settings.*, min_version]
    ignore: [tasks.*, shell_alias.*, settings.age.*, settings.sops.*]
  - format: environment
    keys: [MISE_ENV, MISE_OFFLINE, MISE_TRUSTED_CONFIG_PATHS, MISE_*_VERSION]
