/* Init's part in aasm exec. It forks a session leader, and then serves the new listener. It waits for
 * neither. */
#include "backends/linux/file_mediator/execs.h"
#include "backends/linux/launch/launch.h"

#include <sys/socket.h>
#include <sys/wait.h>

/* If it is lost, the supervisor sees the channel close. */
static void tell(int channel, const struct message *message) {
    send(channel, message, sizeof *message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static bool fork_leader(const struct launch *launch, struct mediated_exec *exec, struct error *err) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, errno, "socketpair");
    SCOPED_FD ours = ends[0];
    SCOPED_FD theirs = ends[1];
    exec->leader = _Fork();
    if (exec->leader < 0) return error_set(err, errno, "fork");
    if (!exec->leader) lead_exec(launch, exec->channel, theirs);
    exec->link = fd_take(&ours);
    return true;
}

void execs_start(const struct launch *launch, int number, int channel) {
    struct mediated_exec exec = {number, channel, .has_leader = true, .listener = -1};
    struct message failure = {.kind = MESSAGE_REFUSED, .error.text = "there are too many execs"};
    if (execs.count < MAX_EXECS && fork_leader(launch, &exec, &failure.error)) {
        PUSH(&execs, exec);
        return;
    }
    tell(channel, &failure);
    close(channel);
}

void execs_note_wait(pid_t child, int status) {
    struct mediated_exec *exec = execs_find_leader(child);
    if (!exec) return;
    exec->has_leader = WIFSTOPPED(status);
    if (WIFSTOPPED(status))
        kill(child, SIGCONT);
    else if (WIFSIGNALED(status))
        tell(exec->channel, &(struct message){.kind = MESSAGE_EXITED, .value = W_EXITCODE(0, SIGKILL)});
}

/* The listener is polled first. So if a call of the executed program is seen, the link's end is seen too. */
size_t execs_watch(struct pollfd *sources) {
    size_t count = 0;
    EACH (exec, &execs) {
        sources[count++] = (struct pollfd){exec->listener, POLLIN, 0};
        sources[count++] = (struct pollfd){exec->link, POLLIN, 0};
    }
    return count;
}

/* If there is no descriptor to spare for the listener, nobody would answer the program's calls. */
static void read_link(struct mediated_exec *exec) {
    int listener = -1;
    ssize_t got = fd_receive(exec->link, exec->files, sizeof exec->files, &listener);
    if (listener >= 0) file_mediator_tune(exec->listener = listener);
    if (got < 0 && exec->has_leader) kill(exec->leader, SIGKILL);
    if (!got) fd_drop(&exec->link);
}

void execs_serve(const struct pollfd *sources) {
    EACH (exec, &execs) {
        if (sources[1].revents) read_link(exec);
        if (sources[0].revents) file_mediator_serve_exec(exec, sources[0].revents);
        sources += 2;
    }
}

void execs_forget_ended(void) {
    size_t kept = 0;
    EACH (exec, &execs) {
        if (exec->has_leader || exec->link >= 0 || exec->listener >= 0)
            execs.items[kept++] = *exec;
        else
            close(exec->channel);
    }
    execs.count = kept;
}
