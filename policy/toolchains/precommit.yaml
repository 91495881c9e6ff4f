# Its database lists the environments that the host has built. New ones go to the sandbox's cache.
when: [.pre-commit-config.yaml]
locations: {PRE_COMMIT_HOME: "${XDG_CACHE_HOME}/pre-commit"}
# Only the clones. Beside them lie its log, and the unstaged changes of every project.
read: ["${PRE_COMMIT_HOME}/repo*"]
hide: ["${PRE_COMMIT_HOME}/repo*/.git"]
cache: {PRE_COMMIT_HOME: "${CACHE}/precommit"}
packages: ${PRE_COMMIT_HOME}
index: db.db
