/* The restrictions that lie inside a writable grant, where Landlock cannot hold them. */
#pragma once

#include "backends/common/postcheck.h"

/* Withholds the controls that they belong to. Pure. */
void unheld_narrow(const struct file_spec *files, struct capabilities *capabilities);
/* What is looked at again after the run instead. */
watches unheld_watches(const struct file_spec *files);
