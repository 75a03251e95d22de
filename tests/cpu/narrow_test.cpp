// Products with narrow operands: each form takes its kernel, and is right with all instructions.
#include <cstdlib>
#include <cstring>
#include <fusewright/build.hpp>
#include <random>

#include "support.hpp"

namespace fusewright::test {
namespace {

// Unlike random_tensor, it fills the whole range of bytes, where sums of pairs would saturate.
Tensor drawn(const Type& type, std::mt19937& random) {
  if (is_float(type.dtype)) return random_tensor(type, random());
  const Tensor tensor(type);
  const int64_t low = type.dtype == DType::UInt8 ? 0 : -128;
  for (int64_t i = 0; i < type.elements(); ++i) {
    const uint32_t draw = random() % 512;
    tensor.set_int(i, low + (draw < 256 ? draw : draw % 2 * 255));
  }
  return tensor;
}

struct Maker {
  Graph graph;
  Extent m;
  int64_t k;
  int64_t n;
  std::mt19937 random{5};

  Value input(DType dtype, const Extents& shape) const {
    return graph.add_input(text('x', graph.input_count()), SymbolicType{dtype, shape});
  }
  Value constant(DType dtype, const Shape& shape) {
    return graph.constant(drawn({dtype, shape}, random));
  }
  Value product(Value a, Value b) const { return graph.add("MatMul", {a, b}); }

  // Of the shape [leading..., count].
  Value codes(int64_t bits, const Shape& shape) {
    if (bits == 8) return constant(DType::UInt8, shape);
    std::vector<double> shifts;
    for (int64_t shift = 0; shift < 8; shift += bits) shifts.push_back(static_cast<double>(shift));
    Shape bytes = shape;
    bytes.back() /= 8 / bits;
    bytes.push_back(1);
    const Value shifted = apply("ShiftRight", constant(DType::UInt8, bytes),
                                graph.constant(tensor_of({DType::UInt8, {8 / bits}}, shifts)));
    return reshape(apply("And", shifted, (1 << bits) - 1), shape);
  }

