marker: go.env
parts: [go.env, VERSION, src, pkg]
locations:
  GOMODCACHE: ${GOPATH}/pkg/mod
  GOPATH: ~/go
  GOENV: ${XDG_CONFIG_HOME}/go/env
prefixes: ["${GOROOT}"]
read: ["${GOMODCACHE}/cache/download"]
# Clones, each with its URL in its config. They stay hidden under a wider grant too.
hide: ["${GOMODCACHE}/cache/vcs"]
ancestors: [go.work]
cache: {GOMODCACHE: "${CACHE}/go"}
packages: ${GOMODCACHE}
lock_file: go.sum
settings:
  - format: properties
    from: ["${GOENV}"]
    to: ~/.config/go/env
    variables: ""
    keys: [GOFLAGS, GOINSECURE, GONOPROXY, GONOSUMDB, GOPRIVATE, GOPROXY, GOTOOLCHAIN, GOVCS, GOWORK, GO111MODULE, GOOS,
           GOARCH, GOAMD64, GOARM, GOARM64, GODEBUG, GOEXPERIMENT, GOFIPS140, GOROOT, CGO_*]
    verbatim: [GOSUMDB]
    ignore: [GOAUTH, GOBIN, GOCACHE, GOMODCACHE, GOPATH, GOTMPDIR]
