#include "ops/table.hpp"

#include "microsoft/families.hpp"

namespace fusewright::onnx {

const std::vector<Family>& families() {
  static const std::vector<Family> all{arithmetic_family(),
                                       activation_family(),
                                       creation_family(),
                                       shape_family(),
                                       indexing_family(),
                                       reduction_family(),
                                       matrix_family(),
                                       convolution_family(),
                                       pooling_family(),
                                       resize_family(),
                                       normalization_family(),
                                       attention_family(),
                                       recurrent_family(),
                                       loss_family(),
                                       quantization_family(),
                                       sampling_family(),
                                       unfolding_family(),
                                       signal_family(),
                                       layer_family(),
                                       packing_family(),
                                       noise_family(),
                                       control_family(),
                                       fused_layer_family(),
                                       fused_product_family(),
                                       fused_attention_family(),
                                       quantized_layer_family(),
                                       quantized_weight_family(),
                                       other_layer_family()};
  return all;
}

const Operator* find_operator(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const Operator*> index;
    for (const Family& family : families())
      for (const Operator& op : family.operators) index.emplace(op.name, &op);
    return index;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

}  // namespace fusewright::onnx
