use proptest::prelude::*;
use tempfile::TempDir;

use super::*;

fn record(id: u32, revision: u64) -> Record {
    let (record_id, workload) = (format!("{id:x}"), format!("{id:06}"));
    Record { version: 1, record_id, revision, workload, ..Record::default() }
}

fn entry(record: Record) -> CheckpointEntry {
    CheckpointEntry { record, boot_id: String::new(), cgroups: Vec::new() }
}

fn open(state: &TempDir) -> (Ledger, Vec<CheckpointEntry>) {
    Ledger::open(state.path(), false).unwrap()
}

fn read(state: &TempDir) -> (Vec<Record>, Vec<String>) {
    let mut complaints = Vec::new();
    let listed = read::list(state.path(), |_| true, &mut |it| complaints.push(it)).unwrap();
    (listed.iter().map(|it| it.load().unwrap()).collect(), complaints)
}

#[test]
fn a_crash_between_the_record_and_the_checkpoint_duplicates_nothing() {
    let state = TempDir::new().unwrap();
    let (mut ledger, limits) = (open(&state).0, Settings::default());
    ledger.write(vec![], Some(vec![entry(record(1, 1)), entry(record(2, 1))]), &limits);
    ledger.write(vec![record(1, 2)], None, &limits);
    drop(ledger);
    assert_eq!(read(&state).0, [record(1, 2), record(2, 1)]);
    let still_running: Vec<Record> = open(&state).1.into_iter().map(|it| it.record).collect();
    assert_eq!(still_running, [record(2, 1)]);
}

#[test]
fn a_tail_torn_anywhere_costs_no_other_record() {
    let whole = line(&record(2, 1)).unwrap();
    for kept in (1..whole.len() - 1).step_by(41) {
        let state = TempDir::new().unwrap();
        let mut ledger = open(&state).0;
        let torn = line(&record(1, 1)).unwrap() + &whole[..kept];
        fs::write(ledger.folder.join("00000001.jsonl"), torn).unwrap();
        ledger.write(vec![record(3, 1)], None, &Settings::default());
        let (records, complaints) = read(&state);
        assert_eq!(records, [record(1, 1), record(3, 1)]);
        assert!(matches!(&complaints[..], [only] if only.contains("line 2, which is torn")));
    }
}

#[test]
fn retention_removes_the_oldest_files_by_size_and_by_age() {
    let state = TempDir::new().unwrap();
    let mut ledger = open(&state).0;
    let limits = Settings { retention_mib: 1.try_into().unwrap(), ..Settings::default() };
    ledger.write((0..2500).map(|id| record(id, 1)).collect(), None, &limits);
    let files = read::files(&ledger.folder).unwrap();
    let bytes: u64 = files.iter().map(|(_, path)| fs::metadata(path).unwrap().len()).sum();
    assert!((900 << 10..=1 << 20).contains(&bytes), "{bytes}");
    assert_eq!(read(&state).0.last(), Some(&record(2499, 1)));

    let long_ago = SystemTime::now() - limits.retention - Duration::from_secs(60);
    File::open(&files[0].1).unwrap().set_modified(long_ago).unwrap();
    ledger.write(vec![], Some(vec![]), &limits);
    assert_eq!(read::files(&ledger.folder).unwrap(), files[1..]);
}

#[test]
fn a_listed_record_outlasts_its_file_and_is_never_taken_for_another() {
    let state = TempDir::new().unwrap();
    let (mut ledger, limits) = (open(&state).0, Settings::default());
    let (first, second) = (ledger.folder.join("00000001.jsonl"), line(&record(2, 1)).unwrap());
    fs::write(&first, format!("{}\n\n{second}", "x".repeat(3 << 20))).unwrap();
    ledger.write(vec![], Some(vec![entry(record(1, 1))]), &limits);
    let listed = read::list(state.path(), |_| true, &mut drop).unwrap();
    let removed = state_folder::private().open(&first).unwrap();

    ledger.write(vec![], Some(vec![entry(record(3, 1))]), &limits);
    fs::remove_file(&first).unwrap();
    let loaded: Vec<Record> = listed.iter().map(|it| it.load().unwrap()).collect();
    assert_eq!(loaded, [record(1, 1), record(2, 1)]);

    let offset = removed.metadata().unwrap().len() - second.len() as u64;
    removed.write_all_at(line(&record(4, 1)).unwrap().as_bytes(), offset).unwrap();
    assert!(listed[1].load().unwrap_err().to_string().contains("changed"));
}

#[test]
fn a_ledger_has_one_writer_and_is_either_real_or_simulated() {
    let state = TempDir::new().unwrap();
    let refusal = |simulated| Ledger::open(state.path(), simulated).err().unwrap().to_string();
    let mut ledger = open(&state).0;
    ledger.write(vec![record(1, 1)], None, &Settings::default());
    assert!(refusal(false).contains("another agent"));
    drop(ledger);
    assert!(refusal(true).contains("holds real jobs"));
}

#[test]
fn an_editors_marks_are_read_and_a_newer_version_is_named() {
    let saved = format!("\u{feff}{}\r\n", line(&record(1, 1)).unwrap().trim_end());
    assert_eq!(read::parse(saved.as_bytes()), Ok(Some(record(1, 1))));
    assert!(read::parse::<Record>(br#"{"version":2}"#).unwrap_err().contains("newer"));
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn no_line_makes_a_reader_panic(
        number in "-?[0-9]{1,20}(e-?[0-9]{1,3})?",
        edits in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 0..3),
    ) {
        let text = line(&record(1, 1)).unwrap().replace("0.0", &number);
        let mut bytes = text.into_bytes();
        edits.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
        if let Ok(Some(record)) = read::parse::<Record>(&bytes) {
            record.counted_until();
            prop_assert!(record.rate("energy_joules").is_none_or(f64::is_finite));
        }
    }
}
