use super::{Runner, find};
use crate::device::{Backend, Emulator, Modules, open_gpu};
use crate::ops::ntt::reference::direct;

fn check_ntt32(device: &dyn Backend) {
    let kernel = find("ntt32").unwrap();
    let input = kernel.input(100, 3);
    let job = kernel.job(Modules::default().get("ntt32").unwrap(), device.limits(), &input);
    let runner = Runner::new(&job, device).unwrap();
    runner.run().unwrap();
    let output = runner.first_output().unwrap();
    assert!(output == input.chunks(32).flat_map(|x| direct(x, 64)).collect::<Vec<_>>());
}

#[test]
fn ntt32_gives_the_reference_on_the_emulator() {
    check_ntt32(&Emulator::new(&crate::emu::CARDS[0], u64::MAX));
}

#[test]
#[ignore = "needs a GPU"]
fn ntt32_gives_the_reference_on_a_gpu() {
    check_ntt32(&*open_gpu(0, u64::MAX).unwrap());
}
