# The passes of the default pipeline, with kernels for an NVIDIA GPU.
extends: cpu
backend: cuda
