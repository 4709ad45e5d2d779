/* New programs. A hash stands for their code, so that the same one can be recognised. */
#include "layer/record/wrappers.h"
#include "trace/hash.h"

#define CREATE(name, ...)                                                                           \
    struct fy_program_record record = {.call = fy_call_begin(true), .context = fy_number(context)}; \
    cl_int code = CL_SUCCESS;                                                                       \
    cl_program program = fy_next.name(context, __VA_ARGS__, &code);                                 \
    fy_call_end(&record.call, code);                                                                \
    bool hashes = program && fy_is_hashing && fy_is_recording()

static cl_program log_program(struct fy_program_record *record, cl_program program, cl_int code, cl_int *result) {
    record->program = fy_number(program);
    FY_LOG(FY_RECORD_PROGRAM, record);
    fy_report(code, result);
    return program;
}

cl_program fy_wrap_clCreateProgramWithSource(cl_context context, cl_uint count, const char **parts, fy_sizes lengths,
                                             cl_int *result) {
    CREATE(clCreateProgramWithSource, count, parts, lengths);
    for (cl_uint i = 0; hashes && i < count; i++)
        record.hash =
            XXH3_64bits_withSeed(parts[i], lengths && lengths[i] ? lengths[i] : strlen(parts[i]), record.hash);
    return log_program(&record, program, code, result);
}

cl_program fy_wrap_clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id *ids,
                                             fy_sizes lengths, const unsigned char **binaries, cl_int *statuses,
                                             cl_int *result) {
    CREATE(clCreateProgramWithBinary, count, ids, lengths, binaries, statuses);
    for (cl_uint i = 0; hashes && i < count; i++)
        record.hash = XXH3_64bits_withSeed(binaries[i], lengths[i], record.hash);
    return log_program(&record, program, code, result);
}

cl_program fy_wrap_clCreateProgramWithIL(cl_context context, const void *il, size_t bytes, cl_int *result) {
    CREATE(clCreateProgramWithIL, il, bytes);
    record.hash = hashes ? XXH3_64bits(il, bytes) : 0;
    return log_program(&record, program, code, result);
}
