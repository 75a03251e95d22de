#include "external.hpp"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <kernel_codec/kernel.hpp>

#include "child_process.hpp"

namespace fusewright::expander {
namespace {

namespace codec = kernel_codec;

// Such as "float32[2, 3]".
Type parse_type(std::string spelling) {
  std::erase(spelling, ' ');
  const size_t open = spelling.find('[');
  if (open == std::string::npos || spelling.back() != ']')
    fail("'", spelling, "' is not a type such as float32[2, 3]");
  Type type{dtype_named(spelling.substr(0, open)), {}};
  const char* const close = &spelling.back();
  for (const char* at = &spelling[open + 1]; at < close; ++at) {
    int64_t extent = -1;
    at = std::from_chars(at, close, extent).ptr;
    if (extent < 0 || (at != close && *at != ','))
      fail("the shape of '", spelling, "' must be a list of extents");
    type.shape.push_back(extent);
  }
  return type;
}

std::vector<Type> external_types(const std::vector<Type>& operands, AttrsView attrs) {
  if (attrs.get_string("op").find('.') == std::string::npos)
    fail("attribute 'op' must have the form vendor.Name, unlike '", attrs.get_string("op"), "'");
  std::vector<Type> results;
  if (attrs.has("results"))
    for (const std::string& spelling : attrs.get_strings("results"))
      results.push_back(parse_type(spelling));
  else if (!operands.empty())
    results.push_back(operands.front());
  if (results.empty()) fail("attribute 'results' must list at least one type");
  return results;
}

void refuse_to_run(const std::vector<Tensor>&, AttrsView attrs, const std::vector<Tensor>&) {
  fail("the operator ", attrs.get_string("op"), " has no recipe: the expander's option `external` ",
       "must name an executable that gives one");
}

codec::Op request_for(Node node) {
  codec::Op request{operator_name(node), {}, {}, node.attrs()};
  if (is_external(node)) {
    request.attrs.erase("op");
    request.attrs.erase("results");
  }
  for (const Value operand : node.inputs()) {
    codec::Mention mention{text("input_", request.inputs.size()),
                           codec::at_least_rank_one(operand.type())};
    const Tensor constant = operand.constant();
    if (constant && constant.elements() == 1 && !is_complex(constant.dtype()) &&
        std::isfinite(constant.get_float(0)))
      mention.value = constant;
    request.inputs.push_back(mention);
  }
  for (const Value result : node.outputs())
    request.outputs.push_back(
        {text("output_", result.index()), codec::at_least_rank_one(result.type())});
  return request;
}

// A reply is checked like any file from outside. What a refused one added is dead, and is dropped.
Values import_reply(Node node, const codec::Op& request, const std::string& json) {
  const codec::Kernel kernel = codec::parse_kernel(json);
  Values inputs;
  for (const codec::Mention& input : kernel.inputs) {
    const auto asked = std::ranges::find(request.inputs, input.name, &codec::Mention::name);
    if (asked == request.inputs.end()) fail("its input '", input.name, "' is not in the request");
    inputs.push_back(node.input(asked - request.inputs.begin()));
  }
  Values values;
  for (const codec::Result& result :
       codec::import_kernel(kernel, node.graph(), inputs, codec::Vocabulary::AnyKnown)) {
    if (result.updates) fail("it overwrites '", result.name, "', but a recipe may not store");
    values.push_back(result.value);
  }
  if (values.size() != node.output_count())
    fail("it has ", values.size(), " results, not ", node.output_count());
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i].type() != request.outputs[i].type)
      fail("its result ", i, " is ", values[i].type(), ", not ", request.outputs[i].type);
    values[i] = reshape(values[i], node.output(i).shape());
  }
  return values;
}

std::string_view trimmed(std::string_view reply) {
  reply = reply.substr(0, reply.find_last_not_of(" \t\r\n") + 1);
  return reply.substr(std::min(reply.find_first_not_of(" \t\r\n"), reply.size()));
}

}  // namespace

void register_external_operator(const Registry& registry) {
  registry.add_operator<external_types, refuse_to_run>(
      "External", "(x...): the operator `op`, whose recipe an executable gives to the expander");
}

std::string operator_name(Node node) {
  return is_external(node) ? node.attrs().get_string("op") : std::string(node.op());
}

ExternalRecipes::ExternalRecipes(PassContext context)
    : context_(context),
      executable_(context.options().get_string("external")),
      timeout_seconds_(context.options().get_float("external_timeout")) {
  if (!(timeout_seconds_ > 0)) fail("external_timeout must be above 0, not ", timeout_seconds_);
  if (executable_.empty()) return;
  const std::string directory = context.settings().get_string("directory", "");
  if (!executable_.starts_with('/'))
    executable_ = text(directory.empty() ? "." : directory, "/", executable_);
  if (access(executable_.c_str(), X_OK) != 0)
    fail("the external recipe '", executable_, "' does not exist or is not executable");
}

const std::string& ExternalRecipes::ask(const std::string& request) {
  const auto [entry, is_new] = replies_.try_emplace(request);
  Reply& reply = entry->second;
  try {
    if (is_new) reply.json = trimmed(run_child(executable_, request, timeout_seconds_));
  } catch (const Error& error) {
    reply.failure = error.what();
  }
  if (!reply.failure.empty()) fail(reply.failure);
  return reply.json;
}

void ExternalRecipes::expand(Node node) {
  const codec::Op request = request_for(node);
  Values results;
  try {
    const std::string& reply = ask(codec::print_op(request, "cpu"));
    if (reply.empty() || reply == "{}") {
      context_.remark(node, refuse("'", executable_, "' declined ", request.name));
      return;
    }
    if (reply == "null") fail("it replied null");
    results = import_reply(node, request, reply);
  } catch (const Error& error) {
    const Decision failure =
        refuse("'", executable_, "' gave no valid recipe for ", request.name, ": ", error.what());
    if (is_external(node)) fail(failure.reason);
    context_.remark(node, failure);
    return;
  }
  context_.remark(node, allow("expanded by '", executable_, "'"));
  for (size_t i = 0; i < results.size(); ++i) node.graph().replace_uses(node.output(i), results[i]);
}

}  // namespace fusewright::expander
