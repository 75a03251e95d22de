// Attention of a token or a few against a cache. Dots run in vectors along each key's own elements,
// and the softmax in vectors across the keys. Heads that share their keys read them together.
#include <cmath>

#include "emit/attention.hpp"
#include "emit/transposing.hpp"
#include "ops/ops.hpp"

namespace fusewright::cpu {
namespace {

class FewRows : public AttentionEmitter {
public:
  using AttentionEmitter::AttentionEmitter;

private:
  int64_t query_length(size_t product) const { return round_up(keys_[product].length, lanes_); }

  void read_queries() override {
    for (size_t i = 0; i < keys_.size(); ++i) {
      const Attention::Dots& dots = attention_.dots[i];
      Part part(*this, {dots.query}, dots.depth);
      control_.loop(builder_.index(0), rows_, 1, [&](Val row) {
        part.within([&] {
          bind_row(part.values, row);
          part.each_vector(builder_.index(0), builder_.index(keys_[i].length), [&](Val depth) {
            store(part.values.masked(part.result(dots.query), number(0, 1)), workspace_.queries[i],
                  control_.add(control_.times(row, query_length(i)), depth));
          });
        });
      });
    }
  }

  // A last vector of keys repeats the last key.
  void multiply(size_t product, const Keys& keys) {
    const Lines& lines = keys_[product];
    control_.loop(builder_.index(0), keys.count, lanes_, [&](Val first) {
      control_.loop(builder_.index(0), rows_, 1, [&](Val row) {
        Val query = control_.times(row, query_length(product));
        Val squares = builder_.stack_slot(
            LLVMArrayType2(register_type(builder_, DType::Float32, lanes_), lanes_));
        Ty vector = register_type(builder_, DType::Float32, lanes_);
        control_.loop(builder_.index(0), builder_.index(lanes_), 1, [&](Val lane) {
          Val key = control_.least(control_.add(first, lane), control_.add(keys.count, -1));
          Val source = line(lines, control_.add(keys.first, key));
          Val sum = number(0, lanes_);
          for (int64_t depth = 0; depth < lines.length; depth += lanes_) {
            sum = multiply_add(load(workspace_.queries[product] + depth, query, lanes_),
                               load_piece(lines, source, depth), sum);
          }
          control_.store(sum, control_.element(vector, squares, lane));
        });
        std::vector<Val> sums(lanes_);
        for (int lane = 0; lane < lanes_; ++lane)
          sums[lane] =
              control_.load(vector, control_.element(vector, squares, builder_.index(lane)));
        store(sum_each_line(builder_, sums), workspace_.dots[product],
              control_.add(control_.times(row, blocks_.keys), first));
      });
    });
  }

  void weigh(Part& part, const Keys& keys, Val row) {
    Val start = control_.times(row, blocks_.keys);
    Val peak =
        variable(attention_.has_softmax ? builder_.splat(load(workspace_.peaks, row, 1), lanes_)
                                        : number(0, lanes_));
    bind_row(part.values, row);
    part.values.hoist();
    part.each_vector(keys.first, keys.count, [&](Val key) {
      Val at = control_.add(start, key);
      for (size_t i = 0; i < keys_.size(); ++i)
        part.values.scope.exprs[attention_.dots[i].result] = load(workspace_.dots[i], at, lanes_);
      Val score = part.values.masked(part.result(attention_.score), number(-HUGE_VAL, 1));
      store(score, workspace_.dots[0], at);
      control_.store(larger(value_of(peak), score), peak);
    });
    if (!attention_.has_softmax) return;
    Val shift = builder_.splat(
        raise_peak(reduce_lanes(builder_, Op::Max, DType::Float32, value_of(peak)), row), lanes_);
    Val sum = variable(number(0, lanes_));
    control_.loop(start, control_.add(start, keys.count), lanes_, [&](Val at) {
      Val shifted = apply(Op::Sub, {load(workspace_.dots[0], at, lanes_), shift});
      Val weight = exp_of_nonpositive(builder_, shifted);
      store(weight, workspace_.dots[0], at);
      control_.store(apply(Op::Add, {value_of(sum), weight}), sum);
    });
    add_to_total(reduce_lanes(builder_, Op::Add, DType::Float32, value_of(sum)), row);
  }

  void take(const Keys& keys) override {
    for (size_t i = 0; i < keys_.size(); ++i) multiply(i, keys);
    Part part(*this, {attention_.score}, attention_.key);
    control_.loop(builder_.index(0), rows_, 1,
                  [&](Val row) { part.within([&] { weigh(part, keys, row); }); });
    add_values(keys, blocks_.keys, 1);
  }
};

}  // namespace

void emit_few_rows(const FunctionState& function, const ScheduledStage& stage, Val task) {
  FewRows(function, stage, task).emit();
}

}  // namespace fusewright::cpu
