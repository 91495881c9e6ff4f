# A cross compiler keeps its headers and libraries under the target's name.
marker: bin
parts: ["*-*-@(linux|none|elf)*"]
settings:
  - format: environment
    keys: [CC, CXX, AR, CFLAGS, CXXFLAGS, CPPFLAGS, LDFLAGS, PKG_CONFIG_PATH, CMAKE_PREFIX_PATH, CMAKE_GENERATOR, CMAKE_BUILD_TYPE]
