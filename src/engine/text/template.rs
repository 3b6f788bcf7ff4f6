//! Chat templates: Python's Jinja as transformers sets it up, run within limits.

use std::io::Write;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, ErrorKind, Value};
use serde::Serialize;
use serde_json::{Value as Json, json};

use super::marks::Marks;
use super::reasoning::{QUESTION, question};
use super::tojson::tojson;
use crate::aside::guarded;
use crate::engine::protocol::Role;
use crate::error::{Error, Result};

/// Published templates are under 20 KB.
pub const MAX_SOURCE_BYTES: u64 = 1 << 20;
/// Output allowed beyond twice the messages' own text.
const MAX_EXTRA_BYTES: usize = 4 << 20;
const BASE_FUEL: u64 = 1_000_000;
const FUEL_PER_MESSAGE: u64 = 10_000;
const SWITCH_NAMES: [&str; 2] = ["enable_thinking", "thinking"];

/// A message as a template sees it.
#[derive(Clone, Serialize)]
pub struct Turn<Content = String> {
    role: Role,
    content: Content,
    /// Templates know an answer's reasoning by either name.
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<String>,
    /// How many stand before the content, and what a template that knows none is to write for each.
    #[serde(skip)]
    pictures: (usize, &'static str),
}

impl Turn {
    pub fn new(role: Role, content: String) -> Self {
        Self { role, content, reasoning_content: None, thinking: None, pictures: (0, "") }
    }

    pub fn reasoned(thought: &str, body: &str) -> Self {
        let thinking = Some(thought.to_owned());
        Self {
            role: Role::Assistant,
            content: body.to_owned(),
            reasoning_content: thinking.clone(),
            thinking,
            pictures: (0, ""),
        }
    }

    pub fn after(self, pictures: usize, placeholder: &'static str) -> Self {
        Self { pictures: (pictures, placeholder), ..self }
    }

