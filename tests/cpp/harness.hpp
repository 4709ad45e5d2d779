// What the tests of the C++ binding share. cmocka runs them, but checks throw, since its longjmp would skip
// destructors. On the strict driver each test must also leave no violation and no OpenCL object behind.
#pragma once

#include <clferry.hpp>

#include "strict/strict.h"

#include <string>
#include <vector>

using words = std::vector<cl_uint>;

bool add_test(const char *name, void (*body)(), bool needs_strict) noexcept;

#define DEFINE_TEST(name, needs_strict)                                                       \
    static void name();                                                                       \
    [[maybe_unused]] static const bool name##_is_added = add_test(#name, name, needs_strict); \
    static void name()

#define TEST(name) DEFINE_TEST(name, false)

// Exists only on the strict driver.
#define STRICT_TEST(name) DEFINE_TEST(name, true)

// Two tests, whose `devices` are one and two.
#define FLOW_TEST(name)                                                      \
    static void name(const ferry::device_list &devices);                     \
    TEST(name##_on_one_device) {                                             \
        name(open_device());                                                 \
    }                                                                        \
    TEST(name##_on_two_devices) {                                            \
        const ferry::device first = open_device(0), second = open_device(1); \
        name({first, second});                                               \
    }                                                                        \
    static void name(const ferry::device_list &devices)

// No std::exception, so that a test's own handlers leave it alone.
struct failed_check {
    std::string text;
};

[[noreturn]] void fail_check(const char *file, int line, const std::string &text);

#define CHECK(...) ((__VA_ARGS__) ? void() : fail_check(__FILE__, __LINE__, #__VA_ARGS__))
#define CL(call) CHECK((call) == CL_SUCCESS)

template <class Exception, class Body> Exception thrown_by(const char *file, int line, Body body) {
    try {
        body();
    } catch (const Exception &caught) {
        return caught;
    }
    fail_check(file, line, "nothing was thrown");
}

// The exception of this type that the statement throws.
#define THROWN(type, ...) thrown_by<type>(__FILE__, __LINE__, [&] { __VA_ARGS__; })

void check_error(const char *file, int line, const ferry::error &found, ferry_status status, const char *cause);

// The expression throws a ferry::error with this status, whose sentence contains `cause`.
#define REFUSED(status, cause, ...) \
    check_error(__FILE__, __LINE__, THROWN(ferry::error, static_cast<void>(__VA_ARGS__)), status, cause)

// Whether the generic lambda accepts an argument of this type.
template <class Argument, class Lambda> constexpr bool compiles(Lambda) {
    return std::is_invocable_v<Lambda, Argument>;
}

// The expression is well-formed if `x` has this type.
#define COMPILES(type, ...) compiles<type>([](auto &&x) -> decltype(void(__VA_ARGS__)) {})
#define FORWARDED std::forward<decltype(x)>(x)

template <class Owner>
constexpr bool is_move_only = std::is_nothrow_move_constructible_v<Owner> &&std::is_nothrow_move_assignable_v<Owner> &&
                              !std::is_copy_constructible_v<Owner> && !std::is_copy_assignable_v<Owner>;

// Null on other drivers.
extern const strict_controls *strict;

// A fresh device on the queue of the machine's first or second device. With only one, that is opened twice.
ferry::device open_device(std::size_t index = 0);

// Whether a device from open_device has logged a warning with this text during the test.
bool was_logged(const char *text);

struct release {
    void operator()(cl_mem mem) const noexcept {
        clReleaseMemObject(mem);
    }
    void operator()(cl_event event) const noexcept {
        clReleaseEvent(event);
    }
};
using plain_mem = std::unique_ptr<std::remove_pointer_t<cl_mem>, release>;

plain_mem new_buffer(const ferry::device &dev, const words &contents);
plain_mem new_image(const ferry::device &dev, cl_mem_object_type type, std::size_t width, std::size_t height,
                    std::size_t depth);

// Four bytes a pixel.
constexpr cl_image_format rgba = {CL_RGBA, CL_UNSIGNED_INT8};

// With plain OpenCL.
words contents_of(const ferry::device &dev, cl_mem mem, std::size_t count);

// Seeded anew for each test.
words random_words(std::size_t count);

// out[i] = 3 * in[i] + 1, by a kernel on the device of that index, and on the host.
void enqueue_step(cl_command_queue queue, cl_mem in, std::size_t in_offset, cl_mem out, std::size_t out_offset,
                  std::size_t count, std::size_t device_index = 0);
words stepped(words values);

// That kernel as a device stage.
void step_stage(const ferry::band &band, const ferry::device_view &in, const ferry::device_view &out);

template <class Range> words copy_of(const Range &range) {
    return words(range.begin(), range.end());
}

// A user event, which completes when it is opened or ends.
class gate {
  public:
    explicit gate(const ferry::device &dev);
    gate(const gate &) = delete;
    gate &operator=(const gate &) = delete;
    ~gate() {
        open();
    }

    void open() noexcept;
    cl_event get() const noexcept {
        return event_.get();
    }

  private:
    std::unique_ptr<std::remove_pointer_t<cl_event>, release> event_;
    bool is_open_ = false;
};

// For stages to throw. It is no std::exception.
struct stage_failure {
    std::size_t band;
};
