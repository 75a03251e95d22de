// Attention of many rows. Vectors run across the rows, so only the queries are transposed, and the
// softmax never combines lanes. A last vector of rows repeats the last row.
#include <cmath>

#include "emit/attention.hpp"
#include "emit/transposing.hpp"
#include "ops/ops.hpp"

namespace fusewright::cpu {
namespace {

// The exponential of anything lower is 0 in float32.
constexpr double vanishing_score = -110;

class ManyRows : public AttentionEmitter {
public:
  using AttentionEmitter::AttentionEmitter;

private:
  // Writes `expr` to `target` as [var][rows], for `count` values of `var` from `first`.
  void transpose_in(ExprId expr, AtomId var, Val first, Val count, int64_t target) {
    Part part(*this, {expr}, var);
    const DType dtype = stage_.body[expr].dtype;
    control_.loop(builder_.index(0), rows_, lanes_, [&](Val top) {
      control_.loop(builder_.index(0), builder_.index(lanes_), 1, [&](Val lane) {
        part.within([&] {
          bind_row(part.values, control_.least(control_.add(top, lane), control_.add(rows_, -1)));
          part.values.hoist();
          part.each_vector(first, count, [&](Val column) {
            store(converted(part.result(expr), dtype, DType::Float32), workspace_.lines,
                  control_.add(control_.times(lane, workspace_.line_length), column));
          });
        });
      });
      control_.loop(builder_.index(0), count, lanes_, [&](Val column) {
        std::vector<Val> lines(lanes_);
        for (int i = 0; i < lanes_; ++i)
          lines[i] = load(workspace_.lines + i * workspace_.line_length, column, lanes_);
        transpose_lines(builder_, lines);
        Val corner = control_.add(control_.times(column, blocks_.rows), top);
        for (int i = 0; i < lanes_; ++i) store(lines[i], target + i * blocks_.rows, corner);
      });
    });
  }

  // A half type is a float32 in registers already.
  Val converted(Val value, DType from, DType to) const {
    if (from != DType::Bool && to != DType::Bool) return value;
    return elementwise(builder_, Op::Cast, from, to, {value});
  }

  void read_queries() override {
    for (size_t i = 0; i < keys_.size(); ++i) {
      const Attention::Dots& dots = attention_.dots[i];
      Val depth = builder_.index(keys_[i].length);
      transpose_in(dots.query, dots.depth, builder_.index(0), depth, workspace_.queries[i]);
      if (!blocks_.skips) continue;
      control_.loop(builder_.index(0), rows_, lanes_, [&](Val row) {
        Val norm = variable(number(0, lanes_));
        control_.loop(row, control_.times(depth, blocks_.rows), blocks_.rows, [&](Val at) {
          add_magnitude(norm, load(workspace_.queries[i], at, lanes_));
        });
        store(value_of(norm), workspace_.query_norms[i], row);
      });
    }
  }

  void add_magnitude(Val sum, Val value) const {
    control_.store(apply(Op::Add, {value_of(sum), apply(Op::Abs, {value})}), sum);
  }

  // A last tile repeats the last key, and the workspace has room for whole tiles.
  void multiply(size_t product, const Keys& keys, int64_t vectors) {
    const Lines& lines = keys_[product];
    const int64_t height = builder_.machine().vector_registers / 4;
    control_.loop(builder_.index(0), keys.count, height, [&](Val first) {
      std::vector<Val> sources(height);
      for (int64_t i = 0; i < height; ++i) {
        Val key = control_.least(control_.add(first, i), control_.add(keys.count, -1));
        sources[i] = line(lines, control_.add(keys.first, key));
      }
      std::vector<Val> sums(height * vectors);
      for (Val& sum : sums) sum = variable(number(0, lanes_));
      control_.loop(builder_.index(0), builder_.index(lines.length), 1, [&](Val depth) {
        Val at = control_.times(depth, blocks_.rows);
        std::vector<Val> queries(vectors);
        for (int64_t i = 0; i < vectors; ++i)
          queries[i] = load(workspace_.queries[product] + i * lanes_, at, lanes_);
        auto sum = sums.begin();
        for (Val source : sources) {
          Val factor = builder_.splat(load_element(lines, source, depth), lanes_);
          for (Val query : queries) {
            control_.store(multiply_add(factor, query, value_of(*sum)), *sum);
            ++sum;
          }
        }
      });
      for (int64_t i = 0; i < std::ssize(sums); ++i) {
        store(value_of(sums[i]),
              workspace_.dots[product] + i / vectors * blocks_.rows + i % vectors * lanes_,
              control_.times(first, blocks_.rows));
      }
    });
  }

