// Contiguous ranges: what counts as one, and a view of one.
#ifndef CLFERRY_SPAN_HPP
#define CLFERRY_SPAN_HPP

#include "error.hpp"

#include <cstdint>
#include <iterator>
#include <string>
#include <type_traits>
#include <utility>
#if __has_include(<version>)
#include <version>
#endif
#if defined(__cpp_lib_span) && defined(__cpp_lib_ranges)
#include <span>
#endif

namespace ferry {

template <class T> class span;

namespace detail {

// The element of a range that has std::data and std::size, with its const.
template <class Range, class = decltype(std::size(std::declval<Range &>()))>
using element_t = std::remove_pointer_t<decltype(std::data(std::declval<Range &>()))>;

template <class Range> using value_t = std::remove_const_t<element_t<Range>>;

// Whether the elements outlive the range object.
#if defined(__cpp_lib_span) && defined(__cpp_lib_ranges)
template <class Range> inline constexpr bool is_borrowed = std::ranges::enable_borrowed_range<Range>;
#else
template <class Range> inline constexpr bool is_borrowed = false;
#endif
template <class T> inline constexpr bool is_borrowed<span<T>> = true;

// Conditions on the type that a forwarding reference deduces.
template <class Range>
using if_elements_can_be_copied_as_bytes = std::enable_if_t<std::is_trivially_copyable_v<element_t<Range>>, int>;
template <class Range>
using if_writable =
    std::enable_if_t<std::is_trivially_copyable_v<element_t<Range>> && !std::is_const_v<element_t<Range>>, int>;
template <class Range>
using if_not_temporary =
    std::enable_if_t<std::is_lvalue_reference_v<Range> || is_borrowed<std::remove_const_t<Range>>, int>;

template <class Range> std::size_t size_of(Range &range) {
    return static_cast<std::size_t>(std::size(range));
}

template <class Range> std::size_t bytes_of(Range &range) {
    return checked_size(size_of(range), sizeof(element_t<Range>));
}

// `count` may be SIZE_MAX, for all that follow `first`. Returns the count.
inline std::size_t checked_count(std::size_t first, std::size_t count, std::size_t size) {
    if (first > size)
        throw error(FERRY_OUT_OF_RANGE,
                    "element " + std::to_string(first) + " lies past the end of " + std::to_string(size));
    if (count == SIZE_MAX)
        return size - first;
    if (count > size - first)
        throw error(FERRY_OUT_OF_RANGE, std::to_string(count) + " elements from " + std::to_string(first) +
                                            " on pass the end of " + std::to_string(size));
    return count;
}

} // namespace detail

// Elements that something else owns. It makes a range of a pointer, or of a part of another range.
template <class T> class span {
  public:
    using element_type = T;
    using value_type = std::remove_const_t<T>;
    using iterator = T *;

    span() noexcept = default;
    span(T *data, std::size_t size) noexcept : data_(data), size_(size) {}
    template <class Range, detail::if_not_temporary<Range> = 0,
              std::enable_if_t<std::is_convertible_v<detail::element_t<Range> (*)[], T (*)[]>, int> = 0>
    span(Range &&range) : data_(std::data(range)), size_(detail::size_of(range)) {}

    T *data() const noexcept {
        return data_;
    }
    std::size_t size() const noexcept {
        return size_;
    }
    bool empty() const noexcept {
        return !size_;
    }
    T *begin() const noexcept {
        return data_;
    }
    T *end() const noexcept {
        return data_ + size_;
    }
    T &operator[](std::size_t index) const noexcept {
        return data_[index];
    }

    // Throws if the part passes the end.
    span subspan(std::size_t first, std::size_t count = SIZE_MAX) const {
        count = detail::checked_count(first, count, size_);
        return {data_ + first, count};
    }

  private:
    T *data_ = nullptr;
    std::size_t size_ = 0;
};

template <class Range> span(Range &&) -> span<detail::element_t<Range>>;

} // namespace ferry

#if defined(__cpp_lib_span) && defined(__cpp_lib_ranges)
template <class T> inline constexpr bool std::ranges::enable_borrowed_range<ferry::span<T>> = true;
#endif

#endif
