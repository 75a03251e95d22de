#include "rewrite/drawing.hpp"

#include <algorithm>
#include <cmath>

#include "primitives/primitive.hpp"
#include "rewrite/builder.hpp"

namespace fusewright::core {
namespace {

constexpr int64_t kMostElementsDrawn = 1 << 16;

DType any_dtype(Dice& dice) { return static_cast<DType>(FW_BOOL + dice.below(FW_FLOAT64)); }

double special_float(DType dtype, Dice& dice) {
  const int largest = dtype == DType::Float16 ? 15 : dtype == DType::Float64 ? 1023 : 127;
  const double magnitude = dice.pick({0.0, 0.0, 1.0, 2.0, 0.5, HUGE_VAL, std::nan(""), 100.0, 0.1,
                                      std::ldexp(1.5, largest), std::ldexp(1.0, largest / 2 + 1),
                                      std::ldexp(1.0, 1 - largest), std::ldexp(1.0, -4 - largest)});
  return dice.one_in(2) ? magnitude : -magnitude;
}

class PatternDrawer : public Builder {
public:
  PatternDrawer(const Rule& rule, std::vector<Datum>& bindings, Graph graph, DType dtype,
                int64_t size, Dice& dice)
      : Builder(rule, bindings, graph, dtype), dice_(dice), size_(size), side_(2 + dice.below(2)) {
    is_square_ = dice.one_in(2);
    for (int64_t rank = size == 0 ? 0 : 1 + dice.below(std::min<int64_t>(size, 4)); rank > 0;
         --rank)
      usual_shape_.push_back(any_extent());
  }

protected:
  Datum evaluate_choice(const Term& choice) override {
    return evaluate(*dice_.pick(choice.operands));
  }

  Datum evaluate_optional(const Term& call) override {
    return dice_.one_in(2) ? evaluate_call(call) : evaluate(*call.operands[0]);
  }

  Datum evaluate_operand(const Term& call, const std::vector<Datum>& earlier) override {
    const Term& operand = *call.operands[earlier.size()];
    if (operand.kind == Term::Kind::Variable && operand.is_optional && dice_.one_in(2))
      return Absent();
    const Wish outer = std::exchange(wish_, wish_for(call, earlier));
    Datum found = evaluate(operand);
    wish_ = outer;
    return found;
  }

  Attrs evaluate_attrs(const Term& call, const Values& operands) override {
    Attrs attrs;
    const Value x = operands.empty() ? Value() : operands[0];
    for (const auto& [name, term] : call.attrs) {
      const bool is_free =
          term->kind == Term::Kind::Anything ||
          (term->kind == Term::Kind::Variable && bindings_[*term->slot].index() == 0 &&
           rule_.variables[*term->slot].definition == nullptr);
      const Wish outer = std::exchange(wish_, {.is_extent = term->kind == Term::Kind::List});
      const Datum found = is_free ? draw_attr(call.name, name, x) : evaluate(*term);
      wish_ = outer;
      if (is_free && term->slot) bindings_[*term->slot] = found;
      write_attr(attrs, name.c_str(), found);
    }
    const auto fill = [&](const char* name) {
      if (!attrs.has(name)) write_attr(attrs, name, draw_attr(call.name, name, x));
    };
    for (const char* name : required_attrs(call.name)) fill(name);
    if (call.has_other_attrs && find_primitive(call.name) != nullptr && dice_.one_in(2))
      fill(dice_.pick({"keep_dims", "steps", "reverse", "exclusive", "descending", "last"}));
    return attrs;
  }

  Datum evaluate_unbound(const Term& term) override {
    const Variable none;
    const Variable& variable = term.slot ? rule_.variables[*term.slot] : none;
    if (variable.definition != nullptr) return evaluate(*variable.definition);
    if (term.kind == Term::Kind::Rest) {
      const auto count = static_cast<ptrdiff_t>(std::min<size_t>(usual_shape_.size(), 2));
      return Extents(usual_shape_.begin(), usual_shape_.begin() + dice_.below(count + 1));
    }
    if (wish_.is_extent) return any_extent();
    if (variable.role == Variable::Role::Value) return draw_leaf(variable, term.slot);
    const DType dtype = wish_.dtype.value_or(usual_);
    const Tensor number = draw_tensor({dtype, {}}, !rule_.is_inexact_for(dtype), dice_);
    return is_float(dtype) ? Datum(number.get_float(0)) : Datum(Extent(number.get_int(0)));
  }

private:
  // What the operand that is being drawn had best be like.
  struct Wish {
    std::optional<DType> dtype{};
    std::optional<Extents> shape{};
    bool is_extent = false;
  };

