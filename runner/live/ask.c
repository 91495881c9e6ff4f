#include "runner/live/ask.h"

#include "backends/common/live_network.h"
#include "base/os/clock.h"
#include "netns/proxy/relay/questions.h"
#include "policy/net/egress.h"
#include "runner/live/network.h"
#include "runner/live/saved_hosts.h"
#include "runner/log.h"
#include "runner/run/record.h"
#include "runner/state.h"
#include "runner/supervisor/terminal_question.h"

enum { MAX_ASKED = 50, MAX_WAITING = 8, ANSWER_SECONDS = 60, FEWEST_SECONDS = 10 };
enum { RECHECK_MILLISECONDS = 100 };

/* "always" is first, so that a run which can save nothing takes the rest. */
static const char *const answers[] = {"always", "once", "run", "no", NULL};

struct destination {
    struct endpoint to;
    char text[ENDPOINT_TEXT_SIZE];
    struct held_connection {
        uint32_t id;
        int64_t until; /* when the proxy gives up */
    } connections[MAX_QUESTIONS];
    size_t connection_count;
};

struct ask {
    struct run *run;
    struct supervisor *supervisor;
    struct destination waiting[MAX_WAITING]; /* the first is being asked, or allowed */
    size_t waiting_count;
    unsigned asked_count;
    strings refused; /* for the rest of the run */
    strings excuses; /* those that the record has, for asking nothing */

    struct arena arena; /* the question's */
    struct question question;
    bool is_shown, saves;
    uint64_t checked_version; /* of the policy */
    struct live_change change;
    struct loop_source timer;
};

static void warn(const struct ask *ask, const char *text) {
    event_emit(supervisor_sink(ask->supervisor), (struct run_event){EVENT_WARNING, .text = text});
}

static void record(const struct ask *ask, const char *action, const char *destination, const char *detail) {
    record_change(ask->run, (struct log_entry){"answer", "supervisor", DOMAIN_EGRESS, action, destination,
                                               .detail = detail});
}

/* The proxy records each refusal, so the reason is needed only once. */
static void excuse(struct ask *ask, const char *destination, const char *why) {
    if (strings_contain(&ask->excuses, why)) return;
    record(ask, "unasked", destination, text_format("refused with no question, since %s", why));
    warn(ask, text_format("--ask refused %s with no question, since %s", destination, why));
    ARENA_USE(NULL);
    PUSH(&ask->excuses, text_format("%s", why));
}

static bool admits(const struct ask *ask, const char *destination, struct host_pattern *out) {
    return live_network_admits(ask->run->live, destination, out, &(struct error){0});
}

static enum verdict present_verdict(const struct ask *ask, const struct endpoint *to) {
    const struct network_spec network = network_of(live_network_policy(ask->run->live));
    return egress_rule_on_destination(&network, to);
}

static void on_turn(void *owner);

/* Answers the latest `count` connections to the first destination, whose clients are the likeliest to be
 * waiting still, and goes on to the next question. */
static void release(struct ask *ask, size_t count, bool is_allowed) {
    struct destination *first = ask->waiting;
    struct host_pattern entry;
    is_allowed = is_allowed && admits(ask, first->text, &entry);
    while (count--)
        services_answer(supervisor_services(ask->supervisor),
                        first->connections[--first->connection_count].id, is_allowed ? &entry : NULL);
    if (!first->connection_count) memmove(first, first + 1, --ask->waiting_count * sizeof *first);
    loop_after(supervisor_loop(ask->supervisor), &ask->timer, 0, on_turn, ask);
}

static void release_all(struct ask *ask, bool is_allowed) {
    release(ask, ask->waiting->connection_count, is_allowed);
}

static void refuse_for_good(struct ask *ask) {
    {
        ARENA_USE(NULL);
        PUSH(&ask->refused, text_format("%s", ask->waiting->text));
    }
    release_all(ask, false);
}

static void save(const struct ask *ask) {
    const struct host_env *host_env = &ask->run->options->host_env;
    struct host_pattern host;
    struct error err;
    host_pattern_parse(ask->waiting->text, &host);
    if (!saved_hosts_add(host_env->state, state_project(host_env), &host, &err))
        warn(ask, text_format("%s was allowed only for this run: %s", ask->waiting->text, err.text));
}

static void on_changed(struct live_change *change, bool has_failed, const char *text) {
    struct ask *ask = change->owner;
    if (has_failed) {
        warn(ask, text_format("%s could not be allowed: %s", change->subject, text));
        refuse_for_good(ask);
        return;
    }
    if (ask->saves) save(ask);
    release(ask, change->action == LIVE_ALLOW_ONCE ? 1 : ask->waiting->connection_count, true);
}

static void allow(struct ask *ask, const char *answer) {
    bool is_once = text_equal(answer, "once");
    ask->saves = text_equal(answer, "always");
    record(ask, answer, ask->waiting->text,
           is_once      ? "the user allowed one connection"
           : ask->saves ? "the user allowed it for this run and later ones"
                        : "the user allowed it for this run");
    ask->change = (struct live_change){is_once ? LIVE_ALLOW_ONCE : LIVE_ALLOW, ask->waiting->text,
                                       .by = "--ask", on_changed, ask};
    live_network_change(ask->run->live, &ask->change);
}

/* The user may have allowed or revoked it from another terminal. */
static bool settle_by_policy(struct ask *ask, struct host_pattern *entry) {
    const enum verdict verdict = present_verdict(ask, &ask->waiting->to);
    ask->checked_version = live_network_version(ask->run->live);
    if (verdict == VERDICT_UNLISTED && admits(ask, ask->waiting->text, entry)) return false;
    release_all(ask, verdict == VERDICT_ALLOWED);
    return true;
}

