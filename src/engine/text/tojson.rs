//! The `tojson` filter as transformers defines it: Python's `json.dumps`, with no HTML escaping.

use std::fmt::Write;

use minijinja::value::Kwargs;
use minijinja::{Error, ErrorKind, Value};
use serde_json::Value as Json;

struct Style {
    indent: Option<String>,
    between_items: String,
    after_key: String,
}

pub fn tojson(value: &Value, ensure_ascii: Option<bool>, options: Kwargs) -> Result<String, Error> {
    let indent = options.get::<Option<usize>>("indent")?.map(|width| " ".repeat(width.min(64)));
    let (between_items, after_key) = match options.get::<Option<Vec<String>>>("separators")?.as_deref() {
        Some([items, key]) => (items.clone(), key.clone()),
        _ => (if indent.is_some() { "," } else { ", " }.to_owned(), ": ".to_owned()),
    };
    let mut json =
        serde_json::to_value(value).map_err(|error| Error::new(ErrorKind::InvalidOperation, error.to_string()))?;
    if options.get::<Option<bool>>("sort_keys")? == Some(true) {
        json.sort_all_objects();
    }
    let text = dump(&json, &Style { indent, between_items, after_key }, 0);
    if options.get::<Option<bool>>("ensure_ascii")?.or(ensure_ascii) != Some(true) {
        return Ok(text);
    }
    Ok(text.encode_utf16().fold(String::new(), |mut ascii, unit| {
        let _ = if unit < 128 { ascii.write_char(char::from(unit as u8)) } else { write!(ascii, "\\u{unit:04x}") };
        ascii
    }))
}

fn dump(json: &Json, style: &Style, depth: usize) -> String {
    let inner = |json| dump(json, style, depth + 1);
    let (open, items, close): (_, Vec<_>, _) = match json {
        Json::Array(list) if !list.is_empty() => ('[', list.iter().map(inner).collect(), ']'),
        Json::Object(map) if !map.is_empty() => {
            let entry =
                |(key, value): (&String, _)| format!("{}{}{}", Json::from(key.as_str()), style.after_key, inner(value));
            ('{', map.iter().map(entry).collect(), '}')
        }
        _ => return json.to_string(),
    };
    let line = |depth| style.indent.as_ref().map_or(String::new(), |indent| format!("\n{}", indent.repeat(depth)));
    let items = items.join(&format!("{}{}", style.between_items, line(depth + 1)));
    format!("{open}{}{items}{}{close}", line(depth + 1), line(depth))
}
