// The fused pass kernel, for sm_90. It does the passes of large transforms faster than the general kernel in
// ntt_pass.cu, but only those of one shape: a tile of 4096 elements, whose last digit has five bits.
//
//     step SCALE, if there is one    multiplies the words in shared memory by a table
//     step HEAD, if there is one     NTT-4s and a multiplication, on the words in shared memory
//     step FIRST                     NTTs of 2 to 32 points, whose limbs are exchanged without being normalized
//     step SECOND                    twiddle factors in the Gaussian form, an NTT-32, and the stores
//
// The last two steps are fused as in the tuned NTT-1024. Four warps of workers do all this. While they finish one tile,
// a fetcher thread has the copy engine bring the next tile and its factors into shared memory.

#define MARKED !MOVES_ONLY
#include "fetcher.cuh"
#include "gauss32.cuh"
#include "ntt_step.cuh"

INLINE void sync_workers() { asm volatile("bar.sync 1, %0;" ::"n"(WORKERS) : "memory"); }

// Does step SCALE or HEAD in place. Word 8 j + s of the thread is at `at` + j * Stride + s * 1024, and the NTT-4s run
// over j. This is a loop so that the kernel stays near the size of the instruction cache.
template <u32 Step, u32 Stride>
INLINE void step_in_place(u32 at, u32 row, u32 number) {
#pragma unroll 1
    for (u32 first = 0; first < 8; first += 2) {
        u64 word[8];
        const auto index = [&](int i) { return 8 * (i / 2) + first + i % 2; };
        const auto place = [&](int i) -> volatile u64& {
            return in_shared<u64>(at + i / 2 * Stride + (first + i % 2) * 1024);
        };
        unroll<8>([&](auto i) {
            word[i] = place(i);
            STAGE_NUMBERED_AS("load", "u64", number, index(i), word[i]);
        });
        if constexpr (Step == HEAD && !MOVES_ONLY) {
            unroll<2>([&](auto s) {
                Limbs x[4] = {lifted(split(word[s])), split(word[s + 2]), split(word[s + 4]), split(word[s + 6])};
                ntt4(x[0], x[1], x[2], x[3]);
                unroll<4>([&](auto k) { word[2 * k + s] = finished(x[k], number, index(2 * k + s)); });
            });
        }
        if constexpr (!MOVES_ONLY) {
            unroll<4>([&](auto j) {
                const auto factors = in_shared<ulonglong2>(row + 8 * index(2 * j));
                word[2 * j] = multiplied(word[2 * j], factors.x, number, index(2 * j));
                word[2 * j + 1] = multiplied(word[2 * j + 1], factors.y, number, index(2 * j + 1));
            });
        }
        unroll<8>([&](auto i) { place(i) = word[i]; });
    }
}

// Does step FIRST. Its NTTs do not fill the registers, so each thread has one for each value s of the top bits of the
// next digit. In the exchange that digit selects the row, and output k is k limbs further along it.
template <int LogRadix>
INLINE void first_step(const Worker& worker, u32 number) {
    const u32 read = worker.read_words, write = worker.write_limbs;
    u64 word[32];
    unroll<32>([&](auto j) {
        word[j] = in_shared<volatile u64>(read + 8 * WORKERS * j);
        STAGE_NUMBERED_AS("load", "u64", number, j, word[j]);
    });
    const auto put = [&](int index, Limbs value) {
        if (LogRadix == 5 && index == 0 && !MOVES_ONLY) value = centred(value);
        STAGE_NUMBERED_LIMBS("ntt", number, index, value);
        const int k = index >> (5 - LogRadix), s = index % (32 >> LogRadix);
        in_shared<int4>(write + 16 * (k + (LIMBS_ROW * s << LogRadix))) = {value.x0, value.x1, value.x2, value.x3};
    };
    if constexpr (MOVES_ONLY) {
        sync_workers();
        // Each word is sent twice, so that the exchange moves 16 bytes per element as it does for limbs.
        unroll<32>([&](auto j) { put(j, {int(word[j]), int(word[j] >> 32), int(word[j]), int(word[j] >> 32)}); });
    } else {
        butterflies<LogRadix, false>(word, [] { sync_workers(); }, put);
    }
}

// Does step SECOND. It arrives at `empty` as soon as it has read all that it needs from shared memory.
INLINE void second_step(const FusedPass& pass, const Worker& worker, const Fetched& item, const Barrier& empty,
                        const char* tables) {
    const u32 number = pass.number + 1, is_stored = item.is_stored;
    const auto limbs = [&, read = worker.read_limbs](int j) {
        const int4 x = in_shared<int4>(read + 16 * LIMBS_ROW * j);
        return Limbs{x.x, x.y, x.z, x.w};
    };
    Gauss y[32];
    if constexpr (MOVES_ONLY) {
        unroll<32>([&](auto j) { y[j].re = u32(limbs(j).x0 & limbs(j).x2) | u64(limbs(j).x1 & limbs(j).x3) << 32; });
    } else {
        ntt4s_of_products(y, [&, row = worker.rows[FIRST]](int j, Gauss addend) {
            const Gauss result = twiddle(limbs(j), in_shared<Twiddle>(row + 16 * j), addend);
            STAGE_NUMBERED_GAUSS("product", number, j, result);
            return result;
        });
    }
    const u64 at = item.destination + worker.offset, policy = cache_policy(pass.is_last_use[DESTINATION]);
    const u32 row = item.last_factors + worker.rows[SECOND];
    empty.arrive();

    if constexpr (MOVES_ONLY) {
        unroll<32>([&](auto i) { store_if(is_stored, at + pass.offsets[i], y[i / 8 + i % 8 * 4].re, policy); });
        return;
    }
    const auto mark = [&](int index, Limbs shifted) { STAGE_NUMBERED_LIMBS("shift", number, index, shifted); };
    for_each_ntt8(y, mark, [&](u32 group, Limbs (&x)[8]) {
        u64 word[8];
        x[0] = lifted(x[0]);
        ntt8(x, [&](auto k, Limbs value) { word[k] = finished(value, number, group + 4 * k); });
        if (pass.table_bytes[SECOND] != 0) {
            const u64* const factors = reinterpret_cast<const u64*>(tables + row) + group;
            unroll<8>([&](auto k) { word[k] = multiplied(word[k], __ldg(factors + 4 * k), number, group + 4 * k); });
        }
        unroll<8>([&](auto k) { store_if(is_stored, at + pass.offsets[8 * group + k], word[k], policy); });
    });
}

