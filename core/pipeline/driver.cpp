#include "pipeline/driver.hpp"

#include <fusewright/c/rewrite.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <fusewright/backend.hpp>

#include "ir/driver_link.hpp"
#include "ir/symbolic.hpp"

struct fw_pass_context {
  fusewright::core::Driver& driver;
  const fusewright::core::Step& step;
  fusewright::Attrs settings;
};

namespace fusewright::core {
namespace {

// Each by its name and its id, in bodies too.
std::multiset<std::string> recipes_in(Graph graph) {
  std::multiset<std::string> recipes;
  for (const Node node : graph.nodes()) {
    if (node.op_class() == OpClass::Recipe) recipes.insert(text(node.op(), ' ', node.id()));
    if (node.body()) recipes.merge(recipes_in(node.body()));
  }
  return recipes;
}

}  // namespace

Driver::Driver(const fw_pipeline& pipeline, Graph graph, const fw_observer* observer)
    : pipeline_(pipeline), graph_(graph), prices_(pipeline.backend.get()) {
  if (observer != nullptr)
    std::memcpy(&observer_, observer, std::min(observer->size, sizeof(fw_observer)));
}

void Driver::run_passes() {
  pipeline_.check_order();
  graph_.verify();
  fold_pinned_extents(graph_);
  graph_.remove_dead();
  free_removed(graph_);
  run_steps(pipeline_.steps);
}

bool Driver::run_steps(const Steps& steps) {
  bool changed = false;
  for (const Step& step : steps) {
    if (!step.is_repeat()) changed |= run_pass(step);
    for (int64_t round = 0; round < step.most_rounds && run_steps(step.repeated); ++round)
      changed = true;
  }
  return changed;
}

bool Driver::run_pass(const Step& step) {
  const Definition& definition = *step.pass.definition;
  const bool has_repeated = run_repeats_before(definition);
  fw_pass_context context{*this, step, pipeline_.settings(step.directory)};
  for (const auto& [option, place] : step.pass.places)
    context.settings.set(("place_of_" + option).c_str(), place);
  const bool changed = run_as_pass(definition.name, definition.title(), [&] {
    try {
      detail::check(definition.pass.run(definition.pass.self, graph_.handle(), &context));
    } catch (const Error& error) {
      throw Error(error.kind(), text(definition.title(), " failed: ", error.what()));
    }
  });
  for (Repeat& repeat : repeats_) {
    if (repeat.step == &step) repeat.recipes = recipes_in(graph_);
  }
  return changed || has_repeated;
}

void Driver::repeat_for_recipes(const Step& step, const std::string& before) {
  repeats_.push_back({&step, before, {}});
}

bool Driver::run_repeats_before(const Definition& next) {
  const auto due = std::ranges::find_if(
      repeats_, [&](const Repeat& repeat) { return next.is_called(repeat.before); });
  if (due == repeats_.end()) return false;
  const Repeat repeat = std::move(*due);
  repeats_.erase(due);
  std::erase_if(repeats_, [&](const Repeat& each) { return each.step == repeat.step; });
  const bool changed =
      !std::ranges::includes(repeat.recipes, recipes_in(graph_)) && run_pass(*repeat.step);
  std::erase_if(repeats_, [&](const Repeat& each) { return each.step == repeat.step; });
  return run_repeats_before(next) || changed;
}

bool Driver::run_as_pass(const std::string& name, const std::string& culprit,
                         const std::function<void()>& work) {
  running_ = name;
  if (observer_.before_pass != nullptr) {
    const Trial watching(symbols_of(graph_));
    detail::check(observer_.before_pass(observer_.self, name.c_str(), graph_.handle()));
  }
  const auto start = std::chrono::steady_clock::now();
  const uint64_t edits = edit_count(graph_);
  const std::pair signature(graph_.input_count(), graph_.output_count());

  const bool has_pinned = run_and_remark_pins(name, work);
  detail::check(observer_error_.release());

  if (has_pinned || edit_count(graph_) != edits) {
    try {
      if (signature != std::pair(graph_.input_count(), graph_.output_count()))
        fail("it has gained inputs or outputs");
      graph_.remove_dead();
      graph_.verify();
      if (has_pinned && name != "legalize") fold_pinned_extents(graph_);
    } catch (const Error& error) {
      throw Error(ErrorKind::Internal, text(culprit, " left an invalid graph: ", error.what()));
    }
    free_removed(graph_);
  }
  const bool changed = edit_count(graph_) != edits;
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  if (observer_.after_pass != nullptr) {
    const Trial watching(symbols_of(graph_));
    detail::check(observer_.after_pass(observer_.self, name.c_str(), graph_.handle(), changed,
                                       seconds.count()));
  }
  return changed;
}

bool Driver::run_and_remark_pins(const std::string& name, const std::function<void()>& work) {
  Symbols* symbols = symbols_of(graph_);
  const size_t known = symbols != nullptr ? symbols->guards().size() : 0;
  const Asking asking(symbols, text("pass '", name, "'"));
  work();
  if (symbols == nullptr) return false;
  const std::vector<Guard> guards = symbols->guards();
  for (const Guard& guard : std::span(guards).subspan(known)) {
    if (guard.pins) remark({}, true, text(guard.asker, " pinned ", guard_text(guard)).c_str());
  }
  return guards.size() > known;
}

void Driver::remark(Node node, bool applied, const char* reason) noexcept {
  if (observer_.remark == nullptr || observer_error_) return;
  const Trial watching(symbols_of(graph_));
  observer_error_.reset(observer_.remark(observer_.self, running_.c_str(), node.handle(), applied,
                                         reason != nullptr ? reason : ""));
}

}  // namespace fusewright::core

using namespace fusewright;

const fw_attrs* fw_pass_options(const fw_pass_context* context) {
  return context->step.pass.options.handle();
}

const fw_attrs* fw_pass_settings(const fw_pass_context* context) {
  return context->settings.handle();
}

fw_error* fw_pass_target(fw_pass_context* context, fw_target* target) {
  return detail::guarded(
      [&] { detail::copy_sized(context->driver.pipeline().backend->target(), target); });
}

fw_error* fw_pass_price(fw_pass_context* context, fw_node* const* nodes, size_t count,
                        fw_price* price) {
  Price answer;
  fw_error* error = detail::guarded([&] {
    const OwnedGraph kernel = core::extract_kernel(detail::wrap_all<Node>(nodes, count));
    answer = context->driver.prices().price(kernel);
  });
  if (error != nullptr) return error;
  if (!answer.possible) return fw_error_new(FW_ERROR_DECLINED, answer.possible.reason.c_str());
  detail::copy_sized<fw_price>(answer, price);
  return nullptr;
}

void fw_pass_remark(fw_pass_context* context, const fw_node* node, bool applied,
                    const char* reason) {
  context->driver.remark(Node(const_cast<fw_node*>(node)), applied, reason);
}

void fw_pass_repeat_for_recipes(fw_pass_context* context, const char* before) {
  context->driver.repeat_for_recipes(context->step, before);
}

fw_error* fw_pipeline_run(const fw_pipeline* pipeline, fw_graph* graph,
                          const fw_observer* observer) {
  return detail::guarded([&] { core::Driver(*pipeline, Graph(graph), observer).run_passes(); });
}
