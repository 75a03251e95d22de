// Turning the tensors of an ONNX file into Fusewright's, wherever their bytes are stored.
#pragma once

#include <fusewright/types.hpp>

#include "read/source_file.hpp"

namespace fusewright::onnx {

// Large data is mapped from its file. Sizes are checked before anything is allocated.
Tensor load_tensor(const proto::Tensor& tensor, const SourceFile& file);
// The bytes of a tensor of a narrow type, as a vector.
Tensor load_packed_bytes(const proto::Tensor& tensor, const SourceFile& file);
Tensor load_tensor(const proto::SparseTensor& tensor, const SourceFile& file);

}  // namespace fusewright::onnx
