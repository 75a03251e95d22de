// A model as a script is planned on it: functions inlined, and every value numbered.
#pragma once

#include <fusewright/c/script.h>

#include <deque>

#include "model.hpp"

namespace fusewright::onnx {

// A value's number, which is also its register.
using Slot = fw_register;
using Slots = std::vector<Slot>;
inline constexpr Slot kAbsent = FW_NO_REGISTER;

// What a value's contents depend on, from least to most.
enum class Basis {
  Constants,
  Shapes,
  Numbers,  // Small integer inputs and trip numbers, which the importer takes as symbols.
  Data,
};

// Who carries an operation out.
enum class Role {
  Floating,  // Each part that needs it has a copy, so that the importer can compute with it.
  Anchored,  // One part.
  Host,      // A step of the script.
};

// The number of a set of cuts in `CutSets`. 0 is the empty set.
using CutSet = size_t;

struct Block;
struct Operation;

struct Variable {
  std::string name;
  Tensor literal{};  // For an input of the model, its default.
  const Block* block = nullptr;
  Operation* producer = nullptr;
  size_t position = 0;  // Among its producer's outputs, or its block's inputs.

  // Found by the analysis.
  Basis basis = Basis::Constants;
  CutSet cuts = 0;      // Those of its block that it waits for.
  bool varies = false;  // Its shape may differ from run to run.
  bool is_sequence = false;
  bool is_optional = false;

  bool is_tensor() const { return !is_sequence && !is_optional; }
};

struct Operation {
  Statement statement;  // Without its inputs, outputs and subgraphs.
  Slots inputs{};
  Slots outputs{};
  std::vector<Block*> bodies{};
  Slots captures{};  // What its bodies read from outside.
  size_t order = 0;  // Producers come first.

  // Found by the analysis.
  Role role = Role::Anchored;
  size_t cut = 0;  // For the host: its place among the cuts of its block.

  bool is(std::string_view op) const { return statement.domain.empty() && statement.op == op; }
  Slot input(size_t index) const { return index < inputs.size() ? inputs[index] : kAbsent; }
  Block* body(std::string_view role) const;
  // Inputs and captures, without those that are absent.
  Slots operands() const;
  // Whether it gives new values each time.
  bool is_random() const;
};

struct Block {
  const Body* source = nullptr;  // Null for the step of a recurrent layer.
  std::string role{};
  Operation* owner = nullptr;
  Slots inputs{};
  Slots outputs{};
  std::vector<Operation*> operations{};
  std::set<std::string> unsupported_types{};  // If there are any, it has no operations.

  bool calls_host = false;  // Found by the analysis: the importer cannot build all of it.
};

struct Flow {
  std::deque<Variable> variables;  // The model's inputs come first.
  std::deque<Operation> operations;
  std::deque<Block> blocks;  // The model's graph comes first.

  Variable& operator[](Slot slot) { return variables[slot]; }
  const Variable& operator[](Slot slot) const { return variables[slot]; }
  bool is_model_input(Slot slot) const { return slot < std::ssize(blocks[0].inputs); }
  bool is_literal(Slot slot) const { return variables[slot].literal && !is_model_input(slot); }

  // Its name is made unique.
  Slot add_variable(const std::string& name);
  // The same tensor, or small ones that are equal, share a slot.
  Slot add_literal(const std::string& name, const Tensor& value);

private:
  std::map<std::string, size_t> name_uses_;
  std::map<std::string, Slot> literals_;
};

// Equal for statements that do the same to their inputs.
std::string meaning_of(const Statement& statement);

// False if the model passes a limit on the way. The importer may still get by, or names the limit.
bool flatten(const Model& model, Flow& flow);

// Adds the stages of an RNN, a GRU or an LSTM to the block, with a Scan for each direction.
void add_recurrent_loops(const Operation& layer, Block& block, Flow& flow);

// Appends it to the block, and makes it the producer of its outputs.
Operation& add_operation(Operation operation, Block& block, Flow& flow);

}  // namespace fusewright::onnx
