// cluster: forms the largest acyclic regions of operators that a backend can generate, with no
// thought of cost. The splitter cuts them into kernels.
#include <algorithm>
#include <fstream>
#include <fusewright/plugin.hpp>
#include <fusewright/saved.hpp>
#include <ranges>
#include <set>
#include <unordered_map>
#include <unordered_set>

namespace {
namespace fw = fusewright;

constexpr int64_t kTopLevel = 2;
constexpr size_t kFewUses = 4;

// Which nodes may be in a region.
class Selection {
public:
  Selection(fw::AttrsView options, fw::Graph graph) : level_(options.get_int("level")) {
    if (level_ < 0 || level_ > kTopLevel)
      fw::fail("option 'level' must be 0, 1 or 2, not ", level_);
    const auto read = [&](const char* name) {
      const std::vector<std::string> ops = options.get_strings(name);
      for (const std::string& op : ops) {
        if (!graph.has_operator(op)) fw::fail("option '", name, "': unknown operator '", op, "'");
      }
      return Names(ops.begin(), ops.end());
    };
    enabled_ = read("enable_ops");
    disabled_ = read("disable_ops");
    only_ = read("only_ops");
  }

  fw::Decision takes(fw::Node node) const {
    const std::string_view op = node.op();
    if (node.labels().get_bool("skip", false)) return fw::refuse("it is labelled skip");
    if (node.op_class() == fw::OpClass::Fused) return fw::allow();
    if (!only_.empty())
      return only_.contains(op) ? fw::allow() : fw::refuse(op, " is not in cluster.only_ops");
    if (disabled_.contains(op)) return fw::refuse(op, " is in cluster.disable_ops");
    if (enabled_.contains(op)) return fw::allow();
    if (node.op_class() == fw::OpClass::Recipe)
      return fw::refuse(op, " was not expanded, and is not in cluster.enable_ops");
    const int64_t level = level_of(node.op_class());
    return level <= level_ ? fw::allow() : fw::refuse(op, " needs cluster.level ", level);
  }

private:
  using Names = std::set<std::string, std::less<>>;

  static int64_t level_of(fw::OpClass op_class) {
    if (op_class == fw::OpClass::Contraction) return kTopLevel;
    return op_class == fw::OpClass::Movement || op_class == fw::OpClass::Reduction ? 1 : 0;
  }

  int64_t level_;
  Names enabled_;
  Names disabled_;
  Names only_;
};

// A user-defined operator, bare or already wrapped.
bool is_opaque(fw::Node node) {
  if (!node.body()) return node.op_class() == fw::OpClass::Opaque;
  return std::ranges::any_of(
      node.body().nodes(), [](fw::Node inner) { return inner.op_class() == fw::OpClass::Opaque; });
}

class Clusterer {
public:
  Clusterer(fw::Graph graph, fw::PassContext context)
      : context_(context), nodes_(graph.nodes()), groups_(graph) {
    std::erase_if(nodes_, [](fw::Node node) { return node.op() == "Constant"; });
    for (const fw::Node node : nodes_) facts_.resize(std::max(facts_.size(), node.id() + 1));
    const Selection selection(context.options(), graph);
    for (const fw::Node node : nodes_) {
      const fw::Decision decision = selection.takes(node);
      const bool opaque = decision && is_opaque(node);
      if (!decision) context.remark(node, fw::refuse("not clustered: ", decision.reason));
      if (opaque) context.remark(node, fw::refuse("wrapped alone: it is a user-defined operator"));
      facts_[node.id()] = {.taken = decision.allowed, .joins = decision && !opaque};
    }
  }

  // Each region's members, producers first.
  std::vector<fw::Nodes> regions() {
    measure_depths();
    for (const fw::Node node : nodes_ | std::views::reverse) merge_peers_of(node);
    merge_across_depths();

    std::vector<fw::Nodes> found;
    std::unordered_map<fw::Node, size_t> places;
    for (const fw::Node node : nodes_) {
      if (!facts_[node.id()].taken) continue;
      const auto [place, is_new] = places.try_emplace(groups_.leader(node), found.size());
      if (is_new) found.emplace_back();
      found[place->second].push_back(node);
    }
    // A lone Reshape is a free view, which wrapping would turn into a copy.
    std::erase_if(found, [](const fw::Nodes& region) {
      const auto is_view = [](fw::Node node) { return node.op() == "Reshape"; };
      return std::ranges::all_of(region, is_view) || (region.size() == 1 && region[0].body());
    });
    return found;
  }

private:
  struct Facts {
    bool taken = false;
    bool joins = false;
    bool visited = false;
    int64_t depth = 0;  // The most nodes that join nothing on any path from here to an output.
  };

  // The node that makes `value`, unless it is an input or a Constant.
  static std::optional<fw::Node> maker_of(fw::Value value) {
    const auto producer = value.producer();
    return producer && producer->op() != "Constant" ? producer : std::nullopt;
  }

