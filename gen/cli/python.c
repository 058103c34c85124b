#include "cli/python.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/progress.h"

enum {
    POLL_MILLISECONDS = 200,
    CANNOT_EXECUTE = 127
};

void fpg_pass_to_python(fpg_python_call *call, const char *format, ...) {
    char **words = (char **)realloc((void *)call->words, (call->count + 2) * sizeof *words);
    if (!words) {
        call->is_out_of_memory = true;
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    const bool is_made = vasprintf(&words[call->count], format, arguments) >= 0;
    va_end(arguments);
    call->words = words;
    call->count += is_made;
    call->words[call->count] = NULL;
    call->is_out_of_memory |= !is_made;
}

// -P keeps the working folder, which may be a downloaded model, out of Python's module path.
fpg_python_call fpg_begin_python_call(const char *task) {
    const char *python = getenv("FPGEN_PYTHON");
    const char *const words[] = {python && *python ? python : "python3", "-P", "-m",
                                 "fpgen._command", task};
    fpg_python_call call = {0};
    for (size_t i = 0; i < FPG_COUNT(words); i++) {
        fpg_pass_to_python(&call, "%s", words[i]);
    }
    return call;
}

void fpg_pass_option(fpg_python_call *call, const fpg_arguments *a, const fpg_option *option) {
    for (const fpg_given_option *o = a->options; o < a->options + a->option_count; o++) {
        if (o->option == option) {
            fpg_pass_to_python(call, "--%s=%s", option->name, o->value);
        }
    }
}

// The child dies with us, so that even after `kill -9` it writes no more.
static pid_t start_child(char *const *words, int output) {
    const pid_t parent = getpid();
    const pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() == parent && dup2(output, STDOUT_FILENO) >= 0) {
            execvp(words[0], words);
        }
        _exit(CANNOT_EXECUTE);
    }
    return child;
}

// Returns false if a signal came before the child had anything to say.
static bool await_reply(int input) {
    struct pollfd reply = {.fd = input, .events = POLLIN};
    while (poll(&reply, 1, POLL_MILLISECONDS) <= 0) {
        if (fpg_is_interrupted()) {
            return false;
        }
    }
    return true;
}

static void explain_silence(const char *python, int status) {
    if (WIFSIGNALED(status)) {
        fpg_failure("%s ended with the signal \"%s\"%s", python, strsignal(WTERMSIG(status)),
                    WTERMSIG(status) == SIGKILL ? ", perhaps for lack of memory" : "");
    } else {
        fpg_failure("this verb runs in fpgen's Python package, which `%s` could not run. Use the "
                    "fpgen that `pip install '.[transformers]'` installs, or name that Python in "
                    "FPGEN_PYTHON",
                    python);
    }
}

static json_t *run_child(char *const *words, const int ends[2]) {
    const pid_t child = start_child(words, ends[1]);
    const int cause = errno;
    close(ends[1]);
    if (child < 0) {
        fpg_failure("cannot start Python: %s", strerror(cause));
        return NULL;
    }
    json_t *reply = NULL;
    if (await_reply(ends[0])) {
        reply = json_loadfd(ends[0], 0, NULL);
    } else {
        kill(child, SIGKILL);
    }
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    const char *error = json_string_value(json_object_get(reply, "error"));
    if (error) {
        fpg_failure("%s", error);
        json_decref(reply);
        return NULL;
    }
    if (!reply && !fpg_is_interrupted()) {
        explain_silence(words[0], status);
    }
    return reply;
}

json_t *fpg_run_python(fpg_python_call *call) {
    int ends[2];
    json_t *reply = NULL;
    if (call->is_out_of_memory || pipe2(ends, O_CLOEXEC) != 0) {
        fpg_failure("cannot start Python: %s", strerror(call->is_out_of_memory ? ENOMEM : errno));
    } else {
        reply = run_child(call->words, ends);
        close(ends[0]);
    }
    fpg_free_python_call(call);
    return reply;
}

void fpg_free_python_call(fpg_python_call *call) {
    for (size_t i = 0; i < call->count; i++) {
        free(call->words[i]);
    }
    free((void *)call->words);
}
