#include "cli/command.h"

/* The first layer is nearest the driver, so the user's own see the program's calls as they are. */
static bool add_layer(const char *folder, const char *layer) {
    const char *others = getenv("OPENCL_LAYERS");
    const char *outer = getenv(FY_LAYERS_VARIABLE);
    size_t length = outer ? strcspn(outer, FY_LIST_SEPARATOR) : 0;
    /* Under another `clferry run` or `doctor`, our layer replaces that one's. */
    if (length && others && !strncmp(others, outer, length))
        others += length + (others[length] == *FY_LIST_SEPARATOR);
    char path[2 * FY_PATH_BYTES];
    snprintf(path, sizeof path, "%s/%s", folder, layer);
    return fy_setenv_list("OPENCL_LAYERS", path, others) && fy_setenv(FY_LAYERS_VARIABLE, getenv("OPENCL_LAYERS"));
}

/* The library has the option as its default, but a program's own defaults would replace that. */
static bool add_preload(const char *folder) {
    return fy_preload_in_children(folder, FY_PRELOAD_LIBRARY) &&
           fy_setenv_list("ASAN_OPTIONS", FY_ASAN_OPTION, getenv("ASAN_OPTIONS"));
}

bool attach_layer(const char *layer, const struct arguments *arguments) {
    struct fy_settings settings;
    ferry_error err;
    char folder[FY_PATH_BYTES];
    if (fy_settings_read(&(struct ferry_open_params){0}, &settings, &err) != FERRY_OK) {
        complain("%s", err.text);
        return false;
    }
    /* Beside the command in a build folder, and under the library folder once installed. */
    if (!fy_find_libraries(".", folder, FY_PRELOAD_LIBRARY, layer) &&
        !fy_find_libraries(INSTALLED_LAYERS, folder, FY_PRELOAD_LIBRARY, layer)) {
        complain("%s or " FY_PRELOAD_LIBRARY " is missing from %s; install clferry again", layer, folder);
        return false;
    }
    if (!fy_make_loadable(folder, FY_PRELOAD_LIBRARY, layer)) {
        complain("the dynamic linker cannot take clferry's path, which has a space, colon or dollar sign, and neither "
                 "/tmp nor /proc can give it another: %m");
        return false;
    }
    if (add_layer(folder, layer) && (arguments->skips_preload || add_preload(folder)))
        return true;
    complain("cannot set the environment: %m");
    return false;
}

const char *why_unattached(const struct arguments *arguments) {
    const char *obstacle = fy_preload_obstacle(arguments->program[0]);
    if (obstacle)
        return obstacle;
    if (arguments->skips_preload)
        return "the program made no OpenCL call, or its OpenCL library takes no layers; try without --no-preload";
    return "the program made no OpenCL call on a device, or made them through a loader of its own, or in a child that "
           "is setuid, has a cleared environment, may not read clferry's libraries or may not use sockets";
}

struct fy_child launch_program(const struct arguments *arguments) {
    struct fy_child child = fy_run_program(arguments->program);
    if (child.start_error)
        complain("cannot run \"%s\": %s", arguments->program[0], strerror(child.start_error));
    return child;
}

bool has_program_run(struct fy_child child, bool has_attached) {
    return !child.start_error &&
           (has_attached || (child.exit_code != FY_EXIT_CANNOT_RUN && child.exit_code != FY_EXIT_NOT_FOUND));
}

int pass_status_on(struct fy_child child, bool has_command_succeeded) {
    if (child.signal)
        return fy_die_of_signal(child.signal);
    return child.exit_code || has_command_succeeded ? child.exit_code : EXIT_FAILURE;
}
