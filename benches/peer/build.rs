//! Compiles `csrc/peer.cu` against sppark's headers, and links the CUDA runtime statically.

fn main() {
    println!("cargo::rerun-if-changed=csrc/peer.cu");
    cc::Build::new()
        .cuda(true)
        .cudart("static")
        // With debug information nvcc would not optimise the peer's kernels.
        .debug(false)
        .warnings(false)
        .flag("-gencode=arch=compute_80,code=sm_80")
        .flag("-gencode=arch=compute_90,code=[sm_90,compute_90]")
        .define("FEATURE_GOLDILOCKS", None)
        // The faster multiplication, which may leave a result above p.
        .define("GL64_NO_REDUCTION_KLUDGE", None)
        .include(std::env::var("DEP_SPPARK_ROOT").expect("sppark says where its headers are"))
        .file("csrc/peer.cu")
        .compile("peer");
}
