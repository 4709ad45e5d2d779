#include "cli/launch/attach.h"

#include "cli/launch/loadable.h"
#include "cli/report/output.h"
#include "device/settings.h"
#include "layer/common/protocol.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

bool are_settings_sound(void) {
    struct fy_settings settings;
    ferry_error err;
    if (fy_settings_read(&(struct ferry_open_params){0}, &settings, &err) == FERRY_OK)
        return true;
    complain("%s", err.text);
    return false;
}

static bool holds(const char *folder, const char *name) {
    char path[FY_PATH_BYTES];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path && access(path, F_OK) == 0;
}

/* Beside the command in a build folder, and under the library folder once installed. */
static bool find_libraries(const char *layer, char folder[FY_PATH_BYTES]) {
    static const char *const places[] = {".", INSTALLED_LAYERS};
    char command[FY_PATH_BYTES] = "";
    char path[FY_PATH_BYTES];
    const char *home = realpath("/proc/self/exe", command) ? dirname(command) : ".";
    for (size_t i = 0; i < FY_COUNT(places); i++) {
        snprintf(path, sizeof path, "%s/%s", home, places[i]);
        if (realpath(path, folder) && holds(folder, layer) && holds(folder, FY_PRELOAD_LIBRARY))
            return true;
    }
    complain("%s or " FY_PRELOAD_LIBRARY " is missing from %s; install clferry again", layer, path);
    return false;
}

/* Sets a variable to two lists, of which either may be empty or NULL. All three variables here take a colon. */
static bool set_list(const char *variable, const char *head, const char *tail) {
    char *value;
    head = head ? head : "";
    tail = tail ? tail : "";
    if (asprintf(&value, "%s%s%s", head, *head && *tail ? ":" : "", tail) < 0)
        return false;
    bool is_set = setenv(variable, value, 1) == 0;
    free(value);
    return is_set;
}

/* Under another `clferry run` or `doctor`, the inner one takes over. */
static bool drop_outer_layer(void) {
    const char *outer = getenv(FY_LAYERS_VARIABLE);
    const char *layers = getenv("OPENCL_LAYERS");
    size_t length = outer ? strcspn(outer, ":") : 0;
    if (!length || !layers || strncmp(layers, outer, length) != 0)
        return true;
    return setenv("OPENCL_LAYERS", layers + length + (layers[length] == ':'), 1) == 0;
}

static bool add_layer(const char *libraries, const char *layer) {
    char path[2 * FY_PATH_BYTES];
    snprintf(path, sizeof path, "%s/%s", libraries, layer);
    /* The first layer is nearest the driver, so the user's own see the program's calls as they are. */
    return drop_outer_layer() && set_list("OPENCL_LAYERS", path, getenv("OPENCL_LAYERS")) &&
           set_list(FY_LAYERS_VARIABLE, getenv("OPENCL_LAYERS"), NULL);
}

static bool add_preload(const char *libraries) {
    char path[2 * FY_PATH_BYTES];
    /* Each child's dynamic linker expands $PLATFORM, so a 32-bit one finds a library that it can load. */
    const char *platform = (const char *)getauxval(AT_PLATFORM); /* NOLINT(performance-no-int-to-ptr) */
    snprintf(path, sizeof path, "%s/%s", libraries,
             platform && holds(libraries, platform) ? "$PLATFORM/" FY_PRELOAD_LIBRARY : FY_PRELOAD_LIBRARY);
    /* The library has the option as its default, but a program's own defaults would replace that. */
    return set_list("LD_PRELOAD", getenv("LD_PRELOAD"), path) &&
           set_list("ASAN_OPTIONS", FY_ASAN_OPTION, getenv("ASAN_OPTIONS"));
}

bool attach(const char *layer, bool preloads) {
    char libraries[FY_PATH_BYTES];
    if (!find_libraries(layer, libraries))
        return false;
    if (!make_loadable(libraries, layer)) {
        complain("the dynamic linker cannot take clferry's path, which has a space, colon or dollar sign, and neither "
                 "/tmp nor /proc can give it another: %m");
        return false;
    }
    if (add_layer(libraries, layer) && (!preloads || add_preload(libraries)))
        return true;
    complain("cannot set the environment: %m");
    return false;
}
