//! What a specialist's `README.md` says that it does.

use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::text_file;

pub const FILE: &str = "README.md";
const MAX_FILE_BYTES: u64 = 1 << 20;
/// About what the router reads of a text.
const SUMMARY_BYTES: usize = 240;
/// In the lines that training libraries write into every card.
const BOILERPLATE: [&str; 12] = [
    "more information needed",
    "model card for",
    "fine-tuned version of",
    "automatically generated",
    "been trained using",
    "was trained with",
    "were used during training",
    "should be made aware",
    "use the code below",
    "carbon emissions",
    "following results",
    "2x faster",
];

/// In its folder, or `NAME.md` beside its file.
pub fn beside(path: &Path) -> PathBuf {
    if path.is_dir() { path.join(FILE) } else { path.with_extension("md") }
}

pub fn summary(file: &Path) -> Option<String> {
    let text = file.is_file().then(|| text_file::read(file, MAX_FILE_BYTES).ok())??;
    Some(summarise(&text)).filter(|summary| !summary.is_empty())
}

/// Its title and its first paragraphs.
fn summarise(markdown: &str) -> String {
    let (mut summary, mut block, mut is_first_heading) = (Vec::<String>::new(), None::<String>, true);
    let says_something = |text: &String| {
        let lower = text.to_lowercase();
        !lower.trim_end().ends_with(':') && !BOILERPLATE.iter().any(|words| lower.contains(words))
    };
    for event in Parser::new_ext(markdown, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS | Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::Heading { .. }) => block = std::mem::take(&mut is_first_heading).then(String::new),
            Event::Start(Tag::Paragraph) => block = Some(String::new()),
            Event::Text(text) | Event::Code(text) => block.iter_mut().for_each(|block| block.push_str(&text)),
            Event::SoftBreak | Event::HardBreak => block.iter_mut().for_each(|block| block.push(' ')),
            Event::End(TagEnd::Heading(_) | TagEnd::Paragraph) => summary.extend(block.take().filter(says_something)),
            _ => {}
        }
        if summary.iter().map(String::len).sum::<usize>() >= SUMMARY_BYTES {
            break;
        }
    }
    let summary = summary.join(" ");
    summary[..summary.floor_char_boundary(2 * SUMMARY_BYTES)].trim().into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_summary_leaves_out_metadata_code_and_what_every_card_says() {
        let card = "---\r\nlibrary_name: peft\r\n---\r\n# Model Card for Model ID\r\n<!-- a summary -->\r\n\r\n## Details\r\n\
                    Writes *haiku*\r\nabout `tea`.\r\n\r\n[More Information Needed]\r\n\r\n```\r\nimport peft\r\n```\r\n- PEFT 0.1";
        assert_eq!(super::summarise(card), "Writes haiku about tea.");
    }
}
