// quantise_weights: the constant operands of matrix products, and tables of embeddings, become
// codes of a few bits. Where reading the weights sets the time, that is faster as well as smaller.
#include <algorithm>
#include <bit>
#include <cmath>
#include <fusewright/rewrite.hpp>
#include <iomanip>
#include <map>
#include <sstream>

#include "blocks.hpp"
#include "common/block_products.hpp"
#include "passes.hpp"

namespace fusewright::quantise {
namespace {

constexpr std::string_view kWeightRules = R"(
rule product: {
  turned = Transpose?(Cast?(weights: float[_, _]))
  output MatMul(x, Cast?(turned))
  where constant(weights), dtype(turned) == float
}

rule table: {
  output Gather(Cast?(weights: float[_, _]), rows) {axis: 0}
  where constant(weights)
}
)";

// Tables of shorter rows hold sines and cosines rather than embeddings.
constexpr int64_t kShortestTableRow = 129;

std::string percent(double error, double size) {
  std::ostringstream line;
  line << std::setprecision(3) << (size > 0 ? 100 * std::sqrt(error / size) : 0) << '%';
  return line.str();
}

// Whether rows are looked up in the weights, as in those that a model ties to its embeddings.
bool serves_as_table(Value weights) {
  const auto looks_up = [](const Use& use) {
    return use.node && use.node.op() == "Gather" && use.slot == 0;
  };
  return std::ranges::any_of(weights.uses(), [&](const Use& use) {
    return looks_up(use) || (use.node && use.node.op() == "Cast" &&
                             std::ranges::any_of(use.node.output().uses(), looks_up));
  });
}

class WeightQuantiser {
public:
  WeightQuantiser(Graph graph, PassContext context)
      : context_(context),
        bits_(context.options().get_int("bits")),
        table_bits_(context.options().get_int("table_bits")),
        block_(context.options().get_int("block")),
        kept_(context.options().get_strings("keep")) {
    if (bits_ != 4 && bits_ != 8) fail("'bits' must be 4 or 8, not ", bits_);
    if (table_bits_ != 0 && table_bits_ != 4 && table_bits_ != 8)
      fail("'table_bits' must be 0, 4 or 8, not ", table_bits_);
    if (block_ < 16 || block_ > 1024 || !std::has_single_bit(static_cast<uint64_t>(block_)))
      fail("'block' must be a power of two from 16 to 1024, not ", block_);
    for (const Node node : graph.nodes("Constant"))
      if (serves_as_table(node.output())) tables_.push_back(node.output());
  }

  Values replace(const Match& match) {
    const Node reader = *match.result().producer();
    const Value weights = match["weights"];
    const DType dtype = match.result().dtype();
    if (!weights.constant() || !is_narrowable(weights.dtype()) || !is_narrowable(dtype)) return {};
    const bool looks_up = match.rule() == "table";
    const std::optional<Node> turn =
        looks_up ? std::nullopt : match["turned"].producer("Transpose");
    const bool by_column = looks_up || (turn && turn->attrs().get_ints("perm")[0] == 1);
    const bool is_table = by_column && std::ranges::count(tables_, weights) > 0;
    const BlockFormat format{is_table ? table_bits_ : bits_, block_};
    const int64_t depth = weights.dims()[by_column ? 1 : 0];
    if (const Decision decision = is_wanted(reader, weights, format, depth); !decision) {
      context_.remark(reader, decision);
      return {};
    }
    const Blocks blocks = rounded_blocks(weights.constant(), by_column, format);
    if (!std::isfinite(blocks.size + blocks.error)) {
      context_.remark(reader, refuse("some of the weights '", weights.name(), "' are not finite"));
      return {};
    }
    context_.remark(reader, allow("'", weights.name(), "' has ", format.bits,
                                  " bits, with an error of ", percent(blocks.error, blocks.size)));
    done_.emplace(blocks.codes.id(), Done{blocks, weights.bytes()});
    return {cast(looks_up ? looked_up(blocks, format, match["rows"], depth)
                          : product(blocks, format, match["x"]),
                 dtype)};
  }

  void report() const {
    if (done_.empty()) return warn("quantise_weights found no weights to quantise");
    int64_t before = 0, after = 0;
    double size = 0, error = 0;
    for (const auto& [id, each] : done_) {
      before += each.bytes_before;
      after += each.blocks.codes.bytes() + each.blocks.scales.bytes();
      size += each.blocks.size;
      error += each.blocks.error;
    }
    context_.remark({}, allow(done_.size(), " matrices went from ", before >> 10, " KiB to ",
                              after >> 10, " KiB, with an error of ", percent(error, size)));
  }

private:
  struct Done {
    Blocks blocks;
    int64_t bytes_before;
  };

  static bool is_narrowable(DType dtype) { return dtype == DType::Float32 || is_half(dtype); }

  Decision is_wanted(Node reader, Value weights, BlockFormat format, int64_t depth) const {
    if (format.bits == 0) return refuse("'table_bits' is 0");
    if (depth < std::max(block_, reader.op() == "Gather" ? kShortestTableRow : 0) ||
        weights.elements() == 0 ||
        weights.elements() < context_.options().get_int("least_elements"))
      return refuse("the weights '", weights.name(), "' are too small");
    std::vector<std::string> names = reader.sources();
    names.push_back(weights.name());
    for (const std::string& part : kept_) {
      for (const std::string& name : names)
        if (name.find(part) != std::string::npos) return refuse("'keep' names '", name, "'");
    }
    return allow();
  }

  static Value unpacked(Value bytes, Value scales, BlockFormat format) {
    const Value steps = cast(unpacked_fields(bytes, format.bits), DType::Float32) - format.zero();
    return steps * cast(scales, DType::Float32);
  }

  Value product(const Blocks& blocks, BlockFormat format, Value x) const {
    const Graph graph = x.graph();
    const Value codes = graph.constant(blocks.codes);
    const Value weights = unpacked(codes, graph.constant(blocks.scales), format);
    return block_product(cast(x, DType::Float32), weights,
                         context_.options().get_bool("round_rows"));
  }

  static Value looked_up(const Blocks& blocks, BlockFormat format, Value rows, int64_t depth) {
    const Graph graph = rows.graph();
    const Value codes = graph.add("Gather", {graph.constant(blocks.codes), rows});
    const Value scales = graph.add("Gather", {graph.constant(blocks.scales), rows});
    Extents shape = rows.extents();
    shape.emplace_back(blocks.codes.shape()[1] * format.size);
    const Value padded = reshape(unpacked(codes, scales, format), shape);
    shape.back() = depth;
    return graph.add("Slice", {padded}, {{"starts", Ints(shape.size(), 0)}, {"shape", shape}});
  }

  PassContext context_;
  int64_t bits_, table_bits_, block_;
  std::vector<std::string> kept_;
  Values tables_;
  std::map<uint64_t, Done> done_;  // By the codes, which readers may share.
};

}  // namespace

void quantise_weights(Graph graph, PassContext context) {
  WeightQuantiser quantiser(graph, context);
  const auto replace = [&](const Match& match) { return quantiser.replace(match); };
  Rules(kWeightRules, replace, "quantise_weights").apply(graph, context);
  quantiser.report();
}

}  // namespace fusewright::quantise