    fn bytes(&self) -> usize {
        self.content.len() + self.thinking.as_ref().map_or(0, String::len)
    }
}

#[derive(Clone, Copy)]
pub struct Asking {
    /// `None` leaves the switch undefined.
    pub thinking: Option<bool>,
    pub add_generation_prompt: bool,
}

impl Asking {
    /// For the prompt of the assistant's next turn.
    pub fn next(thinking: Option<bool>) -> Self {
        Self { thinking, add_generation_prompt: true }
    }
}

pub struct Template {
    source: String,
    named_tokens: Vec<(&'static str, String)>,
    /// The template knows reasoning by these, and its callers by the tags.
    marks: Option<Marks>,
    /// It reads a message's content only as a list of parts, as some multimodal ones do.
    wants_parts: bool,
    /// It writes something for a part that is a picture, and goes on to the text.
    takes_pictures: bool,
}

impl Template {
    pub fn new(source: &str, named_tokens: Vec<(&'static str, String)>, marks: Option<Marks>) -> Self {
        // Python's Jinja reads every kind of line ending as a line feed.
        let source = without_generation_tags(&source.replace("\r\n", "\n"));
        let mut template = Self { source, named_tokens, marks, wants_parts: false, takes_pictures: true };
        if !template.shows_a_question() {
            template.wants_parts = true;
            template.wants_parts = template.shows_a_question();
        }
        let [with, without] =
            [1, 0].map(|pictures| guarded(|| template.attempt(&[question().after(pictures, "")], Asking::next(None))));
        template.takes_pictures =
            with != without && with.is_ok_and(|prompt| prompt.contains(QUESTION) && !prompt.contains("type"));
        template
    }

    fn shows_a_question(&self) -> bool {
        guarded(|| self.attempt(&[question()], Asking::next(None))).is_ok_and(|prompt| prompt.contains(QUESTION))
    }

    fn shown(&self, turn: &Turn) -> Turn<Json> {
        let Turn { role, content, reasoning_content, thinking, pictures } = turn.clone();
        let text = self.marks.map(|marks| marks.mark(&content)).unwrap_or(content);
        let parts = if self.takes_pictures { pictures.0 } else { 0 };
        let text = pictures.1.repeat(pictures.0 - parts) + &text;
        let content = match self.wants_parts || parts > 0 {
            true => std::iter::repeat_n(json!({"type": "image"}), parts)
                .chain([json!({"type": "text", "text": text})])
                .collect(),
            false => text.into(),
        };
        Turn { role, content, reasoning_content, thinking, pictures }
    }

    pub fn render(&self, messages: &[Turn], asking: Asking) -> Result<String> {
        self.attempt(messages, asking).or_else(|error| match messages {
            // Some templates refuse a system role. Their models take its text at the top of the first message.
            [system, first, rest @ ..] if system.role == Role::System && first.role == Role::User => {
                let joined = Turn { content: format!("{}\n\n{}", system.content, first.content), ..first.clone() };
                self.attempt(&[&[joined], rest].concat(), asking).map_err(|_| error)
            }
            _ => Err(error),
        })
    }

    fn attempt(&self, messages: &[Turn], asking: Asking) -> Result<String> {
        let room = MAX_EXTRA_BYTES + 2 * messages.iter().map(Turn::bytes).sum::<usize>();
        let mut out = Limited { bytes: Vec::new(), room };
        let variables = [
            ("messages", Value::from(Serde(messages.iter().map(|turn| self.shown(turn)).collect::<Vec<_>>()))),
            ("add_generation_prompt", asking.add_generation_prompt.into()),
            ("tools", ().into()),
            ("documents", ().into()),
        ];
        let tokens = self.named_tokens.iter().map(|(name, token)| (*name, Value::from(token.as_str())));
        let switch = SWITCH_NAMES.into_iter().filter_map(|name| Some((name, Value::from(asking.thinking?))));
        let context = Value::from_pairs(variables.into_iter().chain(tokens).chain(switch));
        let rendered = environment(BASE_FUEL + FUEL_PER_MESSAGE * messages.len() as u64).and_then(|environment| {
            environment
                .template_from_named_str("template", &self.source)?
                .render_captured_to(context, &mut out)
                .map(drop)
        });
        rendered.map_err(|error| {
            Error::new(match error.kind() {
                ErrorKind::OutOfFuel => "the chat template runs too long, and was stopped.".to_owned(),
                ErrorKind::WriteFailure => "the chat template writes too much, and was stopped.".to_owned(),
                _ => format!("the chat template failed: {error}."),
            })
        })?;
        let prompt = String::from_utf8_lossy(&out.bytes);
        Ok(self.marks.map(|marks| marks.tag(&prompt)).unwrap_or_else(|| prompt.into_owned()))
    }
}

fn environment<'a>(fuel: u64) -> Result<Environment<'a>, minijinja::Error> {
    let invalid = |text: String| minijinja::Error::new(ErrorKind::InvalidOperation, text);
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_fuel(Some(fuel));
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_filter("tojson", tojson);
    // To minijinja none is an empty list, but templates ask this of `tools` before they take its length.
    environment.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
    environment.add_test("sequence", |value: &Value| value.len().is_some());
    environment.add_function("raise_exception", move |text: String| Err::<Value, _>(invalid(text)));
    environment.add_function("strftime_now", move |format: &str| {
        jiff::fmt::strtime::format(format, &jiff::ZonedDateTime::now()).map_err(|error| invalid(error.to_string()))
    });
    Ok(environment)
}

/// `{% generation %}` only marks text for training. An `if` that always holds treats white space the same way.
fn without_generation_tags(source: &str) -> String {
    let replace = |part: &str| {
        let tag =
            part.split_once("%}").map(|(tag, _)| tag.trim_matches(|c: char| c.is_whitespace() || "-+".contains(c)));
        match tag {
            Some("generation") => part.replacen("generation", "if true", 1),
            Some("endgeneration") => part.replacen("endgeneration", "endif", 1),
            _ => part.to_owned(),
        }
    };
    source.split("{%").map(replace).collect::<Vec<_>>().join("{%")
}

struct Limited {
    bytes: Vec<u8>,
    room: usize,
}

impl Write for Limited {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.room = self.room.checked_sub(bytes.len()).ok_or(std::io::ErrorKind::FileTooLarge)?;
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
