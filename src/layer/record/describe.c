#include "layer/record/describe.h"

#include "driver/opencl_11.h"
#include "layer/record/objects.h"

enum { MOST_CONTEXT_DEVICES = 64 };

void fy_describe_context(cl_context context, struct fy_memory_record *record) {
    cl_device_id ids[MOST_CONTEXT_DEVICES];
    size_t bytes = 0;
    record->context = fy_number(context);
    if (!context || fy_next.clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof ids, ids, &bytes) != CL_SUCCESS ||
        !bytes)
        return;
    fy_note_device(ids[0]);
    record->device = fy_number(ids[0]);
    for (size_t i = 0; record->form == FY_SUB_BUFFER && i < bytes / sizeof(cl_device_id); i++) {
        cl_uint bits = 0;
        fy_next.clGetDeviceInfo(ids[i], CL_DEVICE_MEM_BASE_ADDR_ALIGN, sizeof bits, &bits, NULL);
        if (i == 0 || bits / 8 < record->alignment)
            record->alignment = bits / 8;
    }
}

static bool tells_qualifiers(cl_kernel kernel) {
    cl_context context;
    return fy_next.clGetKernelInfo(kernel, CL_KERNEL_CONTEXT, sizeof(cl_context), &context, NULL) == CL_SUCCESS &&
           !fy_context_lacks_opencl_12(&fy_next, context) && fy_next.clGetKernelArgInfo;
}

static uint64_t ask_qualifiers(cl_kernel kernel, cl_uint index) {
    cl_kernel_arg_address_qualifier space;
    cl_kernel_arg_access_qualifier access;
    cl_kernel_arg_type_qualifier type;
#define ASK(what, value) (fy_next.clGetKernelArgInfo(kernel, index, what, sizeof(value), &(value), NULL) == CL_SUCCESS)
    if (!ASK(CL_KERNEL_ARG_ADDRESS_QUALIFIER, space) || !ASK(CL_KERNEL_ARG_ACCESS_QUALIFIER, access) ||
        !ASK(CL_KERNEL_ARG_TYPE_QUALIFIER, type) || type & CL_KERNEL_ARG_TYPE_PIPE)
        return 0;
    if (access != CL_KERNEL_ARG_ACCESS_NONE)
        return FY_IS_DESCRIBED | (access != CL_KERNEL_ARG_ACCESS_WRITE_ONLY ? FY_IS_READ_IMAGE : 0) |
               (access != CL_KERNEL_ARG_ACCESS_READ_ONLY ? FY_IS_WRITE_IMAGE : 0);
    if (space != CL_KERNEL_ARG_ADDRESS_GLOBAL && space != CL_KERNEL_ARG_ADDRESS_CONSTANT)
        return FY_IS_DESCRIBED;
    return FY_IS_DESCRIBED | FY_IS_POINTER | (space == CL_KERNEL_ARG_ADDRESS_CONSTANT ? FY_IS_CONSTANT : 0) |
           (type & CL_KERNEL_ARG_TYPE_CONST ? FY_IS_CONST : 0) |
           (type & CL_KERNEL_ARG_TYPE_RESTRICT ? FY_IS_RESTRICT : 0);
}

uint64_t fy_argument_qualifiers(cl_kernel kernel, cl_uint index) {
    return tells_qualifiers(kernel) ? ask_qualifiers(kernel, index) : 0;
}

void fy_log_kernel(struct fy_call call, cl_kernel kernel, cl_kernel original) {
    struct fy_kernel_record record = {call, fy_number(kernel), fy_number(original), 0, {0}};
    char name[FY_MOST_TEXT_BYTES / 4] = "";
    cl_uint count = 0;
    if (kernel) {
        fy_next.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name - 1, name, NULL);
        fy_next.clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL);
    }
    record.argument_count = count;
    bool tells = count && tells_qualifiers(kernel);
    for (cl_uint i = 0; tells && i < count && i < FY_MOST_ARGUMENTS; i++)
        record.qualifiers[i] = ask_qualifiers(kernel, i);
    fy_log_append(FY_RECORD_KERNEL, &record, sizeof record, name, strlen(name));
}
