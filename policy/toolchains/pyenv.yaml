# With rbenv, nodenv, goenv and jenv, which have the same layout.
marker: shims
parts: [shims, versions, version, plugins, "*env.d"]
when: [~/.pyenv, ~/.rbenv, ~/.nodenv, ~/.goenv, ~/.jenv, "${PYENV_ROOT}", "${RBENV_ROOT}", "${NODENV_ROOT}"]
ancestors: [.python-version, .ruby-version, .node-version, .go-version, .java-version]
settings:
  - format: environment
    keys: [RBENV_ROOT, RBENV_VERSION, NODENV_ROOT, NODENV_VERSION, GOENV_ROOT, GOENV_VERSION, JENV_VERSION]
