/* Reads the command line. */
#include "cli/command.h"

#include <getopt.h>

/* getopt_long returns an option's letter, or for its long form this plus its index. */
enum { FIRST_LONG_ID = 256 };

enum { EXIT_USAGE = 2 };

/* Puts a command's options in the two forms that getopt_long takes. */
static void list_options(const struct command *command, char *letters, struct option *long_options) {
    /* With "+", options end at the program's name. */
    letters = stpcpy(letters, command->takes_program ? "+:" : ":");
    for (int i = 0; i < MOST_OPTIONS && command->options[i].name; i++) {
        const struct command_option *option = &command->options[i];
        long_options[i] =
            (struct option){option->name, option->value ? required_argument : no_argument, NULL, FIRST_LONG_ID + i};
        if (option->letter)
            letters += sprintf(letters, "%c%s", option->letter, option->value ? ":" : "");
    }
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

static ferry_status check_program(const struct arguments *arguments, ferry_error *err) {
    if (!arguments->load_path && !arguments->program)
        return fy_fail(err, FERRY_INVALID, "no program is given");
    if (arguments->load_path &&
        (arguments->program || arguments->save_path || arguments->skips_hashing || arguments->max_trace))
        return fy_fail(err, FERRY_INVALID, "--load takes no program, --save, --max-trace or --no-hash");
    return FERRY_OK;
}

static int run_command(const struct command *command, int count, char **words) {
    char letters[3 + 2 * MOST_OPTIONS];
    struct option long_options[MOST_OPTIONS + 1] = {0};
    list_options(command, letters, long_options);
    struct arguments arguments = {0};
    ferry_error err;
    ferry_status status = FERRY_OK;
    for (int id; status == FERRY_OK && (id = getopt_long(count, words, letters, long_options, NULL)) != -1;) {
        status = take_option(command, id, words[optind - 1], &arguments, &err);
        if (arguments.wants_help) {
            print_help(command);
            return EXIT_SUCCESS;
        }
    }
    arguments.program = command->takes_program && optind < count ? words + optind : NULL;
    if (status == FERRY_OK && command->takes_program)
        status = check_program(&arguments, &err);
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
