#include <cmath>
#include <numbers>

#include "codes.hpp"
#include "ops/fourier.hpp"
#include "ops/table.hpp"

namespace fusewright::onnx {
namespace {

// So that the square of a position in a padded transform fits in 64 bits.
constexpr int64_t kLongestTransform = int64_t{1} << 28;

void expect_transform_length(Extent length) {
  if (!holds(length >= 1) || !holds(length <= kLongestTransform))
    fail("a transform's length must be from 1 to ", kLongestTransform, ", not ", length.hint());
}

ComplexParts parts_of_signal(Value signal) {
  expect_rank(signal, 2);
  const int64_t count = signal.extent(-1).pin();
  if (count != 1 && count != 2)
    fail("the last axis of ", hints_of(signal.extents()),
         " must be 1 for real numbers, or 2 for complex");
  const Value wide = widened(signal);
  const auto part = [&](int64_t which) { return drop_axis(slice_axis(wide, -1, which, 1), -1); };
  return {part(0), count == 2 ? part(1) : Value()};
}

ComplexParts spectrum_of(const ComplexParts& signal, bool is_one_sided) {
  if (is_one_sided && signal.imaginary) fail("only a real signal has a one-sided spectrum");
  const ComplexParts all = fourier_transform(signal);
  const Extent unique = floor_div(signal.real.extent(-1), 2) + 1;
  return is_one_sided ? all.map([&](Value part) { return with_length(part, unique); }) : all;
}

// A bin whose mirror image was left out counts twice, and the imaginary parts cancel.
Value real_signal_of(const ComplexParts& half, Extent length) {
  const Value bin = iota(half.real.graph(), length);
  const Value twice = bin + bin;
  const Value all = extent_like(bin, length);
  const Value has_image = apply("And", apply("Less", 0.0, bin), apply("Less", twice, all));
  const Value is_kept = apply("LessEqual", twice, all);
  return inverse_fourier_transform(half.map([&](Value part) {
           const Value kept = select(is_kept, with_length(part, length), scalar_like(part, 0));
           return select(has_image, kept + kept, kept);
         }))
      .real;
}

Results discrete_fourier_transform(Call& call) {
  const Value x = call.float_input(0);
  expect_rank(x, 2);
  int64_t axis = -2;
  if (call.opset() < 20) axis = call.get_int("axis", 1);
  if (call.opset() >= 20 && call.item(2)) axis = call.known_int(2);
  axis = axis_index(axis, x.rank());
  if (axis == x.rank() - 1) fail("the last axis holds the parts of a number, and has no transform");
  const bool is_inverse = call.flag("inverse");
  const bool is_one_sided = call.flag("onesided");
  const bool gives_reals = is_inverse && is_one_sided;
  Extent length = gives_reals ? 2 * (x.extent(axis) - 1) : x.extent(axis);
  if (call.item(1)) length = call.known_extent(1);
  expect_transform_length(length);

  const ComplexParts given =
      parts_of_signal(x).map([&](Value part) { return move_axis(part, axis, -1); });
  Values parts;
  if (gives_reals) {
    parts = {real_signal_of(given, length)};
  } else {
    const ComplexParts sized = given.map([&](Value part) { return with_length(part, length); });
    const ComplexParts done =
        is_inverse ? inverse_fourier_transform(sized) : spectrum_of(sized, is_one_sided);
    parts = {done.real, done.imaginary};
  }
  return cast(move_axis(stack(parts, -1), -2, axis), x.dtype());
}

Results short_time_fourier_transform(Call& call) {
  const Value given = call.float_input(0);
  expect_rank(given, 2, 3);
  // PyTorch's exporter leaves the last axis out.
  const Value x = given.rank() == 2 ? insert_axis(given, 2) : given;
  const int64_t step = call.known_int(1);
  const Value window = call.item(2) ? widened(call.float_input(2)) : Value();
  if (window) expect_rank(window, 1, 1);
  const int64_t length =
      call.item(3) ? call.known_int(3) : (window ? window.extent(0) : x.extent(1)).pin();
  expect_transform_length(length);
  if (window && !holds(equal(window.extent(0), length)))
    fail("a window of ", window.extent(0), " does not fit frames of ", length);
  if (step < 1) fail("the step between frames must be at least 1, not ", step);
  if (!holds(x.extent(1) >= length))
    fail("a signal of ", x.extent(1).hint(), " is shorter than a frame of ", length);

  const ComplexParts frames = parts_of_signal(x).map([&](Value part) {
    const Value cut =
        call.graph().add("Window", {part}, {{"sizes", Ints{length}}, {"strides", Ints{step}}});
    return window ? cut * cast(window, cut.dtype()) : cut;
  });
  const ComplexParts done = spectrum_of(frames, call.flag("onesided", true));
  return cast(stack({done.real, done.imaginary}, -1), x.dtype());
}

DType output_datatype(Call& call) {
  return dtype_of_code(call.get_int("output_datatype", code_of(DType::Float32)));
}

// The sum of terms[k] * cos(k * angle), where the angle goes once round along the window.
Value cosine_window(Call& call, const std::vector<double>& terms) {
  const Extent size = call.known_extent(0);
  const Value places = iota(call.graph(), size, DType::Float64);
  const Value period = extent_like(places, call.flag("periodic", true) ? size : size - 1);
  const Value angle = places * (2 * std::numbers::pi) / period;
  Value sum = scalar_like(angle, terms[0]);
  for (size_t k = 1; k < terms.size(); ++k) sum = sum + apply("Cos", angle * k) * terms[k];
  return cast(sum, output_datatype(call));
}

Results hann_window(Call& call) { return cosine_window(call, {0.5, -0.5}); }

Results blackman_window(Call& call) { return cosine_window(call, {0.42, -0.5, 0.08}); }

Results hamming_window(Call& call) {
  if (call.opset() < 29) return cosine_window(call, {25.0 / 46, -21.0 / 46});
  return cosine_window(call, {call.get_float("alpha", 0.54), -call.get_float("beta", 0.46)});
}

// Triangles whose corners are evenly spaced in mels, and rounded down to bins of the spectrum.
Results mel_weight_matrix(Call& call) {
  const int64_t bands = call.known_int(0);
  const int64_t length = call.known_int(1);
  const int64_t rate = call.known_int(2);
  expect_transform_length(length);
  if (rate < 1) fail("the sample rate must be at least 1, not ", rate);
  // Mels are a multiple of this, which does not matter to even steps.
  const auto pitch_of_edge = [&](size_t input) {
    const std::vector<double> hertz = call.known_floats(input);
    expect_count(hertz.size(), 1, "edge_hertz");
    return std::log1p(hertz[0] / 700);
  };
  const double lowest = pitch_of_edge(3), highest = pitch_of_edge(4);
  const int64_t bins = length / 2 + 1;
  const Tensor weights(Type{output_datatype(call), {bins, bands}});
  for (int64_t i = 0; i < bins * bands; ++i) weights.set_float(i, 0);
  const auto corner = [&](int64_t nth) {
    const double pitch = lowest + (highest - lowest) / (bands + 2.0) * nth;
    const double bin = std::floor(700 * std::expm1(pitch) * (length + 1.0) / rate);
    if (bin >= 0 && bin <= bins && highest >= lowest) return static_cast<int64_t>(bin);
    fail("the edges must be in order, and between 0 and half of the sample rate");
  };
  for (int64_t band = 0; band < bands; ++band) {
    const int64_t left = corner(band), peak = corner(band + 1), right = corner(band + 2);
    for (int64_t bin = left; bin < std::min(std::max(peak + 1, right), bins); ++bin) {
      const auto foot = static_cast<double>(bin < peak ? left : right);
      weights.set_float(bin * bands + band, bin == peak ? 1 : (bin - foot) / (peak - foot));
    }
  }
  return call.graph().constant(weights);
}

}  // namespace

Family signal_family() {
  return {"Signals",
          {
              {"BlackmanWindow", 17, blackman_window, "Known: `size`."},
              {"DFT", 17, discrete_fourier_transform,
               "Known: `dft_length`, `axis`. n log n for any length."},
              {"HammingWindow", 17, hamming_window, "Known: `size`."},
              {"HannWindow", 17, hann_window, "Known: `size`."},
              {"MelWeightMatrix", 17, mel_weight_matrix, "Known: all inputs."},
              {"STFT", 17, short_time_fourier_transform, "Known: `frame_step`, `frame_length`."},
          }};
}

}  // namespace fusewright::onnx
