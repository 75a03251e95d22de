#include "emit/epilogue_fetcher.hpp"

namespace fusewright::cpu {

EpilogueFetcher::EpilogueFetcher(const FunctionState& function, const ScheduledStage& stage,
                                 ValueEmitter& values, const Block& block)
    : function_(function),
      stage_(stage),
      control_(function.builder),
      values_(values),
      block_(block) {
  Builder& builder = function.builder;
  const Blocks& blocks = stage.blocks;
  const int64_t room = function.kernel.buffers[blocks.tile].elements.hint() / blocks.block_n;
  const ValueEmitter::Scope outside = values.scope;
  Ty number = builder.int_type(64);
  for (const auto& fetched : blocks.fetched) {
    Val list = distances_.emplace_back(builder.stack_slot(LLVMArrayType2(number, room)));
    values.bind(stage.product()->m, block.first_row);
    Val origin = values.index(fetched.second);
    control_.loop(
        builder.index(0), control_.round_up(block.rows, blocks.tile_rows), 1, [&](Val row) {
          values.bind(stage.product()->m, control_.add(block.first_row, row));
          Val elements = control_.subtract(values.index(fetched.second), origin);
          control_.store(
              control_.times(elements, bytes_of(function.kernel.buffers[fetched.first].dtype)),
              control_.element(number, list, row));
        });
  }
  values.scope = outside;
}

void EpilogueFetcher::start_panel(Val column) {
  const ValueEmitter::Scope outside = values_.scope;
  values_.bind(stage_.product()->m, block_.first_row);
  lines_.clear();
  for (const auto& [buffer, offset] : stage_.blocks.fetched) {
    std::vector<Val>& lines = lines_.emplace_back();
    const int64_t step = cache_line / bytes_of(function_.kernel.buffers[buffer].dtype);
    for (int64_t extra = 0; extra < stage_.blocks.panel_width; extra += step) {
      values_.bind(stage_.product()->n,
                   control_.add(control_.add(block_.first_column, column), extra));
      lines.push_back(values_.address(buffer, values_.index(offset)));
    }
  }
  values_.scope = outside;
}

void EpilogueFetcher::fetch(Val first_row) const {
  if (lines_.empty()) return;
  Builder& builder = function_.builder;
  Ty number = builder.int_type(64);
  control_.loop(first_row, control_.add(first_row, stage_.blocks.tile_rows), 1, [&](Val row) {
    for (size_t i = 0; i < lines_.size(); ++i) {
      Val distance = control_.load(number, control_.element(number, distances_[i], row));
      for (Val line : lines_[i])
        control_.prefetch(control_.element(builder.int_type(8), line, distance), 2);
    }
  });
}

}  // namespace fusewright::cpu
