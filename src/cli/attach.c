#include "cli/attach.h"

#include "cli/output.h"
#include "core/settings.h"
#include "layer/attach/protocol.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool are_settings_sound(void) {
    struct fy_settings settings;
    ferry_error err;
    if (fy_settings_read(&(struct ferry_open_params){0}, &settings, &err) == FERRY_OK)
        return true;
    complain("%s", err.text);
    return false;
}

static bool holds(const char *folder, const char *name) {
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path && access(path, F_OK) == 0;
}

/* Beside the command in a build folder, and under the library folder once installed. */
static bool find_libraries(const char *layer, char folder[PATH_MAX]) {
    static const char *const places[] = {".", INSTALLED_LAYERS};
    char command[PATH_MAX] = "";
    char path[PATH_MAX];
    const char *home = realpath("/proc/self/exe", command) ? dirname(command) : ".";
    for (size_t i = 0; i < FY_COUNT(places); i++) {
        snprintf(path, sizeof path, "%s/%s", home, places[i]);
        if (realpath(path, folder) && holds(folder, layer) && holds(folder, FY_PRELOAD_LIBRARY))
            return true;
    }
    complain("%s or " FY_PRELOAD_LIBRARY " is missing from %s; install clferry again", layer, path);
    return false;
}

/* Puts an entry before those that the variable has. All four lists here take a colon. */
static bool prepend(const char *variable, const char *entry) {
    const char *old = getenv(variable);
    char *value;
    if (asprintf(&value, "%s%s%s", entry, old && *old ? ":" : "", old ? old : "") < 0)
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

static bool preload(const char *libraries, const char *name) {
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", libraries, name);
    /* LD_PRELOAD is split at spaces too. */
    return strchr(libraries, ' ') ? prepend("LD_LIBRARY_PATH", libraries) && prepend("LD_PRELOAD", name)
                                  : prepend("LD_PRELOAD", path);
}

static bool set_environment(const char *libraries, const char *layer, enum preloading preloading) {
    char path[2 * PATH_MAX];
    /* The first layer is nearest the driver, so the user's own see the program's calls as they are. */
    snprintf(path, sizeof path, "%s/%s", libraries, layer);
    const char *layers = drop_outer_layer() && prepend("OPENCL_LAYERS", path) ? getenv("OPENCL_LAYERS") : NULL;
    if (!layers || setenv(FY_LAYERS_VARIABLE, layers, 1) != 0)
        return false;
    return (preloading != PRELOAD_LAYER_TOO || preload(libraries, layer)) &&
           (preloading == PRELOAD_NOTHING || preload(libraries, FY_PRELOAD_LIBRARY)) &&
           /* GCC's sanitizer would refuse to start behind any preloaded library. */
           prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
}

bool attach(const char *layer, enum preloading preloading) {
    char libraries[PATH_MAX];
    if (!find_libraries(layer, libraries))
        return false;
    if (strchr(libraries, ':')) {
        complain("the dynamic linker cannot take a path with a colon; move clferry out of %s", libraries);
        return false;
    }
    if (set_environment(libraries, layer, preloading))
        return true;
    complain("cannot set the environment: %m");
    return false;
}
