# A cross compiler keeps its headers and libraries under the target's name.
marker: bin
parts: ["*-*-@(linux|none|elf)*"]
settings:
  - format: environment
    keys: [CC, CXX, AR, CFLAGS, CXXFLAGS, CPPFLAGS, LDFLAGS, CMAKE_PREFIX_PATH, CMAKE_GENERATOR, CMAKE_BUILD_TYPE]
    # Each tool passes over a directory that it cannot read, and takes the system's file.
    paths: [CPATH, C_INCLUDE_PATH, CPLUS_INCLUDE_PATH, LIBRARY_PATH, LD_LIBRARY_PATH, PKG_CONFIG_PATH]
