#include "cli/command.h"

/* The first layer is nearest the driver, so the user's own see the program's calls as they are. */
static bool add_layer(const char *folder, const char *layer) {
    const char *others = fy_getenv("OPENCL_LAYERS");
    const char *outer = fy_getenv(FY_LAYERS_VARIABLE);
    size_t length = outer ? strcspn(outer, FY_LIST_SEPARATOR) : 0;
    /* Under another `clferry run` or `doctor`, our layer replaces that one's. */
    if (length && others && !strncmp(others, outer, length))
        others += length + (others[length] == *FY_LIST_SEPARATOR);
    char path[2 * FY_PATH_BYTES];
    snprintf(path, sizeof path, "%s" FY_PATH_SEPARATOR "%s", folder, layer);
    return fy_setenv_list("OPENCL_LAYERS", path, others) && fy_setenv(FY_LAYERS_VARIABLE, fy_getenv("OPENCL_LAYERS"));
}

bool attach_layer(const char *layer, const struct arguments *arguments) {
    struct fy_settings settings;
    ferry_error err;
    char folder[FY_PATH_BYTES];
    if (fy_settings_read(&(struct ferry_open_params){0}, &settings, &err) != FERRY_OK) {
        complain("%s", err.text);
        return false;
    }
    if (!prepare_layer(layer, arguments, folder))
        return false;
    if (add_layer(folder, layer))
        return true;
    complain("cannot set the environment: %s", strerror(errno));
    return false;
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
    if (child.signal && !child.exit_code)
        return fy_die_of_signal(child.signal);
    return child.exit_code || has_command_succeeded ? child.exit_code : EXIT_FAILURE;
}
