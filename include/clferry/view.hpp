// What a stage sees: its band, and its part of each array. All of it is valid during the stage's call only.
#ifndef CLFERRY_VIEW_HPP
#define CLFERRY_VIEW_HPP

#include "array.hpp"

#include <string>
#include <type_traits>

namespace ferry {

class band {
  public:
    std::size_t index() const noexcept {
        return band_->index;
    }

    // What this stage has to compute, with the rows that later stages' halos need.
    std::size_t first_row() const noexcept {
        return band_->first_row;
    }
    std::size_t rows() const noexcept {
        return band_->rows;
    }

    // The position, among the flow's devices, of the one that has this band.
    std::size_t device_index() const noexcept {
        return band_->device;
    }

    // Where a device stage enqueues its work: queue<cl::CommandQueue>().
    template <class Queue = cl_command_queue> Queue queue() const {
        return detail::wrap<Queue>(band_->queue);
    }

  private:
    friend detail::access;

    explicit band(const ferry_band &given) noexcept : band_(&given) {}

    const ferry_band *band_;
};

namespace detail {

// What both kinds of view tell, in rows and elements.
class view_shape {
  public:
    view_shape(const ferry_view &given, const array_spec &spec) noexcept
        : view_(given), element_bytes_(spec.element_bytes), width_(spec.width), is_image_(spec.is_image) {}

    std::size_t first_row() const noexcept {
        return view_.first_row;
    }
    std::size_t rows() const noexcept {
        return view_.rows;
    }
    std::size_t width() const noexcept {
        return width_;
    }

    // From one row to the next. Either the array's own pitch or its width.
    std::size_t pitch() const noexcept {
        return view_.pitch / element_bytes_;
    }

    // Halo rows that are there to read: fewer than the halo at the array's edges.
    std::size_t above() const noexcept {
        return view_.above;
    }
    std::size_t below() const noexcept {
        return view_.below;
    }

    // From the first element to the last, or as many as a stream's item was submitted with.
    std::size_t size() const noexcept {
        return view_.bytes / element_bytes_;
    }

  protected:
    const ferry_view &raw() const noexcept {
        return view_;
    }
    std::size_t offset_unit() const noexcept {
        return is_image_ ? 1 : element_bytes_;
    }

  private:
    ferry_view view_;
    std::size_t element_bytes_, width_;
    bool is_image_;
};

} // namespace detail

// A device stage's part of an array.
class device_view : public detail::view_shape {
  public:
    using view_shape::view_shape;

    // The cl_mem, or a wrapper with a reference of its own: mem<cl::Buffer>().
    template <class Memory = cl_mem> Memory mem() const {
        return detail::wrap<Memory>(raw().mem);
    }

    // Of the first row in mem(): elements, or an image's rows. 0 unless the flow has a halo or the array is a buffer.
    std::size_t offset() const noexcept {
        return raw().offset / offset_unit();
    }
};

// A CPU stage's part of an array, or that of a stream's item.
template <class T> class host_view : public detail::view_shape {
  public:
    host_view(const ferry_view &given, const detail::array_spec &spec) noexcept
        : view_shape(given, spec), first_(static_cast<T *>(given.data)), has_gaps_(spec.pitch > spec.width) {}

    // Row 0 is first_row(), and the halo lies before it and after the last. Throws for a row that is not there.
    template <class Index, std::enable_if_t<std::is_integral_v<Index>, int> = 0> span<T> row(Index index) const {
        const auto at = static_cast<std::ptrdiff_t>(index);
        const auto lowest = -static_cast<std::ptrdiff_t>(above());
        const auto highest = static_cast<std::ptrdiff_t>(rows() + below()) - 1;
        if (at < lowest || at > highest)
            throw error(FERRY_OUT_OF_RANGE, "the view has rows " + std::to_string(lowest) + " to " +
                                                std::to_string(highest) + ", not " + std::to_string(at));
        return {first_ + at * static_cast<std::ptrdiff_t>(pitch()), width()};
    }

    // All its own rows as one range. Throws if the array has gaps between its rows.
    span<T> elements() const {
        if (has_gaps_)
            throw error(FERRY_INVALID, "the array has a pitch wider than its rows; use row()");
        return {first_, size()};
    }

  private:
    T *first_;      // By a pointer of its own, GCC knows that the spans of a temporary view do not dangle.
    bool has_gaps_; // Of the array: whether a view has them depends on the device, and an error should not.
};

} // namespace ferry

#endif
