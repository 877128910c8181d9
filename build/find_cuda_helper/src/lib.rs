//! Stands in for the crate that cust's build script uses to find and link `libcuda`.

/// Links nothing: `csrc/driver_shim.c` defines the driver's symbols and opens it at run time.
pub fn include_cuda() {}

/// The folders in which [`include_cuda`] tells the linker to look: none.
pub fn find_cuda_lib_dirs() -> Vec<std::path::PathBuf> {
    Vec::new()
}
