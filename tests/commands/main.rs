//! The two commands, run as users run them. The tests are one program, because linking one for each file takes longer
//! than most of them run.

mod bench;
mod bounds;
mod check;
mod commit;
mod common;
mod cuda_c;
mod debug;
mod debug_source;
mod digests;
mod driver;
mod files;
mod floats;
mod gptx;
mod hash;
mod hopper;
mod jobs;
mod layers;
mod linker;
mod marks;
mod messages;
mod outputs;
mod plonky3;
mod prove;
mod run;
mod sweeps;
mod terminal;
mod tester;
mod tools;
mod transform;
mod unmarked;
mod walkthroughs;
