// Tensors and dictionaries.
#include <cmath>
#include <cstring>

#include "support.hpp"

namespace fusewright::test {
namespace {

uintptr_t address_of(const Tensor& tensor) { return reinterpret_cast<uintptr_t>(tensor.data()); }

TEST(Tensor, IsAlignedToACacheLineOrAHugePage) {
  EXPECT_EQ(address_of(Tensor(Type{DType::Int8, {3}})) % 64, 0U);
  EXPECT_EQ(address_of(Tensor(Type{DType::Int8, {3 << 20}})) % (2 << 20), 0U);
}

TEST(Tensor, RefusesImpossibleSizes) {
  const auto allocating = [](const Shape& shape) {
    return [shape] { Tensor(Type{DType::Float32, shape}); };
  };
  EXPECT_TRUE(fails_with(allocating({-3}), "negative"));
  EXPECT_TRUE(fails_with(allocating({1LL << 32, 1LL << 32}), "too large"));
  EXPECT_TRUE(fails_with(allocating({0, 1LL << 32, 1LL << 32}), "too large"));
  EXPECT_TRUE(fails_with(allocating({1LL << 50}), "memory"));
  EXPECT_TRUE(fails_with(allocating(Shape(33, 1)), "rank 33"));
}

TEST(Tensor, ViewsShareStorageAndKeepItAlive) {
  std::array<float, 4> numbers{1, 2, 3, 4};
  int releases = 0;
  const auto release = [](void* count) { ++*static_cast<int*>(count); };
  Tensor whole = Tensor::wrap({DType::Float32, {4}}, numbers.data(), release, &releases);
  Tensor view = whole.view({DType::Float32, {2, 2}});
  EXPECT_EQ(view.id(), whole.id());
  EXPECT_TRUE(fails_with([&] { whole.view({DType::Float32, {3}}); }, "sizes differ"));
  whole = {};
  EXPECT_EQ(releases, 0);
  EXPECT_EQ(view.get_float(3), 4);
  view = {};
  EXPECT_EQ(releases, 1);
  char* misaligned = reinterpret_cast<char*>(numbers.data()) + 1;
  EXPECT_TRUE(fails_with([&] { Tensor::wrap({DType::Float32, {1}}, misaligned); }, "aligned"));
}

TEST(Tensor, MapsAFileAtAnyOffset) {
  const Scratch scratch;
  const Tensor original = random_tensor({DType::Float32, {50000}});
  for (const size_t offset : {0, 3, 5000}) {
    const std::string path = scratch.write(
        "weights", std::string(offset, 'x') + std::string(original.data<char>(), original.bytes()));
    const Tensor mapped = Tensor::map(original.type(), path, offset);
    const Tensor bytes = mapped.view({DType::UInt8, {mapped.bytes()}});
    EXPECT_EQ(address_of(bytes) % 4, offset % 4) << "bytes are read where they lie";
    EXPECT_EQ(std::memcmp(bytes.data(), original.data(), original.bytes()), 0);
    mapped.evict();
    EXPECT_EQ(address_of(mapped) % 4, 0U);
    EXPECT_EQ(std::memcmp(mapped.data(), original.data(), original.bytes()), 0);
    EXPECT_TRUE(fails_with([&] { Tensor::map(original.type(), path, offset + 1); }, "bytes"));
    EXPECT_TRUE(fails_with([&] { Tensor::map(original.type(), path, UINT64_MAX); }, "bytes"));
  }
  EXPECT_TRUE(fails_with([&] { Tensor::map({}, scratch.path("absent"), 0); }, "absent"));
  EXPECT_TRUE(fails_with([&] { Tensor::map({}, scratch.path(), 0); }, "not a regular file"));
}

TEST(Tensor, ElementsConvertAsCastDoes) {
  EXPECT_EQ(Tensor::scalar(DType::Int8, 1000.5).get_int(0), 127);
  EXPECT_EQ(Tensor::scalar(DType::Bool, 0.5).get_float(0), 1);
  EXPECT_EQ(Tensor::scalar(DType::Float32, NAN).get_int(0), 0);
  const Tensor z = Tensor::scalar(DType::Complex64, 2.5);
  EXPECT_EQ(z.data<float>()[0], 2.5F);
  EXPECT_EQ(z.data<float>()[1], 0.0F);
  const Tensor wide(Type{DType::Int64, {}});
  wide.set_int(0, INT64_MAX - 1);
  EXPECT_EQ(wide.get_int(0), INT64_MAX - 1);
}

TEST(Attrs, AreSortedAndCopiedByValue) {
  const Attrs attrs{{"b", 1}, {"a", std::vector<std::string>{"x", "", "yz"}}, {"b", 2}};
  const Attrs copy(static_cast<const AttrsView&>(attrs));
  attrs.erase("a");
  EXPECT_EQ(attrs.size(), 1U);
  EXPECT_STREQ(copy.at(0).name, "a");
  EXPECT_EQ(copy.get_strings("a"), (std::vector<std::string>{"x", "", "yz"}));
  EXPECT_EQ(copy.get_int("b"), 2);
}

TEST(Attrs, CompareByBitsAndLargeTensorsByIdentity) {
  const auto same = [](const auto& a, const auto& b) {
    const Attrs first{{"v", a}};
    const Attrs second{{"v", b}};
    EXPECT_EQ(first == second, first.hash() == second.hash());
    return first == second;
  };
  const Type small{DType::Float32, {1024}};
  const Type large{DType::Float32, {1025}};
  const Tensor weights = random_tensor(large);
  EXPECT_TRUE(same(std::nan(""), std::nan("")));
  EXPECT_FALSE(same(0.0, -0.0));
  EXPECT_FALSE(same(0, 0.0));
  EXPECT_TRUE(same(random_tensor(small), random_tensor(small)));
  EXPECT_FALSE(same(weights, random_tensor(large)));
  EXPECT_TRUE(same(weights, weights.view(large)));
  EXPECT_FALSE(same(weights, weights.view({DType::Int32, {1025}})));
}

}  // namespace
}  // namespace fusewright::test
