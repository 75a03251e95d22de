#include "export.hpp"

#include <algorithm>
#include <cmath>
#include <kernel_codec/rules.hpp>
#include <set>
#include <unordered_map>
#include <unordered_set>

namespace fusewright::kernel_json {
namespace {

using kernel_codec::at_least_rank_one;
using kernel_codec::Kernel;
using kernel_codec::Mention;
using kernel_codec::Mentions;

bool all_equal(const Ints& numbers, int64_t wanted) {
  return std::ranges::all_of(numbers, [wanted](int64_t number) { return number == wanted; });
}

// Appends ops to a kernel. A node that the format cannot express is declined.
class Exporter {
public:
  Exporter(Graph graph, Kernel& kernel) : graph_(graph), kernel_(kernel) {
    for (size_t i = 0; i < graph.output_count(); ++i) taken_.insert(graph.output_name(i));
    for (const Value input : graph.inputs()) {
      if (input.elements() == 0) fail("kernel JSON cannot express the empty '", input.name(), "'");
      kernel.inputs.push_back({input.name(), at_least_rank_one(input.type())});
      mentions_[input] = kernel.inputs.back();
      taken_.insert(input.name());
      input_names_.insert(input.name());
    }
  }

  void add(Node node) {
    if (node.output().elements() == 0) decline("an empty tensor");
    Mentions in;
    for (const Value operand : node.inputs()) in.push_back(mentions_[operand]);
    mentions_[node.output()] = translate(node, in);
  }

  // Lets the walk go on after a refusal, to find the others.
  void skip(Node node) {
    for (const Value result : node.outputs())
      mentions_[result] = {"", at_least_rank_one(result.type())};
  }

  // Stores come last, so that every op sees the inputs' old contents.
  void finish() {
    std::unordered_map<std::string, std::string> renamed;
    std::vector<std::pair<Mention, Mention>> stores;
    for (size_t i = 0; i < graph_.output_count(); ++i) {
      Mention value = mentions_.at(graph_.output(i));
      if (value.value || input_names_.contains(value.name)) value = copy(value);
      const std::string name = graph_.output_name(i);
      if (const auto input = graph_.output_updates(i)) {
        stores.emplace_back(kernel_.inputs[*input], value);
        if (name == kernel_.inputs[*input].name) continue;
      }
      if (input_names_.contains(name))
        fail("kernel JSON cannot express that '", name, "' names both an input and an output");
      if (renamed.contains(value.name)) value = copy(value);
      renamed[value.name] = name;
      kernel_.outputs.push_back(value);
    }
    for (const auto& [target, value] : stores)
      kernel_.outputs.push_back(
          emit("InplaceAssign", {target, value, value}, value.type, {{"fake_output", true}}));

    const auto rename = [&](Mentions& list) {
      for (Mention& mention : list)
        if (const auto found = renamed.find(mention.name); found != renamed.end())
          mention.name = found->second;
    };
    rename(kernel_.outputs);
    for (kernel_codec::Op& op : kernel_.ops) {
      rename(op.inputs);
      rename(op.outputs);
    }
  }

private:
  std::string fresh_name(const char* prefix, size_t& counter) {
    while (taken_.contains(text(prefix, counter))) ++counter;
    return text(prefix, counter++);
  }

  Mention emit(const char* op, const Mentions& in, const Type& type, const Attrs& attrs = {}) {
    const Mention result{fresh_name("output_0_", results_), at_least_rank_one(type)};
    kernel_.ops.push_back({op, in, {result}, attrs});
    return result;
  }

  Mention number(const Tensor& value) {
    return {fresh_name("input_", constants_), {value.dtype(), {1}}, false, value};
  }
  Mention number(DType dtype, double value) { return number(Tensor::scalar(dtype, value)); }

  Mention shaped(const char* op, const Mention& x, const Shape& shape) {
    const Type type = at_least_rank_one({x.type.dtype, shape});
    return type == x.type ? x : emit(op, {x}, type, {{"shape", type.shape}});
  }
  Mention copy(const Mention& x) { return emit("Reshape", {x}, x.type, {{"shape", x.type.shape}}); }
  Mention convert(const Mention& x, DType to) {
    return x.type.dtype == to ? x : emit("Cast", {x}, {to, x.type.shape}, {{"dst_type", to}});
  }
  Mention permute(const Mention& x, const Ints& perm) {
    if (perm.size() < 2) return x;
    Type type{x.type.dtype, {}};
    for (const int64_t axis : perm) type.shape.push_back(x.type.shape[axis]);
    return emit("Transpose", {x}, type, {{"perm", perm}});
  }

