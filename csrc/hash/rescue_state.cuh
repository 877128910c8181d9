// The permutation with the whole state in one thread's registers.
//
// The long layers are loops over a few elements at a time, so that the code fits the instruction cache. Registers cannot
// be indexed, so each turn works on the front of the state and moves that to the back.
#pragma once

#include "rescue.cuh"

// The elements that go through the inverse S-box side by side.
constexpr int ROOTS = 2;

struct State {
    u64 x[WIDTH];

    // Drops the first N elements, and puts `back` behind the rest.
    template <int N>
    INLINE void shift_in(const u64 (&back)[N]) {
        unroll<WIDTH>([&](auto i) { x[i] = i + N < WIDTH ? x[(i + N) % WIDTH] : back[(i + N) % WIDTH % N]; });
    }

    template <typename Part>
    INLINE Part front() const {
        Part part;
        unroll<sizeof(Part) / 8>([&](auto i) { part.x[i] = x[i]; });
        return part;
    }

    template <typename Part, typename F>
    INLINE void map(u32 elements, F f) {
#pragma unroll 1
        for (u32 done = 0; done < elements; done += sizeof(Part) / 8) shift_in(f(front<Part>()).x);
    }

    // The matrix, with the entries of the circulant one in the instructions or, if Staged, read from the table.
    template <bool Staged>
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
            unroll<3>([&](auto k) { parts[k] = Staged ? by_rows(parts[k], table) : circulant(parts[k]); });
            unroll<WIDTH>([&](auto i) { x[i] = join(parts[0].x[i], parts[1].x[i], parts[2].x[i], constants[i]); });
        }
    }

    // The S-box. If `four` is not negative, only the four elements from there on are wanted. They are then left both
    // in the capacity and in the digest.
    INLINE void substitute(Sbox sbox, int four) {
        if (sbox == Sbox::Forward) {
            map<Group<4>>(WIDTH, [](Group<4> part) { return part.seventh_power(); });
        } else if (hash != Hash::Rpx || sbox == Sbox::Inverse) {
            if (four > 0) unroll<4>([&](auto i) { x[i] = x[4 + i]; });
            map<Group<ROOTS>>(four < 0 ? WIDTH : 4, [](Group<ROOTS> part) { return part.seventh_root(); });
            if (four >= 0) unroll<8>([&](auto i) { x[i] = x[8 + i % 4]; });
        } else if (sbox == Sbox::Cubic) {
            map<Cubic>(WIDTH, [](Cubic part) { return part.seventh_power(); });
        }
    }

    // RPO ends with the inverse S-box, and a sponge reads four lanes of that: the digest, or else the capacity.
    // `wanted` is where those start, or negative for all.
    template <bool Staged>
    INLINE void permute(const Table& table, u32 steps, int wanted) {
#pragma unroll 1
        for (u32 step = 0; step < steps; step++) {
            const Sbox sbox = sbox_of(step);
            const int four = hash == Hash::Rpo && step + 1 == steps ? wanted : -1;
            if constexpr (!MIDEN) substitute(sbox, four);
            if (hash == Hash::Rpx && sbox == Sbox::Cubic) {
                unroll<WIDTH>([&](auto i) { x[i] = add_words(x[i], table.constants[step][i]); });
            } else {
                mix<Staged>(table, table.constants[step]);
            }
            if constexpr (MIDEN) substitute(sbox, four);

            const u32 round = round_ended_by(step);
            unroll<WIDTH>([&](auto i) {
                if (round != 0 && (four < 0 || u32(i - four) < 4)) STAGE_NUMBERED("round", round, i, x[i]);
            });
        }
    }

private:
    INLINE static Column by_rows(const Column& in, const Table& table) {
        Column out = {};
        unroll<WIDTH>([&](auto k) {
            const int entry = table.circulant[k];
            unroll<WIDTH>([&](auto i) {
                asm("mad.lo.s32 %0, %1, %2, %0;  // @no-wrap" : "+r"(out.x[i]) : "r"(in.x[(i + k) % WIDTH]), "r"(entry));
            });
        });
        return out;
    }
};
