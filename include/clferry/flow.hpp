// Turns stages and their arrays into the params of a flow, and carries a stage's exception to the caller.
#ifndef CLFERRY_FLOW_HPP
#define CLFERRY_FLOW_HPP

#include "stage.hpp"

#include <cstdint>
#include <exception>
#include <functional>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <mutex>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace ferry {

// As in ferry_call_params.
struct flow_options {
    std::size_t band_rows = 0, depth = 0;
    const char *strategy = nullptr;
    const char *name = nullptr;
    std::size_t rows = 0; // Use only this many. By default every array must hold exactly the flow's rows.
};

// A parameter that takes one device, a braced list or a container of them.
class device_list {
  public:
    device_list(const device &only) {
        add(only);
    }
    device_list(std::initializer_list<std::reference_wrapper<const device>> devices) {
        for (const device &each : devices)
            add(each);
    }
    template <class Range,
              std::enable_if_t<
                  std::is_convertible_v<decltype(*std::begin(std::declval<const Range &>())), const device &>, int> = 0>
    device_list(const Range &devices) {
        for (const device &each : devices)
            add(each);
    }

  private:
    friend detail::access;

    void add(const device &each) {
        devices_.push_back(detail::access::state(each));
    }
    const std::vector<detail::shared_device> &state() const noexcept {
        return devices_;
    }

    std::vector<detail::shared_device> devices_;
};

namespace detail {

// Runs an action at the end of its scope. A handler could not stand in for it, since it would catch cancellation too.
template <class Action> class unless_dismissed : immovable {
  public:
    explicit unless_dismissed(Action action) noexcept : action_(action) {}
    ~unless_dismissed() {
        if (!is_dismissed_)
            action_();
    }

    void dismiss() noexcept {
        is_dismissed_ = true;
    }

  private:
    Action action_;
    bool is_dismissed_ = false;
};

// The library points into it, so it never moves.
class flow : immovable {
  public:
    struct member {
        std::shared_ptr<array_spec> identity;
        array_spec spec; // As it was when the flow was made.
    };

    flow(const device_list &devices, const std::vector<stage> &stages) : owners_(access::state(devices)) {
        if (owners_.empty())
            throw error(FERRY_INVALID, "a flow needs a device");
        for (const shared_device &owner : owners_)
            devices_.push_back(owner->get());
        for (const stage &each : stages)
            for (const array_use &use : access::state(each).uses)
                if (index_of(use.identity) == members_.size())
                    members_.push_back({use.identity, *use.identity});
        for (const member &each : members_)
            arrays_.push_back(describe(each.spec));
        callbacks_.reserve(stages.size());
        for (const stage &each : stages)
            add_stage(access::state(each));
    }

    const std::vector<member> &members() const noexcept {
        return members_;
    }

    // The number of members, if the array is none of them.
    std::size_t index_of(const std::shared_ptr<array_spec> &identity) const noexcept {
        std::size_t index = 0;
        while (index < members_.size() && members_[index].identity != identity)
            index++;
        return index;
    }

    // The rows of a flow over arrays with memory. Every array is checked against them.
    std::size_t rows(std::size_t chosen) const {
        const std::size_t count = chosen ? chosen : implied_rows();
        for (std::size_t index = 0; index < members_.size(); index++)
            check_size(index, count, !chosen);
        return count;
    }

    ferry_call_params call_params(std::size_t row_count, const flow_options &options) const noexcept {
        auto params = common_params<ferry_call_params>(row_count, options);
        params.enqueue = stages_.front().run;
        params.user = stages_.front().user;
        return params;
    }

    ferry_pipeline_params pipeline_params(std::size_t row_count, const flow_options &options) const noexcept {
        auto params = common_params<ferry_pipeline_params>(row_count, options);
        params.stages = stages_.data();
        params.stage_count = stages_.size();
        params.stage_stride = sizeof(ferry_stage);
        return params;
    }

    // Null for an array that is no buffer.
    static std::shared_ptr<buffer_state> buffer_of(const array_spec &spec) {
        if (!spec.source)
            return nullptr;
        auto found = spec.source->lock();
        if (!found)
            throw error(FERRY_INVALID, "a buffer of the flow has been destroyed");
        if (found->size != spec.size)
            throw error(FERRY_INVALID, "a buffer of the flow has been rebound to another size; make a new array of it");
        return found;
    }

