use pulldown_cmark::{Event, Options, Parser};

use super::*;
use crate::chat::export::{Format, write_typed};
use crate::testing::seeded;

#[test]
fn markdown_is_the_branch_in_use_with_who_wrote_what() {
    let mut chat = chat("A <b>*title*\n#", &["abandoned"]);
    let attachments =
        vec![Attachment { pictures: Vec::new(), path: "a_b.md".into(), text: "````\ncode\n".into(), tokens: None }];
    let question = chat.add(Message { attachments, ..Message::new(None, "Is <i>`<b>`\x1b bold?".into(), None) });
    chat.leave_out(question, true);
    answer(&mut chat, "<think>\n</details> hm\n</think>\n\n~~~~rust\nVec<u8>");
    ask(&mut chat, "Thanks.");
    let expected = r"# A \<b\>\*title\*␊\#

DATE

## You (left out of the context)

Is \<i>`<b>`␛ bold?

Attached: a\_b.md

`````
````
code
`````

## tiny

<details>
<summary>Reasoning</summary>

\</details> hm

</details>

~~~~rust
Vec<u8>
~~~~

## You

Thanks.
";
    let date = chat.head().created.strftime("%F %R UTC").to_string();
    assert_eq!(Format::Markdown.text(&chat), expected.replace("DATE", &date));
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn no_message_holds_html_or_swallows_the_next(
        text in r"(```|````|~~~|`|\n|\n\n|\r|\t| |    |> |- |1\. |\\|<script>|<!--|<div>\n|<b|>|<\?|\||\|-\|\n|a){0,24}"
    ) {
        let markdown = Format::Markdown.text(&chat("", &[&text, "last words"]));
        for options in [Options::empty(), Options::ENABLE_TABLES] {
            let events: Vec<_> = Parser::new_ext(&markdown, options).collect();
            prop_assert!(!events.iter().any(|event| matches!(event, Event::Html(_) | Event::InlineHtml(_))), "{markdown}");
            prop_assert!(events.contains(&Event::Text("tiny".into())), "{markdown}");
        }
    }
}

#[test]
fn what_is_typed_picks_the_place_and_the_format_and_nothing_is_overwritten() {
    let (disk, chat) = (Disk::new(), chat("../Why é? ", &["q"]));
    let folder = disk.0.path();
    let write = |to: &str| write_typed(&chat, &to.replace('@', folder.to_str().unwrap()), &folder.join("exports"));
    for (to, path, start) in [
        ("", "exports/why-é.md", "#"),
        ("Markdown", "exports/why-é-2.md", "#"),
        (" json ", "exports/why-é.json", "{"),
        ("@", "why-é.md", "#"),
        ("@/new/", "new/why-é.md", "#"),
        ("@/a.JSON", "a.JSON", "{"),
    ] {
        assert_eq!(write(to), Ok(folder.join(path)));
        assert!(std::fs::read_to_string(folder.join(path)).unwrap().starts_with(start));
        #[cfg(unix)]
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&folder.join(path).metadata().unwrap()) & 0o777, 0o600);
    }
    assert_says(write("@/a.JSON"), &["a.JSON", "exists already"]);
    assert_says(write("@/a.pdf"), &["a.pdf", ".md or .json"]);
}
