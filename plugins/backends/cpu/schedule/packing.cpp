#include "schedule/packing.hpp"

#include <algorithm>

#include "schedule/blocking.hpp"
#include "schedule/narrow_weights.hpp"

namespace fusewright::cpu {
namespace {

// The layout [batch][panel][k][width].
struct Panels {
  ProductShape product;
  int64_t width;

  Extent count() const { return ceil_div(product.n, width); }
  Extent elements() const { return product_of(product.right_batch) * product.k * count() * width; }
  AffineExpr offset(IndexSpace& space, const Coordinates& at) const {
    const size_t rank = product.right_batch.size();
    const AffineExpr batch = space.flatten(std::span(at).first(rank), product.right_batch);
    const AffineExpr panel = batch * count() + space.divide(at[rank + 1], width);
    return (panel * product.k + at[rank]) * width + space.modulo(at[rank + 1], width);
  }
  OperandReader reader(BufferId buffer) const {
    return [*this, buffer](Body& body, const Coordinates& at) {
      return body.load(buffer, product.dtype, offset(body.space, at));
    };
  }
};

OperandReader pack_at_run_time(StageBuilder& builder, const Panels& panels) {
  const ProductShape& product = panels.product;
  const BufferId packed =
      builder.add_buffer({.dtype = product.dtype, .elements = panels.elements()});
  Extents shape = product.right_batch;
  shape.insert(shape.end(), {product.k, product.n});
  Stage packs = Domain(shape).build([&](Stage& stage, const Coordinates& at) {
    stage.statements.push_back({.buffer = packed,
                                .offset = panels.offset(stage.body.space, at),
                                .value = builder.read(stage.body, product.right, at)});
  });
  // Whatever the spare columns held might be subnormal, which is slow.
  const auto zero_columns_from = [&](Extent first) {
    shape.back() = panels.count() * panels.width - first;
    if (shape.back() == 0) return;
    builder.add_stage(Domain(shape).build([&](Stage& stage, Coordinates at) {
      at.back().offset += first;
      stage.statements.push_back({.buffer = packed,
                                  .offset = panels.offset(stage.body.space, at),
                                  .value = stage.body.literal(product.dtype, 0)});
    }));
  };
  if (fixed_remainder(product.n, panels.width)) {
    builder.add_stage(std::move(packs));
    zero_columns_from(product.n);
  } else {
    // There may be none, and no loop may be empty. So the whole last panel is cleared beforehand.
    zero_columns_from((panels.count() - 1) * panels.width);
    packs.overwrites = packed;
    builder.add_stage(std::move(packs));
  }
  return panels.reader(packed);
}

// The panels of a NarrowFormat, as words.
struct NarrowPanels {
  ProductShape product;
  int64_t width;
  int64_t words_in_each;

