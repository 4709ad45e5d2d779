#include "cli/command.h"
#include "cli/opencl.h"
#include "cli/report/output.h"
#include "cli/report/reports.h"

#include <stdlib.h>

int run_devices(const struct arguments *arguments) {
    struct fy_device_list list;
    ferry_error err;
    if (list_devices(&list, &err) != FERRY_OK) {
        complain("%s", err.text);
        return EXIT_FAILURE;
    }
    size_t chosen;
    if (fy_devices_pick(&list, getenv("CLFERRY_DEVICE"), &chosen, &err) != FERRY_OK)
        complain("warning: CLFERRY_DEVICE: %s", err.text);
    int status = EXIT_SUCCESS;
    if (arguments->json)
        status = print_json(devices_json(&list, chosen));
    else
        print_devices(&list, chosen);
    fy_devices_free(&list);
    return status;
}
