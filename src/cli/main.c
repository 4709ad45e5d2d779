/* Reads the command line. */
#include "cli/command.h"
#include "cli/output.h"
#include "core/text.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum option_id {
    HELP = 'h',
    DEVICE = 'd',
    QUIET = 'q',
    JSON = 256,
    MAX_SIZE,
    NO_SAVE,
    QUICK,
    SIZE,
    SCENARIO,
    FORCE,
    JSON_FILE,
    HTML,
    TIMELINE,
    SAVE,
    LOAD,
    FAIL_ON,
    NO_HASH,
    NO_PRELOAD
};

#define COMMON_OPTIONS                   \
    {"help", no_argument, NULL, HELP}, { \
        "json", no_argument, NULL, JSON  \
    }
#define DEVICE_OPTION \
    { "device", required_argument, NULL, DEVICE }

static const char overview[] =
    "clferry moves data between programs and OpenCL kernels as fast as the hardware allows.\n"
    "\n"
    "Usage: clferry COMMAND [OPTION...]\n"
    "\n"
    "Commands:\n"
    "  devices    list the OpenCL devices\n"
    "  probe      find what is fast on a device, and save that for the library\n"
    "  bench      time the library against plain OpenCL and the hardware's limit\n"
    "  run        make an unmodified program's transfers faster\n"
    "  doctor     tell where an unmodified program's time goes, what is wrong, and the fix\n"
    "\n"
    "Options:\n"
    "  -h, --help     this text; after a command, that command's\n"
    "      --version  the release\n"
    "\n"
    "Examples:\n"
    "  clferry probe                       is zero-copy real here, and which flags are best?\n"
    "  clferry probe --device nvidia --json\n"
    "  clferry bench --quick --size 64M\n"
    "  clferry doctor -- ./old_app input.dat\n"
    "  clferry run -- ./old_app input.dat\n"
    "\n"
    "Exit status: 0 on success, 1 on failure, 2 on wrong usage.\n";

static const struct command {
    const char *name;
    int (*run)(const struct arguments *arguments);
    const char *short_options; /* a leading + is for commands that take a program */
    struct option options[10];
    const char *help;
} commands[] = {
    {"devices",
     run_devices,
     ":h",
     {COMMON_OPTIONS},
     "Usage: clferry devices [--json]\n"
     "\n"
     "Lists the OpenCL devices, and marks the one that the library opens by default.\n"
     "\n"
     "Example:\n"
     "  CLFERRY_DEVICE=cpu clferry devices\n"},
    {"probe",
     run_probe,
     ":hd:",
     {COMMON_OPTIONS,
      DEVICE_OPTION,
      {"max-size", required_argument, NULL, MAX_SIZE},
      {"html", required_argument, NULL, HTML},
      {"no-save", no_argument, NULL, NO_SAVE}},
     "Usage: clferry probe [--device D] [--max-size SIZE] [--no-save] [--json] [--html FILE]\n"
     "\n"
     "Measures every way of getting data to a kernel, in about 10 s a device, and saves a\n"
     "profile that the library then uses.\n"
     "\n"
     "  -d, --device D       an index, gpu, cpu or part of a name; default: CLFERRY_DEVICE, else all\n"
     "      --max-size SIZE  measure no size above this (default 64M, at least 1M)\n"
     "      --no-save        leave the saved profile as it is\n"
     "      --json           print JSON\n"
     "      --html FILE      also write a page with the bandwidth curves\n"
     "\n"
     "Examples:\n"
     "  clferry probe --device 0\n"
     "  clferry probe --device mali --max-size \"8 MiB\" --json\n"},
    {"bench",
     run_bench,
     ":hd:",
     {COMMON_OPTIONS,
      DEVICE_OPTION,
      {"quick", no_argument, NULL, QUICK},
      {"size", required_argument, NULL, SIZE},
      {"scenario", required_argument, NULL, SCENARIO}},
     "Usage: clferry bench [--device D] [--quick] [--size SIZE]... [--scenario NAME]... [--json]\n"
     "\n"
     "Times plain OpenCL, clferry and the hardware's limit in one run, and checks every result.\n"
     "\n"
     "  -d, --device D       an index, gpu, cpu or part of a name; default: CLFERRY_DEVICE, else the best\n"
     "      --quick          fewer repeats\n"
     "      --size SIZE      a multiple of 4K; default: 4K, 64K, 1M, 8M and 256M\n"
     "      --scenario NAME  write, read, buffer, buffer-adopted, buffer-create, handover,\n"
     "                       handover-adopted, call, call-alloc, pipeline or simulation; default: all\n"
     "      --json           print JSON\n"
     "\n"
     "Examples:\n"
     "  clferry bench --quick\n"
     "  clferry bench --device gpu --scenario write --scenario read --size 64M\n"},
    {"run",
     run_program,
     "+:hq",
     {{"help", no_argument, NULL, HELP},
      {"force", no_argument, NULL, FORCE},
      {"no-preload", no_argument, NULL, NO_PRELOAD},
      {"quiet", no_argument, NULL, QUIET},
      {"stats", required_argument, NULL, JSON_FILE}},
     "Usage: clferry run [OPTION...] -- PROGRAM [ARGUMENT...]\n"
     "\n"
     "Runs the program and its children with faster OpenCL transfers. Its streams, signals and exit\n"
     "status are its own. At the end, one line on standard error says what was accelerated.\n"
     "\n"
     "      --force       take the fast path wherever it is legal, even where it is slower; for tests\n"
     "      --no-preload  attach as a loader layer only, and leave LD_PRELOAD alone\n"
     "  -q, --quiet       leave that line out\n"
     "      --stats FILE  write the counts as JSON, with the reasons why calls were left alone\n"
     "\n"
     "Examples:\n"
     "  clferry run -- ./old_app input.dat\n"
     "  clferry run --stats stats.json -- mpirun -n 4 python3 solve.py\n"},
    {"doctor",
     run_doctor,
     "+:h",
     {{"help", no_argument, NULL, HELP},
      {"json", required_argument, NULL, JSON_FILE},
      {"html", required_argument, NULL, HTML},
      {"timeline", required_argument, NULL, TIMELINE},
      {"save", required_argument, NULL, SAVE},
      {"load", required_argument, NULL, LOAD},
      {"fail-on", required_argument, NULL, FAIL_ON},
      {"no-preload", no_argument, NULL, NO_PRELOAD},
      {"no-hash", no_argument, NULL, NO_HASH}},
     "Usage: clferry doctor [OPTION...] -- PROGRAM [ARGUMENT...]\n"
     "       clferry doctor [OPTION...] --load FILE\n"
     "\n"
     "Records the OpenCL calls of the program and its children. Then it reports on standard error where\n"
     "the time went, what is wrong, and the fix. Compile the program with -g to get lines of source.\n"
     "\n"
     "      --json FILE      write the report as JSON\n"
     "      --html FILE      write it as one page, with a timeline\n"
     "      --timeline FILE  write the timeline as Chrome trace JSON, for Perfetto\n"
     "      --save FILE      keep the trace\n"
     "      --load FILE      report on a trace that was kept\n"
     "      --fail-on KIND   exit with 1 on any finding of this kind or worse: error or waste\n"
     "      --no-preload     attach as a loader layer only, and leave LD_PRELOAD alone\n"
     "      --no-hash        do not look at the program's data; quicker, but four rules need it\n"
     "\n"
     "Examples:\n"
     "  clferry doctor -- ./old_app input.dat\n"
     "  clferry doctor --html report.html --fail-on error -- python3 test.py\n"},
};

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

