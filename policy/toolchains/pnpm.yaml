# Left alone, pnpm puts its store in the project if the home is on another mount.
settings:
  - format: ini
    to: ~/.config/pnpm/rc
    add: |
      store-dir=~/.cache/pnpm-store
  - format: yaml
    from: ["${XDG_CONFIG_HOME}/pnpm/config.yaml"]
    to: ~/.config/pnpm/config.yaml
    variables: pnpm_config_
    keys: [registry, registries.*, allow*, auto*, dedupe*, engine*, fetch*, frozen*, hoist*, ignore*, minimum*, network*,
           nodeLinker, offline, only*, package*, prefer*, resolution*, save*, shamefully*, strict*, trust*, update*, verify*]
    certificates: [cafile]
    ignore: ["*dir", "*proxy", "*auth*"]
cache: {pnpm_config_store_dir: "${CACHE}/pnpm-store"}
