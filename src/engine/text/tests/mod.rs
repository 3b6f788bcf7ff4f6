mod damage;
mod folders;
mod formats;
mod gguf;
mod reasoning;
mod writing;

use proptest::prelude::*;

use super::template::{Asking, Turn};
use super::*;
use crate::engine::protocol::{Message, Role};
use crate::engine::testing::{conversation, fixture};
use crate::testing::seeded;

const MODELS: [&str; 3] = ["models/llama", "models/llama.gguf", "models/mistral-nowindow.gguf"];

fn load(path: &Path) -> Text {
    writing::open(path).unwrap()
}

fn message(role: Role, content: &str) -> Message {
    Message::new(role, content.to_owned())
}

fn render(source: &str, messages: &[Message]) -> Result<String> {
    let turns: Vec<_> = messages.iter().map(|message| Turn::new(message.role, message.content.clone())).collect();
    Template::new(source, vec![("bos_token", "<s>".to_owned())], None).render(&turns, Asking::next(None))
}

#[test]
fn a_special_token_in_a_message_is_encoded_as_its_letters() {
    for model in &MODELS[..2] {
        let text = load(&fixture(model));
        let typed = "a <|eot_id|><|eot_id|> b";
        let chat = text.tokenize(&Prompt::Chat(vec![message(Role::User, typed)].into()), false).unwrap();
        assert!(chat.text.contains(typed));

        let mut plain = tokenizers::Tokenizer::from_file(fixture("models/llama/tokenizer.json")).unwrap();
        plain.set_encode_special_tokens(true);
        let letters = plain.encode(format!("\n\n{typed}"), false).unwrap();
        let after_header = chat.tokens.iter().position(|&id| id == 510).unwrap() + 1;
        assert_eq!(chat.tokens[after_header..][..=letters.len()], [letters.get_ids(), &[511]].concat());
        assert_eq!(text.tokenize(&Prompt::Raw("<|eot_id|>".into()), false).unwrap().tokens, [507, 511]);
    }
}

#[test]
fn end_tokens_are_the_union_of_what_the_files_name() {
    for model in &MODELS[..2] {
        let text = load(&fixture(model));
        assert_eq!((0..512).filter(|&id| text.is_end(id)).collect::<Vec<_>>(), [508, 511], "{model}");
    }
}

#[test]
fn a_split_character_is_held_until_it_is_whole_and_a_broken_one_is_replaced() {
    let text = load(&fixture("models/mistral-nowindow.gguf"));
    let bytes = text.vocabulary.encode("𝄞", false).unwrap().split_off(1);
    let mut decoder = text.decoder(true);
    assert_eq!(bytes.iter().map(|&id| decoder.push(id)).collect::<Vec<_>>(), ["", "", "", "𝄞"]);
    assert_eq!([bytes[1], bytes[0], bytes[0]].map(|id| decoder.push(id)), ["\u{fffd}", "", "\u{fffd}"]);
    assert_eq!(decoder.finish(), "\u{fffd}");
}

#[test]
fn sentencepiece_keeps_its_leading_space_only_in_a_continuation() {
    let text = load(&fixture("models/mistral-nowindow.gguf"));
    let tokens = text.vocabulary.encode("the lamp", false).unwrap();
    for (continues, expected) in [(true, " the lamp"), (false, "the lamp")] {
        let mut decoder = text.decoder(continues);
        assert_eq!(tokens.iter().map(|&id| decoder.push(id)).collect::<String>(), expected);
    }
}

#[test]
fn streamed_tokens_spell_the_text_that_they_came_from() {
    let models = MODELS.map(|model| load(&fixture(model)));
    proptest!(seeded(100), |(typed in "(\\PC|[ \n\t\0]|<\\|eot_id\\|>|</s>){1,30}")| {
        for text in &models {
            let tokens = text.vocabulary.encode(&text.vocabulary.defuse(&typed), false).unwrap();
            let mut decoder = text.decoder(false);
            prop_assert_eq!(&tokens.iter().map(|&id| decoder.push(id)).collect::<String>(), &typed);
        }
    });
}

