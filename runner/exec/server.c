#include "runner/exec/server.h"

#include "base/fd.h"
#include "runner/exec/protocol.h"
#include "runner/exec/redirections.h"
#include "runner/run/record.h"

#include <poll.h>
#include <sys/socket.h>

enum { MAX_CLIENTS = 64, MAX_NAME_BYTES = 256 };

enum stage { STAGE_RECEIVING, STAGE_STARTING, STAGE_RUNNING };

struct exec_client {
    struct exec_server *server; /* NULL if this place is free */
    int connection;             /* -1 once the client has gone */
    enum stage stage;
    struct redirections redirections;
    struct exec_command command;
    strings delegated;
    struct exec *exec; /* or NULL */
    uint64_t number;
    struct loop_source readable, waiting; /* the second is for the deadline, and then for the worker */
    struct arena arena;
};

struct exec_server {
    struct run *run;
    struct supervisor *supervisor;
    uint64_t count;
    struct exec_client clients[MAX_CLIENTS];
};

static void record(const struct exec_client *client, const char *what) {
    record_change(client->server->run,
                  (struct log_entry){"change", "supervisor", DOMAIN_COUNT, "exec",
                                     text_format("%.*s", MAX_NAME_BYTES, client->command.argv.items[0]),
                                     .detail = text_format("exec %ju %s", (uintmax_t)client->number, what)});
}

/* A program that has been asked for is hung up, and keeps the place until its end has been recorded. */
static void drop(void *owner) {
    struct exec_client *client = owner;
    loop_cancel(&client->readable);
    loop_cancel(&client->waiting);
    redirections_close(&client->redirections);
    fd_drop(&client->connection);
    if (client->exec) {
        client->exec->hang_up(client->exec);
        return;
    }
    arena_free(&client->arena);
    client->server = NULL;
}

static void tell(const struct exec_client *client, struct exec_message message, int fd) {
    if (client->connection >= 0 && !exec_send(client->connection, message, fd))
        shutdown(client->connection, SHUT_RDWR);
}

static void refuse(struct exec_client *client, enum start_result result, const char *text) {
    tell(client, (struct exec_message){EXEC_MESSAGE_FAILED, result, text}, -1);
    drop(client);
}

static void on_failure(struct exec_client *client, enum start_result result, const struct error *err) {
    const char *text = result == START_SETUP_FAILED ? err->text : strerror(err->errnum);
    record(client, text_format("did not start: %s", text));
    redirections_note_end(&client->redirections, client->server->run->changes);
    client->exec = NULL;
    refuse(client, result, text);
}

static void on_exit_of_program(struct exec_client *client, struct exit_status exit) {
    const char *name = sigabbrev_np(exit.signal);
    record(client, !exit.signal ? text_format("exited with %d", exit.code)
                   : name       ? text_format("was killed by SIG%s", name)
                                : text_format("was killed by signal %d", exit.signal));
    redirections_note_end(&client->redirections, client->server->run->changes);
    client->exec = NULL;
    tell(client,
         (struct exec_message){exit.signal ? EXEC_MESSAGE_KILLED : EXEC_MESSAGE_EXITED,
                               (uint32_t)(exit.signal ? exit.signal : exit.code), NULL},
         -1);
    drop(client);
}

static void on_event(void *owner, const struct exec_event *event) {
    struct exec_client *client = owner;
    switch (event->kind) {
    case EXEC_STARTED:
        client->stage = STAGE_RUNNING;
        tell(client, (struct exec_message){.kind = EXEC_MESSAGE_STARTED}, event->terminal);
        break;
    case EXEC_STOPPED:
        /* A socket counts as writable only while most of it is free, so there is always room for the end. */
        if (poll(&(struct pollfd){client->connection, POLLOUT, 0}, 1, 0) == 1)
            tell(client, (struct exec_message){EXEC_MESSAGE_STOPPED, (uint32_t)event->signal, NULL}, -1);
        break;
    case EXEC_FAILED: on_failure(client, event->result, event->error); break;
    case EXEC_EXITED: on_exit_of_program(client, event->exit); break;
    case EXEC_SANDBOX_ENDED:
        record(client, "ended with the run");
        client->exec = NULL;
        drop(client);
    }
}

static void record_start(struct exec_client *client) {
    strings *reported = &client->server->run->report.descriptors;
    const char *given = strings_join(&client->delegated, ", ");
    client->number = ++client->server->count;
    record(client, text_format("is started by aasm exec%s%s", *given ? ", with " : "", given));
    EACH (one, &client->delegated) {
        if (strings_contain(reported, *one)) continue;
        ARENA_USE(NULL);
        PUSH(reported, text_slice(*one, strlen(*one)));
    }
}

