// Callables as the stages of a flow.
#ifndef CLFERRY_STAGE_HPP
#define CLFERRY_STAGE_HPP

#include "view.hpp"

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace ferry {

namespace detail {

struct array_use {
    std::shared_ptr<array_spec> identity;
    bool reads, writes;
};

// `Element` is const if the stage only reads.
template <class Element> struct use_of { array_use use; };

// Where a flow keeps one of a stage's arrays.
struct array_binding {
    std::size_t index;
    const array_spec *spec;
};

struct stage_spec {
    std::shared_ptr<void> function;
    cl_int (*invoke)(void *function, const ferry_band &given, const array_binding *bindings) = nullptr;
    std::vector<array_use> uses;
    ferry_side side = FERRY_HOST;
    std::uint32_t flags = 0;
    std::string name;
};

template <class Function, class... Views, std::size_t... Index>
cl_int invoke_with(Function &function, const ferry_band &given, const array_binding *bindings,
                   std::index_sequence<Index...>) {
    static_assert(std::is_invocable_v<Function &, const band &, Views...>,
                  "a stage takes a const ferry::band & and then a view of each array: ferry::device_view in a device "
                  "stage, and in a CPU stage ferry::host_view<T>, or ferry::host_view<const T> for what it only reads");
    using result = std::invoke_result_t<Function &, const band &, Views...>;
    static_assert(std::is_void_v<result> || std::is_same_v<result, int>,
                  "a stage returns nothing, or a cl_int that is 0 for success");
    const band current = access::make<band>(given);
    if constexpr (std::is_void_v<result>) {
        function(current, Views(*given.views[bindings[Index].index], *bindings[Index].spec)...);
        return CL_SUCCESS;
    } else {
        return function(current, Views(*given.views[bindings[Index].index], *bindings[Index].spec)...);
    }
}

template <class... Views, class Function>
stage_spec describe_stage(ferry_side side, Function &&function, std::vector<array_use> uses) {
    using stored = std::decay_t<Function>;
    stage_spec spec;
    spec.function = std::make_shared<stored>(std::forward<Function>(function));
    spec.invoke = [](void *target, const ferry_band &given, const array_binding *bindings) {
        return invoke_with<stored, Views...>(*static_cast<stored *>(target), given, bindings,
                                             std::index_sequence_for<Views...>());
    };
    spec.uses = std::move(uses);
    spec.side = side;
    return spec;
}

template <class> struct device_view_for { using type = device_view; };

} // namespace detail

// What a stage does with an array. One that it writes, it writes whole; one that it updates, it changes in place.
template <class T> detail::use_of<const T> reads(const array<T> &used) {
    return {{detail::access::state(used), true, false}};
}
template <class T> detail::use_of<T> writes(const array<T> &used) {
    return {{detail::access::state(used), false, true}};
}
template <class T> detail::use_of<T> updates(const array<T> &used) {
    return {{detail::access::state(used), true, true}};
}

// Owns its callable, which copies of the stage and the flows made of them share.
class stage {
  public:
    // It has no move, and so is never empty.
    stage(const stage &) = default;
    stage &operator=(const stage &) = default;

    // Runs this CPU stage on a thread of its own, beside the other stages.
    stage threaded() {
        spec_.flags |= FERRY_THREADED;
        return *this;
    }

    // For messages.
    stage name(std::string text) {
        spec_.name = std::move(text);
        return *this;
    }

  private:
    friend detail::access;

    explicit stage(detail::stage_spec spec) noexcept : spec_(std::move(spec)) {}

    const detail::stage_spec &state() const noexcept {
        return spec_;
    }

    detail::stage_spec spec_;
};

// `function` gets the band and a host_view for each use, and does its work. It fails the flow by throwing, or by
// returning a cl_int other than 0.
template <class Function, class... Elements> stage host_stage(Function &&function, detail::use_of<Elements>... uses) {
    return detail::access::make<stage>(detail::describe_stage<host_view<Elements>...>(
        FERRY_HOST, std::forward<Function>(function), {std::move(uses.use)...}));
}

// `function` gets the band and a device_view for each use, and enqueues work without waiting for it. With several
// devices it may run on a thread for each, side by side.
template <class Function, class... Elements> stage device_stage(Function &&function, detail::use_of<Elements>... uses) {
    return detail::access::make<stage>(detail::describe_stage<typename detail::device_view_for<Elements>::type...>(
        FERRY_DEVICE, std::forward<Function>(function), {std::move(uses.use)...}));
}

} // namespace ferry

#endif
