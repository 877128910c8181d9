//! The `tester` command.

#[global_allocator]
static ALLOCATOR: goldilocks_ptx::cli::Allocator = goldilocks_ptx::cli::Allocator;

fn main() -> std::process::ExitCode {
    goldilocks_ptx::cli::tester()
}
