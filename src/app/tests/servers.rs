use crate::app::testing::{Chat, SMOL, model};
use crate::app::{Effect, Event, Start};
use crate::engine::protocol::Event::{Loaded, Server};
use crate::engine::protocol::{Command, Host, ModelInfo, ServerFigures};
use crate::error::Error;
use crate::library::Found;
use crate::remote::{Listing, Offered, Product};

fn local() -> Chat {
    let mut chat = Chat::with_servers(Start::default(), vec!["lab".into(), "attic".into()]);
    chat.event(Event::Found(Ok(Found::Local(SMOL.into())))).engine(Loaded(model()));
    chat
}

fn pick_remote(chat: &mut Chat) -> &mut Chat {
    let offered = |name: &str| vec![Offered { name: name.into(), id: name.into(), ..Offered::default() }];
    let (server, url) = ("lab".to_owned(), "http://lab/v1".to_owned());
    let host = Some(Box::new(Host { name: server.clone(), product: "vLLM", url: url.clone() }));
    let listing =
        Listing { server, url, product: Product::Vllm, models: offered("beacon"), specialists: offered("tides") };
    chat.press("Ctrl+P")
        .event(Event::Listed("lab".into(), Ok(listing)))
        .write("beacon")
        .shows("remote")
        .shows("on lab");
    chat.press("Enter").shows("sent to lab");
    assert!(
        matches!(chat.effects.last(), Some(Effect::Engine(Command::Load(options))) if options.path == *"@lab/beacon")
    );
    chat.engine(Loaded(ModelInfo {
        name: "beacon".into(),
        format: String::new(),
        backend: "remote lab".into(),
        host,
        ..model()
    }))
}

#[test]
fn servers_are_asked_only_for_the_picker_and_one_that_is_down_holds_up_nothing() {
    let mut chat = local();
    let asked = |chat: &Chat| chat.effects.iter().filter(|effect| matches!(effect, Effect::AskServer(_))).count();
    assert_eq!(asked(chat.send("one").reply("a").lacks("sent to")), 0);
    assert_eq!(asked(chat.press("Ctrl+P").write("attic").shows("asking…")), 2);
    chat.event(Event::Listed("attic".into(), Err(Error::new("attic: no answer.")))).shows("attic: no answer.");
}

#[test]
fn a_chat_moves_to_a_server_and_back_and_the_header_says_so_at_any_width() {
    let mut chat = local();
    pick_remote(chat.send("one").reply("a")).read_ahead.clear();
    chat.write("two").press("Enter").shows("Waiting for lab").reply("b").shows("beacon · on lab");
    assert!(
        chat.prompts().last().unwrap() == "one|a|two" && chat.read_ahead.is_empty() && chat.request().runners_up == 0
    );
    chat.resize(24, 12)
        .shows("↑ remote")
        .resize(80, 24)
        .send("/model smol")
        .event(Event::Found(Ok(Found::Local(SMOL.into()))));
    chat.shows("sent to lab")
        .engine(Loaded(model()))
        .lacks("sent to lab")
        .send("/compare base @attic --")
        .shows("sent to attic");
}

#[test]
fn an_answer_that_breaks_off_is_kept_and_can_be_asked_for_again() {
    let mut chat = local();
    pick_remote(&mut chat).send("one").token("Half of it", 20).fail("lab: the connection dropped.");
    chat.shows("Half of it").shows("interrupted").shows("the connection dropped").send("/retry").reply("Whole");
    assert!(chat.prompts() == ["one", "one"] && chat.draft.is_empty());
}

#[test]
fn its_specialists_are_offered_and_its_figures_are_called_its_own() {
    let mut chat = local();
    pick_remote(&mut chat).press("Ctrl+P").write("tides").press("Enter");
    let Some(Effect::Engine(Command::Adapt(adapters))) = chat.effects.last() else { panic!("{:?}", chat.effects) };
    assert_eq!(adapters[0].source.path().unwrap(), "@lab/tides");
    let figures =
        ServerFigures { server: "lab".into(), kv_share: Some(0.42), waiting: Some(777), ..Default::default() };
    chat.engine(Server(figures.clone())).shows("server's KV 42%").resize(140, 40).shows("The server says").shows("777");
    chat.press("F2").shows("The server says").shows("Server's KV cache").shows("42%").shows("777").lacks("Why");
    chat.engine(Server(ServerFigures { server: "attic".into(), ..figures })).lacks("777").shows("not reported");
}

#[test]
fn a_server_that_falls_silent_in_an_answer_is_said_to_be() {
    let mut chat = local();
    pick_remote(&mut chat).send("one").token("Once", 1);
    let later = std::time::Instant::now() + std::time::Duration::from_secs(60);
    chat.event(Event::Sample(Default::default(), later)).shows("Waiting for lab, silent for");
    chat.token(" upon", 1).lacks("silent");
}
