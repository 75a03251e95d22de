#include "print/kernel.hpp"

#include <algorithm>
#include <charconv>
#include <set>

#include "prelude_text.hpp"
#include "print/groups.hpp"
#include "print/scope.hpp"

namespace fusewright::cuda {
namespace {

// Older drivers give a kernel 4 KiB of parameters.
constexpr size_t max_operands = 500;
// Leaves room for the threads that count past the end of a loop.
constexpr double max_32_bit_index = 1 << 29;

bool has_small_indices(const Stage& stage) {
  const auto is_small = [&](const AffineExpr& index) {
    auto bound = static_cast<double>(std::abs(index.offset.pin()));
    for (const lowering::Term& term : index.terms) {
      bound += static_cast<double>(std::abs(term.scale.pin())) * stage.extent(term.atom).pin();
    }
    return bound < max_32_bit_index;
  };
  bool small = static_cast<double>(stage.iterations().pin()) < max_32_bit_index;
  for (const ExprId id : stage.live.exprs) {
    const Expr& expr = stage.body[id];
    small &= is_small(expr.index) && (expr.kind != Expr::Kind::Within || is_small({expr.bound}));
  }
  for (const AtomId atom : stage.live.atoms) small &= is_small(stage.body.space[atom].of);
  for (const Statement& statement : stage.statements) small &= is_small(statement.offset);
  return small;
}

class FunctionPrinter {
public:
  FunctionPrinter(const Plan& plan, const Launch& launch)
      : plan_(plan), launch_(launch), buffers_(plan.buffers) {}

  Function print() {
    function_.threads = plan_.threads;
    function_.shared_bytes = launch_.shared_bytes;
    bool small = true;
    std::set<BufferId> operands;
    for (size_t i = launch_.first_group; i < launch_.end_group; ++i) {
      operands.merge(operands_of(i));
      for (const Stage& stage : plan_.groups[i].stages) {
        small &= has_small_indices(stage);
        for (const BufferId id : stage.writes()) written_.insert(id);
      }
    }
    function_.operands.assign(operands.begin(), operands.end());
    function_.has_table = operands.size() > max_operands;

    code_.block(text("(\n    ", joined(parameters(), ",\n    "), ')'), [&] {
      code_.line("typedef ", small ? "int32" : "int64", " Index;");
      code_.line("const int thread = threadIdx.x;");
      for (size_t first = launch_.first_group; first < launch_.end_group;) {
        if (first > launch_.first_group) code_.line("grid_barrier(status);");
        first = print_phase(first);
      }
    });
    function_.name = plan_.mappings[launch_.first_group].name;
    std::ranges::replace(function_.name, ' ', '_');
    std::array<char, 16> digits{};
    const uint64_t hash = hash_of(text(plan_.threads, ' ', launch_.shared_bytes, code_.source()));
    function_.name +=
        '_' + std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), hash, 16).ptr);
    function_.text = text("FW_KERNEL(", plan_.threads, ") ", function_.name, code_.source());
    return std::move(function_);
  }

private:
  std::set<BufferId> operands_of(size_t group) const {
    std::set<BufferId> used;
    for (const Stage& stage : plan_.groups[group].stages) {
      for (const BufferId id : stage.reads()) used.insert(id);
      for (const BufferId id : stage.writes()) used.insert(id);
    }
    std::erase_if(used, [&](BufferId id) { return buffers_[id].kind == Buffer::Kind::OnChip; });
    return used;
  }

  // What the launch writes must not be restricted: that would let accesses cross its barriers.
  std::string declaration(BufferId id) const {
    const std::string name = buffer_name(buffers_, id);
    return written_.contains(id) ? text(buffers_[id].dtype, "* ", name)
                                 : text("const ", buffers_[id].dtype, "* __restrict__ ", name);
  }

  std::vector<std::string> parameters() const {
    if (function_.has_table) return {"void* const* __restrict__ operands", "Status* status"};
    std::vector<std::string> list;
    list.reserve(function_.parameter_count());
    for (const BufferId id : function_.operands) list.push_back(declaration(id));
    list.emplace_back("Status* status");
    return list;
  }

  // The groups of a phase take consecutive blocks. Gives the first group of the next phase.
  size_t print_phase(size_t first) {
    const std::vector<lowering::ParallelLoop>& groups = plan_.groups;
    size_t end = first;
    int64_t tasks = 0;
    bool uses_shared = false;
    for (; end < launch_.end_group && groups[end].phase == groups[first].phase; ++end) {
      tasks += plan_.mappings[end].tasks;
      uses_shared |= plan_.mappings[end].shared_bytes > 0;
    }
    const std::string block = launch_.is_cooperative ? "block" : "blockIdx.x";
    const auto print_groups = [&] {
      int64_t start = 0;
      for (size_t i = first; i < end; start += plan_.mappings[i++].tasks) {
        const int64_t count = plan_.mappings[i].tasks;
        const std::string task = start == 0 ? block : text(block, " - ", start);
        code_.line("// ", plan_.mappings[i].name, ", in ", count, count == 1 ? " task" : " tasks");
        code_.when(count == tasks ? "" : text(task, " < ", count, 'U'), [&] {
          code_.line("const Index task = ", task, ';');
          print_group(i);
        });
      }
    };
    if (!launch_.is_cooperative) {
      print_groups();
      return end;
    }
    const std::string loop =
        text("for (uint32 block = blockIdx.x; block < ", tasks, "; block += gridDim.x)");
    code_.block(loop, [&] {
      print_groups();
      if (uses_shared) code_.line("__syncthreads();");
    });
    return end;
  }

  void print_group(size_t position) {
    if (function_.has_table) {
      for (const BufferId id : operands_of(position)) {
        const auto slot =
            std::ranges::lower_bound(function_.operands, id) - function_.operands.begin();
        code_.line(declaration(id), " = (", buffers_[id].dtype, "*)load(operands + ", slot, ");");
      }
    }
    const GroupCode out{code_, plan_.groups[position], buffers_, plan_.threads};
    const auto& how = plan_.mappings[position].how;
    if (const auto* teams = std::get_if<RowMapping>(&how)) return print_rows(out, *teams);
    if (const auto* product = std::get_if<TiledProduct>(&how)) return print_product(out, *product);
    if (const auto* transpose = std::get_if<Transpose>(&how))
      return print_transpose(out, *transpose);
    print_sort(out);
  }

  const Plan& plan_;
  const Launch& launch_;
  const std::vector<Buffer>& buffers_;
  std::set<BufferId> written_;
  Function function_;
  Code code_;
};

}  // namespace

Function print_function(const Plan& plan, const Launch& launch) {
  return FunctionPrinter(plan, launch).print();
}

const std::string& device_prelude() {
  static const std::string all =
      text(prelude::device, '\n', prelude::numbers, '\n', prelude::threads, '\n');
  return all;
}

const std::string& emulator_prelude() {
  static const std::string all =
      text(prelude::hooks, prelude::emulator, prelude::numbers, prelude::threads);
  return all;
}

uint64_t hash_of(std::string_view bytes) {
  uint64_t hash = bytes.size();
  for (const char byte : bytes) hash = lowering::mix(hash, static_cast<unsigned char>(byte));
  return hash;
}

}  // namespace fusewright::cuda
