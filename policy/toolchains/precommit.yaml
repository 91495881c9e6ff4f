# Its database lists the environments that the host has built. New ones go to the sandbox's cache.
when: [.pre-commit-config.yaml]
locations: {PRE_COMMIT_HOME: "${XDG_CACHE_HOME}/pre-commit"}
read: ["${PRE_COMMIT_HOME}/repo*"]
hide:
  - ${PRE_COMMIT_HOME}/repo*/.git
  - ${PRE_COMMIT_HOME}/patch*
  - ${PRE_COMMIT_HOME}/pre-commit.log
cache: {PRE_COMMIT_HOME: "${CACHE}/precommit"}
packages: ${PRE_COMMIT_HOME}
index: db.db
