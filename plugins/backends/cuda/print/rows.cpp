// Teams of threads, each of which takes one row through all the stages of a group.
#include <algorithm>
#include <set>

#include "print/groups.hpp"
#include "print/operations.hpp"
#include "print/scope.hpp"

namespace fusewright::cuda {
namespace {

using Kind = Statement::Kind;

bool has_accumulator(const Statement& statement) {
  return statement.kind != Kind::Store && statement.kind != Kind::Update;
}

class StagePrinter {
public:
  // `held` has the buffers whose registers earlier stages have filled.
  StagePrinter(const GroupCode& out, const RowMapping& teams, size_t position, std::string active,
               const std::set<BufferId>& held)
      : out_(out),
        code_(out.code),
        teams_(teams),
        stage_(out.group.stages[position]),
        nest_(teams.nests[position]),
        active_(std::move(active)),
        held_(held),
        lanes_(std::max(nest_.row.lanes, nest_.thread_loop.lanes)),
        sum_lanes_(nest_.in_order.vars.empty() ? nest_.row.lanes : lanes_) {}

  void print() {
    Scope scope(code_, stage_, out_.buffers);
    for (const ExprId id : stage_.live.exprs) {
      if (held_.contains(stage_.body[id].buffer)) scope.assume(id, held(stage_.body[id].buffer));
    }
    scope.bind(nest_.row, "row");
    const bool is_team_work = nest_.in_order.vars.empty();
    if (is_team_work) open_sums();
    if (stage_.has(Kind::Scan) && teams_.threads_per_row > 1) return scan_together(scope);
    code_.when(active_, [&] { thread_loop(scope); });
    if (is_team_work) close_sums(scope, teams_.threads_per_row > 1);
  }

private:
  std::string held(BufferId buffer) const {
    std::string name = text("held", buffer);
    if (teams_.in_registers.at(buffer) == 0) return name;
    return lanes_ == 1 ? name + "[step]" : text(name, "[step * ", lanes_, " + lane]");
  }

  std::string sum(const Statement& statement) const {
    return text("sum", &statement - stage_.statements.data(), sum_lanes_ > 1 ? "[lane]" : "");
  }

  DType term_type(const Statement& statement) const { return stage_.body[statement.value].dtype; }

  DType sum_type(const Statement& statement) const {
    const int64_t sharers = teams_.threads_per_row * teams_.parts;
    const ExtentCondition is_long =
        nest_.in_order.vars.empty()
            ? nest_.thread_loop.steps > max_float32_terms / nest_.thread_loop.lanes * sharers
            : nest_.in_order.steps > max_float32_terms;
    const bool widens =
        term_type(statement) == DType::Float32 && statement.combine == Op::Add && holds(is_long);
    return widens ? DType::Float64 : term_type(statement);
  }

  std::string as_sum(const Statement& statement, const std::string& term) const {
    return converted(term, term_type(statement), sum_type(statement));
  }

  std::string as_result(const Statement& statement, const std::string& total) const {
    return converted(total, sum_type(statement), out_.buffers[statement.buffer].dtype);
  }

  void open_sums() {
    for (const Statement& statement : stage_.statements) {
      if (!has_accumulator(statement)) continue;
      const std::string start = as_sum(statement, literal(stage_.body[statement.identity]));
      const std::string name =
          text(sum_type(statement), " sum", &statement - stage_.statements.data());
      if (sum_lanes_ == 1) {
        code_.line(name, " = ", start, ';');
      } else {
        code_.line(name, "[] = {", joined(std::vector<std::string>(sum_lanes_, start)), "};");
      }
    }
  }

  void close_sums(const Scope& scope, bool across_team) {
    if (!stage_.has(Kind::Reduce) && !stage_.has(Kind::SplitReduce)) return;
    const int stride = teams_.is_across ? out_.threads / teams_.threads_per_row : 1;
    for (const Statement& statement : stage_.statements) {
      if (!has_accumulator(statement)) continue;
      const auto reduce = [&] {
        code_.line(sum(statement), " = reduce_team<", name_of(statement.combine), ", ",
                   teams_.threads_per_row, ", ", stride, ">(", sum(statement), ");");
      };
      if (across_team) sum_lanes_ > 1 ? code_.unrolled("lane", sum_lanes_, reduce) : reduce();
      if (teams_.in_registers.contains(statement.buffer)) {
        code_.line(held(statement.buffer), " = ", as_result(statement, sum(statement)), ';');
      }
    }
    const auto leaves_chip = [&](const Statement& statement) {
      return has_accumulator(statement) && is_stored(statement.buffer);
    };
    if (std::ranges::none_of(stage_.statements, leaves_chip)) return;
    const std::string is_active = nest_.in_order.vars.empty() ? active_ : "";
    code_.when(both(is_active, across_team ? "member == 0" : ""), [&] {
      scope.each_lane({}, [&](Scope& lane) {
        for (const Statement& statement : stage_.statements) {
          if (leaves_chip(statement)) write_sum(lane, statement);
        }
      });
    });
  }

