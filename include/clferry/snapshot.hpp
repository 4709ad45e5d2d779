// Pictures of buffers, which download while later kernels run.
#ifndef CLFERRY_SNAPSHOT_HPP
#define CLFERRY_SNAPSHOT_HPP

#include "buffer.hpp"

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <tuple>

namespace ferry {

namespace detail {

template <std::size_t Count> struct snapshot_state : immovable {
    struct caption {
        std::size_t step;
        std::array<std::size_t, Count> sizes;
    };

    ferry_snapshot *handle = nullptr;
    // The library carries an index into these as its `step`. While one picture is viewed, the next has the other.
    caption captions[2] = {};
    std::size_t next_caption = 0;
    std::atomic<bool> is_exhausted{false};

    ~snapshot_state() {
        [[maybe_unused]] const no_cancellation guard;
        ferry_snapshot_destroy(&handle);
    }
};

} // namespace detail

// The next picture cannot be taken until this one ends. It keeps its snapshot alive.
template <class... Types> class picture {
  public:
    std::size_t step() const noexcept {
        return caption_.step;
    }

    // The elements of the buffer at this position, until the picture ends. An image's rows are packed.
    template <std::size_t Index = 0> auto get() const & {
        using element = const std::tuple_element_t<Index, std::tuple<Types...>>;
        const ferry_picture *viewed = detail::required(viewed_, "picture").get();
        return span<element>(static_cast<element *>(viewed->data[Index]), caption_.sizes[Index]);
    }
    template <std::size_t Index = 0> void get() const && = delete;

  private:
    friend detail::access;
    using state = detail::snapshot_state<sizeof...(Types)>;

    struct release {
        std::shared_ptr<state> source;
        void operator()(const ferry_picture *) const noexcept {
            ferry_snapshot_release(source->handle);
        }
    };

    picture(const std::shared_ptr<state> &source, const ferry_picture *viewed) noexcept
        : viewed_(viewed, release{source}), caption_(source->captions[viewed->step]) {}

    std::unique_ptr<const ferry_picture, release> viewed_;
    typename state::caption caption_;
};

// Holds one picture at a time, of a buffer of each type. One thread may take pictures while another views them.
template <class... Types> class snapshot {
    static_assert(sizeof...(Types) > 0, "name the element type of each buffer");

  public:
    snapshot() noexcept = default;
    explicit snapshot(const device &owner) : state_(std::make_shared<state>()) {
        detail::checked(ferry_snapshot_create, detail::access::state(owner)->get(), &state_->handle);
    }

    explicit operator bool() const noexcept {
        return bool(state_);
    }

    // Pictures the buffers as the commands now on the queue will leave them, once the previous picture has ended.
    // False after end().
    bool take(std::size_t step, buffer<Types> &...buffers) {
        return take_with(0, step, buffers...);
    }

    // Also false if the previous picture has not ended.
    bool try_take(std::size_t step, buffer<Types> &...buffers) {
        return take_with(FERRY_TRY, step, buffers...);
    }

    // Waits for a picture. Empty after end(), once the last picture has been viewed.
    [[nodiscard]] std::optional<picture<Types...>> view() {
        return view_with(0);
    }

    // Also empty if none is ready; exhausted() tells the two apart.
    [[nodiscard]] std::optional<picture<Types...>> try_view() {
        return view_with(FERRY_TRY);
    }

    // Whether a view has found that no picture is to come.
    bool exhausted() const {
        return shared()->is_exhausted.load(std::memory_order_relaxed);
    }

    // Tells the other thread that no more pictures will be taken, or viewed.
    void end() {
        ferry_snapshot_end(shared()->handle);
    }

  private:
    using state = detail::snapshot_state<sizeof...(Types)>;

    const std::shared_ptr<state> &shared() const {
        return detail::required(state_, "snapshot");
    }

    static std::size_t packed_size(const detail::buffer_state &pictured) noexcept {
        return pictured.height ? pictured.width * pictured.height : pictured.size;
    }

    static bool succeeded(ferry_status status, std::uint32_t flags, const ferry_error &cause) {
        if (status != FERRY_OK && status != FERRY_ENDED && !(status == FERRY_BUSY && flags))
            throw error(cause);
        return status == FERRY_OK;
    }

    bool take_with(std::uint32_t flags, std::size_t step, buffer<Types> &...buffers) {
        state &taker = *shared();
        ferry_buffer *const handles[] = {detail::access::state(buffers)->unmapped()...};
        taker.captions[taker.next_caption] = {step, {packed_size(*detail::access::state(buffers))...}};
        auto params = detail::defaults<ferry_snapshot_params>();
        params.buffers = handles;
        params.count = sizeof...(Types);
        params.step = taker.next_caption;
        params.flags = flags;
        ferry_error cause;
        if (!succeeded(ferry_snapshot_take(taker.handle, &params, &cause), flags, cause))
            return false;
        taker.next_caption ^= 1;
        return true;
    }

    std::optional<picture<Types...>> view_with(std::uint32_t flags) {
        const ferry_picture *viewed = nullptr;
        ferry_error cause;
        const ferry_status status = ferry_snapshot_view(shared()->handle, flags, &viewed, &cause);
        if (status == FERRY_ENDED)
            state_->is_exhausted.store(true, std::memory_order_relaxed);
        if (!succeeded(status, flags, cause))
            return std::nullopt;
        return detail::access::make<picture<Types...>>(shared(), viewed);
    }

    detail::owned<state> state_;
};

} // namespace ferry

#endif
