// Groups in which a whole block works on one tile or line: transposes, products and sorts.
#include "schedule/tiles.hpp"

#include "print/operations.hpp"
#include "print/tile_parts.hpp"

namespace fusewright::cuda {
namespace {

class ProductPrinter {
public:
  ProductPrinter(const GroupCode& out, const TiledProduct& product)
      : out_(out),
        code_(out.code),
        product_(product),
        stage_(out.group.stages[0]),
        dtype_(stage_.product()->accumulator),
        scope_(out.code, stage_, out.buffers) {}

  void print() {
    const TiledProduct::Side& slow = product_.slow;
    const TiledProduct::Side& fast = product_.fast;
    find_tile(code_, scope_, "task", product_.batch, {"slow", stage_.extent(slow.var), width(slow)},
              {"fast", stage_.extent(fast.var), width(fast)});
    code_.line("auto* slow_tile = (", dtype_, "*)shared_memory();");
    code_.line("auto* fast_tile = slow_tile + ", TiledProduct::tile_depth * tile_pitch(slow), ';');
    code_.line("const int own_slow = thread / ", TiledProduct::threads_a_side, " * ",
               slow.thread_tile, ';');
    code_.line("const int own_fast = thread % ", TiledProduct::threads_a_side, " * ",
               fast.thread_tile, ';');
    const bool is_long = !surely_at_most(product_.depth.steps, max_product_terms);
    const std::string shape = text('[', slow.thread_tile, "][", fast.thread_tile, "] = {}");
    code_.line(dtype_, " sums", shape, is_long ? ", totals" + shape : "", ';');

    const std::string loop =
        text("for (Index first = 0; first < ", code_.number(product_.depth.steps),
             "; first += ", TiledProduct::tile_depth, ')');
    code_.block(loop, [&] {
      fill(slow, "slow");
      fill(fast, "fast");
      code_.line("__syncthreads();");
      multiply();
      code_.line("__syncthreads();");
      if (!is_long) return;
      code_.when(text("first % ", max_product_terms, " == 0"), [&] {
        each_sum([&] { code_.line("totals[s][f] += sums[s][f], sums[s][f] = 0;"); });
      });
    });
    if (is_long) each_sum([&] { code_.line("sums[s][f] += totals[s][f];"); });
    epilogue();
  }

private:
  static int width(const TiledProduct::Side& side) {
    return side.thread_tile * TiledProduct::threads_a_side;
  }

  void each_sum(const std::function<void()>& body) {
    code_.unrolled("s", product_.slow.thread_tile,
                   [&] { code_.unrolled("f", product_.fast.thread_tile, body); });
  }

  // Past the end of either axis, a tile holds zeros.
  void fill(const TiledProduct::Side& side, const char* name) {
    const int depth = TiledProduct::tile_depth;
    const int pitch = tile_pitch(side);
    const Cells cells = side.is_read_in_depth
                            ? Cells{"along", width(side), "deep", depth, side.read_lanes}
                            : Cells{"deep", depth, "along", width(side), side.read_lanes};
    each_cell(out_, cells, [&] {
      Scope scope = scope_;
      scope.bind(side.var, text("first_", name, " + along"));
      scope.bind(product_.depth, "(first + deep)");
      scope.vectorise(side.is_read_in_depth ? product_.depth.vars.back() : side.var,
                      side.read_lanes);
      code_.line(dtype_, " terms[", side.read_lanes, "] = {};");
      const std::string is_inside = both(within(code_, stage_, side.var, width(side)),
                                         code_.below("first + deep", product_.depth.steps, depth));
      code_.when(is_inside, [&] {
        scope.each_lane(stage_.body.reach({side.operand}, {}).exprs, [&](Scope& lane) {
          code_.line("terms[", lane.lane(), "] = ", lane[side.operand], ';');
        });
      });
      code_.unrolled("lane", side.read_lanes, [&] {
        code_.line("store(", name, "_tile + deep * ", pitch, " + along + lane",
                   side.is_read_in_depth ? text(" * ", pitch) : "", ", terms[lane]);");
      });
    });
  }

