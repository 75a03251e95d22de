// The table of ONNX operators. Each family's file holds its rows and their converters.
#pragma once

#include "import/call.hpp"
#include "values.hpp"

namespace fusewright::onnx {

struct Operator {
  const char* name;  // With its domain, unless that is ONNX's own.
  // The oldest opset whose meaning `convert` knows. It knows all later ones.
  int64_t since;
  Results (*convert)(Call& call);
  // For the documentation: limits, and inputs that must be known when the graph is built.
  const char* notes = "";

  // From opset 7 on, an operator that is too new had no other meaning, but for Scan in opset 8.
  // Optimisers write such operators, LayerNormalization above all, without raising the opset.
  bool is_known_in(int64_t opset) const {
    return opset >= since || (opset >= 7 && std::string_view(name) != "Scan");
  }
};

struct Family {
  const char* title;
  std::vector<Operator> operators;
};

Family arithmetic_family();
Family activation_family();
Family creation_family();
Family shape_family();
Family indexing_family();
Family reduction_family();
Family matrix_family();
Family convolution_family();
Family pooling_family();
Family resize_family();
Family normalization_family();
Family attention_family();
Family recurrent_family();
Family loss_family();
Family quantization_family();
Family sampling_family();
Family unfolding_family();
Family signal_family();
Family layer_family();
Family packing_family();
Family noise_family();
Family control_family();

const std::vector<Family>& families();
// Null if there is none of that name.
const Operator* find_operator(std::string_view name);

}  // namespace fusewright::onnx