  static std::vector<const char*> required_attrs(const std::string& op) {
    static const std::map<std::string_view, std::vector<const char*>> table{
        {"ArgReduce", {"kind", "axis"}},
        {"BitCast", {"to"}},
        {"Broadcast", {"shape"}},
        {"Cast", {"to"}},
        {"Concat", {"axis"}},
        {"Pad", {"low", "high"}},
        {"Reduce", {"kind", "axes"}},
        {"Reshape", {"shape"}},
        {"Scan", {"kind", "axis"}},
        {"Slice", {"starts", "shape"}},
        {"Sort", {"axis"}},
        {"Transpose", {"perm"}},
        {"Window", {"sizes"}}};
    const auto found = table.find(op);
    return found != table.end() ? found->second : std::vector<const char*>();
  }

  // Now and then a number that the rule mentions, so that a condition such as n % 8 == 0 can hold.
  Extent any_extent() {
    const auto* number =
        std::get_if<Extent>(&rule_.terms[dice_.below(std::ssize(rule_.terms))].literal);
    if (number != nullptr && number->hint() > 0 && number->hint() <= 1024)
      return *number + (dice_.one_in(4) ? 1 : 0);
    return is_square_ ? side_ : 1 + dice_.below(std::min<int64_t>(size_, 3) + 1);
  }

  Wish wish_for(const Term& call, const std::vector<Datum>& earlier) {
    const std::string& op = call.name;
    if (op == "Select" && earlier.empty()) return {DType::Bool};
    if ((op == "Gather" || op == "Scatter") && earlier.size() == 1) return {DType::Int64};
    if (op == "Cast" || op == "BitCast") return {dice_.one_in(2) ? usual_ : any_dtype(dice_)};
    if (op == "Real" || op == "Imag")
      return {usual_ == DType::Float64 ? DType::Complex128 : DType::Complex64};
    const bool follows = earlier.size() > (op == "Select" ? 1 : 0);
    const auto* before = follows ? std::get_if<Value>(&earlier.back()) : nullptr;
    if (op == "Complex" && before == nullptr) return {};
    if (before == nullptr) return {op == "Select" ? usual_ : wish_.dtype};
    Extents shape = before->extents();
    if (op == "Pad") shape.clear();
    if (op == "MatMul" && shape.size() >= 2) {
      shape.erase(shape.end() - 2);
      shape.push_back(any_extent());
    }
    return {before->dtype(), shape};
  }

  DType draw_dtype(const Variable& variable) {
    DType dtype = wish_.dtype.value_or(usual_);
    if (variable.dtype == nullptr) return dtype;
    const Term& term = *dice_.pick(variable.dtype->operands);
    if (term.slot) {
      if (bindings_[*term.slot].index() == 0) bindings_[*term.slot] = std::string(name_of(dtype));
      return dtype_named(datum_text(bindings_[*term.slot]));
    }
    while (!is_of_types(dtype, std::get<std::string>(term.literal)))
      dtype = static_cast<DType>(FW_BOOL + dice_.below(FW_COMPLEX128));
    return dtype;
  }

  Extents draw_shape(const Variable& variable) {
    if (variable.shape != nullptr) {
      const Wish outer = std::exchange(wish_, {.is_extent = true});
      const Datum declared = evaluate(*variable.shape);
      wish_ = outer;
      if (!std::holds_alternative<Extents>(declared)) fail("a shape must be integers");
      return std::get<Extents>(declared);
    }
    Extents shape = wish_.shape.value_or(usual_shape_);
    if (size_ == 0 || !dice_.one_in(3)) return shape;
    // Operands broadcast, both ways.
    if (dice_.one_in(3)) shape.insert(shape.begin(), 2);
    shape.erase(shape.begin(),
                shape.begin() + (dice_.one_in(2) ? 0 : dice_.below(std::ssize(shape) + 1)));
    for (Extent& extent : shape) extent = dice_.one_in(3) ? 1 : extent;
    return shape;
  }

  Value draw_leaf(const Variable& variable, std::optional<size_t> slot) {
    const Type type{draw_dtype(variable), hints_of(draw_shape(variable))};
    if (type.elements() > kMostElementsDrawn) fail("it is too large to interpret");
    const bool may_be_constant = std::ranges::any_of(rule_.terms, [&](const Term& term) {
      return term.kind == Term::Kind::Function && term.name == "constant" &&
             term.operands[0]->slot == slot;
    });
    if (!may_be_constant || dice_.one_in(4))
      return graph_.add_input(slot ? variable.name : text('_', graph_.input_count()), type);
    const Value constant =
        graph_.constant(draw_tensor(type, !rule_.is_inexact_for(type.dtype), dice_));
    constant.set_name(variable.name);
    return constant;
  }