  void measure_depths() {
    for (const fw::Node node : nodes_ | std::views::reverse) {
      const int64_t depth = facts_[node.id()].depth + (facts_[node.id()].joins ? 0 : 1);
      for (const fw::Value operand : node.inputs()) {
        if (const auto maker = maker_of(operand))
          facts_[maker->id()].depth = std::max(facts_[maker->id()].depth, depth);
      }
    }
  }

  // No path can leave the nodes of one depth and come back, so those that touch the same values
  // merge at once. Measuring from the outputs makes the producer's side yield to a cycle.
  void merge_peers_of(fw::Node base) {
    const int64_t depth = facts_[base.id()].depth;
    fw::Nodes peers;
    const auto reach = [&](fw::Node node) {
      Facts& facts = facts_[node.id()];
      if (facts.joins && facts.depth == depth && !std::exchange(facts.visited, true))
        peers.push_back(node);
    };
    const auto reach_readers = [&](fw::Value value) {
      if (value.use_count() > kFewUses && !shared_.insert(value).second) return;
      for (const fw::Use& use : value.uses()) {
        if (use.node) reach(use.node);
      }
    };
    reach(base);
    for (size_t i = 0; i < peers.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows.
      const fw::Node peer = peers[i];
      for (const fw::Value operand : peer.inputs()) {
        const auto maker = maker_of(operand);
        if (maker) reach(*maker);
        if (maker || !operand.producer()) reach_readers(operand);
      }
      for (const fw::Value result : peer.outputs()) reach_readers(result);
    }
    if (peers.size() > 1) groups_.merge(peers);
  }

  void merge_across_depths() {
    std::set<std::pair<uint64_t, uint64_t>> refused;
    for (const fw::Node node : nodes_ | std::views::reverse) {
      if (!facts_[node.id()].joins) continue;
      for (const fw::Value operand : node.inputs()) {
        const auto maker = maker_of(operand);
        if (!maker || !facts_[maker->id()].joins) continue;
        const std::pair leaders{groups_.leader(*maker).id(), groups_.leader(node).id()};
        if (leaders.first == leaders.second || refused.contains(leaders)) continue;
        if (groups_.merge({*maker, node})) continue;
        refused.insert(leaders);
        context_.remark(node, fw::refuse("not clustered with the ", maker->op(),
                                         " that it reads: a path outside them would make a cycle"));
      }
    }
  }

  fw::PassContext context_;
  fw::Nodes nodes_;
  fw::Groups groups_;
  std::vector<Facts> facts_;              // By node id.
  std::unordered_set<fw::Value> shared_;  // Values with many readers, which are walked once.
};

std::string describe(fw::Node node) {
  std::string line = fw::text(node.op(), " #", node.id(), " ->");
  for (const fw::Value result : node.outputs()) line += fw::text(' ', result.hinted_type());
  for (const std::string& source : node.sources()) line += " @" + source;
  // Names come from the model, and must not start lines of their own.
  std::ranges::replace_if(line, [](unsigned char c) { return c < ' '; }, '?');
  return line + '\n';
}

void append_to_file(std::string path, const std::string& directory, const std::string& contents) {
  if (!path.starts_with('/') && !directory.empty()) path = directory + '/' + path;
  std::ofstream file(path, std::ios::app);
  file << contents;
  file.close();
  if (!file) fw::fail("option 'dump': cannot write '", path, "'");
}

void cluster(fw::Graph graph, fw::PassContext context) {
  const std::string dump_path = context.options().get_string("dump");
  std::string dump;
  for (const fw::Nodes& region : Clusterer(graph, context).regions()) {
    std::string members;
    if (!dump_path.empty()) {
      for (const fw::Node node : region) members += "  " + describe(node);
    }
    const fw::Node fused = graph.fuse(region);
    if (!dump_path.empty()) dump += describe(fused) + members + "----\n";
  }
  if (!dump.empty())
    append_to_file(dump_path, context.settings().get_string("directory", ""), dump);
}

}  // namespace

FUSEWRIGHT_PLUGIN(registry) {
  fusewright::declare_cacheable(registry, {}, {"dump"});
  const std::vector<std::string> none;
  registry.add_pass({
      .name = "cluster",
      .summary = "Form the largest acyclic regions of operators that can be generated",
      .run = cluster,
      .options =
          {{"level", kTopLevel,
            "0 takes element-wise operators, 1 also movement and reductions, 2 also contractions"},
           {"enable_ops", none, "Operators to take whatever the level"},
           {"disable_ops", none, "Operators to leave out; this wins over enable_ops"},
           {"only_ops", none, "If not empty, the only operators to take"},
           {"dump", "", "A text file to which each new region and its members are appended"}},
      .aliases = {"graph_kernel_cluster"},
      .after = {"expander", "complex_expander"},
      .order_reason = "it takes primitives, so an operator that is expanded later splits a region",
  });
}
