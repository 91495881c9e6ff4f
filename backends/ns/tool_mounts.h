/* Where a tool form finds its state. */
#pragma once

#include "backends/ns/mount_list.h"

void tool_mounts_add(const struct file_spec *files, mount_list *all);
/* Sets the variable that leads there. */
void tool_mounts_announce(const struct file_spec *files, strings *environment);
