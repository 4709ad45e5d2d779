// Flows over whole arrays: calls, pipelines and their tuning.
#ifndef CLFERRY_PIPELINE_HPP
#define CLFERRY_PIPELINE_HPP

#include "flow.hpp"

#include <functional>
#include <memory>
#include <vector>

namespace ferry {

// Runs one device stage over the bands of the arrays, and returns with the results in place. `function` gets the band
// and a device_view of each array.
template <class Function, class... Types>
ferry_flow_info call(const device_list &devices, const flow_options &options, Function &&function,
                     const array<Types> &...arrays) {
    // The library takes each array's use from its role.
    detail::flow work(devices, {device_stage(std::ref(function), reads(arrays)...)});
    auto info = detail::defaults<ferry_flow_info>();
    ferry_call_params params = work.call_params(work.rows(options.rows), options);
    params.info = &info;
    work.run(ferry_call, nullptr, &params);
    return info;
}

template <class Function, class... Types>
ferry_flow_info call(const device_list &devices, Function &&function, const array<Types> &...arrays) {
    return ferry::call(devices, flow_options{}, function, arrays...);
}

// Any sequence of CPU and device stages, over the arrays that they use. One thread at a time may use a pipeline.
class pipeline {
  public:
    pipeline() noexcept = default;
    pipeline(const device_list &devices, const std::vector<stage> &stages, const flow_options &options = {})
        : state_(std::make_shared<detail::pipeline_state>(devices, stages)) {
        state_->create(state_->work().rows(options.rows), options);
    }

    explicit operator bool() const noexcept {
        return bool(state_);
    }

    // Returns with the results in place. It may be called again, also after a failure.
    void run() {
        // A copy, since a stage may move or destroy this object.
        const std::shared_ptr<detail::pipeline_state> running = detail::required(state_, "pipeline");
        running->work().run(ferry_pipeline_run, running->get());
    }

    // Describes the latest run, also one that failed.
    ferry_flow_info info() const {
        return detail::required(state_, "pipeline")->info();
    }

  private:
    detail::owned<detail::pipeline_state> state_;
};

// Times the stages under each strategy and band size, and remembers the fastest for flows with the options' name.
// Returns the trials, the fastest first. The arrays end up as they were.
inline std::vector<ferry_trial> tune(const device &owner, const std::vector<stage> &stages,
                                     const flow_options &options) {
    constexpr std::size_t most_trials = 64; // Twice what all strategies and band sizes make.
    detail::flow work(owner, stages);
    const ferry_pipeline_params tuned = work.pipeline_params(work.rows(options.rows), options);
    std::vector<ferry_trial> trials(most_trials);
    std::size_t filled = 0;
    auto params = detail::defaults<ferry_tune_params>();
    params.pipeline = &tuned;
    params.items = trials.data();
    params.count = trials.size();
    params.stride = sizeof(ferry_trial);
    params.filled = &filled;
    work.run(ferry_tune, owner.get(), &params);
    trials.resize(filled);
    return trials;
}

} // namespace ferry

#endif
