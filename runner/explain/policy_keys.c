#include "runner/explain/policy_keys.h"

#include "runner/log.h"

/* Whole phrases, so that a path or a command line that a message quotes stays as it is. */
static const char *const phrases[][2] = {
    {"; it is not granted, which --read ", "; it is not granted, which a filesystem.read.allow of "},
    {", which is hidden; --read ", ", which is hidden; a filesystem.read.allow of "},
    {"or needs a --read grant", "or needs to be in filesystem.read.allow"},
    {"; --write DIR would write in place", "; a directory in filesystem.write.allow is written in place"},
    {"; --report FILE lists them all", ""},
    {"bits cannot be set on a file inside aasm",
     "bits can be set only by chmod, and only outside the container's volumes"},
    {"; add --allow-host ", "; add to network.allowlist: "},
    {"; add --credential NAME@HOST", "; add one to credentials.brokered"},
    {"; --credential brokers a secret", "; credentials.brokered brokers a secret"},
    {"for the host's, use --host-port ", "for the host's, add to network.host_ports: "},
    {"run elsewhere, or name it with --read", "run elsewhere, or name it in filesystem.read.allow"},
    {"run in a project's directory, or pass --workdir", "set the container's working directory"},
    {", so pass --workdir . to grant less", ", so name a directory to grant less"},
    {"grant what is needed with --read", "grant what is needed in filesystem.read.allow"},
    {"pass it whole with --read ", "pass it whole by a filesystem.read.allow of "},
    {"grant the path with --read or --write", "grant the path in filesystem.read.allow or write.allow"},
    {"unless you pass --unix-socket ", "unless ipc.unix_sockets has "},
    {"; --read /proc lets the others too", "; /proc in filesystem.read.allow lets the others too"},
    {"; inside another run, give that one --read /proc", ""},
    {"; leave the network to that one, with --no-proxy --allow-host '*'", ""},
    {"it has no capabilities, but owns root's files in its grants; --user drops that",
     "it owns root's files in its grants; setting the container's user drops that"},
    {"; choose another, as in --publish ", "; choose another in network.publish, as in "},
    {"; no flag gets past ", "; see "},
};

static bool in_use;

bool policy_keys_in_use(void) { return in_use; }

static const char *reword(const char *text) {
    for (size_t i = 0; in_use && text && i < COUNT(phrases); i++)
        if (strstr(text, phrases[i][0])) text = text_replace(text, phrases[i][0], phrases[i][1]);
    return text;
}

void policy_keys_use(void) {
    in_use = true;
    log_reword_with(reword);
}

void policy_keys_reword_entry(struct log_entry *entry) {
    entry->detail = reword(entry->detail);
    if (in_use) entry->flag = NULL;
}

const char *policy_keys_advice(const char *key, const char *grant) {
    return text_format("add %s to %s", text_quoted(grant, "''"), key);
}
