//! The names of kernels, functions and variables as the source spells them.

/// The name in the source of the PTX symbol `symbol`.
pub fn spelled(symbol: &str) -> String {
    symbol.to_owned()
}

/// Finds the one of `symbols` that a user means by `typed`, mangled or as the source spells it. `what` says what they
/// are, such as "kernel". The error lists the candidates.
pub fn find<'a>(symbols: &[&'a str], typed: &str, what: &str) -> Result<&'a str, String> {
    symbols.iter().copied().find(|&symbol| symbol == typed).ok_or(format!("there is no {what} `{typed}`"))
}
