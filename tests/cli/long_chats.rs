//! A batch's conversations past the context, and from one process to the next.

use serde_json::{Value, json};

use crate::home::{Home, LLAMA};

fn messages(turns: usize) -> Vec<Value> {
    let turn = |n| [("user", format!("Is lamp {n} lit?")), ("assistant", format!("Lamp {n} is lit."))];
    let said = (0..turns).flat_map(turn).chain([("user", "And 2?".into())]);
    said.map(|(role, content)| json!({"role": role, "content": content})).collect()
}

#[test]
fn a_notice_names_the_messages_that_are_left_out_and_a_named_chat_is_taken_up_again() {
    let (home, mut messages) = (Home::new(), messages(50));
    home.write("sconce/config.toml", "system = 'Be brief.'\n[routing]\nencoder = 'model'");
    messages[2]["pinned"] = json!(true);
    let request = json!({"messages": messages, "chat": "../lamps", "max_tokens": 4, "temperature": 0});
    let [(notice, first), (_, second)] = [(); 2].map(|()| {
        let mut batch = home.spawn(&["run", "--batch", "-", "-m", LLAMA, "--context", "640", "--attention", "sparse"]);
        batch.send(format!("{request}\n"));
        (batch.until_any(&["notice", "done", "error"]), batch.until_any(&["done", "error"]))
    });
    let left_out = first["left_out"].as_array().unwrap();
    let wanted = format!(
        "The {} oldest messages no longer fit the context and were left out (1 to 2, 5 to {}).",
        left_out.len(),
        left_out.len() + 2
    );
    assert_eq!((&notice["text"], &left_out[..3]), (&json!(wanted), &[0, 1, 4].map(Value::from)[..]));
    assert_eq!(first["recalled"][0], json!({"message": 4, "text": "Is lamp 2 lit?"}));
    assert_eq!((&first["cached_tokens"], &first["text"]), (&json!(0), &second["text"]));
    assert!(second["cached_tokens"].as_u64().unwrap() + 32 >= second["prompt_tokens"].as_u64().unwrap(), "{second}");
    home.ask(&["-m", LLAMA, "--attention-budget", "255"]).fails(2, &["256"]);
}
