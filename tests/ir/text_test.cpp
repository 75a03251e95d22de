// The .fwir text form.
#include <cstring>
#include <random>

#include "support.hpp"

namespace fusewright::test {
namespace {

// As the printer writes it, with every feature of the format.
constexpr std::string_view kEverything = R"(fwir 1
labels {a: true, b: -3, c: 2.0, d: "true", e: [1, 2], f: [0.5, -inf], g: ["x y"], h: floats[], i: strings[], "j k": nan(0x7ff8000000000001), l: word, m: []}
input x: float32[2]
input "größe\n\"\xff": float32[2]
input input: bool[]
c: complex64[2] = Constant() {value: complex64[2] ([1, -0], [nan, nan(0xffc00001)])}
h: float16[4] = Constant() {value: float16[4] (0.1, 65500, 6e-08, nan(0x7c01))}
%1: uint64[300] = Constant() {value: uint64[300] (18446744073709551615)}
x%2: float32[2], output: int64[2] = Sort(x) {axis: 0, descending: false} labels {skip: true} from ["a/b", "c"]
y: float32[2] = Fused(x%2) from ["outer"] body {
  labels {note: inner}
  input x: float32[2]
  %1: float32[2] = Fused(x) body {
    input %1: float32[2]
    y: float32[2] = Neg(%1)
    output y
  }
  output y = %1
}
output y updates "größe\n\"\xff"
output twice = y
output x%2
output output
output %1
)";

TEST(Text, PrintsWhatItRead) {
  const OwnedGraph graph = parse(kEverything);
  EXPECT_EQ(graph.print(), kEverything);
  EXPECT_EQ(graph.clone().print(), kEverything);
  EXPECT_EQ(graph.input(1).name(), "größe\n\"\xff");
  EXPECT_EQ(graph.output_updates(0), 1U);
  EXPECT_EQ(graph.output_name(2), "x");
}

TEST(Text, KeepsEveryBitOfEveryType) {
  std::mt19937 random(1);
  for (fw_dtype code = FW_BOOL; code <= FW_COMPLEX128; ++code) {
    for (const int64_t count : {0, 1, 256, 257, 258, 259}) {
      const Tensor tensor(Type{static_cast<DType>(code), {count}});
      for (int64_t i = 0; i < tensor.bytes(); ++i)
        tensor.data<uint8_t>()[i] = random() % (code == FW_BOOL ? 2 : 256);
      const OwnedGraph graph(host().handle());
      graph.add_output("y", graph.constant(tensor));
      const Tensor read = parse(graph.print()).output(0).constant();
      ASSERT_EQ(read.type(), tensor.type());
      EXPECT_EQ(std::memcmp(read.data(), tensor.data(), tensor.bytes()), 0) << graph.print();
    }
  }
}

TEST(Text, ReadsAsPeopleTypeIt) {
  const std::string clean = parse("input x: int8[2]\ny = Add(x, x)\noutput y").print();
  for (const char* typed : {
           "\xEF\xBB\xBF"
           "fwir 1\r\ninput x: int8[2]\r\ny = Add(x, x)\r\noutput y\r\n",
           "fwir 1\rinput x: int8[2]\ry = Add(x, x)\routput y",
           "# Title\n\n  fwir 1 # v\n\tinput x :int8 [ 2, ]\n\xC2\xA0y=Add(\n x, # a\n x\n)\n "
           "output y ",
       }) {
    const OwnedGraph graph(host().handle());
    graph.parse(typed);
    EXPECT_EQ(graph.print(), clean);
  }
}

TEST(Text, ErrorsNameThePlaceAndTheCause) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "f:1:1: the text is empty"},
      {"\xFF\xFE", "UTF-16"},
      {"<html>", "f:1:1: expected 'fwir 1'"},
      {"fwir 3", "f:1:6: this is version 3"},
      {"fwir 1\r\ny = Neg(x)", "f:2:9: 'x' is not defined"},
      {"fwir 1\ninput x: float[2]", "f:2:10: unknown element type 'float'"},
      {"fwir 1\ninput x: int8[-2]", "f:2:10: the shape [-2] has a negative"},
      {"fwir 1\ninput x: int8[2", "f:2:16: expected ',' or ']', but the text ends"},
      {"fwir 1\ninput \"x: int8[2]", "f:2:7: this string has no closing quote"},
      {"fwir 1\ninput \"\\x00\": int8[]", "zero byte"},
      {"fwir 1\ninput x: int8[]\nx = Neg(x)", "f:3:1: 'x' is defined twice"},
      {"fwir 1\ninput x: int8[]\ny: int8[1] = Neg(x)", "f:3:1: 'y' has the type int8[], not"},
      {"fwir 1\ninput x: int8[]\ny = Exp(x)", "f:3:5: Exp(int8[]): the element type"},
      {"fwir 1\ninput x: int8[]\ny, z = Neg(x)", "results of Neg is 1, not 2"},
      {"fwir 1\ninput x: int8[]\ny = Frobnicate(x)", "Frobnicate"},
      {"fwir 1\ninput x: int8[]\ny = Neg(x)\noutput y updates y", "only an input can be"},
      {"fwir 1\ninput x: int8[]\ny = Fused(x) body {\n}", "its body has 0 inputs"},
      {"fwir 1\nlabels {a: 1, a: 2}", "f:2:15: 'a' is given twice"},
      {"fwir 1\nlabels {a: [1, b]}", "mix numbers and strings"},
      {"fwir 1\nlabels {a: int8[] (128)}", "f:2:20: 128 is out of the range of int8"},
      {"fwir 1\nlabels {a: uint8[] (-1)}", "out of the range of uint8"},
      {"fwir 1\nlabels {a: float16[] (1e5)}", "out of the range of float16"},
      {"fwir 1\nlabels {a: int8[] (1.5)}", "not an integer"},
      {"fwir 1\nlabels {a: float32[] (nan(0x1))}", "not the bits of a float32 NaN"},
      {"fwir 1\nlabels {a: int8[3] (1, 2)}", "has 3 elements, not 2"},
      {"fwir 1\nlabels {a: int8[999] (...)}", "abridged"},
      {"fwir 1\nlabels {a: int8[99999999999] (0)}", "exceeds the limit"},
      {"fwir 1\nlabels {a: int8[99999999999] base64 \"AAAA\"}", "bytes, not 3"},
      {"fwir 1\n}", "closes no body"},
  };
  for (const auto& [source, words] : cases) {
    const OwnedGraph graph(host().handle());
    EXPECT_TRUE(fails_with([&, source = source] { graph.parse(source, "f"); }, words)) << source;
    EXPECT_EQ(graph.print(), "fwir 1\n");
  }
}

