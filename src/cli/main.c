/* Reads the command line. */
#include "base/text.h"
#include "cli/report/output.h"
#include "cli/usage.h"
#include "trace/logs.h"

#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static ferry_status add_size(struct fy_bench_plan *plan, const char *text, ferry_error *err) {
    size_t bytes;
    FY_TRY(fy_parse_size(text, &bytes, err));
    if (!bytes || bytes % FY_SIZE_STEP)
        return fy_fail(err, FERRY_INVALID, "%.64s is not a positive multiple of %s", text,
                       fy_format_size(FY_SIZE_STEP).text);
    if (plan->size_count == FY_MOST_BENCH_SIZES)
        return fy_fail(err, FERRY_INVALID, "a run takes at most %d sizes", FY_MOST_BENCH_SIZES);
    plan->sizes[plan->size_count++] = bytes;
    return FERRY_OK;
}

static ferry_status add_scenario(struct fy_bench_plan *plan, char *text, ferry_error *err) {
    for (size_t i = 0; fy_scenario_name(i); i++)
        if (!strcasecmp(fy_trim(text), fy_scenario_name(i))) {
            plan->scenarios |= 1U << i;
            return FERRY_OK;
        }
    return fy_fail(err, FERRY_INVALID, "there is no scenario \"%.64s\"", text);
}

static ferry_status set_max_size(struct arguments *arguments, const char *text, ferry_error *err) {
    FY_TRY(fy_parse_size(text, &arguments->max_size, err));
    if (arguments->max_size < FY_PROBE_SMALLEST_TOP_BYTES)
        return fy_fail(err, FERRY_INVALID, "--max-size must be at least %s, or copies would not show",
                       fy_format_size(FY_PROBE_SMALLEST_TOP_BYTES).text);
    return FERRY_OK;
}

static ferry_status set_max_trace(struct arguments *arguments, const char *text, ferry_error *err) {
    FY_TRY(fy_parse_size(text, &arguments->max_trace, err));
    if (arguments->max_trace < MiB || arguments->max_trace > FY_MOST_LOG_BYTES)
        return fy_fail(err, FERRY_INVALID, "--max-trace must be from 1 MiB to %s",
                       fy_format_size(FY_MOST_LOG_BYTES).text);
    return FERRY_OK;
}

static ferry_status set_fail_on(struct arguments *arguments, const char *text, ferry_error *err) {
    arguments->fails_on_error = !strcasecmp(text, "error");
    arguments->fails_on_waste = !strcasecmp(text, "waste");
    if (!arguments->fails_on_error && !arguments->fails_on_waste)
        return fy_fail(err, FERRY_INVALID, "--fail-on takes error or waste, not \"%.64s\"", text);
    return FERRY_OK;
}

static ferry_status take_option(int id, const char *word, struct arguments *arguments, ferry_error *err) {
    /* Otherwise `--json -- ./app` would write a file of that name. */
    if (optarg && !strcmp(optarg, "--"))
        return fy_fail(err, FERRY_INVALID, "the option before -- needs a value");
    switch (id) {
    case DEVICE:
        arguments->device = fy_trim(optarg);
        return *arguments->device ? FERRY_OK : fy_fail(err, FERRY_INVALID, "--device needs a value");
    case JSON:
        arguments->json = true;
        return FERRY_OK;
    case NO_SAVE:
        arguments->no_save = true;
        return FERRY_OK;
    case QUICK:
        arguments->plan.is_quick = true;
        return FERRY_OK;
    case FORCE:
        arguments->is_forced = true;
        return FERRY_OK;
    case QUIET:
        arguments->is_quiet = true;
        return FERRY_OK;
    case JSON_FILE:
        arguments->json_path = optarg;
        return FERRY_OK;
    case HTML:
        arguments->html_path = optarg;
        return FERRY_OK;
    case TIMELINE:
        arguments->timeline_path = optarg;
        return FERRY_OK;
    case SAVE:
        arguments->save_path = optarg;
        return FERRY_OK;
    case LOAD:
        arguments->load_path = optarg;
        return FERRY_OK;
    case NO_PRELOAD:
        arguments->skips_preload = true;
        return FERRY_OK;
    case NO_HASH:
        arguments->skips_hashing = true;
        return FERRY_OK;
    case FAIL_ON:
        return set_fail_on(arguments, fy_trim(optarg), err);
    case MAX_SIZE:
        return set_max_size(arguments, optarg, err);
    case MAX_TRACE:
        return set_max_trace(arguments, optarg, err);
    case SIZE:
        return add_size(&arguments->plan, optarg, err);
    case SCENARIO:
        return add_scenario(&arguments->plan, optarg, err);
    case ':':
        return fy_fail(err, FERRY_INVALID, "%.64s needs a value", word);
    default:
        if (optopt > 0 && optopt < FIRST_WITHOUT_LETTER)
            return fy_fail(err, FERRY_INVALID, "unknown option -%c", optopt);
        return fy_fail(err, FERRY_INVALID, "unknown option %.64s", word);
    }
}

