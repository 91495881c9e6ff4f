locations:
  CARGO_HOME: ~/.cargo
  RUSTUP_HOME: ~/.rustup
environment: [RUSTUP_HOME]
read:
  - ${RUSTUP_HOME}/settings.toml
  - ${RUSTUP_HOME}/toolchains
  - ${CARGO_HOME}/registry/cache
  - ${CARGO_HOME}/registry/src
  - ${CARGO_HOME}/registry/index/*/.cache
  - ${CARGO_HOME}/registry/index/*/config.json
# An index that is a git repository has its URL in its config.
hide: ["${CARGO_HOME}/registry/index/*/.git"]
ancestors: [rust-toolchain.toml, rust-toolchain, .cargo/config.toml]
cache: {CARGO_HOME: "${CACHE}/cargo"}
packages: ${CARGO_HOME}
lock_file: Cargo.lock
settings:
  - format: toml
    from: ["${CARGO_HOME}/config.toml", "${CARGO_HOME}/config"]
    to: ~/.cargo/config.toml
    in_cache: cargo/config.toml
    variables: CARGO_
    keys: [alias.*, build.*, cargo-new.*, future-incompat-report.*, http.check-revoke, http.low-speed-limit, http.multiplexing,
           http.ssl-version*, http.timeout, http.user-agent, incremental, net.*, patch.*, profile.*, registries.*.index,
           registries.*.protocol, registry.default, resolver.*, source.*, target.*, term.*, unstable.*]
    paths: [source.*.directory, source.*.local-registry, patch.*.path, paths]
    certificates: [http.cainfo]
    in_project: [.cargo/config.toml]
    ignore: ["*token", "*credential*", "*secret-key*", http.proxy*, http.debug, doc.*, cache.*, install.*, home,
             # What Cargo sets for the programs that it runs.
             bin_*, cfg_*, crate_*, feature_*, makeflags, manifest_*, pkg_*, primary_package]
  - format: environment
    keys: [RUSTFLAGS, RUSTDOCFLAGS, RUST_BACKTRACE, RUSTUP_DIST_SERVER, RUSTUP_UPDATE_ROOT]