  Datum draw_shape_attr(const std::string& op, Extents shape) {
    if (op == "Reshape" && shape.size() > 1 && dice_.one_in(2)) {
      shape[shape.size() - 2] *= shape.back();
      shape.pop_back();
    } else if (op == "Reshape") {
      std::ranges::reverse(shape);
    }
    for (Extent& extent : shape) {
      if (op == "Slice") extent = std::max<int64_t>(extent.hint() - 1, 1);
      if (op == "Broadcast" && extent == 1) extent = any_extent();
    }
    if (op != "Slice" && dice_.one_in(2)) shape.insert(shape.begin(), op == "Reshape" ? 1 : 2);
    return shape;
  }

  Datum draw_attr(const std::string& op, std::string_view name, Value x) {
    const int64_t rank = x ? x.rank() : std::ssize(usual_shape_);
    Extents axes(rank);
    for (int64_t i = 0; i < rank; ++i) std::swap(axes[i] = i, axes[dice_.below(i + 1)]);
    const auto per_axis = [&](int64_t count, int64_t least) {
      Extents list(std::max<int64_t>(count, 0));
      for (Extent& each : list) each = least + dice_.below(2);
      return list;
    };
    const int64_t spatial = op == "Conv" ? rank - 2 : op == "Window" ? 1 : rank;
    if (name == "perm") return axes;
    if (name == "axis") return axes.empty() ? Extent(0) : axes[0];
    if (name == "axes")
      return Extents(axes.begin(), axes.end() - dice_.below(std::max<int64_t>(rank, 1)));
    if (name == "shape") return draw_shape_attr(op, x ? x.extents() : usual_shape_);
    if (name == "low" || name == "high" || name == "starts") return per_axis(spatial, 0);
    if (name == "steps" || name == "sizes" || name == "strides" || name.ends_with("dilations"))
      return per_axis(spatial, 1);
    if (name == "to" || name == "dtype") return std::string(name_of(any_dtype(dice_)));
    if (name == "kind") return std::string(dice_.pick({"sum", "prod", "max", "min"}));
    // Its kind is unknown. The operator refuses the wrong ones, and then another is drawn.
    return dice_.pick<Datum>({true, false, Extent(1), Extent(2), 0.25, 1.5, 1e-3});
  }

  Dice& dice_;
  int64_t size_;
  int64_t side_;
  bool is_square_ = false;  // All extents are `side_`, so that operands fit by luck.
  Extents usual_shape_;
  Wish wish_;
};

}  // namespace

Tensor draw_tensor(const Type& type, bool specials, Dice& dice) {
  Tensor tensor(type);
  const DType dtype = !is_complex(type.dtype)          ? type.dtype
                      : type.dtype == DType::Complex64 ? DType::Float32
                                                       : DType::Float64;
  const Tensor parts = tensor.view({dtype, {tensor.bytes() / bytes_of(dtype)}});
  for (int64_t i = 0; i < parts.elements(); ++i) {
    const bool is_special = specials && !dice.one_in(3);
    if (is_float(dtype)) {
      const double ordinary = 0.25 + static_cast<double>(dice.below(1 << 30)) / (1 << 29) / 1.1;
      parts.set_float(i, is_special       ? special_float(dtype, dice)
                         : dice.one_in(3) ? -ordinary
                                          : ordinary);
    } else if (dtype == DType::Bool || !is_special) {
      parts.set_int(i, dice.below(dtype == DType::Bool || dice.one_in(2) ? 2 : 12));
    } else {
      // The infinities saturate to the ends of the range.
      parts.set_float(i, dice.pick({HUGE_VAL, -HUGE_VAL, -1.0, -7.0, 2.0, 100.0, 0.0}));
    }
  }
  return tensor;
}

Value draw_instance(const Rule& rule, Graph graph, DType dtype, int64_t size, Dice& dice) {
  std::vector<Datum> bindings(rule.variables.size());
  PatternDrawer drawer(rule, bindings, graph, dtype, size, dice);
  for (const Term* result : rule.pattern) {
    const Value value = drawer.value_of(drawer.evaluate(*result), dtype);
    if (value.elements() > kMostElementsDrawn) fail("it is too large to interpret");
    graph.add_output(text("result", graph.output_count()), value);
  }
  return graph.output(0);
}

}  // namespace fusewright::core
