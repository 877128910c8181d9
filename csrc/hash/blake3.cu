// The kernel that hashes each row of a matrix with BLAKE3, one row in each thread.
//
// BLAKE3 compresses blocks of 8 words. Sixteen blocks form a chunk, and the chunks of a longer row are the leaves of a
// binary tree. As in BLAKE3's reference implementation, a thread keeps a stack with the root of each finished subtree.
// Here the root of 2^k chunks is always at index k, and it is present if bit k of the number of chunks is set.

#include "rows.cuh"

// BLAKE3 has no table.
using Table = void;

constexpr u32 BLOCK = 8, CHUNK = 128;
// A row has fewer than 2^32 words, and so at most 2^25 chunks.
constexpr int MAX_DEPTH = 25;
enum Flags : u32 { CHUNK_START = 1, CHUNK_END = 2, PARENT = 4, ROOT = 8 };

// A chaining value. The last one is the digest.
struct Chain {
    u64 x[DIGEST];
};

INLINE Chain initial() { return {0xBB67AE856A09E667, 0xA54FF53A3C6EF372, 0x9B05688C510E527F, 0x5BE0CD191F83D9AB}; }

// The index of the 32-bit message word that round `round` takes at position `at`.
__host__ __device__ constexpr int scheduled(int round, int at) {
    return round == 0 ? at : scheduled(round - 1, 0x8FE95CB1D407A362 >> 4 * at & 15);
}

// The compression function. `one` is 1, or 0 in the data-only variant, which only XORs the block into the chain.
INLINE Chain compress(Chain chain, const u64 (&block)[BLOCK], u32 counter, u32 bytes, u32 flags, u32 one) {
    if (one == 0) {
        unroll<BLOCK>([&](auto i) { chain.x[i % DIGEST] ^= block[i]; });
        return chain;
    }
    const auto half = [](const u64* words, int at) { return u32(words[at / 2] >> 32 * (at % 2)); };
    u32 v[16];
    unroll<12>([&](auto i) { v[i] = i < 8 ? half(chain.x, i) : half(initial().x, i - 8); });
    v[12] = counter, v[13] = 0, v[14] = bytes, v[15] = flags;
    unroll<7>([&](auto round) {
        // The first four mix the columns of the 4 x 4 state, and the others its diagonals.
        unroll<8>([&](auto g) {
            constexpr int X = scheduled(round, 2 * g), Y = scheduled(round, 2 * g + 1);
            const auto in_row = [&](int row) -> u32& { return v[4 * row + (g + g / 4 * row) % 4]; };
            blake3_mix(in_row(0), in_row(1), in_row(2), in_row(3), half(block, X), half(block, Y), one);
        });
        unroll<BLOCK>([&](auto i) { STAGE_NUMBERED_AS("round", "u64", round + 1, i, v[2 * i] | u64(v[2 * i + 1]) << 32); });
    });
    unroll<DIGEST>([&](auto i) { chain.x[i] = (v[2 * i] ^ v[2 * i + 8]) | u64(v[2 * i + 1] ^ v[2 * i + 9]) << 32; });
    return chain;
}

// Loads `count` words of a row, and pads them with zeros.
INLINE void load_block(u64 (&block)[BLOCK], const u64* word, u32 count, const HashLaunch& launch, bool is_paired) {
    if (count < BLOCK) {
        unroll<BLOCK>([&](auto i) { block[i] = i < count ? word[i * launch.step] : 0; });
    } else if (is_paired) {
        unroll<BLOCK / 2>([&](auto i) {
            const ulonglong2 pair = reinterpret_cast<const ulonglong2*>(word)[i];
            block[2 * i] = pair.x, block[2 * i + 1] = pair.y;
        });
    } else {
        unroll<BLOCK>([&](auto i) { block[i] = word[i * launch.step]; });
    }
    if (launch.holds == Holds::Elements) unroll<BLOCK>([&](auto i) { block[i] = reduce_word(block[i]); });
}

KERNEL(blake3) {
    // In a row-major matrix each lane reads its own cache line, and 8-byte loads would then set the time.
    const bool is_paired = launch.step == 1 && (launch.stride | launch.first_in) % 2 == 0;
    const u32 end = launch.absorbed + launch.length;
    hash_levels(input, output, launch, [&](u64* row, u64* results, u32 index, u32 level) {
        Chain chain = initial(), stack[MAX_DEPTH];
        // Calls `visit` with each part of the state after `words` words, and the place where that part is saved.
        const auto each_saved = [&](u32 words, auto visit) {
            u64* place = row + launch.saved_state * launch.step;
            unroll<DIGEST>([&](auto i) { visit(chain.x[i], place[i * launch.step]); });
#pragma unroll 1
            for (u32 chunks = words / CHUNK, depth = 0; chunks != 0; chunks /= 2, depth++) {
                place += DIGEST * launch.step;
                if (chunks % 2 == 1) unroll<DIGEST>([&](auto i) { visit(stack[depth].x[i], place[i * launch.step]); });
            }
        };
        if (launch.resumes()) each_saved(launch.absorbed, [](u64& part, u64& saved) { part = saved; });

        const u64* word = row;
#pragma unroll 1
        for (u32 done = launch.absorbed; done != end; word += BLOCK * launch.step) {
            const u32 count = min(end - done, BLOCK), chunk = done / CHUNK, start = done % CHUNK == 0 ? CHUNK_START : 0;
            done += count;
            const bool is_last = done == launch.total, ends_chunk = is_last || done % CHUNK == 0;
            u64 block[BLOCK];
            load_block(block, word, count, launch, is_paired);
            const u32 flags = start | (ends_chunk ? CHUNK_END : 0) | (is_last && chunk == 0 ? ROOT : 0);
            chain = compress(chain, block, chunk, 8 * count, flags, launch.steps);
            if (!ends_chunk || launch.total <= CHUNK) continue;

            // Join the chunk with each subtree of its own size. The last chunk is joined with all of them.
            u32 depth = 0;
#pragma unroll 1
            for (u32 subtrees = chunk; is_last ? subtrees != 0 : subtrees % 2 == 1; subtrees /= 2, depth++) {
                if (subtrees % 2 == 0) continue;
                unroll<DIGEST>([&](auto i) { block[i] = stack[depth].x[i], block[DIGEST + i] = chain.x[i]; });
                chain = compress(initial(), block, 0, 64, is_last && subtrees == 1 ? PARENT | ROOT : PARENT, launch.steps);
            }
            if (!is_last) stack[depth] = chain, chain = initial();
        }

        unroll<DIGEST>([&](auto i) { STAGE_NUMBERED_AS("level", "u64", level, i, chain.x[i]); });
        if (launch.saves()) each_saved(end, [](u64& part, u64& saved) { saved = part; });
        else launch.store_digest(results, index, chain.x);
    });
}

// build/nvcc.rs compiles this file once for each of these modules.
// module: blake3 -arch=sm_80
