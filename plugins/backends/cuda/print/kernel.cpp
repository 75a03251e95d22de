#include "print/kernel.hpp"

#include <algorithm>
#include <charconv>
#include <set>

#include "lowering/memory/copies.hpp"
#include "prelude_text.hpp"
#include "print/groups.hpp"
#include "print/index_width.hpp"
#include "print/scope.hpp"

namespace fusewright::cuda {
namespace {

// Older drivers give a kernel 4 KiB of parameters.
constexpr size_t max_arguments = 500;

class FunctionPrinter {
public:
  FunctionPrinter(const Plan& plan, const Launch& launch, bool has_table)
      : plan_(plan), launch_(launch), buffers_(plan.buffers) {
    function_.has_table = has_table;
  }

  Function print() {
    function_.threads = plan_.threads;
    function_.shared_bytes = launch_.shared_bytes;
    std::set<BufferId> operands;
    for (size_t i = launch_.first_group; i < launch_.end_group; ++i) {
      operands.merge(operands_of(i));
      written_.insert(plan_.mappings[i].parts.buffer);
      const auto& how = plan_.mappings[i].how;
      function_.has_tiles |=
          std::holds_alternative<TensorProduct>(how) || std::holds_alternative<FusedAttention>(how);
      for (const Stage& stage : plan_.groups[i].stages) {
        for (const BufferId id : stage.writes()) written_.insert(id);
        for (const ExprId id : stage.live.exprs)
          function_.checks_indices |= stage.body[id].kind == Expr::Kind::Checked;
      }
    }
    function_.operands.assign(operands.begin(), operands.end());
    index_type_ = has_small_indices(plan_, launch_) ? "int32" : "int64";
    code_.block("", [&] { print_body(); });
    function_.numbers = code_.numbers();

    const std::string source =
        text("(\n    ", joined(parameters(), ",\n    "), ") ", code_.source());
    function_.name = plan_.mappings[launch_.first_group].name;
    std::ranges::replace(function_.name, ' ', '_');
    std::array<char, 16> digits{};
    const uint64_t hash = hash_of(text(plan_.threads, ' ', launch_.shared_bytes, source));
    function_.name +=
        '_' + std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), hash, 16).ptr);
    function_.text = text("FW_KERNEL(", plan_.threads, ") ", function_.name, source);
    return std::move(function_);
  }

