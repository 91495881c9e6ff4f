#include "backends/linux/file_mediator/writers.h"

#include "backends/linux/file_mediator/guest.h"
#include "backends/linux/file_mediator/resolve.h"
#include "base/fd.h"

#include <fcntl.h>
#include <sys/inotify.h>

enum { MAX_WRITERS = 512, CLOSE_MILLISECONDS = 50 };

static struct writer {
    int watch, file; /* the second is O_PATH */
    dev_t device;
    ino_t inode;
    int opens; /* below zero once another process has closed it */
} writers[MAX_WRITERS];
static size_t writer_count;
static int events = -1;

/* IN_OPEN only keeps two closes from being merged into one event. */
static bool follow(int fd, const struct stat *status) {
    if (events < 0) events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    SCOPED_FD file =
        events >= 0 && writer_count < MAX_WRITERS ? open(path_of_fd(fd), O_PATH | O_CLOEXEC) : -1;
    int watch = file >= 0 ? inotify_add_watch(events, path_of_fd(fd), IN_OPEN | IN_CLOSE_WRITE) : -1;
    if (watch >= 0)
        writers[writer_count++] = (struct writer){watch, fd_take(&file), status->st_dev, status->st_ino, 1};
    return watch >= 0;
}

void writers_add(int fd, bool may_be_new, writer_handler *handle) {
    struct stat status;
    if ((!may_be_new && !writer_count) || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode)) return;
    for (struct writer *writer = writers; writer < writers + writer_count; writer++)
        if (writer->inode == status.st_ino && writer->device == status.st_dev) {
            writer->opens++;
            return;
        }
    if (!may_be_new) return;
    follow(fd, &status);
    handle(LOG_OPENED, &status);
}

static void count_closes(void) {
    struct inotify_event batch[256]; /* events on a file have no name */
    for (ssize_t got = sizeof batch; got == sizeof batch && (got = read(events, batch, sizeof batch)) > 0;)
        for (const struct inotify_event *event = batch; (const char *)event < (const char *)batch + got;
             event++)
            for (struct writer *writer = writers;
                 event->mask & IN_CLOSE_WRITE && writer < writers + writer_count; writer++)
                writer->opens -= writer->watch == event->wd;
}

/* A file server may keep a file open long after the job has closed it. If it still has, the close that was
 * counted was another process's. The kernel sends the event just before it ends the access. */
static bool is_still_written(const struct writer *writer) {
    SCOPED_FD reader =
        serves_guest() ? open(path_of_fd(writer->file), O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    for (int waited = 0; reader >= 0 && fcntl(reader, F_SETLEASE, F_RDLCK) < 0 && errno == EAGAIN; waited++) {
        if (waited == CLOSE_MILLISECONDS) return true;
        usleep(1000);
    }
    return false;
}

bool writers_catch_up(writer_handler *handle) {
    if (writer_count) count_closes();
    for (size_t i = writer_count; i-- > 0;) {
        struct stat status;
        if (writers[i].opens > 0 || fstat(writers[i].file, &status) < 0) continue;
        handle(writers[i].opens || is_still_written(&writers[i]) ? LOG_FOREIGN : LOG_CLOSED, &status);
        inotify_rm_watch(events, writers[i].watch);
        close(writers[i].file);
        writers[i] = writers[--writer_count];
    }
    return writer_count;
}
