//! DataFusion triples the pointers that the loader would relocate before `main`, which doubles the start-up time of
//! every command. Linked at a fixed address, the program has none.

fn main() {
    let is = |name: &str, value: &str| std::env::var(name).is_ok_and(|found| found == value);
    if cfg!(feature = "sql") && is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ENV", "gnu") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