private:
  void print_body() {
    code_.line("typedef ", index_type_, " Index;");
    code_.line("typedef u", index_type_, " Count;");
    const Code::Place top = code_.end();
    code_.line("const int thread = threadIdx.x;");
    for (size_t first = launch_.first_group; first < launch_.end_group;) {
      if (first > launch_.first_group) code_.line("grid_barrier(status);");
      first = print_phase(first);
    }
    for (size_t i = code_.numbers().size(); function_.has_table && i-- > 0;) {
      code_.insert(top, text(number_declaration(i), " = load(operands + ",
                             function_.operands.size() + i, ");"));
    }
  }

  std::string number_declaration(size_t position) const {
    return text("const ", code_.numbers()[position].is_inverse ? "int64" : index_type_, " n",
                position);
  }

  std::set<BufferId> operands_of(size_t group) const {
    std::set<BufferId> used;
    for (const Stage& stage : plan_.groups[group].stages) {
      for (const BufferId id : stage.reads()) used.insert(id);
      for (const BufferId id : stage.writes()) used.insert(id);
    }
    if (const BufferId id = plan_.mappings[group].parts.buffer; id != none) used.insert(id);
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
    if (function_.has_table) return {"Status* status", "const int64* __restrict__ operands"};
    std::vector<std::string> list{"Status* status"};
    list.reserve(function_.parameter_count());
    for (const BufferId id : function_.operands) list.push_back(declaration(id));
    for (size_t i = 0; i < function_.numbers.size(); ++i) list.push_back(number_declaration(i));
    return list;
  }

  // The groups of a phase take consecutive blocks. Gives the first group of the next phase.
  size_t print_phase(size_t first) {
    const std::vector<lowering::ParallelLoop>& groups = plan_.groups;
    size_t end = first;
    Extent tasks = 0;
    bool uses_shared = false;
    for (; end < launch_.end_group && groups[end].phase == groups[first].phase; ++end) {
      tasks += plan_.mappings[end].tasks;
      uses_shared |= plan_.mappings[end].shared_bytes > 0;
    }
    const std::string block = launch_.is_cooperative ? "block" : "blockIdx.x";
    const auto print_groups = [&] {
      Extent start = 0;
      for (size_t i = first; i < end; start += plan_.mappings[i++].tasks) {
        const Extent count = plan_.mappings[i].tasks;
        const std::string task = start == 0 ? block : text(block, " - ", code_.number(start));
        const std::string all = code_.number(count);
        code_.line("// ", plan_.mappings[i].name, ", in ", all, count == 1 ? " task" : " tasks");
        code_.when(end == first + 1 ? "" : text("uint32(", task, ") < ", all), [&] {
          code_.line("const Index task = ", task, ';');
          print_group(i);
        });
      }
    };
    if (!launch_.is_cooperative) {
      print_groups();
      return end;
    }
    const std::string loop = text("for (uint32 block = blockIdx.x; block < ", code_.number(tasks),
                                  "; block += gridDim.x)");
    code_.block(loop, [&] {
      print_groups();
      if (uses_shared) code_.line("__syncthreads();");
    });
    return end;
  }

  // A condition. A result that has taken over its operand's memory needs no copy of that.
  std::string has_effect(const lowering::ParallelLoop& group) const {
    const std::optional<lowering::PlainCopy> copy = lowering::plain_copy(group.stages[0]);
    if (!copy || group.stages.size() > 1 || buffers_[copy->from].kind != Buffer::Kind::Input)
      return "";
    return text(buffer_name(buffers_, copy->from), " != ", buffer_name(buffers_, copy->to));
  }

  void print_group(size_t position) {
    if (function_.has_table) {
      for (const BufferId id : operands_of(position)) {
        const auto slot =
            std::ranges::lower_bound(function_.operands, id) - function_.operands.begin();
        code_.line(declaration(id), " = (", buffers_[id].dtype, "*)load(operands + ", slot, ");");
      }
    }
    const GroupCode out{code_, plan_.groups[position], buffers_, plan_.threads,
                        plan_.mappings[position].parts};
    const auto& how = plan_.mappings[position].how;
    if (const auto* teams = std::get_if<RowMapping>(&how))
      return code_.when(has_effect(out.group), [&] { print_rows(out, *teams); });
    if (const auto* product = std::get_if<TiledProduct>(&how)) return print_product(out, *product);
    if (const auto* product = std::get_if<TensorProduct>(&how))
      return print_tensor_product(out, *product);
    if (const auto* product = std::get_if<FewRows>(&how)) return print_few_rows(out, *product);
    if (const auto* attention = std::get_if<FusedAttention>(&how))
      return print_attention(out, *attention);
    if (const auto* transpose = std::get_if<Transpose>(&how))
      return print_transpose(out, *transpose);
    print_sort(out);
  }

  const Plan& plan_;
  const Launch& launch_;
  const std::vector<Buffer>& buffers_;
  std::set<BufferId> written_;
  std::string index_type_;
  Function function_;
  Code code_;
};

}  // namespace

Function print_function(const Plan& plan, const Launch& launch) {
  Function function = FunctionPrinter(plan, launch, false).print();
  if (function.parameter_count() <= max_arguments) return function;
  return FunctionPrinter(plan, launch, true).print();
}

std::string prelude_of(std::span<const Function> functions, bool is_emulated) {
  const bool multiplies = std::ranges::any_of(functions, &Function::has_tiles);
  const std::string first = is_emulated ? text(prelude::hooks, prelude::emulator) : prelude::device;
  return text(first, '\n', prelude::numbers, '\n', prelude::threads, '\n',
              multiplies ? text(prelude::tensor_cores, '\n', prelude::attention, '\n') : "");
}

uint64_t hash_of(std::string_view bytes) {
  uint64_t hash = bytes.size();
  for (const char byte : bytes) hash = lowering::mix(hash, static_cast<unsigned char>(byte));
  return hash;
}

}  // namespace fusewright::cuda
