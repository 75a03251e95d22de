#include "import/survey.hpp"

#include <fusewright/c/session.h>

#include "ops/table.hpp"

namespace fusewright::onnx {
namespace {

struct Visit {
  const Body* body;
  int64_t opset;
  bool certain;
};

// Asks the host only on first use, since listing its operators loads every plugin.
class RegisteredOperators {
public:
  explicit RegisteredOperators(fw_host* host) : host_(host) {}

  bool contains(const std::string& name) {
    if (host_ != nullptr) {
      const auto note = [](void* self, const fw_entry* entry) {
        if (std::string_view(entry->kind) == "operator")
          static_cast<std::set<std::string>*>(self)->insert(entry->name);
      };
      // A library that does not load offers no operator, and the others are still visited.
      if (fw_error* error = fw_host_entries(std::exchange(host_, nullptr), nullptr, note, &names_))
        fw_error_free(error);
    }
    return names_.contains(name);
  }

private:
  fw_host* host_;
  std::set<std::string> names_;
};

// How the message names the statement's operator if it is lacking; else empty.
std::string lacking_operator(const Statement& statement, int64_t opset,
                             RegisteredOperators& registered) {
  if (!statement.domain.empty()) {
    const std::string name = statement.qualified_op();
    return find_operator(name) != nullptr || registered.contains(name) ? "" : name;
  }
  if (opset == 0) fail("it uses ", statement.op, ", but states no opset for ONNX's operators");
  const Operator* op = find_operator(statement.op);
  if (op == nullptr) return statement.op.empty() ? "one without a name" : statement.op;
  return op->is_known_in(opset) ? "" : text(statement.op, " before opset ", op->since);
}

std::string listing(const char* title, const std::set<std::string>& names) {
  std::string line;
  for (const std::string& name : names) line += text(line.empty() ? title : ", ", name);
  return line;
}

}  // namespace

Gaps find_gaps(const Model& model, fw_host* host) {
  Gaps gaps;
  RegisteredOperators registered(host);
  std::set<std::string> operators;
  std::set<std::string> types;
  std::set<std::pair<const Function*, bool>> visited;
  std::vector<Visit> pending{{&model.body, model.opset, true}};
  while (!pending.empty()) {
    const auto [body, opset, certain] = pending.back();
    pending.pop_back();
    if (certain && !body->unsupported_types.empty()) gaps.certain = gaps.final = true;
    types.insert(body->unsupported_types.begin(), body->unsupported_types.end());
    for (const Statement& statement : body->statements) {
      for (const Body& subgraph : statement.subgraphs)
        pending.push_back({&subgraph, opset, certain && statement.op != "If"});
      if (const Function* function = model.callee(statement)) {
        if (visited.emplace(function, certain).second)
          pending.push_back({&function->body, function->opset, certain});
      } else if (std::string name = lacking_operator(statement, opset, registered); !name.empty()) {
        operators.insert(std::move(name));
        gaps.certain = gaps.certain || certain;
        gaps.final = gaps.final || (certain && statement.domain.empty());
      }
    }
  }
  const char* joint = operators.empty() || types.empty() ? "" : "; ";
  gaps.message =
      listing("unsupported operators: ", operators) + joint + listing("unsupported types: ", types);
  return gaps;
}

}  // namespace fusewright::onnx
