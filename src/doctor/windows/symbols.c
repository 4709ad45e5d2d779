/* collect/symbols.h without libdw. An inlined function shows as its caller, and no frame is marked as a helper. */
#include "doctor/collect/symbols.h"

#include "trace/hash.h"

#include <stdlib.h>

struct name {
    uint64_t line;
    size_t bytes;
    char text[];
};

static struct name *resolve(const char *module, uint64_t offset) {
    struct fy_source_place place;
    char text[FY_MOST_TEXT_BYTES];
    fy_source_place_find(module, offset, &place);
    size_t bytes = fy_text_append(text, 0, module);
    bytes = fy_text_append(text, bytes, place.function);
    bytes = fy_text_append(text, bytes, place.file);
    struct name *name = fy_allocate(sizeof *name + bytes);
    name->line = place.line;
    name->bytes = bytes;
    memcpy(name->text, text, bytes);
    return name;
}

void fy_symbols_write(struct fy_symbols *symbols, const struct fy_record *frame, struct fy_trace_writer *writer) {
    uint64_t key = fy_mix(XXH3_64bits(frame->text, frame->text_bytes) | 1, frame->frame.address);
    struct name *name = fy_table_get(&symbols->frames, key);
    if (!name) {
        /* A return address may belong to the next line already. */
        name = resolve(frame->text, frame->frame.address - 1);
        fy_table_put(&symbols->frames, key, name);
    }
    struct fy_frame_record record = {frame->frame.stack, frame->frame.address, name->line, FY_NATIVE_FRAME};
    fy_trace_write(writer, FY_RECORD_FRAME, &record, sizeof record, name->text, name->bytes);
}

void fy_symbols_free(struct fy_symbols *symbols) {
    fy_table_clear(&symbols->frames, free);
    fy_source_places_close();
}
