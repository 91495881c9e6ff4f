/* swap_address PORT: connects again and again, while a thread swaps the port between a server of its own and
 * PORT. Prints how often its own server was reached. */
#include <arpa/inet.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static struct sockaddr_in address = {.sin_family = AF_INET};
static in_port_t ports[2];

static void *swap(void *unused) {
    for (unsigned turn = 0; ports[0]; turn++) *(volatile in_port_t *)&address.sin_port = ports[turn & 1];
    return unused;
}

int main(int argc, char **argv) {
    int server = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), reached = 0;
    pthread_t thread;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (argc < 2 || bind(server, (struct sockaddr *)&address, sizeof address) < 0 || listen(server, 1) < 0 ||
        getsockname(server, (struct sockaddr *)&address, &(socklen_t){sizeof address}) < 0)
        return 1;
    ports[0] = address.sin_port;
    ports[1] = htons((uint16_t)strtoul(argv[1], NULL, 10));
    if (pthread_create(&thread, NULL, swap, NULL) != 0) return 1;
    for (int i = 0; i < 500; i++) {
        int client = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
        (void)connect(client, (struct sockaddr *)&address, sizeof address);
        reached += close(accept(server, NULL, NULL)) == 0;
        close(client);
        usleep(50);
    }
    printf("%d\n", reached);
    return 0;
}
