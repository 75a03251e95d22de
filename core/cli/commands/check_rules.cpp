// The command `check-rules`.
#include <fusewright/rewrite.hpp>

#include "cli/job.hpp"
#include "cli/summary.hpp"
#include "common/files.hpp"

namespace fusewright::cli {
namespace {

// The passes of a pipeline say what they found in remarks, and fail on what they refute.
class Verdicts : public Observer {
public:
  void remark(std::string_view /*pass*/, Node node, const Decision& decision) override {
    if (!node && decision) say(core::printable(decision.reason));
  }
};

void check_pipeline(const Host& host, const std::string& path) {
  const Pipeline pipeline(host, path);
  pipeline.set("rewrite.check", "true");
  Verdicts verdicts;
  pipeline.run(OwnedGraph(host.handle()), &verdicts);
}

void check_file(const Host& host, const std::string& path) {
  host.add_path(path);  // Its own recipes.
  const Rules rules(core::read_file(path, "rules"), {}, path);
  size_t failed = 0;
  const std::vector<RuleVerdict> verdicts = rules.check(host.handle());
  for (const RuleVerdict& verdict : verdicts) {
    say(core::printable(text("rule '", verdict.rule, "' ", verdict.report), true));
    failed += verdict.passed ? 0 : 1;
  }
  if (verdicts.empty()) fail(path, ": it has no rule");
  if (failed > 0) fail(failed, " of ", plural(verdicts.size(), "rule"), " did not pass");
}

}  // namespace

void check_rules_command(const Flags& flags) {
  const Host host = make_host(flags);
  (core::extension_of(flags.rules) == ".rules" ? check_file : check_pipeline)(host, flags.rules);
}

}  // namespace fusewright::cli
