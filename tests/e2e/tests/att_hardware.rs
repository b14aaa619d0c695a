//! Captures from real GPUs through the command: imported, and replayed by the stand-in SDK.
//!
//! `ROCPROF_RS_ATT_CORPUS` names their folder. The plugin's own suite checks the decoded values.

#[path = "att/stand_in.rs"]
mod stand_in;

use std::path::PathBuf;

use e2e::Scratch;
use serde_json::Value;

/// Folder, and the number of instructions in it.
const CAPTURES: [(&str, u64); 4] = [
    ("gfx950_r_2_8_16_4_4_16_4_42d0aa", 2748),
    ("gfx1100_r_2_8_16_4_4_16_4_688d77_markers", 5548),
    ("gfx1151_r_2_8_16_4_4_16_4_6baac8", 5556),
    ("gfx1201_custom_lds_sync_2f91c9", 56),
];

#[test]
fn collecting_a_capture_gives_what_importing_it_gives() {
    let corpus = PathBuf::from(
        std::env::var_os("ROCPROF_RS_ATT_CORPUS").expect("ROCPROF_RS_ATT_CORPUS must name the captures"),
    );
    for (name, instructions) in CAPTURES {
        let (scratch, folder) = (Scratch::new(), corpus.join(name));
        std::os::unix::fs::symlink(&folder, scratch.path("raw")).unwrap();
        let manifest: Value = serde_json::from_str(&scratch.read("raw/manifest.json")).unwrap();
        let file = |entry: &Value| format!("raw/{}", entry["file"].as_str().unwrap());
        let object = &manifest["code_objects"][0];
        let streams: Vec<_> = manifest["streams"].as_array().unwrap().iter().map(file).collect();
        let script = format!(
            "load {} {} {} kernel 1 k launch 1 {}",
            object["id"],
            object["load_address"],
            file(object),
            streams.join(",")
        );
        stand_in::run(&scratch, &["--att-shader-engine-mask", "0xffffffff"], &script).succeeds();
        scratch.rocprof(["import", "att", "raw", "-d", "imported"]).succeeds();

        let collected = scratch.read("out/stats_ui_output_agent_9_dispatch_1.csv");
        assert_eq!(collected, scratch.read("imported/stats_ui_output_agent_1_dispatch_1.csv"), "{name}");
        let rows = csv::Reader::from_reader(collected.as_bytes()).into_records();
        assert_eq!(
            rows.map(|row| row.unwrap()[3].parse::<u64>().unwrap()).sum::<u64>(),
            instructions,
            "{name}"
        );

        let [waves, errors] = scratch.trace("imported").counts([
            &format!(
                "select count(*) from slice where depth = 0 and name = {}",
                manifest["kernel"].to_string().replace('"', "'")
            ),
            "select count(*) from stats where severity = 'error' and value > 0",
        ]);
        assert_eq!((waves, errors), (if instructions == 56 { 2 } else { 4 }, 0), "{name}");
    }
}
