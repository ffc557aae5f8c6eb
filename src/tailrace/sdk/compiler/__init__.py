"""What `sdk.kernels` needs from numba: its private names, intrinsics, and the time spent compiling."""
