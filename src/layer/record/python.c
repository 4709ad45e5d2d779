/* CPython's functions for frames need the GIL, which bindings release around OpenCL calls; to take it could deadlock.
 * But only a thread itself changes its frames, and they keep their code objects alive. So they are read in place. */
#include "layer/record/python.h"

#include "layer/record/log.h"

#include <stdlib.h>

/* Offsets in CPython's structs, which stay the same within a minor version. */
static const struct layout {
    uint8_t minor, head;                    /* of 3.x; the size of PyObject, which is larger without the GIL */
    uint8_t cframe, frame;                  /* in the thread state; with a `cframe`, `frame` is in that */
    uint8_t previous, code, position, copy; /* in a frame; `copy` numbers the thread's own copy of the bytecode */
    uint8_t first_line, file, name, lines, bytecode, copies; /* in a code object */
} layouts[] = {
    /* clang-format off */
    { 6, 16,  0, 24, 24, 32, 120,  0, 36,  96, 104, 112,   0,   0},
    { 7, 16,  0, 24, 24, 32, 104,  0, 36,  96, 104, 112,   0,   0},
    { 8, 16,  0, 24, 24, 32, 104,  0, 40, 104, 112, 120,   0,   0},
    { 9, 16,  0, 24, 24, 32, 104,  0, 40, 104, 112, 120,   0,   0},
    {10, 16,  0, 24, 24, 32,  96,  0, 40, 104, 112, 120,   0,   0},
    {11, 16, 56,  8, 48, 32,  56,  0, 72, 112, 120, 136, 184,   0},
    {12, 16, 56,  0,  8,  0,  56,  0, 68, 112, 120, 136, 192,   0},
    {13, 16,  0, 72,  8,  0,  56,  0, 68, 112, 120, 136, 200,   0},
    {13, 32,  0, 72,  8,  0,  56,  0, 84, 128, 136, 152, 216,   0},
    {14, 16,  0, 72,  8,  0,  56,  0, 68, 112, 120, 136, 208,   0},
    {14, 32,  0, 72,  8,  0,  56, 72, 84, 128, 136, 152, 232, 224},
    {15, 16,  0, 72,  8,  0,  56,  0, 68, 112, 120, 136, 208,   0},
    /* clang-format on */
};

enum { STRUCT_BYTES = 256, MOST_NAME_BYTES = 512, REFERENCE_TAGS = 3 };

/* Threads that find the interpreter at once store the same values. `layout` is stored last, with release, and loaded
 * with acquire; the rest is relaxed. */
static _Atomic(const struct layout *) layout;
static _Atomic(void *(*)(void)) get_thread_state;
static _Atomic(int (*)(void)) is_initialized;
static _Atomic uint64_t code_type; /* set once a whole stack has been read as the layout describes it */

static bool find_interpreter(const struct fy_module *module, void *address) {
    void *getter = fy_module_function(module, "PyGILState_GetThisThreadState");
    if (!getter)
        return false;
    if (getter != (void *)atomic_load_explicit(&get_thread_state, memory_order_relaxed)) {
        const char *(*get_version)(void) = (const char *(*)(void))fy_module_function(module, "Py_GetVersion");
        int (*check)(void) = (int (*)(void))fy_module_function(module, "Py_IsInitialized");
        const char *version = get_version && check ? get_version() : "";
        long minor = strncmp(version, "3.", 2) ? 0 : strtol(version + 2, NULL, 10);
        unsigned head = fy_module_function(module, "_Py_DecRefShared") ? 32 : 16;
        const struct layout *known = layouts;
        while (known->minor != minor || known->head != head)
            if (++known == layouts + FY_COUNT(layouts))
                return true;
        atomic_store_explicit(&code_type, 0, memory_order_relaxed);
        atomic_store_explicit(&is_initialized, check, memory_order_relaxed);
        atomic_store_explicit(&get_thread_state, (void *(*)(void))getter, memory_order_relaxed);
        atomic_store_explicit(&layout, known, memory_order_release);
    }
    *(void **)address = getter;
    return true;
}

const char *fy_python_module(void) {
    void *address = NULL;
    if (sizeof address == sizeof(uint64_t))
        fy_modules_each(find_interpreter, &address);
    return address ? fy_module_at((uintptr_t)address, &(uintptr_t){0}) : NULL;
}

/* ---- Reading ---- */

struct reader {
    const struct layout *at;
    bool is_careful; /* the system copies, so that a bad address is only a failure */
    uint64_t code_type;
};

