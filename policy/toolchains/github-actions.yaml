# Where actions such as setup-node install.
read: ["${RUNNER_TOOL_CACHE}"]
