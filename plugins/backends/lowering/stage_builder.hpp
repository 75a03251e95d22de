// Turns drafts into stages, and gives the stored values their buffers.
#pragma once

#include "lowering/domain.hpp"
#include "lowering/drafts.hpp"
#include "lowering/reader.hpp"

namespace fusewright::lowering {

class StageBuilder {
public:
  StageBuilder(const Dataflow& flow, const std::vector<Placement>& places,
               const LoweringOptions& options);

  void add(const Draft& draft);
  // Drops the stores that nothing loads.
  std::vector<Stage> finish();

  std::vector<Buffer> buffers;
  // By value; `none` for one that is not stored.
  std::vector<BufferId> buffer_of;
  // Values that turned out to need a buffer. If there are any, the stages are of no use.
  std::vector<ValueId> must_store;

private:
  struct Product;

  BufferId add_buffer(Buffer buffer);
  Index offset_in(Stage& stage, ValueId value, const Coordinates& at) const;
  // Stores `source`, read at `from`, into `target` at `at`.
  void copy(Stage& stage, ValueReader& reader, ValueId source, const Coordinates& from,
            ValueId target, const Coordinates& at) const;
  void store(Stage& stage, ValueReader& reader, ValueId value, const Coordinates& at) const;
  Statement reduction(Stage& stage, ValueId value, Statement::Kind kind, ExprId term) const;
  void reduce(Stage& stage, ValueReader& reader, const Sink& sink, Coordinates at);

  void add_loops(const Draft& draft);
  void add_merge(ValueId value);
  void add_concat(ValueId value);
  void add_scan(ValueId value);
  void add_scatter(ValueId value);
  void add_sort(ValueId value);

  // In matmul_builder.cpp.
  void add_matmul(const Draft& draft);
  bool lies_by_columns(ValueId left) const;
  BufferId prepare_right(const Product& product);
  BufferId pack_at_run_time(const Product& product);
  void add_epilogue(Stage& stage, ValueReader& reader, const Draft& draft, ExprId product,
                    const Coordinates& at) const;

  const Dataflow& flow_;
  const LoweringOptions& options_;
  std::vector<Stage> stages_;
  std::unordered_map<ValueId, BufferId> partial_buffers_;
};

}  // namespace fusewright::lowering
