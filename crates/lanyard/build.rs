//! Linker options that spare the program from reading most of its own file. The kernel maps a file in
//! 64 KiB pieces, so what is touched decides both start-up time and memory.

use std::env::var;
use std::error::Error;
use std::fs;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=hot-functions.txt");
    // Not every linker that people choose knows these options, and nothing but speed depends on them.
    let has_own_linker = var("RUSTC_LINKER").is_ok() || var("CARGO_ENCODED_RUSTFLAGS")?.contains("link");
    if var("PROFILE")? != "release" || var("TARGET")? != "x86_64-unknown-linux-gnu" || has_own_linker {
        return Ok(());
    }
    let script = format!("{}/hot.ld", var("OUT_DIR")?);
    fs::write(&script, hot_section(&fs::read_to_string("hot-functions.txt")?))?;
    println!("cargo::rustc-link-arg-bins=-T{script}");
    if var("HOST") == var("TARGET") && glibc_version().is_some_and(|version| version >= (2, 36)) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    Ok(())
}

/// A linker script that puts the functions of everyday use side by side. The fence's helpers are
/// processes of their own, which the profiles do not follow.
fn hot_section(names: &str) -> String {
    let names = names.lines().chain(["_ZN13lanyard_fence"]);
    let inputs: String = names.map(|name| format!("*(.text.{name}* .text.unlikely.{name}*)\n")).collect();
    format!("SECTIONS {{ .text.hot : {{\n{inputs}}} }} INSERT BEFORE .text;\n")
}

fn glibc_version() -> Option<(u32, u32)> {
    let output = String::from_utf8(Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout).ok()?;
    let mut numbers = output.trim().strip_prefix("glibc ")?.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}
