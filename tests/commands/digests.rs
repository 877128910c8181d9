//! Checks by SHA-256 digests that every back end and kernel gives the original tester's output, byte for byte.

use crate::common::{DIGESTS, output, sha256, tester};

fn check(options: &str, digests: &[(&str, &str)]) {
    for (arguments, digest) in digests {
        let arguments = format!("{arguments} {options}");
        assert_eq!(sha256(output(&mut tester(&arguments), 0).as_bytes()), *digest, "{arguments}");
    }
}

#[test]
fn tuned_on_the_emulator() {
    check("--backend emu", &DIGESTS);
}

#[test]
fn classic_on_the_emulator() {
    check("--backend emu --kernel classic", &DIGESTS[..3]);
}

#[test]
fn both_on_the_emulated_rtx_4070_ti() {
    check("--backend emu --emu-profile rtx4070ti", &DIGESTS[..3]);
    check("--backend emu --emu-profile rtx4070ti --kernel classic", &DIGESTS[..3]);
}

#[test]
fn on_the_cpu() {
    check("--backend cpu", &DIGESTS);
}

#[test]
#[ignore = "needs a GPU"]
fn on_a_gpu() {
    for options in
        ["", "--kernel classic", "--shared-limit 99K", "--kernel classic --shared-limit 99K", "--device-ids 0"]
    {
        check(&format!("--backend cuda {options}"), &DIGESTS);
    }
}
