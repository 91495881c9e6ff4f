when: ["${ASDF_DATA_DIR}"]
locations: {ASDF_DATA_DIR: ~/.asdf}
environment: [ASDF_DATA_DIR]
read: ["${ASDF_DATA_DIR}/installs", "${ASDF_DATA_DIR}/plugins/*", "${ASDF_DATA_DIR}/shims", ~/.tool-versions, ~/.asdfrc]
hide: ["${ASDF_DATA_DIR}/plugins/*/.git"]
ancestors: [.tool-versions]
settings:
  - format: environment
    keys: [ASDF_*_VERSION]
