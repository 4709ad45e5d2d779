#include "cli/command.h"
#include "trace/logs.h"

#include <strings.h>

enum { HELP_COLUMN = 25 };

static ferry_status set_device(char *text, struct arguments *arguments, ferry_error *err) {
    arguments->device = fy_trim(text);
    return *arguments->device ? FERRY_OK : fy_fail(err, FERRY_INVALID, "--device needs a value");
}

static ferry_status add_size(char *text, struct arguments *arguments, ferry_error *err) {
    size_t bytes;
    FY_TRY(fy_parse_size(text, &bytes, err));
    if (!bytes || bytes % FY_SIZE_STEP)
        return fy_fail(err, FERRY_INVALID, "%.64s is not a positive multiple of %s", text,
                       fy_format_size(FY_SIZE_STEP).text);
    if (arguments->plan.size_count == FY_MOST_BENCH_SIZES)
        return fy_fail(err, FERRY_INVALID, "a run takes at most %d sizes", FY_MOST_BENCH_SIZES);
    arguments->plan.sizes[arguments->plan.size_count++] = bytes;
    return FERRY_OK;
}

static ferry_status add_scenario(char *text, struct arguments *arguments, ferry_error *err) {
    for (size_t i = 0; fy_scenario_name(i); i++)
        if (!strcasecmp(fy_trim(text), fy_scenario_name(i))) {
            arguments->plan.scenarios |= 1U << i;
            return FERRY_OK;
        }
    return fy_fail(err, FERRY_INVALID, "there is no scenario \"%.64s\"", text);
}

static ferry_status set_max_size(char *text, struct arguments *arguments, ferry_error *err) {
    FY_TRY(fy_parse_size(text, &arguments->max_size, err));
    if (arguments->max_size < FY_PROBE_SMALLEST_TOP_BYTES)
        return fy_fail(err, FERRY_INVALID, "--max-size must be at least %s, or copies would not show",
                       fy_format_size(FY_PROBE_SMALLEST_TOP_BYTES).text);
    return FERRY_OK;
}

static ferry_status set_max_trace(char *text, struct arguments *arguments, ferry_error *err) {
    FY_TRY(fy_parse_size(text, &arguments->max_trace, err));
    if (arguments->max_trace < MiB || arguments->max_trace > FY_MOST_LOG_BYTES)
        return fy_fail(err, FERRY_INVALID, "--max-trace must be from 1 MiB to %s",
                       fy_format_size(FY_MOST_LOG_BYTES).text);
    return FERRY_OK;
}

static ferry_status set_fail_on(char *text, struct arguments *arguments, ferry_error *err) {
    text = fy_trim(text);
    arguments->fails_on_error = !strcasecmp(text, "error");
    arguments->fails_on_waste = !strcasecmp(text, "waste");
    if (!arguments->fails_on_error && !arguments->fails_on_waste)
        return fy_fail(err, FERRY_INVALID, "--fail-on takes error or waste, not \"%.64s\"", text);
    return FERRY_OK;
}

#define FIELD(name) .field = offsetof(struct arguments, name)
#define HELP_OPTION \
    { "help", NULL, "this text", FIELD(wants_help), .letter = 'h' }
#define JSON_OPTION \
    { "json", NULL, "print JSON", FIELD(json) }
#define DEVICE_OPTION(otherwise)                                                                         \
    {                                                                                                    \
        "device", "D", "an index, gpu, cpu or part of a name; default: CLFERRY_DEVICE, else " otherwise, \
            .parse = set_device, .letter = 'd'                                                           \
    }
#define NO_PRELOAD_OPTION \
    { "no-preload", NULL, "attach as a loader layer only, and leave LD_PRELOAD alone", FIELD(skips_preload) }

