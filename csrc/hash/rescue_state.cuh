// The Rescue permutation, with the whole state in one thread's registers.
//
// The long layers are loops over a few elements at a time, so that the code fits the instruction cache. Registers
// cannot be indexed, so each iteration works on the first elements of the state and then rotates them to the end.
#pragma once

#include "rescue.cuh"

// The number of elements that go through the inverse S-box together.
constexpr int ROOTS_AT_ONCE = 2;

struct State {
    u64 x[WIDTH];

    // Drops the first N elements, moves the others to the front, and appends `back`.
    template <int N>
    INLINE void shift_in(const u64 (&back)[N]) {
        unroll<WIDTH>([&](auto i) { x[i] = i + N < WIDTH ? x[(i + N) % WIDTH] : back[(i + N) % WIDTH % N]; });
    }

    // The first elements of the state, as a `Group` or a `Cubic`.
    template <typename Part>
    INLINE Part front() const {
        Part part;
        unroll<sizeof(Part) / 8>([&](auto i) { part.x[i] = x[i]; });
        return part;
    }

    // Applies f to the first `elements` elements, one Part at a time. The results end up at the end of the state.
    template <typename Part, typename F>
    INLINE void map(u32 elements, F f) {
#pragma unroll 1
        for (u32 done = 0; done < elements; done += sizeof(Part) / 8) shift_in(f(front<Part>()).x);
    }

    // Multiplies the state by the MDS matrix, and adds the round constants. The legacy hash has a dense matrix. The
    // others have a circulant one, whose entries are immediates, or are read from `table` if `Scratchpad` is set.
    template <bool Scratchpad>
    INLINE void mix(const Table& table, const u64* constants) {
        if constexpr (hash == Hash::Rp64Legacy) {
            State result = {};
#pragma unroll 1
            for (int first = 0; first < WIDTH; first += 2) {
                u64 pair[2];
                unroll<2>([&](auto row) {
                    Sum sum = {};
                    unroll<WIDTH>([&](auto j) { sum = mul_add(sum, x[j], table.matrix[first + row][j]); });
                    pair[row] = reduce_sum(sum, constants[first + row]);
                });
                result.shift_in(pair);
            }
            *this = result;
        } else {
            Column parts[3];
            unroll<WIDTH>([&](auto i) { thirds(x[i], parts[0].x[i], parts[1].x[i], parts[2].x[i]); });
            unroll<3>([&](auto k) { parts[k] = Scratchpad ? by_rows(parts[k], table) : circulant(parts[k]); });
            unroll<WIDTH>([&](auto i) { x[i] = join(parts[0].x[i], parts[1].x[i], parts[2].x[i], constants[i]); });
        }
    }

    // Applies the S-box. If `wanted` is not negative, the inverse S-box computes only the four elements that start at
    // index `wanted`, and writes them to both the capacity and the digest.
    INLINE void substitute(Sbox sbox, int wanted) {
        if (sbox == Sbox::Forward) {
            map<Group<4>>(WIDTH, [](Group<4> part) { return part.seventh_power(); });
        } else if (hash != Hash::Rpx || sbox == Sbox::Inverse) {
            if (wanted > 0) unroll<4>([&](auto i) { x[i] = x[4 + i]; });
            map<Group<ROOTS_AT_ONCE>>(wanted < 0 ? WIDTH : 4,
                                      [](Group<ROOTS_AT_ONCE> part) { return part.seventh_root(); });
            if (wanted >= 0) unroll<8>([&](auto i) { x[i] = x[8 + i % 4]; });
        } else if (sbox == Sbox::Cubic) {
            map<Cubic>(WIDTH, [](Cubic part) { return part.seventh_power(); });
        }
    }

    // Applies the permutation. RPO ends with the costly inverse S-box, and a sponge reads only four of its results: the
    // digest if it has no more input, and otherwise the capacity. `final_wanted` is the index of the first of those
    // four, or negative if all twelve are needed.
    template <bool Scratchpad>
    INLINE void permute(const Table& table, u32 steps, int final_wanted) {
#pragma unroll 1
        for (u32 step = 0; step < steps; step++) {
            const Sbox sbox = sbox_of(step);
            const int wanted = hash == Hash::Rpo && step + 1 == steps ? final_wanted : -1;
            if constexpr (!MIDEN) substitute(sbox, wanted);
            if (hash == Hash::Rpx && sbox == Sbox::Cubic) {
                unroll<WIDTH>([&](auto i) { x[i] = add_words(x[i], table.constants[step][i]); });
            } else {
                mix<Scratchpad>(table, table.constants[step]);
            }
            if constexpr (MIDEN) substitute(sbox, wanted);

            const u32 round = round_ended_by(step);
            unroll<WIDTH>([&](auto i) {
                if (round != 0 && (wanted < 0 || u32(i - wanted) < 4)) STAGE_NUMBERED("round", round, i, x[i]);
            });
        }
    }

private:
    // The circulant product by its definition, in 144 multiply-adds, with the matrix entries read from `table`.
    INLINE static Column by_rows(const Column& in, const Table& table) {
        Column out = {};
        unroll<WIDTH>([&](auto k) {
            const int entry = table.circulant[k];
            unroll<WIDTH>([&](auto i) {
                asm("mad.lo.s32 %0, %1, %2, %0;  // @no-wrap"
                    : "+r"(out.x[i]) : "r"(in.x[(i + k) % WIDTH]), "r"(entry));
            });
        });
        return out;
    }
};