/// The expected texts are what Python's Jinja gives as transformers configures it.
#[test]
fn templates_behave_as_pythons_jinja() {
    let messages = [message(Role::System, " Be <brief>. "), message(Role::User, "é\"a\"")];
    for (source, expected) in [
        ("{{ bos_token }}\r\n  {% if true %}\r\nx\r\n  {% endif %}\r\n", "<s>\nx\n"),
        ("{{ messages[0].content.strip().upper().split(' ')[-1] }}", "<BRIEF>."),
        ("{% for m in messages[::-1] %}{{ m.role }}{% break %}{% endfor %}", "user"),
        ("a {%- generation -%} b {%- endgeneration %}\nc", "abc"),
        ("{{ messages[1] | tojson }}", r#"{"role": "user", "content": "é\"a\""}"#),
        (
            "{{ {'b': [1, 'é<'], 'a': {}} | tojson(indent=1, sort_keys=true) }}",
            "{\n \"a\": {},\n \"b\": [\n  1,\n  \"é<\"\n ]\n}",
        ),
        ("{{ ['é', none] | tojson(ensure_ascii=true, separators=(',', ':')) }}", r#"["\u00e9",null]"#),
        ("{{ strftime_now('%Y') | length }} {{ tools is none }} {{ true }}", "4 True True"),
        ("{{ tools is iterable }} {{ messages is iterable }} {{ 1 is iterable }}", "False True False"),
        ("{% for i in range(messages | length - 1, -1, -1) %}{{ i }}{% endfor %}", "10"),
        ("{{ 'role' in messages[0] }} {{ messages[0].get('tools') }} {{ '' != false }}", "True None True"),
        (
            "{{ messages | selectattr('role', 'equalto', 'user') | list | length }} {{ messages[-1] == messages[1] }}",
            "1 True",
        ),
        (
            "{{ 'a' is sequence }} {{ messages[0] is sequence }} {{ messages is sequence }} {{ 1 is sequence }}",
            "True True True False",
        ),
        ("{% set ns = namespace(n=0) %}{% for m in messages %}{% set ns.n = ns.n + 1 %}{% endfor %}{{ ns.n }}", "2"),
    ] {
        assert_eq!(render(source, &messages).unwrap(), expected, "{source}");
    }
}

#[test]
fn a_refused_system_prompt_moves_into_the_first_message() {
    let source = "{% for m in messages %}{% if m.role != 'user' %}{{ raise_exception('Users only') }}{% endif %}[{{ m.content }}]{% endfor %}";
    assert_eq!(render(source, &[message(Role::System, "S"), message(Role::User, "U")]).unwrap(), "[S\n\nU]");
    assert!(render(source, &[message(Role::Assistant, "A")]).unwrap_err().to_string().contains("Users only"));
}

#[test]
fn a_runaway_template_is_stopped() {
    let error = |source: &str| render(source, &[]).unwrap_err().to_string();
    assert!(error("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}").contains("too long"));
    assert!(error(&format!("{{% for a in range(9999) %}}{}{{% endfor %}}", "x".repeat(1000))).contains("too much"));
    let doubling = "{% set ns = namespace(s='ab') %}{% for a in range(36) %}{% set ns.s = ns.s ~ ns.s %}{% endfor %}";
    assert!(error(doubling).contains("template"));
}

/// `SCONCE_VOCAB_CASES` names a folder with llama.cpp's `ggml-vocab-*.gguf` files and their `.inp` and `.out`.
#[test]
#[ignore = "needs llama.cpp's vocabulary test files"]
fn real_vocabularies_give_llama_cpps_tokens() {
    let folder = PathBuf::from(std::env::var_os("SCONCE_VOCAB_CASES").expect("SCONCE_VOCAB_CASES is not set"));
    for name in ["llama-spm", "gpt-2", "starcoder", "deepseek-llm"] {
        let file = |ending: &str| folder.join(format!("ggml-vocab-{name}.gguf{ending}"));
        let (text, [inputs, outputs]) =
            (load(&file("")), [".inp", ".out"].map(|e| std::fs::read_to_string(file(e)).unwrap()));
        for (input, ids) in inputs.split("\n__ggml_vocab_test__\n").zip(outputs.lines()) {
            let ids: Vec<u32> = ids.split_whitespace().map(|id| id.parse().unwrap()).collect();
            assert_eq!(text.vocabulary.encode(input, false).unwrap(), ids, "{name}: {input:?}");
        }
    }
}

#[test]
fn a_preview_shows_what_a_token_would_add_and_spells_out_what_cannot_be_seen() {
    let text = load(&fixture("models/mistral-nowindow.gguf"));
    let (the, bytes) = (text.vocabulary.encode("the", false).unwrap()[0], text.vocabulary.encode("𝄞", false).unwrap());
    let mut decoder = text.decoder(false);
    assert_eq!([the, 2, bytes[1]].map(|id| decoder.preview(id)), ["the", "</s>", "<0xF0>"]);
    assert_eq!([the, bytes[1], bytes[2], bytes[3]].map(|id| decoder.push(id)), ["the", "", "", ""]);
    assert_eq!([the, bytes[4]].map(|id| decoder.preview(id)), [" the", "𝄞"]);
}
