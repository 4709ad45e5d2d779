/* The header's macros, for a compiler in Microsoft's mode. */
#include <clferry.h>

ferry_status use_macros(ferry_device *dev, ferry_buffer *buf);

ferry_status use_macros(ferry_device *dev, ferry_buffer *buf) {
    struct ferry_flow_info info = FERRY_INIT(ferry_flow_info);
    const struct ferry_turn items[] = {{.buffer = buf, .side = FERRY_DEVICE}};
    const struct ferry_array arrays[] = {{.row_bytes = 1}};
    ferry_device *const devices[] = {dev};
    ferry_status status = ferry_handover(ferry_handover_params(FERRY_ITEMS(items)), NULL);
    if (status != FERRY_OK)
        return status;
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): it is an array of pointers */
    return ferry_call(dev, ferry_call_params(FERRY_ARRAYS(arrays), FERRY_DEVICES(devices), .info = &info), NULL);
}
