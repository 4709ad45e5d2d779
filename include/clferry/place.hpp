// Which part of a cl_mem a transfer moves, and whether the host's range has room for it.
#ifndef CLFERRY_PLACE_HPP
#define CLFERRY_PLACE_HPP

#include "error.hpp"

#include <array>
#include <string>

namespace ferry {

// Counted as OpenCL does: bytes, rows and slices of a buffer, or pixels of an image. An unused axis has size 1, and an
// image without `region` is moved whole. Pitches are in bytes, and 0 means packed.
struct box {
    std::array<std::size_t, 3> origin{}, region{};
    std::size_t host_row_pitch = 0, host_slice_pitch = 0;
    std::size_t row_pitch = 0, slice_pitch = 0; // Of a buffer.
};

// A parameter that takes an offset in bytes, or a box. By default: the start of a buffer, or all of an image.
class place {
  public:
    place(std::size_t offset = 0) noexcept : offset_(offset) {}
    place(const box &part) noexcept : box_(part), is_box_(true) {}

  private:
    friend class device;
    using sizes = std::array<std::size_t, 3>;

    // Sets the geometry of a transfer whose host range has `bytes`. It checks that range, and the library the rest.
    void apply(ferry_transfer_params &params, std::size_t bytes) const {
        if (!bytes)
            throw error(FERRY_INVALID, "transfer: the range is empty");
        const cl_mem_object_type type = type_of(params.mem);
        if (offset_ || (!is_box_ && type == CL_MEM_OBJECT_BUFFER)) {
            params.offset = offset_;
            params.bytes = bytes;
            return;
        }
        sizes region = box_.region;
        if (type != CL_MEM_OBJECT_BUFFER && region == sizes{} && box_.origin == sizes{})
            region = image_size(params.mem, type);
        for (std::size_t axis = 0; axis < region.size(); axis++) {
            if (!region[axis])
                throw error(FERRY_INVALID, "transfer: the box's region is empty; an unused axis has size 1");
            params.origin[axis] = box_.origin[axis];
            params.region[axis] = region[axis];
        }
        params.row_pitch = box_.row_pitch;
        params.slice_pitch = box_.slice_pitch;
        params.host_row_pitch = box_.host_row_pitch;
        params.host_slice_pitch = box_.host_slice_pitch;

        const std::size_t needed =
            host_extent(region, type == CL_MEM_OBJECT_BUFFER ? 1 : image_info(params.mem, CL_IMAGE_ELEMENT_SIZE));
        if (is_box_ ? bytes < needed : bytes != needed)
            throw error(FERRY_OUT_OF_RANGE, "transfer: the range has " + std::to_string(bytes) + " bytes, but the " +
                                                (is_box_ ? "box spans " : "image has ") + std::to_string(needed));
    }

    std::size_t host_extent(const sizes &region, std::size_t pixel_bytes) const {
        const std::size_t row_bytes = detail::checked_size(region[0], pixel_bytes);
        const std::size_t row = box_.host_row_pitch ? box_.host_row_pitch : row_bytes;
        const std::size_t slice = box_.host_slice_pitch ? box_.host_slice_pitch : detail::checked_size(region[1], row);
        return detail::checked_size(region[2] - 1, slice, detail::checked_size(region[1] - 1, row, row_bytes));
    }

    static void check(cl_int code) {
        if (code != CL_SUCCESS)
            throw error(code == CL_INVALID_MEM_OBJECT ? FERRY_INVALID : FERRY_FAILED,
                        "transfer: could not describe the cl_mem: OpenCL error " + std::to_string(code), code);
    }

    static cl_mem_object_type type_of(cl_mem mem) {
        if (!mem)
            throw error(FERRY_INVALID, "transfer: the cl_mem is NULL");
        cl_mem_object_type type = 0;
        check(clGetMemObjectInfo(mem, CL_MEM_TYPE, sizeof type, &type, nullptr));
        return type;
    }

    static std::size_t image_info(cl_mem mem, cl_image_info what) {
        std::size_t value = 0;
        check(clGetImageInfo(mem, what, sizeof value, &value, nullptr));
        return value;
    }

    static sizes image_size(cl_mem mem, cl_mem_object_type type) {
        const std::size_t width = image_info(mem, CL_IMAGE_WIDTH);
        switch (type) {
        case CL_MEM_OBJECT_IMAGE1D_ARRAY:
            return {width, image_info(mem, CL_IMAGE_ARRAY_SIZE), 1};
        case CL_MEM_OBJECT_IMAGE2D:
            return {width, image_info(mem, CL_IMAGE_HEIGHT), 1};
        case CL_MEM_OBJECT_IMAGE2D_ARRAY:
            return {width, image_info(mem, CL_IMAGE_HEIGHT), image_info(mem, CL_IMAGE_ARRAY_SIZE)};
        case CL_MEM_OBJECT_IMAGE3D:
            return {width, image_info(mem, CL_IMAGE_HEIGHT), image_info(mem, CL_IMAGE_DEPTH)};
        default:
            return {width, 1, 1};
        }
    }

    std::size_t offset_ = 0;
    box box_;
    bool is_box_ = false;
};

} // namespace ferry

#endif
