use std::sync::Barrier;

use super::*;
use crate::chat::{Change, export};
use crate::testing::seeded;

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn a_chat_loads_back_equal_whether_it_was_saved_whole_or_change_by_change(steps in steps()) {
        let (disks, mut chat) = ([Disk::new(), Disk::new()], chat("", &["start"]));
        let [mut stepwise, mut whole] = disks.each_ref().map(Disk::store);
        stepwise.save(&chat).unwrap();
        for step in steps {
            take(&mut chat, step);
            commit(&mut stepwise, &mut chat);
        }
        // Tokens are stored when an answer ends.
        for message in chat.clone().messages() {
            chat.finish(message.id, message.answer.as_ref().and_then(|answer| answer.figures));
        }
        commit(&mut stepwise, &mut chat);
        whole.save(&chat).unwrap();
        for disk in &disks {
            prop_assert_eq!(&disk.store().get(None).unwrap(), &chat);
            prop_assert_eq!(disk.store().examine(), Ok(()));
        }
    }
}

#[test]
fn a_database_of_version_1_opens_whole() {
    let (disk, fixtures) = (Disk::new(), PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/chats"));
    std::fs::copy(fixtures.join("version-1.db"), disk.path()).unwrap();
    let (mut store, expected) = (disk.store(), export::read(&fixtures.join("version-1.json")).unwrap());
    let mut chat = store.get(None).unwrap();
    assert_eq!(import::without_ids(&chat), import::without_ids(&expected));
    assert_eq!(store.history().unwrap(), ["Who kept the light?"]);
    ask(&mut chat, "And later?");
    commit(&mut store, &mut chat);
    assert_eq!(titles(&mut store, "cafe 灯台 notes keeper later"), ["Café lighthouse"]);
}

#[test]
fn nothing_is_made_until_something_is_saved() {
    let disk = Disk::new();
    let mut store = disk.store();
    assert_eq!((store.load(None), store.history(), store.examine()), (Ok(None), Ok(vec![]), Ok(())));
    assert_eq!(store.search("a", 1).unwrap().total, 0);
    assert_says(store.delete(Id(7)), &["no chat 7"]);
    assert!(disk.files().is_empty());
}

#[cfg(unix)]
#[test]
fn the_database_and_its_side_files_are_private() {
    use std::os::unix::fs::PermissionsExt;
    for exists in [false, true] {
        let disk = Disk::new();
        if exists {
            std::fs::File::create(disk.path()).unwrap().set_permissions(PermissionsExt::from_mode(0o644)).unwrap();
        }
        let mut store = disk.store();
        store.save(&chat("", &["a"])).unwrap();
        let modes: Vec<_> =
            disk.files().iter().map(|file| file.metadata().unwrap().permissions().mode() & 0o777).collect();
        assert_eq!(modes, [0o600; 3]);
    }
}

#[test]
fn the_text_of_a_deleted_chat_is_in_no_file() {
    [15, 90].into_iter().for_each(delete_and_look);
}

fn delete_and_look(turns: usize) {
    let disk = Disk::new();
    let (mut store, mut secret, mut kept) = (disk.store(), chat("zebratitle", &["zebra"]), chat("kept", &["horse"]));
    store.save(&secret).unwrap();
    store.save(&kept).unwrap();
    store.add_to_history(secret.head().id, "zebratyped").unwrap();
    let attachments = vec![Attachment {
        pictures: Vec::new(),
        path: "zebra.txt".into(),
        text: "zebrafile ".repeat(2000),
        tokens: None,
    }];
    secret.add(Message { attachments, ..Message::new(None, String::new(), None) });
    for turn in 0..turns {
        for (chat, word) in [(&mut secret, "zebra"), (&mut kept, "horse")] {
            let id = answer(chat, "");
            chat.append(id, &(0..turn * 7 % 90).map(|n| format!("{word}{turn}x{n} ")).collect::<String>(), None);
            if turn % 5 > 0 {
                chat.finish(id, None);
            }
            commit(&mut store, chat);
        }
    }
    let has =
        |word: &[u8]| disk.files().iter().any(|file| std::fs::read(file).unwrap().windows(5).any(|at| at == word));
    assert!(has(b"zebra"));
    assert_eq!(store.delete(secret.head().id).unwrap(), secret);
    assert!(!has(b"zebra") && has(b"horse"));
    assert_eq!((store.get(None).unwrap(), store.examine()), (kept, Ok(())));
}

#[test]
fn undoing_a_deletion_puts_the_chat_and_its_typed_lines_back_in_their_places() {
    let disk = Disk::new();
    let (mut store, chats) = (disk.store(), ["a", "b", "c"].map(|title| chat(title, &["text"])));
    for chat in &chats {
        store.save(chat).unwrap();
        store.add_to_history(chat.head().id, &chat.head().title).unwrap();
    }
    let before = store.search("text", 9);
    let deleted = store.delete(chats[1].head().id).unwrap();
    assert_eq!([titles(&mut store, "text"), store.history().unwrap()], [["c", "a"], ["a", "c"]]);
    store.save(&deleted).unwrap();
    assert_eq!(store.search("text", 9), before);
    assert_eq!(store.history().unwrap(), ["a", "b", "c"]);
}

#[test]
fn any_change_but_a_rename_makes_a_chat_the_last_used_and_opening_does_not() {
    let disk = Disk::new();
    let (mut store, mut old) = (disk.store(), chat("old", &["a"]));
    store.save(&old).unwrap();
    store.save(&chat("new", &["a"])).unwrap();
    store.get(Some(old.head().id)).unwrap();
    old.rename("renamed".into());
    commit(&mut store, &mut old);
    assert_eq!(titles(&mut store, ""), ["new", "renamed"]);
    ask(&mut old, "more");
    commit(&mut store, &mut old);
    assert_eq!(store.get(None).unwrap(), old);
}

#[test]
fn a_chat_with_only_a_queue_is_kept_and_one_with_nothing_is_dropped() {
    let disk = Disk::new();
    let (mut store, mut chat) = (disk.store(), chat("t", &[]));
    chat.set_queued(vec!["still waiting".into()]);
    store.save(&chat).unwrap();
    assert_eq!(store.search("wait", 1).unwrap().chats[0].excerpt, "still waiting");
    assert_eq!(store.get(None).unwrap(), chat);
    chat.set_queued(Vec::new());
    commit(&mut store, &mut chat);
    assert_eq!(store.load(None), Ok(None));
}

#[test]
fn the_history_is_the_last_thousand_lines_without_immediate_repeats() {
    let disk = Disk::new();
    let mut store = disk.store();
    (0..2020).for_each(|n| store.add_to_history(Id(1), &format!("\0{}", n / 2)).unwrap());
    assert_eq!(store.history().unwrap(), (10..1010).map(|n| format!("\0{n}")).collect::<Vec<_>>());
}

#[test]
fn copies_that_create_the_database_and_write_to_one_chat_at_the_same_moment_lose_nothing() {
    for _ in 0..5 {
        let (disk, shared, start) = (Disk::new(), chat("", &["root"]), Barrier::new(3));
        let copy = || {
            let (mut store, mut chat) = (disk.store(), shared.clone());
            start.wait();
            store.save(&chat).unwrap();
            for _ in 0..10 {
                let id = answer(&mut chat, "a");
                commit(&mut store, &mut chat);
                chat.append(id, "b", None);
                commit(&mut store, &mut chat);
            }
            chat
        };
        let copies = std::thread::scope(|scope| [(); 3].map(|()| scope.spawn(copy)).map(|copy| copy.join().unwrap()));
        let stored = disk.store().get(None).unwrap();
        assert_eq!(stored.messages().len(), 31);
        assert!(copies.iter().flat_map(Chat::messages).all(|message| stored.get(message.id) == Some(message)));
    }
}

#[test]
fn saving_whole_adds_to_what_another_copy_has_stored() {
    let disk = Disk::new();
    let (mut store, mut ours) = (disk.store(), chat("old", &["q", "half"]));
    let (mut theirs, half) = (ours.clone(), ours.head().leaf.unwrap());
    store.save(&ours).unwrap();
    theirs.rename("theirs".into());
    ask(&mut theirs, "their question");
    commit(&mut disk.store(), &mut theirs);
    assert_eq!(store.change(ours.head().id, &[Change::Remove(half)]), Ok(true));
    ours.append(half, " and whole", None);
    store.save(&ours).unwrap();
    store.save(&theirs).unwrap();
    assert_eq!(titles(&mut store, "their question half and whole"), ["theirs"]);
    assert_eq!(store.get(None).unwrap().get(half), ours.get(half));
}

#[cfg(unix)]
#[test]
fn a_database_that_is_moved_away_takes_its_chats_along_and_gets_no_more() {
    let disk = Disk::new();
    let (mut store, moved) = (disk.store(), disk.0.path().join("moved.db"));
    store.save(&chat("before", &["a"])).unwrap();
    std::fs::rename(disk.path(), &moved).unwrap();
    store.save(&chat("after", &["a"])).unwrap();
    assert_eq!([disk.store(), Store::new(moved)].map(|mut store| titles(&mut store, "")), [["after"], ["before"]]);
}

#[test]
fn a_database_of_version_1_opens_as_it_is_and_is_brought_up_to_date_by_a_write() {
    let disk = Disk::new();
    let rows = "PRAGMA application_id = 0x73636e63; PRAGMA user_version = 1;
        INSERT INTO chats VALUES (1, 7, 0, 0, 1, 9, 'Lamps', '{}', '[]');
        INSERT INTO messages VALUES (16777217, 1, 9, NULL, 0, 1, 0, NULL, NULL, 'Is it lit?', NULL);";
    disk.connect().execute_batch(&[include_str!("../store/1.sql"), rows].concat()).unwrap();
    let (mut store, id) = (disk.store(), super::Id(9));
    let mut chat = store.get(None).unwrap();
    assert!(chat.get(id).is_some_and(|one| one.text == "Is it lit?" && one.is_left_out && !one.is_pinned));
    chat.pin(id, true);
    commit(&mut store, &mut chat);
    assert_eq!(disk.store().get(None).unwrap(), chat);
}
