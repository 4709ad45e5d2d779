// The exception, and the checks that throw it.
#ifndef CLFERRY_ERROR_HPP
#define CLFERRY_ERROR_HPP

#include "../clferry.h"

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>

namespace ferry {

// what() is the library's sentence.
class error : public std::runtime_error {
  public:
    error(ferry_status status, const std::string &text, cl_int cl_code = CL_SUCCESS)
        : std::runtime_error(text), status_(status), cl_code_(cl_code) {}
    explicit error(const ferry_error &cause)
        : error(static_cast<ferry_status>(cause.status), cause.text, cause.cl_code) {}

    ferry_status status() const noexcept {
        return status_;
    }

    // The OpenCL error behind it, or what a stage returned, or 0.
    cl_int cl_code() const noexcept {
        return cl_code_;
    }

  private:
    ferry_status status_;
    cl_int cl_code_;
};

namespace detail {

// Calls a function of clferry.h, whose last parameter is the error.
template <class Function, class... Arguments> void checked(Function function, Arguments... arguments) {
    ferry_error cause;
    if (function(arguments..., &cause) != FERRY_OK)
        throw error(cause);
}

// A growable struct of clferry.h with all defaults.
template <class Params> Params defaults() noexcept {
    Params params{};
    params.struct_size = sizeof params;
    return params;
}

// The state of an owner that must not be empty.
template <class Pointer> const Pointer &required(const Pointer &state, const char *owner) {
    if (!state)
        throw error(FERRY_INVALID, std::string("the ") + owner + " is empty: it was moved from or has ended");
    return state;
}

// count * size + extra
inline std::size_t checked_size(std::size_t count, std::size_t size, std::size_t extra = 0) {
    if (size && count > (SIZE_MAX - extra) / size)
        throw error(FERRY_OUT_OF_RANGE,
                    std::to_string(count) + " times " + std::to_string(size) + " overflows the address space");
    return count * size + extra;
}

} // namespace detail
} // namespace ferry

#endif