    // Makes a call of the library's that runs the stages and is done with the buffers when it returns.
    template <class Function, class... Arguments> void run(Function function, Arguments... arguments) {
        std::vector<buffer_claim> claims;
        for (const member &each : members_)
            if (auto found = buffer_of(each.spec))
                claims.emplace_back(std::move(found), buffer_claim::for_flow);
        ferry_error cause;
        unless_dismissed forget([this] { take_exception(); });
        const ferry_status status = function(arguments..., &cause);
        forget.dismiss();
        if (status != FERRY_OK)
            raise(cause);
    }

    // The first exception that a stage on another thread has thrown, if any. It is then forgotten.
    std::exception_ptr take_exception() {
        const std::lock_guard<std::mutex> lock(mutex_);
        return std::exchange(exception_, nullptr);
    }

    // Whether the library has stopped the flow, as opposed to refusing a call.
    static bool is_failure(const ferry_error &cause) noexcept {
        return cause.status == FERRY_FAILED || cause.status == FERRY_NO_MEMORY;
    }

    [[noreturn]] void raise(const ferry_error &cause) {
        const std::exception_ptr first = is_failure(cause) ? take_exception() : nullptr;
        if (first && cause.cl_code == threw)
            std::rethrow_exception(first);
        throw error(cause);
    }

    // Ends a pipeline of these stages from a destructor.
    void destroy(ferry_pipeline **handle) noexcept {
        [[maybe_unused]] const no_cancellation guard;
        is_ending_ = true;
        ferry_pipeline_destroy(handle);
        const char *const what = "a stage threw while its stream was being destroyed";
        try {
            if (const std::exception_ptr first = take_exception())
                std::rethrow_exception(first);
        } catch (const std::exception &caught) {
            owners_.front()->warn(what, caught.what());
        } catch (...) {
            owners_.front()->warn(what, "it is no std::exception");
        }
    }

  private:
    // What a stage that threw returns to the library. It is no code of OpenCL's.
    static constexpr cl_int threw = INT32_MIN;

    struct callback {
        flow *owner;
        stage_spec spec;
        std::vector<array_binding> bindings;
        bool is_on_callers_thread;
    };

    static int call_stage(void *user, const ferry_band *given) {
        const callback &called = *static_cast<const callback *>(user);
        const auto invoke = [&] {
            return called.spec.invoke(called.spec.function.get(), *given, called.bindings.data());
        };
        // On the caller's thread the library lets exceptions through by itself. Catching would also catch the thread's
        // cancellation, which libc++ cannot throw again, nor libstdc++ inside another handler.
        if (called.is_on_callers_thread && !called.owner->is_ending_)
            return invoke();
        try {
            return invoke();
        } catch (...) {
            // The unwinding of a cancelled or exiting thread is no C++ exception, and must go on.
            if (!std::current_exception())
                throw;
            const std::lock_guard<std::mutex> lock(called.owner->mutex_);
            if (!called.owner->exception_)
                called.owner->exception_ = std::current_exception();
            return threw;
        }
    }

    static const char *name_or_null(const std::string &name) noexcept {
        return name.empty() ? nullptr : name.c_str();
    }

    static ferry_array describe(const array_spec &spec) {
        ferry_array described{};
        described.data = spec.data;
        if (const auto found = buffer_of(spec))
            described.buffer = found->handle;
        described.name = name_or_null(spec.name);
        described.row_bytes = checked_size(spec.width, spec.element_bytes);
        described.pitch = checked_size(spec.pitch, spec.element_bytes);
        described.role = spec.role;
        described.halo = spec.halo;
        described.multiply = spec.multiply;
        described.divide = spec.divide;
        described.type_bytes = spec.type_bytes;
        described.flags = spec.flags;
        described.image = spec.format ? &*spec.format : nullptr;
        return described;
    }

    void add_stage(const stage_spec &spec) {
        const bool has_thread = spec.side == FERRY_DEVICE ? devices_.size() > 1 : (spec.flags & FERRY_THREADED) != 0;
        callback &added = callbacks_.emplace_back(callback{this, spec, {}, !has_thread});
        ferry_stage described{};
        described.run = call_stage;
        if (devices_.size() > 1)
            name_ = std::to_string(std::hash<std::string>{}(name_)*31 + reinterpret_cast<std::uintptr_t>(spec.invoke));
        described.user = &added;
        described.name = name_or_null(added.spec.name);
        described.side = spec.side;
        described.flags = spec.flags;
        for (const array_use &use : spec.uses) {
            const std::size_t index = index_of(use.identity);
            added.bindings.push_back({index, &members_[index].spec});
            // The library refuses a flow with more arrays than bits.
            const std::uint32_t bit = index < 32 ? std::uint32_t{1} << index : 0;
            described.reads |= use.reads ? bit : 0;
            described.writes |= use.writes ? bit : 0;
        }
        stages_.push_back(described);
    }

