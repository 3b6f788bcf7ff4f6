//! The branch in use as Markdown, in which no message can hide another or run in a viewer.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::chat::{Answer, Chat, Message, Specialist};
use crate::printable;

/// Escaping one tag can uncover the next. Text that needs more passes than this is a page of HTML.
const PASSES: usize = 16;

pub fn text(chat: &Chat) -> String {
    let head = chat.head();
    let title = if head.title.trim().is_empty() { "Chat" } else { &head.title };
    let mut blocks = vec![format!("# {}", plain(title)), head.created.strftime("%Y-%m-%d %H:%M UTC").to_string()];
    if let Some(system) = head.tuning.system.as_ref().filter(|system| !system.is_empty()) {
        blocks.extend(["## System prompt".into(), contained(system)]);
    }
    blocks.extend(chat.branch().into_iter().flat_map(message));
    blocks.extend(head.queued.iter().flat_map(|text| ["## You (waiting)".into(), contained(text)]));
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n") + "\n"
}

fn message(message: &Message) -> Vec<String> {
    let mut heading = format!("## {}", message.answer.as_ref().map_or("You".into(), author));
    if message.is_left_out {
        heading += " (left out of the context)";
    }
    let mut blocks = vec![heading];
    if let Some(reasoning) = message.parts().reasoning {
        let reasoning = contained(&message.text[reasoning]);
        blocks.push(format!("<details>\n<summary>Reasoning</summary>\n\n{reasoning}\n\n</details>"));
    }
    blocks.push(contained(message.body()));
    for attachment in &message.attachments {
        blocks.push(format!("Attached: {}", plain(&attachment.path)));
        blocks.extend(attachment.pictures.is_empty().then(|| fenced(&attachment.text)));
    }
    blocks
}

fn author(answer: &Answer) -> String {
    let specialist = |Specialist { name, scale, .. }: &_| {
        if *scale == 1.0 { format!(" + {name}") } else { format!(" + {name}:{scale}") }
    };
    let model = if answer.author.model.is_empty() { "Model" } else { &answer.author.model };
    let specialists: String = answer.author.specialists.iter().map(specialist).collect();
    plain(&format!("{model}{specialists}")) + if answer.is_edited { " (edited)" } else { "" }
}

/// On one line, and with no markup.
fn plain(text: &str) -> String {
    let escaped = |c| "\\`*_[]<>#&~|$".contains(c).then_some('\\').into_iter().chain([c]);
    text.trim().chars().map(printable::char).flat_map(escaped).collect()
}

fn fenced(text: &str) -> String {
    crate::chat::fenced(&printable::text(text))
}

/// Markdown with its HTML made text, and its last fence closed.
fn contained(markdown: &str) -> String {
    let mut text = printable::text(markdown).trim_end().to_owned();
    for _ in 0..PASSES {
        let mut tags = tags(&text);
        if tags.is_empty() {
            return closed(text);
        }
        tags.insert(0, 0);
        tags.push(text.len());
        text = tags.windows(2).map(|ends| &text[ends[0]..ends[1]]).collect::<Vec<_>>().join("\\");
    }
    fenced(markdown)
}

/// Where HTML starts, for viewers with tables and without: a cell's edge ends a code span.
fn tags(text: &str) -> Vec<usize> {
    let events =
        [Options::empty(), Options::ENABLE_TABLES].map(|options| Parser::new_ext(text, options).into_offset_iter());
    let html = events
        .into_iter()
        .flatten()
        .filter(|(event, _)| matches!(event, Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_)));
    let mut tags: Vec<_> = html.filter_map(|(_, bytes)| Some(bytes.start + text[bytes].find('<')?)).collect();
    tags.sort_unstable();
    tags.dedup();
    tags
}

fn closed(text: String) -> String {
    let followed = format!("{text}\n\n# next");
    let Some((Event::End(TagEnd::CodeBlock), block)) = Parser::new(&followed).into_offset_iter().last() else {
        return text;
    };
    let opening = followed[block].trim_start();
    let mark = if opening.starts_with('~') { '~' } else { '`' };
    format!("{text}\n{}", &opening[..opening.len() - opening.trim_start_matches(mark).len()])
}