  // Calls body(part, row) for each vector of rows.
  void each_row_vector(const std::function<void(Part&, Val)>& body) {
    Part part(*this, {attention_.score}, attention_.m, blocks_.transposed);
    control_.loop(builder_.index(0), rows_, lanes_, [&](Val row) {
      part.within([&] {
        part.bind_vector(control_.add(first_row_, row), control_.subtract(rows_, row));
        part.values.hoist();
        body(part, row);
      });
    });
  }

  // `at` is the place in the workspace of that key of the block, and of the vector of rows.
  Val score(Part& part, Val key, Val at, const std::vector<Val>& dots) {
    Val result = nullptr;
    part.within([&] {
      std::vector<Val>& known = part.values.scope.exprs;
      part.values.bind(attention_.key, key);
      for (size_t i = 0; i < dots.size(); ++i) known[attention_.dots[i].result] = dots[i];
      for (size_t i = 0; i < blocks_.transposed.size(); ++i) {
        const ExprId mask = blocks_.transposed[i];
        known[mask] = converted(load(workspace_.masks[i], at, lanes_), DType::Float32,
                                stage_.body[mask].dtype);
      }
      result = part.result(attention_.score);
    });
    return result;
  }

  void each_key(const Keys& keys, Val row, const std::function<void(Val, Val)>& body) const {
    control_.loop(builder_.index(0), keys.count, 1, [&](Val key) {
      body(control_.add(keys.first, key), control_.add(control_.times(key, blocks_.rows), row));
    });
  }

  void weigh(Part& part, const Keys& keys, Val row) {
    Val peak =
        variable(attention_.has_softmax ? load(workspace_.peaks, row, lanes_) : number(0, lanes_));
    each_key(keys, row, [&](Val key, Val at) {
      std::vector<Val> dots(keys_.size());
      for (size_t i = 0; i < dots.size(); ++i) dots[i] = load(workspace_.dots[i], at, lanes_);
      Val value = score(part, key, at, dots);
      store(value, workspace_.dots[0], at);
      control_.store(larger(value_of(peak), value), peak);
    });
    if (!attention_.has_softmax) return;
    Val shift = raise_peak(value_of(peak), row);
    Val sum = variable(number(0, lanes_));
    each_key(keys, row, [&](Val, Val at) {
      Val shifted = apply(Op::Sub, {load(workspace_.dots[0], at, lanes_), shift});
      Val weight = exp_of_nonpositive(builder_, shifted);
      store(weight, workspace_.dots[0], at);
      control_.store(apply(Op::Add, {value_of(sum), weight}), sum);
    });
    add_to_total(value_of(sum), row);
  }

  // The sum of the magnitudes of a block's elements, which is NaN if one is.
  Val norm_of(const Lines& lines, const Keys& keys) {
    Val norm = variable(number(0, lanes_));
    control_.loop(keys.first, control_.add(keys.first, keys.count), 1, [&](Val key) {
      Val own = variable(number(0, lanes_));
      for (int64_t first = 0; first < lines.length; first += lanes_)
        add_magnitude(own, load_piece(lines, line(lines, key), first));
      add_magnitude(norm, value_of(own));
    });
    return reduce_lanes(builder_, Op::Add, DType::Float32, value_of(norm));
  }

