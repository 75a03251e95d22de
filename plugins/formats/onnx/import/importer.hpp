// Building one specialisation of a model: its functions inlined, its branches and loops unrolled.
#pragma once

#include <unordered_map>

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
      : model_(model), gaps_(gaps), request_(request), graph_(graph) {}

  void build();

  Graph graph() const { return graph_; }
  Items run(const Body& body, Scope scope, const Items& arguments);
  // The contents of a value that decides a shape, a branch or a trip count. Only what it depends
  // on is computed, and only once. The graph is specialised on any input that it reaches.
  Tensor evaluate(Value value);

private:
  void run(const Statement& statement, Scope& scope);
  Items convert(const Statement& statement, const Scope& scope);
  Tensor given_value(Value input) const;
  void spend(size_t steps);
  void spend_on_evaluating(Node node);

  const Model& model_;
  const std::string& gaps_;
  Request request_;
  Graph graph_;
  std::vector<size_t> port_of_input_;
  std::unordered_map<Value, Tensor> known_;
  size_t steps_ = 0;
  int64_t evaluated_elements_ = 0;
  int depth_ = 0;
};

}  // namespace fusewright::onnx
