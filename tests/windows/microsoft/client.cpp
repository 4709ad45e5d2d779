/* A program with Microsoft's ABI, as clang builds it in its MSVC mode: its exceptions pass through the DLL. Nothing
 * here has Microsoft's C library, so it declares the little that it calls. The exit status is the line that failed. */
#include <clferry.h>

extern "C" {
[[noreturn]] void exit(int status);
char *strstr(const char *text, const char *part);
}

#define REQUIRE(holds) ((holds) ? (void)0 : exit(__LINE__))

namespace {

constexpr size_t rows = 64, row_bytes = 4096;
unsigned char data[rows * row_bytes];
int live;
bool throws;

struct counted {
    counted() {
        live++;
    }
    counted(const counted &) {
        live++;
    }
    ~counted() {
        live--;
    }
};

int fill(void *, const ferry_band *band) {
    const counted local;
    if (throws && band->index == 4)
        throw counted();
    for (size_t i = 0; i < band->rows * band->views[0]->pitch; i++)
        static_cast<unsigned char *>(band->views[0]->data)[i]++;
    return 0;
}

void run_with(ferry_device *dev, uint32_t flags) {
    ferry_error err;
    ferry_array array = {};
    array.data = data;
    array.row_bytes = row_bytes;
    array.role = FERRY_IN_OUT;
    const ferry_stage stage = {fill, nullptr, "fill", FERRY_HOST, 1, 1, flags};
    ferry_pipeline_params params = FERRY_INIT(ferry_pipeline_params);
    params.stages = &stage;
    params.stage_stride = sizeof stage;
    params.arrays = &array;
    params.array_stride = sizeof array;
    params.stage_count = params.array_count = 1;
    params.rows = rows;
    params.band_rows = 8;
    ferry_pipeline *pipeline;
    REQUIRE(ferry_pipeline_create(dev, &params, &pipeline, &err) == FERRY_OK);

    throws = true;
    try {
        REQUIRE(ferry_pipeline_run(pipeline, &err) == FERRY_FAILED);
        REQUIRE(flags == FERRY_THREADED && strstr(err.text, "threw an exception on band 4"));
    } catch (const counted &) {
        REQUIRE(flags != FERRY_THREADED);
    }
    REQUIRE(live == 0);

    throws = false;
    const unsigned char last = data[sizeof data - 1];
    REQUIRE(ferry_pipeline_run(pipeline, &err) == FERRY_OK && data[sizeof data - 1] == last + 1);
    ferry_pipeline_destroy(&pipeline);
}

} // namespace

/* The table of type_info, which is in the static part of Microsoft's C library. Only its address is used. */
extern const void *const type_info_table __asm__("??_7type_info@@6B@");
const void *const type_info_table = nullptr;

extern "C" void start() {
    ferry_device *dev;
    REQUIRE(ferry_open(nullptr, &dev, nullptr) == FERRY_OK);
    run_with(dev, 0);
    run_with(dev, FERRY_THREADED);
    ferry_close(&dev);
    exit(0);
}
