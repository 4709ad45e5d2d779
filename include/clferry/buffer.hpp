// Typed buffers, and their scoped maps.
#ifndef CLFERRY_BUFFER_HPP
#define CLFERRY_BUFFER_HPP

#include "buffer_state.hpp"
#include "device.hpp"

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

namespace ferry {

// As in ferry_buffer_params.
struct buffer_options {
    ferry_use use = FERRY_USE_REUSED;
    const char *strategy = nullptr;
    const char *name = nullptr;
    std::uint32_t type_bytes = 0;
    std::uint32_t flags = 0;
};

// Kernels get a 2D image, and the host its rows. The buffer's element is one pixel, and all three count pixels.
struct image {
    cl_image_format format{};
    std::size_t width = 0, height = 0;
    std::size_t pitch = 0; // Of the host side. Default: packed.
};

// The descriptor stays the caller's.
struct dma_buf {
    int descriptor;
};

// Some elements of a buffer. By default, all from `first` on.
struct part {
    std::size_t first = 0, count = SIZE_MAX;
};

// The host's turn with a buffer, as a range. While it lives, the buffer's memory does, and other hand-overs throw.
template <class T> class [[nodiscard]] mapping {
  public:
    using element_type = T;
    using value_type = std::remove_const_t<T>;
    using iterator = T *;

    mapping() noexcept = default;

    explicit operator bool() const noexcept {
        return bool(claim_);
    }

    T *data() const noexcept {
        return claim_ ? elements_.data() : nullptr;
    }
    std::size_t size() const noexcept {
        return claim_ ? elements_.size() : 0;
    }
    bool empty() const noexcept {
        return !size();
    }
    T *begin() const noexcept {
        return data();
    }
    T *end() const noexcept {
        return data() + size();
    }
    T &operator[](std::size_t index) const noexcept {
        return elements_[index];
    }

    // Ends it before its scope does. The data stays with the host until the buffer is handed over.
    void reset() noexcept {
        claim_ = {};
    }

  private:
    friend detail::access;

    mapping(detail::buffer_claim claim, span<T> elements) noexcept : claim_(std::move(claim)), elements_(elements) {}

    detail::buffer_claim claim_;
    span<T> elements_;
};

// Elements that are with the host or with the device. One thread at a time may use a buffer.
template <class T> class buffer {
    static_assert(std::is_trivially_copyable_v<T> && !std::is_const_v<T>, "a buffer's elements are written as bytes");

  public:
    using value_type = T;

    buffer() noexcept = default;

    // The contents start undefined. To start from memory of your own, see ferry::adopt.
    buffer(const device &owner, std::size_t count, const buffer_options &options = {})
        : buffer(owner, span<T>(nullptr, count), nullptr, nullptr, options) {}
    buffer(const device &owner, const image &shape, const buffer_options &options = {})
        : buffer(owner, span<T>(), &shape, nullptr, options) {}
    buffer(const device &owner, dma_buf shared, std::size_t count, const buffer_options &options = {})
        : buffer(owner, span<T>(nullptr, count), nullptr, &shared.descriptor, options) {}

    explicit operator bool() const noexcept {
        return bool(state_);
    }

    // For the calls of clferry.h, which do not know of mappings. Null if the buffer is empty.
    ferry_buffer *get() const noexcept {
        return state_ ? state_->handle : nullptr;
    }

    // Of an image: from its first pixel to its last, with the gaps between rows.
    std::size_t size() const noexcept {
        return state_ ? state_->size : 0;
    }

    ferry_buffer_info info() const {
        auto found = detail::defaults<ferry_buffer_info>();
        detail::checked(ferry_buffer_query, state()->handle, &found);
        return found;
    }

    // The host's turns: FERRY_READ_WRITE, FERRY_READ and FERRY_OVERWRITE.
    mapping<T> map(part range = {}, const wait_list &after = {}) {
        return map_as<T>(FERRY_READ_WRITE, range, after);
    }
    mapping<const T> map_read(part range = {}, const wait_list &after = {}) {
        return map_as<const T>(FERRY_READ, range, after);
    }
    mapping<T> map_overwrite(part range = {}, const wait_list &after = {}) {
        return map_as<T>(FERRY_OVERWRITE, range, after);
    }

    // The device's turn, which lasts until the next map. Gives the cl_mem, or a wrapper: to_device<cl::Buffer>().
    template <class Memory = cl_mem>
    Memory to_device(ferry_access access = FERRY_READ_WRITE, part range = {}, const wait_list &after = {}) {
        cl_mem mem = nullptr;
        ferry_turn turn = turn_of(state()->unmapped(), FERRY_DEVICE, access, range);
        turn.mem = &mem;
        hand_over(turn, after, nullptr);
        return detail::wrap<Memory>(mem);
    }

    // The turn of a dma-buf's other users.
    void to_external(ferry_access access = FERRY_READ_WRITE) {
        detail::checked(ferry_buffer_external, state()->unmapped(), access);
    }

    // Starts to bring the data to FERRY_HOST or FERRY_DEVICE, so that the next turn there has nothing left to move.
    ticket prefetch(ferry_side side, part range = {}, const wait_list &after = {}) {
        void *unused = nullptr;
        ferry_ticket *started = nullptr;
        ferry_turn turn = turn_of(state()->unmapped(), side, FERRY_READ, range);
        turn.pointer = side == FERRY_HOST ? &unused : nullptr;
        hand_over(turn, after, &started);
        return detail::access::make<ticket>(started, state_->owner);
    }

    // Gives adopted memory or a dma-buf back, holding the contents, and throws where the destructor would log.
    void detach() {
        detail::checked(ferry_buffer_detach, unshared());
    }

    // Detaches, or with FERRY_DISCARD drops the contents, and adopts another range.
    void rebind(span<T> memory, std::uint32_t flags = 0) {
        ferry_buffer *rebound = unshared();
        check_adopted(memory, state_->pitch, state_->height);
        auto params = detail::defaults<ferry_rebind_params>();
        params.adopt = memory.data();
        params.bytes = state_->height ? 0 : detail::bytes_of(memory);
        params.flags = flags;
        detail::checked(ferry_buffer_rebind, rebound, &params);
        state_->size = info().bytes / sizeof(T);
    }

    // Ends the buffer and fetches nothing: adopted memory is left with unspecified contents.
    void discard() {
        if (!state_)
            return;
        unshared();
        ferry_buffer_discard(&state_->handle);
        state_.reset();
    }

  private:
    friend detail::access;

    // `memory` has a size but no address unless it is to be adopted.
    buffer(const device &owner, span<T> memory, const image *shape, const int *descriptor,
           const buffer_options &options)
        : state_(std::make_shared<detail::buffer_state>()) {
        auto params = detail::defaults<ferry_buffer_params>();
        params.adopt = memory.data();
        params.dma_buf = descriptor;
        params.use = options.use;
        params.strategy = options.strategy;
        params.name = options.name;
        params.type_bytes = options.type_bytes;
        params.flags = options.flags;
        if (shape) {
            params.image = &shape->format;
            params.width = state_->width = shape->width;
            params.height = state_->height = shape->height;
            state_->pitch = shape->pitch ? shape->pitch : shape->width;
            params.pitch = detail::checked_size(state_->pitch, sizeof(T));
        } else {
            params.bytes = detail::bytes_of(memory);
        }
        if (params.adopt)
            check_adopted(memory, state_->pitch, state_->height);
        state_->owner = detail::access::state(owner);
        detail::checked(ferry_buffer_create, owner.get(), &params, &state_->handle);

        const std::size_t bytes = info().bytes;
        state_->size = bytes / sizeof(T);
        const std::size_t pixel_bytes = shape ? (bytes - (shape->height - 1) * params.pitch) / shape->width : sizeof(T);
        if (pixel_bytes != sizeof(T))
            throw error(FERRY_INVALID, "the image's pixels have " + std::to_string(pixel_bytes) +
                                           " bytes, but the buffer's elements " + std::to_string(sizeof(T)));
    }

    static void check_adopted(span<T> memory, std::size_t pitch, std::size_t height) {
        if (memory.empty())
            throw error(FERRY_INVALID, "the range to adopt is empty");
        if (memory.size() < detail::checked_size(pitch, height))
            throw error(FERRY_OUT_OF_RANGE, "the range to adopt has " + std::to_string(memory.size()) +
                                                " elements, but the image " + std::to_string(height) + " rows of " +
                                                std::to_string(pitch));
    }

    const std::shared_ptr<detail::buffer_state> &state() const {
        return detail::required(state_, "buffer");
    }

    // For a call that takes the memory away.
    ferry_buffer *unshared() const {
        if (state().use_count() > 1)
            detail::buffer_state::refuse(state_->users.load(std::memory_order_acquire));
        return state_->handle;
    }

    ferry_turn turn_of(ferry_buffer *handed, ferry_side side, ferry_access access, part range) const {
        ferry_turn turn{};
        turn.buffer = handed;
        turn.side = side;
        turn.access = access;
        turn.bytes = detail::checked_count(range.first, range.count, size()) * sizeof(T);
        turn.offset = range.first * sizeof(T);
        // To the library, 0 bytes mean all that follow.
        if (!turn.bytes)
            throw error(FERRY_INVALID, "the part of the buffer is empty");
        return turn;
    }

    static void hand_over(const ferry_turn &turn, const wait_list &after, ferry_ticket **started) {
        auto params = detail::defaults<ferry_handover_params>();
        params.items = &turn;
        params.count = 1;
        params.stride = sizeof turn;
        params.wait_list = after.data();
        params.wait_count = after.size();
        params.ticket = started;
        detail::checked(ferry_handover, &params);
    }

    template <class Element> mapping<Element> map_as(ferry_access access, part range, const wait_list &after) {
        detail::buffer_claim claim(state(), detail::buffer_claim::for_map);
        void *first = nullptr;
        ferry_turn turn = turn_of(state_->handle, FERRY_HOST, access, range);
        turn.pointer = &first;
        hand_over(turn, after, nullptr);
        return detail::access::make<mapping<Element>>(
            std::move(claim), span<Element>(static_cast<Element *>(first), turn.bytes / sizeof(T)));
    }

    detail::owned<detail::buffer_state> state_;
};

namespace detail {

template <class T>
buffer<T> adopt(const device &owner, span<T> memory, const image *shape, const buffer_options &options) {
    if (memory.empty() || !memory.data())
        throw error(FERRY_INVALID, "the range to adopt is empty");
    return access::make<buffer<T>>(owner, memory, shape, nullptr, options);
}

} // namespace detail

// A buffer whose host side and first contents are this range. The range belongs to it, and receives the results when it
// is detached, rebound or destroyed. For an image it holds `height` whole pitches.
template <class Range, detail::if_writable<Range> = 0, detail::if_not_temporary<Range> = 0>
[[nodiscard]] auto adopt(const device &owner, Range &&memory, const buffer_options &options = {}) {
    return detail::adopt<detail::value_t<Range>>(owner, memory, nullptr, options);
}
template <class Range, detail::if_writable<Range> = 0, detail::if_not_temporary<Range> = 0>
[[nodiscard]] auto adopt(const device &owner, const image &shape, Range &&memory, const buffer_options &options = {}) {
    return detail::adopt<detail::value_t<Range>>(owner, memory, &shape, options);
}

} // namespace ferry

#endif
