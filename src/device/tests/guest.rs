//! The library inside a program that has CUDA contexts, streams, memory and kernels of its own.

use super::{SCALE, chain, root_of, scaled, words};
use crate::device::Modules;
use crate::ptx::Source;
use crate::{Argument, Device, Layout, Ntt};
use cust::context::legacy::{Context, ContextFlags};
use cust::memory::{CopyDestination, DeviceBuffer};
use cust::stream::{Stream, StreamFlags};
use cust::{launch, sys};

fn current_context() -> sys::CUcontext {
    let mut context = std::ptr::null_mut();
    // SAFETY: it writes one pointer.
    assert_eq!(unsafe { sys::cuCtxGetCurrent(&mut context) }, sys::CUresult::CUDA_SUCCESS);
    context
}

fn own_context() -> Context {
    cust::init(cust::CudaFlags::empty()).unwrap();
    Context::create_and_push(ContextFlags::SCHED_AUTO, cust::device::Device::get_device(0).unwrap()).unwrap()
}

#[test]
#[ignore = "needs a GPU"]
fn the_callers_context_stays_current_on_a_gpu() {
    let trace = words(3 << 10);
    cust::init(cust::CudaFlags::empty()).unwrap();
    for has_context in [false, true] {
        let (_context, before) = (has_context.then(own_context), current_context());
        assert_eq!(before.is_null(), !has_context);
        let separate = crate::device::open_gpus(&[0, 0], u64::MAX).unwrap().remove(1);
        assert_eq!(current_context(), before);
        for device in [Device::cuda(0).unwrap(), Device::running(separate, Modules::default())] {
            assert_eq!(chain(&[device.queue().unwrap()], &trace, Layout::RowMajor).unwrap(), root_of(&trace));
            assert_eq!(current_context(), before);
            drop(device);
            assert_eq!(current_context(), before);
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn cust_and_the_library_use_each_others_memory_and_streams_on_a_gpu() {
    let (_context, x) = (own_context(), words(1 << 16));
    let mut expected = scaled(&x);
    Ntt::new(16).plan(&Device::cpu()).unwrap().run(&mut expected).unwrap();
    let linked = Modules::default().link(&Source::new("scale.ptx", SCALE)).unwrap();
    let module = cust::module::Module::from_ptx(&*linked.text, &[]).unwrap();
    let (stream, theirs) =
        (Stream::new(StreamFlags::NON_BLOCKING, None).unwrap(), DeviceBuffer::from_slice(&x).unwrap());
    // SAFETY: the context, the stream and the memory are dropped last, and the kernel stays within its two slices.
    unsafe {
        let device = Device::in_current_context().unwrap();
        let (ours, plan) = (device.upload(&x).unwrap(), Ntt::new(16).plan(&device).unwrap());
        let mut borrowed = device.borrow_memory(theirs.as_device_ptr(), x.len()).unwrap();
        let slices = [Argument::Read((&ours).into()), Argument::Write((&mut borrowed).into())];
        let our_queue = device.queue().unwrap();
        let launched = our_queue.with_cuda(slices, |stream, [from, to]| {
            let mut flags = 0;
            sys::cuStreamGetFlags(stream.as_inner(), &mut flags);
            assert_eq!(flags, StreamFlags::NON_BLOCKING.bits());
            launch!(module.scale<<<512, 128, 0, stream>>>(from, to, 1u64, 1u32 << 16))
        });
        launched.unwrap().unwrap();
        plan.enqueue(&device.queue_on(stream.as_inner()).unwrap(), &mut borrowed).unwrap();
        stream.synchronize().unwrap();
        let mut found = vec![0; x.len()];
        theirs.copy_to(&mut found).unwrap();
        assert!(found == expected);
    }
}
