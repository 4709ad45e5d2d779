/* Makes the negative of a stream of 8-bit 4:2:0 video, with several frames in flight:
 *     ffmpeg -i in.mp4 -pix_fmt yuv420p -f yuv4mpegpipe - | video | ffmpeg -i - out.mp4
 * Each frame also goes the plain way and through the CPU, for the times and the check. */
#include "example.h"

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

enum { PLANES = 3, DEPTH = 4, LARGEST_SIDE = 16384, LINE_BYTES = 1024 };

static const char source[] = "kernel void negate(global uchar *plane, uint pitch) {"
                             "    size_t x = get_global_id(0), i = get_global_id(1) * pitch + x;"
                             "    if (x < pitch) plane[i] = 255 - plane[i];"
                             "}";

static ferry_device *dev;
static cl_kernel kernel;
static size_t widths[PLANES], heights[PLANES];
static uint8_t *originals[DEPTH][PLANES];
static double plain_time, our_time;

static cl_int enqueue_plane(cl_mem mem, size_t pitch, size_t rows) {
    SET_ARG(kernel, 0, cl_mem, mem);
    SET_ARG(kernel, 1, cl_uint, (cl_uint)pitch);
    return launch(ferry_cl_queue(dev), kernel, pitch, rows);
}

static int negate_stage(void *user, const struct ferry_band *frame) {
    (void)user;
    cl_int code = CL_SUCCESS;
    for (size_t p = 0; p < PLANES && code == CL_SUCCESS; p++)
        code = enqueue_plane(frame->views[p]->mem, frame->views[p]->pitch, frame->views[p]->rows);
    return code;
}

static void check_negative(const uint8_t *found, const uint8_t *original, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        require(found[i] == 255 - original[i], "wrong result");
}

static void negate_plainly(cl_mem mem, uint8_t *const planes[PLANES], uint8_t *result) {
    for (size_t p = 0; p < PLANES; p++) {
        double began = milliseconds();
        plain_write(dev, mem, widths[p] * heights[p], planes[p]);
        check_cl(enqueue_plane(mem, widths[p], heights[p]));
        plain_read(dev, mem, widths[p] * heights[p], result);
        plain_time += milliseconds() - began;
        check_negative(result, planes[p], widths[p] * heights[p]);
    }
}

static size_t header_number(const char *header, const char *tag) {
    const char *at = strstr(header, tag);
    unsigned long value = at ? strtoul(at + strlen(tag), NULL, 10) : 0;
    require(value >= 1 && value <= LARGEST_SIDE, "the Y4M header needs a width and a height from 1 to 16384");
    return value;
}

static void pass_header_on(void) {
    char header[LINE_BYTES];
    require(fgets(header, sizeof header, stdin) && strncmp(header, "YUV4MPEG2 ", 10) == 0 && strchr(header, '\n'),
            "standard input is not Y4M; make it with ffmpeg -f yuv4mpegpipe");
    const char *colours = strstr(header, " C");
    require(!colours || (strncmp(colours, " C420", 5) == 0 && !(colours[5] == 'p' && colours[6] != 'a')),
            "the video is not 8-bit 4:2:0; convert it with ffmpeg -pix_fmt yuv420p");
    for (size_t p = 0; p < PLANES; p++) {
        widths[p] = (header_number(header, " W") + (p > 0)) >> (p > 0);
        heights[p] = (header_number(header, " H") + (p > 0)) >> (p > 0);
        for (size_t slot = 0; slot < DEPTH; slot++)
            originals[slot][p] = allocate(widths[p] * heights[p]);
    }
    fputs(header, stdout);
}

static bool frame_follows(void) {
    char line[LINE_BYTES];
    if (!fgets(line, sizeof line, stdin))
        return false;
    require(strncmp(line, "FRAME", 5) == 0, "a frame does not begin with FRAME");
    return true;
}

static void read_frame(const struct ferry_band *frame) {
    for (size_t p = 0; p < PLANES; p++) {
        require(fread(frame->views[p]->data, widths[p], heights[p], stdin) == heights[p],
                "the last frame is cut short");
        memcpy(originals[frame->index % DEPTH][p], frame->views[p]->data, widths[p] * heights[p]);
    }
}

/* Adds the time of a clferry call to `our_time`. */
static double call_began;
#define TIMED(call) (call_began = milliseconds(), stop_clock(call))

static ferry_status stop_clock(ferry_status status) {
    our_time += milliseconds() - call_began;
    return status;
}

static bool write_oldest_frame(ferry_pipeline *stream) {
    const struct ferry_band *frame;
    ferry_status status = TIMED(ferry_pipeline_collect(stream, 0, &frame, &err));
    if (status == FERRY_ENDED)
        return false;
    check(status);
    fputs("FRAME\n", stdout);
    for (size_t p = 0; p < PLANES; p++) {
        check_negative(frame->views[p]->data, originals[frame->index % DEPTH][p], widths[p] * heights[p]);
        fwrite(frame->views[p]->data, widths[p], heights[p], stdout);
    }
    return true;
}

int main(void) {
#ifdef _WIN32
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
#endif
    pass_header_on();
    check(ferry_open(NULL, &dev, &err));
    kernel = build_kernel(dev, source, "negate");
    cl_mem plain = plain_buffer(dev, widths[0] * heights[0]);
    uint8_t *plain_result = allocate(widths[0] * heights[0]);
    for (size_t p = 0; p < PLANES; p++)
        check_cl(enqueue_plane(plain, widths[p], heights[p])); /* A first launch may compile. */
    check_cl(clFinish(ferry_cl_queue(dev)));

    const struct ferry_array planes[] = {
        {.name = "Y", .role = FERRY_IN_OUT, .row_bytes = widths[0]},
        {.name = "U", .role = FERRY_IN_OUT, .row_bytes = widths[1], .divide = 2},
        {.name = "V", .role = FERRY_IN_OUT, .row_bytes = widths[2], .divide = 2},
    };
    const uint32_t all = FERRY_BIT(0) | FERRY_BIT(1) | FERRY_BIT(2);
    const struct ferry_stage stages[] = {{.run = negate_stage, .side = FERRY_DEVICE, .reads = all, .writes = all}};
    ferry_pipeline *stream;
    check(ferry_pipeline_create(
        dev, ferry_pipeline_params(FERRY_STAGES(stages), FERRY_ARRAYS(planes), .rows = heights[0], .depth = DEPTH),
        &stream, &err));

    while (frame_follows()) {
        const struct ferry_band *frame;
        ferry_status status;
        while ((status = TIMED(ferry_pipeline_acquire(stream, &frame, &err))) == FERRY_BUSY)
            write_oldest_frame(stream);
        check(status);
        read_frame(frame);
        negate_plainly(plain, originals[frame->index % DEPTH], plain_result);
        check(TIMED(ferry_pipeline_submit(stream, &err)));
    }
    while (write_oldest_frame(stream))
        continue;
    require(fflush(stdout) == 0 && !ferror(stdout), "cannot write the video");
    print_times(stderr, plain_time, our_time);

    ferry_pipeline_destroy(&stream);
    clReleaseMemObject(plain);
    clReleaseKernel(kernel);
    ferry_close(&dev);
    free(plain_result);
    for (size_t i = 0; i < (size_t)DEPTH * PLANES; i++)
        free(originals[i / PLANES][i % PLANES]);
}
