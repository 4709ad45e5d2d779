// Two buffers that change roles at each step of a simulation.
#ifndef CLFERRY_FIELD_HPP
#define CLFERRY_FIELD_HPP

#include "buffer.hpp"

#include <utility>

namespace ferry {

template <class T> class field {
  public:
    // Of one size.
    field(buffer<T> first, buffer<T> second) noexcept : current_(std::move(first)), spare_(std::move(second)) {}

    // The buffer that the latest step writes, and the one that it reads.
    buffer<T> &current() noexcept {
        return current_;
    }
    buffer<T> &spare() noexcept {
        return spare_;
    }

    // The kernel arguments of the step that swap_fields began: in<cl::Buffer>().
    template <class Memory = cl_mem> Memory in() {
        return spare_.template to_device<Memory>(FERRY_READ);
    }
    template <class Memory = cl_mem> Memory out() {
        return current_.template to_device<Memory>(FERRY_READ_WRITE);
    }

  private:
    buffer<T> current_, spare_;
};

// Begins a step: hands each field's buffers to the device and exchanges them. All fields are swapped, or none.
template <class... Types> void swap_fields(field<Types> &...fields) {
    static_assert(sizeof...(Types) > 0, "a step has at least one field");
    ferry_field items[] = {{detail::access::state(fields.current())->unmapped(),
                            detail::access::state(fields.spare())->unmapped(), nullptr, nullptr}...};
    auto params = detail::defaults<ferry_swap_params>();
    params.items = items;
    params.count = sizeof...(Types);
    params.stride = sizeof *items;
    detail::checked(ferry_swap, &params);
    (std::swap(fields.current(), fields.spare()), ...);
}

} // namespace ferry

#endif
