// The interpreter's results, each with a bound on how far a correct backend may be from it.
//
// The bounds are carried through the graph element by element. Most elements stay exact, and must
// match bit for bit. A maths function or a sum that rounds starts an error; later nodes widen it;
// and where it meets a pole or a jump, the element is unknown and is not compared.
#pragma once

#include "random.hpp"

namespace property {

struct Bounded {
  fw::Tensor centre;
  // In float64, or complex128 for a complex value. 0 is exact, and infinity is unknown.
  fw::Tensor radius;
};

std::vector<Bounded> bounded_outputs(fw::Graph graph, const fw::Tensors& inputs);

// Says which element of `got` is out of bounds, or nothing.
std::string find_mismatch(const fw::Tensor& got, const Bounded& expected);

}  // namespace property
