// Standard containers on memory that transfers need not stage.
#ifndef CLFERRY_ALLOCATOR_HPP
#define CLFERRY_ALLOCATOR_HPP

#include "device.hpp"

#include <cstdint>
#include <new>
#include <type_traits>
#include <vector>

namespace ferry {

// What the allocator throws when memory runs out, since containers promise a std::bad_alloc.
class bad_alloc : public std::bad_alloc {
  public:
    explicit bad_alloc(const ferry_error &cause) noexcept : cause_(cause) {}
    const char *what() const noexcept override {
        return cause_.text;
    }
    cl_int cl_code() const noexcept {
        return cause_.cl_code;
    }

  private:
    ferry_error cause_;
};

// Allocates with ferry_alloc. It keeps its device open, so a container can still grow after the ferry::device is gone.
template <class T> class allocator {
  public:
    using value_type = T;
    using is_always_equal = std::true_type; // Any of them frees any other's memory.
    using propagate_on_container_move_assignment = std::true_type;
    using propagate_on_container_swap = std::true_type;

    allocator(const device &owner) : owner_(detail::access::state(owner)) {}
    template <class U> allocator(const allocator<U> &other) noexcept : owner_(other.owner_) {}

    // It has no move, since a container that was moved from may allocate again.
    allocator(const allocator &) noexcept = default;
    allocator &operator=(const allocator &) noexcept = default;

    [[nodiscard]] T *allocate(std::size_t count) const {
        static_assert(alignof(T) <= sizeof(cl_double16), "ferry_alloc aligns for OpenCL's types, and no further");
        if (count > SIZE_MAX / sizeof(T))
            throw std::bad_array_new_length();
        ferry_error cause;
        if (void *memory = ferry_alloc(owner_->get(), count ? count * sizeof(T) : 1, &cause))
            return static_cast<T *>(memory);
        if (cause.status == FERRY_NO_MEMORY || cause.status == FERRY_OUT_OF_RANGE)
            throw bad_alloc(cause);
        throw error(cause);
    }

    void deallocate(T *memory, std::size_t) const noexcept {
        [[maybe_unused]] const detail::no_cancellation guard;
        ferry_error cause;
        if (ferry_free(memory, &cause) != FERRY_OK)
            owner_->warn("a container's memory stays allocated", cause.text);
    }

    template <class U> bool operator==(const allocator<U> &) const noexcept {
        return true;
    }
    template <class U> bool operator!=(const allocator<U> &) const noexcept {
        return false;
    }

  private:
    template <class> friend class allocator;

    detail::shared_device owner_;
};

// ferry::vector<float> samples(count, dev);
template <class T> using vector = std::vector<T, allocator<T>>;

} // namespace ferry

#endif