static ferry_status set_fail_on(struct arguments *arguments, const char *text, ferry_error *err) {
    arguments->fails_on_error = !strcasecmp(text, "error");
    arguments->fails_on_waste = !strcasecmp(text, "waste");
    if (!arguments->fails_on_error && !arguments->fails_on_waste)
        return fy_fail(err, FERRY_INVALID, "--fail-on takes error or waste, not \"%.64s\"", text);
    return FERRY_OK;
}

static ferry_status take_option(int id, const char *word, struct arguments *arguments, ferry_error *err) {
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
    case SIZE:
        return add_size(&arguments->plan, optarg, err);
    case SCENARIO:
        return add_scenario(&arguments->plan, optarg, err);
    case ':':
        return fy_fail(err, FERRY_INVALID, "%.64s needs a value", word);
    default:
        if (optopt > 0 && optopt < JSON)
            return fy_fail(err, FERRY_INVALID, "unknown option -%c", optopt);
        return fy_fail(err, FERRY_INVALID, "unknown option %.64s", word);
    }
}

static int run_command(const struct command *command, int count, char **words) {
    struct arguments arguments = {0};
    ferry_error err;
    ferry_status status = FERRY_OK;
    for (int id; status == FERRY_OK &&
                 (id = getopt_long(count, words, command->short_options, command->options, NULL)) != -1;) {
        if (id == HELP) {
            fputs(command->help, stdout);
            return EXIT_SUCCESS;
        }
        status = take_option(id, words[optind - 1], &arguments, &err);
    }
    if (command->short_options[0] == '+')
        arguments.program = optind < count ? words + optind : NULL;
    else if (status == FERRY_OK && optind < count)
        status = fy_fail(&err, FERRY_INVALID, "unexpected argument \"%.64s\"; a value with a space needs quotes",
                         words[optind]);
    if (status == FERRY_OK)
        return command->run(&arguments);
    complain("%s (see clferry %s --help)", err.text, command->name);
    return EXIT_USAGE;
}

static int dispatch(int count, char **words) {
    if (count < 2) {
        fputs(overview, stderr);
        return EXIT_USAGE;
    }
    const char *first = words[1];
    bool wants_help = !strcmp(first, "--help") || !strcmp(first, "-h") || !strcmp(first, "help");
    for (const struct command *command = commands; command < commands + FY_COUNT(commands); command++) {
        if (!strcmp(first, command->name))
            return run_command(command, count - 1, words + 1);
        if (wants_help && count > 2 && !strcmp(words[2], command->name)) {
            fputs(command->help, stdout);
            return EXIT_SUCCESS;
        }
    }
    if (wants_help) {
        fputs(overview, stdout);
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
