#include "netns/proxy/modes.h"

int main(int argc, char **argv) { run_proxy(argc, argv, NULL); }
