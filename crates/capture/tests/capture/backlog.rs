//! Each raw record and each attached file goes to one part.

use super::*;
use rocprof_rs_capture::backlog::{Backlog, Task};
use rocprof_rs_capture::write::{RawFolder, RawWriter};
use std::fs;

/// A process that has written a record, and runs until the writer is dropped.
fn process(session: &Session) -> RawWriter {
    let recorder = Recorder::new(&session.dir, Box::leak(Box::default()), Identity::default());
    let mut writer = RawWriter::new(recorder, Box::leak(Box::new(RawFolder::new(&session.raw("p")))));
    assert!(writer.write([&b"record"[..]].into_iter(), false));
    writer
}

fn attach(session: &Session, name: &str) {
    fs::create_dir_all(session.attachments("p")).unwrap();
    fs::write(session.attachments("p").join(name), name).unwrap();
}

/// Returns how many processes, and which files, a resolver would see.
fn resolve(backlog: &Backlog, task: Option<Task>) -> (usize, Vec<String>) {
    let (task, scratch) = (task.unwrap(), TempDir::new().unwrap());
    let files = fs::read_dir(backlog.attachments_of(&task.input, &scratch.path().join("files")).unwrap());
    let names = files.into_iter().flatten().map(|file| file.unwrap().file_name().into_string().unwrap());
    let names = names.collect();
    task.commit(TempDir::new().unwrap().path(), Default::default(), 0).unwrap();
    (task.input.processes.len(), names)
}

#[test]
fn attached_files_stay_with_their_records_and_are_resolved_once() {
    let output = TempDir::new().unwrap();
    let session = &Session::create(output.path(), "main", SessionInfo::default()).unwrap();
    let open = || Backlog::open(session, "p").unwrap();
    for name in ["first", "second"] {
        let running = (Control::open(&session.dir).unwrap(), process(session));
        drop(process(session));
        attach(session, name);
        assert!(open().next_part().is_none());
        assert_eq!(resolve(&open(), open().next_draft()), (2, vec![name.to_owned()]));
        drop(running);
        assert_eq!(resolve(&open(), open().next_part()), (2, vec![name.to_owned()]));
        assert!(open().next_part().is_none() && open().next_draft().is_none());
        assert!(!session.raw("p").exists());
    }
}

#[test]
fn the_loser_of_a_race_deletes_no_record_that_the_winner_lacks() {
    let output = TempDir::new().unwrap();
    let session = &Session::create(output.path(), "main", SessionInfo::default()).unwrap();
    let open = || Backlog::open(session, "p").unwrap();
    let (winner, loser) = (open(), open());
    drop(process(session));
    let task = winner.next_part();
    drop(process(session));
    assert_eq!((resolve(&winner, task).0, resolve(&loser, loser.next_part()).0), (1, 2));
    assert_eq!(open().next_part().unwrap().input.processes.len(), 1);
}
