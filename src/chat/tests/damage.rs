use super::*;
use crate::testing::seeded;

fn filled() -> Disk {
    let disk = Disk::new();
    disk.store().save(&chat("title", &["question", "answer", "more"])).unwrap();
    disk
}

#[track_caller]
fn assert_refused(disk: &Disk, says: &[&str]) {
    let (before, mut store) = (disk.bytes(), disk.store());
    assert_says(disk.store().examine(), says);
    assert_says(store.save(&chat("", &["new"])), &[says, &[disk.path().to_str().unwrap()]].concat());
    assert!(store.refusal().is_some());
    drop(store);
    assert!(disk.bytes() == before);
}

#[test]
fn a_newer_database_and_another_programs_are_left_alone() {
    let (newer, foreign) = (filled(), Disk::new());
    newer.connect().execute_batch("PRAGMA user_version = 4").unwrap();
    assert_refused(&newer, &["version 4", "Update sconce"]);
    foreign.connect().execute_batch("CREATE TABLE chats (x)").unwrap();
    assert_refused(&foreign, &["another program's", "Move it"]);
    assert_eq!((newer.files().len(), foreign.files().len()), (1, 1));
}

#[test]
fn a_file_that_is_no_database_is_left_alone() {
    for length in [1, 100, 9000] {
        let disk = Disk::new();
        std::fs::write(disk.path(), "x".repeat(length)).unwrap();
        assert_refused(&disk, &["not a database", "Move it"]);
    }
}

#[test]
fn a_database_that_is_cut_short_or_has_any_page_overwritten_is_left_alone() {
    let disk = filled();
    let whole = disk.bytes();
    std::fs::write(disk.path(), &whole[..whole.len() / 2]).unwrap();
    assert_refused(&disk, &["damaged", "Move it"]);
    for page in 1..whole.len() / 4096 {
        let mut bytes = whole.clone();
        bytes[page * 4096..][..4096].fill(0xee);
        std::fs::write(disk.path(), bytes).unwrap();
        assert_refused(&disk, &["damaged"]);
    }
}

#[test]
fn once_damage_is_seen_not_even_the_log_is_copied_into_the_file() {
    let disk = filled();
    let mut store = disk.store();
    store.add_to_history(Id(1), "line").unwrap();
    disk.connect().execute_batch("DROP TABLE attachments").unwrap();
    let before = disk.bytes();
    assert_says(store.load(None), &["damaged"]);
    assert_says(store.add_to_history(Id(1), "another"), &["damaged"]);
    assert_eq!(store.history().unwrap(), ["line"]);
    drop(store);
    assert!(disk.bytes() == before);
}

#[test]
fn a_newer_sconce_that_starts_later_stops_this_one_writing() {
    let disk = filled();
    let mut store = disk.store();
    store.add_to_history(Id(1), "line").unwrap();
    disk.connect().execute_batch("PRAGMA user_version = 4").unwrap();
    assert_says(store.add_to_history(Id(1), "another"), &["newer"]);
}

#[test]
fn a_full_disk_and_a_read_only_one_are_named_and_can_pass() {
    let disk = filled();
    let (mut store, large) = (disk.store(), chat("large", &[&"x".repeat(100_000)]));
    store.add_to_history(Id(1), "line").unwrap();
    store.execute("PRAGMA max_page_count = 1");
    assert_says(store.save(&large), &["chats.db", "the disk is full"]);
    store.execute("PRAGMA max_page_count = 100000; PRAGMA query_only = ON");
    assert_says(store.save(&large), &["chats.db", "cannot be written to", "permissions"]);
    assert_eq!(titles(&mut store, ""), ["title"]);
    store.execute("PRAGMA query_only = OFF");
    store.save(&large).unwrap();
    assert_says(Store::new(disk.path().join("chats.db")).save(&large), &["cannot be written to", "SCONCE_HOME"]);
}

#[cfg(unix)]
#[test]
fn chats_can_be_read_where_no_side_file_can_be_made() {
    let disk = filled();
    std::os::unix::fs::symlink("nowhere/log", disk.0.path().join("chats.db-wal")).unwrap();
    assert_says(disk.store().add_to_history(Id(1), "line"), &["cannot be written to"]);
    assert_eq!(titles(&mut disk.store(), "question"), ["title"]);
}

#[test]
fn odd_values_cost_only_themselves() {
    let disk = filled();
    let odd = "UPDATE chats SET tuning = '{\"top_p\":9}', queued = '[', created = 9e18, used = -9e18, leaf = 5,
                   turn = 9223372036854775807, title = CAST(x'61ff' AS TEXT);
               UPDATE messages SET parent = id, author = 'x', figures = '7', odds = x'00ffff030000000000'";
    disk.connect().execute_batch(odd).unwrap();
    let mut store = disk.store();
    let mut chat = store.get(None).unwrap();
    assert_eq!((chat.branch().len(), &chat.head().tuning), (3, &Tuning::default()));
    assert_eq!(chat.branch().last().unwrap().answer, Some(Answer::default()));
    ask(&mut chat, "again");
    commit(&mut store, &mut chat);
    assert_eq!(titles(&mut store, "again"), ["a\u{fffd}"]);
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn no_changed_bytes_cause_a_panic(changes in prop::collection::vec((0..99usize, 3900..4096usize, any::<u8>()), 1..20)) {
        let disk = filled();
        let mut bytes = disk.bytes();
        let length = bytes.len();
        changes.into_iter().for_each(|(page, at, byte)| bytes[(page * 4096 + at) % length] = byte);
        std::fs::write(disk.path(), bytes).unwrap();
        let mut store = disk.store();
        let _ = (store.search("question a", 9), store.history(), store.save(&chat("", &["new"])));
        let _ = store.get(None).and_then(|chat| store.delete(chat.head().id));
    }
}
