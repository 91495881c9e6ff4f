marker: conda-meta
parts: [condabin, ssl, etc/conda/activate.d, etc/profile.d, etc/fonts, etc/jupyter, go, "*-*-linux*"]
prefixes: ["${CONDA_PREFIX}"]
settings:
  - format: environment
    keys: [CONDA_PREFIX, CONDA_DEFAULT_ENV, CONDA_CHANNELS, CONDA_CHANNEL_*, CONDA_SUBDIR]
  - format: yaml
    from: [/etc/conda/.condarc, "${MARKED_PREFIX}/.condarc", "${XDG_CONFIG_HOME}/conda/.condarc", ~/.conda/.condarc, ~/.condarc,
           "${CONDARC}"]
    to: ~/.condarc
    keys: [channels, channel_alias, channel_priority, custom_channels.*, custom_multichannels.*, default_channels, always_yes,
           offline, solver]
    certificates: [ssl_verify]
    trust: {ssl_verify: CONDA_SSL_VERIFY}
    ignore: [auto_*, changeps1, env_prompt, "*_dirs", proxy_servers.*, show_channel_urls, client_ssl_*, report_errors]
