// Work that is under way: tickets, and OpenCL events.
#ifndef CLFERRY_TICKET_HPP
#define CLFERRY_TICKET_HPP

#include "device_state.hpp"
#include "handle.hpp"

#include <cstdio>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

namespace ferry {

// Its destructor waits, so declare it after the memory that the work uses.
class [[nodiscard]] ticket {
  public:
    ticket() noexcept = default;

    // Whether it has yet to be waited for.
    explicit operator bool() const noexcept {
        return bool(ticket_);
    }

    // Whether wait() would return at once.
    bool done() const {
        return ferry_ticket_done(ticket_.get());
    }

    // Throws the work's failure. It leaves the ticket empty, and does nothing on an empty one.
    void wait() {
        ferry_ticket *waited = ticket_.release();
        const detail::shared_device owner = std::move(ticket_.get_deleter().owner);
        detail::checked(ferry_ticket_wait, &waited);
    }

  private:
    friend detail::access;

    struct finish {
        detail::shared_device owner;
        void operator()(ferry_ticket *waited) const noexcept {
            [[maybe_unused]] const detail::no_cancellation guard;
            ferry_error cause;
            if (ferry_ticket_wait(&waited, &cause) != FERRY_OK)
                owner->warn("the work of a ticket that was not waited for has failed", cause.text);
        }
    };

    ticket(ferry_ticket *started, detail::shared_device owner) noexcept : ticket_(started, finish{std::move(owner)}) {}

    std::unique_ptr<ferry_ticket, finish> ticket_;
};

// The cl_event of a transfer. Like a ticket, and unlike a cl::Event, it waits in its destructor.
class [[nodiscard]] event {
  public:
    event() noexcept = default;

    explicit operator bool() const noexcept {
        return bool(event_);
    }

    // The cl_event, or a wrapper with a reference of its own: get<cl::Event>().
    template <class Event = cl_event> Event get() const {
        return detail::wrap<Event>(event_.get());
    }

    // Throws the transfer's failure. The event stays valid for wait lists. It does nothing on an empty one.
    void wait() {
        if (!event_)
            return;
        finish &ending = event_.get_deleter();
        if (ending.owner->is_forked())
            throw error(FERRY_UNSUPPORTED, "an event cannot be waited for in the child of a fork");
        const cl_int code = outcome(event_.get());
        ending.is_reported = true;
        if (code != CL_SUCCESS)
            throw error(FERRY_FAILED, "a transfer failed with OpenCL error " + std::to_string(code), code);
    }

  private:
    friend detail::access;

    static cl_int outcome(cl_event waited) {
        const cl_int code = clWaitForEvents(1, &waited);
        cl_int status = CL_COMPLETE;
        clGetEventInfo(waited, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, nullptr);
        return status < 0 ? status : code;
    }

    struct finish {
        detail::shared_device owner;
        bool is_reported;
        void operator()(cl_event waited) const noexcept {
            if (owner->is_forked())
                return;
            [[maybe_unused]] const detail::no_cancellation guard;
            if (const cl_int code = is_reported ? CL_SUCCESS : outcome(waited)) {
                char cause[32];
                std::snprintf(cause, sizeof cause, "OpenCL error %d", static_cast<int>(code));
                owner->warn("the transfer of an event that was not waited for has failed", cause);
            }
            clReleaseEvent(waited);
        }
    };

    event(cl_event started, detail::shared_device owner) noexcept : event_(started, finish{std::move(owner), false}) {}

    std::unique_ptr<std::remove_pointer_t<cl_event>, finish> event_;
};

namespace detail {

// Passes on the one reference that `started` has.
template <class Event> Event own_event(cl_event started, [[maybe_unused]] const shared_device &owner) {
    if constexpr (std::is_same_v<Event, event>)
        return access::make<event>(started, owner);
    else
        return wrap<Event>(started, false);
}

} // namespace detail

// A parameter that takes the address of a ferry::event, a cl::Event or a cl_event, to receive a transfer's event.
class event_output {
  public:
    event_output() noexcept = default;
    template <class Event>
    event_output(Event *target) noexcept
        : target_(target), assign_([](void *to, cl_event started, const detail::shared_device &owner) {
              *static_cast<Event *>(to) = detail::own_event<Event>(started, owner);
          }) {}

  private:
    friend class device;

    void *target_ = nullptr;
    void (*assign_)(void *, cl_event, const detail::shared_device &) = nullptr;
};

} // namespace ferry

#endif
