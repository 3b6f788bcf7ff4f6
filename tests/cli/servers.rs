//! Models on a server, against the stand-in for vLLM.

use serde_json::{Value, json};

use crate::home::{Finished, Home, LLAMA, assert_has, fixture, wait_until};
use crate::server::{MODEL, Reply, Server, delta, ending, event};

const KEY: &str = "sk-lamp-0123456789";

fn batch(home: &Home, args: &[&str], requests: &[Value]) -> Finished {
    let lines: String = requests.iter().map(|request| format!("{request}\n")).collect();
    home.pipe(&[&["run", "--batch", "-"], args].concat(), lines).ok()
}

fn name_it_lab(home: &Home, server: &Server) {
    home.write("sconce/config.toml", format!("[servers.lab]\nurl = '{}'\napi_key_env = 'LAB_KEY'\n", server.url));
}

#[test]
fn the_only_model_answers_with_its_usage_and_gets_only_the_settings_that_were_chosen() {
    let (home, server) = (Home::new(), Server::start([]));
    let run = home.run(&[
        "run",
        "--json",
        "--server",
        &server.name,
        "--system",
        "Be brief.",
        "--temperature",
        "0.3",
        "--top-k",
        "0",
        "Hi",
    ]);
    assert_eq!(run.lines()[0], json!({"event": "token", "text": "Hello"}));
    let done = run.result();
    let fields =
        ["text", "stop", "model", "prompt_tokens", "cached_tokens", "completion_tokens"].map(|field| &done[field]);
    assert_eq!(json!(fields), json!(["Hello there", "end", MODEL, 31, 16, 3]));
    let messages = json!([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]);
    let wanted = json!({"model": MODEL, "stream": true, "stream_options": {"include_usage": true}, "messages": messages, "temperature": 0.3, "top_k": -1});
    assert_eq!(server.asked(), [wanted]);
    assert!(!home.path("sconce/last-model.json").exists());
}

#[test]
fn events_split_at_any_byte_give_the_same_answer_with_its_reasoning() {
    let stream = [
        delta("reasoning", "Hm, é"),
        ": ping\r\n\r\n".into(),
        delta("reasoning_content", "!"),
        delta("content", "灯🕯"),
        ending("stop", Some(".")),
    ]
    .concat();
    let halves =
        (1..stream.len()).step_by(7).map(|at| vec![stream.as_bytes()[..at].into(), stream.as_bytes()[at..].into()]);
    let splits: Vec<Vec<Vec<u8>>> = halves.chain([stream.bytes().map(|byte| vec![byte]).collect()]).collect();
    let (requests, server) =
        (vec![json!({"prompt": "Hi"}); splits.len()], Server::start(splits.into_iter().map(Reply::Whole)));
    let endings = batch(&Home::new(), &["--server", &server.url], &requests).endings();
    assert_eq!(endings.len(), requests.len());
    assert!(
        endings.iter().all(|done| done["text"] == "<think>\nHm, é!</think>灯🕯" && done["stop"] == "stop"),
        "{endings:?}"
    );
}

#[test]
fn each_fault_has_its_own_message_and_the_next_try_works() {
    let (mut home, elsewhere) = (Home::new(), Server::start([]));
    home.set("SCONCE_API_KEY", KEY);
    let status = |status, headers: &str, body: Value| Reply::Status(status, headers.into(), body.to_string());
    let (start, crash) =
        (delta("content", "Half"), json!({"error": {"message": format!("engine died, {KEY}"), "code": 500}}));
    let faults = [
        (status(401, "", json!({"error": format!("Bad key {KEY}")})), "refused the API key in SCONCE_API_KEY"),
        (status(429, "Retry-After: 20\r\n", json!({})), "too many requests (429). Try again in 20 s"),
        (
            status(
                400,
                "",
                json!({"object": "error", "message": "This model's maximum context length is 4096 tokens."}),
            ),
            "does not fit the server's context",
        ),
        (status(503, "", json!({"error": {"message": "Loading"}})), "not ready (503). It says: Loading"),
        (
            status(307, &format!("Location: {}/chat/completions\r\n", elsewhere.url), json!({})),
            "nothing was sent there",
        ),
        (Reply::Whole(vec![b"data: <html>\n\n".into()]), "not that of an OpenAI-style API"),
        (Reply::Mute, "has stalled, and sent nothing for 3 s"),
        (Reply::Stalled(start.clone()), "has stalled"),
        (
            Reply::Whole(vec![(start.clone() + &event(crash)).into()]),
            "failed in the middle of the answer. It says: engine died, [key]",
        ),
        (Reply::Dropped(start.clone()), "the connection dropped"),
        (Reply::Whole(vec![(start + "data: {\"cho").into()]), "the connection dropped"),
    ];
    let (replies, causes): (Vec<_>, Vec<_>) = faults.into_iter().unzip();
    let server =
        Server::start(replies.into_iter().chain([status(308, "Location: /v2/chat/completions\r\n", json!({}))]));
    let run = batch(
        &home,
        &["--server", &server.url, "--server-timeout", "3"],
        &vec![json!({"prompt": "Hi"}); causes.len() + 1],
    );
    causes
        .iter()
        .zip(run.endings())
        .for_each(|(cause, error)| assert_has(error["text"].as_str().unwrap(), &[&server.name, cause]));
    assert_eq!(run.tokens("text"), ["Half", "Half", "Half", "Half", "Hello", " there"]);
    assert!(!run.stdout.contains(KEY) && !run.stderr.contains(KEY) && elsewhere.state().requests.is_empty());
    assert!(server.state().requests.iter().all(|request| request.authorization == Some(format!("Bearer {KEY}"))));
}

