// A model of one input and one output, whose format writes the steps that a test gives it.
#pragma once

#include <fusewright/script.hpp>

#include "support.hpp"

namespace fusewright::test {

struct Scripted {
  // Both the model and its part 0.
  struct Negation : ModelReader {
    std::vector<Port> inputs() const override { return {{.name = "x"}}; }
    std::vector<Port> outputs() const override { return {{.name = "y"}}; }
    void build(Request request, Graph graph) const override {
      graph.add_output("y", -graph.add_input("x", *request.symbolic_type(0)));
    }
  };

  // It negates the rows, from the last to the first.
  static std::vector<ScriptStep> negating_loop() {
    return {{.kind = FW_STEP_LOOP,
             .inputs = {FW_NO_REGISTER, FW_NO_REGISTER, 0},
             .outputs = {FW_NO_REGISTER, 1},
             .attrs = {{"reversed", Ints{1}}}},
            {FW_STEP_PART, {1}, {2}},
            {FW_STEP_END, {2}, {3}},
            {FW_STEP_RETURN, {3}}};
  }

  explicit Scripted(std::vector<ScriptStep> given) : steps(std::move(given)), model(open()) {}

  Model open() {
    static const Format format{
        .name = "scripted",
        .summary = "",
        .open = [](fw_host*, const std::string&) -> std::unique_ptr<ModelReader> {
          return std::make_unique<Negation>();
        }};
    const auto write = [](void* self, void*, fw_script* handle) {
      return detail::guarded([&] {
        const Script script(handle);
        script.add_part(std::make_unique<Negation>());
        for (const ScriptStep& step : static_cast<Scripted*>(self)->steps) script.add(step);
      });
    };
    host.add_plugin("scripted", [&](const Registry& registry) {
      add_format(registry, format);
      detail::check(fw_registry_add_script_reader(registry.handle(), "scripted", write, this));
    });
    return {host, folder.write("model", "-"), "scripted"};
  }

  std::vector<ScriptStep> steps;
  Host host;
  Scratch folder;
  Model model;
};

}  // namespace fusewright::test
