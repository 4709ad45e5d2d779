/* What the recorder asks of the preloaded library, which Windows does not have. A DLL cannot leave a symbol undefined.
 * protocol.h would have these exported. */
#include "os/os.h"

void fy_preload_observe_frees(fy_free_observer *function) {
    (void)function;
}

size_t fy_preload_heap_room(const void *pointer) {
    (void)pointer;
    return 0;
}