TEST(Text, LimitsNesting) {
  std::string source;
  for (int i = 0; i < 10000; ++i) source += "y = Fused() body {\n";
  EXPECT_TRUE(fails_with([&] { parse(source); }, "limit of 16 nested bodies"));
}

TEST(Text, EveryPrefixIsReadOrRefusedAsBadInput) {
  for (size_t length = 0; length < kEverything.size(); ++length) {
    const std::vector<char> prefix(kEverything.begin(), kEverything.begin() + length);
    try {
      OwnedGraph(host().handle()).parse({prefix.data(), length});
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::Input) << error.what();
    }
  }
}

TEST(Text, GoesThroughFilesByTheFormatPlugin) {
  const Scratch scratch;
  const OwnedGraph graph = parse("input x: float32[300]");
  graph.add_output("y", graph.input(0) * graph.constant(random_tensor(graph.input(0).type())));
  pipeline("passes: []").write(graph, scratch.path("whole.fwir"));
  const Model model(host(), scratch.path("whole.fwir"));
  EXPECT_EQ(model.build({graph.input(0).type()}).print(), graph.print());

  const Pipeline abridging = pipeline("passes: []");
  abridging.set("fwir.abridge", "true");
  abridging.write(graph, scratch.path("short.fwir"));
  EXPECT_TRUE(fails_with([&] { Model(host(), scratch.path("short.fwir")); }, "short.fwir:3:"));
}

}  // namespace
}  // namespace fusewright::test
