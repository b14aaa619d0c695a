//! Where ROCm's libraries are looked for.

/// What to give the dynamic loader, best first: `ROCM_PATH`, its own search path, then `/opt/rocm`.
pub fn library_paths(names: &[&str]) -> Vec<String> {
    let chosen = std::env::var("ROCM_PATH").ok().filter(|root| !root.is_empty()).map(|root| root + "/lib/");
    let prefixes = chosen.into_iter().chain([String::new(), "/opt/rocm/lib/".to_owned()]);
    prefixes.flat_map(|prefix| names.iter().map(move |name| format!("{prefix}{name}"))).collect()
}
