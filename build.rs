fn main() {
    // Profiles and machines are embedded by folder, so a new file there must trigger a rebuild.
    println!("cargo::rerun-if-changed=config");
}
