#include "base/os/helper.h"

#include "base/fd.h"
#include "base/os/spawn.h"

#include <sys/mman.h>
#include <sys/wait.h>

enum { MAX_OUTPUT_BYTES = 256 << 20 };

bool helper_run(const char *path, const char *const *argv, struct bytes input, struct buffer *out,
                bool *failed, struct error *err) {
    struct process helper;
    SCOPED_FD question = bytes_seal(input);
    SCOPED_FD answer = question >= 0 ? memfd_create("answer", MFD_CLOEXEC) : -1;
    if (answer < 0 || lseek(question, 0, SEEK_SET) < 0) return error_set(err, errno, "run %s", path);
    if (!spawn_service(path, argv, question, answer, &helper, err))
        return error_set(err, err->errnum, "run %s", path);
    int status = process_wait(&helper, NULL);
    if (lseek(answer, 0, SEEK_SET) < 0 || !fd_read_all(answer, MAX_OUTPUT_BYTES, out))
        return error_set(err, errno, "run %s", path);
    *failed = status != 0;
    /* The second is the dynamic loader's status for a missing library. */
    return !WIFEXITED(status) ||
           (WEXITSTATUS(status) != STATUS_REFUSED && WEXITSTATUS(status) != STATUS_NOT_FOUND) ||
           error_set(err, 0, "%s did not start", path);
}
