use super::*;
use crate::testing::seeded;

/// What is marked in the excerpt, if the text is found.
fn marked(text: &str, query: &str) -> Option<Vec<String>> {
    let disk = Disk::new();
    let mut store = disk.store();
    store.save(&chat("", &[text])).unwrap();
    let found = store.search(query, 1).unwrap().chats.pop()?;
    Some(found.marks.into_iter().map(|mark| found.excerpt[mark].into()).collect())
}

#[test]
fn letter_case_and_accents_are_ignored_and_the_last_word_is_a_prefix() {
    for (text, query, marks) in [
        ("The CAFÉ opens", "cafe o", &["CAFÉ", "opens"][..]),
        ("cafe\u{301} Straße Łódź", "CAFÉ strasse lodz", &["cafe\u{301}", "Straße", "Łódź"]),
        ("Tiếng Việt, ΟΔΌΣ, Ёлка", "viet οδος елк", &["Việt", "ΟΔΌΣ", "Ёлка"]),
        ("call snake_case()\0now", "now snake_c", &["call", "snake", "case", "now"]),
    ] {
        assert_eq!(marked(text, query).unwrap(), marks, "{query}");
    }
    assert_eq!([marked("cafe opens", "caf opens"), marked("cafe opens", "pens")], [None, None]);
}

#[test]
fn any_part_of_a_run_without_spaces_is_found() {
    let text = "我用Rust写了東京都の灯台。등대에서 ประภาคาร";
    for query in ["我", "台", "灯台", "京都の", "写了東京都の灯", "Rust", "등대", "ภาค"] {
        assert_eq!(marked(text, query).unwrap(), [query]);
    }
    assert_eq!([marked(text, "京東"), marked("東京と京都", "東京都")], [None, None]);
}

#[test]
fn what_is_typed_is_never_syntax() {
    assert_eq!([marked("a", "a OR b"), marked("a", "a NOT b"), marked("ab c", "a* c")], [None, None, None]);
    assert_eq!(marked("terms near x", "terms: NEAR(\"x -^").unwrap(), ["terms", "near", "x"]);
    assert_eq!(marked("a", "\"*("), Some(vec![]));
}

#[test]
fn words_may_lie_in_the_title_any_branch_and_the_names_of_attachments() {
    let disk = Disk::new();
    let (mut store, mut chat) = (disk.store(), chat("beacon", &["question", "<think>musing</think>abandoned reply"]));
    let abandoned = chat.head().leaf;
    let attachments =
        vec![Attachment { pictures: Vec::new(), path: "src/lamp.rs".into(), text: "contents".into(), tokens: None }];
    chat.add(Message { attachments, ..Message::new(None, "reply again".into(), None) });
    store.save(&chat).unwrap();
    let found = store.search("beacon abandoned reply musing lamp", 9).unwrap().chats.remove(0);
    assert_eq!((found.message, found.messages, found.model.as_deref()), (abandoned, 3, Some("tiny")));
    assert_eq!(store.search("beacon", 9).unwrap().chats[0].message, None);
    chat.rename("torch".into());
    commit(&mut store, &mut chat);
    assert_eq!(["torch", "beacon", "contents", "think"].map(|query| titles(&mut store, query).len()), [1, 0, 0, 0]);
}

#[test]
fn the_excerpt_is_one_harmless_line_around_the_rarest_word() {
    let disk = Disk::new();
    let mut store = disk.store();
    store.save(&chat("", &[&format!("{0}a\n\nneedle\x1b {0}", "hay ".repeat(200))])).unwrap();
    (0..3).for_each(|_| store.save(&chat("", &["old", "<think>hm</think>\nhay"])).unwrap());
    let excerpt = store.search("hay needle", 9).unwrap().chats.remove(0).excerpt;
    assert!(excerpt.starts_with("…hay hay hay hay hay a needle␛ hay") && excerpt.ends_with('…'), "{excerpt}");
    let all = store.search("", 2).unwrap();
    assert_eq!((all.chats.len(), all.total), (2, 4));
    assert_eq!(all.chats[0].excerpt, "hay");
}

#[test]
fn an_answer_that_never_finished_is_found_and_is_indexed_by_the_next_copy_to_write() {
    let disk = Disk::new();
    let (mut store, mut chat) = (disk.store(), chat("cut", &["q", ""]));
    store.save(&chat).unwrap();
    for piece in ["light", "house ", "kee"] {
        chat.append(chat.head().leaf.unwrap(), piece, None);
        commit(&mut store, &mut chat);
    }
    let indexed = || disk.connect().prepare("SELECT 1 FROM search('lighthouse')").unwrap().exists([]).unwrap();
    assert_eq!((titles(&mut disk.store(), "lighthouse k").len(), indexed()), (1, false));
    disk.store().add_to_history(Id(1), "line").unwrap();
    assert!(indexed());
    chat.append(chat.head().leaf.unwrap(), "per", None);
    commit(&mut store, &mut chat);
    assert_eq!((titles(&mut store, "keeper lighthouse").len(), store.get(None).unwrap()), (1, chat));
}

#[test]
fn a_long_message_is_found_at_once_and_indexed_when_its_answer_ends() {
    for is_first in [true, false] {
        let disk = Disk::new();
        let (mut store, mut chat) = (disk.store(), chat("long", if is_first { &[] } else { &["q", "a"] }));
        store.save(&chat).unwrap();
        ask(&mut chat, &"lighthouse ".repeat(2000));
        let reply = answer(&mut chat, "");
        if is_first {
            store.save(&chat).unwrap();
        }
        let indexed = || disk.connect().prepare("SELECT 1 FROM search('lighthouse')").unwrap().exists([]).unwrap();
        for has_ended in [false, true] {
            commit(&mut store, &mut chat);
            assert_eq!((titles(&mut store, "lighthouse").len(), indexed()), (1, has_ended));
            assert_eq!(store.get(None).unwrap(), chat);
            chat.finish(reply, None);
        }
    }
}

#[test]
fn a_query_that_is_typed_on_sees_what_any_copy_has_saved_meanwhile() {
    let disk = Disk::new();
    let mut store = disk.store();
    store.save(&chat("1", &["oil lamp"])).unwrap();
    assert_eq!(titles(&mut store, "oil l"), ["1"]);
    store.save(&chat("2", &["oil lamp wick"])).unwrap();
    assert_eq!(titles(&mut store, "oil la"), ["2", "1"]);
    disk.store().save(&chat("3", &["oil lamp", "gas"])).unwrap();
    assert_eq!(titles(&mut store, "oil lam"), ["3", "2", "1"]);
    let counts = ["oil wick lamp", "oil gas lamp", "oil lamp", "gas lamp"].map(|query| titles(&mut store, query).len());
    assert_eq!(counts, [1, 1, 3, 1]);
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn any_text_finds_itself(text in "(\\PC|[\"*:()^ \0½ﷺİ\u{301}灯]){0,30}") {
        prop_assert!(marked(&text, &text).is_some());
    }
}
