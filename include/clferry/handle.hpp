// OpenCL handles, bare or inside wrappers such as those of opencl.hpp.
#ifndef CLFERRY_HANDLE_HPP
#define CLFERRY_HANDLE_HPP

#include "error.hpp"

#include <initializer_list>
#include <iterator>
#include <type_traits>
#include <utility>
#include <vector>

namespace ferry {

// A parameter that takes a bare handle, or any object whose get() returns one, such as a cl::Buffer. It owns nothing.
template <class Handle> class handle {
  public:
    handle(Handle bare) noexcept : bare_(bare) {}
    template <class Wrapper,
              std::enable_if_t<std::is_convertible_v<decltype(std::declval<const Wrapper &>().get()), Handle>, int> = 0>
    handle(const Wrapper &wrapper) : bare_(wrapper.get()) {}

    Handle get() const noexcept {
        return bare_;
    }

  private:
    Handle bare_;
};

// A parameter that takes one event, a braced list or a container of them. It owns none.
class wait_list {
  public:
    wait_list() noexcept = default;
    wait_list(std::initializer_list<handle<cl_event>> events) {
        add(events);
    }
    template <class Event, std::enable_if_t<std::is_convertible_v<const Event &, handle<cl_event>>, int> = 0>
    wait_list(const Event &only) : events_{handle<cl_event>(only).get()} {}
    template <class Range, class = decltype(handle<cl_event>(*std::begin(std::declval<const Range &>())))>
    wait_list(const Range &events) {
        add(events);
    }

    const cl_event *data() const noexcept {
        return events_.empty() ? nullptr : events_.data();
    }
    cl_uint size() const noexcept {
        return static_cast<cl_uint>(events_.size());
    }

  private:
    template <class Range> void add(const Range &events) {
        for (const auto &each : events)
            events_.push_back(handle<cl_event>(each).get());
    }

    std::vector<cl_event> events_;
};

namespace detail {

// The bare handle, or a wrapper of it. With `retains` the wrapper takes a reference of its own.
template <class Result, class Handle> Result wrap(Handle bare, [[maybe_unused]] bool retains = true) {
    if constexpr (std::is_same_v<Result, Handle>)
        return bare;
    else
        return Result(bare, retains);
}

} // namespace detail
} // namespace ferry

#endif
