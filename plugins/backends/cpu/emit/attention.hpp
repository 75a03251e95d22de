// Emits one task of attention: a few rows, against all keys, a block of them at a time.
//
// The softmax is online. Each row keeps its largest score so far, and the sums of its exponentials
// and of its weighted values, both of which decay when the peak rises. Keys and values are read
// where they lie. The two subclasses differ in which way their vectors run.
#pragma once

#include <memory>

#include "emit/values.hpp"
#include "schedule/attention.hpp"

namespace fusewright::cpu {

void emit_attention(const FunctionState& function, const ScheduledStage& stage, Val task);
// attention_many_rows.cpp and attention_few_rows.cpp
void emit_many_rows(const FunctionState& function, const ScheduledStage& stage, Val task);
void emit_few_rows(const FunctionState& function, const ScheduledStage& stage, Val task);

class AttentionEmitter {
public:
  AttentionEmitter(const FunctionState& function, const ScheduledStage& stage, Val task);
  virtual ~AttentionEmitter() = default;

  void emit();

protected:
  // Some expressions of the stage, with vectors along one variable. Those that are `given` are not
  // computed, but must be put in the scope before each hoist() that could reach them.
  struct Part {
    Part(const AttentionEmitter& owner, const std::vector<ExprId>& roots, AtomId vector_var,
         const std::vector<ExprId>& given = {});

    // Leaves the scope as it was.
    void within(const std::function<void()>& body);
    // One vector from `first`. `remaining` may be null if it is whole.
    void bind_vector(Val first, Val remaining);
    // `body` gets each vector's distance from `first`.
    void each_vector(Val first, Val count, const std::function<void(Val)>& body);
    Val result(ExprId expr);

    const AttentionEmitter& owner;
    ScheduledStage stage;
    ValueEmitter values;
  };

  // Keys or values.
  struct Lines {
    Val first;
    Val stride;
    DType dtype;
    int64_t length;
  };

  struct Keys {
    Val first;
    Val count;
  };

  virtual void read_queries() = 0;
  // Adds the block to the sums, by way of add_values().
  virtual void take(const Keys& keys) = 0;

  // The weight of (row, key) lies at `row * row_step + key * key_step` of the first dots.
  void add_values(const Keys& keys, int64_t row_step, int64_t key_step);
  // Gives what to take off the scores, for a row's `peak` after a block.
  Val raise_peak(Val peak, Val row);
  void add_to_total(Val sum, Val row);
  void bind_row(ValueEmitter& values, Val row) const;

  Val place(int64_t part, Val offset) const;
  Val load(int64_t part, Val offset, int lanes) const;
  void store(Val value, int64_t part, Val offset) const;
  Val line(const Lines& lines, Val key) const;
  // The vector from element `first` of a line, with zeros past its end.
  Val load_piece(const Lines& lines, Val line, int64_t first) const;
  Val load_element(const Lines& lines, Val line, Val position) const;

  Val number(double value, int lanes) const;
  Val variable(Val initial) const;
  Val value_of(Val variable) const;
  Val apply(Op op, const std::vector<Val>& operands) const;
  Val multiply_add(Val a, Val b, Val c) const;
  Val compare(LLVMRealPredicate predicate, Val a, double b) const;
  Val larger(Val running, Val score) const;

  const FunctionState& function_;
  const ScheduledStage& stage_;
  const Attention& attention_;
  const KeyBlocks& blocks_;
  Builder& builder_;
  Control control_;
  int lanes_;
  Workspace workspace_;
  std::vector<std::pair<AtomId, Val>> task_vars_;
  Val first_row_ = nullptr;
  Val rows_ = nullptr;
  std::vector<Lines> keys_;  // For each product of dots.
  Lines values_{};

private:
  Lines lines_of(ExprId load, AtomId along);
  void add_tile(const Keys& keys, Val first_row, int64_t rows, int64_t first, int64_t vectors,
                int64_t row_step, int64_t key_step);
  void clear();
  void write_results();
  void write_statistics(ValueEmitter& values, Val row, Val total) const;

  bool stores_peaks_ = false;
};

}  // namespace fusewright::cpu
