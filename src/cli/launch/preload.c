/* How a layer gets into a program on Linux. */
#include "cli/command.h"

/* The library has the option as its default, but a program's own defaults would replace that. */
static bool add_preload(const char *folder) {
    return fy_preload_in_children(folder, FY_PRELOAD_LIBRARY) &&
           fy_setenv_list("ASAN_OPTIONS", FY_ASAN_OPTION, getenv("ASAN_OPTIONS"));
}

bool prepare_layer(const char *layer, const struct arguments *arguments, char folder[FY_PATH_BYTES]) {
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
    if (arguments->skips_preload || add_preload(folder))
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