// What a worker does: every item that the fetcher hands it.
INLINE void do_items(Shared& shared, const Work& work, const char* tables) {
    const u32 thread = threadIdx.x;
    for (u32 pass = 0; pass < work.pass_count; pass++) {
        const char* const record = tables + work.passes[pass].worker_records + sizeof(Worker) * thread;
        unroll<sizeof(Worker) / 16>([&](auto i) { copy_16<16 * i>(&shared.workers[pass][thread], record); });
    }
    await_copies();
    await_last_launch();

    Barrier full(&shared.full), empty(&shared.empty);
#pragma unroll 1
    for (;;) {
        full.wait();
        // The shuffle tells ptxas that all lanes have the same value.
        const u32 which = __shfl_sync(~0u, shared.item.pass, 0);
        if (which >= NO_WORK) {
            empty.arrive();
            if (which == NO_MORE_WORK) return;
            continue;
        }
        const FusedPass& pass = work.passes[which];
        const Worker& worker = shared.workers[which][thread];
        MARK_ITEM(shared.item.index);
        if (const u64 tile = shared.item.dead_tile) {
            unroll<2>([&](auto half) { discard_line(tile + 128 * (thread + WORKERS * half)); });
        }

        const bool has_head = pass.table_bytes[HEAD] != 0;
        if (pass.table_bytes[SCALE] != 0) {
            step_in_place<SCALE, 8192>(8 * thread, worker.rows[SCALE], pass.number - 1 - has_head);
            if (has_head) sync_workers();
        }
        if (has_head) {
            step_in_place<HEAD, 256>(thread / 32 * 8192 + thread % 32 * 8, worker.rows[HEAD], pass.number - 1);
            sync_workers();
        }

        if (pass.log_radix == 5) first_step<5>(worker, pass.number);
        else if (pass.log_radix == 4) first_step<4>(worker, pass.number);
        else if (pass.log_radix == 3) first_step<3>(worker, pass.number);
        else if (pass.log_radix == 2) first_step<2>(worker, pass.number);
        else first_step<1>(worker, pass.number);
        sync_workers();
        second_step(pass, worker, shared.item, empty, tables);
    }
}

// `tables` starts with the atomic work counter, which is zero before and after each kernel launch.
extern "C" __global__ void __launch_bounds__(WORKERS + 32, 2)
ntt_fused(char* input, char* output, char* scratch, char* tables, const __grid_constant__ Sources sources,
          const __grid_constant__ Work work) {
    Shared& shared = in_shared<Shared>(0);
    allow_next_launch();
    if (threadIdx.x == 0) Barrier(&shared.full).init(1), Barrier(&shared.empty).init(WORKERS);
    // Items that are not loaded are transformed too, though never stored, so their shared memory must be initialized.
#pragma unroll 1
    for (u32 at = 8 * threadIdx.x; work.is_blank && at < TILE_BYTES; at += 8 * blockDim.x) {
        in_shared<u64>(at) = at * 0x9E3779B97F4A7C15;
    }
    __syncthreads();
    if (__shfl_sync(~0u, threadIdx.x < WORKERS, 0)) return do_items(shared, work, tables);
    if (threadIdx.x != WORKERS) return;

    Fetcher fetcher(shared, work, tables);
    const u32 tickets = work.items + work.lead;
    // The counter is incremented once for each ticket, so it wraps back to zero by the end of the launch.
    for (u32 ticket = blockIdx.x; ticket < tickets;) {
#pragma unroll 1
        for (u32 number = 0; number < work.pass_count; number++) {
            const u32 index = ticket - number * work.lead, buffer = work.passes[number].buffer;
            if (index >= work.items && number == 0) fetcher.skip();
            if (index >= work.items) continue;
            char* const destination = buffer == 0 ? input : buffer == 1 ? output : scratch;
            fetcher.fetch(number, index, sources.maps[number], destination, scratch);
        }
        ticket = gridDim.x + atomicInc(reinterpret_cast<u32*>(tables), tickets - 1);
    }
    fetcher.finish();
}

// build/nvcc.rs compiles this file once for each of these modules.
// module: ntt-fused -arch=sm_90 -DMOVES_ONLY=false
// module: ntt-fused-data-only -arch=sm_90 -DMOVES_ONLY=true
