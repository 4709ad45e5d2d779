// Flows over items that the caller fills and collects one by one.
#ifndef CLFERRY_STREAM_HPP
#define CLFERRY_STREAM_HPP

#include "flow.hpp"

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace ferry {

namespace detail {

// Knows which slot and which item are still valid, and holds the buffers for as long as the library uses them.
class stream_state : immovable {
  public:
    stream_state(const device_list &devices, std::size_t rows, const std::vector<stage> &stages,
                 const flow_options &options)
        : pipeline_(devices, stages) {
        bool has_items = false;
        for (const flow::member &each : work().members())
            has_items = has_items || (!each.spec.size && each.spec.role != FERRY_SCRATCH);
        if (!has_items)
            throw error(FERRY_INVALID,
                        "a stream's items need an array without memory, such as ferry::in<float>(width)");
        if (options.rows && options.rows != rows)
            throw error(FERRY_INVALID, "the options' rows differ from the stream's");
        buffers_.resize(work().members().size());
        pipeline_.create(rows, options);
    }

    flow &work() const noexcept {
        return pipeline_.work();
    }
    pipeline_state &pipeline() noexcept {
        return pipeline_;
    }
    std::size_t in_flight() const noexcept {
        return in_flight_;
    }

    // Each slot and each item gets a new number. 0 stands for none.
    std::uint64_t slot() const noexcept {
        return slot_;
    }
    std::uint64_t item() const noexcept {
        return item_;
    }

    // Null if every slot is taken.
    const ferry_band *acquire() {
        if (slot_)
            throw error(FERRY_INVALID, "the stream's previous slot has not been submitted, and has not ended");
        claim_buffers();
        const ferry_band *acquired = nullptr;
        drive(FERRY_BUSY, ferry_pipeline_acquire, &acquired);
        item_ = 0;
        slot_ = acquired ? ++serial_ : 0;
        return acquired;
    }

    void submit(const ferry_submit_params &params) {
        claim_buffers();
        drive(FERRY_OK, ferry_pipeline_submit_part, &params);
        slot_ = 0;
        in_flight_++;
    }

    // Only a fork makes the library refuse this.
    void give_back() noexcept {
        auto params = defaults<ferry_submit_params>();
        params.flags = FERRY_DISCARD;
        ferry_pipeline_submit_part(pipeline_.get(), &params, nullptr);
        slot_ = 0;
    }

    // Null if no item is in flight, or with FERRY_TRY if none is ready.
    const ferry_band *collect(std::uint32_t flags) {
        const ferry_band *collected = nullptr;
        const ferry_status status = drive(flags ? FERRY_BUSY : FERRY_OK, ferry_pipeline_collect, flags, &collected);
        item_ = collected ? ++serial_ : 0;
        in_flight_ -= collected ? 1 : 0;
        for (std::size_t index = 0; status == FERRY_ENDED && index < buffers_.size(); index++)
            if (work().members()[index].spec.role == FERRY_ACCUMULATOR)
                buffers_[index].claim = {};
        return collected;
    }

  private:
    struct held_buffer {
        std::shared_ptr<buffer_state> source;
        buffer_claim claim; // An accumulator has none between FERRY_ENDED and the next item.
    };

    void drop_items() noexcept {
        work().take_exception();
        slot_ = item_ = 0;
        in_flight_ = 0;
        for (held_buffer &held : buffers_)
            held = {};
    }

    // All or none, so that a refusal leaves each buffer free to be mapped.
    void claim_buffers() {
        std::vector<std::pair<std::size_t, held_buffer>> taken;
        for (std::size_t index = 0; index < buffers_.size(); index++)
            if (const auto found = buffers_[index].claim ? nullptr : flow::buffer_of(work().members()[index].spec))
                taken.emplace_back(index, held_buffer{found, buffer_claim(found, buffer_claim::for_flow)});
        for (auto &each : taken)
            buffers_[each.first] = std::move(each.second);
    }

    template <class Function, class... Arguments>
    ferry_status drive(ferry_status expected, Function function, Arguments... arguments) {
        // A failure drops every item. So does an exception that passes through the library.
        unless_dismissed drop([this] { drop_items(); });
        ferry_error cause;
        const ferry_status status = function(pipeline_.get(), arguments..., &cause);
        if (status == FERRY_OK || !flow::is_failure(cause))
            drop.dismiss();
        if (status != FERRY_OK && status != FERRY_ENDED && status != expected)
            work().raise(cause);
        return status;
    }

    std::vector<held_buffer> buffers_; // Before the pipeline, which still uses them as it ends.
    pipeline_state pipeline_;
    std::uint64_t serial_ = 0, slot_ = 0, item_ = 0;
    std::size_t in_flight_ = 0;
};

// The position of an array that a slot or an item shows.
inline std::size_t shown_index(const flow &work, const ferry_band &shown, const std::shared_ptr<array_spec> &identity,
                               const char *kind) {
    const std::size_t index = work.index_of(identity);
    if (index == work.members().size() || !shown.views[index]->data)
        throw error(FERRY_INVALID, std::string("the array is not among the stream's ") + kind);
    return index;
}

} // namespace detail

// The inputs of a stream's next item. If it ends without having been submitted, the stream gets it back.
class slot {
  public:
    slot(slot &&) noexcept = default;
    slot &operator=(slot &&other) noexcept {
        slot taken(std::move(other));
        std::swap(stream_, taken.stream_);
        std::swap(band_, taken.band_);
        std::swap(serial_, taken.serial_);
        std::swap(bytes_, taken.bytes_);
        return *this;
    }
    ~slot() {
        const auto source = stream_.lock();
        if (source && source->slot() == serial_)
            source->give_back();
    }

    // The view lasts until the slot is submitted or ends, or the stream does.
    template <class T> host_view<T> operator[](const array<T> &input) const {
        const auto source = state();
        const std::size_t index = detail::shown_index(source->work(), *band_, detail::access::state(input), "inputs");
        return {*band_->views[index], source->work().members()[index].spec};
    }

    // Only this many elements of an input or an output count and move.
    template <class T> void shorten(const array<T> &shortened, std::size_t count) {
        const auto source = state();
        const std::size_t arrays = source->work().members().size();
        const std::size_t index = source->work().index_of(detail::access::state(shortened));
        if (index == arrays)
            throw error(FERRY_INVALID, "the array is not among the stream's");
        if (!count)
            throw error(FERRY_INVALID, "an item's array cannot be shortened to nothing");
        bytes_.resize(arrays);
        bytes_[index] = detail::checked_size(count, sizeof(T));
    }

    // Starts the item, with all its rows or only the first ones.
    void submit() {
        submit_rows(0);
    }
    void submit(std::size_t rows) {
        if (!rows)
            throw error(FERRY_INVALID, "an item cannot have 0 rows; let the slot end instead");
        submit_rows(rows);
    }

  private:
    friend detail::access;

    slot(const std::shared_ptr<detail::stream_state> &source, const ferry_band *acquired) noexcept
        : stream_(source), band_(acquired), serial_(source->slot()) {}

    std::shared_ptr<detail::stream_state> state() const {
        auto source = stream_.lock();
        if (!source || source->slot() != serial_)
            throw error(FERRY_INVALID, "the slot was submitted or moved from, or its stream has failed or ended");
        return source;
    }

    void submit_rows(std::size_t rows) {
        auto params = detail::defaults<ferry_submit_params>();
        params.rows = rows;
        params.bytes = bytes_.empty() ? nullptr : bytes_.data();
        state()->submit(params);
    }

    std::weak_ptr<detail::stream_state> stream_;
    const ferry_band *band_;
    std::uint64_t serial_;
    std::vector<std::size_t> bytes_;
};

// The outputs of a finished item. It and its views last until the stream's next acquire or collect.
class item {
  public:
    std::size_t index() const noexcept {
        return index_;
    }
    std::size_t rows() const noexcept {
        return rows_;
    }

    template <class T> host_view<const T> operator[](const array<T> &output) const {
        const auto source = stream_.lock();
        if (!source || source->item() != serial_)
            throw error(FERRY_INVALID, "the item is gone: its stream has acquired, collected, failed or ended since");
        const std::size_t shown = detail::shown_index(source->work(), *band_, detail::access::state(output), "outputs");
        return {*band_->views[shown], source->work().members()[shown].spec};
    }

  private:
    friend detail::access;

    item(const std::shared_ptr<detail::stream_state> &source, const ferry_band *collected) noexcept
        : stream_(source), band_(collected), serial_(source->item()), index_(collected->index), rows_(collected->rows) {
    }

    std::weak_ptr<detail::stream_state> stream_;
    const ferry_band *band_;
    std::uint64_t serial_;
    std::size_t index_, rows_;
};

// A pipeline whose items have `rows` each. Its destructor finishes the submitted items, so declare it after what its
// stages use. A failure drops every item, and the next acquire starts afresh. One thread at a time may use a stream.
class stream {
  public:
    stream() noexcept = default;
    stream(const device_list &devices, std::size_t rows, const std::vector<stage> &stages,
           const flow_options &options = {})
        : state_(std::make_shared<detail::stream_state>(devices, rows, stages, options)) {}

    explicit operator bool() const noexcept {
        return bool(state_);
    }

    // Empty if every slot is taken: collect an item first.
    [[nodiscard]] std::optional<slot> acquire() {
        const auto running = shared();
        if (const ferry_band *acquired = running->acquire())
            return detail::access::make<slot>(running, acquired);
        return std::nullopt;
    }

    // Waits for the oldest item. Empty if none is in flight; accumulators are then the caller's until the next acquire.
    std::optional<item> collect() {
        return collect_with(0);
    }

    // Also empty if the oldest item is not ready.
    std::optional<item> try_collect() {
        return collect_with(FERRY_TRY);
    }

    // Submitted, and not yet collected.
    std::size_t in_flight() const {
        return shared()->in_flight();
    }

    // Collects every item and drops its outputs, as the destructor does, but throws a failure.
    void finish() {
        while (collect()) {
        }
    }

    // Ends the stream. It starts no stage and brings no accumulator back.
    void discard() {
        if (!state_)
            return;
        state_->pipeline().discard();
        if (state_->pipeline().get())
            throw error(FERRY_INVALID, "a stage must not discard its own stream");
        state_.reset();
    }

    ferry_flow_info info() const {
        return shared()->pipeline().info();
    }

  private:
    // A copy, since a stage may move or destroy this object.
    std::shared_ptr<detail::stream_state> shared() const {
        return detail::required(state_, "stream");
    }

    std::optional<item> collect_with(std::uint32_t flags) {
        const auto running = shared();
        if (const ferry_band *collected = running->collect(flags))
            return detail::access::make<item>(running, collected);
        return std::nullopt;
    }

    detail::owned<detail::stream_state> state_;
};

} // namespace ferry

#endif
