#include "cli/usage.h"

#include "cli/report/output.h"

#include <string.h>

enum { HELP_COLUMN = 25 };

#define HELP_OPTION \
    { HELP, "help", NULL, "this text" }
#define JSON_OPTION \
    { JSON, "json", NULL, "print JSON" }
#define DEVICE_OPTION(otherwise) \
    { DEVICE, "device", "D", "an index, gpu, cpu or part of a name; default: CLFERRY_DEVICE, else " otherwise }
#define NO_PRELOAD_OPTION \
    { NO_PRELOAD, "no-preload", NULL, "attach as a loader layer only, and leave LD_PRELOAD alone" }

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
                 {MAX_SIZE, "max-size", "SIZE", "measure no size above this (default 64M, at least 1M)"},
                 {NO_SAVE, "no-save", NULL, "leave the saved profile as it is"},
                 JSON_OPTION,
                 {HTML, "html", "FILE", "also write a page with the bandwidth curves"},
                 HELP_OPTION},
     .examples = "  clferry probe --device 0\n"
                 "  clferry probe --device mali --max-size \"8 MiB\" --json\n"},
    {.name = "bench",
     .summary = "time the library against plain OpenCL and the hardware's limit",
     .run = run_bench,
     .about = "Times plain OpenCL, clferry and the hardware's limit in one run, and checks every result.",
     .options = {DEVICE_OPTION("the best"),
                 {QUICK, "quick", NULL, "fewer repeats"},
                 {SIZE, "size", "SIZE", "a multiple of 4K; may be repeated; default: 4K, 64K, 1M, 8M and 256M"},
                 {SCENARIO, "scenario", "NAME", "one of those below; may be repeated; default: all"},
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
     .options = {{QUIET, "quiet", NULL, "leave that line out"},
                 {JSON_FILE, "stats", "FILE", "write the counts as JSON, with the reasons why calls were left alone"},
                 {FORCE, "force", NULL, "take the fast path wherever it is legal, even where it is slower; for tests"},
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
     .options = {{JSON_FILE, "json", "FILE", "write the report as JSON"},
                 {HTML, "html", "FILE", "write it as one page, with a timeline"},
                 {TIMELINE, "timeline", "FILE", "write the timeline as Chrome trace JSON, for Perfetto"},
                 {SAVE, "save", "FILE", "keep the trace"},
                 {LOAD, "load", "FILE", "report on a trace that was kept, in place of a program"},
                 {FAIL_ON, "fail-on", "KIND", "exit with 1 on any finding of this kind or worse: error or waste"},
                 {MAX_TRACE, "max-trace", "SIZE", "stop recording at this size; by default 1/16 of the memory"},
                 {NO_HASH, "no-hash", NULL, "do not look at the program's data; quicker, but four rules need it"},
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
    int column = option->id < FIRST_WITHOUT_LETTER ? printf("  -%c, ", option->id) : printf("      ");
    column += printf("--%s %s", option->name, option->value ? option->value : "");
    printf("%*s", HELP_COLUMN - column, "");
    print_wrapped(HELP_COLUMN, option->help);
}

static void print_scenarios(void) {
    puts("\nScenarios:");
    for (size_t i = 0; fy_scenario_name(i); i++)
        printf("  %s\n", fy_scenario_name(i));
}

void print_help(const struct command *command) {
    printf("Usage: clferry %s [OPTION...]%s\n\n", command->name,
           command->takes_program ? " -- PROGRAM [ARGUMENT...]" : "");
    print_wrapped(0, command->about);
    puts("\nOptions:");
    for (size_t i = 0; i < MOST_OPTIONS && command->options[i].name; i++)
        print_option(&command->options[i]);
    if (command->run == run_bench)
        print_scenarios();
    printf("\nExamples:\n%s", command->examples);
}
