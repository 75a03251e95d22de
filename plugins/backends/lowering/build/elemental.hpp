// Turns "this value at these coordinates" into an expression, which ends in loads of materialized
// values. Movement only changes the coordinates, so it costs nothing. No load can leave its buffer:
// one that might has a guard.
//
// Exp(Transpose(x)) at (i, j), with x of shape [4, 6], is Exp(x[i + 6*j]).
#pragma once

#include <deque>

#include "lowering/build/dataflow.hpp"

namespace fusewright::lowering {

class ElementalBuilder {
public:
  // `buffers` gives each value's buffer, or `none` if it is computed where it is read.
  ElementalBuilder(const Dataflow& flow, const std::vector<BufferId>& buffers, Body& body)
      : flow_(flow), buffers_(buffers), body_(body) {}

  // `part` picks the real (0) or imaginary (1) part of a complex value.
  ExprId read(ValueId value, const Coordinates& at, int part = 0);
  // Like read, but looks behind the value's own buffer.
  ExprId compute(ValueId value, const Coordinates& at, int part = 0);
  // This nest makes the value, and reads it only at the element that it has just made.
  void forward(ValueId value, ExprId expr) { forwarded_[value] = expr; }
  // An element of `indices` as a position on an axis of that extent.
  AffineExpr checked_index(ValueId indices, const Coordinates& at, Extent extent,
                           ExprId guard = none);

private:
  // Where the guard is false, the coordinates may lie outside the value.
  struct Place {
    Coordinates at;
    ExprId guard;
  };
  using PlaceId = int;

  PlaceId place(Coordinates at, ExprId guard);
  ExprId read(ValueId value, PlaceId where, int part);
  ExprId compute(ValueId value, PlaceId where, int part);
  PlaceId broadcast_from(ValueId value, ValueId operand, PlaceId where);
  PlaceId behind_view(ValueId value, PlaceId where);
  ExprId source(ValueId value, PlaceId where);
  ExprId elementwise(ValueId value, PlaceId where, int part);
  ExprId pad(ValueId value, PlaceId where, int part);
  ExprId concat(ValueId value, PlaceId where, int part);
  ExprId gather(ValueId value, PlaceId where, int part);
  ExprId short_reduce(ValueId value, PlaceId where);

  const Dataflow& flow_;
  const std::vector<BufferId>& buffers_;
  Body& body_;
  std::deque<Place> places_;
  std::unordered_multimap<uint64_t, PlaceId> places_by_hash_;
  std::unordered_map<uint64_t, ExprId> known_;
  std::unordered_map<ValueId, ExprId> forwarded_;
};

// The coordinates in an operand that is broadcast to `at`.
Coordinates broadcast_coordinates(const Coordinates& at, std::span<const Extent> operand);

}  // namespace fusewright::lowering
