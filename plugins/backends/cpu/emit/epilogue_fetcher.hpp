// Asks for the lines that a block's epilogue will load and store, while its tiles multiply. The
// epilogue has too little arithmetic to hide the wait for them.
#pragma once

#include "emit/matmul.hpp"

namespace fusewright::cpu {

class EpilogueFetcher {
public:
  // Works out where the block's rows start.
  EpilogueFetcher(const FunctionState& function, const ScheduledStage& stage, ValueEmitter& values,
                  const Block& block);

  // Both count from the block's corner.
  void start_panel(Val column);
  // Those of one whole tile of that panel.
  void fetch(Val first_row) const;

private:
  const FunctionState& function_;
  const ScheduledStage& stage_;
  Control control_;
  ValueEmitter& values_;
  Block block_;
  // For each of Blocks::fetched: each row's distance in bytes from the first, and that row's lines.
  std::vector<Val> distances_;
  std::vector<std::vector<Val>> lines_;
};

}  // namespace fusewright::cpu
