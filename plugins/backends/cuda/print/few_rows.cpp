// A product of few rows. A team of threads shares the depth of some columns, for all the rows.
#include "print/operations.hpp"
#include "print/tile_parts.hpp"
#include "schedule/access.hpp"

namespace fusewright::cuda {
namespace {

class FewRowsPrinter {
public:
  FewRowsPrinter(const GroupCode& out, const FewRows& how)
      : out_(out),
        code_(out.code),
        how_(how),
        stage_(out.group.stages[0]),
        product_(*stage_.product()),
        shared_(how.within_element == none ? 1 : stage_.extent(how.within_element).hint()),
        scope_(out.code, stage_, out.buffers) {}

  void print() {
    const int block_columns = out_.threads / how_.team * how_.columns;
    const Extent blocks = tiles_in(stage_.extent(product_.n), block_columns);
    code_.line("const int member = thread % ", how_.team, ';');
    code_.line("const Index first = ", code_.remainder("task", blocks), " * ", block_columns,
               " + thread / ", how_.team, " * ", how_.columns, ';');
    if (!how_.batch.vars.empty()) scope_.bind(how_.batch, code_.quotient("task", blocks));
    code_.line(product_.accumulator, " sums[", how_.rows, "][", how_.columns, "] = {};");
    code_.line("#pragma unroll ", how_.rows * how_.columns > 4   ? 1
                                  : how_.rows * how_.columns > 1 ? 2
                                                                 : 4);
    code_.block(text("for (Index place = member; place < ", code_.number(how_.depth.steps),
                     "; place += ", how_.team, ')'),
                [&] {
                  code_.line(product_.accumulator, " left[", how_.rows, "][",
                             how_.depth.lanes * shared_, "];");
                  code_.unrolled("r", how_.rows, [&] { read_left(); });
                  code_.unrolled("c", how_.columns, [&] { multiply(block_columns); });
                });
    finish(block_columns);
  }

private:
  // Past the end it takes the last again, since a branch would hold back the loads.
  std::string clamped(const std::string& value, AtomId var, bool is_within) {
    return is_within
               ? value
               : text("minimum<Index>(", value, ", ", code_.number(stage_.extent(var) - 1), ')');
  }

  void read_left() {
    const std::vector<ExprId> exprs = stage_.body.reach({product_.left.value}, {}).exprs;
    Scope scope = scope_;
    scope.bind(product_.m, clamped("r", product_.m, stage_.extent(product_.m) == how_.rows));
    if (shared_ == 1) {
      scope.bind(how_.depth, "place");
      return scope.each_lane(exprs, [&](Scope& lane) {
        code_.line("left[r][", lane.lane(), "] = ", lane[product_.left.value], ';');
      });
    }
    code_.unrolled("element", how_.depth.lanes, [&] {
      scope.bind(scalar_loop(stage_, how_.depth.vars),
                 text("(place * ", how_.depth.lanes, " + element)"));
      scope.bind(how_.within_element, "0");
      scope.vectorise(how_.within_element, shared_);
      scope.each_lane(exprs, [&](Scope& lane) {
        code_.line("left[r][element * ", shared_, " + lane] = ", lane[product_.left.value], ';');
      });
    });
  }

  void multiply(int block_columns) {
    const std::vector<ExprId> exprs = stage_.body.reach({product_.right.value}, {}).exprs;
    Scope scope = scope_;
    scope.bind(product_.n,
               clamped("first + c", product_.n, divides(block_columns, stage_.extent(product_.n))));
    scope.bind(how_.depth, "place");
    scope.load_ahead(exprs);
    code_.unrolled("field", shared_, [&] {
      if (how_.within_element != none) scope.bind(how_.within_element, "field");
      scope.each_lane(exprs, [&](Scope& lane) {
        const std::string left = text("left[r][", lane.lane(), " * ", shared_, " + field]");
        code_.unrolled("r", how_.rows, [&] {
          code_.line(
              "sums[r][c] = ",
              multiply_add(product_.accumulator, left, lane[product_.right.value], "sums[r][c]"),
              ';');
        });
      });
    });
  }

  // Each result goes to one member of the team.
  void finish(int block_columns) {
    code_.line(product_.accumulator, " total = 0;");
    code_.unrolled("i", how_.rows * how_.columns, [&] {
      code_.line("const auto sum = reduce_team<Add, ", how_.team, ", 1>(sums[i / ", how_.columns,
                 "][i % ", how_.columns, "]);");
      code_.line("if (member == i) total = sum;");
    });
    scope_.bind(product_.m, text("member / ", how_.columns));
    scope_.bind(product_.n, text("first + member % ", how_.columns));
    if (const ExprId sum = stage_.product_result(); sum != none) scope_.assume(sum, "total");
    code_.when(both(text('i', product_.m, " < ", code_.number(stage_.extent(product_.m))),
                    within(code_, stage_, product_.n, block_columns)),
               [&] { store_all(stage_, scope_); });
  }

  const GroupCode& out_;
  Code& code_;
  const FewRows& how_;
  const Stage& stage_;
  const lowering::Product& product_;
  int shared_;  // Weights in one element.
  Scope scope_;
};

}  // namespace

void print_few_rows(const GroupCode& out, const FewRows& product) {
  FewRowsPrinter(out, product).print();
}

}  // namespace fusewright::cuda
