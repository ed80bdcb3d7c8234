fn main() {
    // The migrations are embedded by a macro, so Cargo does not detect changes to them.
    println!("cargo::rerun-if-changed=migrations");
}
