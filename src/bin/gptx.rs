//! The `gptx` command.

fn main() -> std::process::ExitCode {
    goldilocks_ptx::cli::gptx()
}
