when: [poetry.lock]
locations: {POETRY_CACHE_DIR: "${XDG_CACHE_HOME}/pypoetry"}
read: ["${POETRY_CACHE_DIR}/virtualenvs/*"]
settings:
  - format: toml
    from: ["${XDG_CONFIG_HOME}/pypoetry/config.toml"]
    to: ~/.config/pypoetry/config.toml
    variables: POETRY_
    keys: [installer.*, repositories.*, requests.*, solver.*, virtualenvs.*]
    ignore: ["*-dir", home, active, http-basic.*, keyring.*, pypi-token.*]
