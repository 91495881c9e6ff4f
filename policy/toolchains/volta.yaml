locations: {VOLTA_HOME: ~/.volta}
environment: [VOLTA_HOME]
read: ["${VOLTA_HOME}/tools", "${VOLTA_HOME}/layout.v*"]
