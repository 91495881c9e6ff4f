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
    # Later versions stop at a YARN_ variable that they do not know.
    trust: {cafile: npm_config_cafile}
    in_project: [.yarnrc]
    ignore: [lastUpdateCheck, email, username, "*_auth*", "*proxy", "*folder", prefix]
  - format: yaml
    from: [~/.yarnrc.yml]
    to: ~/.yarnrc.yml
    variables: YARN_
    keys: ["*npmRegistryServer", "*npm_registry_server", "*npmPublishRegistry", "*npmAuditRegistry", registry, checksum*,
           compression*, default*, enable*, http*retry, http*timeout, ignore*, init*, network*concurrency, nm*, node*linker,
           npm*minimal*, npmPreapprovedPackages, pnp*, prefer*, supportedArchitectures.*, unsafe*whitelist]
    certificates: ["*httpsCaFilePath", https_ca_file_path, "*caFilePath"]
    trust: {httpsCaFilePath: YARN_HTTPS_CA_FILE_PATH, caFilePath: YARN_CA_FILE_PATH}
    in_project: [.yarnrc.yml]
    ignore: ["*npm*auth*", "*proxy", "*folder", "*httpsCertFilePath", "*httpsKeyFilePath", wrap_output]