#[test]
fn a_server_that_is_down_or_misnamed_is_said_to_be() {
    let (home, address) =
        (Home::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string());
    home.run(&["run", "--server", &address, "Hi"]).fails(1, &["was refused. Is the server running?"]);
    home.run(&["run", "-m", "@lab", "Hi"]).fails(1, &["No server is called lab"]);
    home.run(&["run", "--server", "lab", "Hi"]).fails(2, &["--server takes an address"]);
    home.run(&["score", "--server", &address]).fails(2, &["needs a model on this machine"]);
    for setting in ["api_key", "api_key_env"] {
        home.write("sconce/config.toml", format!("[servers.lab]\n{setting} = '{KEY}'\n"));
        assert!(!home.run(&["list"]).fails(1, &["line 2", "environment variable"]).stderr.contains(KEY));
    }
}

#[test]
fn a_cancel_hangs_up_at_once_even_while_the_server_is_silent() {
    let (home, server) = (Home::new(), Server::start([Reply::Stalled(delta("content", "Half"))]));
    let mut running = home.spawn(&["run", "--json", "--server", &server.url, "Hi"]);
    running.stdin = None;
    running.until("token");
    running.interrupt();
    let done = running.until("done");
    assert_eq!([&done["text"], &done["stop"]], ["Half", "cancelled"]);
    wait_until("the server is hung up on", || server.state().hang_ups == 1);
}

#[test]
fn a_model_with_a_parent_is_a_specialist() {
    let (home, server) = (Home::new(), Server::start([]));
    let listed = home.run(&["list", "--json", "--server", &server.url]).result();
    assert_eq!(
        [&listed["models"][0]["name"], &listed["models"][1], &listed["adapters"][1]["name"]],
        [&json!(MODEL), &Value::Null, &json!("knots")]
    );
    let stacks: [&[&str]; 5] = [&["tid"], &[], &["tides:0.5"], &["tides", "knots"], &["sql"]];
    let endings =
        batch(&home, &["--server", &server.url], &stacks.map(|adapters| json!({"prompt": "Hi", "adapters": adapters})))
            .endings();
    assert_eq!(endings[0]["adapters"], json!(["tides"]));
    assert_eq!(Vec::from_iter(server.asked().iter().map(|body| &body["model"])), ["tides", MODEL]);
    for (error, cause) in
        endings[2..].iter().zip(["own scale only", "one specialist at a time", "has no specialist \"sql\""])
    {
        assert_has(error["text"].as_str().unwrap(), &[cause]);
    }
}

#[test]
fn local_and_remote_take_turns_and_share_a_comparison_and_nothing_is_sent_unasked() {
    let (mut home, server) = (Home::new(), Server::start([]));
    name_it_lab(&home, &server);
    home.set("LAB_KEY", KEY);
    let alone =
        home.run(&["run", "--json", "-m", LLAMA, "--temperature", "0", "--max-tokens", "5", "Hi"]).result()["text"]
            .clone();
    home.run(&["list"]).ok();
    assert!(server.state().requests.is_empty());

    let said = [("user", "Hi"), ("assistant", "<think>secret</think>\nYes"), ("user", "What is it?")];
    let messages = said.map(|(role, content)| json!({"role": role, "content": content}));
    let remote = json!({"messages": messages, "model": "@lab/beacon", "images": fixture("vision/formats/turned.jpg")});
    let options = ["-m", LLAMA, "--temperature", "0", "--max-tokens", "5"];
    let endings = batch(&home, &options, &[remote, json!({"prompt": "Hi"})]).endings();
    assert_eq!([&endings[0]["device"], &endings[1]["text"]], [&json!("remote lab"), &alone]);
    let sent = server.asked()[0]["messages"].clone();
    assert_eq!([&sent[1]["content"], &sent[2]["content"][1]["text"]], ["Yes", "What is it?"]);
    assert_has(sent[2]["content"][0]["image_url"]["url"].as_str().unwrap(), &["data:image/jpeg;base64,/9j/"]);

    let mut endings = home
        .run(&[&["run", "--json", "--compare", "@lab,base,@lab+knots", "Hi"], &options[..]].concat())
        .ok()
        .endings();
    endings.sort_by_key(|done| done["column"].as_u64());
    assert_eq!(
        json!(Vec::from_iter(endings.iter().map(|done| &done["text"]))),
        json!(["Hello there", alone, "Hello there"])
    );
    assert!(endings[2]["adapters"] == json!(["knots"]) && server.asked().iter().any(|body| body["model"] == "knots"));
}
