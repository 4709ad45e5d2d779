// What the objects of a device share, and what their destructors need.
#ifndef CLFERRY_DEVICE_STATE_HPP
#define CLFERRY_DEVICE_STATE_HPP

#include "error.hpp"

#include <cstdio>
#include <memory>
#include <utility>
#ifndef _WIN32
#include <pthread.h>
#endif

namespace ferry::detail {

// A base of what is neither copied nor moved.
struct immovable {
    immovable() = default;
    immovable(const immovable &) = delete;
    immovable &operator=(const immovable &) = delete;
};

// The state of an owner. Maps and calls under way share it, but no second owner does.
template <class State> class owned : public std::shared_ptr<State> {
  public:
    owned() noexcept = default;
    explicit owned(std::shared_ptr<State> state) noexcept : std::shared_ptr<State>(std::move(state)) {}
    owned(owned &&) noexcept = default;
    owned &operator=(owned &&) noexcept = default;
};

// Puts off the thread's cancellation, which inside a destructor would terminate the program.
class no_cancellation : immovable {
#ifdef PTHREAD_CANCEL_DISABLE
  public:
    no_cancellation() noexcept {
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous_);
    }
    ~no_cancellation() {
        pthread_setcancelstate(previous_, &previous_);
    }

  private:
    int previous_ = PTHREAD_CANCEL_ENABLE;
#endif
};

class device_state : immovable {
  public:
    explicit device_state(ferry_open_params params) : log_(params.log), log_user_(params.log_user) {
        params.struct_size = sizeof params;
        checked(ferry_open, &params, &device_);
    }
    ~device_state() {
        [[maybe_unused]] const no_cancellation guard;
        ferry_close(&device_);
    }

    ferry_device *get() const noexcept {
        return device_;
    }

    // In the child of a fork, a call of OpenCL's may never return.
    bool is_forked() const noexcept {
        return !ferry_cl_queue(device_);
    }

    // For a failure that cannot be thrown.
    void warn(const char *what, const char *cause) const noexcept {
        if (!log_ || is_forked())
            return;
        char text[sizeof(ferry_error) * 2];
        std::snprintf(text, sizeof text, "%s: %s", what, cause);
        log_(log_user_, FERRY_LOG_WARNING, text);
    }

  private:
    ferry_device *device_ = nullptr;
    ferry_log_fn *log_;
    void *log_user_;
};

using shared_device = std::shared_ptr<const device_state>;

// Lets one part of the binding reach the state of another's class.
struct access {
    template <class Object> static const auto &state(const Object &object) {
        return object.state();
    }
    template <class Object, class... Arguments> static Object make(Arguments &&...arguments) {
        return Object(std::forward<Arguments>(arguments)...);
    }
};

} // namespace ferry::detail

#endif
