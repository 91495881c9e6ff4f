# Yarn 1 and pnpm read these settings too.
marker: bin/node
locations:
  npm_config_cache: ${NPM_CONFIG_CACHE}
  NPM_CONFIG_CACHE: ~/.npm
  NPM_CONFIG_USERCONFIG: ~/.npmrc
read: ["${npm_config_cache}/_cacache/content-v2"]
cache: {npm_config_cache: "${CACHE}/npm"}
packages: ${npm_config_cache}
lock_file: package-lock.json
settings:
  - format: ini
    from: [/etc/npmrc, /usr/etc/npmrc, /usr/local/etc/npmrc, "${MARKED_PREFIX}/etc/npmrc", "${NPM_CONFIG_GLOBALCONFIG}",
           "${NPM_CONFIG_USERCONFIG}", "${XDG_CONFIG_HOME}/pnpm/rc"]
    to: ~/.npmrc
    variables: npm_config_
    verbatim: [ca, "ca[]", init-*]
    keys: [
      registry, "@*:registry", replace-registry-host, "*mirror", "*mirror:*", "*binary-host*", "*binary-site", disturl,
      access, allow-*, audit, audit-level, before, bin-links, color, commit-hooks, engine-strict, fetch-*, force,
      foreground-scripts, format-package-lock, fund, git-tag-version, ignore-*, "include*", install-*, legacy-*,
      lockfile*, loglevel, maxsockets, message, min-release-age*, node-options, offline, "omit*", optional, package-lock*,
      prefer-*, production, progress, provenance, rebuild-bundle, save*, scope, script-shell, sign-git-*, strict-*, tag*,
      yes, always-auth,
      # pnpm's.
      auto-install-peers, child-concurrency, dedupe-*, enable-pre-post-scripts, frozen-lockfile, hoist*, link-workspace-packages,
      manage-package-manager-versions, minimum-release-age*, network-concurrency, node-linker, only-built-dependencies*,
      package-import-method, package-manager-strict*, public-hoist-pattern*, resolution-mode, shamefully-hoist,
      shell-emulator, side-effects-cache*, trust-policy*, verify-*]
    certificates: [cafile]
    trust: {cafile: npm_config_cafile, ca: npm_config_cafile, "ca[]": npm_config_cafile}
    in_project: [.npmrc]
    ignore: [
      "*_auth", "*_authtoken", "*_password", "*username", "*email", "*:always-auth", "*certfile", "*keyfile", cert, key, otp,
      "*tokenhelper", auth-type, proxy, https-proxy, noproxy, browser, editor, viewer,
      # Places, and what `npm run` sets.
      cache, "*-dir", prefix, "*-prefix", "*config", init-module, node-gyp, npm-version, user-agent, call, package,
      update-notifier]
    add: |
      update-notifier=false
  - format: environment
    keys: [NODE_ENV, NODE_OPTIONS, NODE_USE_SYSTEM_CA, COREPACK_NPM_REGISTRY, COREPACK_ENABLE_*, COREPACK_INTEGRITY_KEYS,
           NODEJS_ORG_MIRROR, ELECTRON_MIRROR, PLAYWRIGHT_DOWNLOAD_HOST, PUPPETEER_DOWNLOAD_BASE_URL, CYPRESS_DOWNLOAD_MIRROR]
    paths: [NODE_PATH]
