/* Makes OpenCL calls through PyOpenCL's loader, which in its wheel is a private copy with layers of its own. This file
 * takes the place of the library's src/driver/loader.c, and is the only one here that sees the library's insides. */
#include "native.h"

#include "driver/recorder.h"

#include <dlfcn.h>
#include <link.h>

static cl_icd_dispatch loader;
static __typeof__(clEnqueueCopyBuffer) *copy_buffer;
static __typeof__(clEnqueueCopyBufferRect) *copy_buffer_rect;

static void tell_recorder(void) {
    fy_tell_recorder(&loader);
}

const cl_icd_dispatch *fy_loader_dispatch(void) {
    static fy_once_flag once = FY_ONCE_INIT;
    fy_once(&once, tell_recorder);
    return &loader;
}

/* What the dynamic linker gave `library`: a global function that was there before it, or else its dependencies'. */
static void *find(void *library, const char *name) {
    void *global = dlsym(RTLD_DEFAULT, name);
    Dl_info info;
    struct link_map *owner;
    struct link_map *map;
    if (global && dladdr1(global, &info, (void **)&owner, RTLD_DL_LINKMAP) && !dlinfo(library, RTLD_DI_LINKMAP, &map))
        for (; map; map = map->l_prev)
            if (map == owner)
                return global;
    return dlsym(library, name);
}

FUNCTION(use_loader_of) {
    static const struct {
        const char *name;
        void *slot;
        bool is_required;
    } calls[] = {{"clEnqueueCopyBuffer", &copy_buffer, true},
                 {"clEnqueueCopyBufferRect", &copy_buffer_rect, true},
#define REQUIRED(name) {#name, &loader.name, true},
#define OPTIONAL(name) {#name, &loader.name, false},
                 FY_REQUIRED_CALLS(REQUIRED) FY_OPTIONAL_CALLS(OPTIONAL)};
    static bool is_loaded;
    const char *path;
    if (!PyArg_ParseTuple(args, "y", &path))
        return NULL;
    if (is_loaded)
        Py_RETURN_NONE;
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return PyErr_Format(PyExc_ImportError, "cannot find PyOpenCL's OpenCL library: %s is not loaded", path);
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        if (!(*(void **)calls[i].slot = find(library, calls[i].name)) && calls[i].is_required)
            return PyErr_Format(PyExc_ImportError, "PyOpenCL's OpenCL library lacks %s, and clferry needs OpenCL 1.1",
                                calls[i].name);
    is_loaded = true;
    Py_RETURN_NONE;
}

struct rows {
    cl_mem mem;
    size_t offset, pitch;
};

static cl_int copy_rows(cl_command_queue queue, struct rows to, struct rows from, size_t row_bytes, size_t count) {
    if (count == 1 || (to.pitch == row_bytes && from.pitch == row_bytes))
        return copy_buffer(queue, from.mem, to.mem, from.offset, to.offset, count * row_bytes, 0, NULL, NULL);
    /* The last row goes alone, since some drivers want room for its whole pitch. */
    size_t last = count - 1;
    const size_t from_origin[3] = {from.offset % from.pitch, from.offset / from.pitch, 0};
    const size_t to_origin[3] = {to.offset % to.pitch, to.offset / to.pitch, 0};
    const size_t region[3] = {row_bytes, last, 1};
    cl_int code = copy_buffer_rect(queue, from.mem, to.mem, from_origin, to_origin, region, from.pitch, 0, to.pitch, 0,
                                   0, NULL, NULL);
    return code != CL_SUCCESS ? code
                              : copy_buffer(queue, from.mem, to.mem, from.offset + last * from.pitch,
                                            to.offset + last * to.pitch, row_bytes, 0, NULL, NULL);
}

/* PyOpenCL's own copy would wrap a band's cl_mem in an object, which a traceback could keep beyond the flow. */
FUNCTION(copy_rows) {
    cl_command_queue queue;
    struct rows to;
    struct rows from;
    size_t row_bytes;
    size_t count;
    if (!PyArg_ParseTuple(args, "O&(O&O&O&)(O&O&O&)O&O&", to_pointer, &queue, to_pointer, &to.mem, to_size, &to.offset,
                          to_size, &to.pitch, to_pointer, &from.mem, to_size, &from.offset, to_size, &from.pitch,
                          to_size, &row_bytes, to_size, &count))
        return NULL;
    ferry_error err = {0};
    WITHOUT_GIL(err.cl_code = copy_rows(queue, to, from, row_bytes, count));
    if (err.cl_code == CL_SUCCESS)
        Py_RETURN_NONE;
    bool is_full = err.cl_code == CL_MEM_OBJECT_ALLOCATION_FAILURE || err.cl_code == CL_OUT_OF_HOST_MEMORY;
    err.status = is_full ? FERRY_NO_MEMORY : FERRY_FAILED;
    snprintf(err.text, sizeof err.text, "the driver could not copy a tile on the device: OpenCL error %d",
             (int)err.cl_code);
    return raise_error(&err);
}