  void multiply() {
    code_.unrolled("deep", TiledProduct::tile_depth, [&] {
      const auto read = [&](const TiledProduct::Side& side, const char* name) {
        code_.line("const auto ", name, " = load_lanes<", side.thread_tile, ">(", name,
                   "_tile + deep * ", tile_pitch(side), " + own_", name, ");");
      };
      read(product_.slow, "slow");
      read(product_.fast, "fast");
      each_sum([&] {
        code_.line("sums[s][f] = ", multiply_add(dtype_, "slow.at[s]", "fast.at[f]", "sums[s][f]"),
                   ';');
      });
    });
  }

  void epilogue() {
    const auto finish = [&] {
      Scope scope = scope_;
      scope.bind(product_.slow.var, "first_slow + own_slow + s");
      scope.bind(product_.fast.var, "first_fast + own_fast + f");
      scope.vectorise(product_.fast.var, product_.lanes);
      if (const ExprId product = stage_.product_result(); product != none) {
        scope.assume(product, text("sums[s][f + ", scope.lane(), ']'));
      }
      code_.when(both(within(code_, stage_, product_.slow.var, width(product_.slow)),
                      within(code_, stage_, product_.fast.var, width(product_.fast))),
                 [&] { store_all(stage_, scope); });
    };
    code_.unrolled("s", product_.slow.thread_tile,
                   [&] { code_.unrolled("f", product_.fast.thread_tile, finish, product_.lanes); });
  }

  const GroupCode& out_;
  Code& code_;
  const TiledProduct& product_;
  const Stage& stage_;
  DType dtype_;
  Scope scope_;
};

}  // namespace

void print_product(const GroupCode& out, const TiledProduct& product) {
  ProductPrinter(out, product).print();
}

void print_transpose(const GroupCode& out, const Transpose& transpose) {
  Code& code = out.code;
  const Stage& stage = out.group.stages[0];
  const int side = transpose.side;
  Scope outer(code, stage, out.buffers);
  find_tile(code, outer, "task", transpose.rest, {"slow", stage.extent(transpose.read_var), side},
            {"fast", stage.extent(transpose.write_var), side});
  int64_t offset = 0;
  for (const ExprId id : transpose.loads) {
    const DType dtype = stage.body[id].dtype;
    code.line("auto* square", id, " = (", dtype, "*)(shared_memory() + ", offset, ");");
    offset += bytes_of(dtype) * side * square_pitch(transpose, dtype);
  }

  // A line of a square runs along the variable in which its operand is contiguous.
  const auto each_element = [&](bool reads, const std::function<void(Scope&)>& body) {
    const int lanes = reads ? transpose.read_lanes : transpose.write_lanes;
    each_cell(out, {reads ? "fast" : "slow", side, reads ? "slow" : "fast", side, lanes}, [&] {
      Scope scope = outer;
      scope.bind(transpose.read_var, "first_slow + slow");
      scope.bind(transpose.write_var, "first_fast + fast");
      scope.vectorise(reads ? transpose.read_var : transpose.write_var, lanes);
      code.when(both(within(code, stage, transpose.read_var, side),
                     within(code, stage, transpose.write_var, side)),
                [&] { body(scope); });
    });
  };
  each_element(true, [&](Scope& scope) {
    scope.each_lane(stage.body.reach(transpose.loads, {}).exprs, [&](Scope& lane) {
      for (const ExprId id : transpose.loads) {
        code.line("store(square", id, " + fast * ", square_pitch(transpose, stage.body[id].dtype),
                  " + slow + ", lane.lane(), ", ", lane[id], ");");
      }
    });
  });
  code.line("__syncthreads();");
  each_element(false, [&](Scope& scope) {
    for (const ExprId id : transpose.loads) {
      scope.assume(id, text("load(square", id, " + (fast + ", scope.lane(), ") * ",
                            square_pitch(transpose, stage.body[id].dtype), " + slow)"));
    }
    store_all(stage, scope);
  });
}

void print_sort(const GroupCode& out) {
  const lowering::Sort& sort = *out.group.stages[0].sort();
  const auto line_of = [&](BufferId id) { return buffer_name(out.buffers, id) + " + start, "; };
  Code& code = out.code;
  code.line("const Index start = ", code.quotient("task", sort.inner), " * ",
            code.number(sort.inner * sort.length), " + ", code.remainder("task", sort.inner), ';');
  code.line("sort_line<", sort.descending ? "true" : "false", ", ", out.threads, ">(",
            line_of(sort.keys), line_of(sort.values), line_of(sort.positions), "Index(",
            code.number(sort.length), "), Index(", code.number(sort.inner), "));");
}

}  // namespace fusewright::cuda
