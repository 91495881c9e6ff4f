/* What the file mediator reports of a call under --learn. It reports before the call is made. */
#pragma once

#include <stdint.h>

/* Those from USE_WRITE on need the right to write. */
enum use_kind {
    USE_UNKNOWN, /* the call's arguments could not be read, so there is no path */
    USE_SYMLINK, /* on the way to more than a look */
    USE_LOOK_AT_SYMLINK,
    USE_LOOK_AT_FILE,
    USE_LOOK_AT_DIRECTORY,
    USE_READ,
    USE_LIST,
    USE_CONNECT,
    USE_WRITE, /* the content or the metadata */
    USE_CREATE,
    USE_MKDIR,
    USE_REMOVE, /* or replace */
    USE_KIND_COUNT,
};

enum use_outlook {
    OUTLOOK_SUCCEEDS,
    OUTLOOK_NO_RULE, /* no Landlock rule of the program's allows it */
    OUTLOOK_FAILS,   /* it is absent, or its mode or its mount forbids it */
};

struct path_use {
    uint32_t kind, outlook;
    const char *path; /* real, unless the call fails */
};
