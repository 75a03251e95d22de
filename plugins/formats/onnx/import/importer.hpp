// Building one specialisation of a model: its functions inlined, its branches and loops unrolled.
#pragma once

#include <unordered_map>

#include "known/evaluator.hpp"
#include "model.hpp"

namespace fusewright::onnx {

// What an ONNX name stands for: a tensor, a sequence of them, or nothing.
struct Item {
  Item() = default;
  Item(Value value) : tensor(value) {}
  static Item sequence_of(Values values) {
    Item item;
    item.sequence = std::make_shared<const Values>(std::move(values));
    return item;
  }
  explicit operator bool() const { return tensor || sequence; }

  Value tensor;
  std::shared_ptr<const Values> sequence;
};

using Items = std::vector<Item>;

// The names of one body while it is being imported.
struct Scope {
  const Scope* outer = nullptr;      // For a subgraph, the scope whose names it may read.
  const Attrs* arguments = nullptr;  // Inside a function, the attributes of its call.
  int64_t opset = 0;
  std::string prefix{};  // Inside a function, the path of calls, for the names of sources.
  std::unordered_map<std::string_view, Item> names{};

  Item find(const std::string& name) const;
};

class Importer {
public:
  // `gaps` is the message for whatever the model needs and Fusewright lacks.
  Importer(const Model& model, const std::string& gaps, Request request, Graph graph)
      : model_(model), gaps_(gaps), request_(request), graph_(graph), evaluator_(request) {}

  void build();

  Graph graph() const { return graph_; }
  int64_t entropy() const { return model_.entropy; }
  Items run(const Body& body, Scope scope, const Items& arguments);
  // For values that decide a shape, a branch or a trip count.
  Evaluator& evaluator() { return evaluator_; }

private:
  void run(const Statement& statement, Scope& scope);
  Items convert(const Statement& statement, const Scope& scope);
  void spend(size_t steps);

  const Model& model_;
  const std::string& gaps_;
  Request request_;
  Graph graph_;
  Evaluator evaluator_;
  size_t steps_ = 0;
  int depth_ = 0;
};

}  // namespace fusewright::onnx
