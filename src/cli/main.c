/* Reads the command line. */
#include "cli/command.h"

#include <getopt.h>

/* getopt_long returns an option's letter, or for its long form this plus its index. */
enum { FIRST_LONG_ID = 256 };

/* A command's options in the form that getopt_long takes. */
struct grammar {
    char letters[3 + 2 * MOST_OPTIONS];
    struct option words[MOST_OPTIONS + 1];
};

static struct grammar grammar_of(const struct command *command) {
    struct grammar grammar = {0};
    /* With "+", options end at the program's name. */
    char *letter = stpcpy(grammar.letters, command->takes_program ? "+:" : ":");
    for (int i = 0; i < MOST_OPTIONS && command->options[i].name; i++) {
        const struct command_option *option = &command->options[i];
        grammar.words[i] =
            (struct option){option->name, option->value ? required_argument : no_argument, NULL, FIRST_LONG_ID + i};
        if (option->letter) {
            *letter++ = option->letter;
            letter = stpcpy(letter, option->value ? ":" : "");
        }
    }
    return grammar;
}

static ferry_status take_option(const struct command *command, int id, const char *word, struct arguments *arguments,
                                ferry_error *err) {
    /* Otherwise `--json -- ./app` would write a file of that name. */
    if (optarg && !strcmp(optarg, "--"))
        return fy_fail(err, FERRY_INVALID, "the option before -- needs a value");
    for (int i = 0; i < MOST_OPTIONS; i++) {
        const struct command_option *option = &command->options[i];
        void *field = (char *)arguments + option->field;
        if (id != FIRST_LONG_ID + i && id != option->letter)
            continue;
        if (option->parse)
            return option->parse(optarg, arguments, err);
        if (option->value)
            *(const char **)field = optarg;
        else
            *(bool *)field = true;
        return FERRY_OK;
    }
    if (id == ':')
        return fy_fail(err, FERRY_INVALID, "%.64s needs a value", word);
    if (optopt > 0 && optopt < FIRST_LONG_ID)
        return fy_fail(err, FERRY_INVALID, "unknown option -%c", optopt);
    return fy_fail(err, FERRY_INVALID, "unknown option %.64s", word);
}

static int run_command(const struct command *command, int count, char **words) {
    const struct grammar grammar = grammar_of(command);
    struct arguments arguments = {0};
    ferry_error err;
    ferry_status status = FERRY_OK;
    for (int id; status == FERRY_OK && (id = getopt_long(count, words, grammar.letters, grammar.words, NULL)) != -1;) {
        status = take_option(command, id, words[optind - 1], &arguments, &err);
        if (arguments.wants_help) {
            print_help(command);
            return EXIT_SUCCESS;
        }
    }
    if (command->takes_program)
        arguments.program = optind < count ? words + optind : NULL;
    else if (status == FERRY_OK && optind < count)
        status = fy_fail(&err, FERRY_INVALID, "unexpected argument \"%.64s\"; a value with a space needs quotes",
                         words[optind]);
    /* So that a write past the limit fails with a message. Not with a program, which would inherit it. */
    if (!arguments.program)
        fy_ignore_file_size_signal();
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
        complain("cannot write the output: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    return status;
}