static void start(void *owner) {
    struct exec_client *client = owner;
    const struct exec_command *command = &client->command;
    struct exec_request request = {
        command->argv,
        command->term,
        {.terminal_fds = command->terminal_fds, command->modes, command->size, command->foreground},
        on_event,
        client};
    struct error err;
    loop_cancel(&client->waiting);
    if (!redirections_finish_saving(&client->redirections, client->server->run->changes, &err)) {
        refuse(client, START_SETUP_FAILED, err.text);
        return;
    }
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        PUSH(&request.stdio.fds, (struct spawn_fd){client->redirections.fds[fd], fd});
    record_start(client);
    client->exec = supervisor_exec(client->server->supervisor, &request, &err);
    /* So that a pipe ends when the program closes it. */
    redirections_close(&client->redirections);
    if (!client->exec) on_failure(client, START_SETUP_FAILED, &err);
}

static bool read_command(struct exec_client *client, int sealed, struct error *err) {
    struct run *run = client->server->run;
    struct bytes encoded;
    ARENA_USE(&client->arena);
    if (!bytes_unseal(sealed, &encoded, err)) return error_wrap(err, "read the command");
    if (!exec_decode_command(encoded, &client->command, err)) return false;
    return redirections_check(&client->redirections, run, client->command.terminal_fds, &client->delegated,
                              err) &&
           redirections_start_saving(&client->redirections, run->changes, err);
}

static void take_command(struct exec_client *client, int sealed) {
    const struct process *worker = &client->redirections.worker;
    struct error err;
    client->stage = STAGE_STARTING;
    if (!read_command(client, sealed, &err))
        refuse(client, START_SETUP_FAILED, err.text);
    else if (worker->pid)
        loop_when_readable(supervisor_loop(client->server->supervisor), &client->waiting, worker->pidfd,
                           start, client);
    else
        start(client);
}

/* False if it is out of place. */
static bool handle(struct exec_client *client, const struct exec_message *message, int *fd) {
    bool is_of_request = message->kind <= EXEC_MESSAGE_COMMAND;
    if (client->stage != (is_of_request ? STAGE_RECEIVING : STAGE_RUNNING) || is_of_request != (*fd >= 0))
        return false;
    switch (message->kind) {
    case EXEC_MESSAGE_DESCRIPTOR:
        if (client->redirections.fds[message->value] >= 0) return false;
        client->redirections.fds[message->value] = fd_take(fd);
        return true;
    case EXEC_MESSAGE_COMMAND: take_command(client, *fd); return true;
    case EXEC_MESSAGE_SIGNAL:
        client->exec->signal(client->exec, (int)message->value, SIGNAL_PROGRAM);
        return true;
    case EXEC_MESSAGE_SIGNAL_GROUP:
        client->exec->signal(client->exec, (int)message->value, SIGNAL_PROCESS_GROUP);
        return true;
    case EXEC_MESSAGE_FOREGROUND: client->exec->set_foreground(client->exec, message->value); return true;
    default: return false;
    }
}

static void on_message(void *owner) {
    struct exec_client *client = owner;
    struct exec_message message;
    SCOPED_FD fd = -1;
    if (!exec_receive(client->connection, &message, &fd) || !handle(client, &message, &fd))
        refuse(client, START_SETUP_FAILED, "the run could not take a message of aasm exec's");
}

static struct exec_client *find_place(struct exec_server **server) {
    ARENA_USE(NULL);
    if (!*server) *server = NEW(struct exec_server);
    for (size_t i = 0; i < MAX_CLIENTS; i++)
        if (!(*server)->clients[i].server) return &(*server)->clients[i];
    return NULL;
}

void exec_server_accept(struct exec_server **server, struct run *run, struct supervisor *supervisor,
                        struct control_client *asking) {
    struct exec_client *client = find_place(server);
    struct loop *loop = supervisor_loop(supervisor);
    if (!client) {
        control_reply(asking, true,
                      text_format("the run has %d execs already; end one of them", MAX_CLIENTS));
        return;
    }
    (*server)->run = run;
    (*server)->supervisor = supervisor;
    *client =
        (struct exec_client){*server, control_take_connection(asking), .redirections = REDIRECTIONS_NONE};
    const struct bytes granted = control_encode_reply(&(struct control_reply){0});
    loop_when_readable(loop, &client->readable, client->connection, on_message, client);
    loop_after(loop, &client->waiting, CONTROL_MILLISECONDS, drop, client);
    if (!fd_send(client->connection, granted.data, granted.length, -1)) drop(client);
}

void exec_server_stop(struct exec_server *server) {
    for (size_t i = 0; server && i < MAX_CLIENTS; i++)
        if (server->clients[i].server && !server->clients[i].exec) drop(&server->clients[i]);
}
