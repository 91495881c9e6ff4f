/* aasm-run --install-to DIR: the whole job of a pod's init container. */
#pragma once

int install_to(const char *directory);
