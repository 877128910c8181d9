//! Any text must give a result or an error, from the parser, the linker, the decoder and a short run.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| goldilocks_ptx::cli::try_ptx(text));
