// INVOKE(name, "results", "arguments") is the text of an asm statement that calls a primitive:
//
//     asm volatile(INVOKE(mul_loose, "%0", "%1, %2") : "=l"(r) : "l"(x), "l"(y));
//
// nvcc 13 has ptxas check the PTX that it writes, and ptxas refuses a call of a function that is not declared. So the
// call comes with its prototype, which the gptx linker removes.
#pragma once

#define INVOKE(name, results, arguments) GPTX_PROTOTYPE_##name "call (" results "), " #name ", (" arguments ");"

// nvcc 12.4 makes no such check. It builds the committed PTX, which prototypes would only make longer.
#if __CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ <= 4
#define GPTX_DECLARE(name, results, parameters) ""
#else
#define GPTX_DECLARE(name, results, parameters) ".extern .func (" results ") " #name "(" parameters "); "
#endif

// Lists of 32-bit (W) and 64-bit (L) registers. A prototype may repeat a name.
#define GPTX_W ".reg .b32 $w"
#define GPTX_W3 GPTX_W "," GPTX_W "," GPTX_W
#define GPTX_W4 GPTX_W3 "," GPTX_W
#define GPTX_W8 GPTX_W4 "," GPTX_W4
#define GPTX_L ".reg .b64 $l"
#define GPTX_L2 GPTX_L "," GPTX_L
#define GPTX_L4 GPTX_L2 "," GPTX_L2
#define GPTX_WL GPTX_W "," GPTX_L

#define GPTX_PROTOTYPE_add GPTX_DECLARE(add, GPTX_W4, GPTX_W4 "," GPTX_W4)
#define GPTX_PROTOTYPE_sub GPTX_DECLARE(sub, GPTX_W4, GPTX_W4 "," GPTX_W4)
#define GPTX_PROTOTYPE_carry GPTX_DECLARE(carry, GPTX_W4, GPTX_W4)
#define GPTX_PROTOTYPE_shift_root8 GPTX_DECLARE(shift_root8, GPTX_W4, GPTX_W4 "," GPTX_W)
#define GPTX_PROTOTYPE_shift_root32 GPTX_DECLARE(shift_root32, GPTX_W4, GPTX_W4 "," GPTX_W)
#define GPTX_PROTOTYPE_split GPTX_DECLARE(split, GPTX_W4, GPTX_L)
#define GPTX_PROTOTYPE_mul GPTX_DECLARE(mul, GPTX_W4, GPTX_L2)
#define GPTX_PROTOTYPE_mul_words GPTX_DECLARE(mul_words, GPTX_W4, GPTX_L2)
#define GPTX_PROTOTYPE_normalize GPTX_DECLARE(normalize, GPTX_L, GPTX_W4)
#define GPTX_PROTOTYPE_normalize_lifted GPTX_DECLARE(normalize_lifted, GPTX_L, GPTX_W4)
#define GPTX_PROTOTYPE_twiddle GPTX_DECLARE(twiddle, GPTX_L2, GPTX_W4 "," GPTX_W4 "," GPTX_L2)
#define GPTX_PROTOTYPE_gauss_add GPTX_DECLARE(gauss_add, GPTX_L2, GPTX_L4 "," GPTX_W)
#define GPTX_PROTOTYPE_cut GPTX_DECLARE(cut, GPTX_W4, GPTX_L2 "," GPTX_W)
#define GPTX_PROTOTYPE_add_words GPTX_DECLARE(add_words, GPTX_L, GPTX_L2)
#define GPTX_PROTOTYPE_add_canonical GPTX_DECLARE(add_canonical, GPTX_L, GPTX_L2)
#define GPTX_PROTOTYPE_sub_canonical GPTX_DECLARE(sub_canonical, GPTX_L, GPTX_L2)
#define GPTX_PROTOTYPE_sub_loose GPTX_DECLARE(sub_loose, GPTX_L, GPTX_L2)
#define GPTX_PROTOTYPE_mul_loose GPTX_DECLARE(mul_loose, GPTX_L, GPTX_L2)
#define GPTX_PROTOTYPE_mont_mul GPTX_DECLARE(mont_mul, GPTX_L, GPTX_L2)
#define GPTX_PROTOTYPE_mont_square GPTX_DECLARE(mont_square, GPTX_L, GPTX_L)
#define GPTX_PROTOTYPE_mul_add GPTX_DECLARE(mul_add, GPTX_W8, GPTX_W8 "," GPTX_L2)
#define GPTX_PROTOTYPE_reduce_sum GPTX_DECLARE(reduce_sum, GPTX_L, GPTX_W8 "," GPTX_L)
#define GPTX_PROTOTYPE_reduce_word GPTX_DECLARE(reduce_word, GPTX_L, GPTX_L)
#define GPTX_PROTOTYPE_long_add GPTX_DECLARE(long_add, GPTX_WL, GPTX_WL "," GPTX_WL)
#define GPTX_PROTOTYPE_long_sub GPTX_DECLARE(long_sub, GPTX_WL, GPTX_WL "," GPTX_WL)
#define GPTX_PROTOTYPE_long_shl GPTX_DECLARE(long_shl, GPTX_WL, GPTX_WL "," GPTX_W)
#define GPTX_PROTOTYPE_long_shr GPTX_DECLARE(long_shr, GPTX_WL, GPTX_WL "," GPTX_W)
#define GPTX_PROTOTYPE_long_reduce GPTX_DECLARE(long_reduce, GPTX_L, GPTX_WL)
#define GPTX_PROTOTYPE_long_product GPTX_DECLARE(long_product, GPTX_WL, GPTX_L4)
#define GPTX_PROTOTYPE_blake3_mix GPTX_DECLARE(blake3_mix, GPTX_W4, GPTX_W4 "," GPTX_W3)
#define GPTX_PROTOTYPE_thirds GPTX_DECLARE(thirds, GPTX_W3, GPTX_L)
#define GPTX_PROTOTYPE_join GPTX_DECLARE(join, GPTX_L, GPTX_W3 "," GPTX_L)
#define GPTX_PROTOTYPE_circulant GPTX_DECLARE(circulant, GPTX_W8 "," GPTX_W4, GPTX_W8 "," GPTX_W4)
#define GPTX_PROTOTYPE_bn254_add GPTX_DECLARE(bn254_add, GPTX_L4, GPTX_L4 "," GPTX_L4)
#define GPTX_PROTOTYPE_bn254_sub GPTX_DECLARE(bn254_sub, GPTX_L4, GPTX_L4 "," GPTX_L4)
#define GPTX_PROTOTYPE_bn254_mul GPTX_DECLARE(bn254_mul, GPTX_L4, GPTX_L4 "," GPTX_L4)
#define GPTX_PROTOTYPE_bn254_inv GPTX_DECLARE(bn254_inv, GPTX_L4, GPTX_L4)
