use std::env;

fn main() {
    // Profiles and machines are embedded by folder, so a new file there must trigger a rebuild.
    println!("cargo::rerun-if-changed=config");

    // Only for speed and size: without it, the code in use is scattered over the whole binary.
    println!("cargo::rerun-if-changed=src/code_order.ld");
    if env::var("PROFILE").is_ok_and(|profile| profile == "release") {
        let root = env::var("CARGO_MANIFEST_DIR").expect("cargo sets it");
        println!("cargo::rustc-link-arg-bins=-T{root}/src/code_order.ld");
    }
}
