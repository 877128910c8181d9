use super::{Job, Runner, Signature, Symbol, find, unfilled_tables};
use crate::device::{Backend, Emulator, Geometry, Modules, Parameter, open_gpu};
use crate::ops::ntt::reference::direct;
use crate::ptx::{Source, parse};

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

/// The job of one thread of a kernel that has `body`, and the registers `p`, `q` and `x`.
fn job_of(declarations: &str, body: &str) -> Job {
    let text = format!(
        ".version 8.4 .target sm_80 .address_size 64 {declarations} .entry k() {{ .reg .u64 p, q, x; {body} ret; }}"
    );
    let signature = Signature::of(&Modules::default(), &Source::new("k.ptx", text), None).unwrap();
    signature.job(Geometry::linear(1, 1, 0), Vec::new())
}

fn check_reset(device: &dyn Backend) {
    let add = |name| format!("red.global.add.u64 [{name}], 1;");
    let mut job = job_of(".global .u64 given = 7, empty, filled;", &["given", "empty", "filled"].map(add).concat());
    job.setup.symbols.push(Symbol { name: "filled".into(), value: Parameter::Value(20u64.to_le_bytes().into()) });
    job.setup.saved_variables = ["given", "empty", "filled"].map(String::from).into();
    let runner = Runner::new(&job, device).unwrap();
    let other = runner.load(&job.module).unwrap();
    let values = |kernels| Vec::from_iter(runner.outputs_of(kernels).map(|bytes| bytes.unwrap()[0]));
    runner.run().and_then(|_| runner.run()).unwrap();
    device.stream().unwrap().time_each(&runner.launches_of(&other)).unwrap();
    assert_eq!([values(runner.kernels()), values(&other)], [[9, 2, 22], [8, 1, 21]]);
    runner.reset().unwrap();
    assert_eq!([values(runner.kernels()), values(&other)], [[7, 0, 20]; 2]);
}

#[test]
fn a_reset_restores_the_variables_on_the_emulator() {
    check_reset(&Emulator::new(&crate::emu::CARDS[0], u64::MAX));
}

#[test]
#[ignore = "needs a GPU"]
fn a_reset_restores_the_variables_on_a_gpu() {
    check_reset(&*open_gpu(0, u64::MAX).unwrap());
}

#[test]
fn an_unfilled_table_is_followed_through_registers_calls_and_memory() {
    let declarations = ".global .u64 table[4]; .global .u64 slot = 0; .global .u64 pointer = generic(table);
        .func get(.param .u64 a) { .reg .u64 r; ld.param.u64 r, [a]; ld.u64 r, [r]; }
        .func put(.param .u64 a) { .reg .u64 r; ld.param.u64 r, [a]; st.u64 [r], r; }";
    let call = |name| format!("mov.u64 p, table; {{ .param .u64 b; st.param.u64 [b], p; call {name}, (b); }}");
    for (body, is_unfilled) in [
        ("ld.global.u64 x, [slot];".into(), false),
        ("mov.u64 p, table; st.global.u64 [slot], p;".into(), false),
        ("mov.u64 p, table; add.u64 q, p, 8; ld.global.u64 x, [q]; st.global.u64 [slot], x;".into(), true),
        ("ld.global.u64 x, [table]; st.global.u64 [table + 8], x;".into(), false),
        ("atom.global.add.u64 x, [table], 1; ld.global.u64 x, [table];".into(), false),
        ("ld.global.u64 p, [table]; st.global.u64 [p], 1;".into(), true),
        ("ld.global.u64 p, [pointer]; ld.u64 x, [p];".into(), true),
        ("ld.global.u64 p, [pointer]; st.u64 [p], 1; ld.global.u64 x, [table];".into(), false),
        (".shared .align 8 .u64 s; cp.async.ca.shared.global [s], [table], 8;".into(), true),
        ("mov.u64 p, table; ld.global.u64 x, [p]; mov.u64 p, slot; st.global.u64 [p], x;".into(), true),
        ("mov.u64 p, slot; AGAIN: st.u64 [p], 1; mov.u64 p, table; ld.u64 x, [p]; bra AGAIN;".into(), false),
        (".reg .pred c; mov.u64 p, table; ld.u64 x, [p]; @c mov.u64 p, slot; st.u64 [p], x;".into(), false),
        (call("get"), true),
        (call("put") + &call("get"), false),
    ] {
        let job = job_of(declarations, &body);
        assert_eq!(unfilled_tables(&parse(&job.module).unwrap(), &job).len(), usize::from(is_unfilled), "{body}");
    }
}
