/* What tells one side's IPC objects from another's. The monitor sends the host's, and a supervisor compares.
 */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#define SHARED_MEMORY_DIRECTORY "/dev/shm"
#define MESSAGE_QUEUE_DIRECTORY "/dev/mqueue"

/* Each is 0 if it is not there. */
struct ipc_identity {
    uint64_t namespace;                     /* its inode */
    uint64_t shared_memory, message_queues; /* the devices of those directories */
};

static inline struct ipc_identity ipc_identity_own(void) {
    struct stat namespace, memory, queues;
    return (struct ipc_identity){stat("/proc/self/ns/ipc", &namespace) == 0 ? namespace.st_ino : 0,
                                 lstat(SHARED_MEMORY_DIRECTORY, &memory) == 0 ? memory.st_dev : 0,
                                 lstat(MESSAGE_QUEUE_DIRECTORY, &queues) == 0 ? queues.st_dev : 0};
}