static void on_answer(void *owner, enum question_result result, const char *text) {
    struct ask *ask = owner;
    const char *destination = ask->waiting->text;
    ask->is_shown = false;
    loop_cancel(&ask->timer);
    if (result == QUESTION_UNASKED) {
        excuse(ask, destination, text);
        release_all(ask, false);
    } else if (result == QUESTION_ANSWERED && !text_equal(text, "no")) {
        allow(ask, text);
    } else {
        record(ask, result == QUESTION_TIMED_OUT ? "timeout" : "no", destination,
               result == QUESTION_TIMED_OUT ? text_format("no answer came within %d s", ask->question.seconds)
               : result == QUESTION_INTERRUPTED ? "the question was interrupted"
                                                : "the user refused it");
        refuse_for_good(ask);
    }
}

static const char *scope_of(const struct endpoint *to, const struct host_pattern *entry) {
    if (*to->name)
        return entry->reach == REACH_PUBLIC
                   ? "this name and port only"
                   : "this name and port only, even if it leads to a private address";
    return address_needs(&to->address) == REACH_PUBLIC
               ? "this address and port only"
               : "this address and port only. It is a private address";
}

static const char *text_of_question(const struct ask *ask, const struct host_pattern *entry, int seconds) {
    const struct run *run = ask->run;
    struct buffer text = {0};
    buffer_printf(&text, "aasm: run %.8s asks to connect to\n\n    %s\n\nAn answer covers %s.\n\n",
                  run->spec.invocation.identity.session_id, text_printable(ask->waiting->text),
                  scope_of(&ask->waiting->to, entry));
    buffer_printf(&text, "  o  once    allow one connection\n  r  run     allow it until this run ends\n");
    if (run->has_state) buffer_printf(&text, "  a  always  allow it in this project's later runs too\n");
    buffer_printf(&text, "  n  no      refuse it until this run ends, as no answer in %d s does\n", seconds);
    return text.data;
}

static const char *obstacle(const struct ask *ask) {
    return ask->asked_count == MAX_ASKED ? text_format("the run has had its %d questions", MAX_ASKED)
                                         : terminal_question_obstacle(supervisor_question(ask->supervisor));
}

static void put_question(struct ask *ask, const struct host_pattern *entry) {
    const int64_t left =
        (ask->waiting->connections[ask->waiting->connection_count - 1].until - clock_milliseconds()) / 1000;
    const int seconds = left < ANSWER_SECONDS ? (int)left : ANSWER_SECONDS;
    const char *why =
        seconds < FEWEST_SECONDS ? "it had waited too long behind other questions" : obstacle(ask);
    if (why) {
        on_answer(ask, QUESTION_UNASKED, why);
        return;
    }
    arena_free(&ask->arena);
    ARENA_USE(&ask->arena);
    ask->question = (struct question){text_of_question(ask, entry, seconds), answers + !ask->run->has_state,
                                      seconds, on_answer, ask};
    ask->asked_count++;
    ask->is_shown = true;
    terminal_question_ask(supervisor_question(ask->supervisor), &ask->question);
}

static void on_turn(void *owner) {
    struct ask *ask = owner;
    struct host_pattern entry;
    if (!ask->waiting_count) return;
    loop_after(supervisor_loop(ask->supervisor), &ask->timer, RECHECK_MILLISECONDS, on_turn, ask);
    if (ask->is_shown && ask->checked_version == live_network_version(ask->run->live)) return;
    if (settle_by_policy(ask, &entry)) {
        terminal_question_withdraw(supervisor_question(ask->supervisor));
        ask->is_shown = false;
    } else if (!ask->is_shown) {
        put_question(ask, &entry);
    }
}

/* NULL if it is to be refused at once. */
static struct destination *place_for(struct ask *ask, const struct endpoint *to, const char *text) {
    for (size_t i = 0; i < ask->waiting_count; i++)
        if (text_equal(ask->waiting[i].text, text)) return &ask->waiting[i];
    if (strings_contain(&ask->refused, text) || !admits(ask, text, &(struct host_pattern){0})) return NULL;
    if (ask->waiting_count == MAX_WAITING) {
        excuse(ask, text, text_format("%d questions were waiting", MAX_WAITING));
        return NULL;
    }
    if (!ask->waiting_count) loop_after(supervisor_loop(ask->supervisor), &ask->timer, 0, on_turn, ask);
    struct destination *place = &ask->waiting[ask->waiting_count++];
    *place = (struct destination){*to, .connection_count = 0};
    endpoint_text(to, place->text);
    return place;
}

void ask_add(struct ask *ask, uint32_t id, const struct endpoint *to) {
    ARENA_SCOPE;
    char text[ENDPOINT_TEXT_SIZE];
    struct destination *place = to->port ? place_for(ask, to, endpoint_text(to, text)) : NULL;
    if (place && place->connection_count < MAX_QUESTIONS)
        place->connections[place->connection_count++] =
            (struct held_connection){id, clock_milliseconds() + QUESTION_MILLISECONDS};
    else
        services_answer(supervisor_services(ask->supervisor), id, NULL);
}

struct ask *ask_start(struct run *run, struct supervisor *supervisor) {
    if (!run->spec.network.asks) return NULL;
    struct ask *ask = NEW(struct ask);
    ask->run = run;
    ask->supervisor = supervisor;
    const char *why = terminal_question_obstacle(supervisor_question(supervisor));
    if (why) log_line("warning: --ask: %s, so a host that is not allowed is refused with no question", why);
    return ask;
}

void ask_stop(struct ask *ask) {
    if (!ask) return;
    loop_cancel(&ask->timer);
    if (ask->is_shown) record(ask, "no", ask->waiting->text, "the run ended before an answer came");
}
