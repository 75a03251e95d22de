#include "cli/commands.hpp"

int main(int count, char** words) {
  return fusewright::cli::run_command_line({words + 1, words + count}, {});
}
