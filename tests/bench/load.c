/* The two ends of the network benchmarks. Clients go to loopback, or to a name that aasm pins there.
 *
 *   load serve            prints its port. Answers a 'b' with endless bytes, and echoes any other
 *   load bulk HOST PORT   prints the MiB a second of one download
 *   load rate HOST PORT   prints the new connections a second of eight clients
 */
#include <err.h>
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { BLOCK_BYTES = 256 << 10, CLIENTS = 8, RATE_CONNECTIONS = 4000 };

static char block[BLOCK_BYTES];
static struct addrinfo *peer;
static atomic_int started;

static double now(void) {
    struct timespec time = {0};
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void answer(int fd) {
    char byte = 0;
    if (read(fd, &byte, 1) == 1 && byte != 'b' && write(fd, &byte, 1) == 1) return;
    while (byte == 'b' && write(fd, block, sizeof block) > 0) continue;
    close(fd);
}

static _Noreturn void serve(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int listener = socket(AF_INET, SOCK_STREAM, 0), poller = epoll_create1(0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) < 0 || listen(listener, SOMAXCONN) < 0 ||
        getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) < 0)
        err(1, "listen");
    dprintf(STDOUT_FILENO, "%u\n", ntohs(address.sin_port));
    for (int added = listener;;) {
        struct epoll_event event = {EPOLLIN, {.fd = added}};
        if (added >= 0) epoll_ctl(poller, EPOLL_CTL_ADD, added, &event);
        if (epoll_wait(poller, &event, 1, -1) != 1) err(1, "epoll_wait");
        added = event.data.fd == listener ? accept(listener, NULL, NULL) : -1;
        if (event.data.fd != listener) answer(event.data.fd);
    }
}

/* Returns once the server has answered `first`. */
static int open_tunnel(char first) {
    char reply = 0;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || connect(fd, peer->ai_addr, peer->ai_addrlen) < 0) err(1, "connect");
    if (write(fd, &first, 1) != 1 || read(fd, &reply, 1) != 1) errx(1, "the server did not answer");
    return fd;
}

static void bulk(void) {
    int fd = open_tunnel('b');
    double bytes = 0, start = now();
    while (now() - start < 1) {
        ssize_t got = read(fd, block, sizeof block);
        if (got <= 0) errx(1, "the download ended");
        bytes += (double)got;
    }
    printf("%f\n", bytes / (1 << 20) / (now() - start));
}

static void *churn(void *unused) {
    while (atomic_fetch_add(&started, 1) < RATE_CONNECTIONS) close(open_tunnel('e'));
    return unused;
}

static void rate(void) {
    pthread_t clients[CLIENTS];
    double start = now();
    for (int i = 0; i < CLIENTS; i++)
        if (pthread_create(&clients[i], NULL, churn, NULL) != 0) errx(1, "cannot start a thread");
    for (int i = 0; i < CLIENTS; i++) pthread_join(clients[i], NULL);
    printf("%f\n", RATE_CONNECTIONS / (now() - start));
}

int main(int argc, char **argv) {
    const struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    struct rlimit files;
    signal(SIGPIPE, SIG_IGN);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    if (argc == 2 && strcmp(argv[1], "serve") == 0) serve();
    if (argc != 4) errx(2, "usage: load serve | load bulk|rate HOST PORT");
    if (getaddrinfo(argv[2], argv[3], &hints, &peer) != 0) errx(1, "cannot resolve");
    (*argv[1] == 'b' ? bulk : rate)();
    return 0;
}
