ancestors: [.yarnrc.yml]
cache: {YARN_GLOBAL_FOLDER: "${CACHE}/yarn-global"}
settings:
  - format: yarnrc
    from: [~/.yarnrc]
    to: ~/.yarnrc
    verbatim: [init-*]
    keys: [registry, "@*:registry", "--*", child-concurrency, disable-self-update-check, ignore-*, network-*, save-*,
           strict-ssl, version-*, workspaces-*, "*mirror"]
    certificates: [cafile]
    ignore: [lastUpdateCheck, email, username, "*_auth*", "*proxy", "*folder", prefix]
  - format: yaml
    from: [~/.yarnrc.yml]
    to: ~/.yarnrc.yml
    variables: YARN_
    keys: ["*npmRegistryServer", "*npm_registry_server", "*npmPublishRegistry", "*npmAuditRegistry", registry, checksum*,
           compression*, default*, enable*, http*retry, http*timeout, ignore*, init*, network*concurrency, nm*, node*linker,
           npm*minimal*, npmPreapprovedPackages, pnp*, prefer*, supportedArchitectures.*, unsafe*whitelist]
    certificates: ["*httpsCaFilePath", https_ca_file_path, "*caFilePath"]
    ignore: ["*npm*auth*", "*proxy", "*folder", "*httpsCertFilePath", "*httpsKeyFilePath", wrap_output]
