#include <fusewright/saved.hpp>

#include "passes.hpp"

FUSEWRIGHT_PLUGIN(registry) {
  fusewright::declare_cacheable(registry);
  using namespace fusewright::quantise;
  registry.add_pass({
      .name = "integer_products",
      .summary = "Multiply dequantised operands as integers, and keep 8 bits between the products",
      .run = make_integer_products,
      .options = {{"allow", std::vector<std::string>{"integer_product", "requantise_at_once"},
                   "The inexact rules that may run without fast_math"}},
  });
  registry.add_pass({
      .name = "quantise_weights",
      .summary = "Round the weights of matrix products to 4 or 8 bits (changes results)",
      .run = quantise_weights,
      .options =
          {{"bits", 4, "Of each weight: 4 or 8"},
           {"block", 32, "How many weights share a scale: a power of two from 16 to 1024"},
           {"table_bits", 8, "For tables that rows are looked up in: 4, 8, or 0 to leave them"},
           {"round_rows", true, "Round the other operand to int8, so that sums are integers"},
           {"least_elements", 16384, "Smaller matrices are left alone"},
           {"keep", std::vector<std::string>(),
            "Leave alone the weights whose name, or whose reader's source, holds such a text"}},
  });
}
