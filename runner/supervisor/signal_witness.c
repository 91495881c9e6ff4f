#include "runner/supervisor/signal_witness.h"

#include "base/fd.h"
#include "base/os/spawn.h"

#include <signal.h>
#include <sys/socket.h>

struct question {
    uint8_t signal;
    bool to_group;
    bool wants_answer; /* otherwise the witness only discards its own copy of the signal */
};

static bool take_if_pending(int signal) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal);
    /* kill(2) holds tasklist_lock while it walks a group, and setpgid waits for that lock. So after this, a
     * signal that has reached the supervisor has reached every member. For a parent the call then fails, and
     * changes nothing. */
    setpgid(getppid(), 0);
    return sigtimedwait(&only, NULL, &(struct timespec){0}) == signal;
}

static int answer_questions(void *unused) {
    struct question question;
    (void)unused;
    while (read(STDIN_FILENO, &question, sizeof question) == sizeof question) {
        question.to_group = take_if_pending(question.signal);
        if (question.wants_answer && !fd_write_all(STDIN_FILENO, &question, sizeof question)) break;
    }
    return 0;
}

static uint64_t bit_of(int signal) { return UINT64_C(1) << (signal - 1); }

static void deliver(struct signal_witness *witness, int signal, bool to_group) {
    witness->unanswered &= ~bit_of(signal);
    witness->forward(witness->owner, signal, to_group);
}

/* If the witness has been killed, no signal may be lost with it. */
static void on_answer(void *owner) {
    struct signal_witness *witness = owner;
    struct question answer;
    if (read(witness->channel, &answer, sizeof answer) == sizeof answer) {
        deliver(witness, answer.signal, answer.to_group);
        return;
    }
    signal_witness_stop(witness);
    for (int signal = 1; signal < NSIG; signal++)
        if (witness->unanswered & bit_of(signal)) deliver(witness, signal, false);
}

bool signal_witness_start(struct signal_witness *witness, struct loop *loop, signal_forwarder *forward,
                          void *owner, struct error *err) {
    int ends[2];
    witness->forward = forward;
    witness->owner = owner;
    /* A container's first process is signalled by its id, and a witness would count against the container's
     * pids. */
    if (getpid() == 1) return true;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, errno, "socketpair");
    SCOPED_FD theirs = ends[1];
    witness->channel = ends[0];
    loop_when_readable(loop, &witness->source, witness->channel, on_answer, witness);
    const struct spawn request = {.function = answer_questions,
                                  .name = "aasm-signals",
                                  .fds = &(struct spawn_fd){theirs, STDIN_FILENO},
                                  .fd_count = 1,
                                  .flags = SPAWN_PDEATHSIG | SPAWN_BLOCK_SIGNALS};
    return spawn(&request, &witness->process, err);
}

void signal_witness_ask(struct signal_witness *witness, int signal, bool known_for_group) {
    const struct question question = {(uint8_t)signal, .wants_answer = !known_for_group};
    bool asked = witness->channel >= 0 && send(witness->channel, &question, sizeof question,
                                               MSG_NOSIGNAL | MSG_DONTWAIT) == sizeof question;
    if (!asked || known_for_group) {
        witness->forward(witness->owner, signal, known_for_group);
        return;
    }
    witness->unanswered |= bit_of(signal);
    /* SIGSTOP may have stopped the group, and SIGCONT have continued only us. */
    process_signal(&witness->process, SIGCONT);
}

void signal_witness_stop(struct signal_witness *witness) {
    loop_cancel(&witness->source);
    fd_drop(&witness->channel);
    process_signal(&witness->process, SIGKILL);
}
