// The arrays of a flow.
#ifndef CLFERRY_ARRAY_HPP
#define CLFERRY_ARRAY_HPP

#include "buffer.hpp"

#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

namespace ferry {

namespace detail {

// A ferry_array, counted in elements.
struct array_spec {
    ferry_role role = FERRY_IN;
    std::size_t element_bytes = 0;
    const void *data = nullptr;
    std::optional<std::weak_ptr<buffer_state>> source; // Weak, so that adopted memory gets its results on time.
    std::size_t size = 0;                              // 0 without memory.
    std::size_t width = 0, pitch = 0;
    std::uint32_t halo = 0, multiply = 1, divide = 1, type_bytes = 0, flags = 0;
    std::optional<cl_image_format> format;
    bool is_image = false;
    std::string name;

    bool is_banded() const noexcept {
        return role != FERRY_TABLE && role != FERRY_ACCUMULATOR;
    }
};

} // namespace detail

// Rows of elements, made by ferry::in and its kin below. A copy names the same array, and a flow reads its settings
// when the flow is made.
template <class T> class array {
    static_assert(std::is_trivially_copyable_v<T> && !std::is_const_v<T>, "an array's elements are written as bytes");

  public:
    // It has no move, and so is never empty.
    array(const array &) noexcept = default;
    array &operator=(const array &) noexcept = default;

    // From one row to the next, in elements. Default: the width.
    array pitch(std::size_t elements) {
        return set(spec_->pitch, elements);
    }

    // Rows above and below its own that a stage may read.
    array halo(std::uint32_t rows) {
        return set(spec_->halo, rows);
    }

    // It has the flow's rows * multiply / divide, rounded up.
    array ratio(std::uint32_t multiply, std::uint32_t divide) {
        if (!multiply || !divide)
            throw error(FERRY_INVALID, "an array's row ratio has a 0 in it");
        spec_->multiply = multiply;
        return set(spec_->divide, divide);
    }

    // Device stages get a 2D image of this format.
    array as_image(cl_image_format format) {
        spec_->format = format;
        return set(spec_->is_image, true);
    }

    // As in ferry_array.
    array name(std::string text) {
        return set(spec_->name, std::move(text));
    }
    array type_bytes(std::uint32_t bytes) {
        return set(spec_->type_bytes, bytes);
    }
    array flags(std::uint32_t bits) {
        return set(spec_->flags, bits);
    }

  private:
    friend detail::access;

    explicit array(detail::array_spec spec) : spec_(std::make_shared<detail::array_spec>(std::move(spec))) {}

    const std::shared_ptr<detail::array_spec> &state() const noexcept {
        return spec_;
    }

    template <class Value> array set(Value &setting, Value value) {
        setting = std::move(value);
        return *this;
    }

    std::shared_ptr<detail::array_spec> spec_;
};

namespace detail {

template <class T> array<T> make_array(ferry_role role, std::size_t width, array_spec spec = {}) {
    spec.role = role;
    spec.element_bytes = sizeof(T);
    spec.width = spec.is_banded() ? width : spec.size;
    if (!spec.width)
        throw error(FERRY_INVALID, "an array's width is 0");
    return access::make<array<T>>(std::move(spec));
}

template <class Range> auto range_array(ferry_role role, Range &range, std::size_t width) {
    array_spec spec;
    spec.data = std::data(range);
    spec.size = size_of(range);
    if (!spec.size || !spec.data)
        throw error(FERRY_INVALID, "an array's range is empty");
    return make_array<value_t<Range>>(role, width, std::move(spec));
}

template <class T> array<T> buffer_array(ferry_role role, buffer<T> &source, std::optional<std::size_t> width) {
    const auto &state = access::state(source);
    array_spec spec;
    spec.source = state;
    spec.size = state->size;
    spec.pitch = state->pitch;
    spec.is_image = state->height != 0;
    return make_array<T>(role, width.value_or(state->height ? state->width : 1), std::move(spec));
}

} // namespace detail

// The roles of ferry_role, for a range. `width` is the number of elements in a row.
template <class Range, detail::if_elements_can_be_copied_as_bytes<Range> = 0, detail::if_not_temporary<Range> = 0>
auto in(Range &&range, std::size_t width = 1) {
    return detail::range_array(FERRY_IN, range, width);
}
template <class Range, detail::if_writable<Range> = 0, detail::if_not_temporary<Range> = 0>
auto out(Range &&range, std::size_t width = 1) {
    return detail::range_array(FERRY_OUT, range, width);
}
template <class Range, detail::if_writable<Range> = 0, detail::if_not_temporary<Range> = 0>
auto in_out(Range &&range, std::size_t width = 1) {
    return detail::range_array(FERRY_IN_OUT, range, width);
}
template <class Range, detail::if_elements_can_be_copied_as_bytes<Range> = 0, detail::if_not_temporary<Range> = 0>
auto table(Range &&range) {
    return detail::range_array(FERRY_TABLE, range, 0);
}
template <class Range, detail::if_writable<Range> = 0, detail::if_not_temporary<Range> = 0>
auto accumulator(Range &&range) {
    return detail::range_array(FERRY_ACCUMULATOR, range, 0);
}

// The same for a buffer. The width is by default that of its image, or 1.
template <class T> array<T> in(buffer<T> &source, std::optional<std::size_t> width = {}) {
    return detail::buffer_array(FERRY_IN, source, width);
}
template <class T> array<T> out(buffer<T> &source, std::optional<std::size_t> width = {}) {
    return detail::buffer_array(FERRY_OUT, source, width);
}
template <class T> array<T> in_out(buffer<T> &source, std::optional<std::size_t> width = {}) {
    return detail::buffer_array(FERRY_IN_OUT, source, width);
}
template <class T> array<T> table(buffer<T> &source) {
    return detail::buffer_array(FERRY_TABLE, source, {});
}
template <class T> array<T> accumulator(buffer<T> &source) {
    return detail::buffer_array(FERRY_ACCUMULATOR, source, {});
}

// Rows without memory of the caller's: those of a stream's items, and those that pass between stages.
template <class T> array<T> in(std::size_t width) {
    return detail::make_array<T>(FERRY_IN, width);
}
template <class T> array<T> out(std::size_t width) {
    return detail::make_array<T>(FERRY_OUT, width);
}
template <class T> array<T> in_out(std::size_t width) {
    return detail::make_array<T>(FERRY_IN_OUT, width);
}
template <class T> array<T> scratch(std::size_t width) {
    return detail::make_array<T>(FERRY_SCRATCH, width);
}

} // namespace ferry

#endif
