//! The debugger on a pseudo-terminal.
