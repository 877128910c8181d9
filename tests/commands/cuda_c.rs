//! CUDA C as a kernel.
