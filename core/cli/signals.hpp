// The command reports a cause rather than dying of a signal.
#pragma once

#include <string_view>

namespace fusewright::cli {

// A closed pipe or a file over its limit becomes a failed write, and a crash an error message.
void handle_signals();

// What the message about a crash says that the command was doing, such as "in pass 'cse'".
void set_activity(std::string_view activity);

// While it lives, an interrupt waits, so that the files being written are whole.
class DeferInterrupts {
public:
  DeferInterrupts();
  DeferInterrupts(const DeferInterrupts&) = delete;
  DeferInterrupts& operator=(const DeferInterrupts&) = delete;
  ~DeferInterrupts();

  // Throws if one has come, for a writer that can still give up.
  void poll() const;
};

}  // namespace fusewright::cli
