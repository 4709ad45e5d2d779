// A device, and transfers between any cl_mem and any contiguous range.
#ifndef CLFERRY_DEVICE_HPP
#define CLFERRY_DEVICE_HPP

#include "place.hpp"
#include "span.hpp"
#include "ticket.hpp"

#include <cstdint>
#include <iterator>
#include <memory>
#include <string>

namespace ferry {

// Any number of threads may use one device.
class device {
  public:
    // CLFERRY_DEVICE, or else the best device.
    device() : device(ferry_open_params{}) {}

    // The params need no `struct_size`. Their `log_user` must outlive every object of the device.
    explicit device(const ferry_open_params &params) : state_(std::make_shared<detail::device_state>(params)) {}

    // An index, "gpu", "cpu" or part of a name.
    explicit device(const std::string &name, const ferry_open_params &params = {})
        : device(with(params, &ferry_open_params::device, name.c_str())) {}

    // Joins this queue, with its context and device.
    explicit device(handle<cl_command_queue> joined, const ferry_open_params &params = {})
        : device(with(params, &ferry_open_params::queue, detail::required(joined.get(), "queue"))) {}

    // Creates a queue in this context.
    explicit device(handle<cl_context> joined, const ferry_open_params &params = {})
        : device(with(params, &ferry_open_params::context, detail::required(joined.get(), "context"))) {}

    explicit operator bool() const noexcept {
        return bool(state_);
    }

    // For the calls of clferry.h. Null if the device is empty.
    ferry_device *get() const noexcept {
        return state_ ? state_->get() : nullptr;
    }

    // The bare handle, or a wrapper with a reference of its own: context<cl::Context>().
    template <class Context = cl_context> Context context() const {
        return detail::wrap<Context>(ferry_cl_context(state()->get()));
    }
    template <class Device = cl_device_id> Device id() const {
        return detail::wrap<Device>(ferry_cl_device(state()->get()));
    }
    template <class Queue = cl_command_queue> Queue queue() const {
        return detail::wrap<Queue>(ferry_cl_queue(state()->get()));
    }

    ferry_device_info info() const {
        auto found = detail::defaults<ferry_device_info>();
        detail::checked(ferry_device_query, state()->get(), &found);
        return found;
    }

    void trim() const {
        ferry_trim(state()->get());
    }

    // These two return with the bytes in place. They move the whole range, or the box's part of it.
    template <class Range, detail::if_elements_can_be_copied_as_bytes<Range> = 0>
    void write(handle<cl_mem> to, Range &&from, const place &where = {}, const wait_list &after = {},
               std::uint32_t flags = 0) const {
        const ferry_transfer_params params = upload(to, from, where, after, flags);
        detail::checked(ferry_transfer, get(), &params);
    }
    template <class Range, detail::if_writable<Range> = 0>
    void read(handle<cl_mem> from, Range &&to, const place &where = {}, const wait_list &after = {},
              std::uint32_t flags = 0) const {
        const ferry_transfer_params params = download(from, to, where, after, flags);
        detail::checked(ferry_transfer, get(), &params);
    }

    // These two run beside later commands on the queue, in no order with them.
    template <class Range, detail::if_elements_can_be_copied_as_bytes<Range> = 0, detail::if_not_temporary<Range> = 0>
    ticket write_async(handle<cl_mem> to, Range &&from, const place &where = {}, const wait_list &after = {},
                       std::uint32_t flags = 0, event_output done = {}) const {
        return start(upload(to, from, where, after, flags), done);
    }
    template <class Range, detail::if_writable<Range> = 0, detail::if_not_temporary<Range> = 0>
    ticket read_async(handle<cl_mem> from, Range &&to, const place &where = {}, const wait_list &after = {},
                      std::uint32_t flags = 0, event_output done = {}) const {
        return start(download(from, to, where, after, flags), done);
    }

    // These two are ordered like non-blocking commands on the queue. `Event` may also be cl::Event or cl_event.
    template <class Event = event, class Range, detail::if_elements_can_be_copied_as_bytes<Range> = 0,
              detail::if_not_temporary<Range> = 0>
    [[nodiscard]] Event enqueue_write(handle<cl_mem> to, Range &&from, const place &where = {},
                                      const wait_list &after = {}, std::uint32_t flags = 0) const {
        return enqueue<Event>(upload(to, from, where, after, flags));
    }
    template <class Event = event, class Range, detail::if_writable<Range> = 0, detail::if_not_temporary<Range> = 0>
    [[nodiscard]] Event enqueue_read(handle<cl_mem> from, Range &&to, const place &where = {},
                                     const wait_list &after = {}, std::uint32_t flags = 0) const {
        return enqueue<Event>(download(from, to, where, after, flags));
    }

  private:
    friend detail::access;

    const detail::shared_device &state() const {
        return detail::required(state_, "device");
    }

    template <class Value>
    static ferry_open_params with(ferry_open_params params, Value ferry_open_params::*member, Value value) {
        params.*member = value;
        return params;
    }

    ferry_transfer_params describe(handle<cl_mem> mem, std::size_t bytes, const place &where, const wait_list &after,
                                   std::uint32_t flags) const {
        auto params = detail::defaults<ferry_transfer_params>();
        params.mem = mem.get();
        params.wait_list = after.data();
        params.wait_count = after.size();
        params.flags = flags;
        // After a fork the library refuses the transfer, and the cl_mem must not be asked anything.
        if (!state()->is_forked())
            where.apply(params, bytes);
        return params;
    }

    template <class Range>
    ferry_transfer_params upload(handle<cl_mem> mem, Range &range, const place &where, const wait_list &after,
                                 std::uint32_t flags) const {
        ferry_transfer_params params = describe(mem, detail::bytes_of(range), where, after, flags);
        params.from = std::data(range);
        return params;
    }

    template <class Range>
    ferry_transfer_params download(handle<cl_mem> mem, Range &range, const place &where, const wait_list &after,
                                   std::uint32_t flags) const {
        ferry_transfer_params params = describe(mem, detail::bytes_of(range), where, after, flags);
        params.to = std::data(range);
        return params;
    }

    ticket start(ferry_transfer_params params, event_output done) const {
        ferry_ticket *started = nullptr;
        cl_event completion = nullptr;
        params.ticket = &started;
        params.event = done.target_ ? &completion : nullptr;
        detail::checked(ferry_transfer, get(), &params);
        auto result = detail::access::make<ticket>(started, state());
        if (done.target_)
            done.assign_(done.target_, completion, state());
        return result;
    }

    template <class Event> Event enqueue(ferry_transfer_params params) const {
        cl_event completion = nullptr;
        params.event = &completion;
        detail::checked(ferry_transfer, get(), &params);
        return detail::own_event<Event>(completion, state());
    }

    detail::owned<const detail::device_state> state_;
};

// One end of a copy.
struct location {
    const device &owner;
    handle<cl_mem> mem;
    std::size_t offset = 0; // In bytes.
};

// Copies between devices of any platforms: copy({gpu, source}, {cpu, target, offset}, bytes).
inline void copy(const location &from, const location &to, std::size_t bytes) {
    auto params = detail::defaults<ferry_copy_params>();
    params.from_device = detail::access::state(from.owner)->get();
    params.to_device = detail::access::state(to.owner)->get();
    params.from = from.mem.get();
    params.to = to.mem.get();
    params.from_offset = from.offset;
    params.to_offset = to.offset;
    params.bytes = bytes;
    detail::checked(ferry_copy, &params);
}

} // namespace ferry

#endif