static bool read_bytes(const struct reader *reader, void *to, uint64_t address, size_t bytes) {
    const void *from = (const void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
    if (!from)
        return false;
    return reader->is_careful ? fy_process_gather(to, &(struct fy_piece){from, bytes}, 1) == 0
                              : memcpy(to, from, bytes) != NULL;
}

/* 0 if there is no object, or it cannot be read. */
static uint64_t read_word(const struct reader *reader, uint64_t object, uint64_t offset) {
    uint64_t word;
    return object && read_bytes(reader, &word, object + offset, sizeof word) ? word : 0;
}

#define FIELD(type, bytes, offset) (*(type *)memcpy(&(type){0}, (bytes) + (offset), sizeof(type)))

/* ---- Frames ---- */

struct frame {
    uint64_t file, name, lines;
    int64_t offset; /* of its instruction, in bytes */
    int32_t first_line;
};

static bool is_code_type(struct reader *reader, uint64_t type) {
    char name[sizeof "code"];
    if (!reader->code_type && read_bytes(reader, name, read_word(reader, type, reader->at->head + 8U), sizeof name) &&
        !memcmp(name, "code", sizeof name))
        reader->code_type = type;
    return type && type == reader->code_type;
}

/* False for a frame without code, as where C calls Python. */
static bool describe(struct reader *reader, const uint8_t *raw, struct frame *frame) {
    const struct layout *at = reader->at;
    uint8_t code[STRUCT_BYTES];
    uint64_t address = FIELD(uint64_t, raw, at->code) & ~(uint64_t)REFERENCE_TAGS;
    if (!reader->is_careful && !is_code_type(reader, read_word(reader, address, at->head - 8U)))
        return false;
    if (!read_bytes(reader, code, address, fy_max(at->lines, at->copies) + 8) ||
        !is_code_type(reader, FIELD(uint64_t, code, at->head - 8)))
        return false;
    int32_t copy = at->copy ? FIELD(int32_t, raw, at->copy) : 0;
    /* Another thread may replace the list of copies at any time. */
    uint64_t bytecode = copy ? read_word(&(struct reader){.is_careful = true}, FIELD(uint64_t, code, at->copies),
                                         8 + 8 * (uint64_t)copy)
                             : address + at->bytecode;
    *frame = (struct frame){FIELD(uint64_t, code, at->file), FIELD(uint64_t, code, at->name),
                            FIELD(uint64_t, code, at->lines),
                            at->bytecode ? (int64_t)(FIELD(uint64_t, raw, at->position) - bytecode)
                                         : (int64_t)FIELD(int32_t, raw, at->position) * (at->minor == 10 ? 2 : 1),
                            FIELD(int32_t, code, at->first_line)};
    return true;
}

/* The main thread ends the interpreter, and then frees the frames of threads that still run. So it alone may use plain
 * loads, and only after the layout has proved right. */
static struct reader begin_reading(bool may_load) {
    static _Thread_local enum { UNKNOWN, MAIN, OTHER } thread;
    if (thread == UNKNOWN)
        thread = fy_is_main_thread() ? MAIN : OTHER;
    struct reader reader = {.at = atomic_load_explicit(&layout, memory_order_acquire),
                            .code_type = atomic_load_explicit(&code_type, memory_order_relaxed)};
    reader.is_careful = !(may_load && thread == MAIN && reader.code_type);
    return reader;
}

/* Shows `visit` the bytes of each frame, from the innermost. */
static void each_frame(struct reader *reader, void (*visit)(struct reader *, const uint8_t *, uint64_t *),
                       uint64_t *argument) {
    const struct layout *at = reader->at;
    if (!at || !atomic_load_explicit(&is_initialized, memory_order_relaxed)())
        return;
    uint64_t state = (uintptr_t)atomic_load_explicit(&get_thread_state, memory_order_relaxed)();
    uint64_t next = read_word(reader, at->cframe ? read_word(reader, state, at->cframe) : state, at->frame);
    for (int count = 0; next && count < FY_RECORD_MOST_PYTHON_FRAMES; count++) {
        uint8_t raw[STRUCT_BYTES];
        if (!read_bytes(reader, raw, next, fy_max(at->position, at->copy) + 8))
            return;
        visit(reader, raw, argument);
        next = FIELD(uint64_t, raw, at->previous);
    }
    if (reader->code_type && !atomic_load_explicit(&code_type, memory_order_relaxed))
        atomic_store_explicit(&code_type, reader->code_type, memory_order_relaxed);
}

/* A freed code object's address comes back for other code, as in a notebook. So its file and lines count too, where
 * they cost no system call. */
static void add_to_key(struct reader *reader, const uint8_t *raw, uint64_t *key) {
    const struct layout *at = reader->at;
    struct frame frame = {0};
    if (!reader->is_careful && !describe(reader, raw, &frame))
        return;
    const uint64_t parts[] = {FIELD(uint64_t, raw, at->code), FIELD(uint32_t, raw, at->position), frame.file,
                              frame.lines, (uint64_t)frame.first_line};
    for (size_t i = 0; i < FY_COUNT(parts); i++)
        *key = fy_scramble(*key ^ *key >> 32 ^ parts[i]);
}

uintptr_t fy_python_stack_key(void) {
    struct reader reader = begin_reading(true);
    uint64_t key = 0;
    each_frame(&reader, add_to_key, &key);
    return (uintptr_t)key | 1;
}

/* ---- Lines ---- */

/* Reads a bytes object a piece at a time. */
struct stream {
    const struct reader *reader;
    uint64_t address, left;
    size_t used, size;
    uint8_t piece[128];
};

/* -1 at the end. */
static int next_byte(struct stream *stream) {
    if (stream->used == stream->size) {
        size_t size = (size_t)fy_min64(stream->left, sizeof stream->piece);
        if (!size || !read_bytes(stream->reader, stream->piece, stream->address, size))
            return -1;
        stream->address += size;
        stream->left -= size;
        stream->size = size;
        stream->used = 0;
    }
    return stream->piece[stream->used++];
}

/* Up to 3.10 the table has pairs: bytes of code, and a change of line. That applies after those bytes, and in 3.10 to
 * them; -128 there marks code without a line. */
static int64_t line_from_pairs(struct stream *table, const struct frame *frame, bool changes_first) {
    int64_t line = frame->first_line;
    int64_t end = 0;
    for (int bytes; end <= frame->offset && (bytes = next_byte(table)) >= 0;) {
        int change = next_byte(table);
        end += bytes;
        if (changes_first ? change != 128 : end <= frame->offset)
            line += change < 128 ? change : change - 256;
    }
    return line;
}

/* Six bits a byte, lowest first, with the sign in the lowest of all. */
static int64_t signed_varint(struct stream *table) {
    int64_t value = 0;
    for (int shift = 0, byte = 64; byte & 64 && shift < 36; shift += 6)
        value |= (int64_t)((byte = next_byte(table)) & 63) << shift;
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* From 3.11, only an entry's first byte has the top bit. It has the form, and counts instructions of two bytes. */
static int64_t line_from_locations(struct stream *table, const struct frame *frame) {
    enum { SAME_LINE = 10, WITHOUT_COLUMNS = 13, NO_LOCATION = 15 };
    int64_t line = frame->first_line;
    int64_t end = 0;
    for (int byte; (byte = next_byte(table)) >= 0;) {
        int form = byte >> 3 & 15;
        if (byte < 128)
            continue;
        if (form > SAME_LINE && form != NO_LOCATION)
            line += form < WITHOUT_COLUMNS ? form - SAME_LINE : signed_varint(table);
        if ((end += 2 * (int64_t)((byte & 7) + 1)) > frame->offset)
            return form == NO_LOCATION ? 0 : line;
    }
    return 0;
}

static int64_t line_of(const struct reader *reader, const struct frame *frame) {
    const struct layout *at = reader->at;
    struct stream table = {
        .reader = reader, .address = frame->lines + at->head + 16, .left = read_word(reader, frame->lines, at->head)};
    return at->minor > 10 ? line_from_locations(&table, frame) : line_from_pairs(&table, frame, at->minor == 10);
}

/* ---- Names ---- */

/* Returns the length. Python stands for a byte of a path that is not UTF-8 by a surrogate. */
static size_t put_utf8(char *to, uint32_t point) {
    if (point < 0x80 || (point & ~0x7FU) == 0xDC80) {
        *to = (char)point;
        return 1;
    }
    size_t length = point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    for (size_t i = length; --i; point >>= 6)
        to[i] = (char)(0x80 | (point & 63));
    *to = (char)(0xF00 >> length | point);
    return length;
}

/* Copies a str object, and returns its bytes with the final zero. A long one loses its start. */
static size_t copy_string(const struct reader *reader, uint64_t string, char to[MOST_NAME_BYTES]) {
    const struct layout *at = reader->at;
    uint64_t count = read_word(reader, string, at->head);
    uint64_t state = read_word(reader, string, at->head + 16U) >> (at->head == 32 && at->minor > 13 ? 8 : 2);
    unsigned width = state & 7;
    bool is_compact = state & 8;
    bool is_ascii = state & 16;
    uint64_t data = string + at->head + (at->minor < 12 ? (is_ascii ? 32U : 56U) : (is_ascii ? 24U : 40U));
    uint64_t kept = fy_min64(count, (MOST_NAME_BYTES - 1) / (is_ascii ? 1U : 4U));
    struct stream text = {.reader = reader, .address = data + (count - kept) * width, .left = kept * width};
    size_t length = 0;
    for (; is_compact && width <= 4 && kept; kept--) {
        uint32_t point = 0;
        for (unsigned i = 0; i < width; i++)
            point |= (uint32_t)(next_byte(&text) & 255) << 8 * i;
        length += put_utf8(to + length, is_ascii ? point & 127 : point);
    }
    to[length] = '\0';
    return length + 1;
}

static void log_frame(struct reader *reader, const uint8_t *raw, uint64_t *stack) {
    struct frame frame;
    if (!describe(reader, raw, &frame))
        return;
    char text[sizeof "python" + 2 * (size_t)MOST_NAME_BYTES] = "python";
    size_t file = sizeof "python" + copy_string(reader, frame.name, text + sizeof "python");
    size_t bytes = file + copy_string(reader, frame.file, text + file);
    int64_t line = line_of(reader, &frame);
    struct fy_frame_record record = {*stack, 0, (uint64_t)line, FY_PYTHON_FRAME};
    /* 3.12 has code of its own where C calls Python. */
    if (line > 0 && strcmp(text + file, "<shim>") != 0)
        fy_log_append(FY_RECORD_FRAME, &record, sizeof record, text, bytes - 1);
}

void fy_python_log_frames(uint64_t stack) {
    struct reader reader = begin_reading(false);
    each_frame(&reader, log_frame, &stack);
}
