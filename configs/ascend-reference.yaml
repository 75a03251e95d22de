# The baseline on the simulated Ascend: each operator is one kernel, and only the fixed patterns
# fuse, in the order of MindSpore 1.5.1. There too, ub_strided_read_conv_strided_write is off.
backend: {name: ascend, chip: ascend910}
passes:
  - operator_kernels
  - ub_conv_backprop_eltwise_eltwise
  - ub_conv_backprop_eltwise
  - ub_conv_bn_reduce
  - ub_conv_single_in
  - ub_bn_update_eltwise
  - ub_bn_update_eltwise_eltwise
  - ub_matmul_eltwise
  - ub_conv_double_in
  - ub_reduce_eltwise
  - ub_segment_eltwise
  - ub_multi_output
  - ub_eltwise
  - ub_depthwise_eltwise
  - ub_matmul_confusion_transpose
  - ub_batch_matmul_fused_mul_add
  - ub_pattern_fusion
