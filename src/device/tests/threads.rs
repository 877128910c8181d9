//! Eight threads share one device, its plans and a queue.

use super::{SCALE, chain, launch_scale, raw_free, root_of, scaled, words};
use crate::{Commit, Device, Hash, Hasher, Layout, Lde, Ntt};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

const THREADS: u64 = 8;

/// Runs `rounds` rounds, in each of which the threads do `operations` random operations between them. The results are
/// compared with the CPU's. After the first round the free memory may fall by at most `slack` bytes.
fn check_threads(device: &Device, log_rows: u32, rounds: u64, operations: u64, slack: u64) {
    let (trace, cpu) = (words(3 << log_rows), Device::cpu());
    let (ntt, lde) = (Ntt::new(log_rows).batch(3), Lde::new(log_rows, 3, 2));
    let commit = Commit::new(log_rows, 3, 2).hash(Hash::Rpx);
    let (mut transformed, mut extended, root) = (trace.clone(), vec![0; 2 * trace.len()], root_of(&trace));
    ntt.plan(&cpu).unwrap().run(&mut transformed).and(lde.plan(&cpu).unwrap().run(&trace, &mut extended)).unwrap();
    let digests = Hasher::new(&cpu, Hash::Rpx).unwrap().hash_rows(&trace, 3).unwrap();

    let (plans, hasher) =
        ((ntt.plan(device).unwrap(), lde.plan(device).unwrap()), Hasher::new(device, Hash::Rpx).unwrap());
    let (shared_queue, shared_trace) = (device.queue().unwrap(), device.upload(&trace).unwrap());
    let operate = |rng: &mut Xoshiro256PlusPlus| {
        let queues = [device.queue()?, shared_queue.clone()];
        let (queue, other) = (&queues[rng.random_range(0..2)], &queues[rng.random_range(0..2)]);
        let mut buffer = device.allocate(trace.len())?;
        match rng.random_range(0..9) {
            0 => {
                let mut data = trace.clone();
                plans.0.run(&mut data).map(|_| data == transformed)
            }
            1 => {
                queue.copy(&mut buffer, &shared_trace).and_then(|()| plans.0.enqueue(other, &mut buffer))?;
                Ok(buffer.to_vec()? == transformed)
            }
            2 => {
                let (mut output, mut pinned) = (device.allocate(extended.len())?, device.pinned(extended.len())?);
                plans.1.enqueue(queue, &shared_trace, &mut output).and_then(|()| other.copy(&mut pinned, &output))?;
                drop(output);
                Ok(pinned.words()? == extended)
            }
            // Nobody waits for this, and the buffer goes back to the pool while it runs.
            3 => queue.zero(&mut buffer).and_then(|()| plans.0.enqueue(other, &mut buffer)).map(|()| true),
            4 => Ok(hasher.hash_rows(&trace, 3)? == digests),
            5 => Ok(chain(&queues, &trace, Layout::RowMajor)? == root),
            6 => Ok(commit.run(std::slice::from_ref(device), &trace)?.open(&[3])?.rows[0] == extended[9..12]),
            7 => Ok(commit.keep_lde().enqueue(queue, &shared_trace)?.wait()?.root() == root),
            _ => {
                launch_scale(queue, &device.kernel(SCALE, "scale")?, (&shared_trace).into(), (&mut buffer).into())?;
                Ok(buffer.to_vec()? == scaled(&trace))
            }
        }
    };
    let free_after = |round: u64| {
        std::thread::scope(|scope| {
            for thread in 0..THREADS {
                let mut rng = Xoshiro256PlusPlus::seed_from_u64(round * THREADS + thread);
                scope.spawn(move || (0..operations / THREADS).for_each(|_| assert!(operate(&mut rng).unwrap())));
            }
        });
        let kept = raw_free(device);
        device.release_memory();
        [kept, raw_free(device)]
    };
    // The first round loads the kernels.
    let free = Vec::from_iter((0..rounds).map(free_after));
    println!("free bytes after each round, before and after the pools are emptied: {free:?}");
    assert!(free.iter().all(|&[_, emptied]| emptied + slack >= free[0][1]), "{free:?}");
}

#[test]
fn eight_threads_get_right_results_and_leak_nothing() {
    check_threads(&Device::emulator(), 2, 2, 64, 0);
}

#[test]
#[ignore = "needs a GPU that no other work is using"]
fn eight_threads_get_right_results_and_leak_nothing_on_a_gpu() {
    // The driver takes memory of its own, 2 MiB at a time, for the most streams and events that have existed at once.
    check_threads(&Device::cuda(0).unwrap(), 14, 8, 1000, 4 << 20);
}
