use crate::*;
use std::fs;
use std::path::PathBuf;

fn busy() -> TempDir {
    capture(|process, thread| {
        let (queue, name, mut deliverer) =
            (process.queue(0x300, 0, 1), process.name("kernel"), process.thread());
        thread.range("outer", |thread| {
            for id in 0..5000 {
                thread.emit(thread.range, Record { id, ..event(Shape::START) });
                let origin = thread.range("step", |thread| thread.launch(1, &[Field::new(Key::GRID_X, id)]));
                deliverer.kernel(queue, name, origin, now(), 5);
                thread.emit(thread.range, Record { id, ..event(Shape::STOP) });
            }
        });
    })
}

/// The files that hold records, the largest last.
fn files(output: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(output.join("capture/main")).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        entries.filter(|path| path.extension().is_some_and(|suffix| suffix != "json")).collect();
    files.sort_by_key(|path| path.metadata().unwrap().len());
    files
}

#[test]
fn a_damaged_chunk_costs_only_its_own_events() {
    let output = capture(|_, thread| thread.range("outer", fill_chunks));
    let file = files(output.path()).pop().unwrap();
    let mut bytes = fs::read(&file).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(&file, bytes).unwrap();
    let view = open(&output);
    let all = events(&view);
    assert!((MANY / 2..MANY).contains(&all.len()) && only(&all, "outer").is_unfinished);
    assert_eq!(view.facts().damage.len(), 1);
}

/// A ring has no checksum, so there the view itself meets the damage.
#[test]
fn no_damage_breaks_the_views_promises() {
    let output = TempDir::new().unwrap();
    let run = Run::new(output.path());
    let process = run.program(100);
    let (queue, name, mut thread) = (process.queue(0x300, 0, 1), process.name("kernel"), process.thread());
    for id in 0..20 {
        thread.emit(thread.range, named("request", Record { id, ..event(Shape::START) }));
        let origin = thread.range("step", |thread| thread.launch(2, &[Field::new(Key::NAME, "renamed")]));
        thread.kernel(queue, name, origin, now(), 5);
        thread.emit(thread.range, Record { id, ..event(Shape::STOP) });
    }
    run.exit();

    let mut seed = 1u64;
    let mut random = move || {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) as usize
    };
    for file in files(output.path()) {
        let intact = fs::read(&file).unwrap();
        let used: Vec<_> = (0..intact.len()).filter(|&at| intact[at / 8 * 8..][..8] != [0; 8]).collect();
        for _ in 0..300 {
            let mut bytes = intact.clone();
            (0..3).for_each(|_| bytes[used[random() % used.len()]] = [0, 255, random() as u8][random() % 3]);
            fs::write(&file, bytes).unwrap();
            events(&open(&output));
        }
        fs::write(&file, intact).unwrap();
    }
}

#[test]
fn events_outlive_their_definitions() {
    let output = busy();
    fs::remove_file(&files(output.path())[0]).unwrap();
    let view = open(&output);
    assert_eq!(all_named(&events(&view), "step").len(), 5000);
    assert!(!view.facts().damage.is_empty());
}
