locations:
  UV_PYTHON_INSTALL_DIR: ${XDG_DATA_HOME}/uv/python
environment: [UV_PYTHON_INSTALL_DIR]
read: ["${UV_PYTHON_INSTALL_DIR}"]
ancestors: [.python-version, uv.toml]
settings:
  - format: toml
    from: [/etc/uv/uv.toml, "${XDG_CONFIG_HOME}/uv/uv.toml"]
    to: ~/.config/uv/uv.toml
    variables: UV_
    keys: [index, index.*, default-index, "*index-url", "*index-strategy", allow-insecure-host, insecure-host, "*compile-bytecode",
           concurrent-*, "*exclude-newer*", "*fork-strategy", frozen, http-*, "*link-mode", locked, managed-python, native-tls,
           system-certs, no-*, pip.no-*, offline, "*only-binary", "*prerelease", preview*, project-environment, "*mirror",
           python, python-downloads, python-preference, "*require-hashes", required-version, "*resolution", system-python,
           "*torch-backend", add-bounds]
    paths: ["*find-links", constraint, build-constraint, override]
    ignore: ["*-dir", index-*-username, index-*-password, "*keyring-provider", publish-*, run-recursion-depth, "*-proxy"]
