//! Looks into the captures that a test has made.

use crate::Scratch;
use serde_json::Value;
use std::fs;
use std::path::PathBuf;

impl Scratch {
    /// The folder of the only session in an output directory.
    pub fn session(&self, directory: &str) -> PathBuf {
        let entries = fs::read_dir(self.path(directory).join("capture")).expect("a capture").flatten();
        entries.map(|entry| entry.path()).find(|path| path.is_dir()).expect("a session")
    }

    /// The bytes of a capture, with each file and folder in whole blocks.
    pub fn capture_size(&self, directory: &str) -> u64 {
        let entries = walkdir::WalkDir::new(self.path(directory).join("capture")).into_iter().flatten();
        entries.map(|entry| entry.metadata().expect("a file").len().next_multiple_of(4096)).sum()
    }

    /// Makes that session one that is seen over a shared file system.
    pub fn pretend_another_machine_recorded(&self, directory: &str) {
        let file = self.session(directory).join("session.json");
        let mut session: Value = serde_json::from_str(&self.read(&file)).expect("JSON");
        session["machine"]["host"] = "another".into();
        session["machine"]["clock_id"] = 7.into();
        self.write(file, session.to_string());
    }

    /// Lays a copy of the folder `from` over `to`. Files may vanish meanwhile, if a program records into it.
    pub fn copy_over(&self, from: &str, to: &str) {
        self.command("cp").args(["-rT", from, to]).run();
    }
}
