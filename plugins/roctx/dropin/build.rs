//! Gives the library the soname and symbol version of AMD's.

fn main() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/versions.map");
    println!("cargo::rerun-if-changed=versions.map");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libroctx64.so.4");
    println!("cargo::rustc-cdylib-link-arg=-Wl,--version-script={script}");
}