  bool is_stored(BufferId buffer) const {
    return out_.buffers[buffer].kind != Buffer::Kind::OnChip || teams_.in_shared.contains(buffer);
  }

  void write_sum(Scope& lane, const Statement& statement) {
    const std::string total = as_result(statement, sum(statement));
    if (statement.kind == Kind::Reduce) return lane.store(statement, total);
    if (statement.copy_stride != 0) {
      return lane.store(statement, total, text(" + part * ", code_.number(statement.copy_stride)));
    }
    code_.line("atomic_add(", lane.address(statement.buffer, statement.offset), ", ", total, ");");
  }

  void thread_loop(Scope scope) {
    const FusedLoop& fused = nest_.thread_loop;
    scope.hoist(stage_.live.exprs);
    if (fused.vars.empty()) return statements(scope);
    if (nest_.ragged_start) return ragged_loop(scope, *nest_.ragged_start);
    const auto step = [&] {
      scope.bind(fused, "place");
      nest_.in_order.vars.empty() ? statements(scope) : in_order(scope);
    };
    if (nest_.unrolled_steps > 0) {
      return code_.unrolled("step", nest_.unrolled_steps, [&] {
        code_.line("const Index place = step * ", teams_.threads_per_row, " + member;");
        const bool is_whole = fused.steps == nest_.unrolled_steps * teams_.threads_per_row;
        code_.when(is_whole ? "" : "place < " + code_.number(fused.steps), step);
      });
    }
    share_out(code_.number(fused.steps), nest_.in_order.vars.empty() ? unrolling() : 1, step);
  }

  // A loop over the places below `end` that fall to this thread.
  void share_out(const std::string& end, int copies, const std::function<void()>& step) {
    const std::string first =
        teams_.parts > 1 ? text("part * ", teams_.threads_per_row, " + member") : "member";
    code_.line("#pragma unroll ", copies);
    code_.block(text("for (Index place = ", first, "; place < ", end,
                     "; place += ", teams_.threads_per_row * teams_.parts, ')'),
                step);
  }

  // The aligned body of a row in vectors, and then its head and tail as one run of elements.
  void ragged_loop(const Scope& scope, const AffineExpr& start) {
    const AtomId var = nest_.thread_loop.vars[0];
    const std::string length = code_.number(stage_.extent(var));
    code_.line("const Index head = minimum<Index>(-Count(", scope.index(start), ") % ", lanes_,
               ", ", length, ");");
    code_.line("const Index vectors = ", code_.quotient(length + " - head", lanes_), ';');
    share_out("vectors", unrolling(), [&] {
      Scope body = scope;
      body.bind(var, text("head + place * ", lanes_));
      body.vectorise_aligned(var, lanes_);
      statements(body);
    });
    share_out(text(length, " - vectors * ", lanes_), 1, [&] {
      Scope edge = scope;
      edge.bind(var, text("place < head ? place : place + vectors * ", lanes_));
      statements(edge);
    });
  }

  int unrolling() const {
    if (stage_.live.exprs.size() > max_exprs_to_unroll) return 1;
    int cost = 0;
    for (const ExprId id : stage_.live.exprs) {
      const Expr& expr = stage_.body[id];
      if (expr.kind == Expr::Kind::Apply) cost += lowering::operation_cost(expr.op, expr.dtype);
    }
    return lanes_ > 4 || cost > max_cost_to_unroll_fully ? 2 : 4;
  }

  void in_order(Scope scope) {
    scope.hoist(stage_.live.exprs);
    open_sums();
    code_.line("#pragma unroll ", unrolling());
    code_.block(
        text("for (Index term = 0; term < ", code_.number(nest_.in_order.steps), "; ++term)"), [&] {
          Scope inner = scope;
          inner.bind(nest_.in_order, "term");
          statements(inner);
        });
    close_sums(scope, false);
  }

  void statements(const Scope& scope) {
    scope.each_lane(stage_.live.exprs, [&](Scope& lane) {
      for (const ExprId id : stage_.live.exprs) {
        const BufferId read = stage_.body[id].buffer;
        if (!teams_.in_registers.contains(read) || held_.contains(read)) continue;
        code_.line(held(read), " = ", lane[id], ';');
      }
      for (const Statement& statement : stage_.statements) {
        if (statement.kind == Kind::Store) {
          store(lane, statement);
        } else if (statement.kind == Kind::Update) {
          update(lane, statement);
        } else {
          accumulate(lane, statement);
        }
      }
    });
  }

  void store(Scope& lane, const Statement& statement) {
    const std::string& value = lane[statement.value];
    if (teams_.in_registers.contains(statement.buffer)) {
      code_.line(held(statement.buffer), " = ", value, ';');
    }
    if (!is_stored(statement.buffer)) return;
    const bool is_repeated = nest_.thread_loop.vars.empty() && teams_.threads_per_row > 1;
    code_.when(is_repeated ? "member == 0" : "", [&] { lane.store(statement, value); });
  }

