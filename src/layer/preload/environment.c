/* What the command has left in the environment. */
#include "layer/preload/preload.h"

#include <string.h>

char fy_layer_path[FY_PATH_BYTES] = FY_OWN_FOLDER FY_RUN_LIBRARY;

void fy_read_layer_path(void) {
    const char *layers = fy_getenv(FY_LAYERS_VARIABLE);
    size_t length = layers ? strcspn(layers, FY_LIST_SEPARATOR) : 0;
    if (!length || length >= sizeof fy_layer_path)
        return;
    memcpy(fy_layer_path, layers, length);
    fy_layer_path[length] = '\0';
}

/* ocl-icd cuts OPENCL_LAYERS after its first entry in each process that uses it, and so for the children. This
 * allocates, so it waits for the constructors of the program's libraries. */
__attribute__((constructor)) static void restore_layer_list(void) {
    const char *whole = fy_getenv(FY_LAYERS_VARIABLE);
    const char *inherited = fy_getenv("OPENCL_LAYERS");
    size_t first = whole ? strcspn(whole, FY_LIST_SEPARATOR) : 0;
    if (first && whole[first] && inherited && strlen(inherited) == first && !strncmp(whole, inherited, first))
        fy_setenv("OPENCL_LAYERS", whole);
}
