// What ONNX Runtime's attention operators share. Heads are [batch, heads, length, size].
#pragma once

#include "microsoft/families.hpp"

namespace fusewright::onnx {

// An attribute that must be 1 or more.
int64_t head_count(Call& call, const char* name);
// From and to [batch, length, heads * size].
Value to_heads(Value x, int64_t heads);
Value from_heads(Value x);

// Turns the leading features of each head by angles that are [batch or 1, length, pairs].
Value rotated(Value heads, Value cos, Value sin, bool interleaved);
// The `count` positions from each start on: [starts, count].
Value positions_from(Value starts, Extent count);

// The cache, with `rows` in place of those from each sequence's start on.
Value written_into(Value cache, Value rows, Value starts);

// What is added to the scores.
class ScoreBias {
public:
  explicit ScoreBias(Value queries) : zero_(scalar_like(queries, 0)) {}

  void add(Value bias);
  // Both broadcast to [batch, heads, queries, keys].
  void allow_only(Value allowed);
  void penalise_unless(Value allowed, double penalty);
  // Null if nothing is.
  Value value() const { return bias_; }

private:
  Value zero_;
  Value bias_;
};

// A node of the operator `Attention`, with the call's `scale`.
Node attend(Call& call, Value queries, Value keys, Value values, const ScoreBias& bias,
            const Attrs& attrs);

Results grouped_query_attention(Call& call);

}  // namespace fusewright::onnx