  void update(Scope& lane, const Statement& statement) {
    const std::string& value = lane[statement.value];
    const std::string address = lane.address(statement.buffer, statement.offset);
    if (teams_.is_atomic) {
      const bool adds = statement.combine == Op::Add;
      return code_.line(
          adds ? "atomic_add" : text("atomic_by_exchange<", name_of(statement.combine), '>'), '(',
          address, ", ", value, ");");
    }
    if (statement.combine == Op::None) return lane.store(statement, value);
    // Not as a vector: the next update reads it as single elements, with no barrier between.
    const DType dtype = term_type(statement);
    code_.line("store<", dtype, ">(", address, ", ",
               operation(statement.combine, dtype, dtype, {text("load(", address, ')'), value}),
               ");");
  }

  void accumulate(Scope& lane, const Statement& statement) {
    const bool scans = statement.kind == Kind::Scan;
    const std::string total = sum(statement);
    const DType dtype = sum_type(statement);
    if (scans && statement.exclusive) lane.store(statement, as_result(statement, total));
    code_.line(total, " = ",
               operation(statement.combine, dtype, dtype,
                         {total, as_sum(statement, lane[statement.value])}),
               ';');
    if (scans && !statement.exclusive) lane.store(statement, as_result(statement, total));
  }

  // The team takes as many terms at a time as it has threads, and carries their total on.
  void scan_together(Scope scope) {
    const Statement& scan = stage_.statements[0];
    const std::string steps = code_.number(nest_.thread_loop.steps);
    const std::string loop =
        text("for (Index first = 0; first < ", steps, "; first += ", teams_.threads_per_row, ')');
    code_.block(loop, [&] {
      code_.line("const Index place = first + member;");
      scope.bind(nest_.thread_loop, "place");
      const std::string is_inside = both(active_, text("place < ", steps));
      code_.line(sum_type(scan), " term = ", as_sum(scan, scope[scan.identity]), ';');
      code_.when(is_inside, [&] {
        scope.each_lane(stage_.live.exprs, [&](Scope& lane) {
          code_.line("term = ", as_sum(scan, lane[scan.value]), ';');
        });
      });
      code_.line("term = scan_team<", name_of(scan.combine), ", ", teams_.threads_per_row, ", ",
                 scan.exclusive ? "true" : "false", ">(term, ", sum(scan), ");");
      code_.when(is_inside, [&] { scope.store(scan, as_result(scan, "term")); });
    });
  }

  const GroupCode& out_;
  Code& code_;
  const RowMapping& teams_;
  const Stage& stage_;
  const Nest& nest_;
  std::string active_;
  const std::set<BufferId>& held_;
  int lanes_;
  int sum_lanes_;
};

void declare_stitched_values(const GroupCode& out, const RowMapping& teams) {
  for (const auto& [id, count] : teams.in_registers) {
    out.code.line(out.buffers[id].dtype, " held", id, count > 0 ? text('[', count, ']') : "",
                  " = {};");
  }
  for (const auto& [id, offset] : teams.in_shared) {
    const Buffer& buffer = out.buffers[id];
    out.code.line("auto* ", buffer_name(out.buffers, id), " = (", buffer.dtype,
                  "*)(shared_memory() + ", offset, ") + team * ", out.code.number(buffer.elements),
                  ';');
  }
}

}  // namespace

void print_rows(const GroupCode& out, const RowMapping& teams) {
  Code& code = out.code;
  const int count = out.threads / teams.threads_per_row;
  if (teams.is_across) {
    code.line("const int team = thread % ", count, ", member = thread / ", count, ';');
  } else {
    code.line("const int team = thread / ", teams.threads_per_row, ", member = thread % ",
              teams.threads_per_row, ';');
  }
  if (teams.parts > 1) code.line("const Index part = task % ", teams.parts, ';');
  code.line("const Index row = task", teams.parts > 1 ? text(" / ", teams.parts) : "", " * ", count,
            " + team;");
  declare_stitched_values(out, teams);

  const std::string active = code.below("row", teams.nests[0].row.steps, count);
  std::set<BufferId> held;
  std::set<BufferId> written;  // To memory, since the last barrier.
  for (size_t i = 0; i < out.group.stages.size(); ++i) {
    const Stage& stage = out.group.stages[i];
    const std::vector<BufferId> reads = stage.reads();
    if (std::ranges::any_of(reads, [&](BufferId id) { return written.contains(id); })) {
      code.line("__syncthreads();");
      written.clear();
    }
    const auto print = [&] { StagePrinter(out, teams, i, active, held).print(); };
    out.group.stages.size() > 1 ? code.block("", print) : print();
    for (const BufferId id : reads) {
      if (teams.in_registers.contains(id)) held.insert(id);
    }
    for (const BufferId id : stage.writes()) {
      (teams.in_registers.contains(id) ? held : written).insert(id);
    }
  }
}

}  // namespace fusewright::cuda
