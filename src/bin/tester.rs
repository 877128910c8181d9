//! The `tester` command.

fn main() -> std::process::ExitCode {
    goldilocks_ptx::cli::tester()
}
