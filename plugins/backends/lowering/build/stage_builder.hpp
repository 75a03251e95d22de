// Step 4: turns each nest plan into stages, and gives the materialized values their buffers.
//
// Most plans become one stage, with a statement for each root. A Concat has a stage for each piece,
// and a Scatter one that copies and one that updates. The stages come in an order in which they can
// run, and have no schedule.
#pragma once

#include "lowering/build/domain.hpp"
#include "lowering/build/elemental.hpp"
#include "lowering/build/nest_plans.hpp"

namespace fusewright::lowering {

// A MatMul as `batches` products of [m, k] and [k, n]. Batches that share the right operand count
// as more rows of the left one.
struct ProductShape {
  Node node;
  ValueId right;
  DType dtype;
  Extents right_batch;
  Extent m;
  Extent k;
  Extent n;
};

class StageBuilder {
public:
  StageBuilder(const Dataflow& flow, const std::vector<Placement>& places, Rules& rules);

  void add(const NestPlan& plan);
  // Drops the stores that nothing loads.
  std::vector<Stage> finish();

  // For a backend that rearranges an operand.
  BufferId add_buffer(Buffer buffer);
  void add_stage(Stage stage) { stages_.push_back(std::move(stage)); }
  ExprId read(Body& body, ValueId value, const Coordinates& at) const {
    return ElementalBuilder(flow_, buffer_of, body).read(value, at);
  }

  std::vector<Buffer> buffers;
  // By value; `none` for one that is not stored.
  std::vector<BufferId> buffer_of;
  // Values that turned out to need a buffer. If there are any, the stages are of no use.
  std::vector<ValueId> must_materialize;

private:
  AffineExpr offset_in(Stage& stage, ValueId value, const Coordinates& at) const;
  // Stores `source`, read at `from`, into `target` at `at`.
  void copy(Stage& stage, ElementalBuilder& elemental, ValueId source, const Coordinates& from,
            ValueId target, const Coordinates& at) const;
  void store(Stage& stage, ElementalBuilder& elemental, ValueId value, const Coordinates& at) const;
  Statement reduction(Stage& stage, ValueId value, Statement::Kind kind, ExprId term) const;
  void reduce(Stage& stage, ElementalBuilder& elemental, const Root& root, Coordinates at);

  void add_loops(const NestPlan& plan);
  void add_merge(const Root& root);
  void add_concat(ValueId value);
  void add_scan(ValueId value);
  void add_scatter(ValueId value);
  void add_sort(ValueId value);

  // In attention_builder.cpp.
  void add_attention(const NestPlan& plan);
  // In product_builder.cpp.
  void add_product(const NestPlan& plan);
  void add_epilogue(Stage& stage, ElementalBuilder& elemental, const NestPlan& plan, ExprId product,
                    const Coordinates& at);

  const Dataflow& flow_;
  Rules& rules_;
  std::vector<Stage> stages_;
  std::unordered_map<ValueId, BufferId> copies_;
};

}  // namespace fusewright::lowering
