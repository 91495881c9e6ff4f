# It works with a store that it cannot write, as long as each hook's environment is there.
when: [.pre-commit-config.yaml]
locations: {PRE_COMMIT_HOME: "${XDG_CACHE_HOME}/pre-commit"}
environment: [PRE_COMMIT_HOME]
read: ["${PRE_COMMIT_HOME}"]
hide: ["${PRE_COMMIT_HOME}/repo*/.git/config", "${PRE_COMMIT_HOME}/repo*/.git/FETCH_HEAD", "${PRE_COMMIT_HOME}/patch*", "${PRE_COMMIT_HOME}/pre-commit.log"]
