/* The host's /etc/hosts and /etc/resolv.conf, as they are now. A Landlock rule stays with a file when another
 * is renamed over it, and a rule on /etc and /run would show far more. So a child that was forked before
 * confinement opens these two, and takes no other input. */
#pragma once

#include "base/error.h"

#include <sys/stat.h>

enum host_file { HOST_FILE_HOSTS, HOST_FILE_RESOLVER, HOST_FILE_COUNT };

MUST_USE bool host_files_start(struct error *err);
/* Ends the child, and reaps it. It also ends when the proxy does. */
void host_files_stop(void);
/* From now on, `file` is this sealed memfd, which is taken. */
void host_files_replace(enum host_file file, int memfd);
/* Zeroed if the file is absent. */
struct stat host_files_version(enum host_file file);
bool host_files_same_version(const struct stat *a, const struct stat *b);
/* A memfd with a copy, which is empty if the file is absent; or -1. */
int host_files_copy(enum host_file file);
