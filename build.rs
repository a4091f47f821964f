fn main() {
    const LAYOUT: &str = "src/bin/layout.ld";
    println!("cargo::rerun-if-changed={LAYOUT}");
    let package = std::env::var("CARGO_MANIFEST_DIR").expect("cargo sets it");
    println!("cargo::rustc-link-arg-bin=container-executor=-T{package}/{LAYOUT}");
}
