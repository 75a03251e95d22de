// How models and tensors are stored, and files that are not what they claim.
#include <unistd.h>

#include "builder.hpp"

namespace fusewright::test {
namespace {

// Gives its initializer "w".
class WeightModel : public TestModel {
public:
  explicit WeightModel(const Tensor& tensor)
      : TestModel(make_graph({}, {}, {"w"})), weight(add_initializer("w", tensor)) {}

  void store_outside(const std::string& location, const std::string& offset = "0") {
    weight.clear_raw_data();
    weight.clear_external_data();
    weight.set_data_location(1);
    for (const auto& [key, value] :
         {std::pair("location", location), std::pair("offset", offset)}) {
      proto::Tensor::Entry& entry = *weight.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
  }

  proto::Tensor& weight;
};

TEST(OnnxFiles, WhatIsNoModelIsNamed) {
  const Scratch folder;
  const auto refused = [&](std::string_view bytes, const char* words) {
    return fails_with([&] { Model(host(), folder.write("m.onnx", bytes)).inputs(); }, words);
  };
  const std::string whole = WeightModel(literal("float32[9000] (1)")).message().SerializeAsString();
  EXPECT_TRUE(refused("", "empty"));
  EXPECT_TRUE(refused(whole.substr(0, whole.size() / 2), "truncated"));
  EXPECT_TRUE(refused("version https://git-lfs.github.com/spec/v1\nsize 9\n", "Git LFS"));
  EXPECT_TRUE(refused("\n<!DOCTYPE html>\n<html></html>", "HTML"));
  EXPECT_TRUE(refused("\x08\x07", "no graph"));
}

TEST(OnnxFiles, OnlyAnOpsetFromTheFarFutureIsRefused) {
  const proto::Graph graph = make_graph({"x"}, {make_node("Neg", {"x"}, {"y"})}, {"y"});
  EXPECT_TRUE(TestModel(graph, 29).gives({"int8[] (1)"}, {"int8[] (-1)"}));
  EXPECT_TRUE(TestModel(graph, 31).gives({"int8[] (1)"}, {"int8[] (-1)"}));
  EXPECT_TRUE(TestModel(graph, 99).refuses({"int8[] (1)"}, "opset 99"));
}

TEST(OnnxFiles, ARankOverTheLimitIsNamed) {
  const TestModel model(make_graph({"x", "to"}, {make_node("Reshape", {"x", "to"}, {"y"})}, {"y"}));
  EXPECT_TRUE(model.refuses({"int8[] (1)", "int64[33] (1)"}, "rank 33 exceeds the limit of 32"));
  WeightModel weights(literal("int8[1] (1)"));
  for (int axis = 1; axis < 33; ++axis) weights.weight.add_dims(1);
  EXPECT_TRUE(weights.refuses({}, "rank 33 exceeds the limit of 32"));
}

TEST(OnnxFiles, LargeWeightsSurviveAnyAlignmentAndAreShared) {
  const Tensor weights = random_tensor({DType::Float32, {20000}});
  for (size_t padding = 0; padding < 4; ++padding) {
    WeightModel model(weights);
    model.message().set_producer_name(std::string(padding, 'p'));
    const Model opened = model.open();
    const Tensor first = opened.build({}).output(0).constant();
    EXPECT_TRUE(close({first}, {weights}, 0));
    EXPECT_EQ(first.id(), opened.build({}).output(0).constant().id());
  }
}

TEST(OnnxFiles, ALargeConstantNodeIsRead) {
  const TestModel model(
      make_graph({}, {make_node("Constant", {}, {"y"}, "value: int16[20000] (7)")}, {"y"}));
  EXPECT_TRUE(model.gives({}, {"int16[20000] (7)"}));
}

TEST(OnnxFiles, HalvesMaySitAsBitsInAList) {
  WeightModel model(literal("float16[2] (0)"));
  model.weight.clear_raw_data();
  model.weight.add_int32_data(0x3C00);
  EXPECT_TRUE(model.refuses({}, "holds 1 values"));
  model.weight.add_int32_data(0xC000);
  EXPECT_TRUE(model.gives({}, {"float16[2] (1, -2)"}));
}

TEST(OnnxFiles, AnyByteButZeroIsTrue) {
  WeightModel model(literal("bool[2] (false)"));
  model.weight.set_raw_data(std::string("\xFF\0", 2));
  EXPECT_EQ(model.run({})[0].data<uint8_t>()[0], 1);
}

TEST(OnnxFiles, ASparseInitializerIsMadeDense) {
  TestModel model(make_graph({}, {}, {"w"}));
  proto::SparseTensor& sparse = *model.message().mutable_graph()->add_sparse_initializer();
  store(literal("int32[1] (7)"), "w", *sparse.mutable_values());
  store(literal("int64[1] (2)"), "", *sparse.mutable_indices());
  sparse.add_dims(3);
  EXPECT_TRUE(model.gives({}, {"int32[3] (0, 0, 7)"}));
  sparse.set_dims(0, 2);
  EXPECT_TRUE(model.refuses({}, "out of range"));
}

TEST(OnnxFiles, SizesAreCheckedBeforeAnythingIsAllocated) {
  WeightModel model(literal("float32[1, 2] (1)"));
  model.weight.set_dims(0, int64_t{1} << 40);
  EXPECT_TRUE(model.refuses({}, "tensor 'w': it holds 8 bytes"));
  model.weight.set_dims(1, int64_t{1} << 40);
  EXPECT_TRUE(model.refuses({}, "too large"));
  model.weight.set_dims(0, -1);
  EXPECT_TRUE(model.refuses({}, "negative dimension"));
}

TEST(OnnxFiles, ExternalDataIsCheckedAgainstItsFile) {
  WeightModel model(literal("uint8[2] (0)"));
  model.store_outside("data/w.bin", "1");
  EXPECT_TRUE(model.refuses({}, "'data/w.bin' is missing"));
  model.folder().write("model/data/w.bin", "\x01\x02\x03");
  EXPECT_TRUE(model.gives({}, {"uint8[2] (2, 3)"}));
  model.store_outside("data/w.bin", "2");
  EXPECT_TRUE(model.refuses({}, "which has only 3"));
  model.store_outside("data/w.bin", "18446744073709551615");
  EXPECT_TRUE(model.refuses({}, "which has only 3"));
  model.store_outside("data/w.bin", "-1");
  EXPECT_TRUE(model.refuses({}, "not a number of bytes"));
  model.store_outside("data");
  EXPECT_TRUE(model.refuses({}, "not a regular file"));
}

TEST(OnnxFiles, ExternalDataStaysInTheModelsFolder) {
  WeightModel model(literal("uint8[2] (0)"));
  const std::string neighbour = model.folder().write("other/w.bin", "ab");
  model.folder().write("model/keep", "");
  ASSERT_EQ(symlink(neighbour.c_str(), model.folder().path("model/file_link").c_str()), 0);
  ASSERT_EQ(symlink("../other", model.folder().path("model/folder_link").c_str()), 0);
  for (const std::string& location :
       Names{neighbour, "../other/w.bin", "file_link", "folder_link/w.bin"}) {
    model.store_outside(location);
    EXPECT_TRUE(model.refuses({}, "outside the model's folder")) << location;
  }
}

TEST(OnnxFiles, ADownloadCachesLinksAreFollowed) {
  WeightModel model(literal("uint8[2] (0)"));
  model.store_outside("w.bin");
  const Scratch& cache = model.folder();
  cache.write("blobs/aa", model.message().SerializeAsString());
  cache.write("blobs/bb", "\x01\x02");
  cache.write("blobs2/bb", "\x01\x02");
  cache.write("snapshots/main/keep", "");
  const auto link = [&](const char* target, const char* name) {
    const std::string path = cache.path(text("snapshots/main/", name));
    unlink(path.c_str());
    EXPECT_EQ(symlink(target, path.c_str()), 0);
    return path;
  };
  const std::string path = link("../../blobs/aa", "m.onnx");
  const auto run = [&] { return Session(pipeline("passes: []"), Model(host(), path)).run({}); };
  link("../../blobs/bb", "w.bin");
  EXPECT_TRUE(close(run(), literals({"uint8[2] (1, 2)"})));
  link("../../blobs2/bb", "w.bin");
  EXPECT_TRUE(fails_with(run, "outside the model's folder"));
}

TEST(OnnxFiles, ATensorIsReadFromAPbFile) {
  const Scratch folder;
  const Tensor values = random_tensor({DType::Float64, {50, 60}});
  proto::Tensor stored;
  store(values, "x", stored);
  const std::string bytes = stored.SerializeAsString();
  EXPECT_TRUE(close({host().read_tensor(folder.write("x.pb", bytes))}, {values}, 0));
  EXPECT_TRUE(fails_with([&] { host().read_tensor(folder.write("cut.pb", bytes.substr(0, 99))); },
                         "truncated"));
}

TEST(OnnxFiles, PlaceholderNamesDoNotTieExtentsTogether) {
  TestModel model(make_graph({"x"}, {}, {"x"}));
  proto::ValueInfo& input = *model.message().mutable_graph()->mutable_input(0);
  proto::ValueInfo::Shape& shape = *input.mutable_type()->mutable_tensor_type()->mutable_shape();
  shape.add_dim()->set_dim_param("batch");
  shape.add_dim()->set_dim_param("?");
  shape.add_dim()->set_dim_value(-1);
  shape.add_dim()->set_dim_value(0);
  const Port port = model.open().inputs().at(0);
  EXPECT_EQ(port.shape, (Shape{-1, -1, -1, 0}));
  EXPECT_EQ(port.dim_names, (Names{"batch", "", "", ""}));
}

}  // namespace
}  // namespace fusewright::test