  Val weighs_nothing(Val value, Val row) const {
    if (!attention_.has_softmax) return compare(LLVMRealOEQ, value, 0);
    Val below_peak = apply(Op::Sub, {value, load(workspace_.peaks, row, lanes_)});
    return LLVMBuildOr(builder_.ir(), compare(LLVMRealOEQ, value, -HUGE_VAL),
                       compare(LLVMRealOLT, below_peak, vanishing_score), "");
  }

  // Whether these keys weigh nothing at either extreme of their dots, given the keys' `norms`; or
  // with no norms, at dots of 0.
  Val all_weigh_nothing(const Keys& keys, const std::vector<Val>& norms) {
    Val yes = LLVMConstInt(builder_.int_type(1), 1, 0);
    Val all = variable(builder_.splat(yes, lanes_));
    each_row_vector([&](Part& part, Val row) {
      each_key(keys, row, [&](Val key, Val at) {
        for (size_t corner = 0; corner < size_t{1} << norms.size(); ++corner) {
          std::vector<Val> dots(keys_.size(), number(0, lanes_));
          for (size_t i = 0; i < norms.size(); ++i) {
            // Twice the bound leaves room for rounding.
            Val bound = apply(Op::Mul, {norms[i], number((corner >> i & 1) != 0 ? 2 : -2, 1)});
            dots[i] = apply(Op::Mul, {load(workspace_.query_norms[i], row, lanes_),
                                      builder_.splat(bound, lanes_)});
          }
          Val hidden = part.values.masked(weighs_nothing(score(part, key, at, dots), row), yes);
          control_.store(LLVMBuildAnd(builder_.ir(), value_of(all), hidden, ""), all);
        }
      });
    });
    return reduce_lanes(builder_, Op::Min, DType::Bool, value_of(all));
  }

  // A block is left out only if computing it would change nothing, so a NaN or an infinity among
  // hidden keys and values has the effect that the formula gives it.
  Val is_hidden(const Keys& keys) {
    Val hidden = variable(all_weigh_nothing({keys.first, builder_.index(1)}, {}));
    control_.when(value_of(hidden), [&] {
      std::vector<Val> norms(keys_.size());
      for (size_t i = 0; i < norms.size(); ++i) norms[i] = norm_of(keys_[i], keys);
      Val is_finite = compare(LLVMRealOLT, norm_of(values_, keys), HUGE_VAL);
      control_.store(LLVMBuildAnd(builder_.ir(), is_finite, all_weigh_nothing(keys, norms), ""),
                     hidden);
    });
    return value_of(hidden);
  }

  void compute(const Keys& keys) {
    const int64_t most = blocks_.rows / lanes_;
    const std::optional<int64_t> rest = fixed_remainder(stage_.extent(attention_.m), blocks_.rows);
    Val needed = control_.divide(control_.add(rows_, lanes_ - 1), lanes_);
    for (int64_t vectors = 1; vectors <= most; ++vectors) {
      if (rest && vectors != most && vectors != ceil_div(*rest, lanes_)) continue;
      control_.when(control_.equal(needed, vectors), [&] {
        for (size_t i = 0; i < keys_.size(); ++i) multiply(i, keys, vectors);
      });
    }
    each_row_vector([&](Part& part, Val row) { weigh(part, keys, row); });
    add_values(keys, 1, blocks_.rows);
  }

  void take(const Keys& keys) override {
    for (size_t i = 0; i < blocks_.transposed.size(); ++i) {
      transpose_in(blocks_.transposed[i], attention_.key, keys.first, keys.count,
                   workspace_.masks[i]);
    }
    if (!blocks_.skips) return compute(keys);
    control_.when(LLVMBuildNot(builder_.ir(), is_hidden(keys), ""), [&] { compute(keys); });
  }
};

}  // namespace

void emit_many_rows(const FunctionState& function, const ScheduledStage& stage, Val task) {
  ManyRows(function, stage, task).emit();
}

}  // namespace fusewright::cpu
