/* Symbolic extents: integers that are known only when a program runs. docs/extents.md explains.
 *
 * An extent is a number, or a formula over the symbols of one compilation. Its hint is its value
 * in the request that is being compiled. Whoever relies on a hint records a guard, and a program
 * serves only the requests for which all of its guards hold.
 *
 * A formula is valid as long as a graph or a dictionary of its compilation exists. Every function
 * here may be called from several threads at once. */
#ifndef FUSEWRIGHT_C_EXTENTS_H
#define FUSEWRIGHT_C_EXTENTS_H

#include <fusewright/c/types.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct fw_formula fw_formula;

typedef struct fw_extent {
  int64_t hint;
  const fw_formula* formula; /* Null for a number. */
} fw_extent;

typedef struct fw_symbolic_type {
  fw_dtype dtype;
  size_t rank;
  const fw_extent* extents;
} fw_symbolic_type;

/* Every symbol lies in this range. A size outside it is a number, with a program of its own. */
#define FW_LEAST_SYMBOL 2
#define FW_GREATEST_SYMBOL ((int64_t)1 << 40)

/* ---- Arithmetic ---- */

typedef int32_t fw_extent_op;
enum {
  FW_EXTENT_ADD = 1,
  FW_EXTENT_SUB = 2,
  FW_EXTENT_MUL = 3,
  FW_EXTENT_FLOOR_DIV = 4, /* Both divisions give 0 for a divisor of 0. */
  FW_EXTENT_FLOOR_MOD = 5, /* With the sign of the divisor. */
  FW_EXTENT_MIN = 6,
  FW_EXTENT_MAX = 7
};

/* The result is in normal form. A division guards the sign of a symbolic divisor. Where the result
 * would overflow, or its formula would pass the limit on size, the operands are pinned. */
FW_API fw_extent fw_extent_apply(fw_extent_op op, fw_extent a, fw_extent b);
/* Whether `a` is provably `b` times an extent, and which. */
FW_API bool fw_extent_divide(fw_extent a, fw_extent b, fw_extent* quotient);
/* The normal form under the guards recorded so far: a number, once the extent is pinned. */
FW_API fw_extent fw_extent_simplify(fw_extent extent);

/* ---- Questions that record nothing ---- */

typedef int32_t fw_relation;
enum { FW_EQUAL = 1, FW_NOT_EQUAL = 2, FW_LESS = 3, FW_LESS_EQUAL = 4 };

/* False means unknown. */
FW_API bool fw_extent_provably(fw_relation relation, fw_extent a, fw_extent b);
/* Both included. INT64_MIN and INT64_MAX stand for no bound. */
FW_API void fw_extent_bounds(fw_extent extent, int64_t* least, int64_t* most);
/* The greatest number that provably divides it; 0 for 0. */
FW_API int64_t fw_extent_factor(fw_extent extent);
/* The last operation of a formula. A sum gives its last term on the right, and a product its
 * number. False for a number or a symbol. */
FW_API bool fw_extent_split(fw_extent extent, fw_extent_op* op, fw_extent* left, fw_extent* right);
/* Its place among the symbols' values, or -1 if it is not a plain symbol. */
FW_API int64_t fw_extent_symbol(fw_extent extent);
/* Its value in a run. It neither locks nor allocates, and saturates in place of overflowing. */
FW_API int64_t fw_extent_evaluate(fw_extent extent, const int64_t* symbols);
/* As the text form writes it. */
FW_API void fw_extent_print(fw_extent extent, fw_text_sink sink, void* self);

/* ---- Questions that record a guard, unless the answer is provable ---- */

/* By the hints. It guards the relation, or its negation. */
FW_API bool fw_extent_holds(fw_relation relation, fw_extent a, fw_extent b);
/* The hint. From then on the extent is that number. */
FW_API int64_t fw_extent_pin(fw_extent extent);

/* ---- Extents in dictionaries ----
 * An integer or a list of integers may hold extents. fw_attrs_at and fw_attrs_find pin the entry
 * that they give. fw_attrs_equal and fw_attrs_hash go by formulas, and pin nothing. */

/* `kind` is FW_ATTR_INT or FW_ATTR_INTS. */
FW_API void fw_attrs_set_extents(fw_attrs* attrs, const char* name, fw_attr_kind kind,
                                 const fw_extent* extents, size_t count);
/* Like fw_attrs_find, without `data`, so that it pins nothing. */
FW_API fw_attr fw_attrs_peek(const fw_attrs* attrs, const char* name);
/* Null past the last entry. */
FW_API const char* fw_attrs_name(const fw_attrs* attrs, size_t index);
/* Fills `extents` with the `count` integers of that entry, which must be integers. */
FW_API void fw_attrs_extents(const fw_attrs* attrs, const char* name, fw_extent* extents);

#ifdef __cplusplus
}
#endif
#endif
