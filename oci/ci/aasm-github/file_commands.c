#include "oci/ci/aasm-github/file_commands.h"

#include "base/fd.h"
#include "base/os/random.h"
#include "base/path.h"
#include "runner/log.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

/* GitHub's limit on a step's summary, and on a job's outputs. */
enum { MAX_FILE_BYTES = 1 << 20, MAX_NAMED = 20, DELIMITER_DIGITS = 32 };

struct pair {
    const char *name, *value;
};
typedef VEC(struct pair) pairs;

static const char *take_line(const char **at) {
    const char *start = *at, *end = strchrnul(start, '\n');
    *at = *end ? end + 1 : end;
    return text_slice(start, (size_t)(end - start));
}

/* NULL if the delimiter never comes. */
static const char *take_heredoc(const char **at, const char *delimiter) {
    for (const char *start = *at; **at;) {
        const char *end = *at;
        if (text_equal(take_line(at), delimiter))
            return text_slice(start, end > start ? (size_t)(end - start) - 1 : 0);
    }
    return NULL;
}

/* A carriage return is part of its line. */
static bool parse_pairs(const char *text, pairs *out, struct error *err) {
    while (*text) {
        const char *line = take_line(&text), *equals = strchr(line, '='), *heredoc = strstr(line, "<<");
        if (!*line) continue;
        bool is_plain = equals && (!heredoc || equals < heredoc);
        const char *end = is_plain ? equals : heredoc;
        if (!end || end == line || end[-1] == '<' || (!is_plain && !heredoc[2]))
            return error_set(err, 0, "entry %zu is neither NAME=VALUE nor NAME<<DELIMITER; correct it",
                             out->count + 1);
        const struct pair pair = {text_slice(line, (size_t)(end - line)),
                                  is_plain ? equals + 1 : take_heredoc(&text, heredoc + 2)};
        if (!pair.value) return error_set(err, 0, "%.80s has no closing delimiter; add it", pair.name);
        PUSH(out, pair);
    }
    return true;
}

static strings lines_of(const char *text) { return text_split(text_replace(text, "\r", "\n"), '\n'); }

static strings listed_in(const char *variable) {
    strings listed = lines_of(getenv(variable) ? getenv(variable) : "");
    EACH (item, &listed) *item = text_trim(*item);
    return listed;
}

static void name_withheld(const char *variable, strings *names, const char *input) {
    strings_sort_unique(names);
    if (!names->count) return;
    bool has_more = names->count > MAX_NAMED;
    if (has_more) names->count = MAX_NAMED;
    log_line(
        "warning: not passed on from $%s: %s%s; later steps are not confined, so list what they need in %s",
        variable, text_printable(strings_join(names, ", ")), has_more ? ", and more" : "", input);
}

/* With no `listed`, every name is. */
static bool rewrite_pairs(const char *text, const strings *listed, struct buffer *out, struct error *err) {
    const char *delimiter = random_hex(DELIMITER_DIGITS);
    pairs all = {0};
    strings withheld = {0};
    if (!delimiter) return error_set(err, errno, "make a delimiter");
    if (!parse_pairs(text, &all, err)) return false;
    EACH (pair, &all) {
        if (listed && !strings_contain(listed, pair->name))
            PUSH(&withheld, pair->name);
        else
            buffer_printf(out, "%s<<%s\n%s\n%s\n", pair->name, delimiter, pair->value, delimiter);
    }
    name_withheld("GITHUB_ENV", &withheld, "export-env");
    return true;
}

static bool rewrite_outputs(const char *text, struct buffer *out, struct error *err) {
    return rewrite_pairs(text, NULL, out, err);
}

static bool rewrite_variables(const char *text, struct buffer *out, struct error *err) {
    const strings listed = listed_in("AASM_EXPORT_ENV");
    return rewrite_pairs(text, &listed, out, err);
}

static bool rewrite_directories(const char *text, struct buffer *out, struct error *err) {
    char workdir[PATH_MAX];
    strings listed = listed_in("AASM_EXPORT_PATH"), withheld = {0};
    const strings lines = lines_of(text);
    if (!getcwd(workdir, sizeof workdir)) return error_set(err, errno, "find the working directory");
    EACH (directory, &listed) *directory = **directory ? path_join(workdir, *directory) : "";
    EACH (line, &lines) {
        const char *directory = path_join(workdir, *line);
        if (strings_contain(&listed, directory))
            buffer_printf(out, "%s\n", directory);
        else
            PUSH(&withheld, *line);
    }
    name_withheld("GITHUB_PATH", &withheld, "export-path");
    return true;
}

/* The runner drops the whole summary if it is too large, and aasm's part is in it already. */
static bool rewrite_summary(const char *text, struct buffer *out, struct error *err) {
    const char *runners = getenv("GITHUB_STEP_SUMMARY");
    struct stat ours = {0};
    if (runners && stat(runners, &ours) == 0 && (size_t)ours.st_size + strlen(text) >= MAX_FILE_BYTES)
        return error_set(err, 0, "with aasm's summary it is larger than 1 MiB; shorten it");
    if (*text) buffer_printf(out, "\n%s", text);
    return true;
}

/* The job may have put a link or a FIFO in its place. */
static const char *read_own(const char *path, struct error *err) {
    struct buffer content = {0};
    struct stat status;
    SCOPED_FD fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT) return "";
    const char *text = NULL, *problem = NOT_UTF8;
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        problem = "it is no longer a readable, regular file; only append to it";
    else if (!fd_read_all(fd, MAX_FILE_BYTES, &content))
        problem = errno == EFBIG ? "it is larger than 1 MiB; shorten it" : strerror(errno);
    else
        text = text_from_utf8(buffer_text(&content), content.length);
    if (!text) error_set(err, 0, "%s", problem);
    return text;
}

static bool append(const char *path, const struct buffer *text, struct error *err) {
    SCOPED_FD fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, DEFFILEMODE);
    return (fd >= 0 && fd_write_all(fd, text->data, text->length)) || error_set(err, errno, "write %s", path);
}

bool file_commands_pass_on(const char *directory) {
    static const struct {
        const char *variable;
        bool (*rewrite)(const char *text, struct buffer *out, struct error *err);
    } commands[] = {{"GITHUB_OUTPUT", rewrite_outputs},
                    {"GITHUB_ENV", rewrite_variables},
                    {"GITHUB_PATH", rewrite_directories},
                    {"GITHUB_STEP_SUMMARY", rewrite_summary}};
    bool all_passed = true;
    for (size_t i = 0; i < COUNT(commands); i++) {
        const char *variable = commands[i].variable, *runners = getenv(variable);
        struct buffer out = {0};
        struct error err;
        if (!runners || !*runners) continue;
        const char *text = read_own(text_format("%s/%s", directory, variable), &err);
        if (text && commands[i].rewrite(text, &out, &err) && append(runners, &out, &err)) continue;
        log_line("error: $%s: %s", variable, text_printable(err.text));
        all_passed = false;
    }
    return all_passed;
}
