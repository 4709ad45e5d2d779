#include "trace/file.h"

#include "trace/hash.h"

#include <inttypes.h>
#include <stdlib.h>

/* A block's head is two little-endian words: its length and that inverted, then its checksum. The inverse tells a
 * damaged length from a file that is cut short. */
enum { HEAD_BYTES = 16 };

static uint64_t length_word(uint32_t bytes) {
    return bytes | (uint64_t)~bytes << 32;
}

void fy_trace_begin(struct fy_trace_writer *writer, FILE *file) {
    writer->file = file;
    writer->used = 0;
    writer->written_bytes = 0;
    if (file)
        fprintf(file, FY_TRACE_MAGIC "%d\n", FY_TRACE_VERSION);
}

static void write_block(struct fy_trace_writer *writer) {
    uint32_t bytes = (uint32_t)writer->used;
    if (writer->file) {
        const uint64_t head[] = {length_word(bytes), XXH3_64bits(writer->block, bytes)};
        for (int i = 0; i < HEAD_BYTES; i++)
            fputc((uint8_t)(head[i / 8] >> i % 8 * 8), writer->file);
        fwrite(writer->block, 1, bytes, writer->file);
    }
    if (writer->take)
        writer->take(writer->user, writer->block, bytes);
    writer->written_bytes += HEAD_BYTES + bytes;
    writer->used = 0;
}

static uint8_t *room(struct fy_trace_writer *writer) {
    if (FY_BLOCK_BYTES - writer->used < FY_MOST_RECORD_BYTES)
        write_block(writer);
    return writer->block + writer->used;
}

void fy_trace_write(struct fy_trace_writer *writer, enum fy_record_kind kind, const void *numbers, size_t numbers_bytes,
                    const char *text, size_t text_bytes) {
    size_t bytes = fy_record_encode(room(writer), kind, numbers, numbers_bytes, text, text_bytes);
    writer->used += bytes;
}

void fy_trace_write_encoded(struct fy_trace_writer *writer, const uint8_t *record, size_t bytes) {
    memcpy(room(writer), record, bytes);
    writer->used += bytes;
}

void fy_trace_end(struct fy_trace_writer *writer) {
    fy_trace_write(writer, FY_RECORD_END, NULL, 0, NULL, 0);
    write_block(writer);
}

static ferry_status too_large(ferry_error *err) {
    return fy_fail(err, FERRY_OUT_OF_RANGE, "it is larger than the %" PRIu64 " GiB that a trace may have",
                   FY_MOST_TRACE_BYTES >> 30);
}

ferry_status fy_trace_open(struct fy_trace_reader *reader, FILE *file, ferry_error *err) {
    char line[32] = "";
    reader->file = file;
    if (fy_stream_bytes(file) > FY_MOST_TRACE_BYTES)
        return too_large(err);
    if (!fgets(line, sizeof line, file))
        return ferror(file) ? fy_fail(err, FERRY_FAILED, "%m") : fy_fail(err, FERRY_INVALID, "it is empty");
    if (!strncmp(line, "\x1F\x8B", 2))
        return fy_fail(err, FERRY_INVALID, "it is compressed; unpack it first");
    if (strncmp(line, FY_TRACE_MAGIC, strlen(FY_TRACE_MAGIC)) != 0)
        return fy_fail(err, FERRY_INVALID, "it is no trace of clferry's; `clferry doctor --save` writes one");
    char *end;
    long version = strtol(line + strlen(FY_TRACE_MAGIC), &end, 10);
    if (*end == '\r')
        return fy_fail(err, FERRY_INVALID, "its line ends were changed; copy it as a binary file");
    if (*end != '\n' || version < 1)
        return fy_fail(err, FERRY_INVALID, "its first line is damaged");
    if (version > FY_TRACE_VERSION)
        return fy_fail(err, FERRY_UNSUPPORTED, "it has format %ld, which needs a newer clferry", version);
    reader->read_bytes = strlen(line);
    return FERRY_OK;
}

static ferry_status damaged(const struct fy_trace_reader *reader, ferry_error *err) {
    return fy_fail(err, FERRY_INVALID, "it is damaged before byte %" PRIu64, reader->read_bytes);
}

static ferry_status read_block(struct fy_trace_reader *reader, ferry_error *err) {
    uint8_t raw[HEAD_BYTES];
    reader->used = reader->size = 0;
    reader->is_cut = fread(raw, sizeof raw, 1, reader->file) != 1;
    if (!reader->is_cut) {
        uint64_t head[2] = {0};
        for (int i = 0; i < HEAD_BYTES; i++)
            head[i / 8] |= (uint64_t)raw[i] << i % 8 * 8;
        uint32_t bytes = (uint32_t)head[0];
        reader->read_bytes += HEAD_BYTES;
        if (head[0] != length_word(bytes) || !bytes || bytes > FY_BLOCK_BYTES)
            return damaged(reader, err);
        reader->size = fread(reader->block, 1, bytes, reader->file);
        reader->read_bytes += reader->size;
        reader->is_cut = reader->size < bytes;
        if (!reader->is_cut && XXH3_64bits(reader->block, bytes) != head[1])
            return damaged(reader, err);
    }
    if (ferror(reader->file))
        return fy_fail(err, FERRY_FAILED, "%m");
    return reader->read_bytes > FY_MOST_TRACE_BYTES ? too_large(err) : FERRY_OK;
}

ferry_status fy_trace_read(struct fy_trace_reader *reader, ferry_error *err) {
    if (reader->used == reader->size && !reader->is_cut)
        FY_TRY(read_block(reader, err));
    size_t bytes = fy_record_decode(reader->block + reader->used, reader->size - reader->used, &reader->record);
    reader->used += bytes;
    if (!bytes && !reader->is_cut)
        return damaged(reader, err);
    if (bytes && reader->record.kind == FY_RECORD_END && !reader->is_cut &&
        (reader->used != reader->size || fgetc(reader->file) != EOF))
        return fy_fail(err, FERRY_INVALID, "it has more after its end; a file holds one trace");
    if (!bytes)
        reader->record.kind = FY_RECORD_END;
    return FERRY_OK;
}
