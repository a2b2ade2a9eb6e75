//! The `keyberg` command.

fn main() {}
