# Left alone, pnpm puts its store in the project if the home is on another mount.
locations:
  PNPM_HOME: ${XDG_DATA_HOME}/pnpm
settings:
  - format: ini
    to: ~/.config/pnpm/rc
    add: |
      store-dir=${pnpm_config_store_dir:-~/.cache/pnpm-store}
  - format: yaml
    from: ["${XDG_CONFIG_HOME}/pnpm/config.yaml"]
    to: ~/.config/pnpm/config.yaml
    variables: pnpm_config_
    keys: [registry, registries.*, allow*, auto*, dedupe*, engine*, fetch*, frozen*, hoist*, ignore*, minimum*, network*,
           nodeLinker, offline, only*, package*, prefer*, resolution*, save*, shamefully*, strict*, trust*, update*, verify*]
    certificates: [cafile]
    trust: {cafile: pnpm_config_cafile}
    ignore: ["*dir", "*proxy", "*auth*"]
cache: {pnpm_config_store_dir: "${CACHE}/pnpm-store"}
# node_modules records the store's path, and pnpm refuses to change it with a store elsewhere.
in_place: {pnpm_config_store_dir: "${PNPM_HOME}/store"}