  int64_t blocks(int64_t size) const { return (k + size - 1) / size; }
  // They have whole blocks of rows. Without a `zero`, they share one.
  Value block_weights(int64_t bits, int64_t size, Value zero = {}, DType scales = DType::Float32) {
    const Value wide = cast(codes(bits, {n, blocks(size), size}), DType::Float32);
    const Value centred = zero ? wide - cast(zero, DType::Float32) : wide - (1 << (bits - 1));
    const Value scale = cast(constant(scales, {n, blocks(size), 1}), DType::Float32);
    return transpose(reshape(centred * scale, {n, blocks(size) * size}), {1, 0});
  }
  Value block_bytes(int64_t size, int64_t depth) const {
    const Value bytes = input(DType::Int8, {m, depth / size, size});
    const Value scale = input(DType::Float32, {m, depth / size, 1});
    return reshape(cast(bytes, DType::Float32) * scale, Extents{m, depth});
  }
  Value floats_by(Value weights) const {
    const Value kept = graph.add("Slice", {weights}, {{"starts", Ints(2)}, {"shape", Ints{k, n}}});
    return product(input(weights.dtype(), {m, k}), kept);
  }
  Value convolve(int64_t channels, int64_t groups, DType dtype, const Attrs& attrs);
};

Value wide(Value x) { return cast(x, DType::Int32); }

Value Maker::convolve(int64_t channels, int64_t groups, DType dtype, const Attrs& attrs) {
  const Value image = input(dtype, {m, channels * groups, 5, 3});
  const Value x = wide(image) - wide(input(dtype, {}));
  const Value w = wide(constant(DType::Int8, {n * groups, channels, 3, 2}));
  return graph.add("Conv", {x, w - wide(constant(DType::Int8, {n * groups, 1, 1, 1}))}, attrs);
}

struct Form {
  const char* name;
  const char* method;  // With `isa: avx_vnni`; null if it has no narrow kernel there.
  Value (*make)(Maker&);
};

constexpr DType u8 = DType::UInt8;
constexpr DType i8 = DType::Int8;
constexpr DType f32 = DType::Float32;

const Form forms[] = {
    {"dynamic", "int8 x int8 by vpdpbusd",
     [](Maker& t) {
       const Value x = wide(t.input(u8, {t.m, t.k}));
       const Value sums = t.product(x - wide(t.input(u8, {})), wide(t.constant(i8, {t.k, t.n})));
       return sums + t.constant(DType::Int32, {t.n});
     }},
    {"signed_by_unsigned", "int8 x int8 by vpdpbusd",
     [](Maker& t) {
       const Value w = wide(t.constant(u8, {2, t.n, t.k}));
       return t.product(wide(t.input(i8, {2, t.m, t.k})),
                        transpose(w - wide(t.constant(u8, {t.n, 1})), {0, 2, 1}));
     }},
    {"zero_for_each_row", "int8 x int4 by vpdpbusd",
     [](Maker& t) {
       const Value x = wide(t.input(i8, {t.m, t.k}));
       const Value w = wide(apply("Xor", t.codes(4, {t.k, t.n / 2 * 2}), 8)) - 8;
       return t.product(x - wide(t.input(i8, {t.m, 1})), w);
     }},
    {"two_inputs", nullptr,
     [](Maker& t) {
       const Value x = wide(t.input(u8, {t.m, t.k})) - 200;
       return t.product(x, wide(t.input(u8, {t.k, t.n})));
     }},
    {"few_channels", "int8 x int8 by vpdpbusd",
     [](Maker& t) {
       return t.convolve(3, 2, u8, {{"groups", 2}, {"low", Ints{2, 1}}, {"strides", Ints{2, 1}}});
     }},
    {"many_channels", "int8 x int8 by vpdpbusd",
     [](Maker& t) { return t.convolve(67, 1, i8, {{"low", Ints{1, 0}}, {"high", Ints{1, 2}}}); }},
    {"blocks_of_4_bits", "int8 blocks x int4 by vpdpbusd",
     [](Maker& t) {
       const Value w = t.block_weights(4, 32);
       return t.product(t.block_bytes(32, w.dims()[0]), w);
     }},
    {"blocks_with_zeros", "int8 blocks x int8 by vpdpbusd",
     [](Maker& t) {
       const Value zeros = t.constant(u8, {t.n, t.blocks(32), 1});
       const Value w = t.block_weights(8, 32, zeros, DType::Float16);
       return t.product(t.block_bytes(16, w.dims()[0]), w);
     }},
    {"blocks_of_2_bits", "int8 blocks x int2 by vpdpbusd",
     [](Maker& t) {
       const Value w = t.block_weights(2, 16, t.constant(f32, {t.n, t.blocks(16), 1}));
       return t.product(t.block_bytes(16, w.dims()[0]), w);
     }},
    {"floats_by_4_bits", "float32 x int4 by vfmadd",
     [](Maker& t) { return t.floats_by(t.block_weights(4, 16, {}, DType::BFloat16)); }},
    {"floats_by_packed_zeros", "float32 x int4 by vfmadd",
     [](Maker& t) {
       const Value zeros =
           reshape(t.codes(4, {t.n / 2 * 2 * t.blocks(256)}), {t.n / 2 * 2, t.blocks(256), 1});
       t.n = t.n / 2 * 2;
       return t.floats_by(t.block_weights(4, 256, zeros));
     }},
    {"floats_by_bytes", "float32 x int8 by vfmadd",
     [](Maker& t) {
       const Value w = cast(wide(t.constant(i8, {t.k, t.n})) - 3, f32);
       return t.floats_by(cast(cast(t.constant(f32, {t.n}) * w, DType::Float16), f32));
     }},
    {"floats_by_signed_bytes", "float32 x int8 by vfmadd",
     [](Maker& t) {
       return t.floats_by(cast(t.constant(i8, {t.k, t.n}), f32) * t.constant(f32, {t.n}));
     }},
    {"bfloat_inputs", nullptr,
     [](Maker& t) {
       const Value x = cast(t.input(DType::BFloat16, {3, t.m, t.k / 2 * 2}), f32);
       const Value w = cast(t.input(DType::BFloat16, {3, t.n, t.k / 2 * 2}), f32);
       const Value v = cast(t.input(DType::BFloat16, {t.k / 2 * 2, t.n}), f32);
       return t.product(x, transpose(w, {0, 2, 1})) + t.product(x, v);
     }},
    {"floats_by_halves", "float32 x float16 by vfmadd",
     [](Maker& t) { return t.floats_by(cast(t.constant(DType::Float16, {t.k, t.n}), f32)); }},
    {"bfloats", "x bfloat16",
     [](Maker& t) {
       const Value x = cast(t.input(DType::BFloat16, {t.m, t.k}), f32);
       return t.product(x, cast(t.constant(DType::BFloat16, {t.k, t.n}), f32));
     }},
};

using Sizes = std::array<int64_t, 3>;

OwnedGraph graph_of(const Form& form, const Sizes& sizes, bool is_symbolic = false) {
  OwnedGraph graph = parse("");
  Maker maker{graph, is_symbolic ? graph.add_symbol("m", sizes[0]) : sizes[0], sizes[1], sizes[2]};
  graph.add_output("y", form.make(maker));
  return graph;
}

Pipeline pipeline_for(const std::string& isa, const char* passes = "cluster") {
  return pipeline(text("backend: {name: cpu, threads: 2, isa: ", isa, "}\npasses: [", passes, ']'));
}

std::vector<std::string> isas_that_run_here() {
  std::vector<std::string> isas{"native"};
#if defined(__x86_64__)
  isas.emplace_back("sse2");
  if (__builtin_cpu_supports("avx2")) isas.emplace_back("avx2");
  if (__builtin_cpu_supports("avx512bw")) isas.emplace_back("avx512");
#if !defined(__clang__)
  if (__builtin_cpu_supports("avxvnni")) isas.emplace_back("avx_vnni");
#endif
#endif
  return isas;
}

::testing::AssertionResult is_right(const Session& session, const Form& form, const Sizes& sizes) {
  const OwnedGraph graph = graph_of(form, sizes);
  std::mt19937 random(sizes[0]);
  Tensors inputs;
  for (const Value input : graph.inputs()) inputs.push_back(drawn(input.type(), random));
  return close(session.run(inputs), interpret(graph, inputs), 1e-5)
         << text(" in ", form.name, " at ", Ints(sizes.begin(), sizes.end()));
}

int rounds() {
  const char* asked = std::getenv("FUSEWRIGHT_TEST_ROUNDS");
  return asked != nullptr ? std::stoi(asked) : 1;
}

Sizes draw_sizes(std::mt19937& random, int64_t least_rows, int64_t most_rows) {
  const auto between = [&](int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random() % (high - low + 1));
  };
  return {between(least_rows, most_rows), between(33, 300),
          random() % 3 == 0 ? 64 : between(4, 80)};
}

TEST(NarrowProducts, KeepTheirWideningInOneKernel) {
  const Pipeline pipeline = pipeline_for("avx_vnni", "cluster, splitter");
  for (const Form& form : forms) {
    if (form.method == nullptr) continue;
    const Program program(pipeline, graph_of(form, {40, 250, 256}));
    const Nodes kernels = program.plan().nodes("Fused");
    ASSERT_EQ(kernels.size(), 1) << form.name;
    const std::string schedule = program.report(kernels[0]).get_string("schedule");
    EXPECT_NE(schedule.find(form.method), std::string::npos) << form.name << ": " << schedule;
  }
}

// FUSEWRIGHT_TEST_ROUNDS makes this run for longer.
TEST(NarrowProducts, MatchTheInterpreter) {
  std::mt19937 random(1);
  for (int round = 0; round < rounds(); ++round) {
    for (const std::string& isa : isas_that_run_here()) {
      const Pipeline pipeline = pipeline_for(isa);
      for (const Form& form : forms) {
        const Sizes sizes = draw_sizes(random, 1, random() % 2 == 0 ? 4 : 30);
        EXPECT_TRUE(is_right(Session(pipeline, Model(graph_of(form, sizes))), form, sizes)) << isa;
      }
    }
  }
}

TEST(NarrowProducts, ServeAnyNumberOfRowsWithOneProgram) {
  std::mt19937 random(2);
  const std::vector<std::string> isas = isas_that_run_here();
  for (int round = 0; round < rounds(); ++round) {
    for (const Form& form : forms) {
      const std::string& isa = isas[random() % 2 == 0 ? 0 : random() % isas.size()];
      Sizes sizes = draw_sizes(random, 2, 40);
      const Session session(pipeline_for(isa), Model(graph_of(form, sizes, true)));
      for (const int64_t rows : {sizes[0], 2L, 4L, 5L, 10L, 103L}) {
        sizes[0] = rows;
        EXPECT_TRUE(is_right(session, form, sizes)) << ' ' << isa;
      }
      EXPECT_EQ(session.compilations(), 1) << form.name;
    }
  }
}

// An identity picks each weight out, so any bit that was lost would show.
TEST(NarrowProducts, HalveFloatWeightsOnlyIfNothingIsLost) {
  constexpr int64_t k = 64;
  constexpr int64_t n = 1030;
  const Tensor identity(Type{f32, {k, k}});
  for (int64_t i = 0; i < k * k; ++i) identity.set_float(i, i % (k + 1) == 0 ? 1 : 0);
  const std::tuple<DType, double, const char*> trials[] = {
      {DType::BFloat16, 0x1p-100, "x bfloat16"},
      {DType::Float16, -0x3p-24, "x float16"},
      {DType::Float16, 0x3p-25, "(float32 by"},
      {DType::Float16, 0x1p16, "(float32 by"},
      {DType::BFloat16, 1 + 0x1p-23, "(float32 by"}};
  for (const auto& [dtype, last, method] : trials) {
    std::vector<double> numbers = values_of(random_tensor({dtype, {k, n}}));
    numbers.back() = last;
    const Tensor weights = tensor_of({f32, {k, n}}, numbers);
    const OwnedGraph graph = parse("");
    graph.add_output(
        "y", graph.add("MatMul", {graph.add_input("x", identity.type()), graph.constant(weights)}));
    const Session session(pipeline_for("native"), Model(graph.clone()));
    EXPECT_EQ(values_of(session.run({identity})[0]), numbers) << last;
    const Program program(pipeline_for("native"), graph);
    const std::string schedule =
        program.report(program.plan().nodes("Fused")[0]).get_string("schedule");
    EXPECT_NE(schedule.find(method), std::string::npos) << last << ": " << schedule;
  }
}

// These are the largest sums that 16 bits must hold, and a pair that would saturate them.
TEST(NarrowProducts, AreExactAtTheEndsOfTheirRanges) {
  for (const std::string& isa : isas_that_run_here()) {
    for (const int64_t bits : {4, 8}) {
      const OwnedGraph graph = parse("");
      Maker maker{graph, 1, 64, 16};
      const Value w = maker.block_weights(bits, 32);
      for (const Node node : graph.nodes("Constant")) {
        const Tensor codes = node.output().constant();
        if (codes.dtype() == u8 && codes.elements() > 2)
          std::memset(codes.data(), 0xFF, codes.bytes());
      }
      graph.add_output("y", maker.product(maker.block_bytes(32, 64), w));
      const Tensors inputs{tensor_of({i8, {1, 2, 32}}, std::vector<double>(64, -128)),
                           tensor_of({f32, {1, 2, 1}}, {1, 2})};
      const Session session(pipeline_for(isa), Model(graph.clone()));
      EXPECT_TRUE(close(session.run(inputs), interpret(graph, inputs), 1e-5)) << isa << ' ' << bits;
    }
  }
}

TEST(NarrowProducts, MultiplyBytesWithoutVnniOnlyIfNoPairCanSaturate) {
  const std::tuple<DType, double, double, const char*> trials[] = {
      {i8, -64, 64, "vpmaddubsw"},  {u8, 0, 128, "vpmaddubsw"}, {i8, -1, 127, "vpmaddubsw"},
      {u8, 200, 255, "vpmaddubsw"}, {i8, -64, 65, "vpmaddwd"},  {u8, 0, 129, "vpmaddwd"}};
  const std::vector<std::string> isas = isas_that_run_here();
  if (std::ranges::count(isas, "avx2") == 0) GTEST_SKIP() << "this processor lacks AVX2";
  for (const auto& [dtype, low, high, instruction] : trials) {
    std::vector<double> codes(67 * 21, low);
    for (size_t i = 0; i < codes.size(); ++i) {
      if (i % 21 == 1 || (i % 21 > 1 && i * i % 5 < 2)) codes[i] = high;
    }
    const OwnedGraph graph = parse("");
    Maker t{graph, 7, 67, 21};
    const Value bytes = wide(t.input(u8, {7, 67}));
    const Value x = bytes - wide(t.input(u8, {}));
    const Value w = wide(graph.constant(tensor_of({dtype, {67, 21}}, codes)));
    graph.add_output("y", t.product(x, w - wide(t.constant(dtype, {21}))));
    const Tensors inputs{drawn({u8, {7, 67}}, t.random), drawn({u8, {}}, t.random)};
    const Program program(pipeline_for("avx2"), graph);
    EXPECT_TRUE(close(program.run(inputs), interpret(graph, inputs))) << low << " to " << high;
    const std::string schedule =
        program.report(program.plan().nodes("Fused")[0]).get_string("schedule");
    EXPECT_NE(schedule.find(instruction), std::string::npos) << schedule;
  }
}

TEST(NarrowProducts, WinogradOnIntegersIsExact) {
  for (const std::string& isa : isas_that_run_here()) {
    if (isa != "sse2" && isa != "avx2" && isa != "avx512") continue;
    const OwnedGraph graph = parse("");
    Maker t{graph, 1, 0, 0};
    const DType dtype = isa == "avx2" ? i8 : u8;
    const Value image = wide(t.input(dtype, {1, 65, 12, 11}));
    const Value x = image - wide(t.input(dtype, {}));
    const Value codes = wide(t.constant(dtype, {70, 65, 3, 3}));
    const Value w = codes - wide(t.constant(dtype, {70, 1, 1, 1}));
    graph.add_output("y", graph.add("Conv", {x, w}, {{"low", Ints{1, 0}}, {"high", Ints{2, 2}}}));
    const Tensors inputs{drawn({dtype, {1, 65, 12, 11}}, t.random), drawn({dtype, {}}, t.random)};
    const Program program(pipeline_for(isa), graph);
    EXPECT_TRUE(close(program.run(inputs), interpret(graph, inputs))) << isa;
    const std::string schedule =
        program.report(program.plan().nodes("Fused").back()).get_string("schedule");
    EXPECT_NE(schedule.find("int16 x int16"), std::string::npos) << isa << ": " << schedule;
  }
}

TEST(NarrowProducts, OfTwoInputsTakeTheFloatsThatHoldTheirSums) {
  for (const auto& [depth, method] :
       {std::pair(250, "(float32 by"), std::pair(400, "(float64 by")}) {
    const Program program(pipeline_for("native"), graph_of(forms[3], {8, depth, 16}));
    const std::string schedule =
        program.report(program.plan().nodes("Fused")[0]).get_string("schedule");
    EXPECT_NE(schedule.find(method), std::string::npos) << schedule;
  }
}

TEST(NarrowProducts, CompileForOtherProcessors) {
  for (const char* isa : {"neon", "neon_dotprod", "neon_i8mm"}) {
    const Pipeline pipeline = pipeline_for(isa);
    for (const size_t form : {0, 6, 9})
      EXPECT_NO_THROW(Program(pipeline, graph_of(forms[form], {2, 64, 8}))) << isa;
  }
}

}  // namespace
}  // namespace fusewright::test