/* A command's options in the form that getopt_long takes. */
struct grammar {
    char letters[3 + 2 * MOST_OPTIONS];
    struct option words[MOST_OPTIONS + 1];
};

static struct grammar grammar_of(const struct command *command) {
    struct grammar grammar = {0};
    /* With "+", options end at the program's name. */
    char *letter = stpcpy(grammar.letters, command->takes_program ? "+:" : ":");
    for (size_t i = 0; i < MOST_OPTIONS && command->options[i].name; i++) {
        const struct command_option *option = &command->options[i];
        grammar.words[i] =
            (struct option){option->name, option->value ? required_argument : no_argument, NULL, (int)option->id};
        if (option->id < FIRST_WITHOUT_LETTER) {
            *letter++ = (char)option->id;
            letter = stpcpy(letter, option->value ? ":" : "");
        }
    }
    return grammar;
}

static int run_command(const struct command *command, int count, char **words) {
    const struct grammar grammar = grammar_of(command);
    struct arguments arguments = {0};
    ferry_error err;
    ferry_status status = FERRY_OK;
    for (int id; status == FERRY_OK && (id = getopt_long(count, words, grammar.letters, grammar.words, NULL)) != -1;) {
        if (id == HELP) {
            print_help(command);
            return EXIT_SUCCESS;
        }
        status = take_option(id, words[optind - 1], &arguments, &err);
    }
    if (command->takes_program)
        arguments.program = optind < count ? words + optind : NULL;
    else if (status == FERRY_OK && optind < count)
        status = fy_fail(&err, FERRY_INVALID, "unexpected argument \"%.64s\"; a value with a space needs quotes",
                         words[optind]);
    /* A write past the limit on a file's size is to fail with a message. A program would inherit this. */
    if (!arguments.program)
        signal(SIGXFSZ, SIG_IGN);
    if (status == FERRY_OK)
        return command->run(&arguments);
    complain("%s (see clferry %s --help)", err.text, command->name);
    return EXIT_USAGE;
}

static int dispatch(int count, char **words) {
    if (count < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    const char *first = words[1];
    const struct command *command = find_command(first);
    if (command)
        return run_command(command, count - 1, words + 1);
    if (!strcmp(first, "--help") || !strcmp(first, "-h") || !strcmp(first, "help")) {
        command = count > 2 ? find_command(words[2]) : NULL;
        if (command)
            print_help(command);
        else
            print_overview(stdout);
    } else if (!strcmp(first, "--version")) {
        printf("clferry %s\n", ferry_version());
    } else {
        complain("\"%.64s\" is no command; use devices, probe, bench, run or doctor (see clferry --help)", first);
        return EXIT_USAGE;
    }
    return EXIT_SUCCESS;
}

int main(int count, char **words) {
    int status = dispatch(count, words);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        complain("cannot write the output: %m");
        return EXIT_FAILURE;
    }
    return status;
}
