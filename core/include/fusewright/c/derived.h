/* Tensors that a pass computes from a constant, and that all programs of a model should share. */
#ifndef FUSEWRIGHT_C_DERIVED_H
#define FUSEWRIGHT_C_DERIVED_H

#include <fusewright/c/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Hands each tensor that it makes to `made`, which borrows it. */
typedef fw_error* (*fw_deriver)(void* self, fw_tensor_sink made, void* made_self);

/* Gives `sink` the tensors that are kept with the storage of `source` under `key`, borrowed and in
 * order. If there are none yet, `derive` makes them, and they are kept as long as that storage. The
 * key must say all that they depend on, the type of `source` included, since its views share it.
 * None may be a view of `source`. Threads that ask at once may each derive, and get the same. */
FW_API fw_error* fw_tensor_derived(const fw_tensor* source, const char* key, fw_deriver derive,
                                   void* derive_self, fw_tensor_sink sink, void* sink_self);

#ifdef __cplusplus
}
#endif
#endif