static const struct command commands[] = {
    {.name = "devices",
     .summary = "list the OpenCL devices",
     .run = run_devices,
     .about = "Lists the OpenCL devices, and marks the one that the library opens by default.",
     .options = {JSON_OPTION, HELP_OPTION},
     .examples = "  CLFERRY_DEVICE=cpu clferry devices\n"},
    {.name = "probe",
     .summary = "find what is fast on a device, and save that for the library",
     .run = run_probe,
     .about = "Measures every way of getting data to a kernel, in about 15 s a device, and saves a profile that the "
              "library then uses.",
     .options = {DEVICE_OPTION("all"),
                 {"max-size", "SIZE", "measure no size above this (default 64M, at least 1M)", .parse = set_max_size},
                 {"no-save", NULL, "leave the saved profile as it is", FIELD(no_save)},
                 JSON_OPTION,
                 {"html", "FILE", "also write a page with the bandwidth curves", FIELD(html_path)},
                 HELP_OPTION},
     .examples = "  clferry probe --device 0\n"
                 "  clferry probe --device mali --max-size \"8 MiB\" --json\n"},
    {.name = "bench",
     .summary = "time the library against plain OpenCL and the hardware's limit",
     .run = run_bench,
     .about = "Times plain OpenCL, clferry and the hardware's limit in one run, and checks every result.",
     .options = {DEVICE_OPTION("the best"),
                 {"quick", NULL, "fewer repeats", FIELD(plan.is_quick)},
                 {"size", "SIZE", "a multiple of 4K; may be repeated; default: 4K, 64K, 1M, 8M and 256M",
                  .parse = add_size},
                 {"scenario", "NAME", "one of those below; may be repeated; default: all", .parse = add_scenario},
                 JSON_OPTION,
                 HELP_OPTION},
     .examples = "  clferry bench --quick\n"
                 "  clferry bench --device gpu --scenario write --scenario read --size 64M\n"},
    {.name = "run",
     .summary = "make an unmodified program's transfers faster",
     .run = run_program,
     .takes_program = true,
     .about = "Runs the program and its children with faster OpenCL transfers. Its streams, signals and exit status "
              "are its own. At the end, one line on standard error says what was accelerated.",
     .options = {{"quiet", NULL, "leave that line out", FIELD(is_quiet), .letter = 'q'},
                 {"stats", "FILE", "write the counts as JSON, with the reasons why calls were left alone",
                  FIELD(json_path)},
                 {"force", NULL, "take the fast path wherever it is legal, even where it is slower; for tests",
                  FIELD(is_forced)},
                 NO_PRELOAD_OPTION,
                 HELP_OPTION},
     .examples = "  clferry run -- ./old_app input.dat\n"
                 "  clferry run --stats stats.json -- mpirun -n 4 python3 solve.py\n"},
    {.name = "doctor",
     .summary = "tell where an unmodified program's time goes, what is wrong, and the fix",
     .run = run_doctor,
     .takes_program = true,
     .about = "Records the OpenCL calls of the program and its children. Then it reports on standard error where the "
              "time went, what is wrong, and the fix. Compile the program with -g to get lines of source.",
     .options =
         {{"json", "FILE", "write the report as JSON", FIELD(json_path)},
          {"html", "FILE", "write it as one page, with a timeline", FIELD(html_path)},
          {"timeline", "FILE", "write the timeline as Chrome trace JSON, for Perfetto", FIELD(timeline_path)},
          {"save", "FILE", "keep the trace", FIELD(save_path)},
          {"load", "FILE", "report on a trace that was kept, in place of a program", FIELD(load_path)},
          {"fail-on", "KIND", "exit with 1 on any finding of this kind or worse: error or waste", .parse = set_fail_on},
          {"max-trace", "SIZE", "stop recording at this size; by default 1/16 of the memory", .parse = set_max_trace},
          {"no-hash", NULL, "do not look at the program's data; quicker, but four rules need it", FIELD(skips_hashing)},
          NO_PRELOAD_OPTION,
          HELP_OPTION},
     .examples = "  clferry doctor -- ./old_app input.dat\n"
                 "  clferry doctor --html report.html --fail-on error -- python3 test.py\n"
                 "  clferry doctor --load old_app.trace --json report.json\n"},
};

const struct command *find_command(const char *name) {
    for (size_t i = 0; i < FY_COUNT(commands); i++)
        if (!strcmp(name, commands[i].name))
            return &commands[i];
    return NULL;
}

void print_overview(FILE *stream) {
    fputs("clferry moves data between programs and OpenCL kernels as fast as the hardware allows.\n"
          "\n"
          "Usage: clferry COMMAND [OPTION...]\n"
          "\n"
          "Commands:\n",
          stream);
    for (size_t i = 0; i < FY_COUNT(commands); i++)
        fprintf(stream, "  %-11s%s\n", commands[i].name, commands[i].summary);
    fputs("\n"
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
          "Exit status: 0 on success, 1 on failure, 2 on wrong usage.\n",
          stream);
}

static void print_option(const struct command_option *option) {
    int column = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
    column += printf("--%s %s", option->name, option->value ? option->value : "");
    printf("%*s", HELP_COLUMN - column, "");
    write_wrapped(stdout, HELP_COLUMN, option->help);
}

static void print_scenarios(void) {
    puts("\nScenarios:");
    for (size_t i = 0; fy_scenario_name(i); i++)
        printf("  %s\n", fy_scenario_name(i));
}

void print_help(const struct command *command) {
    printf("Usage: clferry %s [OPTION...]%s\n\n", command->name,
           command->takes_program ? " -- PROGRAM [ARGUMENT...]" : "");
    write_wrapped(stdout, 0, command->about);
    puts("\nOptions:");
    for (size_t i = 0; i < MOST_OPTIONS && command->options[i].name; i++)
        print_option(&command->options[i]);
    if (command->run == run_bench)
        print_scenarios();
    printf("\nExamples:\n%s", command->examples);
}
