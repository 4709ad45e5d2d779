#include "layer/preload/environment.h"

#include "layer/common/protocol.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static char layer_path[PATH_MAX] = "$ORIGIN/" FY_RUN_LIBRARY;

void fy_read_environment(void) {
    const char *layers = secure_getenv(FY_LAYERS_VARIABLE);
    size_t length = layers ? strcspn(layers, ":") : 0;
    if (!length || length >= sizeof layer_path)
        return;
    memcpy(layer_path, layers, length);
    layer_path[length] = '\0';
}

/* ocl-icd cuts OPENCL_LAYERS short in each process that uses it, and so for the children. This allocates, so it waits
 * for the constructors of the program's libraries. */
__attribute__((constructor)) static void restore_layer_list(void) {
    const char *whole = secure_getenv(FY_LAYERS_VARIABLE);
    const char *inherited = getenv("OPENCL_LAYERS");
    size_t length = inherited ? strlen(inherited) : 0;
    if (whole && length && !strncmp(whole, inherited, length) && whole[length] == ':' && !strchr(inherited, ':'))
        setenv("OPENCL_LAYERS", whole, 1);
}

const char *fy_layer_path(void) {
    return layer_path;
}