  // JSON has no infinity and no NaN, so those are quotients.
  Mention real_number(const Tensor& value) {
    const double real = value.get_float(0);
    if (std::isfinite(real)) return number(value);
    const DType dtype = value.dtype();
    const Mention dividend = number(dtype, std::isnan(real) ? 0 : std::copysign(1.0, real));
    return emit("RealDiv", {dividend, number(dtype, 0)}, dividend.type);
  }

  Mention constant(const Tensor& tensor) {
    if (!is_uniform(tensor)) decline("a Constant whose elements differ");
    const DType dtype = tensor.dtype();
    const DType real = dtype == DType::Complex64 ? DType::Float32
                       : is_complex(dtype)       ? DType::Float64
                                                 : dtype;
    const auto part = [&](int64_t index) {
      const Tensor value(Type{real, {}});
      std::copy_n(tensor.data<char>() + index * value.bytes(), value.bytes(), value.data<char>());
      return real_number(value);
    };
    const Mention one =
        is_complex(dtype) ? emit("Complex", {part(0), part(1)}, {dtype, {}}) : part(0);
    return shaped("BroadcastTo", one, tensor.shape());
  }

  Mention reduction(const std::string& kind, const Mention& x, const Ints& axes, bool keep_dims) {
    if (axes.empty()) return x;  // In the format, an empty list would mean every axis.
    if (kind == "prod") decline("Reduce of kind prod");
    const bool logical = x.type.dtype == DType::Bool;
    const Mention terms = logical ? convert(x, DType::Float32) : x;
    Type type{terms.type.dtype, {}};
    for (int64_t axis = 0; axis < std::ssize(x.type.shape); ++axis) {
      const bool reduced = std::ranges::binary_search(axes, axis);
      if (!reduced || keep_dims) type.shape.push_back(reduced ? 1 : x.type.shape[axis]);
    }
    const char* op = kind == "sum" ? "ReduceSum" : kind == "max" ? "ReduceMax" : "ReduceMin";
    return convert(emit(op, {terms}, type, {{"axis", axes}, {"keep_dims", keep_dims}}),
                   x.type.dtype);
  }

  Mention slice(Node node, const Mention& x) {
    const AttrsView attrs = node.attrs();
    if (!all_equal(attrs.get_ints("starts"), 0) || !all_equal(attrs.get_ints("steps"), 1))
      decline("a Slice that does more than cut off ends");
    Ints tail = node.input(0).shape();
    for (size_t axis = 0; axis < tail.size(); ++axis) tail[axis] -= node.output().dims()[axis];
    return tail.empty() ? x : emit("UnPadAkg", {x}, node.output().type(), {{"tail", tail}});
  }

  Mention pad(Node node, const Mention& x, const Tensor& fill) {
    if (node.output().rank() == 0) return x;
    if (!fill) decline("a Pad whose fill is not a finite real constant");
    Attrs attrs{{"head", node.attrs().get_ints("low")}, {"tail", node.attrs().get_ints("high")}};
    if (is_float(fill.dtype()))
      attrs.set("pad_val", fill.get_float(0));
    else
      attrs.set("pad_val", fill.get_int(0));
    return emit("PadAkg", {x}, node.output().type(), attrs);
  }

  Mention gather(Node node, const Mentions& in) {
    if (node.attrs().get_int("batch_dims") != 0) decline("a Gather with batch_dims");
    const int64_t axis = node.attrs().get_int("axis");
    Type type = node.output().type();
    if (node.input(1).rank() == 0) type.shape.insert(type.shape.begin() + axis, 1);
    return shaped("Reshape", emit("Gather", in, type, {{"axis", axis}}), node.output().shape());
  }

  Mention conv(Node node, const Mentions& in) {
    const AttrsView attrs = node.attrs();
    const Ints low = attrs.get_ints("low");
    const Ints high = attrs.get_ints("high");
    if (low.size() != 2 || attrs.get_int("groups") != 1 ||
        !all_equal(attrs.get_ints("input_dilations"), 1) ||
        std::min({low[0], low[1], high[0], high[1]}) < 0)
      decline("a Conv that is grouped, transposed, cropping or not two-dimensional");
    const auto image_axes = [&](const char* name) {
      const Ints pair = attrs.get_ints(name);
      return Ints{1, 1, pair[0], pair[1]};
    };
    const auto out = node.output().dims();
    const Mention y = emit("Conv2D", {permute(in[0], {0, 2, 3, 1}), permute(in[1], {0, 2, 3, 1})},
                           {node.output().dtype(), {out[0], out[2], out[3], out[1]}},
                           {{"stride", image_axes("strides")},
                            {"dilation", image_axes("dilations")},
                            {"pad_list", Ints{low[0], high[0], low[1], high[1]}}});
    return permute(y, {0, 3, 1, 2});
  }

