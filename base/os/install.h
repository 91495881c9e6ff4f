/* Programs find each other relative to their own executable, never through PATH or the working directory. */
#pragma once

/* The running executable, or "" if /proc cannot tell. */
const char *install_executable(void);
/* `relative` beneath the prefix that holds this executable's bin directory. */
const char *install_path(const char *relative);
