settings:
  - format: ini
    from: [/etc/xdg/pip/pip.conf, /etc/pip.conf, ~/.pip/pip.conf, "${XDG_CONFIG_HOME}/pip/pip.conf",
           "${CONDA_PREFIX}/pip.conf", "${VIRTUAL_ENV}/pip.conf", "${PIP_CONFIG_FILE}"]
    to: ~/.config/pip/pip.conf
    variables: PIP_
    keys: ["*.index-url", "*.extra-index-url", "*.index", "*.trusted-host", "*.no-*", "*.only-binary", "*.prefer-binary",
           "*.pre", "*.require-*", "*.break-system-packages", "*.user", "*.upgrade*", "*.uploaded-prior-to", "*.use-*",
           "*.ignore-*", "*.compile", "*.disable-pip-version-check", "*.root-user-action", "*timeout", "*.retries",
           "*.format", "*.progress-bar", "*.quiet", "*.verbose"]
    paths: ["*.find-links", "*.constraint", "*.build-constraint"]
    certificates: ["*.cert"]
    ignore: ["*.cache-dir", "*.client-cert", "*.config-file", "*.keyring-provider", "*.log", "*.proxy"]