  Mention sigmoid(const Mention& x) {
    const Mention wide = is_half(x.type.dtype) ? convert(x, DType::Float32) : x;
    const Mention decay = emit("Exp", {emit("Neg", {wide}, wide.type)}, wide.type);
    const Mention divisor = emit("Add", {decay, number(wide.type.dtype, 1)}, wide.type);
    return convert(emit("Reciprocal", {divisor}, wide.type), x.type.dtype);
  }

  Mention elementwise(Node node, const Mentions& in) {
    const std::string_view op = node.op();
    const Type type = node.output().type();
    if (op == "Cast") return convert(in[0], type.dtype);
    if (op == "Select") return emit("Select", in, type);
    if (op == "Sigmoid") return sigmoid(in[0]);
    if (op == "Ceil") return emit("Neg", {emit("Floor", {emit("Neg", in, type)}, type)}, type);
    if (in[0].type.dtype == DType::Bool) {
      if (op == "And" || op == "Min") return emit("LogicalAnd", in, type);
      if (op == "Or" || op == "Max") return emit("LogicalOr", in, type);
      if (op == "Not") return emit("LogicalNot", in, type);
      if (op == "Xor") return emit("NotEqual", in, type);
    }
    const char* twin = kernel_codec::op_for(op);
    if (twin == nullptr) decline(op);
    if ((op == "Div" || op == "Pow") && !is_float(type.dtype)) decline(op, " of integers");
    return emit(twin, in, type);
  }

  Mention translate(Node node, const Mentions& in) {
    const std::string_view op = node.op();
    const AttrsView attrs = node.attrs();
    const Type type = node.output().type();
    if (node.op_class() == OpClass::Elementwise) return elementwise(node, in);
    if (op == "Constant") return constant(attrs.get_tensor("value"));
    if (op == "Clean") return shaped("BroadcastTo", number(type.dtype, 0), type.shape);
    if (op == "Reshape") return shaped("Reshape", in[0], type.shape);
    if (op == "Broadcast") return shaped("BroadcastTo", in[0], type.shape);
    if (op == "Transpose") return permute(in[0], attrs.get_ints("perm"));
    if (op == "Slice") return slice(node, in[0]);
    if (op == "Pad") return pad(node, in[0], in[1].value);
    if (op == "Concat") return emit("Concat", in, type, {{"axis", attrs.get_int("axis")}});
    if (op == "Gather") return gather(node, in);
    if (op == "Conv") return conv(node, in);
    if (op == "MatMul")
      return emit("MatMul", in, type, {{"transpose_a", false}, {"transpose_b", false}});
    if (op == "Reduce")
      return reduction(attrs.get_string("kind"), in[0], attrs.get_ints("axes"),
                       attrs.get_bool("keep_dims"));
    if (op != "Accumulate") decline(op);
    const Mention sum = reduction("sum", in[1], attrs.get_ints("axes"), false);
    return emit("Add", {in[0], shaped("Reshape", sum, type.shape)}, type);
  }

  Graph graph_;
  Kernel& kernel_;
  std::unordered_map<Value, Mention> mentions_;
  std::unordered_set<std::string> input_names_;
  std::unordered_set<std::string> taken_;
  size_t results_ = 0;
  size_t constants_ = 0;
};

}  // namespace

void flatten(Graph graph) {
  for (Nodes pending = graph.nodes(); !pending.empty();) {
    const Node node = pending.back();
    pending.pop_back();
    if (!node.graph() || (node.op_class() != OpClass::Fused && node.op_class() != OpClass::Recipe))
      continue;
    for (const Node added : graph.expand(node)) pending.push_back(added);
  }
  graph.remove_dead();
}

bool is_uniform(const Tensor& tensor) {
  if (tensor.elements() == 0) return true;
  const auto* bytes = tensor.data<const char>();
  return std::equal(bytes + bytes_of(tensor.dtype()), bytes + tensor.bytes(), bytes);
}

Kernel export_kernel(Graph graph, const std::string& name) {
  flatten(graph);
  Kernel kernel{name};
  Exporter exporter(graph, kernel);
  std::set<std::string> obstacles;
  for (const Node node : graph.nodes()) {
    try {
      exporter.add(node);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Declined) throw;
      obstacles.insert(error.what());
      exporter.skip(node);
    }
  }
  std::string listed;
  for (const std::string& obstacle : obstacles)
    listed += text(listed.empty() ? "" : "; ", obstacle);
  if (!listed.empty()) fail("kernel JSON cannot express: ", listed);
  exporter.finish();
  return kernel;
}

}  // namespace fusewright::kernel_json