  Extent count() const { return ceil_div(product.n, width); }
  Extent words() const { return product_of(product.right_batch) * count() * words_in_each; }
  // Of the panel that holds that element.
  AffineExpr start(IndexSpace& space, const Coordinates& at) const {
    const size_t rank = product.right_batch.size();
    const AffineExpr batch = space.flatten(std::span(at).first(rank), product.right_batch);
    return (batch * count() + space.divide(at.back(), width)) * words_in_each;
  }
};

// Two neighbours along k in one word. `at` counts such pairs.
ExprId read_pair(StageBuilder& builder, Body& body, ValueId matrix, Coordinates at) {
  AffineExpr& row = at[at.size() - 2];
  const auto bits = [&] {
    return body.apply(Op::BitCast, DType::UInt32, {builder.read(body, matrix, at)});
  };
  row = row * 2;
  const ExprId low =
      body.apply(Op::ShiftRight, DType::UInt32, {bits(), body.integer(DType::UInt32, 16)});
  row.offset += 1;
  return body.apply(Op::Or, DType::UInt32, {low, bits()});
}

bool is_contiguous_along_rows(StageBuilder& builder, const ProductShape& product) {
  Body probe;
  const AtomId n = probe.space.add_var(product.n);
  Coordinates at(product.right_batch.size() + 2);
  at.back() = AffineExpr::of(n);
  const auto is_near = [&](ExprId id) {
    return probe[id].kind != Expr::Kind::Load || probe[id].index.scale_of(n).hint() <= 1;
  };
  return std::ranges::all_of(probe.reach({builder.read(probe, product.right, at)}, {}).exprs,
                             is_near);
}

void pack_pairs_at_run_time(StageBuilder& builder, const NarrowPanels& panels, BufferId packed) {
  const ProductShape& product = panels.product;
  const size_t rank = product.right_batch.size();
  Extents shape = product.right_batch;
  shape.insert(shape.end(), {*exact_quotient(product.k, 2), product.n});
  // A matrix that lies by columns is paired along them first, so that whole words are transposed.
  Extents turned = shape;
  std::swap(turned[rank], turned[rank + 1]);
  BufferId paired = none;
  if (!is_contiguous_along_rows(builder, product)) {
    paired = builder.add_buffer({.dtype = DType::UInt32, .elements = product_of(shape)});
    builder.add_stage(Domain(turned).build([&](Stage& stage, Coordinates at) {
      const AffineExpr offset = stage.body.space.flatten(at, turned);
      std::swap(at[rank], at[rank + 1]);
      stage.statements.push_back({.buffer = paired,
                                  .offset = offset,
                                  .value = read_pair(builder, stage.body, product.right, at)});
    }));
  }
  Stage packs = Domain(shape).build([&](Stage& stage, Coordinates at) {
    IndexSpace& space = stage.body.space;
    const AffineExpr offset =
        panels.start(space, at) + at[rank] * panels.width + space.modulo(at.back(), panels.width);
    if (paired != none) std::swap(at[rank], at[rank + 1]);
    const ExprId word = paired == none
                            ? read_pair(builder, stage.body, product.right, at)
                            : stage.body.load(paired, DType::UInt32, space.flatten(at, turned));
    stage.statements.push_back({.buffer = packed, .offset = offset, .value = word});
  });
  if (panels.words() != product_of(shape)) {
    Extents whole = product.right_batch;
    whole.push_back(panels.count() * panels.words_in_each);
    builder.add_stage(Domain(whole).build([&](Stage& stage, const Coordinates& at) {
      stage.statements.push_back({.buffer = packed,
                                  .offset = stage.body.space.flatten(at, whole),
                                  .value = stage.body.integer(DType::UInt32, 0)});
    }));
    packs.overwrites = packed;
  }
  builder.add_stage(std::move(packs));
}

}  // namespace

Ints steps_along(const IndexSpace& space, const AffineExpr& index, AtomId var) {
  Ints steps(space[var].extent.pin());
  if (const std::optional<Extent> stride = space.lane_stride(index, var, INT64_MAX)) {
    std::ranges::generate(
        steps, [at = int64_t{0}, step = stride->pin()]() mutable { return at++ * step; });
    return steps;
  }
  Ints values(space.size());
  const int64_t first = space.evaluate(index, values);
  for (int64_t& step : steps) {
    step = space.evaluate(index, values) - first;
    ++values[var];
  }
  return steps;
}

const NarrowFormat* Packer::narrow_format(const Stage& stage) const {
  const Expr& right = stage.body[stage.product()->right.value];
  return is_integer(right.dtype) ? &formats_.at(right.buffer) : nullptr;
}

OperandReader Packer::prepare_narrow(StageBuilder& builder, const ProductShape& product) {
  const auto weights = narrow_.find(product.node);
  const bool is_constant = weights != narrow_.end();
  const NarrowFormat& format = is_constant ? weights->second->format : pairs_.at(product.node);
  const NarrowPanels panels{product, format.width, format.panel_bytes() / 4};
  const BufferId packed =
      builder.add_buffer({.kind = is_constant ? Buffer::Kind::Prepared : Buffer::Kind::Global,
                          .dtype = DType::UInt32,
                          .elements = panels.words()});
  formats_[packed] = format;
  if (is_constant) {
    packings_[packed] = std::make_shared<Packing>(Packing{.source = weights->second->codes.source,
                                                          .bytes = 4 * panels.words().pin(),
                                                          .narrow = weights->second});
  } else {
    pack_pairs_at_run_time(builder, panels, packed);
  }
  return [panels, packed](Body& body, const Coordinates& at) {
    // No loop binds this, so it is 0. It tells a price that the whole panel is read.
    const AtomId word = body.space.add_var(panels.words_in_each);
    return body.load(packed, DType::UInt32, panels.start(body.space, at) + AffineExpr::of(word));
  };
}

OperandReader Packer::prepare(StageBuilder& builder, const ProductShape& product) {
  if (is_narrow(product.node)) return prepare_narrow(builder, product);
  Panels panels{product, panel_width(product.n, bytes_of(product.dtype), hardware_)};
  Body probe;
  IndexSpace& space = probe.space;
  const AtomId batch = space.add_var(product_of(product.right_batch));
  const AtomId k = space.add_var(product.k);
  const AtomId n = space.add_var(product.n);
  Coordinates at = space.unflatten(AffineExpr::of(batch), product.right_batch);
  at.insert(at.end(), {AffineExpr::of(k), AffineExpr::of(n)});
  ExprId element = builder.read(probe, product.right, at);
  const bool converts = probe[element].op == Op::Cast;
  if (converts) element = probe[element].operands[0];
  const Expr& load = probe[element];
  const bool is_regular = load.kind == Expr::Kind::Load && load.guard == none &&
                          probe.is_plain(load.index) && space.separates(load.index, k) &&
                          space.separates(load.index, n);
  const auto transform = transforms_.find(product.node);

  const bool is_fixed =
      space.is_fixed(load.index) && panels.elements().number() && product.n.number();
  if (is_regular && is_fixed && builder.buffers[load.buffer].kind == Buffer::Kind::Constant &&
      is_float(load.dtype) && bytes_of(load.dtype) <= bytes_of(product.dtype)) {
    panels.width = constant_panel_width(product.n, bytes_of(product.dtype), hardware_);
    Packing packing{.source = builder.buffers[load.buffer].constant,
                    .bytes = panels.elements().pin() * bytes_of(product.dtype),
                    .panel_width = panels.width,
                    .dtype = product.dtype};
    if (transform != transforms_.end()) packing.filter_transform = transform->second;
    if (!for_price_) {
      packing.batches = steps_along(space, load.index, batch);
      packing.rows = steps_along(space, load.index, k);
      packing.columns = steps_along(space, load.index, n);
      for (int64_t& start : packing.batches)
        start += space.evaluate(load.index, Ints(space.size()));
    }
    const BufferId packed = builder.add_buffer(
        {.kind = Buffer::Kind::Prepared, .dtype = product.dtype, .elements = panels.elements()});
    packings_[packed] = std::make_shared<Packing>(std::move(packing));
    return panels.reader(packed);
  }
  if (transform != transforms_.end())
    throw Error(ErrorKind::Internal, "a filter to transform is not a plain constant");

  const bool is_panel_like = is_regular && !converts && divides(panels.width, product.n) &&
                             load.index.scale_of(k).number() &&
                             space.lane_stride(load.index, n, panels.width) == 1 &&
                             space.lane_stride(load.index, k, INT64_MAX).has_value();
  const bool is_near = std::abs(load.index.scale_of(k).hint()) <= 4 * panels.width;
  if (is_panel_like && (is_near || typical(product.m) <= max_rows_without_packing)) return {};
  return pack_at_run_time(builder, panels);
}

}  // namespace fusewright::cpu
