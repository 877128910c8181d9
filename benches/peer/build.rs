//! Compiles `csrc/` against sppark's headers, and links the CUDA runtime statically.

fn main() {
    println!("cargo::rerun-if-changed=csrc");
    let mut build = cc::Build::new();
    build
        .cuda(true)
        .cudart("static")
        // With debug information nvcc would not optimise the peer's kernels.
        .debug(false)
        .warnings(false)
        .flag("-gencode=arch=compute_80,code=sm_80")
        .flag("-gencode=arch=compute_90,code=[sm_90,compute_90]")
        .include(std::env::var("DEP_SPPARK_ROOT").expect("sppark says where its headers are"));
    let blst = std::env::var("DEP_BLST_C_SRC").expect("blst says where its headers are");
    build.clone().define("FEATURE_BN254", None).include(blst).file("csrc/products.cu").compile("products");
    // GL64_NO_REDUCTION_KLUDGE selects sppark's faster multiplication, whose result may be p or more.
    build
        .define("FEATURE_GOLDILOCKS", None)
        .define("GL64_NO_REDUCTION_KLUDGE", None)
        .file("csrc/peer.cu")
        .compile("peer");
}
