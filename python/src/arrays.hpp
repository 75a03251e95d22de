// Python's arrays as tensors, and tensors as NumPy arrays.
#pragma once

#include "interpreter.hpp"

namespace fusewright::python {

void import_numpy();

// What an array is for, as messages name it: input 'x'.
struct Role {
  const char* kind;
  std::string_view name;
};

// The tensors of one run, and the Python objects whose memory they borrow.
class Arguments {
public:
  Arguments(size_t input_count, size_t output_count);

  // Copies the array only if its layout is not a tensor's. Lists and numbers become `expected`.
  void set_input(size_t index, nb::handle array, std::string_view name,
                 std::optional<DType> expected);
  // Refuses an array that cannot be written in place.
  void set_output(size_t index, nb::handle array, std::string_view name);
  // After the run: the caller's own array, or a NumPy array over the new tensor.
  nb::object result(size_t index);

  Tensors inputs;
  Tensors outputs;

private:
  std::vector<nb::object> results_;
  std::vector<nb::object> lenders_;
};

// A tensor with memory of its own, from an array, a list or a number.
Tensor copy_to_tensor(nb::handle data, std::optional<DType> dtype, Role role);

// Shares the tensor's memory.
nb::object to_numpy(Tensor tensor, bool writable);

// From a name such as "float32", or from a NumPy type.
DType to_dtype(nb::handle dtype);

bool is_array(nb::handle object);

}  // namespace fusewright::python
