// A ferry_buffer, and who may hand it over.
#ifndef CLFERRY_BUFFER_STATE_HPP
#define CLFERRY_BUFFER_STATE_HPP

#include "device_state.hpp"

#include <atomic>
#include <memory>
#include <utility>

namespace ferry::detail {

// Every hand-over ends the buffer's host pointer. So a map excludes all other users, and flows exclude maps.
struct buffer_state : immovable {
    static constexpr int mapped = -1;

    shared_device owner;
    ferry_buffer *handle = nullptr;
    std::size_t size = 0;                         // In elements, as are the next two.
    std::size_t width = 0, height = 0, pitch = 0; // 0 unless it is an image.
    std::atomic<int> users{0};                    // `mapped`, or a number of flows.

    ~buffer_state() {
        [[maybe_unused]] const no_cancellation guard;
        ferry_buffer_destroy(&handle);
    }

    [[noreturn]] static void refuse(int found) {
        throw error(FERRY_INVALID, found == mapped ? "the buffer is still mapped; let that mapping end first"
                                                   : "a flow is using the buffer; let that flow end first");
    }

    // For a hand-over that gives no pointer.
    ferry_buffer *unmapped() const {
        if (users.load(std::memory_order_acquire) == mapped)
            refuse(mapped);
        return handle;
    }
};

// Counts as one of a buffer's users, and keeps the buffer alive.
class buffer_claim {
  public:
    enum kind { for_map, for_flow };

    buffer_claim() noexcept = default;
    buffer_claim(std::shared_ptr<buffer_state> claimed, kind purpose) {
        const int step = purpose == for_map ? buffer_state::mapped : 1;
        int found = claimed->users.load(std::memory_order_acquire);
        do {
            if (found == buffer_state::mapped || (found && purpose == for_map))
                buffer_state::refuse(found);
        } while (!claimed->users.compare_exchange_weak(found, found + step, std::memory_order_acquire));
        buffer_ = std::move(claimed);
        step_ = step;
    }
    buffer_claim(buffer_claim &&) noexcept = default;
    buffer_claim &operator=(buffer_claim &&other) noexcept {
        buffer_claim taken(std::move(other));
        std::swap(buffer_, taken.buffer_);
        std::swap(step_, taken.step_);
        return *this;
    }
    ~buffer_claim() {
        if (buffer_)
            buffer_->users.fetch_sub(step_, std::memory_order_release);
    }

    explicit operator bool() const noexcept {
        return bool(buffer_);
    }

  private:
    std::shared_ptr<buffer_state> buffer_;
    int step_ = 0;
};

} // namespace ferry::detail

#endif