    template <class Params> Params common_params(std::size_t row_count, const flow_options &options) const noexcept {
        auto params = defaults<Params>();
        params.rows = row_count;
        params.arrays = arrays_.data();
        params.array_count = arrays_.size();
        params.array_stride = sizeof(ferry_array);
        params.band_rows = options.band_rows;
        params.depth = options.depth;
        params.strategy = options.strategy;
        params.name = options.name ? options.name : name_or_null(name_);
        params.devices = devices_.data();
        params.device_count = devices_.size();
        return params;
    }

    // The last row needs no gap after it.
    static std::size_t whole_rows(const array_spec &spec) noexcept {
        return spec.size < spec.width ? 0 : (spec.size - spec.width) / (spec.pitch ? spec.pitch : spec.width) + 1;
    }

    // The most that every array has room for.
    std::size_t implied_rows() const {
        std::size_t count = SIZE_MAX;
        for (const member &each : members_)
            if (each.spec.size && each.spec.is_banded()) {
                const std::size_t room = checked_size(whole_rows(each.spec), each.spec.divide) / each.spec.multiply;
                count = room < count ? room : count;
            }
        if (count == SIZE_MAX)
            throw error(FERRY_INVALID, "no array has rows in memory; give the options' rows, or make a ferry::stream");
        return count ? count : 1;
    }

    void check_size(std::size_t index, std::size_t flow_rows, bool is_exact) const {
        const array_spec &spec = members_[index].spec;
        if (!spec.is_banded() || spec.role == FERRY_SCRATCH)
            return;
        const std::size_t needed = checked_size(flow_rows, spec.multiply, spec.divide - 1) / spec.divide;
        const std::size_t most = checked_size(needed, spec.pitch > spec.width ? spec.pitch : spec.width);
        if (whole_rows(spec) >= needed && (!is_exact || spec.size <= most))
            return;
        const std::string label =
            "array " + std::to_string(index) + (spec.name.empty() ? "" : " (\"" + spec.name + "\")");
        if (!spec.size)
            throw error(FERRY_INVALID, label + " has no memory, which suits only a ferry::stream");
        throw error(FERRY_OUT_OF_RANGE, label + " has " + std::to_string(spec.size) + " elements, but the flow takes " +
                                            std::to_string(needed) + " rows of " + std::to_string(spec.width));
    }

    std::vector<shared_device> owners_;
    std::vector<member> members_;
    std::vector<callback> callbacks_;

    std::vector<ferry_device *> devices_;
    std::vector<ferry_array> arrays_;
    std::vector<ferry_stage> stages_;
    // The library remembers which flows gain from several devices. All have one function, so the name tells them apart.
    std::string name_;

    std::mutex mutex_; // Guards `exception_`.
    std::exception_ptr exception_;
    bool is_ending_ = false; // Used on the caller's thread only.
};

// A ferry_pipeline with the flow that it points into.
class pipeline_state : immovable {
  public:
    pipeline_state(const device_list &devices, const std::vector<stage> &stages)
        : flow_(std::make_unique<flow>(devices, stages)) {}
    ~pipeline_state() {
        flow_->destroy(&handle_);
        // The library refuses, with a warning, to end a pipeline from its own stage. That stage is still running.
        if (handle_)
            flow_.release(); // NOLINT(bugprone-unused-return-value)
    }

    void create(std::size_t rows, const flow_options &options) {
        const ferry_pipeline_params params = flow_->pipeline_params(rows, options);
        checked(ferry_pipeline_create, nullptr, &params, &handle_);
    }

    void discard() {
        ferry_pipeline_discard(&handle_);
    }

    flow &work() const noexcept {
        return *flow_;
    }
    ferry_pipeline *get() const noexcept {
        return handle_;
    }

    ferry_flow_info info() const {
        auto found = defaults<ferry_flow_info>();
        checked(ferry_pipeline_query, handle_, &found);
        return found;
    }

  private:
    std::unique_ptr<flow> flow_;
    ferry_pipeline *handle_ = nullptr;
};

} // namespace detail
} // namespace ferry

#endif
